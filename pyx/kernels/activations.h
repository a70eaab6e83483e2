// Every function of one value that has a kernel. Each row gives a kind of activation its formula, and from it come the
// enum in api.h, the SIMD function in vector_math.h, the scalar one in ops/formulas.h and the one for OpenCL.
//
// A formula is a function's body. It has `x` and the parameters `a`, `b`, `low` and `high`, all of type Vec, and these:
//   splat(number), fma, min, abs, sqrt, exp, tanh, erf
//   erfc_positive(x)         erfc, for x >= 0
//   if_less(p, q, yes, no)   p < q ? yes : no
//   clamp(x, low, high)      which passes a NaN on
//   relu(x)                  which is 0 for NaN, as in Paddle
//
// The cheap ones come first. Those up to kLeaky run on a CPU's accumulators, and those up to kHardGate inline on a GPU.
#pragma once

// clang-format off
#define PL_ACTIVATIONS(ROW)                                                                          \
  ROW(kIdentity, return x;)                                                                          \
  ROW(kRelu, return relu(x);)                                                                        \
  ROW(kClamp, return clamp(x, low, high);)                                                           \
  ROW(kHardGate, return x * clamp(fma(x, a, b), low, high);)                                         \
  ROW(kLeaky, return if_less(x, splat(0), x * a, x);)                                                \
  ROW(kRamp, return clamp(fma(x, a, b), low, high);)                                                 \
  ROW(kSigmoid, return splat(1) / (splat(1) + exp(splat(0) - x));)                                   \
  ROW(kSwish, return x / (splat(1) + exp(splat(0) - x * a));)                                        \
  ROW(kGelu,                                                                                         \
      const Vec tail = splat(0.5) * erfc_positive(abs(x) * splat(0.7071067811865476));               \
      return x * if_less(x, splat(0), tail, splat(1) - tail);)                                       \
  ROW(kGeluTanh,                                                                                     \
      const Vec gate = x * fma(x * x, splat(0.07135481627260025), splat(1.5957691216057308));        \
      return x / (splat(1) + exp(splat(0) - gate));)                                                 \
  ROW(kTanh, return tanh(x);)                                                                        \
  /* x * tanh(log(1 + exp(x))), where tanh(y) is n / (n + 2) for n = exp(2 * y) - 1 */               \
  ROW(kMish,                                                                                         \
      const Vec e = exp(min(splat(20), x));                                                          \
      const Vec n = e * (e + splat(2));                                                              \
      return x * (n / (n + splat(2)));)                                                              \
  /* The same up to `a`, and x * tanh(x) beyond it */                                                \
  ROW(kMishWithThreshold,                                                                            \
      const Vec e = exp(min(splat(20), x));                                                          \
      const Vec n = e * (e + splat(2));                                                              \
      return x * if_less(a, x, tanh(x), n / (n + splat(2)));)                                        \
  ROW(kErf, return erf(x);)                                                                          \
  ROW(kExp, return exp(x);)                                                                          \
  ROW(kSqrt, return sqrt(x);)                                                                        \
  ROW(kRsqrt, return splat(1) / sqrt(x);)                                                            \
  ROW(kSquare, return x * x;)                                                                        \
  ROW(kAbs, return abs(x);)                                                                          \
  ROW(kReciprocal, return splat(1) / x;)
// clang-format on
