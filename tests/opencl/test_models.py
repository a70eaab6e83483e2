"""Whole programs: what runs where, what is copied, and what is done only once."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import Builder, calls_made, noise

import paddle_lite_py as pl
from paddle_lite_py import inference
from paddle_lite_py.cli.demo import model_folder, read_line


def fc(b, x, seed=0):
    return b.op("fc", {"Input": x, "W": noise(8, 8, seed=seed) / 3})


def small_net():
    b = Builder()
    x = b.op("conv2d", {"Input": b.input("x", (-1, 3, -1, -1)), "Filter": noise(8, 3, 3, 3)}, "Output")
    pooled = b.op("pool2d", {"X": b.op("relu", {"X": x})}, pooling_type="avg", global_pooling=True)
    return b.program(fc(b, b.op("reshape2", {"X": pooled}, shape=[-1, 8])))


def spy(monkeypatch, owner, name):
    calls, original = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *arguments: calls.append(arguments) or original(*arguments))
    return calls


@pytest.mark.parametrize("precision", ["normal", "low"])
def test_the_demo_model_reads_its_line(precision):
    pixels = np.load(model_folder() / "line.npy")
    on_device = pl.Predictor(model_folder(), device="opencl", precision=precision)
    assert read_line(on_device, pixels) == read_line(pl.Predictor(model_folder()), pixels)


@pytest.mark.parametrize("precision", ["normal", "low"])
def test_only_what_the_cpu_needs_is_copied(agrees, precision):
    b = Builder()
    kept = fc(b, b.input("x", (5, 8)))
    rolled = b.op("cumsum", {"X": fc(b, kept, 1)}, axis=1)
    total = b.op("elementwise_mul", {"X": fc(b, rolled, 2), "Y": kept})
    events = agrees(b.program(total), noise(5, 8), precision=precision, on_cpu=["cumsum"])
    copies = [(event.types, event.output) for event in events if event.kernel == "opencl copy"]
    assert [kind for kind, _ in copies] == ["upload", "download"] * 2
    assert not any(kept in names.split(",") for _, names in copies)


@pytest.mark.parametrize("precision", ["normal", "low"])
def test_an_operator_with_no_kernel_for_its_inputs_moves_to_the_cpu(agrees, precision):
    b = Builder()
    early = b.op("reshape2", {"X": fc(b, b.input("x", (6, 8)))}, shape=[2, 3, 8])
    later = fc(b, b.op("cumsum", {"X": b.input("y", (6, 8))}, axis=0))
    # Axes that are not neighbours, of a tensor that an earlier segment has left on the device.
    reduced = b.op("reduce_sum", {"X": early}, dim=[0, 2])
    doubled = b.op("concat", {"X": [b.input("n", (2,), "int64")] * 2}, axis=0)
    program = b.program(later, reduced, doubled)
    feeds = noise(6, 8), noise(6, 8, seed=1), np.array([1, 1 << 40])
    agrees(program, *feeds, precision=precision, on_cpu=["cumsum", "reduce_sum", "concat"])


def test_a_model_with_nothing_for_the_device_says_so():
    b = Builder()
    with pytest.warns(UserWarning, match="the CPU runs them all"):
        pl.Predictor(b.program(b.op("cumsum", {"X": b.input("x", (3,))})), device="opencl")


def test_new_shapes_compile_nothing_and_send_no_weights(monkeypatch):
    from paddle_lite_py.opencl import compiler
    from paddle_lite_py.opencl.device import Device

    program = small_net()
    predictor, reference = pl.Predictor(program, device="opencl"), pl.Predictor(program)
    builds, uploads = spy(monkeypatch, compiler, "compiled"), spy(monkeypatch, Device, "upload")
    twin = predictor.clone()
    for shape in [(1, 3, 5, 5), (4, 3, 90, 70), (1, 3, 5, 5), (0, 3, 5, 5), (2, 3, 3, 200)]:
        for each in (predictor, twin):
            np.testing.assert_allclose(each.run([noise(*shape)])[0], reference.run([noise(*shape)])[0], atol=1e-4)
    assert not builds and not uploads


def test_a_new_shape_allocates_nothing_and_calls_no_more_python():
    predictor = pl.Predictor(small_net(), device="opencl")
    predictor.run([noise(2, 3, 120, 120)])
    context = predictor._executor._context
    allocations, calls = context.device_allocations, calls_made(predictor.run, [noise(2, 3, 120, 120)])
    for shape in [(1, 3, 90, 70), (2, 3, 121, 119), (1, 3, 5, 5)]:
        assert calls_made(predictor.run, [noise(*shape)]) == calls
    assert context.device_allocations == allocations


@pytest.mark.parametrize("precision", ["normal", "low"])
def test_large_tensors_travel_whole(precision):
    b = Builder()
    predictor = pl.Predictor(b.program(b.op("abs", {"X": b.input("x", (-1,))})), device="opencl", precision=precision)
    for size in (5, 700_001, 9_000_003):
        x = -(np.arange(size, dtype="float32") % 2039)
        np.testing.assert_array_equal(predictor.run(x)[0], -x)


def test_halves_are_rounded_as_numpy_does_and_saturate(isa):
    every_half = np.arange(1 << 16, dtype="uint16").view("float16").astype("float32")
    with np.errstate(invalid="ignore"):
        x = np.concatenate([every_half * np.float32(factor) for factor in (1, 1 + 2**-11, 1 + 2**-12, 1.5, 0.5)])[:-1]
    b = Builder()
    program = b.program(b.op("flip", {"X": b.input("x", (-1,))}, axis=[0]))
    (flipped,) = pl.Predictor(program, device="opencl", precision="low").run(x)
    np.testing.assert_array_equal(flipped[::-1], np.clip(x, -65504, 65504).astype("float16"))


def test_the_init_phase_sends_the_weights():
    b = Builder()
    offset = b.op("exp", {"X": noise(8)}, run_once=True)
    program = b.program(b.op("elementwise_add", {"X": fc(b, b.input("x", (-1, 8))), "Y": offset}))
    executor = pl.Executor(program, device="opencl")
    assert executor.prepared_bytes == 0
    executor.run_init()
    assert executor.prepared_bytes >= 4 * 8 * 8
    assert program.scope.find_var("x") is None


def test_clones_run_in_parallel_and_results_are_the_callers():
    program = small_net()
    predictor, inputs = pl.Predictor(program, device="opencl"), [noise(2, 3, 9, 9 + n) for n in range(12)]

    def work(twin):
        return [twin.run([x])[0] for x in inputs]

    with ThreadPoolExecutor(3) as pool:
        for results in pool.map(work, [predictor, predictor.clone(), predictor.clone()]):
            np.testing.assert_allclose(results, work(pl.Predictor(program)), atol=1e-4)


def test_unoptimized_every_variable_stays_and_weights_are_read_afresh():
    b = Builder()
    weights = b.weight(np.eye(8, dtype="float32"))
    product = b.op("fc", {"Input": b.input("x", (2, 8)), "W": weights})
    program = b.program(b.op("relu", {"X": product}))
    executor = pl.Executor(program, optimize=False, device="opencl")
    program.scope.var("x").get_tensor().set(noise(2, 8))
    for factor in (1, 3):
        program.scope.find_var(weights).get_tensor().set(factor * np.eye(8, dtype="float32"))
        executor.run_block(0)
        np.testing.assert_allclose(np.asarray(program.scope.find_var(product).get_tensor()), factor * noise(2, 8), 1e-6)


def test_low_memory_frees_the_buffers_between_runs():
    predictor, x = pl.Predictor(small_net(), device="opencl", memory="low"), noise(1, 3, 6, 6)
    first = predictor.run([x])[0]
    assert predictor._executor._context.device_bytes == 0
    np.testing.assert_array_equal(predictor.run([x])[0], first)


def test_bad_inputs_are_named_and_the_predictor_lives_on():
    predictor = pl.Predictor(small_net(), device="opencl")
    with pytest.raises(pl.Error, match=r"operator conv2d.*too small"):
        predictor.run([noise(1, 3, 2, 2)])
    assert predictor.run([noise(1, 3, 4, 4)])[0].shape == (1, 8)

    b = Builder()
    embedded = b.op("lookup_table_v2", {"Ids": b.input("ids", (-1,), "int64"), "W": noise(5, 8)})
    predictor = pl.Predictor(b.program(embedded), device="opencl")
    np.testing.assert_array_equal(predictor.run([np.array([4, 0])])[0], noise(5, 8)[[4, 0]])
    for bad in (5, -1, 1 << 32):
        with pytest.raises(pl.Error, match=f"id {bad} is outside the table's 5 rows"):
            predictor.run([np.array([1, bad])])


def test_too_little_memory(device, monkeypatch):
    monkeypatch.setattr(device, "largest_buffer", 1 << 16)
    predictor = pl.Predictor(small_net(), device="opencl")
    with pytest.raises(pl.Error, match=r"needs a buffer of .* MiB.*smaller batch"):
        predictor.run([noise(1, 3, 200, 200)])
    assert predictor.run([noise(1, 3, 4, 4)])[0].shape == (1, 8)


def test_enable_use_gpu(monkeypatch):
    from paddle_lite_py.opencl.context import DeviceContext

    config = inference.Config(str(model_folder()))
    config.enable_use_gpu(100, 0)
    opened = spy(monkeypatch, DeviceContext, "open")
    predictor = inference.create_predictor(config)
    predictor.get_input_handle(predictor.get_input_names()[0]).copy_from_cpu(noise(1, 1, 32, 64))
    predictor.run()
    assert opened[0][0].device_allocations
    config.enable_use_gpu(100, 99)
    with pytest.raises(pl.Error, match="no OpenCL device 99"):
        inference.create_predictor(config)


def test_weights_that_do_not_fit_together_are_an_error():
    builder = Builder()
    inputs = {"Input": builder.input("x", [1, 4, 5, 5]), "Filter": builder.weight(noise(6, 4, 1, 1))}
    result = builder.op("conv2d", inputs | {"WeightScale": builder.weight(noise(5))}, "Output")
    with pytest.raises(pl.Error, match="operator conv2d"):
        pl.Predictor(builder.program(result), device="opencl", optimize=False).run(noise(1, 4, 5, 5))


def test_a_cached_program_runs_on_the_device(tmp_path):
    x = np.load(model_folder() / "line.npy")[None, None].astype("float32")
    expected = pl.Predictor(model_folder(), device="opencl").run(x)[0]
    for _ in range(2):
        predictor = pl.Predictor(model_folder(), device="opencl", cache_dir=tmp_path)
        np.testing.assert_allclose(predictor.clone().run(x)[0], expected, rtol=1e-4, atol=1e-5)
    assert [path.suffix for path in tmp_path.iterdir()] == [".plprogram"]
