"""Operators that make sequences: of an image's windows, of the tokens that CTC keeps, or of the rows as they are."""

from libc.string cimport memset
from libcpp.vector cimport vector

from paddle_lite_py._native.operator import register
from paddle_lite_py.framework import Error
from paddle_lite_py.ops._operands import extents

from paddle_lite_py._native.compiled cimport DynamicOperator
from paddle_lite_py._native.detection cimport set_offsets, shaped
from paddle_lite_py._native.items cimport Scalar
from paddle_lite_py._native.kernels cimport Index, Loop
from paddle_lite_py._native.planned cimport PlannedOperator
from paddle_lite_py._native.sequence cimport count_sequences, read_lengths
from paddle_lite_py._native.typed cimport dims_from
from paddle_lite_py._native.values cimport (
    Dims, Numbers, Tensor, Value, dense_strides, differ, dims_of, fail, kUnknown, known, over, plus, times,
)


cdef class LodReset(DynamicOperator):
    """The new LoD is that of Y if it has one, else Y's items, else the attribute."""

    cdef Tensor* x
    cdef Tensor* y
    cdef Tensor* out
    cdef Numbers target
    cdef bint appends

    cdef int connect(self) except -1:
        self.x, self.y, self.out = self.argument("X"), self.optional_argument("Y"), self.result("Out")
        self.target, self.appends = self.numbers("target_lod", ("Y",), []), self.attr("append", False)
        return 0

    cdef int infer(self) except -1 nogil:
        self.declare(self.out, self.x.shape, self.x.dtype)
        if self.y is not NULL and self.y.lod.depth():
            self.out.lod = self.y.lod
        else:
            self.out.lod.set_depth(1 + (self.x.lod.depth() if self.appends else 0))
        return 0

    cdef int execute(self) except -1 nogil:
        if not self.x.shape.rank:
            fail("input X has shape [], so it has no rows")
        self.out.share(self.x[0])
        if self.y is not NULL and self.y.lod.depth():
            self.out.lod = self.y.lod
        else:
            self.set_target()
        if self.out.lod.level(-1).back() != self.x.shape[0]:
            fail("the new LoD ends at {}, but X has {} rows", self.out.lod.level(-1).back(), self.x.shape[0])
        return 0

    cdef int set_target(self) except -1 nogil:
        cdef vector[vector[Index]] levels
        cdef vector[Index] offsets
        cdef Index at
        self.target.read_list(offsets)
        cdef bint is_sound = not offsets.empty() and offsets[0] == 0
        for at in range(1, <Index>offsets.size()):
            is_sound = is_sound and offsets[at - 1] <= offsets[at]
        if not is_sound:
            fail("LoD offsets must start at 0 and never decrease; got {}", offsets)
        for at in range(self.x.lod.depth() if self.appends else 0):
            levels.push_back(self.x.lod.level(at))
        levels.push_back(offsets)
        self.out.lod.set(levels)
        return 0


cdef int _put(Tensor* tensor, Index at, Index number) except -1 nogil:
    cdef Scalar scalar
    scalar.set_whole(number)
    return scalar.write(tensor.dtype, tensor.data + at * tensor.item_size)


