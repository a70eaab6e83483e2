// Every variant of the register tile.
#include "gemm_tile.h"

namespace pl::PL_ISA {

void multiply_rows(Tile& tile, Index rows, int vectors) {
  with_constant<kMaxPanelVectors>(vectors, [&](auto width) PL_LAMBDA {
    constexpr int kVectors = decltype(width)::value;
    constexpr int kRows = tile_rows(kVectors);
    // A short last tile is bound by latency, so it evens out with the one before it.
    const Index rest = rows % kRows;
    const Index whole = rows / kRows - (rows > kRows && rest > 0 && rest < kRows / 2);
    if (whole) multiply_tiles<kRows, kVectors, 0>(tile, whole);
    for (rows -= whole * kRows; rows > 0;) {
      const Index now = rows > kRows ? rows / 2 : rows;
      with_constant<kRows>(
          now, [&](auto height) PL_LAMBDA { multiply_tiles<decltype(height)::value, kVectors, 0>(tile, 1); });
      rows -= now;
    }
  });
}

void multiply_planar_rows(Tile tile, Index rows, int vectors) {
  with_constant<kMaxPanelVectors>(vectors, [&](auto width) PL_LAMBDA {
    with_constant<2>(tile.lda, [&](auto step) PL_LAMBDA {
      constexpr int kVectors = decltype(width)::value, kStep = decltype(step)::value;
      constexpr int kRows = tile_rows(kVectors);
      multiply_tiles<kRows, kVectors, kStep>(tile, rows / kRows);
      multiply_tiles<4, kVectors, kStep>(tile, rows % kRows / 4);
      multiply_tiles<1, kVectors, kStep>(tile, rows % kRows % 4);
    });
  });
}

}  // namespace pl::PL_ISA
