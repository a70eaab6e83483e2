# ops/point_sampling.h, which documents these.

from paddle_lite_py._native.kernels cimport Index, Threads

cdef extern from "ops/point_sampling.h" namespace "pl" nogil:
    enum:
        kZeros, kBorder, kReflection

    struct PointSampling:
        int rank
        Index sizes[3]
        Index batch, channels, count
        bint normalized, align_corners, nearest
        int outside

    void sample_points[T](const PointSampling&, const T* images, const T* points, T* out, Threads*)
