// The register tile: Rows x Vectors accumulators over all of k.
#pragma once

#include "gemm.h"

namespace pl::PL_ISA {

template <int Rows, int Vectors, class Element>
PL_INLINE void multiply_step(Vec (&sums)[Rows * Vectors], const float* b, const Element& element) {
  Vec weights[Vectors];
  PL_UNROLL
  for (int v = 0; v < Vectors; ++v) weights[v] = load(b + v * kLanes);
  PL_UNROLL
  for (int r = 0; r < Rows; ++r) {
    const Vec a = splat(element(r));
    PL_UNROLL
    for (int v = 0; v < Vectors; ++v) accumulate(sums[r * Vectors + v], a, weights[v]);
  }
}

// Depth steps, where row(r) points to that many values of a row.
template <int Depth, int Rows, int Vectors, class Row>
PL_INLINE void multiply_steps(Vec (&sums)[Rows * Vectors], const float* b, const Row& row) {
#if defined(PL_ARM)
  if constexpr (Depth == kLanes) {
    Vec values[Rows];
    PL_UNROLL
    for (int r = 0; r < Rows; ++r) values[r] = load(row(r));
    // Weights are loaded a turn early, for the cores that run in order.
    Vec next = load(b);
    each_constant<Depth * Vectors>([&](auto turn) PL_LAMBDA {
      constexpr int kTurn = decltype(turn)::value;
      const Vec weights = next;
      if (kTurn + 1 < Depth * Vectors) next = load(b + (kTurn + 1) * kLanes);
      PL_UNROLL
      for (int r = 0; r < Rows; ++r)
        accumulate_lane<kTurn / Vectors>(sums[r * Vectors + kTurn % Vectors], values[r], weights);
    });
    return;
  }
#endif
  PL_UNROLL
  for (int u = 0; u < Depth; ++u)
    multiply_step<Rows, Vectors>(sums, b + u * Vectors * kLanes, [&](int r) PL_LAMBDA { return row(r)[u]; });
}

// Calls body(sum, pointer, access) for each accumulator and its place in a matrix.
template <int Rows, int Vectors, class Pointer, class Body>
PL_INLINE void each_sum(Vec (&sums)[Rows * Vectors], Pointer matrix, Index stride, Index last_lanes, const Body& body) {
  auto visit = [&](auto last) PL_LAMBDA {
    PL_UNROLL
    for (int r = 0; r < Rows; ++r) {
      PL_UNROLL
      for (int v = 0; v < Vectors - 1; ++v) body(sums[r * Vectors + v], matrix + v * kLanes, Whole{});
      body(sums[r * Vectors + Vectors - 1], matrix + (Vectors - 1) * kLanes, last);
      matrix += stride;
      PL_OPAQUE(matrix);
    }
  };
  if (kLanes != 16 && last_lanes == kLanes) {
    visit(Whole{});
  } else {
    visit(Partial(last_lanes));
  }
}

// Adds what else the sums need, activates and stores them, and moves the output on to the next rows.
template <int Rows, int Vectors>
PL_INLINE void finish_tile(Tile& t, Vec (&sums)[Rows * Vectors]) {
  auto add = [](Vec& sum, const float* p, auto access) PL_LAMBDA { sum = sum + access.get(p); };
  if (t.accumulate) each_sum<Rows, Vectors>(sums, t.c, t.ldc, t.last_lanes, add);
  if (t.residual) {
    each_sum<Rows, Vectors>(sums, t.residual, t.ldr, t.last_lanes, add);
    t.residual += Rows * t.ldr;
  }
  activate_registers(t.activation_kind, *t.activation, sums);
  each_sum<Rows, Vectors>(sums, t.c, t.ldc, t.last_lanes,
                          [](Vec& sum, float* p, auto access) PL_LAMBDA { access.put(p, sum); });
  t.c += Rows * t.ldc;
}

// Step 0 takes rows `lda` apart. Steps 1 and 2 take rows that many values apart, with k located by `offsets`.
// Runs `count` tiles, and leaves `t` at the row after them.
template <int Rows, int Vectors, int Step>
PL_TILE void multiply_tiles(Tile& t, Index count) {
  constexpr Index kWidth = Vectors * kLanes;
  for (; count > 0; --count) {
    Vec sums[Rows * Vectors];
    PL_UNROLL
    for (int v = 0; v < Vectors; ++v) {
      const Vec start = t.bias ? load(t.bias + v * kLanes) : splat(0);
      PL_UNROLL
      for (int r = 0; r < Rows; ++r) sums[r * Vectors + v] = start;
    }

    const float* b = t.b;
    if constexpr (Step == 0) {
      // Three rows share a pointer, as x86 can address p, p + lda and p + 2 * lda.
      constexpr int kGroups = (Rows + 2) / 3;
      const Index lda = t.lda;
      const float* a[kGroups];
      PL_UNROLL
      for (int g = 0; g < kGroups; ++g) a[g] = t.a + 3 * g * lda;
      const float *first_ahead = t.ahead[0].at, *second_ahead = t.ahead[1].at;
      auto steps = [&](auto unroll) PL_LAMBDA {
        prefetch(first_ahead);
        prefetch(second_ahead);
        first_ahead += t.ahead[0].step;
        second_ahead += t.ahead[1].step;
        multiply_steps<decltype(unroll)::value, Rows, Vectors>(sums, b,
                                                               [&](int r) PL_LAMBDA { return a[r / 3] + r % 3 * lda; });
        b += unroll.value * kWidth;
        PL_UNROLL
        for (int g = 0; g < kGroups; ++g) {
          a[g] += unroll.value;
          PL_OPAQUE(a[g]);
        }
      };
      const float* const end = b + (t.k & -kStepDepth) * kWidth;
      while (b != end) steps(Int<kStepDepth>{});
      for (Index rest = t.k & (kStepDepth - 1); rest > 0; --rest) steps(Int<1>{});
      t.ahead[0].at = first_ahead;
      t.ahead[1].at = second_ahead;
    } else {
      for (Index k = 0; k < t.k; ++k, b += kWidth) {
        const float* a = t.a + t.offsets[k];
        PL_OPAQUE(a);
        multiply_step<Rows, Vectors>(sums, b, [&](int r) PL_LAMBDA { return a[r * Step]; });
      }
    }

    finish_tile<Rows, Vectors>(t, sums);
    t.a += Rows * (Step ? Step : t.lda);
  }
}

// Calls body(Int<value>) for a value in [1, Max].
template <int Max, class Body>
PL_INLINE void with_constant(Index value, const Body& body) {
  if constexpr (Max > 1) {
    if (value < Max) return with_constant<Max - 1>(value, body);
  }
  body(Int<Max>{});
}

// Covers `rows` with calls of body(Int<height>, count), for `count` tiles of a height up to Max.
template <int Max, class Body>
PL_INLINE void each_tile_height(Index rows, const Body& body) {
  // A short last tile is bound by latency, so it evens out with the one before it.
  const Index rest = rows % Max;
  const Index whole = rows / Max - (rows > Max && rest > 0 && rest < Max / 2);
  if (whole) body(Int<Max>{}, whole);
  for (rows -= whole * Max; rows > 0;) {
    const Index now = rows > Max ? rows / 2 : rows;
    with_constant<Max>(now, [&](auto height) PL_LAMBDA { body(height, 1); });
    rows -= now;
  }
}

}  // namespace pl::PL_ISA
