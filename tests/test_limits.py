import sys
import tracemalloc

import numpy as np
import pytest
from support import Builder, noise, run_op

import paddle_lite_py as pl
from paddle_lite_py.formats.loader import assemble
from paddle_lite_py.framework import BlockIndex

HUGE = 1 << 40
X, IMAGE, ROIS = noise(2, 3), noise(1, 1, 4, 4), np.float32([[0, 0, 2, 2]])
ROW, COLUMN = np.zeros((1, 1 << 20)), np.zeros((1 << 20, 1))


def bounds(dtype, *slots):
    return {slot: np.array([value], dtype) for slot, value in zip(slots, (0, HUGE, 1), strict=True)}


@pytest.mark.parametrize(
    ("op_type", "inputs", "attrs"),
    [
        ("fill_constant", {}, {"shape": [HUGE]}),
        ("fill_constant", {}, {"shape": [0, HUGE]}),
        ("empty", {}, {"shape": [1 << 62, 1 << 62]}),
        ("uniform_random", {}, {"shape": [HUGE]}),
        ("randperm", {}, {"n": HUGE}),
        ("eye", {}, {"num_rows": 1 << 20}),
        ("range", bounds("int64", "Start", "End", "Step"), {}),
        ("range", bounds("float32", "Start", "End", "Step"), {}),
        ("linspace", bounds("int64", "Start", "Num", "Stop"), {}),
        ("tile", {"X": X}, {"repeat_times": [1 << 20, 1 << 20]}),
        ("repeat_interleave", {"X": noise(4)}, {"Repeats": 1 << 62}),
        ("pad", {"X": X}, {"paddings": [0, HUGE, 0, 0]}),
        ("one_hot_v2", {"X": np.int64([0])}, {"depth": HUGE}),
        ("diag_v2", {"X": noise(2)}, {"offset": 1 << 20}),
        ("expand_as_v2", {"X": X}, {"target_shape": [HUGE, 2, 3]}),
        ("expand_v2", {"X": X}, {"shape": [HUGE, 2, 3]}),
        ("unfold", {"X": IMAGE}, {"kernel_sizes": [2, 2], "paddings": [0, 0, 0, HUGE]}),
        ("affine_grid", {"Theta": X[None]}, {"output_shape": [1, 1, 1 << 20, 1 << 20]}),
        ("pool3d", {"X": IMAGE[None]}, {"ksize": [1, 1, HUGE], "adaptive": True, "pooling_type": "avg"}),
        ("bincount", {"X": np.int64([HUGE])}, {}),
        ("sequence_expand", {"X": X, "Y": pl.LoDTensor(X, [[0, 1, HUGE]])}, {}),
        ("histogram", {"X": X}, {"bins": HUGE}),
        ("overlap_add", {"X": X}, {"hop_length": HUGE}),
        ("interp_antialias", {"X": IMAGE}, {"out_h": 1 << 20, "out_w": 1 << 20}),
        ("roi_pool", {"X": IMAGE, "ROIs": ROIS}, {"pooled_width": HUGE}),
        *[(name, {"X": COLUMN, "Y": ROW}, {}) for name in ("elementwise_add", "less_than", "matmul_v2", "kron")],
    ],
)
def test_too_many_bytes_are_refused_before_allocating(op_type, inputs, attrs):
    pl.ops.types()
    tracemalloc.start()
    try:
        with pytest.raises(pl.Error, match="over the limit of 128 GiB"):
            run_op(op_type, inputs, **attrs)
        assert tracemalloc.get_traced_memory()[1] < 1 << 24
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("op_type", "inputs", "count"),
    [
        ("roi_align", {"X": IMAGE, "ROIs": ROIS}, "sampling_ratio"),
        ("spectral_norm", {"Weight": X, "U": noise(2), "V": noise(3)}, "power_iters"),
    ],
)
def test_counts_that_cost_only_time(op_type, inputs, count):
    assert np.isfinite(run_op(op_type, inputs, **{count: 10_000})).all()
    with pytest.raises(pl.Error, match=f"{count} is 10001, over the limit"):
        run_op(op_type, inputs, **{count: 10_001})


@pytest.mark.parametrize("op_type", ["fill_constant", "reshape2", "expand_v2"])
def test_rank(op_type):
    inputs = {} if op_type == "fill_constant" else {"X": noise(1)}
    assert run_op(op_type, inputs, shape=[1] * 9).ndim == 9
    with pytest.raises(pl.Error, match="rank 10 is over the limit of 9"):
        run_op(op_type, inputs, shape=[1] * 10)


def test_block_nesting():
    def nested(depth):
        ops = [[pl.OpDesc("conditional_block", attrs={"sub_block": BlockIndex(at + 1)})] for at in range(depth)]
        return pl.ProgramDesc([pl.BlockDesc(at, at - 1, each) for at, each in enumerate([*ops, []])])

    assert pl.Predictor(assemble(nested(64), {})).run() == []
    with pytest.raises(pl.Error, match="nest more than 64 deep"):
        assemble(nested(65), {})


def test_a_huge_enlargement_is_refused_by_its_shape():
    with pytest.raises(pl.Error, match="differ outside axis 3"):
        run_op("join_enlarged", {"X": IMAGE, "Others": IMAGE}, position=0, repeats=[1, 1, 1, 1 << 62])


@pytest.mark.skipif(sys.platform != "linux", reason="limits the address space")
@pytest.mark.parametrize("optimize", [False, True])
@pytest.mark.parametrize("leaves_the_model", [False, True])
@pytest.mark.parametrize(("op_type", "slot"), [("tile", "RepeatTimes"), ("expand_v2", "Shape")])
def test_a_failed_allocation_is_an_error(optimize, leaves_the_model, op_type, slot):
    import resource

    builder = Builder()
    result = builder.op(op_type, {"X": builder.input("x", [2, 3]), slot: builder.input("sizes", [3], "int64")})
    result = result if leaves_the_model else builder.op("reduce_sum", {"X": result}, dim=[1])
    predictor = pl.Predictor(builder.program(result), optimize=optimize)
    limits = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (1 << 34, limits[1]))
    try:
        with pytest.raises(pl.Error, match="out of memory"):
            predictor.run(X, [3 << 28, 2, 3])
    finally:
        resource.setrlimit(resource.RLIMIT_AS, limits)
    assert predictor.run(X, [2, 2, 3])[0].shape[0] == 2


def test_a_failed_allocation_while_loading_is_an_error(monkeypatch):
    def refuse(*arguments):
        raise MemoryError

    builder = Builder()
    files = builder.program(builder.op("relu", {"X": X})).to_bytes()
    monkeypatch.setattr(np, "empty", refuse)
    with pytest.raises(pl.Error, match="params bytes: out of memory"):
        pl.Loader().load_bytes(*files)


@pytest.mark.parametrize(
    ("op_type", "attr"),
    [("bilinear_interp_v2", "out_w"), ("flatten_contiguous_range", "stop_axis"), ("p_norm", "axis")],
)
def test_the_least_integer_is_not_taken_for_an_unknown_size(op_type, attr):
    with pytest.raises(pl.Error, match=f"operator {op_type}"):
        run_op(op_type, {"X": IMAGE}, out_h=2, **{attr: -(1 << 63)})
