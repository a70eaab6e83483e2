// As api.h, for products of two tensors, attention, softmax and the norms. Only their operators include it.
#pragma once

#include "api.h"

namespace pl {

// A batch of matrices. Batch dimensions that broadcast have stride 0.
struct Matrices {
  float* data;
  Index batch[kMaxRank];
  Index row, column;
};

// c = alpha * a * b, where c has column stride 1
struct BatchedMatmul {
  Batch batch;
  Index m, n, k;
  Matrices a, b, c;
  float alpha;
};

// A mask has a value for each score. It adds that value; or, where the value is 0, it adds `fill` or puts it in place.
enum MaskEffect { kAddValue, kAddFill, kPutFill };

// A band has no `values`. It is 1 where the key's position less the query's is within [low, high], and 0 elsewhere.
struct ScoreMask {
  int effect;
  float fill;
  bool is_band;
  Index low, high;
  Matrices values;  // with column stride 1 or 0
};

constexpr int kMostMasks = 3;

// out = softmax(alpha * q * keys, after each mask in turn) * values, where keys is depth by length, and q and out have
// column stride 1
struct Attention {
  Batch batch;
  Index queries, length, depth, value_depth;
  Matrices q, keys, values, out;
  float alpha;
  int mask_count;
  ScoreMask masks[kMostMasks];
};

// out = x * cos + turned * sin, where `turned` has (-b, a) for each pair (a, b) of x. A pair is a value from each half
// of a row. All have column stride 1.
struct Rotation {
  Batch batch;
  Index rows, half;
  Matrices x, cos, sin, out;
};

// y = activation(gates) * values, where y is dense and the rows of the others are `stride` apart
struct Gate {
  Index rows, columns, stride;
  const float *gates, *values;
  float* y;
  Activation activation;
};

// Unless it is `centered`, the mean is taken to be 0, which gives RMS norm.
struct LayerNorm {
  Index rows, length;
  const float *x, *scale, *bias;  // scale and bias may be null
  float *y, *mean, *variance;     // mean and variance may be null
  float epsilon;
  bool centered;
};

// Every kernel, as X(result, name, parameters).
#define PL_TRANSFORMER_KERNELS(X)                                     \
  X(Index, matmul_scratch, (const BatchedMatmul&))                    \
  X(void, matmul, (const BatchedMatmul&, float* scratch, Threads&))   \
  X(Index, attention_scratch, (const Attention&))                     \
  X(void, attention, (const Attention&, float* scratch, Threads&))    \
  X(void, rotate, (const Rotation&, Threads&))                        \
  X(void, gate, (const Gate&, Threads&))                              \
  X(void, softmax, (const Axis&, const float* x, float* y, Threads&)) \
  X(void, layer_norm, (const LayerNorm&, Threads&))

struct TransformerKernels {
#define PL_FIELD(result, name, parameters) result(*name) parameters;
  PL_TRANSFORMER_KERNELS(PL_FIELD)
#undef PL_FIELD
};

#if defined(PL_ISA)
namespace PL_ISA {
#define PL_DECLARE(result, name, parameters) result name parameters;
PL_TRANSFORMER_KERNELS(PL_DECLARE)
#undef PL_DECLARE
}  // namespace PL_ISA
#else
inline const TransformerKernels* transformer_kernels(const Kernels* kernels) { return kernels->transformer; }
#endif

}  // namespace pl
