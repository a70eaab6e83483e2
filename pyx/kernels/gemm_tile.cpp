// Every variant of the register tile.
#include "gemm_tile.h"

namespace pl::PL_ISA {

void multiply_rows(Tile& tile, Index rows, int vectors) {
  with_constant<kMaxPanelVectors>(vectors, [&](auto width) PL_LAMBDA {
    constexpr int kVectors = decltype(width)::value;
    each_tile_height<tile_rows(kVectors)>(rows, [&](auto height, Index count) PL_LAMBDA {
      multiply_tiles<decltype(height)::value, kVectors, 0>(tile, count);
    });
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
