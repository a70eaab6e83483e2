from paddle_lite_py._native.kernels cimport Activation, Epilogue
from paddle_lite_py._native.parameters cimport Finish


cdef inline Epilogue epilogue_of(Finish finish) noexcept nogil:
    return Epilogue(NULL, finish.activation, finish.residual_last)


cdef Activation fused_activation(dict attrs) except *
cdef Finish read_finish(dict attrs) except *
cdef activate_array(Activation f, x)
cdef finish_array(Finish finish, x, residual, operator)
cdef dict without_epilogue(dict attrs)
