"""Each kernel against the CPU's operators, which tests/ops checks against worked values."""

import numpy as np
import pytest
from support import Builder, noise, single

import paddle_lite_py as pl
from paddle_lite_py._native.activation import ACTIVATION_TYPES

both_precisions = pytest.mark.parametrize("precision", ["normal", "low"])


@both_precisions
@pytest.mark.parametrize("optimize", [True, False])
@pytest.mark.parametrize(
    ("image", "filter", "attrs"),
    [
        ((2, 3, 17, 19), (16, 3, 3, 3), {"strides": [2, 2], "paddings": [1, 1]}),
        ((1, 40, 9, 9), (70, 40, 1, 1), {}),
        ((1, 200, 3, 3), (24, 200, 3, 3), {"paddings": [1, 1]}),
        ((2, 6, 11, 10), (9, 2, 2, 3), {"groups": 3, "dilations": [2, 1], "paddings": [0, 2, 1, 0]}),
        ((1, 5, 8, 8), (10, 1, 3, 3), {"groups": 5, "padding_algorithm": "SAME"}),
        ((2, 7, 6, 8), (5, 8, 3, 2), {"data_format": "NHWC"}),
        ((2, 8, 9, 11), (8, 1, 3, 3), {"groups": 8, "paddings": [1, 1]}),
        ((1, 6, 9, 11), (6, 1, 3, 3), {"groups": 6, "paddings": [1, 1], "strides": [2, 2]}),
        ((1, 12, 9, 11), (12, 1, 5, 5), {"groups": 12, "paddings": [2, 2], "strides": [2, 1]}),
        ((1, 12, 9, 11), (12, 1, 5, 5), {"groups": 12, "paddings": [2, 2], "strides": [2, 2]}),
        ((1, 4, 12, 11), (4, 1, 3, 4), {"groups": 4, "dilations": [2, 2], "paddings": [1, 3]}),
    ],
)
def test_convolution(agrees, image, filter, attrs, optimize, precision):
    case = single("conv2d", {"Input": noise(*image)}, {"Filter": noise(*filter)}, "Output", **attrs)
    agrees(*case, precision=precision, optimize=optimize)


@both_precisions
@pytest.mark.parametrize(
    ("filter", "attrs"),
    [
        ((6, 5, 2, 2), {"strides": [2, 2]}),
        ((6, 2, 3, 4), {"strides": [3, 2], "paddings": [1, 2], "groups": 2, "output_padding": [1, 0]}),
        ((6, 8, 3, 3), {"dilations": [2, 2], "strides": [2, 1]}),
    ],
)
def test_transposed_convolution(agrees, filter, attrs, precision):
    weights = {"Filter": noise(*filter), "Bias": noise(filter[1] * attrs.get("groups", 1))}
    agrees(*single("conv2d_transpose", {"Input": noise(2, 6, 5, 7)}, weights, "Output", **attrs), precision=precision)


@both_precisions
def test_a_block_with_a_gate_a_residual_and_a_concat(agrees, precision):
    b = Builder()

    def conv(x, *shape, **attrs):
        return b.op("conv2d", {"Input": x, "Filter": noise(*shape) / shape[1] ** 0.5}, "Output", **attrs)

    stem = b.op("hard_swish", {"X": conv(b.input("x", (2, 3, 12, 12)), 16, 3, 3, 3, paddings=[1, 1])})
    pooled = b.op("pool2d", {"X": stem}, pooling_type="avg", global_pooling=True)
    gate = b.op("hard_sigmoid", {"X": conv(pooled, 16, 16, 1, 1)})
    gated = conv(b.op("elementwise_mul", {"X": stem, "Y": gate}), 16, 16, 1, 1)
    joined = b.op("relu", {"X": b.op("elementwise_add", {"X": gated, "Y": stem})})
    coarse = b.op(
        "nearest_interp_v2", {"X": conv(joined, 16, 16, 2, 2, strides=[2, 2])}, scale=[2.0, 2.0], align_corners=False
    )
    merged = b.op("elementwise_add", {"X": b.op("elementwise_mul", {"X": joined, "Y": gate}), "Y": coarse})
    whole = b.op("concat", {"X": [conv(merged, 10, 16, 1, 1), merged, conv(merged, 8, 16, 1, 1)]}, axis=1)
    events = agrees(b.program(conv(whole, 5, 34, 1, 1)), noise(2, 3, 12, 12), precision=precision)
    assert not {"relu", "hard_swish", "hard_sigmoid", "concat"} & {event.types for event in events}


