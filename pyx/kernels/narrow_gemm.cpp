// The GEMM on bf16 and int8 dot products, as vector instructions or on AMX tiles. Activations stay float32 in memory:
// a block of rows is narrowed just before use.
//
// Both operands are 32-bit words of 2 or 4 values along k. B is packed a vector of columns at a time, as
// [word][lane]; for int8, each column's scale and starting sum follow the last vector.
#include "conv.h"

#if defined(PL_SANITIZE) && defined(__AVX512BF16__)
#include "software_tiles.h"
#endif

namespace pl::PL_ISA {

#if defined(__AVX512BF16__)
namespace {

constexpr Index kTileRows = 16;
constexpr Index kBlockRows = 2 * kTileRows;
constexpr Index kSumsStride = 2 * kLanes;
constexpr Index kSumsFloats = (kBlockRows + 4) * kSumsStride;

constexpr bool is_int8(int dots) { return dots == kInt8Dots || dots == kInt8Tiles; }
constexpr bool on_tiles(int dots) { return dots == kBf16Tiles || dots == kInt8Tiles; }

Index words_of(int dots, Index k) { return round_up(ceil_div(k, is_int8(dots) ? 4 : 2), on_tiles(dots) ? kLanes : 1); }
Index row_stride(int dots, Index k) { return round_up(words_of(dots, k), kLine) | kLine; }

Index block_rows(int dots, Index k, Index n) {
  const bool weights_stay = words_of(dots, k) * n * 4 <= l2_bytes() / 4;
  const Index words = weights_stay ? 4096 : l2_bytes() / 16;
  return clamp(words / row_stride(dots, k) / kBlockRows, weights_stay ? 1 : 2, 8) * kBlockRows;
}

PL_INLINE Vec load_up_to(const float* p, Index count) { return load(p, first_lanes(clamp(count, 0, kLanes))); }

// Whole vectors of words are written; past `count` they hold zero, or a level that meets a zero weight.
template <bool Int8>
void narrow_row(const float* from, Index count, float factor, float* words) {
  auto convert = [&](Index i, const auto& get) PL_LAMBDA {
    if constexpr (Int8) {
      auto levels = [&](int v) PL_LAMBDA { return _mm512_cvtps_epi32((get(i + v * kLanes) * splat(factor)).v); };
      const __m512i bytes =
          _mm512_packs_epi16(_mm512_packs_epi32(levels(0), levels(1)), _mm512_packs_epi32(levels(2), levels(3)));
      const __m512i order = _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
      // The instruction takes A unsigned, so levels are raised by 128, and the starting sums undo that.
      _mm512_storeu_si512(words + i / 4,
                          _mm512_xor_si512(_mm512_permutexvar_epi32(order, bytes), _mm512_set1_epi8(-128)));
    } else {
      _mm512_storeu_si512(words + i / 2, (__m512i)_mm512_cvtne2ps_pbh(get(i + kLanes).v, get(i).v));
    }
  };
  constexpr Index kStep = (Int8 ? 4 : 2) * kLanes;
  Index i = 0;
  for (; i + kStep <= count; i += kStep) convert(i, [&](Index at) PL_LAMBDA { return load(from + at); });
  if (i < count) convert(i, [&](Index at) PL_LAMBDA { return load_up_to(from + at, count - at); });
}

// A is in `segments` pieces along k, each of words / segments words; only the tile kernel takes more than one.
struct Operands {
  const float* const* a;
  Index first_row, segments, lda, words;
  const float* b;
  const float* upcoming;
  float* sums;
};

template <bool Int8, int Rows, int Vectors>
PL_INLINE void dot_rows(const Operands& o, Index row) {
  __m512 sums[Rows][Vectors] = {};
  const float* a[(Rows + 3) / 4];
  PL_UNROLL
  for (int g = 0; g * 4 < Rows; ++g) a[g] = o.a[0] + (o.first_row + row + 4 * g) * o.lda;
  const Index lda = o.lda, vector_stride = o.words * kLanes;
  const float* upcoming = o.upcoming + (row ? vector_stride : 0);
  for (const float *b = o.b, *end = b + vector_stride; b != end; b += kLanes, upcoming += kLanes) {
    prefetch(upcoming);
    __m512 weights[Vectors];
    PL_UNROLL
    for (int v = 0; v < Vectors; ++v) weights[v] = _mm512_loadu_ps(b + v * vector_stride);
    PL_UNROLL
    for (int r = 0; r < Rows; ++r) {
      const __m512 word = _mm512_set1_ps(a[r / 4][r % 4 * lda]);
      PL_UNROLL
      for (int v = 0; v < Vectors; ++v) {
        if constexpr (Int8) {
          sums[r][v] = (__m512)_mm512_dpbusd_epi32((__m512i)sums[r][v], (__m512i)word, (__m512i)weights[v]);
        } else {
          sums[r][v] = _mm512_dpbf16_ps(sums[r][v], (__m512bh)word, (__m512bh)weights[v]);
        }
      }
    }
    PL_UNROLL
    for (int g = 0; g * 4 < Rows; ++g) {
      ++a[g];
      PL_OPAQUE(a[g]);
    }
  }
  PL_UNROLL
  for (int r = 0; r < Rows; ++r) {
    PL_UNROLL
    for (int v = 0; v < Vectors; ++v) _mm512_storeu_ps(o.sums + (row + r) * kSumsStride + v * kLanes, sums[r][v]);
  }
}

// Each kernel leaves the raw sums of up to kBlockRows rows in `sums`, and may compute rows past the last.
template <bool Int8, int Vectors>
void with_dots(const Operands& o, Index rows) {
  for (Index row = 0; row < rows;) {
    if (rows - row > 8) {
      dot_rows<Int8, 12, Vectors>(o, row);
      row += 12;
    } else if (rows - row > 2) {
      dot_rows<Int8, 8, Vectors>(o, row);
      row += 8;
    } else {
      dot_rows<Int8, 2, Vectors>(o, row);
      row += 2;
    }
  }
}

#define PL_TILE_DOT(c, a, b) \
  if constexpr (Int8) {      \
    _tile_dpbusd(c, a, b);   \
  } else {                   \
    _tile_dpbf16ps(c, a, b); \
  }

// Tiles 0 to 3 are the sums, 4 and 5 are A, 6 and 7 are B.
template <bool Int8, int Vectors>
void with_tiles(const Operands& o, Index rows) {
  const bool lower = rows > kTileRows;
  const Index lda_bytes = o.lda * 4, vector_stride = o.words * kLanes;
  // The tile intrinsics do not tell the compiler that they touch memory.
  asm volatile("" ::: "memory");
  _tile_zero(0);
  _tile_zero(1);
  _tile_zero(2);
  _tile_zero(3);
  const Index segment_words = o.words / o.segments;
  for (Index word = 0, segment = 0, within = 0; word < o.words; word += kLanes, within += kLanes) {
    if (within == segment_words) ++segment, within = 0;
    const float* a = o.a[segment] + o.first_row * o.lda + within;
    _tile_loadd(4, a, lda_bytes);
    _tile_loadd(6, o.b + word * kLanes, 64);
    PL_TILE_DOT(0, 4, 6)
    if (Vectors == 2) {
      _tile_loadd(7, o.b + vector_stride + word * kLanes, 64);
      PL_TILE_DOT(1, 4, 7)
    }
    if (lower) {
      _tile_loadd(5, a + kTileRows * o.lda, lda_bytes);
      PL_TILE_DOT(2, 5, 6)
      if (Vectors == 2) {
        PL_TILE_DOT(3, 5, 7)
      }
    }
    if (o.upcoming == o.b) continue;
    PL_UNROLL
    for (int line = 0; line < kLanes; ++line) prefetch(o.upcoming + (word + line) * kLanes);
  }
  _tile_stored(0, o.sums, kSumsStride * 4);
  if (Vectors == 2) _tile_stored(1, o.sums + kLanes, kSumsStride * 4);
  if (lower) _tile_stored(2, o.sums + kTileRows * kSumsStride, kSumsStride * 4);
  if (lower && Vectors == 2) _tile_stored(3, o.sums + kTileRows * kSumsStride + kLanes, kSumsStride * 4);
  asm volatile("" ::: "memory");
}

void configure_tiles() {
  struct alignas(64) Configuration {
    uint8_t palette = 1, reserved[15] = {};
    uint16_t row_bytes[16] = {64, 64, 64, 64, 64, 64, 64, 64};
    uint8_t rows[16] = {16, 16, 16, 16, 16, 16, 16, 16};
  };
  static constexpr Configuration kConfiguration;
  _tile_loadconfig(&kConfiguration);
}

// Takes raw sums through the epilogue's register part to their place in C.
template <bool Int8, int Vectors>
void store_sums(const Gemm& g, const float* sums, Index row, Index rows, Index column, const float* scales) {
  const Epilogue& epilogue = g.epilogue;
  const Activation activation = epilogue.activation;
  const int kind = register_kind(activation);
  Vec bias[Vectors], scale[Vectors], start[Vectors];
  Mask masks[Vectors];
  PL_UNROLL
  for (int v = 0; v < Vectors; ++v) {
    const Index at = column + v * kLanes;
    masks[v] = first_lanes(min(kLanes, g.n - at));
    bias[v] = epilogue.bias ? load(epilogue.bias + at) : splat(0);
    if (Int8) scale[v] = load(scales + at), start[v] = load(scales + round_up(g.n, kLanes) + at);
  }
  const float* residual = g.residual && !epilogue.residual_last ? g.residual + row * g.ldr + column : nullptr;
  float* c = g.c + row * g.ldc + column;
  for (const Index ldc = g.ldc, ldr = g.ldr; rows > 0; --rows, sums += kSumsStride, c += ldc) {
    Vec values[Vectors];
    PL_UNROLL
    for (int v = 0; v < Vectors; ++v) {
      const Vec sum = load(sums + v * kLanes);
      values[v] =
          Int8 ? fma({_mm512_cvtepi32_ps(_mm512_add_epi32((__m512i)sum.v, (__m512i)start[v].v))}, scale[v], bias[v])
               : sum + bias[v];
      if (residual) values[v] = values[v] + load(residual + v * kLanes, masks[v]);
    }
    if (residual) residual += ldr;
    activate_registers(kind, activation, values);
    PL_UNROLL
    for (int v = 0; v < Vectors; ++v) store(c + v * kLanes, values[v], masks[v]);
  }
}

template <bool Int8>
void narrow_block(const Gemm& g, Range rows, const RowSource* source, float* block, Index lda) {
  constexpr Index kPerWord = Int8 ? 4 : 2, kGatherDepth = 512, kGatherRows = 8;
  if (!source) {
    for (Index r = rows.begin; r < rows.end; ++r)
      narrow_row<Int8>(g.a + r * g.lda, g.k, g.input_factor, block + (r - rows.begin) * lda);
    return;
  }
  for (Index first = rows.begin; first < rows.end; first += kGatherRows) {
    const Index last = min(first + kGatherRows, rows.end);
    for (Index k = 0; k < g.k; k += kGatherDepth) {
      const Index depth = min(kGatherDepth, g.k - k), stride = round_up(depth, kLine) | kLine;
      source->fill(*source, {first, last}, {k, k + depth}, source->block, stride);
      for (Index r = first; r < last; ++r) {
        narrow_row<Int8>(source->block + (r - first) * stride, depth, g.input_factor,
                         block + (r - rows.begin) * lda + k / kPerWord);
      }
    }
  }
}

// Rows [first, first + rows) of C, from narrowed rows of A. `cold` says that the weights may not be in cache.
template <bool Int8>
void multiply_block(const Gemm& g, Operands o, Index first, Index rows, Range columns, bool cold) {
  const bool tiles = on_tiles(g.dots), second_pass = needs_second_pass(g.epilogue, g.residual);
  const float* scales = g.packed_b + o.words * round_up(g.n, kLanes);
  for (Index column = columns.begin; column < columns.end; column += 2 * kLanes) {
    const bool pair = columns.end - column > kLanes;
    o.b = g.packed_b + column * o.words;
    for (o.first_row = 0; o.first_row < rows; o.first_row += kBlockRows) {
      const Index count = min(kBlockRows, rows - o.first_row), turn = o.first_row / kBlockRows,
                  row = first + o.first_row;
      // The first two turns each fetch one of the next two vectors of columns.
      o.upcoming = cold && turn < 2 && o.words * g.n > 16 * 1024 ? o.b + (2 + turn) * kLanes * o.words : o.b;
      (tiles ? (pair ? with_tiles<Int8, 2> : with_tiles<Int8, 1>) : (pair ? with_dots<Int8, 2> : with_dots<Int8, 1>))(
          o, count);
      (pair ? store_sums<Int8, 2> : store_sums<Int8, 1>)(g, o.sums, row, count, column, scales);
      if (!second_pass) continue;
      finish_rows(g.epilogue, g.c + row * g.ldc + column, g.ldc, count, min(2 * kLanes, columns.end - column),
                  g.residual ? g.residual + row * g.ldr + column : nullptr, g.ldr);
    }
  }
}

template <bool Int8>
void multiply(const Gemm& g, Range columns, const RowSource* source) {
  const Index lda = row_stride(g.dots, g.k), row_step = even_step(g.m, block_rows(g.dots, g.k, g.n), kBlockRows);
  float* block = g.scratch + kSumsFloats;
  const Operands o{&block, 0, 1, lda, words_of(g.dots, g.k), nullptr, nullptr, g.scratch};
  if (on_tiles(g.dots)) configure_tiles();
  for (Index first = 0; first < g.m; first += row_step) {
    const Index rows = min(row_step, g.m - first);
    narrow_block<Int8>(g, {first, first + rows}, source, block, lda);
    multiply_block<Int8>(g, o, first, rows, columns, first == 0);
  }
  if (on_tiles(g.dots)) _tile_release();
}

// For kNarrowRows. Each input row is narrowed once, with its padding, and tiles then read a kernel row's taps in place.
struct NarrowRows {
  Index pixel_words, segment_words, row_words;

