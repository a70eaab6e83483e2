// Widening, narrowing and dot products on AVX2 and AVX-VNNI. lanes_avx512.h says what each function means.
#pragma once

namespace pl::PL_ISA {

constexpr bool kHasQuads = true;
constexpr bool kSignedQuads = false;
constexpr bool kHasBf16 = false;

PL_INLINE __m128i eight_bytes(const char* p) { return _mm_loadl_epi64(reinterpret_cast<const __m128i*>(p)); }

PL_INLINE Ints widen_bytes(const char* p) { return (Ints)_mm256_cvtepu8_epi32(eight_bytes(p)); }
PL_INLINE Ints widen_to_pairs(const char* p) { return (Ints)_mm256_cvtepi8_epi16(read_bytes<__m128i>(p)); }
PL_INLINE Ints nearest_ints(Vec x) { return (Ints)_mm256_cvtps_epi32(x.v); }

PL_INLINE Bytes narrow_to_bytes(Ints a, Ints b, Ints c, Ints d) {
  const __m256i bytes =
      _mm256_packs_epi16(_mm256_packs_epi32((__m256i)a, (__m256i)b), _mm256_packs_epi32((__m256i)c, (__m256i)d));
  return (Bytes)_mm256_permutevar8x32_epi32(bytes, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
}

PL_INLINE Ints interleave_pairs(const char* a, const char* b) {
  return (Ints)_mm256_cvtepu8_epi16(_mm_unpacklo_epi8(eight_bytes(a), eight_bytes(b)));
}

PL_INLINE Ints interleave_quads(const char* a, const char* b, const char* c, const char* d) {
  const __m128i upper = _mm_unpacklo_epi8(eight_bytes(a), eight_bytes(b));
  const __m128i lower = _mm_unpacklo_epi8(eight_bytes(c), eight_bytes(d));
  return (Ints)_mm256_set_m128i(_mm_unpackhi_epi16(upper, lower), _mm_unpacklo_epi16(upper, lower));
}

// vpmaddubsw would take four bytes at once, but its sums saturate. As in `accumulate`, assembly keeps GCC from
// spilling.
PL_INLINE void add_pairs(Ints& sum, Ints inputs, Ints weights) {
  Ints products;
  asm volatile("vpmaddwd %3, %2, %1; vpaddd %1, %0, %0" : "+x"(sum), "=&x"(products) : "x"(inputs), "xm"(weights));
}

PL_INLINE void add_quads(Ints& sum, Ints inputs, Ints weights) {
#if defined(PL_SANITIZE)
  // The sanitized build stands in for the instruction, so that any AVX2 CPU tests the kernels around it.
  for (int shift = 0; shift < 32; shift += 8)
    sum += (inputs >> shift & 255) * ((Ints)((Words)weights << (24 - shift)) >> 24);
#else
  asm volatile("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum) : "x"(inputs), "xm"(weights));
#endif
}

}  // namespace pl::PL_ISA
