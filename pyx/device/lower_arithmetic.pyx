# cython: cdivision=True
"""Operators that come down to a strided loop: activations, arithmetic, views, borders, joins and splits."""

from libc.stdint cimport int32_t
from libcpp.vector cimport vector

from paddle_lite_py._native import (
    activation, attention, blend, elementwise, gathering, itemwise, joining, slicing, tiling,
)
from paddle_lite_py._native.lowering import LOWERINGS

from paddle_lite_py._native cimport gpu
from paddle_lite_py._native.accelerator cimport Strided, identity
from paddle_lite_py._native.gpu cimport Handle, Kernel, Place
from paddle_lite_py._native.items cimport kFloor
from paddle_lite_py._native.kernels cimport Activation, Batch, Index, Loop
from paddle_lite_py._native.lowering cimport NO_KERNEL, TABLE_LAUNCHES, Lowering, ceil_div
from paddle_lite_py._native.matrices cimport MatrixStrides
from paddle_lite_py._native.parameters cimport (
    AffineParameters, BinaryParameters, Block, GateParameters, GatherParameters, JoinParameters, PadParameters,
    PartitionParameters, RotaryParameters,
)
from paddle_lite_py._native.slicing cimport ViewParameters
from paddle_lite_py._native.values cimport Dims, Tensor, TensorPointer, dims_of, fail, kFloat32, repeated


cdef Dims _dims(Batch extents) noexcept nogil:
    cdef Dims dims
    for axis in range(extents.rank):
        dims.push(extents.dims[axis])
    return dims


cdef class Mapping(Lowering):
    """`x` is the first input, and `out` the first result."""

    cdef void* parameters
    cdef Tensor* x
    cdef Tensor* out

    cdef int connect(self) except -1:
        self.context.kernel("map")
        self.parameters, self.x = self.operator.parameters_address(), self.on_device[0]
        self.out = self.operator.node.results[0]
        return 0

    cdef int copy_loop(self, Loop* loop, Index source_at, Index target_at) except -1 nogil:
        cdef Place x = self.place(self.x).from_(source_at), out = self.place(self.out).from_(target_at)
        return self.context.copy_loop(loop[0], x, out)


cdef class Unary(Mapping):
    cdef int launch(self) except -1 nogil:
        cdef Dims dims = self.x.shape
        cdef Strided x = self.strided(self.x, dims), out = self.strided(self.out, dims)
        return self.context.map(dims, out, x, NULL, NULL, gpu.FIRST, (<Activation*>self.parameters)[0])


cdef class Binary(Mapping):
    cdef int count_launches(self) except -1 nogil:
        return 1 if gpu.ADD <= (<BinaryParameters*>self.parameters).kind < gpu.FIRST else NO_KERNEL

    cdef int launch(self) except -1 nogil:
        cdef BinaryParameters* given = <BinaryParameters*>self.parameters
        cdef Dims dims = self.out.shape.part(0, given.x_shape.rank)
        cdef Strided x = self.strided(self.x, _dims(given.x_shape))
        cdef Strided y = self.strided(self.on_device[1], _dims(given.y_shape))
        return self.context.map(dims, self.strided(self.out, dims), x, &y, NULL, given.kind, given.activation)


cdef class Sum(Mapping):
    def __cinit__(self):
        self.takes_empty_inputs = True

    cdef int count_launches(self) except -1 nogil:
        return self.on_device.size() - 1

    cdef int launch(self) except -1 nogil:
        cdef Dims dims = dims_of(self.out.size)
        cdef Strided total, term, out = self.strided(self.out, dims)
        for tensor in self.on_device:
            if not tensor.size:
                continue
            term = self.strided(tensor, dims)
            if total.place.memory is NULL:
                total = term
            else:
                self.context.map(dims, out, total, &term, NULL, gpu.ADD, identity())
                total = out
        return 0


cdef class AffineChannel(Mapping):
    cdef Handle factors, shifts
    cdef Index channels

    cdef int connect(self) except -1:
        Mapping.connect(self)
        self.out = self.operator.result(self.operator.output_slot)
        return 0

    cdef int load_weights(self) except -1:
        factors, shifts, self.channels = self.context.weights.coefficients(self.operator)
        self.factors, self.shifts = self.keep(factors), self.keep(shifts)
        return 0

    cdef int launch(self) except -1 nogil:
        cdef AffineParameters* given = <AffineParameters*>self.parameters
        cdef Dims dims = self.x.shape
        cdef Strided factors
        cdef Place shifts
        if self.channels != dims[given.axis]:
            fail("the input has {} channels, and the weights {}", dims[given.axis], self.channels)
        factors.place.memory, shifts.memory, factors.strides = self.factors, self.shifts, repeated(0, dims.rank)
        factors.strides[given.axis] = 1
        cdef Strided x = self.strided(self.x, dims), out = self.strided(self.out, dims)
        return self.context.map(dims, out, x, &factors, &shifts, gpu.MULTIPLY_ADD, given.activation)


