"""Repeating, mirroring, padding, masking and taking apart, for any data type."""

from libc.string cimport memcpy, memset
from libcpp.vector cimport vector

import numpy as np

from paddle_lite_py._native.operator import register
from paddle_lite_py.framework import Error
from paddle_lite_py.framework.access import held_by, hold

from paddle_lite_py._native.cell cimport tuple_of
from paddle_lite_py._native.items cimport Scalar, span_axes
from paddle_lite_py._native.kernels cimport Axis, Index, Loop
from paddle_lite_py._native.parameters cimport PadParameters
from paddle_lite_py._native.planned cimport PlannedOperator
from paddle_lite_py._native.slicing cimport Broadcast, StridedView
from paddle_lite_py._native.values cimport (
    Dims, Number, Numbers, Tensor, TensorPointer, Value, axis_of, differ, dims_of, extents_of, fail, known, over, plus,
    repeated, times,
)

cdef extern from "ops/borders.h" namespace "pl" nogil:
    enum:
        kConstantBorder, kReflectedBorder, kEdgeBorder, kCircularBorder

    cdef cppclass Padding:
        int mode
        char item[16]
        Dims before
        void plan(const Value& x, const Dims& padded)
        void run(const char* x, char* out)

cdef dict BORDER_MODES = {
    "constant": kConstantBorder,
    "reflect": kReflectedBorder,
    "edge": kEdgeBorder,
    "replicate": kEdgeBorder,
    "circular": kCircularBorder,
}


cdef class Tile(StridedView):
    """Fluid calls it expand."""

    cdef Numbers given_counts
    # Both have the rank of the result.
    cdef Dims counts, sizes

    cdef int connect(self) except -1:
        if self.type == "tile":
            self.given_counts = self.numbers("repeat_times", ("RepeatTimes", "repeat_times_tensor"))
        else:
            self.given_counts = self.numbers("expand_times", ("ExpandTimes", "expand_times_tensor"))
        return StridedView.connect(self)

    cdef int find_counts(self) except -1 nogil:
        self.given_counts.read(self.counts)
        for axis in range(self.counts.rank):
            if known(self.counts[axis]) and self.counts[axis] < 0:
                fail("repeat counts must not be negative; got {}", self.counts)
        return 0

    cdef int infer(self) except -1 nogil:
        cdef Dims shape
        self.find_counts()
        self.sizes = repeated(1, self.counts.rank - self.x.shape.rank) + self.x.shape
        self.counts = repeated(1, self.sizes.rank - self.counts.rank) + self.counts
        for axis in range(self.sizes.rank):
            shape.push(times(self.counts[axis], self.sizes[axis]))
        return self.declare(self.y, shape, self.x.dtype)

    cdef int plan(self) except -1 nogil:
        cdef Dims dims, strides, own = repeated(0, self.sizes.rank - self.x.shape.rank) + self.x.strides()
        for axis in range(self.sizes.rank):
            dims = dims + dims_of(self.counts[axis], self.sizes[axis])
            strides = strides + dims_of(0, own[axis])
        return self.plan_view(dims, strides, 0)

    def compute_general(self):
        self.set_output("Out", np.tile(self.input("X"), tuple_of(self.counts)))


cdef class ExpandAs(Tile):
    """Tiles X up to the target's shape. Paddle-Lite calls the target's slot Target."""

    cdef Tensor* target

    shape_only = ("target_tensor", "Target")
    lod_from = None

    cdef int connect(self) except -1:
        self.target = self.argument("Target" if self.has_input("Target") else "target_tensor")
        return StridedView.connect(self)

    cdef int find_counts(self) except -1 nogil:
        cdef Dims goal = self.target.shape
        cdef bint fits = goal.rank == self.x.shape.rank and not self.x.shape.count(0)
        self.counts = goal
        for axis in range(goal.rank if fits else 0):
            self.counts[axis] = over(goal[axis], self.x.shape[axis])
            fits = fits and not differ(times(self.counts[axis], self.x.shape[axis]), goal[axis])
        return 0 if fits else fail("each dimension of the target must be a multiple of that of X")


