from paddle_lite_py._native.kernels cimport Activation, Epilogue

cdef Activation fused_activation(dict attrs) except *
cdef int read_epilogue(Epilogue* epilogue, dict attrs) except -1
cdef activate_array(Activation f, x)
cdef finish_array(Epilogue epilogue, x, residual)
cdef dict without_epilogue(dict attrs)
