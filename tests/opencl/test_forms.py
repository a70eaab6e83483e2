"""Every tile, the fused kernels, and devices with small limits."""

import numpy as np
import pytest
from support import Builder, noise, single

import paddle_lite_py as pl


def conv(b, x, *filter_shape, seed=0, residual=None, **attrs):
    inputs = {
        "Input": x,
        "Filter": noise(*filter_shape, seed=seed) / np.sqrt(np.prod(filter_shape[1:]), dtype="float32"),
    }
    x = b.op("conv2d", inputs, "Output", **attrs)
    x = b.op("elementwise_add", {"X": x, "Y": noise(filter_shape[0], seed=seed + 1)}, axis=1)
    return x if residual is None else b.op("elementwise_add", {"X": x, "Y": residual})


def kernels_of(events):
    return " ".join(event.kernel for event in events)


@pytest.fixture
def fresh_programs():
    from paddle_lite_py.opencl.programs import programs_for

    programs_for.cache_clear()
    yield programs_for
    programs_for.cache_clear()


@pytest.mark.parametrize("precision", ["normal", "low"])
def test_each_tile_of_a_gpu(agrees, device, fresh_programs, precision):
    from paddle_lite_py.opencl.forms import PLAIN_TILES

    programs = fresh_programs(device, precision == "low")
    programs._tiles = programs._tiles or PLAIN_TILES
    b = Builder()
    first = b.op("hard_swish", {"X": conv(b, b.input("x", (2, 20, 7, 5)), 72, 20, 3, 3, paddings=[1, 1])})
    program = b.program(b.op("swish", {"X": conv(b, first, 72, 72, 1, 1, residual=first)}))
    for position, tile in enumerate(programs.kernels(["tiles"])["tiles"]):
        for splits in (1, 2):
            events = agrees(program, noise(2, 20, 7, 5), precision=precision, tile=position, splits=splits)
            assert tile.name in kernels_of(events)
            assert ("conv_finish" in kernels_of(events)) == (splits > 1)


def inverted_residual(channels, stride):
    b = Builder()
    x = conv(b, b.input("x", (2, 4, 7, 6)), 20, 4, 1, 1)
    wide = b.op("relu6", {"X": conv(b, b.op("relu", {"X": x}), channels, 20, 1, 1)})
    wide = b.op(
        "relu6", {"X": conv(b, wide, channels, 1, 3, 3, groups=channels, paddings=[1, 1], strides=[stride] * 2)}
    )
    return b.program(b.op("tanh", {"X": conv(b, wide, 20, channels, 1, 1, residual=x if stride == 1 else None)}))


@pytest.mark.parametrize(("channels", "stride"), [(24, 1), (40, 2), (136, 2)])
def test_depthwise_joins_the_pointwise_layer_after_it(agrees, device, monkeypatch, channels, stride):
    monkeypatch.setattr(device, "cores", 100)
    assert "separable" in kernels_of(agrees(inverted_residual(channels, stride), noise(2, 4, 7, 6)))


def squeeze_and_excitation(channels, hidden):
    b = Builder()
    x = b.op("relu", {"X": conv(b, b.input("x", (-1, 4, -1, -1)), channels, 4, 1, 1)})
    gate = b.op("pool2d", {"X": x}, pooling_type="avg", global_pooling=True)
    gate = b.op("relu", {"X": conv(b, gate, hidden, channels, 1, 1)})
    gate = b.op("hard_sigmoid", {"X": conv(b, gate, channels, hidden, 1, 1)})
    return b.program(b.op("elementwise_mul", {"X": x, "Y": gate}))


@pytest.mark.parametrize("precision", ["normal", "low"])
@pytest.mark.parametrize(("channels", "hidden", "shape"), [(24, 6, (3, 4, 5, 4)), (40, 9, (1, 4, 60, 50))])
def test_the_gates_of_squeeze_and_excitation(agrees, channels, hidden, shape, precision):
    events = agrees(squeeze_and_excitation(channels, hidden), noise(*shape), precision=precision)
    assert "pool2d+conv2d+conv2d" in [event.types for event in events]


