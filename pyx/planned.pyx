"""The base of compiled operators that run inside a plan, and the tensors that they see there."""

from contextvars import ContextVar

import numpy as np

from paddle_lite_py.framework import Error, LoDTensor, Scope
from paddle_lite_py.framework.slabs import Slabs

from paddle_lite_py._native.context cimport address, aligned_bytes
from paddle_lite_py._native.kernels cimport kInt8Dots, kInt8Tiles, kMaxRank

MAX_TENSOR_BYTES = 1 << 37
cdef object FLOAT32 = np.dtype(np.float32)


class Declined(Exception):
    """The operator in args[0] has no compiled form for these inputs."""


cdef Index product(tuple shape, Index begin=0, Index end=kMaxRank) except -1:
    cdef Index total = 1, axis
    for axis in range(begin, min(end, len(shape))):
        total *= <Index>shape[axis]
    return total


cdef void strides_of(Value value, Index* strides) noexcept:
    """Needs the pitch, so it belongs in `place` unless the value is dense."""
    cdef Index axis, rank = len(value.shape), stride = 1
    for axis in reversed(range(rank)):
        strides[axis] = stride
        stride *= value.memory.pitch if axis == rank - 1 else <Index>value.shape[axis]


cdef const float* float_address(array) except? NULL:
    if array is None:
        return NULL
    return <const float*>address(array)


cdef object _lasting = ContextVar("slabs for what is being prepared", default=None)


cdef aligned_floats(Index count):
    """Within `prepared`, what is to last lies in the order of its use, so fetching runs on into the next weights."""
    slabs = _lasting.get()
    return aligned_bytes(4 * count).view(FLOAT32) if slabs is None else slabs.take(count, FLOAT32)


cdef class Value:
    """One version of a variable within a segment: its shape once planned, and its memory while running."""

    cdef int describe(self, tuple shape, dtype) except -1:
        cdef double extent = 1
        cdef Index dim = 1
        if len(shape) > kMaxRank:
            raise Error(f"a tensor of rank {len(shape)} is over the limit of {kMaxRank}")
        if dtype is not self.dtype:
            self.dtype, self.item_size = dtype, dtype.itemsize
        self.size = 1
        for item in shape:
            dim = item
            if dim < 0:
                raise Error(f"the result would have shape {list(shape)}")
            extent *= max(dim, 1)
            if extent * self.item_size > 137438953472.0:
                raise Error(f"a tensor of shape {list(shape)} is over the limit of {MAX_TENSOR_BYTES >> 30} GiB")
            self.size *= dim
        self.shape = shape
        self.memory.pitch = dim
        return 0


