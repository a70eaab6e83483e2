// What each kernel takes after its pointers. This file is both OpenCL C and C++, so that the host fills the very same
// structs. Offsets and strides count items.

#ifndef __cplusplus
// These two are those of pyx/kernels/api.h, which explains them.
typedef struct Levels { float factor, low, high, step; } Levels;
typedef struct Activation { int kind; float a, b, low, high, scale, shift; Levels levels; } Activation;
#endif

// Where a tensor lies behind the pointer of the same name. `at`, `pitch` and its last dim are multiples of `alignment`.
typedef struct View { int at, pitch, alignment; } View;

// Output position o reads input positions o * stride - pad + tap * dilation.
typedef struct Window { int size, stride, dilation, pad; } Window;

// movement.cl

// The first seven are BinaryKind of pyx/kernels/api.h.
enum { ADD, SUBTRACT, MULTIPLY, DIVIDE, MAXIMUM, MINIMUM, PRELU, FIRST, MULTIPLY_ADD };
enum { MAP_AXES = 10, PAD_AXES = 6 };

// Axes are listed fastest first. The result's stride along axis 0 is 1.
typedef struct Map {
  View x, y, z, out;
  int kind, rank, count;
  int dims[MAP_AXES], x_strides[MAP_AXES], y_strides[MAP_AXES], out_strides[MAP_AXES];
  Activation activation;
} Map;

typedef struct Repack {
  View x, gate, y;
  int count, pixels, groups, depth, padded_depth, image_stride, pixel_stride, channel_stride;
} Repack;

typedef struct Function { View x, y; int count, kind; } Function;
typedef struct Gather { View x, y; int slabs, count, block; } Gather;

// Axes are listed fastest first.
typedef struct Pad {
  View x, y;
  int count, rank, mode;
  int sizes[PAD_AXES], padded[PAD_AXES], before[PAD_AXES];
  float fill;
} Pad;

// conv.cl

// `padded_k` is a multiple of this.
enum { K_UNIT = 32 };

typedef struct Conv {
  View x, residual, y;
  int m, n, depth, groups, padded_k, padded_n, splits, share;
  int height, width, out_height, out_width;
  Window rows, columns;
  Activation activation;
  int residual_last;
} Conv;

typedef struct Separable { Conv depthwise, pointwise; } Separable;

// matmul.cl

enum { BATCH_AXES = 4 };
// MaskEffect of pyx/kernels/transformer.h, which describes a mask's fields too.
enum { ADD_VALUE, ADD_FILL, PUT_FILL, NO_MASK };

// The batch's axes are listed fastest first.
typedef struct Matrices { int at, row, column, batch[BATCH_AXES]; } Matrices;
typedef struct Batch { int sizes[BATCH_AXES]; } Batch;
typedef struct Mask { Matrices values; int effect, low, high; float fill; } Mask;

typedef struct Matmul {
  Batch batch;
  Matrices x, y, added, out;
  int m, n, k, out_alignment;
  float alpha;
} Matmul;

typedef struct MaskScores {
  Batch batch;
  Mask mask;
  int count, m, n;
} MaskScores;

// reduce.cl

// ReduceKind of pyx/kernels/api.h. A mean is a sum with a factor.
enum { SUM, MEAN, MAX, MIN };

// `team` work-items, a power of two, share each line along the middle axis.
typedef struct Lines { int outer, length, inner, team; } Lines;

typedef struct Reduce { View x, y; Lines lines; int kind, parts; float factor; } Reduce;
typedef struct Softmax { View x, y; Lines lines; int takes_log; } Softmax;
typedef struct LayerNorm { View x, y, means, variances; Lines lines; float epsilon; int centered; } LayerNorm;
typedef struct BestClass { View x, positions, best, last; Lines lines; } BestClass;
typedef struct TopK { View x, values, positions; Lines lines; int k, largest, skips_nan, is_wide; } TopK;

typedef struct GroupNorm {
  View x, y, means, variances;
  int pixels, groups, group_size, channels_last, saves_inverse;
  float epsilon;
} GroupNorm;

// fused.cl

enum { MOST_KEYS = 1024, MOST_HEAD_DEPTH = 256, MOST_GATED_CHANNELS = 1024 };

typedef struct Attention {
  Batch batch;
  Matrices q, keys, values, out;
  Mask mask;
  int queries, length, depth, value_depth;
  float alpha;
} Attention;

typedef struct Layer { int n, padded_n; Activation activation; } Layer;
typedef struct Excitation { View x, y; int pixels, channels; Layer squeeze, excite; } Excitation;

// resample.cl

typedef struct Extent { int images, height, width, channels; } Extent;

typedef struct Pool2d {
  View x, y;
  Extent out;
  int height, width, average, exclusive, adaptive;
  Window rows, columns;
} Pool2d;

typedef struct Resize {
  View x, y;
  Extent out;
  int height, width, taps;
} Resize;

typedef struct Blend {
  View x, gate, addend, y;
  Extent out;
  int repeat_y, repeat_x;
  float gate_offset;
  Activation activation;
} Blend;

typedef struct Spread {
  View x, y;
  Extent out;
  int height, width, group_channels;
  Window rows, columns;
  Activation activation;
} Spread;

// sampling.cl

typedef struct GridSample {
  View x, grid, y;
  Extent image;
  int points, align_corners, nearest, outside;
} GridSample;

// In pixels of the image.
typedef struct Region { int image; float left, top, width, height; } Region;

typedef struct RoiAlign {
  View x, y;
  Extent image;
  int count, rows, columns, samples;
} RoiAlign;

// sequences.cl and recurrence.cl

typedef struct Sequence { int index, first_row, length; } Sequence;

enum { LINEAR, SIGMOID, TANH, RELU };
// A sequence's scratch has room for its state, its cell, an operand, and the sums of four gates.
enum { STATE_VECTORS = 7 };

// A direction's weights start with the recurrent matrix. A batch that is not padded has 0 for `padded_steps`.
typedef struct Recurrence {
  View gates, first_hidden, first_cell, hidden, cells, last_hidden, last_cell;
  int count, step_rows, padded_steps, state_pitch;
  int weights_of_a_direction, recurrent_n, second_at, peepholes_at;
  int size, hidden_size, gate_width, admit, forget, candidate, emit;
  int gate_kind, candidate_kind, cell_kind, projection_kind, reverse, update_keeps;
  float cell_limit, projection_limit;
} Recurrence;

// Pooling of pyx/ops/sequence.pyx.
enum { POOL_SUM, POOL_AVERAGE, POOL_SQRT, POOL_MAX, POOL_MIN, POOL_FIRST, POOL_LAST };

typedef struct PoolSequences { View x, y; int count, width, pooling; float padding; } PoolSequences;
typedef struct BestPath { View emissions, path; int tags, padded_steps; } BestPath;

// detection.cl

typedef struct YoloBox {
  View x, boxes, scores;
  int images, height, width, anchors, classes, iou_planes, clips;
  float threshold, downsample, scale, iou_factor;
} YoloBox;

typedef struct ShortlistLines { View x; int lines, length, capacity; float threshold; } ShortlistLines;
