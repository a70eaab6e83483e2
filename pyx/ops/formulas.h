// The rows of kernels/activations.h as text, and as scalar functions in double precision.
#pragma once

#include <cmath>
#include <complex>
#include <limits>
#include <vector>

#include "kernels/api.h"

namespace pl {

struct Formula {
  const char *name, *body;
};

inline std::vector<Formula> formulas() {
#define PL_ROW(kind, ...) {#kind, #__VA_ARGS__},
  return {PL_ACTIVATIONS(PL_ROW)};
#undef PL_ROW
}

// Vec is double or std::complex<double>. Complex numbers are ordered by their real parts, and have no erf.
template <class Vec>
struct Scalars {
  static Vec splat(double number) { return number; }
  static Vec fma(Vec x, Vec a, Vec b) { return x * a + b; }
  static Vec if_less(Vec p, Vec q, Vec yes, Vec no) { return std::real(p) < std::real(q) ? yes : no; }
  static Vec min(Vec p, Vec q) { return if_less(p, q, p, q); }
  static Vec clamp(Vec x, Vec low, Vec high) { return min(high, if_less(x, low, low, x)); }
  static Vec relu(Vec x) { return if_less(0., x, x, 0.); }
  static Vec abs(Vec x) { return std::abs(x); }
  static Vec sqrt(Vec x) { return std::sqrt(x); }
  static Vec exp(Vec x) { return std::exp(x); }
  static Vec tanh(Vec x) { return std::tanh(x); }
  static Vec erf(Vec x) { return std::erf(on_real_axis(x)); }
  static Vec erfc_positive(Vec x) { return std::erfc(on_real_axis(x)); }

  static double on_real_axis(Vec x) {
    return std::imag(x) == 0 ? std::real(x) : std::numeric_limits<double>::quiet_NaN();
  }

  static Vec formula(int kind, Vec x, Vec a, Vec b, Vec low, Vec high) {
#define PL_ROW(name, ...) \
  case name: {            \
    __VA_ARGS__           \
  }
    switch (kind) { PL_ACTIVATIONS(PL_ROW) }
#undef PL_ROW
    return x;
  }
};

template <class Vec>
void apply_formula(int kind, double a, double b, double low, double high, char* data, Index count) {
  Vec* items = reinterpret_cast<Vec*>(data);
  for (Index at = 0; at < count; ++at) items[at] = Scalars<Vec>::formula(kind, items[at], a, b, low, high);
}

constexpr auto apply_to_reals = apply_formula<double>;
constexpr auto apply_to_complex_numbers = apply_formula<std::complex<double>>;

}  // namespace pl
