// What the operators see of the kernels: plain argument structs, and one table of functions per instruction set.
// Kernels trust their arguments; the operators validate them. Strides count elements.
#pragma once

#include <cstddef>
#include <cstdint>

#include "activations.h"
#include "cpu.h"

namespace pl {

using Index = std::ptrdiff_t;

constexpr int kMaxRank = 9;

struct Threads {
  using Task = void (*)(const void* closure, Index task, int thread);
  int count;
  void (*run)(Threads& self, Index tasks, Task task, const void* closure);
  // Whether nobody wants the result any more, so that a long kernel may leave it unfinished. It reads a clock.
  bool (*stopped)(Threads& self, int thread);
};

#define PL_ROW(kind, ...) kind,
enum ActivationKind { PL_ACTIVATIONS(PL_ROW) };
#undef PL_ROW

// step * round(clamp(factor * x, low, high)), as a quantised model asks; nothing if factor is 0
struct Levels {
  float factor, low, high, step;
};

// levels(scale * f(x) + shift)
struct Activation {
  int kind;
  float a, b, low, high;
  float scale, shift;
  Levels levels;
};

// How weights are kept and multiplied.
enum Dots {
  kFloatDots,
  kBf16Weights,  // widened as they are read, for float32 arithmetic
  kBf16Dots,
  kBf16Tiles,    // on AMX
  kFp16Dots,     // on ARM. Values stay float32 between layers
  kInt8Weights,  // widened likewise
  kInt8Pairs,    // as 16-bit numbers. From here on, the input is in levels too
  kInt8Dots,
  kInt8Tiles,
  kDotsCount
};

// How a float32 value lies in memory. kLevels is a byte, which stands for (byte - kZeroPoint) * step.
// The narrow two come in multiples of kNarrowUnit channels, and may be read kNarrowSlack bytes too far.
enum Storage { kFloats, kBf16s, kLevels };
constexpr int kZeroPoint = 128;
constexpr Index kNarrowUnit = 4, kNarrowSlack = 64;

static constexpr Index item_bytes(int storage) { return 4 >> storage; }

// What follows the sum of products: the bias, then the activation, with the residual before or after it.
struct Epilogue {
  const float* bias;  // null, or padded to whole vectors
  Activation activation;
  bool residual_last;
};

// A matrix of k rows and n columns, where row (tap * depth + d) is at tap * tap_stride + d * depth_stride.
struct MatrixSource {
  const float* data;
  Index taps, depth, n;
  Index tap_stride, depth_stride, n_stride;
  const float* column_scale;  // or null
};

// c = epilogue(a * packed_b)
struct Gemm {
  Index m, n, k;
  const float* a;
  Index lda;
  const float* packed_b;
  float* c;
  Index ldc;
  const float* residual;  // or null
  Index ldr;
  Epilogue epilogue;
  bool paired;     // whether packed_b is from pack_paired
  float* scratch;  // if so, paired_scratch floats for each thread
};

struct Batch {
  int rank;
  Index dims[kMaxRank];
};

// Channels last, unless `channel` is not 1. With `ring` set, only that many rows exist, and row y is at y % ring.
struct Image {
  float* data;
  Index height, width, channels;
  Index batch, row, pixel, channel;
  Index ring;
  int storage;
  float step;
};

// Output position o reads input positions o * stride - pad + tap * dilation.
struct Window {
  Index kernel, stride, dilation, pad;
};

// Rows [begin, end) of one image, and share `part` of `parts` of the output channels.
struct Strip {
  Index image, begin, end;
  Index part, parts;
};

struct Stage;
using StageKernel = void (*)(const Stage&, const Image& in, const Image& out, const Strip&, float* scratch);

// An operator that can compute any rows of its output, so that several can run interleaved while rows are in cache.
struct Stage {
  StageKernel kernel;
  Index images;
  Image in, out;
  Window y, x;
  Index upscale;       // rows of `y` are this many times finer than the input's; 0 if `y` does not bound the reads
  Index row_multiple;  // strips of a multiple of this many rows waste nothing
  Index max_parts;     // how many ways the output channels can be shared
  Index scratch;       // floats for each thread
  Index weight_bytes;
  Index work_per_pixel;  // multiply-adds, or their equivalent
};

enum ConvMethod { kGathered, kPlanar, kWinograd, kDepthwise };

struct Conv : Stage {
  int method;
  bool saves_memory;
  bool paired;  // the caller offers it, and choose_conv leaves whether it is taken
  int packing;  // with the method, this tells how the filter is packed
  Index groups;
  const float* weights;
  Epilogue epilogue;
  Image residual;           // data may be null
  const float* input_gate;  // null, or a factor for each image and input channel; kGathered only

