// Widening, narrowing and dot products on SSE2. lanes_avx512.h says what each function means.
#pragma once

namespace pl::PL_ISA {

constexpr bool kHasQuads = false;
constexpr bool kSignedQuads = false;
constexpr bool kHasBf16 = false;

PL_INLINE Ints widen_bytes(const char* p) {
  const __m128i zero = _mm_setzero_si128();
  return (Ints)_mm_unpacklo_epi16(_mm_unpacklo_epi8(_mm_cvtsi32_si128(read_bytes<int32_t>(p)), zero), zero);
}

PL_INLINE Ints widen_to_pairs(const char* p) {
  const __m128i bytes = _mm_cvtsi64_si128(read_bytes<int64_t>(p));
  return (Ints)_mm_srai_epi16(_mm_unpacklo_epi8(bytes, bytes), 8);
}

PL_INLINE Ints nearest_ints(Vec x) { return (Ints)_mm_cvtps_epi32(x.v); }

PL_INLINE Bytes narrow_to_bytes(Ints a, Ints b, Ints c, Ints d) {
  return (Bytes)_mm_packs_epi16(_mm_packs_epi32((__m128i)a, (__m128i)b), _mm_packs_epi32((__m128i)c, (__m128i)d));
}

PL_INLINE Ints interleave_pairs(const char* a, const char* b) {
  const __m128i bytes =
      _mm_unpacklo_epi8(_mm_cvtsi32_si128(read_bytes<int32_t>(a)), _mm_cvtsi32_si128(read_bytes<int32_t>(b)));
  return (Ints)_mm_unpacklo_epi8(bytes, _mm_setzero_si128());
}

PL_INLINE void add_pairs(Ints& sum, Ints inputs, Ints weights) {
  sum += (Ints)_mm_madd_epi16((__m128i)inputs, (__m128i)weights);
}

// Declared for the templates that name them. Nothing here uses those.
Ints interleave_quads(const char* a, const char* b, const char* c, const char* d);
void add_quads(Ints& sum, Ints inputs, Ints weights);

}  // namespace pl::PL_ISA
