# engine/dims.h, dtypes.h, buffer.h, value.h, numbers.h, broadcast.h, failure.h and node.h, which document these.

from cpython.ref cimport PyObject
from libcpp cimport bool as cpp_bool
from libcpp.vector cimport vector

from paddle_lite_py._native.kernels cimport Batch, Index, Loop, Stage, kMaxRank

cdef extern from "engine/dims.h" namespace "pl" nogil:
    const Index kHuge, kUnknown
    const int kUnknownRank

    bint known(Index size)
    bint differ(Index a, Index b)
    bint same(Index a, Index b)
    Index either(Index a, Index b)
    Index bounded(Index number)
    Index plus(Index a, Index b)
    Index times(Index a, Index b)
    Index over(Index a, Index b)

    cdef cppclass Dims:
        int rank
        # Never write `0 if c else dims[i]`: Cython binds a reference to the 0, which dangles. Use an `if` statement.
        Index& operator[](Index axis)
        void push(Index size)
        void insert(Index axis, Index size)
        void erase(Index axis)
        Dims part(Index first)
        Dims part(Index first, Index last)
        Index product()
        Index product(Index first)
        Index product(Index first, Index last)
        Index count(Index size)
        Index find(Index size)
        bint all_known()
        bint differs_from(const Dims& other)
        bint operator==(const Dims& other)
        bint operator!=(const Dims& other)
        Dims operator+(const Dims& other)

    Dims dims_of(...)
    Dims repeated(Index size, Index count)
    Dims dense_strides(const Dims& shape)


cdef extern from "engine/failure.h" namespace "pl" nogil:
    int fail(const char* format, ...) except -1
    int give_up() except -1
    Index axis_of(Index axis, Index rank) except -1


cdef extern from "engine/dtypes.h" namespace "pl" nogil:
    enum:
        kUnknownDType, kBool, kInt8, kInt16, kInt32, kInt64, kUint8, kUint16, kUint32, kUint64
        kFloat16, kFloat32, kFloat64, kComplex64, kComplex128, kDTypeCount

    const char* name_of(int dtype)
    Index item_size_of(int dtype)
    bint is_integer(int dtype)
    bint is_floating(int dtype)
    bint is_complex(int dtype)
    int promoted(int a, int b)


cdef extern from "engine/buffer.h" namespace "pl" nogil:
    cdef cppclass Buffer:
        char* data
        Index bytes
        PyObject* owner
        cpp_bool read_only
        Dims filled
        Index growing_axis, capacity

    cdef cppclass BufferRef:
        Buffer* get()
        bint is_private()
        bint allocate(Index bytes)
        bint borrow(PyObject* owner, char* data, Index bytes)
        void reset()


cdef extern from "engine/value.h" namespace "pl" nogil:
    const Index kMaxTensorBytes

    enum:
        kUnset, kTensor, kTensorArray, kObject

    cdef cppclass Lod:
        Index depth()
        const vector[Index]& level(Index at)
        bint has_offsets()
        void set(const vector[vector[Index]]& levels) except +
        void set_depth(Index depth) except +
        void clear()
        bint operator==(const Lod& other)

    cdef cppclass Value:
        int kind, dtype
        Dims shape
        Index size, item_size
        Lod lod
        char* data
        BufferRef buffer
        Index pitch, roomy_axis, room
        cpp_bool symbolic

        int describe(const Dims& shape, int dtype) except -1
        int allocate() except -1
        int allocate_bytes(Index bytes) except -1
        Dims strides()
        bint has_remote()
        bint is_only_on_device()
        int bring_home() except -1
        int change_at_home() except -1
        void change_on_device()
        int copy_to_own_buffer() except -1
        bint has_items()
        Index whole(Index at)
        double real(Index at)
        void release()
        void clear()
        void share(const Value& source)
        void take(Value& source)

        void make_array()
        Index length()
        const Value* element(Index at)
        void resize_array(Index length) except +
        void erase_element(Index at) except +
        void set_element(Index at, const Value& element) except +

    cdef cppclass Tensor(Value):
        Tensor* base
        Tensor* root
        Index offset, root_offset
        int users, last_step
        cpp_bool given, escapes, shares_pitch, on_heap, in_chain
        int offered, storage
        float step

        float* floats()
        void forget_plan()
        void accept_pitch()
        void offer(int storage, float step)
        void accept_offer()
        void view(Tensor* source, Index first)
        void embed_in(Tensor* whole, Index first)

    float* optional_floats(const Tensor* tensor)


ctypedef Tensor* TensorPointer


cdef extern from "engine/numbers.h" namespace "pl" nogil:
    cdef cppclass Numbers:
        vector[Index] listed
        vector[const Tensor*] tensors
        bint is_given()
        int read_list(vector[Index]& numbers) except -1
        int read(Dims& numbers) except -1
        int read_known(Dims& numbers) except -1
        int read_one(Index& number) except -1
        Index read_axis(Index rank) except -1

    cdef cppclass Number:
        double listed
        const Tensor* tensor
        bint is_known()
        int read(double& number) except -1


cdef extern from "engine/broadcast.h" namespace "pl" nogil:
    int align_shapes(Dims& x, Dims& y, Index axis) except -1
    int broadcast(const Dims& x, const Dims& y, Dims& result) except -1
    void loop_over(Loop& loop, const Value& out)
    void read_broadcast(Loop& loop, int operand, const Value& x, const Dims& aligned)


cdef extern from "engine/node.h" namespace "pl" nogil:
    cdef cppclass Node:
        void* owner
        vector[TensorPointer] arguments, data, results
        Index scratch_floats
        float* scratch
        Stage* stage
        Tensor* ring_input
        Tensor* ring_result
        Tensor* overwritable
        cpp_bool only_embeds


cdef inline Batch extents_of(Dims shape) noexcept nogil:
    """A shape as a plain struct, which Python can read."""
    cdef Batch extents
    extents.rank = shape.rank
    for axis in range(kMaxRank):
        extents.dims[axis] = shape[axis] if axis < shape.rank else 0
    return extents
