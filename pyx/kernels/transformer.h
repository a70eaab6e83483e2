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

// out = softmax(alpha * q * keys + mask) * values, where keys is depth by length, and q and out have column stride 1
struct Attention {
  Batch batch;
  Index queries, length, depth, value_depth;
  Matrices q, keys, values, mask, out;
  float alpha;
};

struct LayerNorm {
  Index rows, length;
  const float *x, *scale, *bias;  // scale and bias may be null
  float *y, *mean, *variance;     // mean and variance may be null
  float epsilon;
};

// Every kernel, as X(result, name, parameters).
#define PL_TRANSFORMER_KERNELS(X)                                     \
  X(Index, matmul_scratch, (const BatchedMatmul&))                    \
  X(void, matmul, (const BatchedMatmul&, float* scratch, Threads&))   \
  X(Index, attention_scratch, (const Attention&))                     \
  X(void, attention, (const Attention&, float* scratch, Threads&))    \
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
