// Packing, cache blocking and threading of the GEMM.
#include "paired.h"

namespace pl::PL_ISA {
namespace {

constexpr Index kL1Floats = 6 * 1024;
constexpr Index kRowUnit = 24;  // a multiple of every tile's rows

void pack_panel(const MatrixSource& s, Index first_column, Index columns, float* packed) {
  const Index width = round_up(columns, kLanes);
  const float* data = s.data + first_column * s.n_stride;
  if (width != columns) std::memset(packed, 0, s.taps * s.depth * width * sizeof(float));
  if (s.n_stride == 1) {
    for (Index tap = 0; tap < s.taps; ++tap) {
      for (Index d = 0; d < s.depth; ++d) {
        copy_floats(data + tap * s.tap_stride + d * s.depth_stride, packed + (tap * s.depth + d) * width, columns);
      }
    }
  } else if (s.taps == 1 && s.depth_stride == 1) {
    transpose_floats(data, s.n_stride, packed, width, columns, s.depth);
  } else {
    for (Index d = 0; d < s.depth; ++d) {
      for (Index tap = 0; tap < s.taps; ++tap) {
        const float* from = data + tap * s.tap_stride + d * s.depth_stride;
        float* to = packed + (tap * s.depth + d) * width;
        for (Index j = 0; j < columns; ++j) to[j] = from[j * s.n_stride];
      }
    }
  }
  if (!s.column_scale) return;
  const float* scale = s.column_scale + first_column;
  for (float* row = packed; row < packed + s.taps * s.depth * width; row += width) {
    each_vector(columns,
                [&](Index j, auto access) PL_LAMBDA { store(row + j, load(row + j) * access.get(scale + j)); });
  }
}

// Small weights stay in cache by themselves, so a block of A should fit L1. Large ones are read once for each block
// of A, which is then as large as L2 allows.
Index block_rows(const Gemm& g, Index depth, bool weights_stay, bool gathered) {
  Index limit = (weights_stay ? kL1Floats : l2_bytes() / 3 / Index(sizeof(float))) / depth;
  // The rows being fetched have to fit beside those in use.
  limit = min(limit, weights_stay ? l2_bytes() / 32 / g.n : 1024);
  if (g.n <= kMaxThinColumns) limit = max(limit, 4 * kRowUnit);
  if (gathered) limit = min(limit, kGatherFloats / (depth + 2 * kLine) / kRowUnit * kRowUnit);
  return even_step(g.m, limit, kRowUnit);
}

bool weights_stay(Index k, Index columns) { return k * columns * Index(sizeof(float)) <= l2_bytes() / 4; }

// The same for a paired product, which copies its block of A.
Index paired_block_rows(Index n, Index depth, bool weights_stay) {
  const Index unit = kRowGroup * paired_tile_rows(Panels(n).vectors(0));
  const Index limit = (weights_stay ? kL1Floats : l2_bytes() / 3 / Index(sizeof(float))) / depth;
  return clamp(limit / unit, 1, 8) * unit;
}

// An odd number of lines between rows spreads them over the cache's sets.
Index gathered_stride(Index depth) { return round_up(depth, kLine) | kLine; }

void take_rows(PairedRows& pairs, const Gemm& g, const RowSource* source, Range rows, Range depth) {
  if (!source) return pairs.take(0, rows.end - rows.begin, g.a + rows.begin * g.lda + depth.begin, g.lda);
  const Index stride = gathered_stride(depth.end - depth.begin);
  for (Index first = rows.begin; first < rows.end; first += kRowGroup) {
    const Index count = min(kRowGroup, rows.end - first);
    source->fill(*source, {first, first + count}, depth, source->block, stride);
    pairs.take(first - rows.begin, count, source->block, stride);
  }
}

}  // namespace

bool pairing_pays(Index k, Index n) {
  // It saves a third. Balancing a row costs as much as 12 columns, and undoing that as much as 6 terms of each.
  return kCanPair && 5 * (12 * k + 6 * n) < k * n;
}

Index paired_size(Index k, Index n) { return PairedLayout(k, n).size; }

Index paired_scratch(Index m, Index k, Index n) {
  const Index depth = PairedLayout(k, n).depth_step;
  return PairedRows::floats(min(m, paired_block_rows(n, depth, weights_stay(k, n))), depth);
}

void pack_paired(const MatrixSource& source, float* packed) {
  const Index k = source.taps * source.depth, depth = PairedLayout(k, source.n).depth;
  const Panels panels(source.n);
  for (Index p = 0; p < panels.count; ++p)
    pack_panel(source, panels.begin(p), panels.width(p), packed + panels.begin(p) * depth);
  pair_weights(packed, k, source.n);
}

Index packed_size(Index k, Index n) { return k * round_up(n, kLanes); }

void pack_matrix(const MatrixSource& source, float* packed) {
  const Panels panels(source.n);
  for (Index p = 0; p < panels.count; ++p) {
    pack_panel(source, panels.begin(p), panels.width(p), packed + panels.begin(p) * source.taps * source.depth);
  }
}

void gemm_panels(const Gemm& g, Range range, const RowSource* source) {
  if (range.begin == range.end) return;
  const Panels panels(g.n);
  const Epilogue& epilogue = g.epilogue;
  const Index first_column = panels.begin(range.begin), columns = panels.begin(range.end) - first_column;
  const PairedLayout layout(g.k, g.n);
  const Index panel_depth = g.paired ? layout.depth : g.k;
  const Index depth_step = g.paired ? layout.depth_step : g.k <= kMaxDepth ? g.k : even_step(g.k, kMaxDepth, kLine);
  const bool stay = weights_stay(g.k, columns);
  const Index row_step =
      g.m <= kRowUnit ? g.m
      : g.paired      ? even_step(g.m, paired_block_rows(g.n, depth_step, stay), paired_tile_rows(panels.vectors(0)))
                      : block_rows(g, depth_step, stay, source);
  const auto steps_for = g.paired ? paired_steps : steps_of;
  const bool second_pass = needs_second_pass(epilogue, g.residual);
  auto weights = [&](Index panel, Index k) {
    return g.packed_b + panels.begin(panel) * panel_depth + k * panels.vectors(panel) * kLanes;
  };

  Tile t{};
  t.ldc = g.ldc;
  t.ldr = g.ldr;
  t.activation = &epilogue.activation;
  for (Index m = 0; m < g.m; m += row_step) {
    const Index rows = min(row_step, g.m - m);
    for (Index k = 0; k < g.k; k += depth_step) {
      t.k = min(depth_step, g.k - k);
      const bool last = k + t.k == g.k;
      PairedRows pairs(layout, g.packed_b, {k, k + t.k}, rows, g.scratch);
      if (g.paired) take_rows(pairs, g, source, {m, m + rows}, {k, k + t.k});
      if (source && !g.paired) {
        t.lda = gathered_stride(t.k);
        t.a = source->block;
        source->fill(*source, {m, m + rows}, {k, k + t.k}, source->block, t.lda);
      } else {
        t.lda = g.lda;
        t.a = g.a + m * g.lda + k;
      }
      const float* const a = t.a;
      const float* const residual = g.residual ? g.residual + m * g.ldr : nullptr;
      float* const c = g.c + m * g.ldc;
      t.accumulate = k > 0;
      t.activation_kind = last ? register_kind(epilogue.activation) : kIdentity;
      // Weights that stay in cache leave the fetching to the next rows of the input and the output.
      if (stay) {
        const Index steps = steps_for(rows, panels.vectors(range.begin), t.k) * (range.end - range.begin);
        const bool apart = residual && residual != c;
        t.ahead[0] = apart && (source || g.ldr >= g.lda)
                         ? look_ahead(residual + rows * g.ldr, rows * g.ldr, steps)
                         : look_ahead(a + rows * t.lda, source ? 0 : rows * t.lda, steps);
        t.ahead[1] = look_ahead(c + rows * g.ldc, rows * g.ldc, steps);
      }
      for (Index p = range.begin; p < range.end; ++p) {
        const Index column = panels.begin(p), width = panels.width(p);
        const int vectors = panels.vectors(p);
        t.a = a;
        t.b = weights(p, k);
        if (!stay || (m == 0 && g.k * columns > kL1Floats * 2)) {
          const Index size = t.k * vectors * kLanes, steps = steps_for(rows, vectors, t.k);
          const float* next = p + 1 < range.end ? weights(p + 1, k) : last ? t.b + size : weights(range.begin, k + t.k);
          look_ahead_to_weights(t, next, size, steps);
        }
        t.c = c + column;
        t.last_lanes = width - (vectors - 1) * kLanes;
        t.bias = epilogue.bias && k == 0 ? epilogue.bias + column : nullptr;
        // Added first, the residual may share the output's memory.
        t.residual = residual && k == 0 && !epilogue.residual_last ? residual + column : nullptr;
        if (g.paired) {
          pairs.multiply(t, column, vectors);
        } else if (g.n <= kMaxThinColumns && t.k >= kLanes && rows >= 2 * kLanes && t.activation_kind == kIdentity) {
          multiply_thin(t, rows);
        } else {
          multiply_rows(t, rows, vectors);
        }
        if (last && second_pass)
          finish_rows(epilogue, c + column, g.ldc, rows, width, residual ? residual + column : nullptr, g.ldr);
      }
    }
  }
}

void gemm(const Gemm& g, Threads& threads) {
  const Panels panels(g.n);
  constexpr Index kWorkWorthATask = 64 * 1024;
  // With few rows the time goes on reading the weights.
  const Index tasks = clamp(max(g.m, 8) * g.n * g.k / kWorkWorthATask, 1, threads.count);
  // Each thread reads all of whichever operand is not split, so split the larger.
  const Index row_parts = g.m >= g.n ? min(tasks, ceil_div(g.m, 8)) : clamp(tasks / panels.count, 1, ceil_div(g.m, 8));
  // Spare tasks let a thread that is ahead take over from one that is behind.
  const Index spare = tasks > 1 ? clamp(g.m * g.n * g.k / (16 * kWorkWorthATask * tasks), 1, 4) : 1;
  const Index column_parts = min(panels.count, tasks / row_parts * spare);
  parallel(threads, row_parts * column_parts, [&](Index task, int thread) {
    const Range rows = share(g.m, task / column_parts, row_parts);
    each_stretch(threads, thread, rows.begin, rows.end, kRowsWorthTheWeights, double(g.n) * g.k / column_parts,
                 [&](Index begin, Index end) {
                   Gemm part = g;
                   part.m = end - begin;
                   if (g.paired) part.scratch += thread * paired_scratch(g.m, g.k, g.n);
                   part.a += begin * g.lda;
                   part.c += begin * g.ldc;
                   if (g.residual) part.residual += begin * g.ldr;
                   gemm_panels(part, share(panels.count, task % column_parts, column_parts));
                 });
  });
}

}  // namespace pl::PL_ISA
