// Arithmetic, comparison and logic on single items, and their RowKernels. Integers wrap around, as in NumPy.
#pragma once

#include <functional>

#include "rows.h"

namespace pl {

template <class Operation>
struct Wrapping {
  template <class T>
  T operator()(T a, T b) const {
    if constexpr (std::is_integral_v<T>) {
      return T(Operation()(std::make_unsigned_t<T>(a), std::make_unsigned_t<T>(b)));
    } else {
      return Operation()(a, b);
    }
  }
};

using Add = Wrapping<std::plus<>>;
using Subtract = Wrapping<std::minus<>>;
using Multiply = Wrapping<std::multiplies<>>;

#define PL_FUNCTION(Name, parameters, expression)           \
  struct Name {                                             \
    template <class T>                                      \
    auto operator() parameters const { return expression; } \
  }

PL_FUNCTION(Larger, (T a, T b), a > b ? a : b);
PL_FUNCTION(Smaller, (T a, T b), a < b ? a : b);
// The CPU traps if the least integer is divided by -1.
PL_FUNCTION(Quotient, (T a, T b), b == -1 ? Subtract()(T(0), a) : T(a / b));
PL_FUNCTION(Remainder, (T a, T b), b == -1 ? T(0) : T(a % b));
PL_FUNCTION(QuotientWasRoundedUp, (T a, T b), Remainder()(a, b) != 0 && (a < 0) != (b < 0));
PL_FUNCTION(FloorQuotient, (T a, T b), T(Quotient()(a, b) - QuotientWasRoundedUp()(a, b)));
PL_FUNCTION(Modulo, (T a, T b), T(Remainder()(a, b) + (QuotientWasRoundedUp()(a, b) ? b : 0)));
PL_FUNCTION(Both, (T a, T b), T(a & b));
PL_FUNCTION(Either, (T a, T b), T(a | b));
PL_FUNCTION(OnlyOne, (T a, T b), T(a ^ b));
PL_FUNCTION(IsZero, (T a), a == T(0));
PL_FUNCTION(Magnitude, (T a), a < 0 ? Subtract()(T(0), a) : a);
PL_FUNCTION(Clamp, (T a, T low, T high), Smaller()(Larger()(a, low), high));
PL_FUNCTION(MultiplyAdd, (T a, T factor, T shift), Add()(Multiply()(a, factor), shift));
PL_FUNCTION(Select, (bool condition, T a, T b), condition ? a : b);
PL_FUNCTION(Log, (T a), std::log(a));
PL_FUNCTION(Sin, (T a), std::sin(a));
PL_FUNCTION(Cos, (T a), std::cos(a));

struct Equal {
  template <class T>
  bool operator()(T a, T b) const { return a == b; }
  // SSE2 cannot compare 64 bits at once.
  bool operator()(int64_t a, int64_t b) const { return uint32_t((a ^ b) | uint64_t(a ^ b) >> 32) == 0; }
  // Paddle takes floats within 1e-8 of each other as equal.
  bool operator()(float a, float b) const { return (a == b) | (std::fabs(a - b) < 1e-8f); }
};

// std::floor is not vectorized for SSE2. Adding 2^23 to a smaller magnitude rounds it, and any larger one is whole.
struct Floor {
  float operator()(float a) const {
    constexpr float kAllWhole = 1 << 23;
    const float shift = if_less(std::fabs(a), kAllWhole, kAllWhole);
    const float nearest = std::copysign(std::fabs(a) + shift - shift, a);
    return nearest - if_less(a, nearest, 1);
  }

  // `value` if a < b, else 0. The sign of a difference does it, since a comparison would become a branch.
  static float if_less(float a, float b, float value) {
    const float difference = a - b;
    int32_t sign, bits;
    std::memcpy(&sign, &difference, sizeof sign);
    std::memcpy(&bits, &value, sizeof bits);
    bits &= sign >> 31;
    std::memcpy(&value, &bits, sizeof value);
    return value;
  }
};

PL_FUNCTION(Ceil, (T a), -Floor()(-a));
PL_FUNCTION(Unequal, (T a, T b), !Equal()(a, b));
#undef PL_FUNCTION

struct Power {
  float operator()(float base, float exponent) const { return std::pow(base, exponent); }