cdef class StridedView(Mapping):
    cdef int launch(self) except -1 nogil:
        cdef ViewParameters* given = <ViewParameters*>self.parameters
        return self.copy_loop(&given.loop, given.offset, 0)


cdef class Roll(Mapping):
    cdef int count_launches(self) except -1 nogil:
        return (<vector[Block]*>self.parameters).size()

    cdef int launch(self) except -1 nogil:
        cdef Block block
        for block in (<vector[Block]*>self.parameters)[0]:
            self.copy_loop(&block.loop, block.source, block.target)
        return 0


cdef class Partition(Mapping):
    def __cinit__(self):
        self.takes_empty_inputs = True

    cdef vector[TensorPointer]* parts(self) noexcept nogil:
        return &self.on_device if (<PartitionParameters*>self.parameters).gathers else &self.operator.node.results

    cdef int count_launches(self) except -1 nogil:
        cdef int count = 0
        for part in self.parts()[0]:
            count += part.size > 0 and not <bint>part.shares_pitch
        return count

    cdef int launch(self) except -1 nogil:
        cdef PartitionParameters* given = <PartitionParameters*>self.parameters
        cdef Tensor* whole = self.out if given.gathers else self.x
        cdef Strided own, inside = self.strided(whole, dims_of(given.rows, whole.size // given.rows))
        cdef Dims dims
        inside.strides[1] = 1
        for part in self.parts()[0]:
            if not part.size:
                continue
            dims = dims_of(given.rows, part.size // given.rows)
            own = self.strided(part, dims)
            # A part that the plan has put inside the whole needs no copy.
            if own.place.memory != inside.place.memory or own.place.at != inside.place.at:
                self.context.copy(dims, inside if given.gathers else own, own if given.gathers else inside)
            inside.place.at += dims[1]
        return 0


cdef class JoinEnlarged(Mapping):
    """How often each pixel is repeated follows from the shapes."""

    cdef int count_launches(self) except -1 nogil:
        return self.on_device.size()

    cdef int launch(self) except -1 nogil:
        cdef Index index, position = (<JoinParameters*>self.parameters).position
        cdef Dims dims, shape
        cdef Strided source, target
        cdef Tensor* part
        cdef Index start = 0
        for index in range(<Index>self.on_device.size()):
            part = self.x if index == position else self.on_device[index + (index < position)]
            shape = part.shape
            dims = dims_of(
                shape[0], shape[1], self.out.shape[1] // shape[1], shape[2], self.out.shape[2] // shape[2], shape[3]
            )
            source = self.strided(part, dims_of(shape[0], shape[1], 1, shape[2], 1, shape[3]))
            target = self.strided(self.out, dims.part(0, -1) + self.out.shape.part(3))
            target.place.at += start
            self.context.copy(dims, target, source)
            start += shape[3]
        return 0


cdef class Gate(Mapping):
    cdef int count_launches(self) except -1 nogil:
        return 2

    cdef int launch(self) except -1 nogil:
        cdef GateParameters* given = <GateParameters*>self.parameters
        cdef Dims dims = self.out.shape
        cdef Strided gates = self.strided(self.x, self.x.shape), values = gates, out = self.strided(self.out, dims)
        gates.place.at += 0 if given.gates_first else self.out.pitch
        values.place.at += self.out.pitch if given.gates_first else 0
        self.context.map(dims, out, gates, NULL, NULL, gpu.FIRST, given.activation)
        return self.context.map(dims, out, out, &values, NULL, gpu.MULTIPLY, identity())


cdef class Rotary(Mapping):
    cdef int count_launches(self) except -1 nogil:
        return 6

    cdef Strided half_of(self, Tensor* tensor, MatrixStrides strides, int which) noexcept nogil:
        cdef RotaryParameters* given = <RotaryParameters*>self.parameters
        cdef Strided seen
        seen.place = self.place(tensor).from_(which * given.half)
        for axis in range(given.batch.rank):
            seen.strides.push(strides.batch[axis])
        seen.strides.push(strides.row)
        seen.strides.push(strides.column)
        return seen

    cdef int launch(self) except -1 nogil:
        cdef RotaryParameters* given = <RotaryParameters*>self.parameters
        cdef Dims dims = _dims(given.batch) + dims_of(given.rows, given.half)
        cdef Strided out, factor, crossed
        cdef int axis, which
        self.temporary(1, dims.product(), &crossed.place)
        for axis in range(dims.rank):
            crossed.strides.push(dims.product(axis + 1))
        for which in range(2):
            out, factor = self.half_of(self.out, given.out, which), self.half_of(self.on_device[1], given.cos, which)
            self.context.map(dims, out, self.half_of(self.x, given.x, which), &factor, NULL, gpu.MULTIPLY, identity())
            factor = self.half_of(self.on_device[2], given.sin, which)
            self.context.map(
                dims, crossed, self.half_of(self.x, given.x, 1 - which), &factor, NULL, gpu.MULTIPLY, identity()
            )
            self.context.map(dims, out, out, &crossed, NULL, gpu.ADD if which else gpu.SUBTRACT, identity())
        return 0


cdef class Pad(Lowering):
    cdef Kernel* kernel

    cdef int connect(self) except -1:
        self.kernel = self.context.kernel("pad")
        return 0

    cdef int count_launches(self) except -1 nogil:
        return 1 if self.on_device[0].shape.rank <= gpu.PAD_AXES else NO_KERNEL

    cdef int launch(self) except -1 nogil:
        cdef PadParameters* given = <PadParameters*>self.operator.parameters_address()
        cdef Tensor* x = self.on_device[0]
        cdef Tensor* y = self.operator.node.results[0]
        cdef gpu.Pad a
        cdef int axis
        a.x, a.y = self.place(x).view(1), self.place(y).view(1)
        a.count, a.rank, a.mode, a.fill = y.size, x.shape.rank, given.mode, given.fill
        for axis in range(a.rank):
            a.sizes[axis], a.padded[axis] = x.shape[-1 - axis], y.shape[-1 - axis]
            a.before[axis] = given.before.dims[a.rank - 1 - axis]
        return self.driver.queue.launch_flat(self.kernel, y.size, a, self.place(x).memory, self.place(y).memory)


cdef class Function(Lowering):
    cdef Kernel* kernel

    cdef int connect(self) except -1:
        self.kernel, self.host_seconds_per_item = self.context.kernel("function"), 2e-9
        return 0

    cdef bint takes_these_types(self) noexcept nogil:
        """The CPU leaves a large tensor to NumPy, which does not matter here."""
        cdef int kind = (<int*>self.operator.parameters_address())[0]
        return kind >= kFloor and self.on_device[0].dtype == kFloat32

    cdef int launch(self) except -1 nogil:
        cdef Place x = self.place(self.on_device[0]), y = self.place(self.operator.node.results[0])
        cdef int kind = (<int*>self.operator.parameters_address())[0]
        cdef gpu.Function a = gpu.Function(x.view(1), y.view(1), self.on_device[0].size, kind)
        return self.driver.queue.launch_flat(self.kernel, a.count, a, x.memory, y.memory)


cdef int gather_blocks(Lowering owner, Kernel* kernel, Tensor* source, Place y) except -1 nogil:
    """For an operator that has GatherParameters."""
    cdef GatherParameters* given = <GatherParameters*>owner.operator.parameters_address()
    cdef Place places, x = owner.place(source).with_pitch(source.size // given.slabs)
    owner.driver.table(given.places.data(), given.count * sizeof(int32_t), places)
    cdef gpu.Gather a = gpu.Gather(
        x.view(given.block), y.with_pitch(given.block).view(given.block), given.slabs, given.count, given.block
    )
    cdef Index items = given.slabs * given.count * ceil_div(given.block, 4)
    return owner.driver.queue.launch_flat(kernel, items, a, places.memory, x.memory, y.memory)


cdef class Gather(Lowering):
    cdef Kernel* kernel

    cdef int connect(self) except -1:
        self.kernel = self.context.kernel("gather_blocks")
        return 0

    cdef int count_launches(self) except -1 nogil:
        return 1 + TABLE_LAUNCHES

    cdef int launch(self) except -1 nogil:
        return gather_blocks(self, self.kernel, self.on_device[0], self.place(self.operator.node.results[0]))


LOWERINGS.update({
    activation.Unary: Unary,
    activation.Gate: Gate,
    attention.Rotary: Rotary,
    blend.JoinEnlarged: JoinEnlarged,
    elementwise.Binary: Binary,
    elementwise.Sum: Sum,
    elementwise.AffineChannel: AffineChannel,
    gathering.Gathering: Gather,
    itemwise.Single: Function,
    joining.Partition: Partition,
    slicing.StridedView: StridedView,
    slicing.Roll: Roll,
    slicing.LookupTableV2: Gather,
    tiling.Pad: Pad,
})