@both_precisions
@pytest.mark.parametrize(("rows", "depth", "columns"), [(1, 300, 10), (37, 13, 65), (130, 64, 128)])
def test_fc(agrees, rows, depth, columns, precision):
    weights = {"W": noise(depth, columns), "Bias": noise(columns)}
    agrees(*single("fc", {"Input": noise(rows, depth)}, weights, activation="gelu"), precision=precision)


@pytest.mark.parametrize(
    ("x", "y", "attrs"),
    [
        ((2, 3, 33, 20), (2, 1, 20, 41), {}),
        ((3, 20, 7), (3, 9, 20), {"trans_x": True, "trans_y": True}),
        ((4, 5, 17), (17,), {}),
    ],
)
def test_matmul(agrees, x, y, attrs):
    agrees(*single("matmul_v2", {"X": noise(*x), "Y": noise(*y)}, **attrs))


@both_precisions
def test_attention_with_a_mask_too_large_for_half(agrees, precision):
    mask = np.where(noise(2, 1, 1, 35) > 0.5, np.float32(-1e9), 0)
    feeds = {name: noise(2, 35, 3, 8, seed=seed) for seed, name in enumerate("QKV")} | {"Mask": mask}
    axes = {"q_axes": [0, 2, 1, 3], "k_axes": [0, 2, 3, 1], "v_axes": [0, 2, 1, 3], "out_axes": [0, 2, 1, 3]}
    agrees(*single("attention", feeds, alpha=0.3, **axes), precision=precision)


@pytest.mark.parametrize("op_type", sorted(ACTIVATION_TYPES))
def test_activation(agrees, op_type):
    agrees(*single(op_type, {"X": np.append(3 * noise(41), np.float32([np.nan, 30, -30]))}))


@pytest.mark.parametrize("kind", ["add", "sub", "mul", "div", "max", "min"])
@pytest.mark.parametrize(
    ("x", "y"), [((3, 8), (3, 8)), ((2, 3, 5), (3, 1)), ((4, 1, 8), (1, 3, 8)), ((), (5,)), ((), ())]
)
def test_elementwise(agrees, kind, x, y):
    agrees(*single(f"elementwise_{kind}", {"X": noise(*x), "Y": noise(*y, seed=1)}))


IMAGE = noise(2, 6, 9, 10)
REGIONS = np.float32([[1, 2, 7.5, 6], [-3, -4, 5, 20], [4, 4, 4, 4], [6, 5, 2, 1], [-9000, 1, 7000, 5]])
BINS = {"pooled_height": 2, "pooled_width": 3}
STATISTICS = {"Scale": noise(6), "Bias": noise(6, seed=1), "Mean": noise(6, seed=2), "Variance": noise(6) ** 2 + 1}


