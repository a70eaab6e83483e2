# What operators have read from their attributes, or found in a plan. A GPU's lowerings read these too.

from libc.stdint cimport int32_t
from libcpp.vector cimport vector

from paddle_lite_py._native cimport kernels as k
from paddle_lite_py._native.kernels cimport Activation, Index, Loop
from paddle_lite_py._native.matrices cimport MatrixStrides


# What follows a sum of products and its bias.
cdef struct Finish:
    Activation activation
    bint residual_last


cdef struct GateParameters:
    Activation activation
    bint gates_first


cdef struct MaskParameters:
    int effect
    float fill
    bint is_band
    Index low, high
    MatrixStrides values


cdef struct AttentionParameters:
    k.Batch batch
    Index queries, length, depth, value_depth
    MatrixStrides q, keys, values, out
    # Where in its tensor each of q, keys and values starts.
    Index offsets[3]
    float alpha
    int mask_count
    MaskParameters masks[3]


cdef struct RotaryParameters:
    k.Batch batch
    Index rows, half
    MatrixStrides x, cos, sin, out


cdef struct BlendParameters:
    float gate_offset
    Index repeat_y, repeat_x
    k.Activation activation


cdef struct JoinParameters:
    Index position


cdef struct ConvParameters:
    k.Window rows, columns
    Index groups
    Finish finish


cdef struct BinaryParameters:
    int kind
    # The operands' shapes at the rank of the result.
    k.Batch x_shape, y_shape
    k.Activation activation


cdef struct AffineParameters:
    Index axis
    k.Activation activation


# For each output position along one axis, which inputs it reads and their weights, in Paddle's float32 steps.
cdef struct Taps:
    vector[int32_t] positions
    vector[float] weights


cdef struct ResizeParameters:
    Index taps
    Taps axes[3]


cdef struct PartitionParameters:
    Index rows
    bint gathers


cdef struct PoolParameters:
    k.Window rows, columns
    # Whether it is so for this shape, and for every shape.
    bint is_global, is_always_global
    bint average, exclusive, adaptive


cdef struct MatmulParameters:
    k.Batch batch
    Index m, n, k
    MatrixStrides a, b, c
    float alpha


cdef struct ReductionParameters:
    int kind
    k.Axis axis


cdef struct LayerNormParameters:
    Index rows, length
    float epsilon
    bint centered


cdef struct Block:
    Loop loop
    Index source, target


# The result is `count` blocks of `block` items from each of `slabs` equal parts of the input.
cdef struct GatherParameters:
    Index count, block, slabs
    # Where each starts, once `check_items` has found that. A negative place gives zeros.
    vector[int32_t] places


cdef struct PadParameters:
    int mode
    float fill
    k.Batch before


cdef struct RoiParameters:
    float scale
    bint aligned
    Index samples
    # The first region of each image, once `check_items` has found them.
    vector[Index] offsets


cdef struct RankingParameters:
    k.Axis span
    Index k
    bint largest


cdef struct GroupNormParameters:
    Index groups, group_size, pixels
    float epsilon
    bint per_channel, channels_last


cdef struct YoloParameters:
    vector[float] anchor_sizes
    Index anchors, classes, iou_planes
    float threshold, downsample, scale, iou_factor
    bint clips


cdef struct SequencePoolParameters:
    int pooling
    float padding
