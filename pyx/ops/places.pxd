# ops/places.h, which documents these.

from paddle_lite_py._native.kernels cimport Index, Kernels, Threads
from paddle_lite_py._native.values cimport Dims, Value, dims_of, kInt64

cdef extern from "ops/places.h" namespace "pl" nogil:
    int move_places(
        Index* places, Index count, const Value& index, Index first, Index step, const Dims& shape, Index axis
    ) except -1
    int places_on_axis(Index* places, const Value& index, const Dims& shape, Index axis) except -1
    int places_at_coordinates(Index* places, const Value& index, const Dims& shape) except -1
    int places_along_axis(Index* places, const Value& index, const Dims& shape, Index axis) except -1
    Index count_true(const Value& mask)
    void places_of_true(Index* places, Index count, const Value& mask, Index block)
    void read_blocks(const char* x, Index item_size, const Index* places, Index count, Index block, char* out)
    void write_blocks(Value& out, const Index* places, Index count, Index block, const char* values)
    int spread(const Value& x, const Dims& own, const Dims& shape, Value& result, const Kernels&, Threads&) except -1


cdef inline Index* new_places(Value* memory, Index count) except NULL nogil:
    memory.describe(dims_of(count), kInt64)
    memory.allocate()
    return <Index*>memory.data
