// The register tiles of a dense narrow product.
#include "../gemm_tile.h"
#include "dots.h"

namespace pl::PL_ISA {
namespace {

constexpr int kFewRows = 4;

constexpr int full_rows(int vectors) {
  const int accumulators = kRegisters == 32 ? 24 : 12;
  return int(min(accumulators / vectors, kMostTileRows));
}

struct Place {
  Index row, vector;
  // Weights to fetch meanwhile, at the pace at which one vector's are read.
  const char* upcoming;
};

template <class Dot, int Rows, int Vectors>
PL_TILE void multiply_tile(const Operands& o, Place place) {
  constexpr Index kWordBytes = kLanes * Dot::kWeightBytes;
  Ints sums[Rows][Vectors];
  const char* rows[Rows];
  PL_UNROLL
  for (int r = 0; r < Rows; ++r) {
    rows[r] = o.rows[place.row + r];
    PL_UNROLL
    for (int v = 0; v < Vectors; ++v)
      sums[r][v] = read_bytes<Ints>(reinterpret_cast<const char*>(o.first_sums + (place.vector + v) * kLanes));
  }
  const Index stride = o.vector_bytes;
  const char* word = o.weights + place.vector * stride;
  const Index ahead = place.upcoming - word;
  for (Index segment = 0; segment < o.segments; ++segment) {
    Index at = o.offsets[segment];
    const Index end = at + o.segment_words * Dot::kInputBytes;
    do {
      // So few rows wait for memory, and no other tile will fetch the next band for them.
      PL_UNROLL
      for (int v = 0; v < (Rows <= kFewRows ? Vectors : 1); ++v)
        prefetch(reinterpret_cast<const float*>(word + ahead + v * stride));
      PL_UNROLL
      for (int step = 0; step < Dot::kSteps; ++step) {
        Ints weights[Vectors];
        PL_UNROLL
        for (int v = 0; v < Vectors; ++v) weights[v] = Dot::weights(word + v * stride, step);
        PL_UNROLL
        for (int r = 0; r < Rows; ++r) {
          const Ints input = Dot::input(rows[r] + at, step);
          PL_UNROLL
          for (int v = 0; v < Vectors; ++v) Dot::add(sums[r][v], input, weights[v]);
        }
        // Or the weights are kept in registers for the next step, and the sums are spilled.
        PL_OPAQUE(word);
      }
      word += kWordBytes, at += Dot::kInputBytes;
      PL_OPAQUE(at);
    } while (at != end);
  }
  float* to = o.sums + place.row * kBand + place.vector * kLanes;
  PL_UNROLL
  for (int r = 0; r < Rows; ++r) {
    PL_UNROLL
    for (int v = 0; v < Vectors; ++v) store(to + r * kBand + v * kLanes, same_bits<Vec>(sums[r][v]));
  }
}

template <class Dot, int Vectors>
void multiply_vectors(const Operands& o, Index rows, Index vector) {
  constexpr int kRows = full_rows(Vectors);
  const char* own = o.weights + vector * o.vector_bytes;
  const char* next_band = o.fetches_next_band ? own + kBandVectors * o.vector_bytes : own;
  for (Index row = 0, tile = 0; row < rows; row += kRows, ++tile) {
    // Each of the first tiles fetches one vector of the next band.
    const Place place{row, vector, tile < Vectors ? next_band + tile * o.vector_bytes : own};
    if (rows - row == 1) return multiply_tile<Dot, 1, Vectors>(o, place);
    if constexpr (kRows > kFewRows) {
      if (rows - row <= kFewRows) return multiply_tile<Dot, kFewRows, Vectors>(o, place);
    }
    multiply_tile<Dot, kRows, Vectors>(o, place);
  }
}

template <class Dot>
void multiply_with(const Operands& o, Index rows, int vectors) {
  // With 16 registers a wider tile would have too few rows, unless there are few anyway.
  const int widest = kRegisters == 32 || rows <= full_rows(kBandVectors) ? kBandVectors : 2;
  for (Index vector = 0; vector < vectors; vector += widest) {
    with_constant<kBandVectors>(min(widest, vectors - vector),
                                [&](auto width) PL_LAMBDA { multiply_vectors<Dot, width.value>(o, rows, vector); });
  }
}

#if defined(__AVX512F__)
// Leaves each channel's sum where a plain product would.
template <class Number>
void add_neighbouring_lanes(float* sums, Index rows) {
  for (char* row = reinterpret_cast<char*>(sums); rows > 0; --rows, row += kBand * sizeof(float)) {
    const Ints first = read_bytes<Ints>(row), second = read_bytes<Ints>(row + kVectorBytes);
    const Ints third = read_bytes<Ints>(row + 2 * kVectorBytes);
    write_bytes(row, (Number)every_other(first, second, 0) + (Number)every_other(first, second, 1));
    write_bytes(row + kVectorBytes, (Number)every_other(third, third, 0) + (Number)every_other(third, third, 1));
  }
}
#endif

}  // namespace

void multiply_split_band([[maybe_unused]] int dots, [[maybe_unused]] const Operands& o, [[maybe_unused]] Index rows) {
#if defined(__AVX512F__)
  with_narrow_inputs(dots,
                     [&](auto dot) PL_LAMBDA { multiply_vectors<TwoWords<decltype(dot)>, kSplitVectors>(o, rows, 0); });
  (is_int8(dots) ? add_neighbouring_lanes<Ints> : add_neighbouring_lanes<decltype(Vec::v)>)(o.sums, rows);
#endif
}

void multiply_band(int dots, const Operands& o, Index rows, int vectors) {
  if (dots == kBf16Weights) return multiply_with<Bf16Weights>(o, rows, vectors);
  if (dots == kInt8Weights) return multiply_with<Int8Weights>(o, rows, vectors);
#if defined(PL_ARM)
  multiply_band_by_lanes(dots, o, rows, vectors);
#else
  with_narrow_inputs(dots, [&](auto dot) PL_LAMBDA { multiply_with<decltype(dot)>(o, rows, vectors); });
#endif
}

}  // namespace pl::PL_ISA