  template <class T>
  T operator()(T base, T exponent) const {
    if (exponent < 0) return converted<T>(std::pow(double(base), double(exponent)));
    T result = 1;
    for (; exponent; exponent /= 2, base = Multiply()(base, base)) {
      if (exponent % 2) result = Multiply()(result, base);
    }
    return result;
  }
};

template <class T>
constexpr int kDTypeOf = std::is_same_v<T, bool>      ? kBool
                         : std::is_same_v<T, int32_t> ? kInt32
                         : std::is_same_v<T, int64_t> ? kInt64
                                                      : kFloat32;

// The kernel of a function of two items, if `dtype` is one of `Types`.
template <class Function, class... Types>
RowKernel pair_kernel(int dtype) {
  RowKernel kernel = nullptr;
  ((kernel = dtype == kDTypeOf<Types> ? RowKernel(map_row<Function, Types, Types>) : kernel), ...);
  return kernel;
}

// For a BinaryKind. Division rounds towards zero.
inline RowKernel integer_kernel(int kind, int dtype) {
  switch (kind) {
    case kAdd: return pair_kernel<Add, int32_t, int64_t>(dtype);
    case kSubtract: return pair_kernel<Subtract, int32_t, int64_t>(dtype);
    case kMultiply: return pair_kernel<Multiply, int32_t, int64_t>(dtype);
    case kDivide: return pair_kernel<Quotient, int32_t, int64_t>(dtype);
    case kMaximum: return pair_kernel<Larger, int32_t, int64_t>(dtype);
    case kMinimum: return pair_kernel<Smaller, int32_t, int64_t>(dtype);
    default: return nullptr;
  }
}

inline RowKernel add_kernel(int dtype) { return pair_kernel<Add, int32_t, int64_t, float>(dtype); }

inline int check_divisor(const Value& divisor) {
  for (Index at = 0; at < divisor.size; ++at) {
    if (index_at(divisor, at) == 0) return fail("integer division by zero");
  }
  return 0;
}

enum PairKind {
  kEqual, kUnequal, kLess, kLessOrEqual, kGreater, kGreaterOrEqual,
  kAnd, kOr, kXor,
  kModulo, kFloorQuotient, kQuotient, kPower,
};

inline RowKernel kernel_of_pair(int kind, int dtype) {
  switch (kind) {
    case kEqual: return pair_kernel<Equal, bool, int32_t, int64_t, float>(dtype);
    case kUnequal: return pair_kernel<Unequal, bool, int32_t, int64_t, float>(dtype);
    case kLess: return pair_kernel<std::less<>, bool, int32_t, int64_t, float>(dtype);
    case kLessOrEqual: return pair_kernel<std::less_equal<>, bool, int32_t, int64_t, float>(dtype);
    case kGreater: return pair_kernel<std::greater<>, bool, int32_t, int64_t, float>(dtype);
    case kGreaterOrEqual: return pair_kernel<std::greater_equal<>, bool, int32_t, int64_t, float>(dtype);
    case kAnd: return pair_kernel<Both, bool, int32_t, int64_t>(dtype);
    case kOr: return pair_kernel<Either, bool, int32_t, int64_t>(dtype);
    case kXor: return pair_kernel<OnlyOne, bool, int32_t, int64_t>(dtype);
    case kModulo: return pair_kernel<Modulo, int32_t, int64_t>(dtype);
    case kFloorQuotient: return pair_kernel<FloorQuotient, int32_t, int64_t>(dtype);
    case kQuotient: return pair_kernel<Quotient, int32_t, int64_t>(dtype);
    default: return pair_kernel<Power, int32_t, int64_t, float>(dtype);
  }
}

enum SingleKind { kNot, kInvert, kFloor, kCeil, kLog, kSin, kCos };

inline RowKernel kernel_of_single(int kind, int dtype) {
  if (kind == kInvert && dtype == kInt32) return map_row<std::bit_not<>, int32_t>;
  if (kind == kInvert && dtype == kInt64) return map_row<std::bit_not<>, int64_t>;
  if (kind <= kInvert && dtype == kBool) return map_row<IsZero, bool>;
  if (kind == kNot && dtype == kInt32) return map_row<IsZero, int32_t>;
  if (kind == kNot && dtype == kInt64) return map_row<IsZero, int64_t>;
  if (dtype != kFloat32) return nullptr;
  switch (kind) {
    case kNot: return map_row<IsZero, float>;
    case kFloor: return map_row<Floor, float>;
    case kCeil: return map_row<Ceil, float>;
    case kLog: return map_row<Log, float>;
    case kSin: return map_row<Sin, float>;
    case kCos: return map_row<Cos, float>;
    default: return nullptr;
  }
}

inline RowKernel select_kernel(Index item_size) {
  switch (item_size) {
    case 1: return map_row<Select, bool, uint8_t, uint8_t>;
    case 4: return map_row<Select, bool, uint32_t, uint32_t>;
    case 8: return map_row<Select, bool, uint64_t, uint64_t>;
    default: return nullptr;
  }
}

// A function of each item of an int32 or int64 tensor and of up to two constants.
class IntegerFunction {
 public:
  // Paddle casts both numbers to the tensor's type first.
  void set_scale(int dtype, double factor, double bias, bool adds_last) {
    with_type(dtype, [&](auto zero) {
      using T = decltype(zero);
      const T times = converted<T>(factor), shift = converted<T>(bias);
      set<T>(map_row<MultiplyAdd, T, T, T>, times, adds_last ? shift : Multiply()(shift, times));
    });
  }

  void set_clamp(int dtype, double low, double high) {
    with_type(dtype, [&](auto zero) {
      using T = decltype(zero);
      constexpr T kMost = std::numeric_limits<T>::max();
      auto limited = [&](double limit) { return limit >= double(kMost) ? kMost : converted<T>(limit); };
      set<T>(map_row<Clamp, T, T, T>, limited(low), limited(high));
    });
  }

  void set_magnitude(int dtype) {
    with_type(dtype, [&](auto zero) { kernel_ = map_row<Magnitude, decltype(zero)>; });
  }

  void run(const Value& x, Value& out) const {
    const Row rows[] = {{x.data, 1}, {constants_[0], 0}, {constants_[1], 0}};
    kernel_(rows, out.data, out.size);
  }

 private:
  template <class Visit>
  static void with_type(int dtype, const Visit& visit) { dtype == kInt32 ? visit(int32_t()) : visit(int64_t()); }

  template <class T>
  void set(RowKernel kernel, T first, T second) {
    kernel_ = kernel;
    std::memcpy(constants_[0], &first, sizeof(T));
    std::memcpy(constants_[1], &second, sizeof(T));
  }

  RowKernel kernel_ = nullptr;
  alignas(8) char constants_[2][8];
};

}  // namespace pl
