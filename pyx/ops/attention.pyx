"""Attention and rotary positions, which only the optimizer writes."""

import numpy as np

from paddle_lite_py._native.matmul import limited_product
from paddle_lite_py._native.operator import register
from paddle_lite_py._native.reduce import softmax
from paddle_lite_py.framework import Error

from paddle_lite_py._native cimport kernels as k
from paddle_lite_py._native cimport transformer as t
from paddle_lite_py._native.cell cimport tuple_of
from paddle_lite_py._native.kernels cimport Index
from paddle_lite_py._native.matrices cimport (
    MatrixStrides, View, broadcast_batch, broadcast_strides, permute, set_strides, strides_of, view_of,
)
from paddle_lite_py._native.parameters cimport AttentionParameters, MaskParameters, RotaryParameters
from paddle_lite_py._native.planned cimport PlannedOperator
from paddle_lite_py._native.typed cimport dims_from
from paddle_lite_py._native.values cimport (
    Dims, Tensor, broadcast, differ, dims_of, extents_of, fail, known, over, times,
)

MOST_MASKS = t.kMostMasks
# Each kind's effect, and whether it is a band.
cdef dict MASK_KINDS = {
    "added": (t.kAddValue, False),
    "added_in_windows": (t.kAddValue, False),
    "kept": (t.kPutFill, False),
    "band_added": (t.kAddFill, True),
    "band_kept": (t.kPutFill, True),
}


# The positions (axis, start, end) of a tensor, or all of it, and then transposed.
cdef struct Operand:
    Tensor* tensor
    Dims part, axes
    View view
    Index offset


cdef bint _is_range_of(Dims part, Dims shape) noexcept nogil:
    if part.rank != 3 or not 0 <= part[0] < shape.rank or not 0 <= part[1] <= part[2]:
        return False
    return not known(shape[part[0]]) or part[2] <= shape[part[0]]


cdef int _look_at(Operand* operand) except -1 nogil:
    cdef Dims part = operand.part
    cdef View* view = &operand.view
    operand.view, operand.offset = view_of(operand.tensor), 0
    if part.rank:
        if not _is_range_of(part, view.dims):
            fail("{} is not a range along an axis of a tensor of shape {}", part, view.dims)
        view.dims[part[0]] = part[2] - part[1]
        if operand.tensor.shape.all_known():
            operand.offset = part[1] * view.strides[part[0]]
    return permute(view, operand.axes)


cdef void _split_stride(MatrixStrides* strides, Index axis, Index outer, Index inner) noexcept nogil:
    """Makes two batch axes of one, with these multiples of its stride."""
    cdef Index later, stride = strides.batch[axis]
    for later in range(<Index>k.kMaxRank - 1, axis + 1, -1):
        strides.batch[later] = strides.batch[later - 1]
    strides.batch[axis], strides.batch[axis + 1] = stride * outer, stride * inner