@pytest.mark.parametrize(
    ("op_type", "feeds", "weights", "attrs"),
    [
        ("sum", {"X": [IMAGE, IMAGE * 2, -(IMAGE**2)]}, {}, {}),
        ("prelu", {"X": IMAGE}, {"Alpha": noise(6)}, {"mode": "channel"}),
        ("batch_norm", {"X": IMAGE}, STATISTICS, {"output": "Y"}),
        ("scale", {"X": IMAGE}, {}, {"scale": 3.0, "bias": 1.0}),
        ("round_to_levels", {"X": IMAGE}, {}, {"levels": [64.0, -128.0, 127.0, 0.25]}),
        (
            "join_enlarged",
            {"X": noise(2, 6, 4, 8), "Others": [noise(2, 3, 1, 4), noise(2, 2, 2, 3)]},
            {},
            {"position": 1, "repeats": [2, 4, 1, 1, 3, 2]},
        ),
        ("roll", {"X": IMAGE}, {}, {"axis": [1, -1, 1], "shifts": [-2, 13, 1]}),
        ("roll", {"X": IMAGE}, {}, {"shifts": [7]}),
        ("transpose2", {"X": IMAGE}, {}, {"axis": [2, 0, 3, 1]}),
        ("expand_v2", {"X": noise(3, 1, 5)}, {}, {"shape": [2, 3, 4, 5]}),
        ("shuffle_pixels", {"X": IMAGE}, {}, {"groups": 2}),
        ("tile", {"X": noise(3, 1, 5)}, {}, {"repeat_times": [2, 1, 4, 3]}),
        ("flip", {"X": IMAGE}, {}, {"axis": [1, -1]}),
        ("strided_slice", {"Input": IMAGE}, {}, {"axes": [1, 3], "starts": [1, 8], "ends": [5, 0], "strides": [2, -3]}),
        ("concat", {"X": [IMAGE, IMAGE[:, :1], IMAGE[:, :0]]}, {}, {"axis": 1}),
        ("stack", {"X": [IMAGE, -IMAGE]}, {}, {"axis": 4, "output": "Y"}),
        ("pool2d", {"X": IMAGE}, {}, {"ksize": [3, 3], "strides": [2, 2], "paddings": [1, 1], "ceil_mode": True}),
        ("pool2d", {"X": IMAGE}, {}, {"ksize": [3, 2], "paddings": [1, 1], "pooling_type": "avg", "exclusive": False}),
        ("pool2d", {"X": IMAGE}, {}, {"ksize": [4, 3], "pooling_type": "avg", "adaptive": True}),
        ("pool2d", {"X": IMAGE}, {}, {"global_pooling": True}),
        ("bilinear_interp_v2", {"X": IMAGE}, {}, {"out_h": 13, "out_w": 7, "align_corners": False, "align_mode": 0}),
        ("bicubic_interp_v2", {"X": IMAGE}, {}, {"out_h": 5, "out_w": 21}),
        ("reduce_sum", {"X": IMAGE}, {}, {"dim": [1, 2]}),
        ("reduce_min", {"X": IMAGE}, {}, {"dim": [3]}),
        ("reduce_mean", {"X": noise(1, 20011, 5) + 1}, {}, {"dim": [1]}),
        ("reduce_max", {"X": noise(30011)}, {}, {"reduce_all": True}),
        ("softmax", {"X": IMAGE}, {}, {"axis": 1}),
        ("softmax", {"X": 20 * noise(3, 1001)}, {}, {}),
        (
            "layer_norm",
            {"X": IMAGE + 3},
            {"Scale": noise(90), "Bias": noise(90, seed=1)},
            {"begin_norm_axis": 2, "output": "Y"},
        ),
        ("log_softmax", {"X": 30 * IMAGE}, {}, {"axis": 2}),
        ("pad", {"X": IMAGE}, {}, {"paddings": [0, 1, 2, 0, -1, 3, 0, 0], "pad_value": 1.5}),
        *(("pad2d", {"X": IMAGE}, {}, {"paddings": [2, 0, 1, 3], "mode": mode}) for mode in ("reflect", "edge")),
        ("pad3d", {"X": IMAGE[None]}, {}, {"paddings": [2, 0, 1, 3, 6, 1], "mode": "circular"}),
        *(
            ("grid_sampler", {"X": IMAGE, "Grid": noise(2, 5, 7, 2)}, {}, {"output": "Output", **attrs})
            for attrs in (
                {"align_corners": False},
                {"padding_mode": "reflection"},
                {"padding_mode": "border", "mode": "nearest"},
            )
        ),
        *(
            ("roi_align", {"X": IMAGE, "ROIs": REGIONS, "RoisNum": np.int32([1, 4])}, {}, {**BINS, **attrs})
            for attrs in ({"sampling_ratio": 2}, {"aligned": True}, {"spatial_scale": 0.5})
        ),
        ("lookup_table_v2", {"Ids": np.array([[4, 0, 2], [2, 6, 1]])}, {"W": noise(7, 10)}, {"padding_idx": 2}),
        *(("gather", {"X": IMAGE, "Index": np.array([1, -2, 1])}, {}, {"axis": axis}) for axis in (0, 1, 3)),
        ("gather", {"X": noise(3, 5, 8), "Index": np.int32([4, 0])}, {}, {"axis": 1}),
        ("gather_nd", {"X": IMAGE, "Index": np.array([[[1, 5], [0, -1], [0, 2]]])}, {}, {}),
        ("index_sample", {"X": noise(2, 7), "Index": np.array([[6, 0, 3], [1, 1, 2]])}, {}, {}),
        *((op_type, {"X": 9 * IMAGE}, {}, {}) for op_type in ("floor", "ceil", "sin", "cos")),
        ("log", {"X": noise(3000) ** 2}, {}, {}),
    ],
)
def test_operator(agrees, op_type, feeds, weights, attrs):
    agrees(*single(op_type, feeds, weights, **attrs))


