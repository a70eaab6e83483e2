// Widening, narrowing and dot products on AVX-512. Instructions beyond the base set are assembly, so that the compiler
// never uses them on its own.
#pragma once

namespace pl::PL_ISA {

constexpr bool kHasQuads = true;
// Whether `add_quads` takes its inputs signed. Otherwise they are unsigned. Weights are always signed.
constexpr bool kSignedQuads = false;
constexpr bool kHasBf16 = true;

// kLanes unsigned bytes, one to a lane.
PL_INLINE Ints widen_bytes(const char* p) { return (Ints)_mm512_cvtepu8_epi32(read_bytes<__m128i>(p)); }

// 2 * kLanes signed bytes, as two 16-bit numbers to a lane.
PL_INLINE Ints widen_to_pairs(const char* p) { return (Ints)_mm512_cvtepi8_epi16(read_bytes<__m256i>(p)); }

// Ties go to even.
PL_INLINE Ints nearest_ints(Vec x) { return (Ints)_mm512_cvtps_epi32(x.v); }

// The lanes of four vectors in order, as signed bytes, saturated.
PL_INLINE Bytes narrow_to_bytes(Ints a, Ints b, Ints c, Ints d) {
  const __m512i bytes =
      _mm512_packs_epi16(_mm512_packs_epi32((__m512i)a, (__m512i)b), _mm512_packs_epi32((__m512i)c, (__m512i)d));
  const __m512i order = _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
  return (Bytes)_mm512_permutexvar_epi32(order, bytes);
}

// `lanes`, with byte `place` of each taken from kLanes bytes at p.
PL_INLINE __m512i with_bytes(__m512i lanes, int place, const char* p) {
  const __m512i own_byte = (__m512i)(Ints{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15} * 0x01010101);
  const __m512i repeated = _mm512_broadcast_i32x4(read_bytes<__m128i>(p));
  return _mm512_mask_shuffle_epi8(lanes, 0x1111111111111111ull << place, repeated, own_byte);
}

// Lane i has byte i of each source, as two unsigned 16-bit numbers or as four bytes.
PL_INLINE Ints interleave_pairs(const char* a, const char* b) {
  return (Ints)with_bytes((__m512i)widen_bytes(a), 2, b);
}
PL_INLINE Ints interleave_quads(const char* a, const char* b, const char* c, const char* d) {
  return (Ints)with_bytes(with_bytes(with_bytes((__m512i)widen_bytes(a), 1, b), 2, c), 3, d);
}

// The lanes of a and then b, from lane `first` on in steps of two.
PL_INLINE Ints every_other(Ints a, Ints b, int first) {
  const Ints order = Ints{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15} * 2 + first;
  return (Ints)_mm512_permutex2var_epi32((__m512i)a, (__m512i)order, (__m512i)b);
}

// Each lane of `sum` gains the products of its two 16-bit numbers, or of its four bytes. Nothing saturates.
PL_INLINE void add_pairs(Ints& sum, Ints inputs, Ints weights) {
  Ints products;
  asm("vpmaddwd %3, %2, %1; vpaddd %1, %0, %0" : "+v"(sum), "=&v"(products) : "v"(inputs), "v"(weights));
}
PL_INLINE void add_quads(Ints& sum, Ints inputs, Ints weights) {
  asm("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(inputs), "v"(weights));
}

// The same for bf16, which only this instruction set multiplies. `sum` holds floats.
PL_INLINE Vec widen_bf16(const char* p) {
  return same_bits<Vec>((Ints)_mm512_cvtepu16_epi32(read_bytes<__m256i>(p)) << 16);
}
PL_INLINE Bytes narrow_to_bf16(Vec a, Vec b) {
  Bytes halves;
  asm("vcvtne2ps2bf16 %1, %2, %0" : "=v"(halves) : "v"(a.v), "v"(b.v));
  return halves;
}
PL_INLINE Ints interleave_bf16(const char* a, const char* b) {
  const Ints order = Ints{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15} * 0x10001 + (32 << 16);
  const __m512i first = _mm512_castsi256_si512(read_bytes<__m256i>(a));
  return (Ints)_mm512_permutex2var_epi16(first, (__m512i)order, _mm512_castsi256_si512(read_bytes<__m256i>(b)));
}
PL_INLINE void add_bf16(Ints& sum, Ints inputs, Ints weights) {
  asm("vdpbf16ps %2, %1, %0" : "+v"(sum) : "v"(inputs), "v"(weights));
}

}  // namespace pl::PL_ISA