cdef class Attention(PlannedOperator):
    """transpose(softmax(masked(alpha * Q' K')) V', out_axes)

    Q' is the range `q_part` (axis, start, end) of Q, transposed by `q_axes`, and so on. Each head of K' and V' serves
    `group` neighbouring heads of Q'. The `mask_kinds` apply in turn, and those that are no band take the next Mask:
    - "added" adds it. Every Mask is added if there are no kinds.
    - "added_in_windows" adds it to the scores with their first axis split in two. The inner size is `windows`, or if
      that is 0, the mask's.
    - "kept" puts its item of `mask_fills` in place of the scores where the mask is 0.
    - "band_added" and "band_kept" add or put that fill where the key's position less the query's is outside `band`
      (low, high). With `band_at_end`, the last query has the position of the last key.
    """

    cdef readonly AttentionParameters parameters
    cdef t.Attention args
    cdef Operand q, keys, values
    # Null for a band.
    cdef Tensor* masks[3]
    cdef Tensor* out
    cdef Dims out_axes, band, batch, scores
    cdef Index group, given_windows, windows, windowed_mask
    cdef bint band_at_end

    data_slots = ("Q", "K", "V", "Mask")
    strided_slots = ("K", "V")
    lod_from = "Q"

    cdef void* parameters_address(self) noexcept nogil:
        return &self.parameters

    def prepare(self):
        self.q.part, self.keys.part, self.values.part = self.dims("q_part"), self.dims("k_part"), self.dims("v_part")
        self.q.axes, self.keys.axes, self.values.axes = self.dims("q_axes"), self.dims("k_axes"), self.dims("v_axes")
        self.out_axes, self.band = self.dims("out_axes"), self.dims("band")
        self.group, self.given_windows = self.attr("group", 1), self.attr("windows", 0)
        self.parameters.alpha, self.band_at_end = self.attr("alpha", 1.0), self.attr("band_at_end", False)
        if self.group < 1 or self.given_windows < 0:
            raise Error("attribute group must be positive, and windows must not be negative")

    cdef Dims dims(self, str name) except *:
        return dims_from(self.ints(name, default=[]))

    cdef int connect(self) except -1:
        self.q.tensor, self.keys.tensor, self.values.tensor = self.argument("Q"), self.argument("K"), self.argument("V")
        self.out = self.result("Out")
        return self.connect_masks()

    cdef int connect_masks(self) except -1:
        cdef MaskParameters* mask
        cdef Index at, taken = 0
        count = len(self._arguments.get("Mask", ()))
        kinds = list(self.attrs.get("mask_kinds") or ["added"] * count)
        fills = self.attrs.get("mask_fills") or [0.0] * len(kinds)
        if not len(fills) == len(kinds) <= t.kMostMasks or not set(kinds) <= MASK_KINDS.keys():
            raise Error(f"expected up to {MOST_MASKS} mask_kinds among {', '.join(MASK_KINDS)}, and a fill for each")
        bands = sum([MASK_KINDS[kind][1] for kind in kinds])
        if len(kinds) - bands != count or (bands and self.band.rank != 2):
            raise Error("each of the mask_kinds needs a Mask, or the two ends of a band")
        if kinds.count("added_in_windows") + (self.group > 1) > 1:
            raise Error("a mask in windows cannot go with another, or with grouped heads")
        self.parameters.mask_count = len(kinds)
        self.windowed_mask = kinds.index("added_in_windows") if "added_in_windows" in kinds else -1
        for at in range(len(kinds)):
            mask = &self.parameters.masks[at]
            mask.effect, mask.is_band = MASK_KINDS[kinds[at]]
            mask.fill = fills[at]
            self.masks[at] = NULL
            if not mask.is_band:
                self.masks[at] = self.arguments("Mask")[taken]
                taken += 1
        return 0

    cdef int infer(self) except -1 nogil:
        _look_at(&self.q)
        _look_at(&self.keys)
        _look_at(&self.values)
        cdef View q = self.q.view, keys = self.keys.view, values = self.values.view, out
        cdef Index least_rank = 3 if self.group > 1 else 2
        if min(q.dims.rank, keys.dims.rank, values.dims.rank) < least_rank or differ(q.dims[-1], keys.dims[-2]):
            fail("queries of {} and keys of {} cannot be multiplied", q.dims, keys.dims)
        if self.group > 1:
            keys.dims[-3], values.dims[-3] = times(keys.dims[-3], self.group), times(values.dims[-3], self.group)
        self.batch = q.dims.part(0, -2)
        broadcast_batch(&self.batch, &keys)
        self.scores = self.batch + dims_of(q.dims[-2], keys.dims[-1])
        for at in range(self.parameters.mask_count):
            if at == self.windowed_mask:
                self.find_windows(self.masks[at].shape)
            elif self.masks[at] is not NULL:
                broadcast(self.scores, self.masks[at].shape, self.scores)
        if differ(self.scores[-1], values.dims[-2]):
            fail("scores of {} and values of {} cannot be multiplied", self.scores, values.dims)
        self.batch = self.scores.part(0, -2)
        broadcast_batch(&self.batch, &values)
        out.dims = out.strides = self.batch + dims_of(self.scores[-2], values.dims[-1])
        if self.out_axes.rank not in (0, out.dims.rank):
            fail("axes {} do not permute a tensor of shape {}", self.out_axes, out.dims)
        permute(&out, self.out_axes)
        self.flops = 2.0 * max(self.batch.product(), 0) * max(self.scores.product(-2), 0)
        self.flops *= max(q.dims[-1], 0) + max(values.dims[-1], 0)
        return self.declare(self.out, out.dims, self.q.tensor.dtype)

    cdef int find_windows(self, Dims mask) except -1 nogil:
        if self.scores.rank < 3 or mask.rank != self.scores.rank + 1:
            fail("a mask of {} does not fit scores of {} in windows", mask, self.scores)
        self.windows = self.given_windows
        if self.windows == 0:
            self.windows = mask[1]
        cdef Dims split = dims_of(over(self.scores[0], self.windows or 1), self.windows) + self.scores.part(1)
        cdef bint fits = not differ(times(split[0], split[1]), self.scores[0])
        for axis in range(mask.rank):
            fits = fits and (mask[axis] == 1 or not differ(mask[axis], split[axis]))
        return 0 if fits else fail("a mask of {} does not fit scores of {} in windows", mask, self.scores)

    cdef bint has_kernel(self) noexcept nogil:
        """It needs rows that are contiguous in Q and in the result, and masks that add no queries or keys."""
        cdef View* q = &self.q.view
        if not (q.dims.product() and self.keys.view.dims.product()) or q.strides[-1] != 1:
            return False
        if self.scores[-2] != q.dims[-2] or self.scores[-1] != self.keys.view.dims[-1]:
            return False
        if self.windowed_mask >= 0 and not self.spans_batch():
            return False
        return self.takes_floats() and (self.out_axes.rank == 0 or self.out_axes[-1] == self.out_axes.rank - 1)

    cdef bint spans_batch(self) noexcept nogil:
        """Whether the first axis is as long in the result as it was when it was split into windows."""
        cdef Index rank = self.batch.rank + 2
        if self.q.view.dims.rank != rank or self.masks[self.windowed_mask].shape.rank != rank + 1:
            return False
        return self.q.view.dims[0] == self.batch[0]

    cdef int plan(self) except -1 nogil:
        cdef AttentionParameters* given = &self.parameters
        cdef Index rank = self.batch.rank
        cdef View out = view_of(self.out)
        cdef Dims undone
        if not self.has_kernel():
            return self.use_numpy()
        given.batch, given.queries, given.length = extents_of(self.batch), self.scores[-2], self.scores[-1]
        given.depth, given.value_depth = self.q.view.dims[-1], self.values.view.dims[-1]
        given.offsets[0], given.offsets[1], given.offsets[2] = self.q.offset, self.keys.offset, self.values.offset
        for axis in range(self.out_axes.rank):
            undone.push(self.out_axes.find(axis))
        permute(&out, undone)
        given.q, given.keys = strides_of(self.q.view, rank), strides_of(self.keys.view, rank)
        given.values, given.out = strides_of(self.values.view, rank), strides_of(out, rank)
        for at in range(given.mask_count):
            self.plan_mask(&given.masks[at], self.masks[at], rank + (at == self.windowed_mask))
        if self.group > 1:
            self.split_batch(rank - 1, self.group)
        elif self.windowed_mask >= 0:
            self.split_batch(0, self.windows)
        self.set_arguments()
        cdef Index scratch = t.transformer_kernels(self.kernels).attention_scratch(self.args)
        self.node.scratch_floats = scratch * self.context.thread_count
        self.method_name = "gemm"
        return 0

    cdef void plan_mask(self, MaskParameters* mask, Tensor* tensor, Index batch_rank) noexcept nogil:
        cdef Index queries = self.parameters.queries, length = self.parameters.length
        cdef Index shift = (length - queries) * self.band_at_end
        if mask.is_band:
            mask.low = min(max(self.band[0] + shift, -queries), length)
            mask.high = min(max(self.band[1] + shift, -queries), length)
        else:
            mask.values = broadcast_strides(view_of(tensor), batch_rank)

    cdef void split_batch(self, Index axis, Index inner) noexcept nogil:
        """Makes two axes of one, so that what repeats along either has a stride of 0."""
        cdef AttentionParameters* given = &self.parameters
        cdef Dims batch = self.batch.part(0, axis) + dims_of(self.batch[axis] // inner, inner)
        cdef bint shares_keys = self.group > 1
        given.batch = extents_of(batch + self.batch.part(axis + 1))
        _split_stride(&given.q, axis, inner, 1)
        _split_stride(&given.out, axis, inner, 1)
        _split_stride(&given.keys, axis, 1 if shares_keys else inner, not shares_keys)
        _split_stride(&given.values, axis, 1 if shares_keys else inner, not shares_keys)
        for at in range(given.mask_count):
            if at != self.windowed_mask:
                _split_stride(&given.masks[at].values, axis, inner, 1)

    cdef void set_arguments(self) noexcept nogil:
        cdef AttentionParameters* given = &self.parameters
        cdef t.Attention* args = &self.args
        cdef MaskParameters* mask
        args.batch, args.queries, args.length = given.batch, given.queries, given.length
        args.depth, args.value_depth, args.alpha = given.depth, given.value_depth, given.alpha
        set_strides(&args.q, given.q)
        set_strides(&args.keys, given.keys)
        set_strides(&args.values, given.values)
        set_strides(&args.out, given.out)
        args.mask_count = given.mask_count
        for at in range(given.mask_count):
            mask = &given.masks[at]
            args.masks[at].effect, args.masks[at].fill = mask.effect, mask.fill
            args.masks[at].is_band, args.masks[at].low, args.masks[at].high = mask.is_band, mask.low, mask.high
            set_strides(&args.masks[at].values, mask.values)

    cdef int execute(self) except -1 nogil:
        cdef t.Attention* args = &self.args
        args.q.data, args.out.data = self.q.tensor.floats() + self.q.offset, self.out.floats()
        args.keys.data = self.keys.tensor.floats() + self.keys.offset
        args.values.data = self.values.tensor.floats() + self.values.offset
        for at in range(args.mask_count):
            if self.masks[at] is not NULL:
                args.masks[at].values.data = self.masks[at].floats()
        t.transformer_kernels(self.kernels).attention(self.args, self.node.scratch, self.context.threads[0])
        return 0

    cdef operand(self, str slot, Operand* operand, Index repeats):
        array = self.input(slot)
        if operand.part.rank:
            array = array[(slice(None),) * operand.part[0] + (slice(operand.part[1], operand.part[2]),)]
        array = _permuted(array, operand.axes)
        return array if repeats == 1 else array.repeat(repeats, -3)

    cdef masked(self, scores):
        cdef MaskParameters* mask
        tensors = iter(self.input_list("Mask") if self.has_input("Mask") else ())
        for at in range(self.parameters.mask_count):
            mask = &self.parameters.masks[at]
            if at == self.windowed_mask:
                split = (len(scores) // (self.windows or 1), self.windows, *scores.shape[1:])
                scores = (scores.reshape(split) + next(tensors)).reshape(scores.shape)
            elif mask.effect == t.kAddValue:
                scores = scores + next(tensors)
            else:
                kept = self.inside_band(scores.shape[-2], scores.shape[-1]) if mask.is_band else next(tensors) > 0
                scores = np.where(kept, scores, scores + mask.fill if mask.effect == t.kAddFill else mask.fill)
        return scores

    cdef inside_band(self, Index queries, Index length):
        distance = np.arange(length) - np.arange(queries)[:, None] - (length - queries) * self.band_at_end
        return (distance >= self.band[0]) & (distance <= self.band[1])

    def compute_general(self):
        scores = limited_product(self.operand("Q", &self.q, 1), self.operand("K", &self.keys, self.group))
        weights = softmax(self.masked(scores * self.attr("alpha", 1.0)), -1)
        self.set_output("Out", _permuted(weights @ self.operand("V", &self.values, self.group), self.out_axes))


cdef _permuted(array, Dims axes):
    """As `permute`."""
    if axes.rank == 0:
        return array
    left_out = [axis for axis in range(array.ndim) if not axes.count(axis)]
    return array.transpose(*left_out, *tuple_of(axes))[(0,) * len(left_out)]


cdef class Rotary(PlannedOperator):
    """X' * Cos + concat(-second, first) * Sin, where X' is X transposed by `axes`, and has those two halves."""

    cdef readonly RotaryParameters parameters
    cdef t.Rotation args
    cdef Tensor* x
    cdef Tensor* cos
    cdef Tensor* sin
    cdef Tensor* out
    cdef Dims axes
    cdef View view

    data_slots = ("X", "Cos", "Sin")

    cdef void* parameters_address(self) noexcept nogil:
        return &self.parameters

    def prepare(self):
        self.axes = dims_from(self.ints("axes", default=[]))

    cdef int connect(self) except -1:
        self.x, self.cos, self.sin = self.argument("X"), self.argument("Cos"), self.argument("Sin")
        self.out = self.result("Out")
        return 0

    cdef int infer(self) except -1 nogil:
        cdef Dims shape
        self.view = view_of(self.x)
        permute(&self.view, self.axes)
        if self.view.dims.rank < 2 or (known(self.view.dims[-1]) and self.view.dims[-1] % 2):
            fail("a tensor of shape {} does not have rows with two halves", self.view.dims)
        broadcast(self.view.dims, self.cos.shape, shape)
        broadcast(shape, self.sin.shape, shape)
        return self.declare(self.out, shape, self.x.dtype)

    cdef int plan(self) except -1 nogil:
        cdef RotaryParameters* given = &self.parameters
        cdef t.Rotation* args = &self.args
        cdef Index rank = self.out.shape.rank - 2, width = self.view.dims[-1]
        if not self.takes_floats() or self.view.strides[-1] != 1:
            return self.use_numpy()
        if not self.cos.shape.product(-1) == self.sin.shape.product(-1) == width:
            return self.use_numpy()
        given.batch, given.rows, given.half = extents_of(self.out.shape.part(0, -2)), self.out.shape[-2], width // 2
        given.x, given.out = broadcast_strides(self.view, rank), strides_of(view_of(self.out), rank)
        given.cos, given.sin = broadcast_strides(view_of(self.cos), rank), broadcast_strides(view_of(self.sin), rank)
        args.batch, args.rows, args.half = given.batch, given.rows, given.half
        set_strides(&args.x, given.x)
        set_strides(&args.cos, given.cos)
        set_strides(&args.sin, given.sin)
        set_strides(&args.out, given.out)
        return 0

    cdef int execute(self) except -1 nogil:
        cdef t.Rotation* args = &self.args
        args.x.data, args.out.data = self.x.floats(), self.out.floats()
        args.cos.data, args.sin.data = self.cos.floats(), self.sin.floats()
        t.transformer_kernels(self.kernels).rotate(self.args, self.context.threads[0])
        return 0

    def compute_general(self):
        x = _permuted(self.input("X"), self.axes)
        first, second = np.split(x, 2, -1)
        self.set_output("Out", x * self.input("Cos") + np.concatenate([-second, first], -1) * self.input("Sin"))


register("attention")(Attention)
register("rotary")(Rotary)
