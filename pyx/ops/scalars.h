// Single numbers, and how each data type holds them.
#pragma once

#include <limits>

#include "../engine/value.h"

namespace pl {

constexpr Index kLargestItem = 16;

// As C converts, except that a float which an integer cannot hold gives what x86 gives, on every CPU.
template <class To, class From>
To converted(From number) {
  if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To> && !std::is_same_v<To, bool>) {
    using Wide = std::conditional_t<sizeof(To) == 8, int64_t, int32_t>;
    constexpr Wide kLeast = std::numeric_limits<Wide>::min();
    return To(Wide(std::fabs(number) < -From(kLeast) ? number : From(kLeast)));
  } else {
    return To(number);
  }
}

inline uint16_t double_to_half(double number) {
  constexpr int kInfinity = 0x7c00, kNan = 0x7e00, kFractionBits = 10, kLeastExponent = -14;
  constexpr double kRoundsToInfinity = 65520;
  const double magnitude = std::fabs(number);
  const int sign = std::signbit(number) << 15;
  if (!(magnitude < kRoundsToInfinity)) return uint16_t(sign | (std::isnan(number) ? kNan : kInfinity));
  const int exponent = std::max(std::ilogb(magnitude), kLeastExponent);
  const int fraction = int(std::nearbyint(std::ldexp(magnitude, kFractionBits - exponent)));
  return uint16_t(sign | (((exponent - kLeastExponent) << kFractionBits) + fraction));
}

// NumPy's type for two others. Unlike `promoted`, it widens a float until it can hold the integer.
inline int promoted_as_numpy(int a, int b) {
  if (a > b) return promoted_as_numpy(b, a);
  if (!is_integer(a) || is_integer(b)) return promoted(a, b);
  return promoted(item_size_of(a) == 1 ? kFloat16 : item_size_of(a) == 2 ? kFloat32 : kFloat64, b);
}

// A number of any type. A whole one keeps all its digits.
struct Scalar {
  bool is_whole = false;
  int64_t whole = 0;
  double real = 0, imaginary = 0;

  void set_whole(int64_t number) { is_whole = true, whole = number, real = double(number), imaginary = 0; }
  void set_real(double number) { is_whole = false, real = number, imaginary = 0; }

  // The first item of a tensor.
  void read(const Value& tensor) {
    visit_item(tensor.dtype, tensor.data, [&](auto item) {
      std::is_integral_v<decltype(item)> ? set_whole(converted<int64_t>(item)) : set_real(double(item));
    });
    if (!is_complex(tensor.dtype)) return;
    imaginary = visit_item(tensor.dtype, tensor.data + tensor.item_size / 2, [](auto part) { return double(part); });
  }

  int write(int dtype, char* item) const {
    auto put = [&](auto... parts) {
      ((std::memcpy(item, &parts, sizeof parts), item += sizeof parts), ...);
      return 0;
    };
    switch (dtype) {
      case kBool: return put(uint8_t(real != 0 || imaginary != 0));
      case kFloat16: return put(double_to_half(real));
      case kFloat32: return put(is_whole ? float(whole) : float(real));
      case kFloat64: return put(real);
      case kComplex64: return put(float(real), float(imaginary));
      case kComplex128: return put(real, imaginary);
    }
    const Index size = item_size_of(dtype);
    const uint64_t largest = ~uint64_t(0) >> (64 - 8 * size + (dtype <= kInt64));
    uint64_t bits = is_whole ? whole : converted<int64_t>(real);
    if (!is_whole && real == double(largest) + 1) {
      // A float attribute holds the largest integer as the power of two just above it.
      bits = largest;
    } else if (!is_whole && !std::isfinite(real)) {
      bits = size == 8 ? bits : converted<int32_t>(real);
    } else if (!is_whole && std::fabs(real) > 0x1p63) {
      return fail("{} is too large for {}", real, name_of(dtype));
    }
    if (size == 1) return put(uint8_t(bits));
    return size == 2 ? put(uint16_t(bits)) : size == 4 ? put(uint32_t(bits)) : put(bits);
  }
};

// Calls visit(size) with a size in bytes that is a constant, if it is that of a common item, so that memcpy is inlined.
template <class Visit>
void with_size(Index bytes, const Visit& visit) {
  switch (bytes) {
    case 1: return visit(std::integral_constant<Index, 1>());
    case 4: return visit(std::integral_constant<Index, 4>());
    case 8: return visit(std::integral_constant<Index, 8>());
    default: return visit(bytes);
  }
}

inline void fill_items(char* out, Index count, const char* item, Index item_size) {
  const Index bytes = count * item_size;
  if (std::count(item, item + item_size, item[0]) == item_size) return void(std::memset(out, item[0], bytes));
  // What has been written is the source of the rest, in stretches that stay in the cache.
  constexpr Index kLongestStretch = 8192;
  std::memcpy(out, item, std::min(item_size, bytes));
  for (Index done = item_size; done < bytes;) {
    const Index stretch = std::min({done, bytes - done, kLongestStretch});
    std::memcpy(out + done, out, stretch);
    done += stretch;
  }
}

// An item of a tensor of integers.
inline Index index_at(const Value& index, Index at) {
  if (index.dtype == kInt64) return bounded(reinterpret_cast<const int64_t*>(index.data)[at]);
  return index.dtype == kInt32 ? reinterpret_cast<const int32_t*>(index.data)[at] : index.whole(at);
}

}  // namespace pl
