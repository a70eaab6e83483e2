from paddle_lite_py._native.values cimport BufferRef, Dims, Lod, Tensor, TensorPointer, Value
from libcpp.vector cimport vector


cdef class Cell:
    cdef Tensor tensor
    cdef readonly object variable
    cdef readonly bint constant

    cdef int load(self) except -1
    cdef int publish(self) except -1


cdef class Cells:
    cdef dict _by_variable
    cdef object _constant_names
    cdef list _unloaded
    cdef vector[TensorPointer] _changing
    # How many runs are under way, one inside the other, and on which thread.
    cdef int _runs
    cdef unsigned long _thread

    cdef bint is_constant(self, variable) except -1
    cpdef Cell of(self, variable)
    cdef bint is_in_use_elsewhere(self) noexcept
    cdef int begin_run(self) except -1
    cdef void end_run(self) noexcept


cdef Cell cell_for(variable)
cdef char* address(array) except? NULL
cdef int dtype_code(dtype) except -2
cdef numpy_dtype(int code)
cdef tuple tuple_of(const Dims& dims)
cdef list lod_lists(const Lod& lod)
cdef int load_array(Value* value, array, lod) except -1
cdef int load_held(Value* value, held) except -1
cdef as_array(const Value* value)
cdef as_held(const Value* value)
