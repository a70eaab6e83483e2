// The ways to multiply narrow values, each as a few functions that the tiles are written over.
//
// A word is kDepth neighbouring values along the axis that is summed over. A vector holds a word of weights for each of
// kLanes output channels. It meets one word of the input (dense), or a word for each channel (depthwise), in kSteps
// instructions.
#pragma once

#include "narrow.h"

namespace pl::PL_ISA {

// The three whose inputs are narrow too.
struct WholeWords {
  static constexpr int kSteps = 1, kInputBytes = 4, kWeightBytes = 4;
  static PL_INLINE Ints input(const char* word, int) { return same_bits<Ints>(splat(read_bytes<float>(word))); }
  static PL_INLINE Ints weights(const char* vector, int) { return read_bytes<Ints>(vector); }
};

struct Int8Quads : WholeWords {
  static constexpr int kDepth = 4, kItemBytes = 1;
  static constexpr uint32_t kFlip = kSignedQuads ? 0x80808080 : 0, kZero = 0x80808080 ^ kFlip;
  static PL_INLINE Ints interleave(const char* const* rows, Index at) {
    return interleave_quads(rows[0] + at, rows[1] + at, rows[2] + at, rows[3] + at) ^ int32_t(kFlip);
  }
  static PL_INLINE void add(Ints& sum, Ints inputs, Ints weights) { add_quads(sum, inputs, weights); }
};

// Weights stay a byte each in memory.
struct Int8Pairs : WholeWords {
  static constexpr int kDepth = 2, kItemBytes = 1, kWeightBytes = 2;
  static constexpr uint32_t kZero = 0x00800080;
  static PL_INLINE Ints weights(const char* vector, int) { return widen_to_pairs(vector); }
  static PL_INLINE Ints interleave(const char* const* rows, Index at) {
    return interleave_pairs(rows[0] + at, rows[1] + at);
  }
  static PL_INLINE void add(Ints& sum, Ints inputs, Ints weights) { add_pairs(sum, inputs, weights); }
};

#if defined(__AVX512F__)
struct Bf16Pairs : WholeWords {
  static constexpr int kDepth = 2, kItemBytes = 2;
  static constexpr uint32_t kZero = 0;
  static PL_INLINE Ints interleave(const char* const* rows, Index at) {
    return interleave_bf16(rows[0] + at, rows[1] + at);
  }
  static PL_INLINE void add(Ints& sum, Ints inputs, Ints weights) { add_bf16(sum, inputs, weights); }
};
#endif

// Float32 arithmetic on weights that are widened as they are read.
template <int Depth>
struct FloatInputs {
  static constexpr int kDepth = Depth, kSteps = Depth, kInputBytes = 4 * Depth, kWeightBytes = 4;
  static PL_INLINE Ints input(const char* word, int step) { return WholeWords::input(word + 4 * step, 0); }
  static PL_INLINE void add(Ints& sum, Ints inputs, Ints weights) {
    Vec total = same_bits<Vec>(sum);
    accumulate(total, same_bits<Vec>(inputs), same_bits<Vec>(weights));
    sum = same_bits<Ints>(total);
  }
};

struct Bf16Weights : FloatInputs<2> {
  static PL_INLINE Ints weights(const char* vector, int step) {
    const Words pairs = read_bytes<Words>(vector);
    return (Ints)(step == 0 ? pairs << 16 : pairs & 0xffff0000);
  }
};

struct Int8Weights : FloatInputs<4> {
  static PL_INLINE Ints weights(const char* vector, int step) {
    return same_bits<Ints>(to_floats((Ints)(read_bytes<Words>(vector) << (24 - 8 * step)) >> 24));
  }
};

// Two words of the input at once, each for every other lane. A channel then takes two lanes, so that channels which
// would fill half of their last vector fill whole ones.
template <class Dot>
struct TwoWords : Dot {
  static constexpr int kInputBytes = 8;
  static PL_INLINE Ints input(const char* words, int) {
    typedef int64_t Longs __attribute__((vector_size(kVectorBytes)));
    return (Ints)(Longs{} + read_bytes<int64_t>(words));
  }
};

// Calls body(dot) with the vector instructions that go with `dots`, whose inputs are narrow.
template <class Body>
PL_INLINE void with_narrow_inputs(int dots, const Body& body) {
#if defined(__AVX512F__)
  if (!is_int8(dots)) return body(Bf16Pairs{});
#endif
  if constexpr (kHasQuads) {
    if (dots != kInt8Pairs) return body(Int8Quads{});
  }
  body(Int8Pairs{});
}

}  // namespace pl::PL_ISA
