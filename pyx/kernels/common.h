// The start of every kernel file. All code lives in the namespace of its instruction set, and none uses the standard
// library's templates: the linker keeps one copy of those, which could be the AVX-512 one.
#pragma once

#include <cmath>
#include <cstring>

#include "tasks.h"

#define PL_INLINE inline __attribute__((always_inline))
#define PL_UNROLL _Pragma("GCC unroll 64")
// Keeps the compiler from deriving a register for every row from this pointer, and spilling them.
#define PL_OPAQUE(pointer) asm("" : "+r"(pointer))
// Keeps it from loading a vector again for each use.
#if defined(PL_X86)
#define PL_IN_REGISTER(vector) asm("" : "+v"(vector.v))
#else
#define PL_IN_REGISTER(vector)
#endif
#define PL_LAMBDA __attribute__((always_inline))
// A register tile stays a function, so that it has every register to itself.
#define PL_TILE __attribute__((noinline))

#if defined(PL_ARM)
#include "vec_neon.h"
#elif !defined(PL_X86)
#include "vec_portable.h"
#elif defined(__AVX512F__)
#include "vec_avx512.h"
#elif defined(__AVX2__)
#include "vec_avx2.h"
#else
#include "vec_sse2.h"
#endif

namespace pl::PL_ISA {

#define PL_DECLARE(result, name, parameters) result name parameters;
PL_KERNELS(PL_DECLARE)
#undef PL_DECLARE

// Whether a product can take one lane of a register as its operand.
#if defined(PL_ARM)
constexpr bool kMultipliesByLane = true;
#else
constexpr bool kMultipliesByLane = false;
#endif

constexpr Index kLine = 16;  // floats in a cache line

constexpr Index min(Index a, Index b) { return a < b ? a : b; }
constexpr Index max(Index a, Index b) { return a > b ? a : b; }
constexpr Index clamp(Index x, Index low, Index high) { return min(max(x, low), high); }

// The size of the fewest equal pieces, each a multiple of `unit` and about `limit` at most, that cover `total`.
constexpr Index even_step(Index total, Index limit, Index unit = 1) {
  return round_up(ceil_div(total, ceil_div(total, max(limit, unit))), unit);
}

struct Range {
  Index begin, end;
};

constexpr Range share(Index total, Index part, Index parts) {
  return {total * part / parts, total * (part + 1) / parts};
}

template <int N>
struct Int {
  static constexpr int value = N;
};

// Calls body(Int<0>) up to body(Int<Count - 1>).
template <int Count, class Body>
PL_INLINE void each_constant(const Body& body) {
  if constexpr (Count > 1) each_constant<Count - 1>(body);
  body(Int<Count - 1>{});
}

PL_INLINE float* row_of(const Image& image, Index n, Index y) {
  return image.data + n * image.batch + (image.ring ? y % image.ring : y) * image.row;
}

// For work that stays on the calling thread, and that its caller watches over.
constexpr Threads kAlone{1, nullptr, [](Threads&, int) { return false; }};

// Calls body(begin, end) on pieces of [0, count), where each item touches about `values` numbers.
template <class Body>
void parallel_range(Threads& threads, Index count, Index values, const Body& body) {
  constexpr Index kValuesWorthATask = 8192;
  const Index wanted = threads.count == 1 ? 1 : 4 * threads.count;
  const Index tasks = clamp(count * values / kValuesWorthATask, 1, min(wanted, count));
  parallel(threads, tasks, [&](Index task, int) {
    const Range range = share(count, task, tasks);
    body(range.begin, range.end);
  });
}

// sum += a * b, for loops whose accumulators fill the registers. Left to itself, GCC moves the 16 of AVX2 about and
// spills one, which halves the speed.
PL_INLINE void accumulate(Vec& sum, Vec a, Vec b) {
#if defined(__AVX2__) && !defined(__AVX512F__)
  asm volatile("vfmadd231ps %2, %1, %0" : "+x"(sum.v) : "x"(a.v), "x"(b.v));
#else
  sum = fma(a, b, sum);
#endif
}

// Loads and stores of a whole vector, or of its first lanes.
struct Whole {
  PL_INLINE Vec get(const float* p) const { return load(p); }
  PL_INLINE void put(float* p, Vec v) const { store(p, v); }
};

struct Partial {
  Mask mask;
  PL_INLINE explicit Partial(Index count) : mask(first_lanes(count)) {}
  PL_INLINE Vec get(const float* p) const { return load(p, mask); }
  PL_INLINE void put(float* p, Vec v) const { store(p, v, mask); }
};

// Calls body(i, access) for each vector of [0, count).
template <class Body>
PL_INLINE void each_vector(Index count, const Body& body) {
  Index i = 0;
  for (; i + kLanes <= count; i += kLanes) body(i, Whole{});
  if (i < count) body(i, Partial(count - i));
}

PL_INLINE void copy_floats(const float* from, float* to, Index count) {
  each_vector(count, [&](Index i, auto access) PL_LAMBDA {
    Vec v = access.get(from + i);
    PL_OPAQUE(to);  // or the loop becomes a call of memcpy, which costs more than these short rows
    access.put(to + i, v);
  });
}

PL_INLINE void zero_floats(float* to, Index count) {
  each_vector(count, [&](Index i, auto access) PL_LAMBDA {
    PL_OPAQUE(to);
    access.put(to + i, splat(0));
  });
}

// Transposes kLanes vectors in place.
PL_INLINE void transpose(Vec (&rows)[kLanes]) {
  PL_UNROLL
  for (int round = 1; round < kLanes; round *= 2) {
    Vec next[kLanes];
    PL_UNROLL
    for (int i = 0; i < kLanes / 2; ++i) zip(rows[i], rows[i + kLanes / 2], next[2 * i], next[2 * i + 1]);
    PL_UNROLL
    for (int i = 0; i < kLanes; ++i) rows[i] = next[i];
  }
}

// to[c * to_stride + r] = from[r * from_stride + c]
void transpose_floats(const float* from, Index from_stride, float* to, Index to_stride, Index rows, Index columns);

}  // namespace pl::PL_ISA