cdef class ExpandAsV2(Broadcast):
    cdef Tensor* target
    cdef Numbers wanted

    shape_only = ("Y",)
    lod_from = None

    cdef int connect(self) except -1:
        self.target = self.optional_argument("Y")
        if self.target is NULL:
            self.wanted = self.numbers("target_shape")
        return StridedView.connect(self)

    cdef int infer(self) except -1 nogil:
        cdef Dims shape
        cdef Index axis
        if self.target is NULL:
            self.wanted.read(shape)
        else:
            shape = self.target.shape
        cdef bint fits = shape.rank >= self.x.shape.rank
        for axis in range(-self.x.shape.rank if fits else 0, 0):
            fits = fits and (self.x.shape[axis] == 1 or not differ(self.x.shape[axis], shape[axis]))
        if not fits:
            fail("a tensor of shape {} cannot be broadcast to {}", self.x.shape, shape)
        return self.declare(self.y, shape, self.x.dtype)


cdef class Flip(StridedView):
    cdef Numbers axes

    cdef int connect(self) except -1:
        self.axes = self.numbers("axis")
        return StridedView.connect(self)

    cdef int infer(self) except -1 nogil:
        return self.declare(self.y, self.x.shape, self.x.dtype)

    cdef int plan(self) except -1 nogil:
        cdef Dims axes, strides = self.x.strides()
        cdef Index offset = 0
        self.axes.read(axes)
        for position in range(axes.rank):
            axes[position] = axis_of(axes[position], strides.rank)
        for axis in range(strides.rank):
            if axes.count(axis):
                offset += (self.x.shape[axis] - 1) * strides[axis]
                strides[axis] = -strides[axis]
        return self.plan_view(self.x.shape, strides, offset)

    def compute_general(self):
        """`reverse` also turns a tensor array around."""
        tensors = held_by(self.input_vars("X")[0])
        if not isinstance(tensors, list):
            raise Error("inputs of these types are not supported")
        hold(self.output_vars("Out")[0], tensors[::-1])


cdef class Unbind(PlannedOperator):
    cdef Tensor* x
    cdef vector[TensorPointer] parts
    cdef Numbers axis
    cdef Axis span
    cdef Loop loop
    cdef bint is_unbind

    lod_from = None
    moves_items = True

    cdef int connect(self) except -1:
        self.is_unbind = self.type == "unbind"
        self.x, self.axis = self.argument("X"), self.numbers("axis", (), 0)
        self.parts = self.results("Out" if self.is_unbind else "Y")
        return 0

    cdef int infer(self) except -1 nogil:
        cdef Dims shape = self.x.shape
        cdef Index axis = self.axis.read_axis(shape.rank), count = self.parts.size()
        cdef const char* slot = "Y"
        if shape.rank == 0:
            fail("a 0-d tensor cannot be taken apart")
        if count and differ(count, shape[axis]):
            if self.is_unbind:
                slot = "Out"
            fail("output {} names {} variables for {} results", slot, count, shape[axis])
        self.span = span_axes(shape, axis, axis + 1)
        shape.erase(axis)
        for part in self.parts:
            self.declare(part, shape, self.x.dtype)
        return 0

    cdef int plan(self) except -1 nogil:
        cdef Index position
        cdef Loop* loop = &self.loop
        for position in range(self.span.length if self.span.outer == 1 else 0):
            self.parts[position].view(self.x, position * self.span.inner)
        loop.rank, loop.dims[0], loop.dims[1] = 2, self.span.outer, self.span.inner
        loop.strides[0][0], loop.strides[1][0] = self.span.inner, self.span.length * self.span.inner
        loop.strides[0][1] = loop.strides[1][1] = 1
        return 0

    cdef int execute(self) except -1 nogil:
        cdef Index size = self.x.item_size
        cdef char* source = self.x.data
        for part in self.parts:
            self.kernels.copy(self.loop, size, source, part.data, self.context.threads[0])
            source += self.span.inner * size
        return 0


