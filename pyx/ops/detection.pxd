# ops/regions.h, suppression.h and overlap.h, which document these.

from libc.stdint cimport int32_t
from libcpp.utility cimport pair
from libcpp.vector cimport vector

from paddle_lite_py._native.kernels cimport Index
from paddle_lite_py._native.shortlist cimport Shortlist
from paddle_lite_py._native.values cimport Tensor

ctypedef pair[double, Index] Scored


cdef extern from "ops/regions.h" namespace "pl" nogil:
    int shaped(const char* slot, const Tensor* tensor, ...) except -1
    int real(const char* slot, const Tensor* tensor, ...) except -1
    void move_edges[T](T* edges, T shift, T log_scale, T pixel)

    cdef cppclass Reals[T]:
        const T* of(const Tensor* tensor) except +

    cdef cppclass ImageRows:
        const Tensor* counts
        const Tensor* starts
        vector[Index] offsets
        Index images()
        int read(const char* slot, const Tensor* tensor) except -1


cdef extern from "ops/suppression.h" namespace "pl" nogil:
    T box_iou[T](const T* first, const T* second, T pixel)

    cdef cppclass ScoresHigher:
        ScoresHigher()

    cdef cppclass Suppression:
        double iou_threshold, eta, score_threshold
        Index limit, class_limit, background
        int pixel

    struct Steps:
        Index label, index

    cdef cppclass Candidates[T]:
        const T* scores
        const T* boxes
        Index classes, count, width
        Steps score_steps, box_steps
        const Shortlist* shortlist
        Index first_line
        void list_over(T threshold, Index label, vector[Scored]& found) except +
        const T* box(Index label, Index index)

    void suppress[T](Suppression how, Candidates[T] given, vector[Scored]& survivors) except +


cdef inline int set_offsets(Tensor* result, const vector[Index]& offsets) except -1 nogil:
    """Give an output, unless it is null, one level of LoD. A rule gives it no offsets."""
    cdef vector[vector[Index]] levels
    if result is not NULL:
        levels.push_back(offsets)
        result.lod.set(levels)
    return 0


cdef inline void write_counts(Tensor* result, const vector[Index]& offsets) noexcept nogil:
    """Fill an int32 output, unless it is null, with the number of rows of each image."""
    cdef Index image
    for image in range(0 if result is NULL else result.size):
        (<int32_t*>result.data)[image] = offsets[image + 1] - offsets[image]
