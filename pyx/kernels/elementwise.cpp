// Functions of two broadcast tensors, and rotary positions.
#include "batches.h"
#include "epilogue.h"
#include "loop.h"

namespace pl::PL_ISA {
namespace {

template <class Function>
void binary_with(const Loop& loop, const float* x, const float* y, float* out, const Activation& activation,
                 Threads& threads, const Function& function) {
  const int row = loop.rank - 2, column = loop.rank - 1;
  const Index out_row = loop.strides[0][row], x_row = loop.strides[1][row], y_row = loop.strides[2][row];
  const Index out_step = loop.strides[0][column], x_step = loop.strides[1][column], y_step = loop.strides[2][column];
  each_block(loop, threads, [&](const Index* offsets, Index rows, Index columns) {
    float* const block = out + offsets[0];
    float* to = block;
    const float *a = x + offsets[1], *b = y + offsets[2];
    auto run = [&](const auto& value) PL_LAMBDA {
      for (Index r = 0; r < rows; ++r, to += out_row, a += x_row, b += y_row) {
        each_vector(columns, [&](Index i, auto access) PL_LAMBDA { access.put(to + i, value(i, access)); });
      }
    };
    if (out_step == 1 && x_step == 1 && y_step == 1) {
      run([&](Index i, auto access) PL_LAMBDA { return function(access.get(a + i), access.get(b + i)); });
    } else if (out_step == 1 && x_step == 1 && y_step == 0) {
      run([&](Index i, auto access) PL_LAMBDA { return function(access.get(a + i), splat(*b)); });
    } else if (out_step == 1 && x_step == 0 && y_step == 1) {
      run([&](Index i, auto access) PL_LAMBDA { return function(splat(*a), access.get(b + i)); });
    } else {
      for (Index r = 0; r < rows; ++r, to += out_row, a += x_row, b += y_row) {
        for (Index i = 0; i < columns; ++i) {
          to[i * out_step] = first(function(splat(a[i * x_step]), splat(b[i * y_step])));
          if (out_step != 1) activate_span(activation, to + i * out_step, to + i * out_step, 1);
        }
      }
    }
    if (out_step != 1 || is_identity(activation)) return;
    if (out_row == columns) return activate_span(activation, block, block, rows * columns);
    for (Index r = 0; r < rows; ++r) activate_span(activation, block + r * out_row, block + r * out_row, columns);
  });
}

}  // namespace

void binary(int kind, const Loop& nest, const float* x, const float* y, float* out, const Activation& activation,
            Threads& threads) {
  const Loop loop = simplified(nest);
#define PL_CASE(kind, expression) \
  case kind:                      \
    return binary_with(loop, x, y, out, activation, threads, [](Vec a, Vec b) PL_LAMBDA { return expression; })
  switch (kind) {
    PL_CASE(kAdd, a + b);
    PL_CASE(kSubtract, a - b);
    PL_CASE(kMultiply, a * b);
    PL_CASE(kDivide, a / b);
    PL_CASE(kMaximum, larger(a, b));
    PL_CASE(kMinimum, smaller(a, b));
    PL_CASE(kPrelu, if_less(splat(0), a, a, a * b));
  }
#undef PL_CASE
}

void rotate(const Rotation& p, Threads& threads) {
  const Index half = p.half;
  parallel_range(threads, batch_size(p.batch), 2 * p.rows * half, [&](Index begin, Index end) {
    for (Index matrix = begin; matrix < end; ++matrix) {
      const float *x = matrix_at(p.x, p.batch, matrix), *cos = matrix_at(p.cos, p.batch, matrix);
      const float* sin = matrix_at(p.sin, p.batch, matrix);
      float* out = matrix_at(p.out, p.batch, matrix);
      for (Index row = 0; row < p.rows; ++row, x += p.x.row, cos += p.cos.row, sin += p.sin.row, out += p.out.row) {
        each_vector(half, [&](Index i, auto access) PL_LAMBDA {
          const Vec a = access.get(x + i), b = access.get(x + half + i);
          access.put(out + i, a * access.get(cos + i) - b * access.get(sin + i));
          access.put(out + half + i, b * access.get(cos + half + i) + a * access.get(sin + half + i));
        });
      }
    }
  });
}

}  // namespace pl::PL_ISA