  explicit NarrowRows(const Conv& conv) {
    pixel_words = conv.in.channels / (is_int8(conv.dots) ? 4 : 2);
    segment_words = words_of(conv.dots, conv.x.kernel * conv.in.channels);
    const Index pixels = max(conv.x.pad + conv.in.width, round_up(conv.out.width, kBlockRows) * conv.x.stride);
    row_words = round_up(pixels * pixel_words + segment_words + kLanes, kLine) | kLine;
  }
};

template <bool Int8>
void convolve_rows(const Conv& conv, const Image& in, const Image& out, const Strip& strip, Range columns,
                   float* scratch) {
  const NarrowRows layout(conv);
  const Index slots = conv.y.kernel, left = conv.x.pad * layout.pixel_words,
              right = left + in.width * layout.pixel_words;
  auto clear = [](float* words, Index count) { std::memset(words, Int8 ? 128 : 0, count * sizeof(float)); };
  auto slot_of = [&](Index row) { return scratch + kSumsFloats + row % slots * layout.row_words; };
  const float* rows[kMaxNarrowKernel];
  const Operands o{rows,    0,       slots,  conv.x.stride * layout.pixel_words, slots * layout.segment_words,
                   nullptr, nullptr, scratch};
  configure_tiles();
  for (Index y = strip.begin, next_row = 0; y < strip.end; ++y) {
    const Index top = y * conv.y.stride;
    for (next_row = max(next_row, top); next_row < top + slots; ++next_row) {
      float* slot = slot_of(next_row);
      const Index input_y = next_row - conv.y.pad;
      const bool inside = input_y >= 0 && input_y < in.height, dense = in.pixel == in.channels;
      clear(slot, inside ? left : right);
      for (Index x = 0; inside && x < (dense ? 1 : in.width); ++x) {
        narrow_row<Int8>(row_of(in, strip.image, input_y) + x * in.pixel, (dense ? in.width : 1) * in.channels,
                         conv.input_factor, slot + left + x * layout.pixel_words);
      }
      clear(slot + right, layout.row_words - right);
    }
    for (Index ky = 0; ky < slots; ++ky) rows[ky] = slot_of(top + ky);
    const Gemm g{out.width,
                 out.channels,
                 0,
                 nullptr,
                 0,
                 conv.weights,
                 row_of(out, strip.image, y),
                 out.pixel,
                 residual_row(conv, strip.image, y),
                 conv.residual.pixel,
                 conv.epilogue,
                 conv.dots,
                 0,
                 nullptr};
    multiply_block<Int8>(g, o, 0, out.width, columns, y == 0);
  }
  _tile_release();
}

// Rows of `source` come in `segments`, each padded to whole words, or whole tiles.
void pack_segments(int dots, const MatrixSource& source, Index segments, float* packed) {
  const Index per_word = is_int8(dots) ? 4 : 2, segment_taps = source.taps / segments;
  const Index segment_words = words_of(dots, segment_taps * source.depth), words = segments * segment_words;
  const Index padded_n = round_up(source.n, kLanes);
  std::memset(packed, 0, words * padded_n * sizeof(float));
  float* scales = packed + words * padded_n;
  for (Index column = 0; column < source.n; column += kLanes) {
    const Index lanes = min(kLanes, source.n - column);
    const Vec scale = source.column_scale ? load_up_to(source.column_scale + column, lanes) : splat(1);
    __m512i total = _mm512_setzero_si512();
    for (Index tap = 0; tap < source.taps; ++tap) {
      Index row = tap / segment_taps * segment_words * per_word + tap % segment_taps * source.depth;
      for (Index d = 0; d < source.depth; ++d, ++row) {
        float values[kLanes] = {};
        const float* from = source.data + column * source.n_stride + tap * source.tap_stride + d * source.depth_stride;
        for (Index lane = 0; lane < lanes; ++lane) values[lane] = from[lane * source.n_stride];
        __m512i bits;
        if (is_int8(dots)) {
          bits = _mm512_cvtps_epi32(load(values).v);
          total = _mm512_add_epi32(total, bits);
          bits = _mm512_slli_epi32(_mm512_and_si512(bits, _mm512_set1_epi32(255)), row % 4 * 8);
        } else {
          bits = _mm512_slli_epi32(_mm512_cvtepu16_epi32((__m256i)_mm512_cvtneps_pbh((load(values) * scale).v)),
                                   row % 2 * 16);
        }
        float* word = packed + column * words + (is_int8(dots) ? row / 4 : row / 2) * kLanes;
        _mm512_storeu_si512(word, _mm512_or_si512(_mm512_loadu_si512(word), bits));
      }
    }
    store(scales + column, scale);
    _mm512_storeu_si512(scales + padded_n + column, _mm512_mullo_epi32(total, _mm512_set1_epi32(-128)));
  }
}

}  // namespace

int choose_dots(int offered, Index k, Index n) {
  // Narrowing a row has to be paid for by the products that it takes part in, and int8 sums must not overflow.
  const Index least_depth = on_tiles(offered) || is_int8(offered) ? 24 : 48;
  return k >= least_depth && n >= 12 && k * n >= 1024 && (!is_int8(offered) || k < 65536) ? offered : kFloatDots;
}

Index narrow_packed_size(int dots, Index k, Index n) { return (words_of(dots, k) + 2) * round_up(n, kLanes); }

Index narrow_scratch(int dots, Index k, Index n) {
  return dots == kFloatDots ? 0 : kSumsFloats + (block_rows(dots, k, n) + 4) * row_stride(dots, k);
}

void pack_narrow(int dots, const MatrixSource& source, float* packed) { pack_segments(dots, source, 1, packed); }

Index narrow_rows_scratch(const Conv& conv) { return kSumsFloats + conv.y.kernel * NarrowRows(conv).row_words; }

Index narrow_rows_packed_size(const Conv& conv) {
  return (conv.y.kernel * NarrowRows(conv).segment_words + 2) * round_up(conv.out.channels, kLanes);
}

void pack_narrow_rows(const Conv& conv, const MatrixSource& source, float* packed) {
  pack_segments(conv.dots, source, conv.y.kernel, packed);
}

void narrow_rows(const Conv& conv, const Image& in, const Image& out, const Strip& strip, float* scratch) {
  const Panels panels(out.channels);
  const Range range = share(panels.count, strip.part, strip.parts);
  const Range columns{panels.begin(range.begin), panels.begin(range.end)};
  (is_int8(conv.dots) ? convolve_rows<true> : convolve_rows<false>)(conv, in, out, strip, columns, scratch);
}

void narrow_gemm(const Gemm& g, Range columns, const RowSource* source) {
  (is_int8(g.dots) ? multiply<true> : multiply<false>)(g, columns, source);
}

#else

// This instruction set has no such products, so choose_dots keeps every caller from the rest.
int choose_dots(int, Index, Index) { return kFloatDots; }
Index narrow_packed_size(int, Index, Index) { return 0; }
Index narrow_scratch(int, Index, Index) { return 0; }
void pack_narrow(int, const MatrixSource&, float*) {}
void narrow_gemm(const Gemm&, Range, const RowSource*) {}
Index narrow_rows_scratch(const Conv&) { return 0; }
Index narrow_rows_packed_size(const Conv&) { return 0; }
void pack_narrow_rows(const Conv&, const MatrixSource&, float*) {}
void narrow_rows(const Conv&, const Image&, const Image&, const Strip&, float*) {}

#endif

}  // namespace pl::PL_ISA