cdef class PlannedOperator(Operator):
    """An operator in three steps: `plan` for each new shape, `place` once memory is laid out, `execute` for each run.

    Only the inputs in `data_slots` arrive as Values. Any other (weights, a shape) is read during `plan` with the usual
    accessors, and a change in it makes a new plan. For inputs that it has no kernel for, `plan` declines, and
    `compute_general` runs in its place.
    """

    data_slots = ("X",)
    lod_from = "X"
    # Spares a plan that is sure to decline when the first input is not float32.
    float_only = True

    def __cinit__(self):
        self.plannable = True
        self.method = ""

    cdef int plan(self) except -1:
        """Check the inputs, and declare results and scratch."""
        raise NotImplementedError

    cdef int place(self) except -1:
        """Read pitches, which are now final. Addresses are not."""
        return 0

    cdef int execute(self) except -1 nogil:
        return 0

    def compute(self):
        variables = self._input_vars.get(self.data_slots[0])
        held = variables[0]._value if variables else None
        if type(held) is list or (
            self.float_only and getattr(getattr(held, "_array", None), "dtype", FLOAT32) != FLOAT32
        ):
            return self.compute_general()
        if self._segment is None:
            from paddle_lite_py._native.segment import Segment

            self._segment = Segment.of_one(self)
        try:
            self._segment.run()
        except Declined:
            self.compute_general()

    def release(self):
        """Undo the reference cycles of the last plan, so that its memory and threads need not wait for a collection."""
        cdef Value value
        self._segment = None
        for values in (self._results or {}).values():
            for value in values:
                value.root = None

    def compute_general(self):
        """By default, other floating types are computed in float32."""
        dtype = self.input(self.data_slots[0]).dtype
        inputs = {slot: self.input_list(slot) for slot in self._input_vars}
        others = {array.dtype for slot in self.data_slots for array in inputs.get(slot, ())} - {FLOAT32}
        if not others or any(other.kind != "f" for other in others):
            raise Error(f"inputs of these {'types' if others else 'shapes'} are not supported")
        for slot in self.data_slots:
            inputs[slot] = [array.astype(FLOAT32) for array in inputs.get(slot, ())]
        for slot, array in self.evaluate(inputs, self.attrs, self._output_vars).items():
            self.set_output(slot, array.astype(dtype))

    def evaluate(self, inputs, attrs, outputs):
        """{slot: array} for the `outputs` of an operator of this class on other inputs, each a list of arrays."""
        scope = Scope()
        names = {slot: [f"{slot}.{index}" for index in range(len(arrays))] for slot, arrays in inputs.items()}
        for slot, arrays in inputs.items():
            for name, array in zip(names[slot], arrays):
                scope.var(name)._value = LoDTensor(array)
        twin = type(self)(names, {slot: [slot] for slot in outputs}, attrs, scope)
        twin.compute()
        twin.release()
        results = {slot: scope.var(slot).get_tensor()._array for slot in outputs}
        return {slot: array for slot, array in results.items() if array is not None}

    cdef int decline(self) except -1:
        raise Declined(self)

    cdef Value argument(self, str slot):
        if slot not in self._arguments:
            raise Error(f"input {slot} is missing")
        return self._arguments[slot][0]

    cdef Value floats(self, str slot):
        """The argument, or a decline if it is not float32."""
        cdef Value value = self.argument(slot)
        if value.dtype is not FLOAT32 and value.dtype != FLOAT32:
            self.decline()
        return value

    cdef list arguments(self, str slot):
        self.argument(slot)
        return self._arguments[slot]

    cdef Value result(self, str slot, tuple shape, dtype=FLOAT32, Index index=0):
        """Declare an output, with the LoD of `lod_from` if the rows agree. If all are empty, `execute` is skipped."""
        if index >= len(self._results.get(slot, ())):
            raise Error(f"output {slot} is missing")
        cdef Value value = self._results[slot][index]
        value.describe((1,) if self._scalar_as_vector and not shape else shape, dtype)
        source = self._arguments.get(self.lod_from)
        value.lod = (<Value>source[0]).lod if source else []
        if value.lod and (not shape or value.lod[-1][-1] != shape[0]):
            value.lod = []
        if value.size:
            self._idle = False
        return value

    cdef Value alias(self, str slot, Value source, tuple shape, Index offset=0):
        """Declare an output that is the items of `source` from `offset` on, with nothing to execute."""
        cdef bint idle = self._idle
        cdef Value value = self.result(slot, shape, source.dtype)
        value.base, value.offset = source, offset * source.item_size
        self._idle = idle
        return value

    cdef void accept_pitch(self, Value value) noexcept:
        """Say that this operator honours `value.memory.pitch`. Call it once for each use of the value."""
        value.pitch_users += 1

    cdef bint embed(self, Value part, Value whole, Index offset) noexcept:
        """Ask that `part` be the columns of `whole` from `offset` on. If granted, it has that address at run time."""
        if part.base is not None or part.given or part.escapes:
            return False
        part.base, part.offset, part.shares_pitch = whole, offset * whole.item_size, True
        return True

    cdef void reserve(self, Index floats) noexcept:
        """Have `scratch` point at this many floats during `execute`."""
        self._scratch_floats = floats

    cdef list names_in(self, slots):
        return [name for slot in slots for name in self.inputs.get(slot, ())]

    cdef bint are_constant(self, slots) except -1:
        return self.context.constants.issuperset(self.names_in(slots))

    cdef prepared(self, tag, tuple slots, build):
        """The result of `build()`, made once for all clones if the inputs in `slots` are constant."""
        if not self.are_constant(slots):
            return build()
        key = (tag, *self.names_in(slots))
        found = self.context.prepared.get(key)
        if found is not None:
            return found
        token = _lasting.set(self.context.prepared.get(Slabs) or self.context.prepared.setdefault(Slabs, Slabs()))
        try:
            return self.context.prepared.setdefault(key, build())
        finally:
            _lasting.reset(token)

    cdef padded_vector(self, str slot, Index length, Index repeats=1):
        """An input of `length` values as float32, which kernels may read past the end of; None if it is absent."""
        if slot not in self._input_vars:
            return None

        def build():
            values = self.input(slot)
            if values.size != length:
                raise Error(f"input {slot} has {values.size} values; expected {length}")
            padded = aligned_floats(length * repeats + 16)
            padded[: length * repeats].reshape(repeats, length)[...] = values.ravel()
            padded[length * repeats :] = 0
            return padded

        return self.prepared(("vector", length, repeats), (slot,), build)

    cdef column_scale(self, Index columns, int dots):
        """What to multiply each column of the weights by while packing, or None. For int8 it has the input's step."""
        scale = self.padded_vector("WeightScale", columns)
        if dots not in (kInt8Dots, kInt8Tiles):
            return scale
        return (np.ones(columns, FLOAT32) if scale is None else scale) * np.float32(self.attrs["input_step"])
