# The headers of device/, and opencl/kernels/arguments.cl, which document these.

from libc.stdint cimport uint64_t
from libcpp cimport bool as cpp_bool
from libcpp.string cimport string
from libcpp.vector cimport vector

from paddle_lite_py._native.kernels cimport Activation, Index, Kernels, Threads
from paddle_lite_py._native.values cimport Node, Tensor, TensorPointer, Value

cdef extern from "<numeric>" namespace "std" nogil:
    Index gcd(Index a, Index b)


cdef extern from "device/placement.h" namespace "pl::gpu" nogil:
    cdef cppclass Estimate:
        int launches
        double on_host, on_device

    cdef cppclass Work:
        Node* node
        void* lowering
        const vector[TensorPointer]* host_inputs
        double flops
        Estimate estimate
        cpp_bool on_device

    cdef cppclass Placement:
        Index lanes, threads
        double device_flops_per_second
        void expect_kernel_after(const Tensor* result)
        bint choose(vector[Work]&, const vector[TensorPointer]& computed) except +


cdef extern from "device/device.h" namespace "pl::gpu" nogil:
    ctypedef void* Handle
    const char* kFunctionNames
    const uint64_t kHostAllocated

    cdef cppclass Kernel:
        Handle handle
        string name
        Index group, m, n, step
        double step_latency, step_work, end_work

    cdef cppclass Queue:
        cpp_bool is_abandoned
        string launched
        int open(const vector[size_t]& functions, Handle context, Handle device, const string& name) except -1
        int create(Kernel&, Handle program) except -1
        int set_timed(bint) except -1
        int launch(const Kernel*, Index groups, Index layers, Index group, ...) except -1
        int launch_flat(const Kernel*, Index items, ...) except -1
        double take_seconds() except -1

    cdef cppclass Pool:
        Index largest_buffer, held_bytes, allocations
        uint64_t flags
        cpp_bool keeps
        void clear()

    cdef cppclass Staging:
        const Kernels* kernels
        Threads* threads
        int download(Handle memory, char* to, Index bytes, bint as_halves) except -1
        void clear()

    struct View:
        int at, pitch, alignment

    cdef cppclass Place:
        Handle memory
        Index at, pitch
        Place from_ "from"(Index offset)
        Place with_pitch(Index pitch)
        View view(Index columns)

    Tensor* root_of(Tensor*)

    cdef cppclass Device:
        Queue queue
        Pool pool
        Staging staging
        Index real_size
        void (*on_copy)(void* listener, cpp_bool is_upload, void* name, double seconds) noexcept
        void* listener
        int send(const Value&, void* name) except -1
        int reserve(const Value&, Index items, void* name) except -1
        void adopt(const Value&, Handle memory)
        Place place_of(const Value&)
        Place place_of(Tensor*)
        int temporary(Index rows, Index columns, Index item_size, Place&) except -1
        int table(const void* data, Index bytes, Place&) except -1
        void release_temporaries()

    enum:
        ADD, SUBTRACT, MULTIPLY, FIRST, MULTIPLY_ADD, MAP_AXES, PAD_AXES, K_UNIT, BATCH_AXES, ADD_VALUE, NO_MASK
        SUM, MEAN, MAX, MIN, MOST_KEYS, MOST_HEAD_DEPTH, MOST_GATED_CHANNELS, LINEAR, SIGMOID, TANH, RELU, STATE_VECTORS

    struct Window:
        int size, stride, dilation, pad

    struct Map:
        View x, y, z, out
        int kind, rank, count
        int[10] dims, x_strides, y_strides, out_strides
        Activation activation

    struct Repack:
        View x, gate, y
        int count, pixels, groups, depth, padded_depth, image_stride, pixel_stride, channel_stride

    struct Function:
        View x, y
        int count, kind

    struct Gather:
        View x, y
        int slabs, count, block

    struct Pad:
        View x, y
        int count, rank, mode
        int[6] sizes, padded, before
        float fill

    struct Conv:
        View x, residual, y
        int m, n, depth, groups, padded_k, padded_n, splits, share, height, width, out_height, out_width
        Window rows, columns
        Activation activation
        int residual_last

    struct Separable:
        Conv depthwise, pointwise

    struct Matrices:
        int at, row, column
        int[4] batch

    struct Batch:
        int[4] sizes

    struct Mask:
        Matrices values
        int effect, low, high
        float fill

    struct Matmul:
        Batch batch
        Matrices x, y, added, out
        int m, n, k, out_alignment
        float alpha

    struct MaskScores:
        Batch batch
        Mask mask
        int count, m, n

    struct Lines:
        int outer, length, inner, team

    struct Reduce:
        View x, y
        Lines lines
        int kind, parts
        float factor

    struct Softmax:
        View x, y
        Lines lines
        int takes_log

    struct LayerNorm:
        View x, y, means, variances
        Lines lines
        float epsilon
        int centered

    struct BestClass:
        View x, positions, best, last
        Lines lines

    struct TopK:
        View x, values, positions
        Lines lines
        int k, largest, skips_nan, is_wide

    struct GroupNorm:
        View x, y, means, variances
        int pixels, groups, group_size, channels_last, saves_inverse
        float epsilon

    struct Attention:
        Batch batch
        Matrices q, keys, values, out
        Mask mask
        int queries, length, depth, value_depth
        float alpha

    struct Layer:
        int n, padded_n
        Activation activation

    struct Excitation:
        View x, y
        int pixels, channels
        Layer squeeze, excite

    struct Extent:
        int images, height, width, channels

    struct Pool2d:
        View x, y
        Extent out
        int height, width, average, exclusive, adaptive
        Window rows, columns

    struct Resize:
        View x, y
        Extent out
        int height, width, taps

    struct Blend:
        View x, gate, addend, y
        Extent out
        int repeat_y, repeat_x
        float gate_offset
        Activation activation

    struct Spread:
        View x, y
        Extent out
        int height, width, group_channels
        Window rows, columns
        Activation activation

    struct GridSample:
        View x, grid, y
        Extent image
        int points, align_corners, nearest, outside

    struct Region:
        int image
        float left, top, width, height

    struct RoiAlign:
        View x, y
        Extent image
        int count, rows, columns, samples

    struct Sequence:
        int index, first_row, length

    struct Recurrence:
        View gates, first_hidden, first_cell, hidden, cells, last_hidden, last_cell
        int count, step_rows, padded_steps, state_pitch
        int weights_of_a_direction, recurrent_n, second_at, peepholes_at
        int size, hidden_size, gate_width, admit, forget, candidate, emit
        int gate_kind, candidate_kind, cell_kind, projection_kind, reverse, update_keeps
        float cell_limit, projection_limit

    struct PoolSequences:
        View x, y
        int count, width, pooling
        float padding

    struct BestPath:
        View emissions, path
        int tags, padded_steps

    struct YoloBox:
        View x, boxes, scores
        int images, height, width, anchors, classes, iou_planes, clips
        float threshold, downsample, scale, iou_factor

    struct ShortlistLines:
        View x
        int lines, length, capacity
        float threshold