def attention(length):
    b = Builder()
    inputs = {slot: b.input(slot, (1, 2, 5 if slot == "Q" else length, 6)) for slot in "QKV"}
    inputs["Mask"] = b.input("mask", (1, 1, 5, length))
    feeds = [noise(1, 2, 5, 6), noise(1, 2, length, 6), noise(1, 2, length, 6, seed=1), noise(1, 1, 5, length)]
    return b.program(b.op("attention", inputs, alpha=0.4, k_axes=[0, 1, 3, 2])), *feeds


@pytest.mark.parametrize(("length", "is_fused"), [(1, True), (300, True), (1030, False)])
def test_short_attention_is_one_launch(agrees, length, is_fused):
    assert ("opencl attention" in kernels_of(agrees(*attention(length)))) == is_fused


def check_every_family(agrees):
    events = agrees(inverted_residual(24, 1), noise(2, 4, 7, 6))
    events += agrees(squeeze_and_excitation(24, 6), noise(2, 4, 9, 7))
    agrees(*single("top_k_v2", {"X": noise(2, 50)}, {}, ["Out", "Indices"], k=3))
    agrees(*single("gru", {"Input": pl.LoDTensor(noise(5, 27), [[0, 2, 5]])}, {"Weight": noise(9, 27) / 3}, "Hidden"))
    return kernels_of(events + agrees(*attention(37)))


@pytest.mark.parametrize(("group", "local_bytes", "tile"), [(32, 4096, "conv_16x16"), (3, 512, "conv_4x4")])
def test_a_device_with_small_limits(agrees, device, fresh_programs, monkeypatch, group, local_bytes, tile):
    monkeypatch.setattr(device, "largest_group", group)
    monkeypatch.setattr(device, "local_bytes", local_bytes)
    assert tile in check_every_family(agrees)


def test_kernels_that_allow_less_than_their_device(agrees, device, fresh_programs, monkeypatch):
    monkeypatch.setattr(device, "limits_of", lambda program, name: (20, 0))
    kernels = check_every_family(agrees)
    assert "conv_16x16" in kernels and "separable" not in kernels


def test_a_kernel_that_cannot_fit_is_an_error(device, fresh_programs, monkeypatch):
    monkeypatch.setattr(device, "local_bytes", 64)
    with pytest.raises(pl.Error, match="too little local memory"):
        pl.Predictor(inverted_residual(24, 1), device="opencl")


ACTIVATION = "kind a b low high scale shift levels"
FIELDS = {
    "relu": ACTIVATION,
    "elementwise_add": "kind x_shape y_shape activation",
    "batch_norm": "axis activation",
    "conv2d": "rows columns groups finish",
    "fc": "activation residual_last",
    "matmul_v2": "batch m n k a b c alpha",
    "attention": "batch queries length depth value_depth q keys values out offsets alpha mask_count masks",
    "pool2d": "rows columns is_global is_always_global average exclusive adaptive",
    "bilinear_interp_v2": "taps axes",
    "blend": "gate_offset repeat_y repeat_x activation",
    "reduce_sum": "kind axis",
    "layer_norm": "rows length epsilon centered",
    "group_norm": "groups group_size pixels epsilon per_channel channels_last",
    "gather": "count block slabs places",
    "top_k": "span k largest",
    "yolo_box": "anchor_sizes anchors classes iou_planes threshold downsample scale iou_factor clips",
    "sequence_pool": "pooling padding",
    "grid_sampler": "rank sizes batch channels count normalized align_corners nearest outside",
    "roi_align": "scale aligned samples offsets",
    "pad": "mode fill before",
}


@pytest.mark.parametrize("op_type", FIELDS)
def test_no_parameter_is_new_to_the_lowerings(op_type):
    """Teach the lowering in pyx/device/ a new field before it is added here."""
    operator_class = pl.ops._find(op_type)
    assert set(operator_class.__new__(operator_class).parameters) == set(FIELDS[op_type].split())
