# engine/layout.h, which documents its part.

from libcpp.vector cimport vector

from paddle_lite_py._native.kernels cimport Index, Threads
from paddle_lite_py._native.values cimport Node, TensorPointer

ctypedef Node* NodePointer

cdef extern from "engine/layout.h" namespace "pl" nogil:
    const bint kFenced
    void allow(const void* begin, Index size)

    cdef cppclass Chain:
        void run(float* scratch, Threads&)

    struct Task:
        int first, count, chain

    cdef cppclass Layout:
        vector[TensorPointer] computed
        vector[NodePointer] nodes
        vector[Task] tasks
        vector[Chain] chains
        Index arena_bytes

        void find_roots(Index lanes) except +
        void arrange(const Threads&, Index l2_bytes, bint saves_memory) except +
        int allocate(char* arena) except -1
        void release()
        void fence(const Task&, char* arena)


cdef class Offload:
    cdef bint plan(self, Layout* layout) except -1 nogil
    cdef int execute(self) except -1 nogil
