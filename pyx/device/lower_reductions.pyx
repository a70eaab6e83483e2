# cython: cdivision=True
"""Reductions, softmax, normalisation, and the best items of a line."""

from paddle_lite_py._native import group_norm, ranking, reduce
from paddle_lite_py._native.lowering import LOWERINGS

from paddle_lite_py._native.gpu cimport Handle
from paddle_lite_py._native.lowering cimport NO_KERNEL, ceil_div
from paddle_lite_py._native.parameters cimport (
    GroupNormParameters, LayerNormParameters, RankingParameters, ReductionParameters,
)
from paddle_lite_py._native.values cimport Tensor, kInt64

cdef enum:
    # A work-item that has more than this to add up by itself holds back a device that is not full.
    LONGEST_SHARE = 16
    ITEMS_TO_A_CORE = 1024
    LEAST_PARTS = 4
    MOST_PARTS = 256
    MOST_NEIGHBOURS = 8
    # Beyond this, a float cannot hold a position.
    MOST_CLASSES = 1 << 24
    # Each rank takes a pass over the line.
    MOST_RANKS = 64

# What a work-item waits for each item that it reads in turn, and for its team to combine what they have.
cdef double READ_SECONDS = 0.1e-6, POOLING_SECONDS = 0.5e-6
# For each item.
cdef double HOST_SECONDS_OF_A_PASS = 0.15e-9


cdef Index _power_of_two_within(Index count) noexcept nogil:
    cdef Index power = 1
    while 2 * power <= count:
        power *= 2
    return power


