# kernels/transformer.h, which documents these.

from paddle_lite_py._native.kernels cimport Activation, Axis, Batch, Index, Kernels, Threads

cdef extern from "kernels/transformer.h" namespace "pl" nogil:
    struct Matrices:
        float* data
        Index batch[9]
        Index row, column

    struct BatchedMatmul:
        Batch batch
        Index m, n, k
        Matrices a, b, c
        float alpha

    enum:
        kAddValue, kAddFill, kPutFill
    enum:
        kMostMasks

    struct ScoreMask:
        int effect
        float fill
        bint is_band
        Index low, high
        Matrices values

    struct Attention:
        Batch batch
        Index queries, length, depth, value_depth
        Matrices q, keys, values, out
        float alpha
        int mask_count
        ScoreMask masks[3]

    struct Rotation:
        Batch batch
        Index rows, half
        Matrices x, cos, sin, out

    struct Gate:
        Index rows, columns, stride
        const float* gates
        const float* values
        float* y
        Activation activation

    struct LayerNorm:
        Index rows, length
        const float* x
        const float* scale
        const float* bias
        float* y
        float* mean
        float* variance
        float epsilon
        bint centered

    cdef cppclass TransformerKernels:
        Index matmul_scratch(const BatchedMatmul&) const
        void matmul(const BatchedMatmul&, float* scratch, Threads&) const
        Index attention_scratch(const Attention&) const
        void attention(const Attention&, float* scratch, Threads&) const
        void rotate(const Rotation&, Threads&) const
        void gate(const Gate&, Threads&) const
        void softmax(const Axis&, const float* x, float* y, Threads&) const
        void layer_norm(const LayerNorm&, Threads&) const

    const TransformerKernels* transformer_kernels(const Kernels* kernels)
