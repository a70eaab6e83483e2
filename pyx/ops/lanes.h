// A weighted sum of pixels that each hold LANES channels, in a form that compilers keep in vector registers.
#pragma once

#include <cstddef>
#include <utility>

namespace pl {

constexpr int LANES = 16;

template <class T, std::size_t... Lane>
inline void add_weighted(T (&sums)[LANES], const T* pixel, T weight, std::index_sequence<Lane...>) {
  ((sums[Lane] += weight * pixel[Lane]), ...);
}

template <class T>
void weigh_lanes(const T* pixels, std::ptrdiff_t row_step, const T* row_weights, std::ptrdiff_t rows,
                 const T* column_weights, std::ptrdiff_t columns, T* out) {
  T sums[LANES] = {};
  for (std::ptrdiff_t row = 0; row < rows; ++row) {
    for (std::ptrdiff_t column = 0; column < columns; ++column) {
      add_weighted(sums, pixels + row * row_step + column * LANES, row_weights[row] * column_weights[column],
                         std::make_index_sequence<LANES>());
    }
  }
  for (int lane = 0; lane < LANES; ++lane) out[lane] = sums[lane];
}

}  // namespace pl