cdef class Pad(PlannedOperator):
    """A negative border cuts."""

    cdef Tensor* x
    cdef Tensor* y
    cdef Numbers paddings
    cdef Number value
    cdef Padding padding
    cdef readonly PadParameters parameters

    cdef void* parameters_address(self) noexcept nogil:
        return &self.parameters

    cdef int connect(self) except -1:
        self.x, self.y, self.paddings = self.argument("X"), self.result("Out"), self.numbers("paddings", ("Paddings",))
        self.value = self.number("value" if self.type == "pad3d" else "pad_value", "", 0.0)
        return 0

    cdef int read_pairs(self, Index count, Dims* pairs) except -1 nogil:
        self.paddings.read(pairs[0])
        return 0 if pairs.rank == 2 * count else fail("expected {} paddings; got {}", 2 * count, pairs[0])

    cdef int find_borders(self, Dims* borders) except -1 nogil:
        """Two for each axis."""
        return self.read_pairs(self.x.shape.rank, borders)

    cdef int infer(self) except -1 nogil:
        cdef Dims borders, shape = self.x.shape
        cdef Index axis, size, widest
        self.find_borders(&borders)
        self.padding.before = shape
        for axis in range(shape.rank):
            size, widest = shape[axis], max(borders[2 * axis], borders[2 * axis + 1])
            if self.padding.mode == kReflectedBorder and widest >= size > 0:
                fail("a reflected border must be narrower than the axis")
            if self.padding.mode != kConstantBorder and widest > 0 == size:
                fail("an empty axis can only be padded with a constant")
            self.padding.before[axis] = borders[2 * axis]
            shape[axis] = plus(size, plus(borders[2 * axis], borders[2 * axis + 1]))
            if known(shape[axis]) and shape[axis] < 0:
                fail("negative paddings remove more than the whole axis")
        return self.declare(self.y, shape, self.x.dtype)

    cdef int plan(self) except -1 nogil:
        cdef Scalar value
        if self.y.size == self.x.size and self.padding.before.count(0) == self.x.shape.rank:
            if self.x.shape.rank == 0 or self.y.shape == self.x.shape:
                self.y.view(self.x, 0)
                return 0
        self.value.read(value.real)
        self.parameters = PadParameters(self.padding.mode, value.real, extents_of(self.padding.before))
        self.padding.plan(self.x[0], self.y.shape)
        return value.write(self.x.dtype, self.padding.item)

    cdef int execute(self) except -1 nogil:
        self.padding.run(self.x.data, self.y.data)
        return 0


cdef class PadImage(Pad):
    """pad2d lists its borders from the first spatial axis, and pad3d from the last."""

    cdef int rank
    cdef bint channels_last

    def prepare(self):
        formats = ("NCHW", "NHWC") if self.type == "pad2d" else ("NCDHW", "NDHWC")
        self.padding.mode = BORDER_MODES[self.choice("mode", "constant", BORDER_MODES)]
        self.rank, self.channels_last = len(formats[0]), self.choice("data_format", formats[0], formats).endswith("C")

    cdef int find_borders(self, Dims* borders) except -1 nogil:
        cdef Dims spatial, none = dims_of(0, 0)
        if self.x.shape.rank != self.rank:
            fail("X must have rank {}", self.rank)
        self.read_pairs(self.rank - 2, &spatial)
        if self.rank == 5:
            spatial = spatial.part(4) + spatial.part(2, 4) + spatial.part(0, 2)
        borders[0] = none + spatial + none if self.channels_last else none + none + spatial
        return 0


cdef class TrilTriu(PlannedOperator):
    cdef Tensor* x
    cdef Tensor* y
    cdef Numbers given_diagonal
    cdef Index diagonal
    cdef bint lower

    cdef int connect(self) except -1:
        self.x, self.y = self.argument("X"), self.result("Out")
        self.given_diagonal, self.lower = self.numbers("diagonal", (), 0), self.attr("lower", False)
        return 0

    cdef int infer(self) except -1 nogil:
        if self.x.shape.rank < 2:
            fail("X must have at least two axes")
        self.given_diagonal.read_one(self.diagonal)
        return self.declare(self.y, self.x.shape, self.x.dtype)

    cdef int execute(self) except -1 nogil:
        cdef Index rows = self.x.shape[-2], columns = self.x.shape[-1], size = self.x.item_size
        cdef Index row, left, start = 0, width = columns * size
        for row in range(self.x.shape.product(0, -1)):
            left = min(max(row % rows + self.diagonal + self.lower, 0), columns) * size
            if self.lower:
                memcpy(self.y.data + start, self.x.data + start, left)
                memset(self.y.data + start + left, 0, width - left)
            else:
                memset(self.y.data + start, 0, left)
                memcpy(self.y.data + start + left, self.x.data + start + left, width - left)
            start += width
        return 0


register("tile", "expand")(Tile)
register("expand_as")(ExpandAs)
register("expand_as_v2")(ExpandAsV2)
register("flip", "reverse")(Flip)
register("unbind", "unstack")(Unbind)
register("pad")(Pad)
register("pad2d", "pad3d")(PadImage)
register("tril_triu")(TrilTriu)
