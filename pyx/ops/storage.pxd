# How operators agree to keep a value narrow. Its producer offers a storage, each reader that can take it accepts, and
# engine/layout.h decides. Either way the value is the same float32 tensor to everything else.

from paddle_lite_py._native cimport kernels as k
from paddle_lite_py._native.values cimport Tensor


cdef inline bint multiplies_levels(int dots) noexcept nogil:
    return dots >= k.kInt8Pairs


cdef inline bint multiplies_bf16(int dots) noexcept nogil:
    return dots == k.kBf16Dots or dots == k.kBf16Tiles


cdef inline bint gives_bytes(k.Levels levels) noexcept nogil:
    return levels.factor > 0 and levels.step > 0 and -128 <= levels.low <= levels.high <= 127


cdef inline void offer_result(Tensor* result, k.Levels levels, bint as_bf16) noexcept nogil:
    """Rounded values are never offered as bf16, which would not hold them exactly."""
    if gives_bytes(levels):
        result.offer(k.kLevels, levels.step)
    elif as_bf16 and levels.factor == 0:
        result.offer(k.kBf16s, 0)


cdef inline void agree_on_storage(k.Conv* conv, Tensor* x, Tensor* residual, Tensor* result) noexcept nogil:
    """For a convolution that has chosen its kernel. A tensor is null if it is absent, or has to be transposed."""
    cdef k.Epilogue* epilogue = &conv.epilogue
    if conv.dots == k.kFloatDots:
        return
    if x is not NULL and multiplies_levels(conv.dots) and x.offered == k.kLevels and x.step == conv.input_step:
        x.accept_offer()
    if x is not NULL and multiplies_bf16(conv.dots) and x.offered == k.kBf16s:
        x.accept_offer()
    if residual is not NULL:
        residual.accept_offer()
    cdef bint adds_to_levels = residual is not NULL and epilogue.residual_last and epilogue.activation.levels.factor
    if result is not NULL and not adds_to_levels:
        offer_result(result, epilogue.activation.levels, multiplies_bf16(conv.dots))
