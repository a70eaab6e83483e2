// The data types that compiled code can hold.
#pragma once

#include <cmath>
#include <cstring>

#include "../kernels/api.h"

namespace pl {

enum DType {
  kUnknownDType = -1,
  kBool,
  kInt8,
  kInt16,
  kInt32,
  kInt64,
  kUint8,
  kUint16,
  kUint32,
  kUint64,
  kFloat16,
  kFloat32,
  kFloat64,
  kComplex64,
  kComplex128,
  kDTypeCount,
};

struct DTypeFacts {
  const char* name;  // NumPy's
  Index item_size;
};

constexpr DTypeFacts kDTypes[kDTypeCount] = {
    {"bool", 1},   {"int8", 1},   {"int16", 2},   {"int32", 4},   {"int64", 8},   {"uint8", 1},     {"uint16", 2},
    {"uint32", 4}, {"uint64", 8}, {"float16", 2}, {"float32", 4}, {"float64", 8}, {"complex64", 8}, {"complex128", 16},
};

inline const char* name_of(int dtype) { return dtype == kUnknownDType ? "?" : kDTypes[dtype].name; }
inline Index item_size_of(int dtype) { return dtype == kUnknownDType ? 1 : kDTypes[dtype].item_size; }
inline bool is_integer(int dtype) { return kInt8 <= dtype && dtype <= kUint64; }
inline bool is_floating(int dtype) { return kFloat16 <= dtype && dtype <= kFloat64; }
inline bool is_complex(int dtype) { return dtype >= kComplex64; }

// The type of arithmetic on two others: NumPy's, except that as in Paddle a float with an integer stays that float.
inline int promoted(int a, int b) {
  if (a > b) return promoted(b, a);
  if (a == kFloat64 && b == kComplex64) return kComplex128;
  const bool mixes_signs = kInt8 <= a && a <= kInt64 && kUint8 <= b && b <= kUint64;
  if (!mixes_signs) return b;
  const int wide_enough = b - kUint8 + kInt16;
  return b == kUint64 ? kFloat64 : a > wide_enough ? a : wide_enough;
}

inline double half_to_double(uint16_t bits) {
  const int exponent = bits >> 10 & 31, fraction = bits & 1023;
  const double finite = exponent ? std::ldexp(1024 + fraction, exponent - 25) : std::ldexp(fraction, -24);
  const double magnitude = exponent < 31 ? finite : fraction ? NAN : INFINITY;
  return bits >> 15 ? -magnitude : magnitude;
}

// Calls visit(item) with one item of a tensor in its own C++ type. A complex item gives its real part.
template <class Visit>
auto visit_item(int dtype, const char* item, const Visit& visit) {
  auto as = [&](auto number) {
    std::memcpy(&number, item, sizeof number);
    return number;
  };
  switch (dtype) {
    case kBool: return visit(as(uint8_t{}) != 0);
    case kInt8: return visit(as(int8_t{}));
    case kInt16: return visit(as(int16_t{}));
    case kInt32: return visit(as(int32_t{}));
    case kInt64: return visit(as(int64_t{}));
    case kUint8: return visit(as(uint8_t{}));
    case kUint16: return visit(as(uint16_t{}));
    case kUint32: return visit(as(uint32_t{}));
    case kUint64: return visit(as(uint64_t{}));
    case kFloat16: return visit(half_to_double(as(uint16_t{})));
    case kFloat32:
    case kComplex64: return visit(as(float{}));
    default: return visit(as(double{}));
  }
}

}  // namespace pl