@both_precisions
@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
@pytest.mark.parametrize(("op_type", "saved", "groups"), [("group_norm", "", 2), ("instance_norm", "Saved", 6)])
def test_group_norm(agrees, op_type, saved, groups, layout, precision):
    weights = {"Scale": noise(6), "Bias": noise(6, seed=1)}
    outputs = ["Y", saved + "Mean", saved + "Variance"]
    case = single(op_type, {"X": noise(2, 6, 50, 6) + 2}, weights, outputs, groups=groups, data_layout=layout)
    agrees(*case, precision=precision)


def with_ties_and_nans(*shape):
    x = np.round(2 * noise(*shape))
    x[noise(*shape, seed=1) > 1] = np.nan
    x[0] = np.nan
    return x


@pytest.mark.parametrize("op_type", ["arg_max", "arg_min"])
@pytest.mark.parametrize(
    ("shape", "attrs"),
    [((3, 2000), {}), ((2, 5, 7, 9), {"axis": 1, "dtype": 2, "keepdims": True}), ((4, 30), {"flatten": True})],
)
def test_the_first_extreme_passes_over_nan(agrees, op_type, shape, attrs):
    agrees(*single(op_type, {"X": with_ties_and_nans(*shape)}, **attrs))


@pytest.mark.parametrize("largest", [True, False])
@pytest.mark.parametrize(("shape", "axis", "k"), [((3, 700), -1, 5), ((2, 9, 11), 1, 9), ((2, 70), -1, 65)])
def test_top_k_keeps_the_order_of_equals(agrees, shape, axis, k, largest):
    case = single(
        "top_k_v2", {"X": with_ties_and_nans(*shape)}, {}, ["Out", "Indices"], k=k, axis=axis, largest=largest
    )
    agrees(*case, on_cpu=["top_k_v2"] if k == 65 else [])


def test_indices_are_checked_on_the_host():
    program, *feeds = single("gather", {"X": IMAGE, "Index": np.array([0, 2])})
    with pytest.raises(pl.Error, match="index 2 is out of bounds"):
        pl.Predictor(program, device="opencl").run(feeds)


def test_mish_with_a_threshold(agrees):
    agrees(*single("mish", {"X": 3 * noise(41)}, threshold=0.5))


def test_best_class(agrees):
    x = 3 * noise(2, 5, 301)
    x[0, 0, [7, 200]] = 20
    agrees(*single("best_class", {"X": x}, {}, ["Indices", "Out", "Last"]))


def test_regions_are_checked_on_the_host():
    program, *feeds = single("roi_align", {"X": IMAGE, "ROIs": REGIONS * np.nan, "RoisNum": np.int32([1, 4])})
    with pytest.raises(pl.Error, match="not finite"):
        pl.Predictor(program, device="opencl").run(feeds)
