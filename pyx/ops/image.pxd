from paddle_lite_py._native.kernels cimport Image, Index, Stage, Window
from paddle_lite_py._native.planned cimport PlannedOperator
from paddle_lite_py._native.values cimport Dims, Tensor


cdef struct Formats:
    bint input_channels_last, result_channels_last


cdef struct ImageSize:
    Index images, channels, height, width


# Paddle's padding of one axis. Under SAME, the size of the input decides.
cdef struct Padding:
    Index before, after
    bint same


cdef class ImageOperator(PlannedOperator):
    cdef Stage* stage
    cdef Tensor* x
    cdef Tensor* y
    cdef readonly Formats formats
    cdef ImageSize input_size, result_size
    cdef bint transposes_input, transposes_result, pitched_input

    cdef int read_formats(self, str attr) except -1
    cdef int read_paddings(self, Padding* rows, Padding* columns) except -1
    cdef tuple pair(self, str name, default, Index least)
    cdef int measure_input(self) except -1 nogil
    cdef int set_result_size(self, Index channels, Index height, Index width) except -1 nogil
    cdef Dims result_shape(self) noexcept nogil
    cdef int declare_image(self, Index channels, Index height, Index width) except -1 nogil
    cdef int begin_plan(self, bint pitched_result=*) except -1 nogil
    cdef int finish_plan(self, bint planar_input=*) except -1 nogil
    cdef Index scratch_of_stage(self) noexcept nogil
    cdef void bind(self) noexcept nogil


cdef int check_window_pair(const char* name, Dims values, Index least) except -1 nogil
cdef Index apply_padding(Window* window, Padding padding, Index size) noexcept nogil
cdef void describe_image(Image* image, Index height, Index width, Index channels) noexcept nogil
cdef void bind_image(Image* image, Tensor* tensor) noexcept nogil
cdef void identity_window(Window* window) noexcept nogil
