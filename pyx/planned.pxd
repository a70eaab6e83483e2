from paddle_lite_py._native.context cimport Context
from paddle_lite_py._native.kernels cimport Index, Kernels
from paddle_lite_py._native.operator cimport Operator

cdef struct Memory:
    char* data
    Index pitch  # items from one row of the last axis to the next


cdef class Value:
    cdef Memory memory
    cdef tuple shape
    cdef object dtype
    cdef list lod
    cdef Index size, item_size

    # The rest belongs to Segment and Steps.
    cdef object variable, array
    cdef Value base, root
    cdef Index offset, root_offset, arena_offset
    cdef int users, pitch_users, first_step, last_step
    cdef bint given, escapes, shares_pitch, on_heap, in_chain

    cdef int describe(self, tuple shape, dtype) except -1


cdef class PlannedOperator(Operator):
    cdef public bint plannable
    cdef Context context
    cdef const Kernels* kernels
    cdef float* scratch
    cdef readonly double flops
    cdef readonly str method

    cdef dict _arguments, _results
    cdef Index _scratch_floats, _scratch_offset
    cdef bint _idle
    cdef object _segment

    cdef int plan(self) except -1
    cdef int execute(self) except -1 nogil
    cdef int place(self) except -1

    cdef Value argument(self, str slot)
    cdef Value floats(self, str slot)
    cdef list arguments(self, str slot)
    cdef Value result(self, str slot, tuple shape, dtype=*, Index index=*)
    cdef Value alias(self, str slot, Value source, tuple shape, Index offset=*)
    cdef void accept_pitch(self, Value value) noexcept
    cdef bint embed(self, Value part, Value whole, Index offset) noexcept
    cdef void reserve(self, Index floats) noexcept
    cdef list names_in(self, slots)
    cdef bint are_constant(self, slots) except -1
    cdef prepared(self, tag, tuple slots, build)
    cdef padded_vector(self, str slot, Index length, Index repeats=*)
    cdef column_scale(self, Index columns, int dots)
    cdef int decline(self) except -1


cdef inline float* floats_of(Value value) noexcept nogil:
    return <float*>value.memory.data


cdef inline float* optional_floats(Value value) noexcept nogil:
    if value is None:
        return NULL
    return floats_of(value)


cdef Index product(tuple shape, Index begin=*, Index end=*) except -1
cdef void strides_of(Value value, Index* strides) noexcept
cdef const float* float_address(array) except? NULL
cdef aligned_floats(Index count)
