// The packed GEMM that convolution, matmul and attention share. A is read in place, a value at a time; B is packed in
// panels of a few vectors, each holding all k rows.
#pragma once

#include "epilogue.h"

namespace pl::PL_ISA {

constexpr int kPanelVectors = kRegisters == 32 ? 3 : 2;
// A last lone vector joins the panel before it, since a panel of one vector is bound by loads.
constexpr int kMaxPanelVectors = kPanelVectors + 1;

constexpr int tile_rows(int vectors) {
  // Each row takes a register for its values of k, beside its sums. Four or more are left for the weights.
  if (kMultipliesByLane) return int(min(27 / (vectors + 1), 8));
  if (kRegisters == 32) return vectors <= 2 ? 12 : 24 / vectors;
  // SSE2 has no fused multiply-add, so it needs spare registers for the products.
  return vectors == 1 ? 8 : kLanes == 4 ? 9 / vectors : 12 / vectors;
}
constexpr int kMaxTileRows = tile_rows(1);

struct Panels {
  Index n, count;
  explicit Panels(Index columns)
      : n(columns), count(max(1, (ceil_div(n, kLanes) + kPanelVectors - 2) / kPanelVectors)) {}
  Index begin(Index panel) const { return panel == count ? n : panel * kPanelVectors * kLanes; }
  Index width(Index panel) const { return begin(panel + 1) - begin(panel); }
  int vectors(Index panel) const { return int(ceil_div(width(panel), kLanes)); }
};

// Narrow vectors unroll further, since the loop itself is then a larger share of the instructions.
constexpr int kStepDepth = kLanes == 16 ? 2 : 4;

// Memory to fetch into L2 while a tile computes, `step` floats for every kStepDepth values of k. Spreading it evenly
// over the work keeps the fetches from holding up the loads.
struct Lookahead {
  const float* at;
  Index step;
};

// For `floats` of memory, to be fetched during `steps` steps.
PL_INLINE Lookahead look_ahead(const float* at, Index floats, Index steps) {
  return {at, min(Index(float(floats) / float(steps)) + 1, kLine)};
}

// The steps that multiply_rows takes, at least.
inline Index steps_of(Index rows, int vectors, Index k) {
  return max(Index(float(rows) / tile_rows(vectors) + 0.9f) * (k / kStepDepth), 1);
}

// A run of rows against one panel.
struct Tile {
  const float* a;
  Index lda;
  const int32_t* offsets;  // for planar tiles: where each k is, from `a`
  Index k;
  const float* b;
  Lookahead ahead[2];
  float* c;
  Index ldc;
  Index last_lanes;
  bool accumulate;
  const float* bias;
  const float* residual;
  Index ldr;
  int activation_kind;
  const Activation* activation;
};

// Fetches the weights at `next`, as many as the tile's own, during `steps` steps.
PL_INLINE void look_ahead_to_weights(Tile& t, const float* next, Index size, Index steps) {
  t.ahead[0] = look_ahead(next, size / 2, steps);
  t.ahead[1] = look_ahead(next + size / 2, size / 2, steps);
}

// Rows of A are `lda` apart.
// It leaves tile.ahead where it got to.
void multiply_rows(Tile& tile, Index rows, int vectors);
// Rows of A are 1 or 2 values apart, as neighbouring pixels of a plane are.
void multiply_planar_rows(Tile tile, Index rows, int vectors);

// For so few columns that a panel would be mostly padding: dot products along k. It applies no activation.
constexpr Index kMaxThinColumns = kLanes / 4;
constexpr Index kMaxDepth = 768;
// With fewer rows than this, a product waits for large weights to come from memory.
constexpr Index kRowsWorthTheWeights = 192;
void multiply_thin(const Tile& tile, Index rows);

// Supplies A a block at a time, for callers that have to gather it.
struct RowSource {
  void (*fill)(const RowSource& self, Range rows, Range depth, float* block, Index stride);
  float* block;
};
constexpr Index kGatherFloats = 48 * 1024;

// The columns of `panels`, on this thread. With a `source`, gemm.a is not used.
void gemm_panels(const Gemm& gemm, Range panels, const RowSource* source = nullptr);

}  // namespace pl::PL_ISA