cdef class CtcAlign(DynamicOperator):
    """The tokens are a padded matrix if there is an InputLength, and else sequences."""

    cdef Tensor* tokens
    cdef Tensor* lengths
    cdef Tensor* out
    cdef Tensor* out_lengths
    cdef Index blank, padding
    cdef bint merges
    # The tokens that are kept, and where each sequence starts among them.
    cdef vector[Index] kept, offsets

    def prepare(self):
        self.blank, self.padding = self.attr("blank", 0), self.attr("padding_value", 0)
        self.merges = self.attr("merge_repeated", True)

    cdef int connect(self) except -1:
        self.tokens, self.lengths = self.argument("Input"), self.optional_argument("InputLength")
        self.out, self.out_lengths = self.result("Output"), self.optional_result("OutputLength")
        return 0

    cdef int check(self) except -1 nogil:
        cdef int axes = 1 if self.lengths is NULL else 2
        if self.tokens.shape.rank < axes or differ(self.tokens.shape.product(axes), 1):
            fail("Input has shape {}; expected one token for each step", self.tokens.shape)
        return 0

    cdef int infer(self) except -1 nogil:
        self.check()
        if self.lengths is not NULL:
            self.declare(self.out_lengths, dims_of(self.tokens.shape[0], 1), self.tokens.dtype)
            return self.declare(self.out, self.tokens.shape, self.tokens.dtype)
        self.declare(self.out, dims_of(kUnknown, 1), self.tokens.dtype)
        self.out.lod.set_depth(1)
        return 0

    cdef int execute(self) except -1 nogil:
        self.check()
        self.kept.clear()
        self.offsets.assign(1, 0)
        return self.align_sequences() if self.lengths is NULL else self.align_padded()

    cdef int add_sequence(self, Index start, Index end) except -1 nogil:
        cdef Index at, token, previous = self.blank
        for at in range(start, end):
            token = self.tokens.whole(at)
            if token != self.blank and not (self.merges and token == previous):
                self.kept.push_back(token)
            previous = token
        self.offsets.push_back(self.kept.size())
        return 0

    cdef int align_sequences(self) except -1 nogil:
        cdef Index at, level
        count_sequences("Input", self.tokens, True)
        cdef vector[Index] starts = self.tokens.lod.level(0)
        for level in range(1, self.tokens.lod.depth()):
            if starts.back() + 1 != <Index>self.tokens.lod.level(level).size():
                fail("the levels of the LoD of Input do not fit each other")
            for at in range(<Index>starts.size()):
                starts[at] = self.tokens.lod.level(level)[starts[at]]
        for at in range(1, <Index>starts.size()):
            self.add_sequence(starts[at - 1], starts[at])
        # When nothing is left, Paddle gives one row of -1 that no sequence owns.
        if self.kept.empty():
            self.kept.push_back(-1)
        self.create(self.out, dims_of(self.kept.size(), 1), self.tokens.dtype)
        for at in range(self.out.size):
            _put(self.out, at, self.kept[at])
        return set_offsets(self.out, self.offsets)

    cdef int align_padded(self) except -1 nogil:
        cdef Index row, step, start, length, rows = self.tokens.shape[0], steps = self.tokens.shape[1]
        cdef vector[Index] lengths
        read_lengths(self.lengths, rows, steps, lengths)
        self.create(self.out, self.tokens.shape, self.tokens.dtype)
        self.create(self.out_lengths, dims_of(rows, 1), self.tokens.dtype)
        for row in range(rows):
            self.add_sequence(row * steps, row * steps + lengths[row])
            start, length = self.offsets[row], self.offsets[row + 1] - self.offsets[row]
            for step in range(steps):
                _put(self.out, row * steps + step, self.kept[start + step] if step < length else self.padding)
            if self.out_lengths is not NULL:
                _put(self.out_lengths, row, length)
        return 0


