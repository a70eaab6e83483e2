import contextlib
import struct

import numpy as np
import pytest
from model_files import nb, op
from support import noise

import paddle_lite_py as pl
from paddle_lite_py.formats.nb.flatbuffer import Buffer

X = noise(2, 3, 4, 5) * 4
FILTER, BIAS, ALPHA = noise(3, 3, 1, 1), noise(3), noise(3, seed=1)
GEOMETRY = {"strides": [1, 1], "paddings": [0, 0], "dilations": [1, 1], "groups": 1}


def load(ops, inputs, weights=None, outputs=("y",), **options):
    return pl.Loader().load_bytes(nb(ops, {n: a.shape for n, a in inputs.items()}, outputs, weights or {}, **options))


def check(expected, ops, inputs, weights=None, **options):
    program = load(ops, inputs, weights, **options)
    for optimize in (False, True):
        (actual,) = pl.Predictor(program, optimize=optimize).run(inputs)
        assert actual.dtype == np.float32
        np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-4)


def conv(inputs=None, op_type="conv2d", **attrs):
    return op(op_type, {"Input": "x", "Filter": "w", **(inputs or {})}, {"Output": "y"}, **{**GEOMETRY, **attrs})


def convolved(x=X, weight=FILTER):
    return np.einsum("nchw,oc->nohw", x, weight[:, :, 0, 0]) + BIAS[:, None, None]


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def on_steps(x, step):
    return np.clip(np.rint(x / step), -127, 127) * np.float32(step)


@pytest.mark.parametrize("meta_version", [1, 2])
@pytest.mark.parametrize("bias_shape", [(3,), (1, 3, 1, 1)])
def test_both_containers(meta_version, bias_shape):
    weights = {"w": FILTER, "b": BIAS.reshape(bias_shape)}
    check(convolved(), [conv({"Bias": "b"})], {"x": X}, weights, meta_version=meta_version)


@pytest.mark.parametrize(
    ("attrs", "function"),
    [
        ({"act_type": "relu", "fuse_relu": True}, lambda x: x.clip(0)),
        ({"act_type": "relu6", "fuse_brelu_threshold": 6.0}, lambda x: x.clip(0, 6)),
        ({"act_type": "leaky_relu", "leaky_relu_alpha": 0.25}, lambda x: np.maximum(x, x / 4)),
        (
            {"act_type": "hard_swish", "hard_swish_threshold": 6.0, "hard_swish_scale": 6.0, "hard_swish_offset": 3.0},
            lambda x: x * (x + 3).clip(0, 6) / 6,
        ),
        ({"act_type": "hard_sigmoid", "slope": 0.125, "offset": 0.25}, lambda x: (x / 8 + 0.25).clip(0, 1)),
        ({"act_type": "swish", "swish_scale": 1.0}, lambda x: x * sigmoid(x)),
        ({"act_type": "sigmoid"}, sigmoid),
        ({"act_type": "tanh"}, np.tanh),
        ({"act_type": "abs"}, np.abs),
        ({"act_type": "prelu", "prelu_mode": "channel"}, lambda x: np.where(x > 0, x, x * ALPHA[:, None, None])),
        ({"act_type": "abs", "scale_activation_type": "relu6"}, lambda x: np.abs(x).clip(0, 6)),
        ({"act_type": "tanh", "fuse_elementwise_op_type": "elementwise_add"}, lambda x: np.tanh(x) + X),
        (
            {"act_type": "tanh", "fuse_elementwise_op_type": "fusion_elementwise_add_activation"},
            lambda x: (np.tanh(x) + X).clip(0),
        ),
    ],
)
def test_fused_convolution(attrs, function):
    inputs = {"Bias": "b"}
    inputs |= {"Prelu_alpha": "a"} if "prelu_mode" in attrs else {}
    inputs |= {"SecondInput": "x"} if "fuse_elementwise_op_type" in attrs else {}
    weights = {"w": FILTER, "b": BIAS, "a": ALPHA}
    check(function(convolved()), [conv(inputs, with_act=True, **attrs)], {"x": X}, weights)


