// Products that give a third of their multiplications to the adders, for CPUs where those would stand idle.
//
// Of every three terms of a dot product, two use Winograd's identity of 1968:
//   a0 b0 + a1 b1 = (a0 + b1)(a1 + b0) - a0 a1 - b0 b1
// The sum of a0 a1 belongs to the row and that of b0 b1 to the column, so each is found once. A step of three terms
// then takes two additions and two multiply-adds, which run side by side.
//
// Adding a to b loses the smaller one's digits. So the columns of B, its rows and the rows of A are each brought to a
// size near 1 by a power of two, which rounds nothing. A row that has no such size, as with NaN, is multiplied plainly.
#pragma once

#include "gemm.h"

namespace pl::PL_ISA {

// With 16 registers, a tile is too small for its loads to keep up.
constexpr bool kCanPair = kLanes == 16;

// The time of a paired product over that of a plain one, in a whole model.
constexpr double kPairedCost = 0.8;
// A chunk of the depth is three runs of equal length, and a step takes one value from each.
constexpr Index kRun = 16, kChunk = 3 * kRun;
// Rows of A are prepared this many at a time.
constexpr Index kRowGroup = kLanes / 2;

constexpr int paired_tile_rows(int vectors) { return vectors == 2 ? 10 : vectors == 3 ? 7 : 5; }

inline Index paired_steps(Index rows, int vectors, Index k) {
  return ceil_div(rows, paired_tile_rows(vectors)) * ceil_div(k, 3);
}

// Where the parts of a paired matrix lie, in floats from its start. The panels come first, with `depth` rows each.
struct PairedLayout {
  Index depth, depth_step, width;
  Index row_sizes, column_sizes, corrections, finite, size;

  PairedLayout(Index k, Index n) {
    depth = round_up(k, 3);
    depth_step = k <= kMaxDepth ? round_up(k, kChunk) : even_step(k, kMaxDepth, kChunk);
    width = round_up(n, kLanes);
    row_sizes = depth * width;
    column_sizes = row_sizes + round_up(k, kChunk);
    corrections = column_sizes + width;
    finite = corrections + ceil_div(k, depth_step) * width;
    size = round_up(finite + 1, kLine);
  }
};

// Turns panels that were packed plainly, `depth` rows apart, into a paired matrix.
void pair_weights(float* packed, Index k, Index n);

// One depth block of some rows of A, balanced and laid out [chunk][row][kChunk], to be multiplied by `weights`.
class PairedRows {
 public:
  static Index floats(Index rows, Index k) { return ceil_div(k, kChunk) * chunk_stride(rows) + 3 * padded(rows); }

  PairedRows(const PairedLayout& layout, const float* weights, Range depth, Index rows, float* scratch);

  // Takes rows [first, first + count). `first` is a multiple of kRowGroup.
  void take(Index first, Index count, const float* a, Index lda);

  // All the rows times the panel at tile.b, which starts at `column`. The tile's A is not used.
  void multiply(Tile& tile, Index column, int vectors) const;

 private:
  static Index padded(Index rows) { return round_up(rows, kLine); }
  // An odd number of lines spreads the chunks over the cache's sets.
  static Index chunk_stride(Index rows) { return rows * kChunk | kLine; }

  void take_group(Index first, Index count, const float* a, Index lda);

  Index rows_, k_;
  const float *balance_, *column_sizes_, *corrections_;
  const float* weights_are_finite_;
  bool any_plain_ = false;
  // A row's result is its sum times its size, plus its offset. `plain_` is 1 for a row that is multiplied plainly.
  float *values_, *sizes_, *offsets_, *plain_;
};

}  // namespace pl::PL_ISA
