from paddle_lite_py._native.kernels cimport Image, Index, Stage, Window
from paddle_lite_py._native.planned cimport PlannedOperator, Value

cdef class ImageOperator(PlannedOperator):
    cdef Stage* stage
    cdef Value x, y
    # An input that the result may overwrite, since each value is read just before its place is written.
    cdef Value overwritable
    cdef bint channels_last, result_channels_last
    cdef bint transposes_input, transposes_result, pitched_input, chainable

    cdef int read_formats(self, str attr) except -1
    cdef int take_input(self, str slot) except -1
    cdef int declare_result(self, str slot, Index channels, Index height, Index width, bint pitched=*) except -1
    cdef int finish_plan(self, bint planar_input=*) except -1
    cdef void bind(self) noexcept nogil
    cdef tuple pair(self, str name, default, Index least)


cdef void describe_image(Image* image, Index height, Index width, Index channels) noexcept nogil
cdef void bind_image(Image* image, Value value) noexcept nogil
cdef void identity_window(Window* window) noexcept
