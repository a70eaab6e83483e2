// AMX's tile instructions as plain loads and stores, for the sanitized build. A sanitizer cannot see what the real
// ones touch, and these also run on any CPU with AVX-512 BF16. Every tile is 16 rows of 64 bytes.
#pragma once

#include <immintrin.h>

namespace software_tiles {

constexpr int kRows = 16;
static thread_local __m512i tiles[8][kRows];
static thread_local bool configured = false;

// The real instructions fault on a thread whose tiles are not configured.
static __m512i* rows_of(int tile) {
  if (!configured) __builtin_trap();
  return tiles[tile];
}

static void zero(int tile) {
  for (int row = 0; row < kRows; ++row) rows_of(tile)[row] = _mm512_setzero_si512();
}

static void load(int tile, const void* base, long stride) {
  for (int row = 0; row < kRows; ++row)
    __builtin_memcpy(rows_of(tile) + row, static_cast<const char*>(base) + row * stride, 64);
}

static void store(int tile, void* base, long stride) {
  for (int row = 0; row < kRows; ++row)
    __builtin_memcpy(static_cast<char*>(base) + row * stride, rows_of(tile) + row, 64);
}

template <bool Int8>
static void multiply(int sums, int a, int b) {
  const __m512i* weights = rows_of(b);
  for (int row = 0; row < kRows; ++row) {
    __m512i sum = rows_of(sums)[row];
    const __m512i words = rows_of(a)[row];
    for (int k = 0; k < kRows; ++k) {
      const __m512i word = _mm512_permutexvar_epi32(_mm512_set1_epi32(k), words);
      sum = Int8 ? _mm512_dpbusd_epi32(sum, word, weights[k])
                 : (__m512i)_mm512_dpbf16_ps((__m512)sum, (__m512bh)word, (__m512bh)weights[k]);
    }
    rows_of(sums)[row] = sum;
  }
}

}  // namespace software_tiles

#undef _tile_zero
#undef _tile_loadd
#undef _tile_stored
#undef _tile_dpbusd
#undef _tile_dpbf16ps
#undef _tile_loadconfig
#undef _tile_release
#define _tile_zero software_tiles::zero
#define _tile_loadd software_tiles::load
#define _tile_stored software_tiles::store
#define _tile_dpbusd software_tiles::multiply<true>
#define _tile_dpbf16ps software_tiles::multiply<false>
#define _tile_loadconfig(configuration) (software_tiles::configured = (configuration)->palette == 1)
#define _tile_release() (software_tiles::configured = false)