cdef class Im2sequence(PlannedOperator):
    """Each image becomes a sequence with a row for each window. Y gives the images' sizes before batching."""

    # Paddings are (top, left, bottom, right), and the others (down, across).
    cdef Dims kernel, strides, dilations, paddings, size_divisors
    cdef Tensor* x
    cdef Tensor* sizes
    cdef Tensor* out
    # One image with its padding.
    cdef Value padded
    # For each image, how many places the window takes down and across.
    cdef vector[Dims] places

    def prepare(self):
        self.paddings = dims_from(extents(self, "paddings", 4, 0, least=0))
        self.strides = dims_from(extents(self, "strides", 2, 1))
        self.dilations = dims_from(extents(self, "dilations", 2, 1))
        self.kernel = dims_from(extents(self, "kernels", 2))

    cdef int connect(self) except -1:
        self.x, self.sizes, self.out = self.argument("X"), self.optional_argument("Y"), self.result("Out")
        if self.sizes is not NULL:
            self.size_divisors = dims_from(extents(self, "out_stride", 2, 1))
        return 0

    cdef Dims with_padding(self, Dims size) noexcept nogil:
        cdef Index axis
        for axis in range(2):
            size[axis] = plus(size[axis], self.paddings[axis] + self.paddings[2 + axis])
        return size

    cdef int count_places(self, Dims size, Dims* places) except -1 nogil:
        cdef Dims spans, padded = self.with_padding(size)
        cdef Index axis
        cdef bint fits = True
        places.rank = 0
        for axis in range(2):
            spans.push(times(self.kernel[axis] - 1, self.dilations[axis]) + 1)
            places.push(plus(over(plus(padded[axis], -spans[axis]), self.strides[axis]), 1))
            fits = fits and (not known(padded[axis]) or spans[axis] <= padded[axis])
        return 0 if fits else fail("a window of {} does not fit in {}, the size with padding", spans, padded)

    cdef int infer(self) except -1 nogil:
        cdef Dims most, shape = self.x.shape
        cdef vector[Index] offsets
        shaped("X", self.x, "N", "C", "H", "W")
        self.count_places(shape.part(2), &most)
        cdef Index rows = times(shape[0], most.product()), width = times(shape[1], self.kernel.product())
        self.declare(self.out, dims_of(rows, width), self.x.dtype)
        # Paddle ignores Y for a single image.
        cdef bint has_sizes = self.sizes is not NULL and (shape[0] > 1 or not known(shape[0]))
        if has_sizes and known(shape[0]):
            shaped("Y", self.sizes, shape[0], 2)
        if self.context is None:
            rows = kUnknown if has_sizes else rows
        else:
            self.places.assign(shape[0], most)
            if has_sizes:
                self.read_sizes()
            offsets.push_back(0)
            for places in self.places:
                offsets.push_back(offsets.back() + places.product())
            rows = offsets.back()
        self.declare(self.out, dims_of(rows, width), self.x.dtype)
        return set_offsets(self.out, offsets)

    cdef Index given_size(self, Index image, Index axis) noexcept nogil:
        return -over(-self.sizes.whole(2 * image + axis), self.size_divisors[axis])

    cdef int read_sizes(self) except -1 nogil:
        cdef Index image
        cdef Dims size
        for image in range(self.x.shape[0]):
            size = dims_of(self.given_size(image, 0), self.given_size(image, 1))
            if size[0] > self.x.shape[2] or size[1] > self.x.shape[3]:
                self.refuse_sizes()
            self.count_places(size, &self.places[image])
        return 0

    cdef int refuse_sizes(self) except -1 with gil:
        sizes = [[self.given_size(image, 0), self.given_size(image, 1)] for image in range(self.x.shape[0])]
        raise Error(f"Y gives sizes {sizes}, but the images are {[self.x.shape[2], self.x.shape[3]]}")

    cdef int plan(self) except -1 nogil:
        self.padded.describe(self.x.shape.part(1, 2) + self.with_padding(self.x.shape.part(2)), self.x.dtype)
        if self.paddings.count(0) < 4:
            self.node.scratch_floats = self.padded.size * self.padded.item_size // sizeof(float) + 1
        return 0

    cdef int execute(self) except -1 nogil:
        cdef Dims shape, steps = dense_strides(self.padded.shape), image_shape = self.x.shape.part(1)
        cdef Dims window_steps = dims_of(
            times(self.strides[0], steps[1]), self.strides[1], steps[0], times(self.dilations[0], steps[1]),
            self.dilations[1],
        )
        cdef Index image, size = self.x.item_size, corner = self.paddings[0] * steps[1] + self.paddings[1]
        cdef char* padded = <char*>self.node.scratch
        cdef char* out = self.out.data
        cdef char* pixels
        if self.node.scratch_floats:
            memset(padded, 0, self.padded.size * size)
        for image in range(self.x.shape[0]):
            pixels = self.x.data + image * image_shape.product() * size
            if self.node.scratch_floats:
                self.copy(image_shape, pixels, dense_strides(image_shape), padded + corner * size, steps)
                pixels = padded
            shape = self.places[image] + image_shape.part(0, 1) + self.kernel
            self.copy(shape, pixels, window_steps, out, dense_strides(shape))
            out += shape.product() * size
        return 0

    cdef void copy(self, Dims shape, char* source, Dims source_steps, char* target, Dims target_steps) noexcept nogil:
        cdef Loop loop
        cdef int axis
        loop.rank = shape.rank
        for axis in range(shape.rank):
            loop.dims[axis], loop.strides[0][axis], loop.strides[2][axis] = shape[axis], target_steps[axis], 0
            loop.strides[1][axis] = source_steps[axis] if shape[axis] > 1 else 0
        if shape.product():
            self.kernels.copy(loop, self.x.item_size, source, target, self.context.threads[0])


register("lod_reset")(LodReset)
register("ctc_align")(CtcAlign)
register("im2sequence")(Im2sequence)