@pytest.mark.parametrize(
    ("attrs", "function"),
    [
        ({"in_num_col_dims": 3, "activation_type": "relu"}, lambda x: x.clip(0)),
        ({"in_num_col_dims": 1, "op_type": "matmul_v2"}, lambda x: x),
        ({"in_num_col_dims": 3, "op_type": "mul", "activation_type": "relu6", "alpha": 6.0}, lambda x: x.clip(0, 6)),
        (
            {"in_num_col_dims": 3, "activation_type": "prelu", "prelu_mode": "all"},
            lambda x: np.where(x > 0, x, x * ALPHA[0]),
        ),
    ],
)
def test_fc(attrs, function):
    weights = {"w": noise(5, 3), "b": BIAS, "a": ALPHA[:1]}
    fc = op("fc", {"Input": "x", "W": "w", "Bias": "b", "Alpha": "a"}, {"Out": "y"}, **attrs)
    check(function(X @ weights["w"] + BIAS), [fc], {"x": X}, weights)


Z = noise(2, 3, 4, 5, seed=1)
NORMED = (X - X.mean((2, 3), keepdims=True)) / np.sqrt(X.var((2, 3), keepdims=True) + 1e-5)
SCALE = {"scale": 2.0, "bias": 1.0, "bias_after_scale": True}


