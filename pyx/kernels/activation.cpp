// Functions of one value, over a span or as the second pass of an epilogue.
#include "epilogue.h"
#include "transformer.h"

namespace pl::PL_ISA {
namespace {

// Rows of x and of y are `stride` apart.
struct Rows {
  Index count, columns, stride;
};

template <class Function>
void map_rows(const Activation& f, const float* x, float* y, Rows rows, const Function& function) {
  const Vec scale = splat(f.scale), shift = splat(f.shift == 0 ? -0.f : f.shift);
  const Levels levels = f.levels;
  const bool rounds = levels.factor != 0;
  for (Index row = 0; row < rows.count; ++row, x += rows.stride, y += rows.stride) {
    each_vector(rows.columns, [&](Index i, auto access) PL_LAMBDA {
      const Vec value = fma(function(access.get(x + i)), scale, shift);
      access.put(y + i, rounds ? to_levels(value, levels) : value);
    });
  }
}

void activate_rows(const Activation& f, const float* x, float* y, Rows rows) {
  const Vec a = splat(f.a), b = splat(f.b), low = splat(f.low), high = splat(f.high);
#define PL_ROW(kind, ...) \
  case kind:              \
    return map_rows(f, x, y, rows, [=](Vec v) PL_LAMBDA { return formula<kind>(v, a, b, low, high); });
  switch (f.kind) { PL_ACTIVATIONS(PL_ROW) }
#undef PL_ROW
}

}  // namespace

void activate_span(const Activation& f, const float* x, float* y, Index count) {
  activate_rows(f, x, y, {1, count, 0});
}

void gate(const Gate& p, Threads& threads) {
  parallel_range(threads, p.rows, 2 * p.columns, [&](Index begin, Index end) {
    for (Index row = begin; row < end; ++row) {
      const float* values = p.values + row * p.stride;
      float* y = p.y + row * p.columns;
      activate_span(p.activation, p.gates + row * p.stride, y, p.columns);
      each_vector(p.columns, [&](Index i, auto access)
                                 PL_LAMBDA { access.put(y + i, access.get(y + i) * access.get(values + i)); });
    }
  });
}

void activate(const Activation& f, const float* x, float* y, Index count, Threads& threads) {
  parallel_range(threads, ceil_div(count, kLine), kLine, [&](Index begin, Index end) {
    activate_span(f, x + begin * kLine, y + begin * kLine, min(end * kLine, count) - begin * kLine);
  });
}

void finish_rows(const Epilogue& epilogue, float* out, Index stride, Index rows, Index columns, const float* residual,
                 Index residual_stride) {
  if (!runs_in_registers(epilogue.activation)) {
    activate_rows(epilogue.activation, out, out,
                  stride == columns ? Rows{1, rows * columns, 0} : Rows{rows, columns, stride});
  }
  if (!residual || !epilogue.residual_last) return;
  for (Index r = 0; r < rows; ++r, out += stride, residual += residual_stride) {
    each_vector(columns, [&](Index i, auto access)
                             PL_LAMBDA { access.put(out + i, access.get(out + i) + access.get(residual + i)); });
  }
}

}  // namespace pl::PL_ISA
