# kernels/api.h, which documents these.

from libc.stdint cimport int32_t

cdef extern from "kernels/api.h" namespace "pl" nogil:
    ctypedef Py_ssize_t Index

    enum:
        kMaxRank

    cdef cppclass Threads:
        int count
        bint (*stopped)(Threads&, int thread) noexcept

    # Those rows of activations.h that compiled operators single out.
    enum:
        kIdentity, kRelu, kClamp, kHardGate, kSigmoid, kTanh, kExp, kSqrt, kSquare, kAbs
    enum:
        kAdd, kSubtract, kMultiply, kDivide, kMaximum, kMinimum, kPrelu
    enum:
        kSum, kMean, kMax, kMin
    enum:
        kGathered, kPlanar, kWinograd, kDepthwise
    enum:
        kFloatDots, kBf16Weights, kBf16Dots, kBf16Tiles, kFp16Dots
        kInt8Weights, kInt8Pairs, kInt8Dots, kInt8Tiles, kDotsCount
    enum:
        kFloats, kBf16s, kLevels

    Index blend_scratch(Index channels)

    struct Levels:
        float factor, low, high, step

    struct Activation:
        int kind
        float a, b, low, high, scale, shift
        Levels levels

    struct Epilogue:
        const float* bias
        Activation activation
        bint residual_last

    struct MatrixSource:
        const float* data
        Index taps, depth, n, tap_stride, depth_stride, n_stride
        const float* column_scale

    struct Gemm:
        Index m, n, k
        const float* a
        Index lda
        const float* packed_b
        float* c
        Index ldc
        const float* residual
        Index ldr
        Epilogue epilogue
        bint paired
        float* scratch

    struct Batch:
        int rank
        Index dims[9]

    struct Image:
        float* data
        Index height, width, channels, batch, row, pixel, channel, ring
        int storage
        float step

    struct Window:
        Index kernel, stride, dilation, pad

    ctypedef void* StageKernel

    cdef cppclass Stage:
        StageKernel kernel
        Index images
        Image input "in"
        Image out
        Window y, x
        Index upscale, row_multiple, max_parts, scratch, weight_bytes, work_per_pixel

    cdef cppclass Conv(Stage):
        int method, dots, packing
        float input_step
        const float* row_steps
        const float* post_scale
        const float* post_shift
        bint saves_memory, paired
        Index groups
        const float* weights
        Epilogue epilogue
        Image residual
        const float* input_gate

    cdef cppclass TransposedConv(Stage):
        const Conv* phases
        Window transposed_y, transposed_x
        bint merged

    cdef cppclass Pool(Stage):
        bint average, exclusive, adaptive

    struct Sampling:
        const int32_t* positions
        const float* weights

    cdef cppclass Resize(Stage):
        Index taps
        Sampling rows, columns

    cdef cppclass Blend(Stage):
        const float* gate
        float gate_offset
        Image addend
        Index repeat_y, repeat_x
        Activation activation
        const float* post_scale
        const float* post_shift

    struct Enlarged:
        Image image
        Index repeat_y, repeat_x

    cdef cppclass Join(Stage):
        const Enlarged* parts
        Index count, position

    struct Loop:
        int rank
        Index dims[9]
        Index strides[3][9]

    struct Axis:
        Index outer, length, inner, pitch

    enum:
        kSimpleCell, kLstm, kProjectedLstm, kGruResetBefore, kGruResetAfter

    struct Sequence:
        Index index, first_row, length

    struct Sequences:
        const Sequence* items
        Index count, step_rows

    struct Product:
        Index k, n
        const float* packed
        const float* bias

    struct Recurrence:
        int cell, gate_kind, candidate_kind, cell_kind, projection_kind
        Index size, hidden_size, admit, forget, candidate, emit, gate_stride, hidden_stride
        float cell_limit, projection_limit
        bint reverse, update_keeps
        Product recurrent, second
        const float* gates
        const float* peepholes
        const float* first_hidden
        const float* first_cell
        float* hidden
        float* cells
        float* last_hidden
        float* last_cell

    cdef cppclass Kernels:
        Index lanes
        Index packed_size(Index k, Index n) const
        void pack_matrix(const MatrixSource&, float* packed) const
        bint pairing_pays(Index k, Index n) const
        Index paired_size(Index k, Index n) const
        Index paired_scratch(Index m, Index k, Index n) const
        void pack_paired(const MatrixSource&, float* packed) const
        void gemm(const Gemm&, Threads&) const
        void choose_conv(Conv&) const
        Index packed_filter_size(const Conv&) const
        void pack_filter(const Conv&, const float* oihw, const float* scale, float* packed) const
        void choose_narrow(Conv&, int dots, bint insists) const
        void pack_narrow(const Conv&, const MatrixSource&, float* packed) const
        void measure_rows(const float* x, Index rows, Index length, Index groups, float* steps) const
        void activate_stored(const Activation&, const Image& x, const Image& y, Threads&) const
        StageKernel conv_rows, transposed_conv_rows, pool_rows, resize_rows, blend_rows, join_rows
        void activate(const Activation&, const float* x, float* y, Index count, Threads&) const
        void binary(int kind, const Loop&, const float* x, const float* y, float* out, const Activation&, Threads&) const
        void copy(const Loop&, Index item_size, const void* source, void* target, Threads&) const
        Index reduce_scratch(const Axis&) const
        void reduce(int kind, const Axis&, const float* x, float* y, float* scratch, Threads&) const
        Index recurrence_scratch(const Recurrence&, Index sequences) const
        void recur(const Recurrence* directions, Index count, const Sequences&, float* scratch, Threads&) const