@pytest.mark.parametrize(
    ("op_type", "attrs", "expected"),
    [
        ("fusion_elementwise_add_activation", {"act_type": "relu"}, (X + Z).clip(0)),
        ("fusion_elementwise_sub_activation", {"act_type": "abs"}, np.abs(X - Z)),
        ("fusion_elementwise_mul_activation", {"act_type": "tanh"}, np.tanh(X * Z)),
        (
            "elementwise_mul",
            {"fuse_scale": True, "scale": 2.0, "bias": 1.0, "activation_type": "relu6", "alpha": 6.0},
            (X * Z * 2 + 1).clip(0, 6),
        ),
        ("scale", {**SCALE, "activation_type": "leaky_relu", "alpha": 0.5}, np.maximum(2 * X + 1, X + 0.5)),
        (
            "scale",
            {**SCALE, "activation_type": "relu", "fuse_scaleact": True, "scale1": -3.0, "bias1": 0.5},
            (2 * X + 1).clip(0) * -3 + 0.5,
        ),
        ("greater_than", {"fuse_greater_than": True}, X > Z),
        ("instance_norm", {"epsilon": 1e-5, "activation_type": "relu"}, NORMED.clip(0)),
        ("nearest_interp_v2", {"scale": 2.0, "align_corners": False}, X.repeat(2, 2).repeat(2, 3)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_fusions(op_type, attrs, expected):
    inputs = {"X": "x", **({"Y": "z"} if "elementwise" in op_type or op_type == "greater_than" else {})}
    check(expected, [op(op_type, inputs, {"Y" if "norm" in op_type else "Out": "y"}, **attrs)], {"x": X, "z": Z})


@pytest.mark.parametrize("int8", [False, True])
def test_fused_attention(int8):
    x, mask, weight, bias = noise(2, 3, 4), noise(2, 1, 1, 3), noise(4, 12), noise(12)
    attrs = {"reshape_shape": [0, 0, 2, 2], "softmax_axis": -1, "in_num_col_dims": 1, "op_type": "matmul_v2"}
    if int8:
        weight = np.rint(weight * 30).astype("i1")
        attrs |= {"enable_int8": True, "Input0_scale": [1 / 32], "calib0_scale": [1 / 32], "calib1_scale": [1 / 128]}
        attrs |= {"fc0_scale": [1 / 64] * 12, "fc1_scale": [1 / 2048], "fc2_scale": [1 / 4096]}
        packed = on_steps(np.rint(x * 32) @ weight / 64 + bias, 1)
    else:
        attrs["scale"] = 0.5
        packed = x @ weight + bias
    query, key, value = packed.reshape(2, 3, 3, 2, 2).transpose(2, 0, 3, 1, 4)
    scores = np.exp(query @ key.swapaxes(2, 3) / (2048 if int8 else 2) + mask)
    scores /= scores.sum(-1, keepdims=True)
    expected = on_steps(scores * 128, 1) @ value / 4096 if int8 else scores @ value
    attention = op("fused_attention", {"Input": "x", "Residual": "m", "W": "w", "Bias": "b"}, {"Out": "y"}, **attrs)
    check(expected, [attention], {"x": x, "m": mask}, {"w": weight, "b": bias})


@pytest.mark.parametrize("dtype", ["i1", "i2"])
def test_weight_only_quantization(dtype):
    levels, steps = np.rint(FILTER * 30).astype(dtype), [0.5, 0.25, 0.125]
    attrs = {"w_quant_scale": steps, "b_quant_scale": np.abs(BIAS).tolist(), "quantize_weight_bits": 8}
    weights = {"w": levels, "b": np.sign(BIAS).astype(dtype)}
    expected = convolved(X, levels * np.reshape(steps, (3, 1, 1, 1)))
    check(expected, [conv({"Bias": "b"}, **attrs)], {"x": X}, weights)


def test_int8_kernels_round_their_input():
    levels, steps = np.rint(FILTER * 30).astype("i1"), [0.5, 0.25, 0.125]
    ops = [
        op("calib", {"Input": "x"}, {"Out": "q"}, scale=0.0625),
        conv({"Input": "q", "Bias": "b"}, enable_int8=True, Input0_scale=[0.0625], Filter0_scale=steps),
    ]
    expected = convolved(on_steps(X, 0.0625), levels * np.reshape(steps, (3, 1, 1, 1)))
    check(expected, ops, {"x": X}, {"w": levels, "b": BIAS})


def test_scales_of_a_grouped_transposed_convolution():
    transposed = conv(op_type="conv2d_transpose", groups=2, Filter0_scale=[1.0, 2.0, 3.0, 4.0])
    x = noise(1, 2, 2, 2)
    check(x.repeat(2, 1) * np.arange(1, 5)[:, None, None], [transposed], {"x": x}, {"w": np.ones((2, 2, 1, 1), "i1")})


def test_copies_between_devices_change_nothing():
    ops = [
        op("io_copy_once", {"Input": "b"}, {"Out": "b/target_trans"}),
        op("io_copy", {"Input": "x"}, {"Out": "on device"}, process_type=2),
        op("layout", {"Input": "on device"}, {"Out": "image"}, process_type=2),
        op("calib", {"Input": "image"}, {"Out": "half"}),
        conv({"Input": "half", "Bias": "b/target_trans"}, w_fp16="fp16"),
    ]
    check(convolved(), ops, {"x": X}, {"w": FILTER, "b": BIAS, "b/target_trans": None})


def test_a_list_that_lite_could_not_save_is_ignored():
    constant = op("assign_value", {}, {"Out": "y"}, dtype=5, shape=[2], fp32_values=[1.0, 2.0], fp64_values=0)
    check([1, 2], [constant], {})


def test_reused_names_are_written_once_and_declare_no_shape():
    ops = [
        op("scale", {"X": "x"}, {"Out": "y"}, **SCALE),
        op("tanh", {"X": "y"}, {"Out": "x"}),
        op("assign", {"X": "x"}, {"Out": "once"}),
        op("elementwise_mul", {"X": "once", "Y": "y"}, {"Out": "y"}),
    ]
    check(np.tanh(2 * X + 1) * (2 * X + 1), ops, {"x": X})
    program = load(ops, {"x": X}, shapes={"y": [7], "once": X.shape}).origin_program
    written = [name for each in program.blocks[0].ops for name in each.output_names]
    assert len(written) == len(set(written))
    assert (program.input_names, program.output_names) == (["x"], ["y"])
    assert {var.name: var.shape for var in program.blocks[0].vars if var.shape} == {"x": X.shape, "once": X.shape}


def test_a_loop_shares_its_variables_with_the_outer_block():
    test = op("less_than", {"X": "y", "Y": "limit"}, {"Out": "go"})
    body = [
        op("scale", {"X": "y"}, {"Out": "t"}, **SCALE),
        op("scale", {"X": "t"}, {"Out": "t"}, **SCALE),
        op("write_back", {"Src_LoDTensor": "t", "Dst_LoDTensor": "y"}, {}),
        test,
    ]
    loop = op("while", {"Condition": "go", "X": ["y", "limit"]}, {"Out": ["y", "go"]}, sub_block=1)
    ops = [op("assign", {"X": "x"}, {"Out": "y"}), test, loop]
    check([63], ops, {"x": np.zeros(1, "f4")}, {"limit": np.array([20], "f4")}, sub_blocks=[body])


@pytest.mark.parametrize(
    ("ops", "weights", "options", "words"),
    [
        ([op("__xpu__fc", {}, {})], {}, {}, "accelerator .*__xpu__fc"),
        ([op("subgraph", {}, {}, sub_block=0)], {}, {}, "accelerator"),
        ([op("sparse_conv2d", {}, {})], {}, {}, "sparse"),
        ([op("layout", {"Input": "x"}, {"Out": "y"}, process_type=1)], {}, {}, "image pre- and post-processing"),
        ([], {}, {"meta_version": 0}, r"Paddle-Lite 2\.6 or older"),
        ([], {}, {"meta_version": 3}, "meta version 3"),
        ([conv()], {"w": None}, {}, "weight 'w' is missing"),
        ([conv(with_act=True, act_type="wave")], {"w": FILTER}, {}, "activation 'wave'"),
        ([conv(with_act=True, act_type="leaky_relu")], {"w": FILTER}, {}, "leaky_relu_alpha"),
        ([conv(Filter0_scale=[1.0, 2.0])], {"w": FILTER.astype("i1")}, {}, "scales .* do not fit"),
    ],
)
def test_refusals_give_the_reason(ops, weights, options, words):
    with pytest.raises(pl.Error, match=words):
        load(ops, {"x": X}, weights, **options)


def test_found_in_a_folder_and_takes_no_params(tmp_path):
    (tmp_path / "net.nb").write_bytes(nb([conv()], {"x": X.shape}, ["y"], {"w": FILTER}))
    assert pl.Loader().load(tmp_path).origin_program.input_names == ["x"]
    with pytest.raises(pl.Error, match=r"net\.nb: .* its own weights"):
        pl.Loader().load(tmp_path / "net", tmp_path / "net.nb")


def test_damage_is_an_error():
    ops = [conv({"Bias": "b"}, with_act=True, act_type="relu", enable_int8=True, Filter0_scale=[1.0, 2.0, 3.0])]
    data = nb(ops, {"x": X.shape}, ["y"], {"w": FILTER.astype("i1"), "b": BIAS})
    for size in range(0, len(data), 13):
        with pytest.raises(pl.Error):
            pl.Loader().load_bytes(data[:size])
    rng = np.random.default_rng(0)
    for _ in range(600):
        damaged = bytearray(data)
        damaged[rng.integers(len(data))] = rng.choice([0, 1, 2, 5, 128, 255])
        with contextlib.suppress(pl.Error):
            pl.Loader().load_bytes(bytes(damaged))


def test_shared_offsets_cannot_unfold_without_bound():
    count = 1000
    offsets = [4 * (count - index) for index in range(count)]
    table = struct.pack("<I3HiII", 10, 6, 8, 4, 6, 4, count) + struct.pack(f"<{count}I", *offsets)
    with pytest.raises(pl.Error, match="over and over"):
        Buffer(memoryview(table + struct.pack("<I", 4000) + bytes(4000))).root().texts(0)
