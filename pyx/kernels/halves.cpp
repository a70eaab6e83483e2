// Between float32 and IEEE half, for the tensors that go to a GPU at low precision.
#include "narrow/lanes.h"

namespace pl::PL_ISA {
namespace {

typedef uint16_t Halves __attribute__((vector_size(2 * kLanes)));

constexpr float kLargestHalf = 65504, kLeastNormalHalf = 0x1p-14f, kLeastHalf = 0x1p-24f;
constexpr int kDroppedBits = 13;
constexpr uint32_t kExponentShift = (127 - 15) << 23, kHalfInfinity = 0x7c00, kHalfNan = 0x7e00;

PL_INLINE Halves to_halves(Vec x) {
  const Words sign = same_bits<Words>(x) >> 16 & 0x8000;
  const Vec magnitude = min(splat(kLargestHalf), abs(x));
  const Words bits = same_bits<Words>(magnitude);
  const Words normal = (bits - kExponentShift + 0xfff + (bits >> kDroppedBits & 1)) >> kDroppedBits;
  const Words denormal = (Words)nearest_ints(magnitude * splat(1 / kLeastHalf));
  const Words number = magnitude.v < kLeastNormalHalf ? denormal : normal;
  return __builtin_convertvector(sign | (x.v == x.v ? number : kHalfNan), Halves);
}

PL_INLINE Vec from_halves(Halves x) {
  const Words bits = __builtin_convertvector(x, Words), magnitude = bits & 0x7fff;
  const Words normal = (magnitude << kDroppedBits) + kExponentShift;
  const Words denormal = same_bits<Words>(to_floats((Ints)magnitude) * splat(kLeastHalf));
  const Words number = magnitude < 0x400 ? denormal : normal;
  return same_bits<Vec>((bits & 0x8000) << 16 | (magnitude >= kHalfInfinity ? normal + kExponentShift : number));
}

}  // namespace

// It saturates. A mask of -1e9 must not become infinite, or 0 times it would be NaN.
void floats_to_halves(const float* from, uint16_t* to, Index count) {
  each_vector(count, [&](Index i, auto access) PL_LAMBDA {
    const Halves halves = to_halves(access.get(from + i));
    count - i >= kLanes ? std::memcpy(to + i, &halves, sizeof(halves)) : std::memcpy(to + i, &halves, 2 * (count - i));
  });
}

void halves_to_floats(const uint16_t* from, float* to, Index count) {
  each_vector(count, [&](Index i, auto access) PL_LAMBDA {
    Halves halves{};
    count - i >= kLanes ? std::memcpy(&halves, from + i, sizeof(halves))
                        : std::memcpy(&halves, from + i, 2 * (count - i));
    access.put(to + i, from_halves(halves));
  });
}

}  // namespace pl::PL_ISA
