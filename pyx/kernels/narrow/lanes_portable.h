// Widening, narrowing and dot products on any other CPU. lanes_avx512.h says what each function means.
#pragma once

namespace pl::PL_ISA {

constexpr bool kHasQuads = false;
constexpr bool kSignedQuads = false;
constexpr bool kHasBf16 = false;

PL_INLINE Ints widen_bytes(const char* p) { return Ints{uint8_t(p[0]), uint8_t(p[1]), uint8_t(p[2]), uint8_t(p[3])}; }

PL_INLINE Ints widen_to_pairs(const char* p) {
  typedef int8_t Narrow __attribute__((vector_size(kVectorBytes / 2)));
  typedef int16_t Wide __attribute__((vector_size(kVectorBytes)));
  return (Ints) __builtin_convertvector(read_bytes<Narrow>(p), Wide);
}

// What does not fit is brought within range first, since converting it is undefined. NaN becomes the least.
PL_INLINE Ints nearest_ints(Vec x) {
  constexpr float kLimit = 1 << 30;
  return __builtin_convertvector(round(min(max(x, splat(-kLimit)), splat(kLimit))).v, Ints);
}

PL_INLINE Bytes narrow_to_bytes(Ints a, Ints b, Ints c, Ints d) {
  const Ints vectors[] = {a, b, c, d};
  Bytes bytes{};
  for (int i = 0; i < kVectorBytes; ++i) bytes[i] = uint8_t(clamp(vectors[i / kLanes][i % kLanes], INT8_MIN, INT8_MAX));
  return bytes;
}

PL_INLINE Ints interleave_pairs(const char* a, const char* b) { return widen_bytes(a) | widen_bytes(b) << 16; }

PL_INLINE void add_pairs(Ints& sum, Ints inputs, Ints weights) {
  auto firsts = [](Ints pairs) PL_LAMBDA { return (Ints)((Words)pairs << 16) >> 16; };
  sum += firsts(inputs) * firsts(weights) + (inputs >> 16) * (weights >> 16);
}

// Declared for the templates that name them. Nothing here uses those.
Ints interleave_quads(const char* a, const char* b, const char* c, const char* d);
void add_quads(Ints& sum, Ints inputs, Ints weights);

}  // namespace pl::PL_ISA
