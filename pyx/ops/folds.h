// Reductions and running sums along an axis, for the data types and functions that have no SIMD kernel.
#pragma once

#include "functions.h"

namespace pl {

// These follow ReduceKind.
enum FoldKind { kProduct = kMin + 1, kAll, kAny };

using FoldKernel = void (*)(const Axis& axis, const char* x, char* out);

template <class Combine, class T>
void fold_axis(const Axis& axis, const char* source, char* target) {
  const auto* x = reinterpret_cast<const Stored<T>*>(source);
  auto* out = reinterpret_cast<Stored<T>*>(target);
  for (Index outer = 0; outer < axis.outer; ++outer, x += axis.length * axis.inner, out += axis.inner) {
    Index at = 1;
    if (axis.inner > 1) {
      std::copy_n(x, axis.inner, out);
      for (; at < axis.length; ++at) {
        const Row rows[] = {{reinterpret_cast<char*>(out), 1}, {reinterpret_cast<const char*>(x + at * axis.inner), 1}};
        map_row<Combine, T, T>(rows, reinterpret_cast<char*>(out), axis.inner);
      }
      continue;
    }
    Stored<T> total = T(x[0]);
    for (; at + kBlock <= axis.length; at += kBlock) {
      for (Index lane = 0; lane < kBlock; ++lane) total = Combine()(total, Stored<T>(T(x[at + lane])));
    }
    for (; at < axis.length; ++at) total = Combine()(total, Stored<T>(T(x[at])));
    *out = total;
  }
}

template <class T>
FoldKernel integer_fold(int kind) {
  switch (kind) {
    case kSum: return fold_axis<Add, T>;
    case kMax: return fold_axis<Larger, T>;
    case kMin: return fold_axis<Smaller, T>;
    case kProduct: return fold_axis<Multiply, T>;
    default: return nullptr;
  }
}

// Null if there is none. The axis must not be empty.
inline FoldKernel fold_kernel(int kind, int dtype) {
  if (dtype == kInt32) return integer_fold<int32_t>(kind);
  if (dtype == kInt64) return integer_fold<int64_t>(kind);
  if (dtype == kFloat32 && kind == kProduct) return fold_axis<Multiply, float>;
  if (dtype == kBool && (kind == kAll || kind == kMin)) return fold_axis<Both, bool>;
  if (dtype == kBool && (kind == kAny || kind == kMax)) return fold_axis<Either, bool>;
  return nullptr;
}

template <class T>
void running_sum_of(const Axis& axis, const T* x, T* out, bool backwards, bool exclusive) {
  const Index step = backwards ? -axis.inner : axis.inner;
  for (Index outer = 0; outer < axis.outer; ++outer) {
    const Index first = (outer * axis.length + (backwards ? axis.length - 1 : 0)) * axis.inner;
    const T* term = x + first;
    T* sum = out + first;
    exclusive ? std::fill_n(sum, axis.inner, T(0)) : std::copy_n(term, axis.inner, sum);
    const Index lag = exclusive ? step : 0;
    T total = *sum;
    for (Index at = 1; at < axis.length; ++at) {
      term += step, sum += step;
      if (axis.inner == 1) {
        *sum = total = Add()(total, term[-lag]);
      } else {
        const Row rows[] = {{reinterpret_cast<char*>(sum - step), 1}, {reinterpret_cast<const char*>(term - lag), 1}};
        map_row<Add, T, T>(rows, reinterpret_cast<char*>(sum), axis.inner);
      }
    }
  }
}

// For int32, int64 and float32.
inline void running_sum(const Axis& axis, const Value& x, Value& out, bool backwards, bool exclusive) {
  auto run = [&](auto zero) {
    using T = decltype(zero);
    running_sum_of(axis, reinterpret_cast<const T*>(x.data), reinterpret_cast<T*>(out.data), backwards, exclusive);
  };
  x.dtype == kInt32 ? run(int32_t()) : x.dtype == kInt64 ? run(int64_t()) : run(float());
}

}  // namespace pl
