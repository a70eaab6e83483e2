from itertools import groupby
from pathlib import Path

import numpy as np
import pytest
from block_programs import Script
from float_models import IMAGE, MODELS, WITH_PRODUCTS, Net, distance, error_of, int8_weights, operators, samples_of
from support import Builder, noise

import paddle_lite_py as pl
from paddle_lite_py.quantize import quantize
from paddle_lite_py.quantize.procedure import quantize_program

OCR = Path(__file__).parents[2] / "models" / "ocr"
ANY_ERROR = 1e9
LAYERS = {"residual": 6, "mobile": 5, "pyramid": 4, "transformer": 6, "products": 4, "channels_last": 3, "json_loop": 2}


def reloaded(program):
    return pl.Loader().load_bytes(*program.to_bytes())


def count(program, op_type):
    return sum(op.type == op_type for op in operators(program))


@pytest.mark.parametrize("name", MODELS)
def test_with_samples(name):
    build, shape = MODELS[name]
    program = build()
    quantized = reloaded(quantize(program, samples_of(shape, 16), tolerance=ANY_ERROR))
    assert len(int8_weights(quantized)) == LAYERS[name]
    unseen = samples_of(shape, 3, first=100)
    assert 1e-4 < error_of(quantized, program, unseen) < 0.04
    as_saved = pl.Predictor(quantized, optimize=False).run(unseen[:1])
    assert distance(as_saved, pl.Predictor(program).run(unseen[:1])) < 0.04


@pytest.mark.parametrize("name", WITH_PRODUCTS)
def test_without_samples(name):
    build, shape = MODELS[name]
    program = build()
    if name == "residual":
        program = program.prune(outputs=program.origin_program.output_names[0])
    quantized = reloaded(quantize(program))
    assert all(weights.ndim == 2 for weights in int8_weights(quantized))
    assert not count(quantized, "quantize_linear")
    assert any(op.type == "fake_channel_wise_quantize_dequantize_abs_max" for op in operators(quantized))
    # No range is stored, so inputs of any size do as well.
    for size in (0.01, 1):
        assert 1e-5 < error_of(quantized, program, [size * x for x in samples_of(shape, 2)]) < 0.04


@pytest.mark.parametrize("with_samples", [False, True])
def test_the_argument_is_left_alone_and_shares_nothing(with_samples):
    build, shape = MODELS["transformer"]
    program = build()
    before, names = program.to_bytes(), program.scope.local_var_names()
    quantized = quantize(program, samples_of(shape) if with_samples else None)
    for name in quantized.scope.local_var_names():
        np.asarray(quantized.scope.var(name).get_tensor())[...] = 0
    assert (program.to_bytes(), program.scope.local_var_names()) == (before, names)
    ends = [(each.origin_program.input_names, each.origin_program.output_names) for each in (program, quantized)]
    assert ends[0] == ends[1]


def test_the_result_is_the_same_each_time_even_from_a_generator_that_reuses_its_array():
    def refilled():
        x = np.empty(IMAGE, "float32")
        for sample in samples_of(IMAGE):
            x[...] = sample
            yield {"x": x}

    program = MODELS["mobile"][0]()
    results = [quantize(program, samples, tolerance=0.01) for samples in (samples_of(IMAGE), refilled())]
    assert results[0].to_bytes() == results[1].to_bytes()


def test_a_residual_network_is_rounded_once_at_each_stored_value():
    quantized = quantize(MODELS["residual"][0](), samples_of(IMAGE), tolerance=ANY_ERROR)
    ops = operators(quantized)
    producers = {name: op for op in ops for name in op.output_names}
    assert not count(quantized, "batch_norm")
    # The input, either side of the pooling, the middle of each block, the first shortcut, and the first block's result.
    assert count(quantized, "quantize_linear") == 7
    for op in ops:
        if op.type == "conv2d":
            assert [producers[name].type for name in op.input_names] == ["dequantize_linear"] * 2
    pool = next(op for op in ops if op.attrs.get("pooling_type") == "max")
    after = next(op for op in ops if op.type == "quantize_linear" and op.input("X") == pool.output("Out"))
    limits = [
        np.asarray(quantized.scope.find_var(op.input("Scale")[0]).get_tensor())
        for op in (producers[pool.input("X")[0]], after)
    ]
    assert limits[0] == limits[1]


