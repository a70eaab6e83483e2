from libcpp.vector cimport vector

from paddle_lite_py._native.context cimport Context
from paddle_lite_py._native.kernels cimport Index, Kernels, Loop
from paddle_lite_py._native.operator cimport Operator
from paddle_lite_py._native.values cimport Dims, Node, Number, Numbers, Tensor, TensorPointer, Value, kFloat32


# Where a copy is made. On a device, it matters whether the target has other items to keep.
cdef enum Side:
    kAtHome
    kOnDevice
    kOnDeviceKeeping


cdef inline bint can_stay_on_device(const Value* value) noexcept nogil:
    return value.size > 0 and value.dtype == kFloat32 and value.is_only_on_device()


cdef class CompiledOperator(Operator):
    cdef Node node
    cdef Context context
    cdef const Kernels* kernels
    cdef Tensor* lod_source
    # For profiles: the multiplications and additions of one run, the kernel's name, and how it multiplies.
    cdef readonly double flops
    cdef const char* method_name
    cdef int dots
    cdef bint uses_numpy
    cdef object _alone

    cdef int attach(self, dict arguments, dict results, Context context) except -1
    cdef int connect(self) except -1
    cdef int infer(self) except -1 nogil
    cdef int execute(self) except -1 nogil
    cdef int execute_in_numpy(self) except -1 with gil
    cdef int refuse_non_tensors(self) except -1 with gil
    cdef bint needs_scope(self) except -1

    cdef Tensor* argument(self, str slot) except NULL
    cdef Tensor* optional_argument(self, str slot) except? NULL
    cdef vector[TensorPointer] arguments(self, str slot) except *
    cdef Tensor* result(self, str slot) except NULL
    cdef Tensor* optional_result(self, str slot) except? NULL
    cdef vector[TensorPointer] results(self, str slot) except *
    cdef Numbers numbers(self, str name, tuple slots=*, default=*) except *
    cdef Number number(self, str name, str slot=*, default=*) except *
    cdef int dtype_code(self, str name, int default) except -2
    cdef int declare(self, Tensor* result, Dims shape, int dtype) except -1 nogil


cdef class DynamicOperator(CompiledOperator):
    cdef int create(self, Tensor* result, Dims shape, int dtype) except -1 nogil
    cdef int take_for_writing(self, Tensor* result, Tensor* source) except -1 nogil
    cdef int copy_into(self, const Loop& loop, Value* x, Value* y, Index first, Side side) except -1 nogil


cdef class ControlOperator(CompiledOperator):
    pass
