from paddle_lite_py._native.compiled cimport CompiledOperator
from paddle_lite_py._native.kernels cimport Conv, Index, MatrixSource


cdef class PlannedOperator(CompiledOperator):
    cdef bint _idle, _has_constant_weights
    cdef Index _loaded_variant

    cdef int plan(self) except -1 nogil
    cdef int place(self) except -1 nogil
    cdef int load_weights(self) except -1

    cdef void* parameters_address(self) noexcept nogil
    cdef int check_items(self) except -1 nogil

    cdef int make_plan(self) except -1 nogil
    cdef int perform(self) except -1 nogil
    cdef int evaluate_now(self) except -1 nogil

    cdef bint takes_floats(self) noexcept nogil
    cdef int use_numpy(self) except -1 nogil
    cdef int need_weights(self, Index variant) except -1 nogil
    cdef int _load_weights_with_gil(self) except -1 with gil
    cdef list names_in(self, slots)
    cdef prepared(self, tag, tuple slots, build)
    cdef padded_vector(self, str slot, Index length, Index repeats=*)
    cdef pack_narrow(self, Conv* conv, MatrixSource source, scale, float input_step)
    cdef tuple load_post_affine(self, const float** scale, const float** shift, Index channels)


cdef const float* float_address(array) except? NULL
cdef aligned_floats(Index count)
