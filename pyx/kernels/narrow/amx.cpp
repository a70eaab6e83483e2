// A dense narrow product on AMX tiles.
#include "narrow.h"

#if defined(PL_SANITIZE) && defined(__AVX512F__)
#include "software_tiles.h"
#endif

namespace pl::PL_ISA {

#if defined(__AVX512F__)
namespace {

#define PL_TILE_DOT(c, a, b) \
  if constexpr (Int8) {      \
    _tile_dpbusd(c, a, b);   \
  } else {                   \
    _tile_dpbf16ps(c, a, b); \
  }

// Up to two tiles of rows by two vectors. Tiles 0 to 3 are the sums, 4 and 5 the input, 6 and 7 the weights.
template <bool Int8>
void multiply_square(const Operands& o, Index row_bytes, Index row, Index vector, bool lower, bool right) {
  constexpr Index kSumBytes = kBand * sizeof(float);
  const int32_t* first_sums = o.first_sums + vector * kLanes;
  const char* weights = o.weights + vector * o.vector_bytes;
  const char* upper_rows = o.rows[0] + row * row_bytes;
  // The intrinsics do not tell the compiler that they touch memory.
  asm volatile("" ::: "memory");
  _tile_loadd(0, first_sums, 0);
  if (right) _tile_loadd(1, first_sums + kLanes, 0);
  if (lower) _tile_loadd(2, first_sums, 0);
  if (lower && right) _tile_loadd(3, first_sums + kLanes, 0);
  for (Index word = 0; word < o.segment_words; word += kTileSide, weights += kTileSide * kVectorBytes) {
    _tile_loadd(4, upper_rows + 4 * word, row_bytes);
    _tile_loadd(6, weights, kVectorBytes);
    PL_TILE_DOT(0, 4, 6)
    if (right) {
      _tile_loadd(7, weights + o.vector_bytes, kVectorBytes);
      PL_TILE_DOT(1, 4, 7)
    }
    if (lower) {
      _tile_loadd(5, upper_rows + kTileSide * row_bytes + 4 * word, row_bytes);
      PL_TILE_DOT(2, 5, 6)
    }
    if (lower && right) {
      PL_TILE_DOT(3, 5, 7)
    }
    // The first two squares of rows each fetch one of these two vectors in the next band.
    const Index turn = row / (2 * kTileSide);
    if (!o.fetches_next_band || turn > 1) continue;
    const char* upcoming = weights + (kBandVectors + turn) * o.vector_bytes;
    PL_UNROLL
    for (int line = 0; line < kTileSide; ++line) prefetch(reinterpret_cast<const float*>(upcoming) + line * kLine);
  }
  float* sums = o.sums + row * kBand + vector * kLanes;
  _tile_stored(0, sums, kSumBytes);
  if (right) _tile_stored(1, sums + kLanes, kSumBytes);
  if (lower) _tile_stored(2, sums + kTileSide * kBand, kSumBytes);
  if (lower && right) _tile_stored(3, sums + kTileSide * kBand + kLanes, kSumBytes);
  asm volatile("" ::: "memory");
}

}  // namespace

void begin_tiles() {
  struct alignas(64) Configuration {
    uint8_t palette = 1, reserved[15] = {};
    uint16_t row_bytes[16] = {64, 64, 64, 64, 64, 64, 64, 64};
    uint8_t rows[16] = {16, 16, 16, 16, 16, 16, 16, 16};
  };
  static constexpr Configuration kConfiguration;
  _tile_loadconfig(&kConfiguration);
}

void multiply_band_on_tiles(int dots, const Operands& o, Index row_bytes, Index rows, int vectors) {
  const auto multiply = is_int8(dots) ? multiply_square<true> : multiply_square<false>;
  for (Index vector = 0; vector < vectors; vector += 2) {
    for (Index row = 0; row < rows; row += 2 * kTileSide)
      multiply(o, row_bytes, row, vector, rows - row > kTileSide, vectors - vector > 1);
  }
}

void end_tiles() { _tile_release(); }

#else

// No CPU offers tiles with this instruction set.
void begin_tiles() {}
void multiply_band_on_tiles(int, const Operands&, Index, Index, int) {}
void end_tiles() {}

#endif

}  // namespace pl::PL_ISA