cdef gpu.Lines _lines(Kernel* kernel, Axis axis, Index neighbours) noexcept nogil:
    """A team leaves room in its work-group for `neighbours` lines, whose reads are adjacent."""
    cdef Index limit = max(kernel.group // _power_of_two_within(min(neighbours, <Index>MOST_NEIGHBOURS)), 1)
    return gpu.Lines(axis.outer, axis.length, axis.inner, min(_power_of_two_within(ceil_div(axis.length, 4)), limit))


cdef Index _groups(Kernel* kernel, gpu.Lines lines, Index count) noexcept nogil:
    return ceil_div(count * lines.team, kernel.group)


cdef Index parts_for(Lowering owner, Kernel* kernel, Axis axis) noexcept nogil:
    """A few long lines are first reduced in parts, so that the whole device works on them."""
    cdef Index quads = ceil_div(axis.inner, 4), team = _lines(kernel, axis, quads).team
    cdef Index to_fill = owner.context.cores * ITEMS_TO_A_CORE // (axis.outer * quads * team)
    cdef Index parts = min(axis.length // (team * LONGEST_SHARE), to_fill, <Index>MOST_PARTS)
    return parts if parts >= LEAST_PARTS else 1


cdef int reduce_in_parts(
    Lowering owner, Kernel* kernel, int kind, Axis axis, Index parts, Place x, Place y
) except -1 nogil:
    """y is [outer, parts, inner]. Reducing its middle axis in the same way gives the whole result."""
    cdef Index quads = ceil_div(axis.inner, 4)
    cdef gpu.Lines lines = _lines(kernel, axis, quads)
    cdef float factor = <double>parts / axis.length if kind == gpu.MEAN else 1
    cdef gpu.Reduce a = gpu.Reduce(x.view(axis.inner), y.view(axis.inner), lines, kind, parts, factor)
    cdef Index groups = _groups(kernel, lines, axis.outer * quads * parts)
    return owner.driver.queue.launch(kernel, groups, 1, kernel.group, a, x.memory, y.memory)


cdef int reduce_lines(Lowering owner, Kernel* kernel, int kind, Axis axis, Place x, Place y) except -1 nogil:
    cdef Index parts = parts_for(owner, kernel, axis)
    cdef Place partial
    if parts > 1:
        owner.temporary(axis.outer * parts, axis.inner, &partial)
        reduce_in_parts(owner, kernel, kind, axis, parts, x, partial)
        x, axis.length = partial, parts
    return reduce_in_parts(owner, kernel, kind, axis, 1, x, y)


cdef int softmax(Lowering owner, Kernel* kernel, Axis axis, Place x, Place y, bint takes_log) except -1 nogil:
    cdef gpu.Softmax a = gpu.Softmax(x.view(1), y.view(1), _lines(kernel, axis, axis.inner), takes_log)
    cdef Index groups = _groups(kernel, a.lines, axis.outer * axis.inner)
    return owner.driver.queue.launch(kernel, groups, 1, kernel.group, a, x.memory, y.memory)


cdef class Reduction(Lowering):
    cdef Kernel* kernel
    cdef ReductionParameters* given

    cdef int connect(self) except -1:
        self.kernel = self.context.kernel("reduce")
        self.given = <ReductionParameters*>self.operator.parameters_address()
        return 0

    cdef int count_launches(self) except -1 nogil:
        return 1 if self.given.kind in (gpu.SUM, gpu.MEAN, gpu.MAX, gpu.MIN) else NO_KERNEL

    cdef int launch(self) except -1 nogil:
        cdef Place x = self.place(self.on_device[0]).with_pitch(self.given.axis.pitch)
        cdef Place y = self.place(self.operator.node.results[0]).with_pitch(self.given.axis.inner)
        return reduce_lines(self, self.kernel, self.given.kind, self.given.axis, x, y)


cdef class Softmax(Lowering):
    cdef Kernel* kernel
    cdef bint takes_log

    cdef int connect(self) except -1:
        self.kernel, self.takes_log = self.context.kernel("softmax"), isinstance(self.operator, reduce.LogSoftmax)
        self.host_seconds_per_item = 1e-9
        return 0

    cdef int launch(self) except -1 nogil:
        cdef Place x = self.place(self.on_device[0]), y = self.place(self.operator.node.results[0])
        return softmax(self, self.kernel, (<Axis*>self.operator.parameters_address())[0], x, y, self.takes_log)


cdef class Normalization(Lowering):
    """What the kernels that scale a tensor by its own statistics have in common."""

    cdef Kernel* kernel
    cdef Handle scale, bias
    cdef Tensor* y
    cdef Tensor* means
    cdef Tensor* variances

    cdef int connect_to(self, str kernel, str statistics_prefix) except -1:
        self.kernel, self.y = self.context.kernel(kernel), self.operator.result("Y")
        self.means = self.operator.optional_result(statistics_prefix + "Mean")
        self.variances = self.operator.optional_result(statistics_prefix + "Variance")
        return 0

    cdef int load_weights(self) except -1:
        self.scale = self.keep(self.context.weights.vector(self.operator, "Scale"))
        self.bias = self.keep(self.context.weights.vector(self.operator, "Bias"))
        return 0

    cdef bint has_weights_of_size(self, Index size) noexcept nogil:
        """If not, the CPU says what is wrong."""
        for tensor in self.operator.node.arguments:
            if tensor is not self.on_device[0] and tensor.size != size:
                return False
        return True


cdef class LayerNorm(Normalization):
    cdef LayerNormParameters* given

    cdef int connect(self) except -1:
        self.given = <LayerNormParameters*>self.operator.parameters_address()
        return self.connect_to("layer_norm", "")

    cdef int count_launches(self) except -1 nogil:
        return 1 if self.has_weights_of_size(self.given.length) else NO_KERNEL

    cdef int launch(self) except -1 nogil:
        cdef LayerNormParameters* given = self.given
        cdef Place x = self.place(self.on_device[0]), y = self.place(self.y)
        cdef Place means = self.place(self.means), variances = self.place(self.variances)
        cdef gpu.Lines lines = _lines(self.kernel, Axis(given.rows, given.length, 1, 1), 1)
        cdef gpu.LayerNorm a = gpu.LayerNorm(
            x.view(1), y.view(1), means.view(1), variances.view(1), lines, given.epsilon, given.centered
        )
        return self.driver.queue.launch(
            self.kernel, _groups(self.kernel, lines, given.rows), 1, self.kernel.group, a,
            x.memory, self.scale, self.bias, y.memory, means.memory, variances.memory,
        )


cdef class GroupNorm(Normalization):
    cdef GroupNormParameters* given

    cdef int connect(self) except -1:
        self.given = <GroupNormParameters*>self.operator.parameters_address()
        return self.connect_to("group_norm", "Saved" if self.given.per_channel else "")

    cdef int count_launches(self) except -1 nogil:
        cdef Index passes = 3, length = self.given.pixels * self.given.group_size
        self.estimate.on_device = passes * READ_SECONDS * length / self.kernel.group
        self.estimate.on_host = passes * HOST_SECONDS_OF_A_PASS * self.y.size
        return 1 if self.has_weights_of_size(self.given.groups * self.given.group_size) else NO_KERNEL

    cdef int launch(self) except -1 nogil:
        cdef GroupNormParameters* given = self.given
        cdef Place x = self.place(self.on_device[0]), y = self.place(self.y)
        cdef Place means = self.place(self.means), variances = self.place(self.variances)
        cdef gpu.GroupNorm a = gpu.GroupNorm(
            x.view(1), y.view(1), means.view(1), variances.view(1),
            given.pixels, given.groups, given.group_size, given.channels_last, given.per_channel, given.epsilon,
        )
        return self.driver.queue.launch(
            self.kernel, self.y.shape[0] * given.groups, 1, self.kernel.group, a,
            x.memory, self.scale, self.bias, y.memory, means.memory, variances.memory,
        )


cdef class Ranking(Lowering):
    """arg_max and arg_min are the first rank, without its value."""

    cdef Kernel* kernel
    cdef RankingParameters* given
    cdef Tensor* values
    cdef Tensor* positions
    cdef bint skips_nan

    def __cinit__(self):
        self.gives_integers = True

    cdef int connect(self) except -1:
        self.kernel, self.given = self.context.kernel("top_k"), <RankingParameters*>self.operator.parameters_address()
        self.skips_nan = isinstance(self.operator, ranking.ArgExtreme)
        self.values = <Tensor*>NULL if self.skips_nan else self.operator.optional_result("Out")
        self.positions = self.operator.optional_result("Out" if self.skips_nan else "Indices")
        return 0

    cdef int count_launches(self) except -1 nogil:
        cdef gpu.Lines lines = _lines(self.kernel, self.given.span, self.given.span.inner)
        self.estimate.on_device = self.given.k * (READ_SECONDS * lines.length / lines.team + POOLING_SECONDS)
        self.estimate.on_host = HOST_SECONDS_OF_A_PASS * self.on_device[0].size
        return 1 if self.given.k <= MOST_RANKS else NO_KERNEL

    cdef int launch(self) except -1 nogil:
        cdef Axis span = self.given.span
        cdef Place x = self.place(self.on_device[0])
        cdef Place values = self.place(self.values), positions = self.place(self.positions)
        cdef gpu.TopK a = gpu.TopK(
            x.view(1), values.view(1), positions.view(1), _lines(self.kernel, span, span.inner), self.given.k,
            self.given.largest, self.skips_nan, self.positions is not NULL and self.positions.dtype == kInt64,
        )
        cdef Index groups = _groups(self.kernel, a.lines, span.outer * span.inner)
        return self.driver.queue.launch(
            self.kernel, groups, 1, self.kernel.group, a, x.memory, values.memory, positions.memory
        )


cdef class BestClass(Lowering):
    cdef Kernel* kernel
    cdef Tensor* positions
    cdef Tensor* best
    cdef Tensor* last

    def __cinit__(self):
        self.gives_integers = True

    cdef int connect(self) except -1:
        self.kernel, self.positions = self.context.kernel("best_class"), self.operator.result("Indices")
        self.best, self.last = self.operator.result("Out"), self.operator.result("Last")
        return 0

    cdef int count_launches(self) except -1 nogil:
        return 1 if self.on_device[0].shape[-1] <= MOST_CLASSES else NO_KERNEL

    cdef int launch(self) except -1 nogil:
        cdef Place x = self.place(self.on_device[0]), positions = self.place(self.positions)
        cdef Place best = self.place(self.best), last = self.place(self.last)
        cdef gpu.Lines lines = _lines(self.kernel, Axis(self.best.size, self.on_device[0].shape[-1], 1, 1), 1)
        cdef gpu.BestClass a = gpu.BestClass(x.view(1), positions.view(1), best.view(1), last.view(1), lines)
        return self.driver.queue.launch(
            self.kernel, _groups(self.kernel, lines, self.best.size), 1, self.kernel.group, a,
            x.memory, positions.memory, best.memory, last.memory,
        )


LOWERINGS.update({
    group_norm.GroupNorm: GroupNorm,
    ranking.BestClass: BestClass,
    ranking.Ranking: Ranking,
    reduce.Reduction: Reduction,
    reduce.Softmax: Softmax,
    reduce.LogSoftmax: Softmax,
    reduce.LayerNorm: LayerNorm,
})
