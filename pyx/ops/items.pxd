# ops/scalars.h, rows.h and functions.h, which document these.

from libc.stdint cimport int64_t

from paddle_lite_py._native.kernels cimport Axis, Index
from paddle_lite_py._native.values cimport Dims, Value

cdef extern from "ops/scalars.h" namespace "pl" nogil:
    enum:
        kLargestItem

    cdef cppclass Scalar:
        bint is_whole
        int64_t whole
        double real, imaginary
        void set_whole(int64_t number)
        void set_real(double number)
        void read(const Value& tensor)
        int write(int dtype, char* item) except -1

    int promoted_as_numpy(int a, int b)
    void fill_items(char* out, Index count, const char* item, Index item_size)
    Index index_at(const Value& index, Index at)


cdef extern from "ops/rows.h" namespace "pl" nogil:
    struct Row:
        const char* data
        Index step

    ctypedef void (*RowKernel)(const Row* inputs, char* out, Index count) noexcept

    RowKernel cast_kernel(int source, int target)
    void map_items(RowKernel kernel, const char* x, char* out, Index count)

    cdef cppclass Mapping:
        Index scratch_floats
        void start(RowKernel kernel, const Dims& shape)
        void add(const Value* tensor, const Dims& aligned, int dtype)
        bint finish()
        void run(Value& out, float* scratch)


cdef extern from "ops/functions.h" namespace "pl" nogil:
    enum:
        kEqual, kUnequal, kLess, kLessOrEqual, kGreater, kGreaterOrEqual
        kAnd, kOr, kXor
        kModulo, kFloorQuotient, kQuotient, kPower
    enum:
        kNot, kInvert, kFloor, kCeil, kLog, kSin, kCos

    RowKernel integer_kernel(int kind, int dtype)
    RowKernel add_kernel(int dtype)
    RowKernel kernel_of_pair(int kind, int dtype)
    RowKernel kernel_of_single(int kind, int dtype)
    RowKernel select_kernel(Index item_size)
    int check_divisor(const Value& divisor) except -1

    cdef cppclass IntegerFunction:
        void set_scale(int dtype, double factor, double bias, bint adds_last)
        void set_clamp(int dtype, double low, double high)
        void set_magnitude(int dtype)
        void run(const Value& x, Value& out)


cdef inline Axis span_axes(Dims shape, Index begin, Index end) noexcept nogil:
    """Axes `begin` to `end` of a dense tensor, taken as one."""
    return Axis(shape.product(0, begin), shape.product(begin, end), shape.product(end), shape.product(end))


cdef inline Scalar scalar_of(number) except *:
    cdef Scalar scalar
    if hasattr(number, "__index__") and int(number).bit_length() < 64:
        scalar.set_whole(int(number))
    else:
        scalar.set_real(number.real)
        scalar.imaginary = number.imag
    return scalar