@pytest.mark.parametrize("activation", ["relu", "hard_swish"])
@pytest.mark.parametrize("kernel", [1, 3])
def test_channels_of_very_different_sizes_keep_their_precision(activation, kernel):
    net, sizes = Net(IMAGE), np.logspace(-1, 2, 16, dtype="float32")
    x = net.add(activation, net.binary("mul", net.conv(net.x, 16), sizes, axis=1))
    weights = noise(8, 16, kernel, kernel) / sizes.reshape(-1, 1, 1)
    program = net.program(net.add("conv2d", {"Input": x, "Filter": weights}, "Output", paddings=[kernel // 2] * 2))
    quantized = quantize(program, samples_of(IMAGE, 16), tolerance=ANY_ERROR)
    assert len(int8_weights(quantized)) == 2
    assert error_of(quantized, program, samples_of(IMAGE, 2, first=100)) < 0.035


def test_the_bias_makes_up_for_the_mean_error():
    b = Builder()
    program = b.program(b.op("matmul_v2", {"X": b.input("x", (-1, 64)), "Y": noise(64, 32)}))
    samples = [x + 5 for x in samples_of((200, 64))]
    x = np.concatenate(samples)
    errors = pl.Predictor(quantize(program, samples)).run(x)[0] - pl.Predictor(program).run(x)[0]
    assert np.abs(errors.mean(0)).max() < 0.01 * errors.std()


def delicate():
    """The middle layer takes the small differences between its inputs."""
    net = Net((64, 32))
    shared = net.add("matmul_v2", {"X": net.x, "Y": np.tile(noise(32, 16), 2) + noise(32, 32) / 100})
    difference = np.vstack([noise(16, 32), -noise(16, 32)])
    x = net.add("matmul_v2", {"X": net.add("leaky_relu", shared, alpha=0.9), "Y": difference})
    return net.program(net.linear(net.add("relu", x), 32))


def test_the_layers_that_do_the_harm_stay_in_float():
    program, samples = delicate(), samples_of((64, 32))
    assert error_of(quantize(program, samples, tolerance=ANY_ERROR), program, samples) > 0.2
    result = quantize_program(program, samples, 0.05)
    assert [layer.reason for layer in result.layers][1:] == ["too inexact", ""]
    assert result.error <= 0.05
    assert error_of(result.program, program, samples) == pytest.approx(result.error, rel=0.2)


def test_a_tolerance_that_nothing_meets_leaves_the_float_model():
    program, samples = MODELS["pyramid"][0](), samples_of(IMAGE)
    with pytest.warns(UserWarning, match="no layer was quantised.*too inexact"):
        quantized = quantize(program, samples, tolerance=1e-9)
    assert not int8_weights(quantized)
    assert error_of(reloaded(quantized), program, samples[:1]) < 1e-5


@pytest.mark.parametrize("name", MODELS)
def test_any_mixture_of_int8_and_float_layers_is_right(name):
    build, shape = MODELS[name]
    layers = quantize_program(build(), samples_of(shape), 1e-9).layers
    harms = [layer.harm for layer in layers if layer.harm is not None]
    assert len(harms) == LAYERS[name]
    assert min(harms) > 0 and max(harms) < 0.04


def test_errors_are_judged_before_a_decision():
    net = Net((64, 32))
    scores = net.linear(net.x, 32)
    result = quantize_program(net.program(net.add("arg_max", scores, axis=-1)), samples_of((64, 32)), 0.05)
    assert result.judged == [scores]
    assert 0 < result.error < 0.02


def test_a_branch_that_no_sample_takes_stays_in_float():
    s = Script()
    x, flag = s.input("x", (8, 32)), s.input("flag", (1,), "bool")
    sides = [lambda seed=seed: s.op("matmul_v2", {"X": x, "Y": noise(32, 32, seed=seed)}) for seed in range(2)]
    program = s.program(s.choose(flag, *sides))
    result = quantize_program(program, [[x, [True]] for x in samples_of((8, 32))], 0.05)
    assert [layer.reason for layer in result.layers] == ["", "no sample reaches it"]
    for taken, low, high in ((True, 1e-4, 0.03), (False, -1, 1e-5)):
        feeds = [noise(8, 32, seed=1), [taken]]
        assert low < distance(pl.Predictor(result.program).run(feeds), pl.Predictor(program).run(feeds)) < high


def test_a_variable_that_is_written_twice():
    b = Builder()
    x = b.input("x", (16, 32))
    hidden = b.op("matmul_v2", {"X": x, "Y": noise(32, 32)})
    b.block.append_op("relu", {"X": hidden}, {"Out": hidden})
    b.block.append_op("matmul_v2", {"X": hidden, "Y": b.weight(noise(32, 32, seed=1))}, {"Out": hidden})
    program, samples = b.program(hidden), samples_of((16, 32))
    quantized = reloaded(quantize(program, samples))
    assert len(int8_weights(quantized)) == 2
    assert error_of(quantized, program, samples) < 0.03


def test_shared_weights_and_embedding_tables_are_stored_once_in_int8():
    b = Builder()
    table, weights = b.weight(noise(1024, 64)), b.weight(noise(64, 64) / 8)
    x = b.op("lookup_table_v2", {"Ids": b.input("x", (-1,), "int64"), "W": table})
    for _ in range(3):
        x = b.op("tanh", {"X": b.op("matmul_v2", {"X": x, "Y": weights})})
    program = b.program(x)
    quantized = reloaded(quantize(program))
    assert len(quantized.to_bytes()[1]) < 0.3 * len(program.to_bytes()[1])
    assert error_of(quantized, program, [np.arange(0, 1024, 7)]) < 0.03


def test_dead_channels_and_a_single_sample():
    net, alive = Net(IMAGE), np.float32([1, 0] * 8)
    x = net.add("relu", net.binary("mul", net.conv(net.x, 16, 3), alive, axis=1))
    program = net.program(net.conv(net.add("relu", net.depthwise(x)), 8))
    quantized = quantize(program, samples_of(IMAGE, 1))
    assert len(int8_weights(quantized)) == 3
    assert error_of(quantized, program, samples_of(IMAGE, 2, first=100)) < 0.05


def test_a_layer_whose_input_overflows_stays_in_float():
    net = Net((8, 32))
    huge = net.add("exp", net.add("scale", net.x, scale=1000.0))
    result = quantize_program(net.program(net.linear(huge, 32), net.linear(net.x, 32)), samples_of((8, 32)), 0.05)
    assert [layer.reason for layer in result.layers] == ["its input is not finite", ""]


def test_the_trained_recogniser_still_reads_and_is_a_quarter_of_the_size():
    program, line = pl.Loader().load(OCR), np.load(OCR / "line.npy")[None, None] / np.float32(255)
    quantized = quantize(program, [line[..., ::-1], line[..., ::-1, :], 0.8 * line[..., 1:]])
    (probabilities,) = pl.Predictor(reloaded(quantized)).run(line)
    text = "".join(chr(31 + best) for best, _ in groupby(probabilities[0].argmax(-1)) if best)
    assert text == "Hello from paddle-lite-py: 6 * 7 = 42!"
    assert len(quantized.to_bytes()[1]) < 0.28 * len(program.to_bytes()[1])


def test_convolutions_alone_need_samples():
    with pytest.warns(UserWarning, match="convolutions need samples"):
        quantize(MODELS["mobile"][0]())


@pytest.mark.parametrize(
    ("samples", "message"),
    [
        ([], "there are no samples"),
        ({"x": noise(*IMAGE)}, "one run at a time.*got dict"),
        ("folder", "got str"),
        (3, "got int"),
        ([noise(*IMAGE), {"y": noise(*IMAGE)}], "sample 2: the model has no input 'y'"),
        (noise(*IMAGE), r"sample 1: input 'x' has shape \[8, 12, 12\]"),
        ([noise(1, 5, 12, 12)], "sample 1: .*channels"),
        ([np.full(IMAGE, np.nan)], "sample 1: input 'x' holds NaN"),
        ([np.zeros(IMAGE, "uint8")], "Normalise the image first"),
    ],
)
def test_bad_samples(samples, message):
    with pytest.raises(pl.Error, match=message):
        quantize(MODELS["mobile"][0](), samples)


def test_bad_arguments():
    program = MODELS["products"][0]()
    with pytest.raises(pl.Error, match="expected a Program"):
        quantize(OCR)
    with pytest.raises(pl.Error, match="quantised already"):
        quantize(quantize(program))
    for tolerance in (0, np.nan, "1"):
        with pytest.raises(pl.Error, match="tolerance must be"):
            quantize(program, tolerance=tolerance)
