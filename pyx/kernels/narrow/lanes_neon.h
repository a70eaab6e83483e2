// Widening, narrowing and dot products on NEON. lanes_avx512.h says what each function means.
#pragma once

namespace pl::PL_ISA {

constexpr bool kHasQuads = true;
constexpr bool kSignedQuads = true;
constexpr bool kHasBf16 = false;

PL_INLINE uint8x8_t four_bytes(const char* p) { return vreinterpret_u8_u32(vdup_n_u32(read_bytes<uint32_t>(p))); }

PL_INLINE Ints widen_bytes(const char* p) { return (Ints)vmovl_u16(vget_low_u16(vmovl_u8(four_bytes(p)))); }
PL_INLINE Ints widen_to_pairs(const char* p) { return (Ints)vmovl_s8(read_bytes<int8x8_t>(p)); }
PL_INLINE Ints nearest_ints(Vec x) { return (Ints)vcvtnq_s32_f32(x.v); }

PL_INLINE Bytes narrow_to_bytes(Ints a, Ints b, Ints c, Ints d) {
  const int16x8_t first = vqmovn_high_s32(vqmovn_s32((int32x4_t)a), (int32x4_t)b);
  const int16x8_t second = vqmovn_high_s32(vqmovn_s32((int32x4_t)c), (int32x4_t)d);
  return (Bytes)vqmovn_high_s16(vqmovn_s16(first), second);
}

PL_INLINE Ints interleave_pairs(const char* a, const char* b) {
  return (Ints)vmovl_u8(vzip1_u8(four_bytes(a), four_bytes(b)));
}

PL_INLINE Ints interleave_quads(const char* a, const char* b, const char* c, const char* d) {
  const uint16x4_t upper = vreinterpret_u16_u8(vzip1_u8(four_bytes(a), four_bytes(b)));
  const uint16x4_t lower = vreinterpret_u16_u8(vzip1_u8(four_bytes(c), four_bytes(d)));
  return (Ints)vcombine_u16(vzip1_u16(upper, lower), vzip2_u16(upper, lower));
}

PL_INLINE void add_pairs(Ints& sum, Ints inputs, Ints weights) {
  // The first numbers of the pairs, then the second. A tile does this once for each operand.
  auto sorted = [](Ints pairs)
                    PL_LAMBDA { return vcombine_s16(vmovn_s32((int32x4_t)pairs), vshrn_n_s32((int32x4_t)pairs, 16)); };
  const int16x8_t a = sorted(inputs), b = sorted(weights);
  sum = (Ints)vmlal_high_s16(vmlal_s16((int32x4_t)sum, vget_low_s16(a), vget_low_s16(b)), a, b);
}

// Only the assembler is told of an extension, so the compiler never uses it on its own.
#define PL_WITH_DOT_PRODUCT ".arch_extension dotprod\n\t"
#define PL_WITH_FP16 ".arch_extension fp16\n\t"

PL_INLINE void add_quads(Ints& sum, Ints inputs, Ints weights) {
  asm(PL_WITH_DOT_PRODUCT "sdot %0.4s, %1.16b, %2.16b" : "+w"(sum) : "w"(inputs), "w"(weights));
}

// To the nearest fp16, which every ARM CPU can do: two vectors in one, or in the low half of each lane.
PL_INLINE Bytes narrow_to_fp16(Vec a, Vec b) { return (Bytes)vcvt_high_f16_f32(vcvt_f16_f32(a.v), b.v); }
PL_INLINE Words rounded_to_fp16(Vec x) { return (Words)vmovl_u16((uint16x4_t)vcvt_f16_f32(x.v)); }

}  // namespace pl::PL_ISA
