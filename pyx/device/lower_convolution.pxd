from paddle_lite_py._native cimport gpu
from paddle_lite_py._native.gpu cimport Handle, Kernel, Place
from paddle_lite_py._native.image cimport Formats
from paddle_lite_py._native.kernels cimport Index
from paddle_lite_py._native.lowering cimport Lowering
from paddle_lite_py._native.parameters cimport ConvParameters, Finish
from paddle_lite_py._native.values cimport Dims, Tensor


# A channels-last image on the device.
cdef struct Image:
    Place place
    Index images, height, width, channels


# As opencl/weights.py describes it.
cdef struct Filter:
    Handle memory
    Index groups, depth, padded_depth, n, padded_k, padded_n


cdef class ImageLowering(Lowering):
    cdef Formats formats
    cdef Kernel* repack
    cdef Tensor* x
    cdef Tensor* y

    cdef Image image_of(self, Tensor* tensor, bint is_last) noexcept nogil
    cdef int layout_launches(self) noexcept nogil
    cdef int pack(self, Image* image, bint is_last, Index groups, Index padded_depth, Tensor* gate) except -1 nogil
    cdef int input_image(self, Image* image) except -1 nogil
    cdef int begin_result(self, Image* image) except -1 nogil
    cdef int end_result(self, Image image) except -1 nogil


cdef class Product(ImageLowering):
    cdef Filter filter
    cdef Kernel* finish
    cdef Tensor* residual

    cdef Filter filter_from(self, sent) except *
    cdef int ask_for_tiles(self) except -1
    cdef gpu.Conv arguments(self, Image x, Image y) noexcept nogil
    cdef int multiply(self, gpu.Conv a, Handle x, Handle y) except -1 nogil
    cdef int multiply_rows(self, Place source, Index rows, Place target, const Finish* finish) except -1 nogil


cdef class Conv2d(Product):
    cdef ConvParameters* given
    cdef Tensor* gate
    cdef Kernel* depthwise
    cdef Kernel* separable
    cdef Index pixels_at_once
    cdef bint is_depthwise
    cdef tuple filter_shape
    cdef Conv2d pointwise

    cdef bint is_pointwise(self) except -1
    cdef gpu.Conv conv_arguments(self, Image x, Image y) noexcept nogil
    cdef int launch_separable(self, Image x) except -1 nogil


cdef inline gpu.Extent extent_of(Image image) noexcept nogil:
    return gpu.Extent(image.images, image.height, image.width, image.channels)


cdef inline Index quads_in(Image image) noexcept nogil:
    return image.images * image.height * image.width * ((image.channels + 3) // 4)
