// Functions of one value, over a span or as the second pass of an epilogue.
#include "epilogue.h"

namespace pl::PL_ISA {
namespace {

template <class Function>
void map_span(const Activation& f, const float* x, float* y, Index count, const Function& function) {
  const Vec scale = splat(f.scale), shift = splat(f.shift == 0 ? -0.f : f.shift);
  const Levels levels = f.levels;
  const bool rounds = levels.factor != 0;
  each_vector(count, [&](Index i, auto access) PL_LAMBDA {
    const Vec value = fma(function(access.get(x + i)), scale, shift);
    access.put(y + i, rounds ? to_levels(value, levels) : value);
  });
}

}  // namespace

void activate_span(const Activation& f, const float* x, float* y, Index count) {
  const Vec a = splat(f.a), b = splat(f.b), low = splat(f.low), high = splat(f.high);
#define PL_ROW(kind, ...) \
  case kind:              \
    return map_span(f, x, y, count, [=](Vec v) PL_LAMBDA { return formula<kind>(v, a, b, low, high); });
  switch (f.kind) { PL_ACTIVATIONS(PL_ROW) }
#undef PL_ROW
}

void activate(const Activation& f, const float* x, float* y, Index count, Threads& threads) {
  parallel_range(threads, ceil_div(count, kLine), kLine, [&](Index begin, Index end) {
    activate_span(f, x + begin * kLine, y + begin * kLine, min(end * kLine, count) - begin * kLine);
  });
}

void finish_rows(const Epilogue& epilogue, float* out, Index stride, Index rows, Index columns, const float* residual,
                 Index residual_stride) {
  if (!runs_in_registers(epilogue.activation)) {
    if (stride == columns) {
      activate_span(epilogue.activation, out, out, rows * columns);
    } else {
      for (Index r = 0; r < rows; ++r) activate_span(epilogue.activation, out + r * stride, out + r * stride, columns);
    }
  }
  if (!residual || !epilogue.residual_last) return;
  for (Index r = 0; r < rows; ++r, out += stride, residual += residual_stride) {
    each_vector(columns, [&](Index i, auto access)
                             PL_LAMBDA { access.put(out + i, access.get(out + i) + access.get(residual + i)); });
  }
}

}  // namespace pl::PL_ISA