  // The rest is for narrow kernels, which alone take images that are not stored as floats.
  int dots;
  // For int8, the input is whole multiples of this. If `row_steps` is set, each row has a further factor, and is
  // rounded.
  float input_step;
  const float* row_steps;
  // Null, or for each channel, between the activation and its levels. They are padded like the bias.
  const float *post_scale, *post_shift;
};

// One small convolution for each position of an output pixel within the stride, rows first.
// If `merged`, one serves a whole row of positions, which it gives as further channels.
struct TransposedConv : Stage {
  const Conv* phases;
  Window transposed_y, transposed_x;
  bool merged;
};

struct Pool : Stage {
  bool average, exclusive, adaptive;
};

// Each output position is a weighted sum of `taps` input positions.
struct Sampling {
  const int32_t* positions;
  const float* weights;
};

struct Resize : Stage {
  Index taps;
  Sampling rows, columns;
};

// out = activation(in * (gate + gate_offset) + addend), with the addend enlarged by repeating pixels
struct Blend : Stage {
  const float* gate;  // null, or a factor for each image and channel
  float gate_offset;
  Image addend;  // data may be null
  Index repeat_y, repeat_x;
  Activation activation;
  const float *post_scale, *post_shift;  // as in Conv
};

// A narrow blend works on about this many values at a time, with room for its gate and some spare pixels.
constexpr Index kBlendFloats = 2048;
static constexpr Index blend_scratch(Index channels) { return kBlendFloats + 5 * (channels + 16); }

// An image to be enlarged by repeating its pixels.
struct Enlarged {
  Image image;
  Index repeat_y, repeat_x;
};

// The channels of `in`, at `position` among those of the others.
struct Join : Stage {
  const Enlarged* parts;
  Index count, position;
};

// A loop nest over up to three operands; operand 0 is the output.
struct Loop {
  int rank;
  Index dims[kMaxRank];
  Index strides[3][kMaxRank];
};

enum BinaryKind { kAdd, kSubtract, kMultiply, kDivide, kMaximum, kMinimum, kPrelu };
enum ReduceKind { kSum, kMean, kMax, kMin };

// The middle axis of an [outer, length, inner] tensor whose rows of `inner` values are `pitch` apart.
struct Axis {
  Index outer, length, inner, pitch;
};

// A GRU's reset gate scales the hidden state before its product with the weights (Fluid), or the product (Paddle 2).
enum CellKind { kSimpleCell, kLstm, kProjectedLstm, kGruResetBefore, kGruResetAfter };

struct Sequence {
  Index index, first_row, length;
};

// Longest first. A sequence's steps are `step_rows` rows apart.
struct Sequences {
  const Sequence* items;
  Index count, step_rows;
};

// A packed matrix of k rows and n columns. The bias is null, or padded to whole vectors.
struct Product {
  Index k, n;
  const float *packed, *bias;
};

// One direction of one recurrent layer. States have a row for each sequence. They, `peepholes` and `cells` may be null.
struct Recurrence {
  int cell;
  Index size, hidden_size;               // they differ only under a projection
  Index admit, forget, candidate, emit;  // each gate's first column; a GRU's update is `admit` and its reset `forget`
  int gate_kind, candidate_kind, cell_kind, projection_kind;  // kIdentity, kSigmoid, kTanh, or kClamp for ReLU
  float cell_limit, projection_limit;                         // 0 for none
  bool reverse, update_keeps;                                 // whether a GRU's update gate weighs the old state
  Product recurrent, second;  // the second is the projection, or the candidate's for kGruResetBefore
  const float *gates, *peepholes, *first_hidden, *first_cell;
  float *hidden, *cells, *last_hidden, *last_cell;
  Index gate_stride, hidden_stride;
};

// Every kernel, as X(result, name, parameters).
#define PL_KERNELS(X)                                                                                               \
  X(Index, packed_size, (Index k, Index n))                                                                         \
  X(void, pack_matrix, (const MatrixSource&, float* packed))                                                        \
  X(bool, pairing_pays, (Index k, Index n))                                                                         \
  X(Index, paired_size, (Index k, Index n))                                                                         \
  X(Index, paired_scratch, (Index m, Index k, Index n))                                                             \
  X(void, pack_paired, (const MatrixSource&, float* packed))                                                        \
  X(void, gemm, (const Gemm&, Threads&))                                                                            \
  X(void, choose_conv, (Conv&))                                                                                     \
  X(Index, packed_filter_size, (const Conv&))                                                                       \
  X(void, pack_filter, (const Conv&, const float* oihw, const float* scale, float* packed))                         \
  X(void, choose_narrow, (Conv&, int dots, bool insists))                                                           \
  X(void, pack_narrow, (const Conv&, const MatrixSource&, float* packed))                                           \
  X(void, measure_rows, (const float* x, Index rows, Index length, Index groups, float* steps))                     \
  X(void, activate_stored, (const Activation&, const Image& x, const Image& y, Threads&))                           \
  X(void, conv_rows, (const Stage&, const Image&, const Image&, const Strip&, float*))                              \
  X(void, transposed_conv_rows, (const Stage&, const Image&, const Image&, const Strip&, float*))                   \
  X(void, pool_rows, (const Stage&, const Image&, const Image&, const Strip&, float*))                              \
  X(void, resize_rows, (const Stage&, const Image&, const Image&, const Strip&, float*))                            \
  X(void, blend_rows, (const Stage&, const Image&, const Image&, const Strip&, float*))                             \
  X(void, join_rows, (const Stage&, const Image&, const Image&, const Strip&, float*))                              \
  X(void, activate, (const Activation&, const float* x, float* y, Index count, Threads&))                           \
  X(void, binary, (int kind, const Loop&, const float* x, const float* y, float* out, const Activation&, Threads&)) \
  X(void, copy, (const Loop&, Index item_size, const void* from, void* to, Threads&))                               \
  X(void, floats_to_halves, (const float* from, uint16_t* to, Index count))                                         \
  X(void, halves_to_floats, (const uint16_t* from, float* to, Index count))                                         \
  X(Index, reduce_scratch, (const Axis&))                                                                           \
  X(void, reduce, (int kind, const Axis&, const float* x, float* y, float* scratch, Threads&))                      \
  X(Index, recurrence_scratch, (const Recurrence&, Index sequences))                                                \
  X(void, recur, (const Recurrence* directions, Index count, const Sequences&, float* scratch, Threads&))

struct Kernels {
  Index lanes;
  const struct TransformerKernels* transformer;  // see transformer.h
#define PL_FIELD(result, name, parameters) result(*name) parameters;
  PL_KERNELS(PL_FIELD)
#undef PL_FIELD
};

// One core's second-level cache.
Index l2_bytes();

}  // namespace pl
