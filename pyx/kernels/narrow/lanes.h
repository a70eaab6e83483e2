// A vector's bits as integers. What works lane by lane uses the compiler's vector operators; what changes the width of
// a lane is written for each instruction set, and lanes_avx512.h says what each of those functions means.
#pragma once

#include "../vector_math.h"

namespace pl::PL_ISA {

constexpr Index kVectorBytes = 4 * kLanes;

typedef int32_t Ints __attribute__((vector_size(kVectorBytes)));
typedef uint32_t Words __attribute__((vector_size(kVectorBytes)));
typedef uint8_t Bytes __attribute__((vector_size(kVectorBytes)));

template <class To, class From>
PL_INLINE To same_bits(const From& from) {
  static_assert(sizeof(To) == sizeof(From));
  return __builtin_bit_cast(To, from);
}

template <class Type>
PL_INLINE Type read_bytes(const char* from) {
  Type value;
  std::memcpy(&value, from, sizeof(value));
  return value;
}

template <class Type>
PL_INLINE void write_bytes(char* to, const Type& value) {
  std::memcpy(to, &value, sizeof(value));
}

}  // namespace pl::PL_ISA

#if defined(PL_ARM)
#include "lanes_neon.h"
#elif !defined(PL_X86)
#include "lanes_portable.h"
#elif defined(__AVX512F__)
#include "lanes_avx512.h"
#elif defined(__AVX2__)
#include "lanes_avx2.h"
#else
#include "lanes_sse2.h"
#endif

namespace pl::PL_ISA {

PL_INLINE Vec to_floats(Ints x) { return {__builtin_convertvector(x, decltype(Vec::v))}; }

// To the nearest bf16, ties to even, in the low half of each lane. Bits is uint32_t or Words.
template <class Bits>
PL_INLINE Bits rounded_to_bf16(Bits bits) {
  const Bits rounded = (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
  // Rounding could carry a NaN over into a number.
  return (bits & 0x7fffffff) > 0x7f800000 ? bits >> 16 | 0x40 : rounded;
}

// Writes `count` bytes, which is a multiple of 4 and at most Most.
template <int Most>
PL_INLINE void write_some(char* to, const char* from, Index count) {
  if (count == Most) return void(std::memcpy(to, from, Most));
  PL_UNROLL
  for (int piece = Most / 2; piece >= 4; piece /= 2) {
    if (!(count & piece)) continue;
    std::memcpy(to, from, piece);
    to += piece, from += piece;
  }
}

}  // namespace pl::PL_ISA
