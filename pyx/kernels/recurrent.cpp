// The time loop of recurrent nets. The products with the inputs are done beforehand, for all steps at once.
#include "gemm.h"

namespace pl::PL_ISA {
namespace {

// Fewer weights than this are multiplied before another thread could have joined in.
constexpr Index kWeightsWorthSharing = 128 * 1024;
// With fewer sequences than this a step is bound by reading the weights, which every thread would do.
constexpr Index kSequencesWorthATask = 4;

PL_INLINE Vec apply(int kind, Vec x) {
  if (kind == kSigmoid) return sigmoid(x);
  if (kind == kTanh) return tanh(x);
  return kind == kClamp ? max(splat(0), x) : x;
}

PL_INLINE Vec limited(Vec x, float limit) { return limit > 0 ? clamp(x, splat(-limit), splat(limit)) : x; }

// Each sequence has one row of scratch: its hidden state, then these.
struct RowLayout {
  Index cell, operand, sums, pitch;
  explicit RowLayout(const Recurrence& r)
      : cell(round_up(r.hidden_size, kLine)),
        operand(cell + round_up(r.size, kLine)),
        sums(operand + round_up(r.size, kLine)),
        pitch((sums + round_up(4 * r.size, kLine)) | kLine) {}
};

void simple_step(const Recurrence& r, const float* x, const float* sums, float* hidden) {
  each_vector(r.size, [&](Index i, auto access) PL_LAMBDA {
    access.put(hidden + i, apply(r.candidate_kind, access.get(x + i) + access.get(sums + i)));
  });
}

void lstm_step(const Recurrence& r, const float* x, const float* sums, float* cell, float* hidden) {
  // Two short loops overlap more of their iterations than a long one.
  auto gate = [&](Index place, Index peephole, Index i, Vec state, auto access) PL_LAMBDA {
    const Vec sum = access.get(x + place + i) + access.get(sums + place + i);
    return apply(r.gate_kind, r.peepholes ? fma(state, access.get(r.peepholes + peephole * r.size + i), sum) : sum);
  };
  each_vector(r.size, [&](Index i, auto access) PL_LAMBDA {
    const Vec old = access.get(cell + i);
    const Vec candidate = apply(r.candidate_kind, access.get(x + r.candidate + i) + access.get(sums + r.candidate + i));
    const Vec kept = old * gate(r.forget, 1, i, old, access);
    access.put(cell + i, limited(fma(candidate, gate(r.admit, 0, i, old, access), kept), r.cell_limit));
  });
  each_vector(r.size, [&](Index i, auto access) PL_LAMBDA {
    const Vec state = access.get(cell + i);
    access.put(hidden + i, gate(r.emit, 2, i, state, access) * apply(r.cell_kind, state));
  });
}

// out = reset gate * values
void gru_reset(const Recurrence& r, const float* x, const float* sums, const float* values, float* out) {
  each_vector(r.size, [&](Index i, auto access) PL_LAMBDA {
    const Vec reset = apply(r.gate_kind, access.get(x + r.forget + i) + access.get(sums + r.forget + i));
    access.put(out + i, reset * access.get(values + i));
  });
}

void gru_update(const Recurrence& r, const float* x, const float* sums, float* hidden) {
  each_vector(r.size, [&](Index i, auto access) PL_LAMBDA {
    const Vec update = apply(r.gate_kind, access.get(x + r.admit + i) + access.get(sums + r.admit + i));
    const Vec candidate = apply(r.candidate_kind, access.get(x + r.candidate + i) + access.get(sums + r.candidate + i));
    const Vec old = access.get(hidden + i);
    const Vec from = r.update_keeps ? candidate : old, to = r.update_keeps ? old : candidate;
    access.put(hidden + i, fma(update, to - from, from));
  });
}

void project(const Recurrence& r, float* hidden) {
  each_vector(r.hidden_size, [&](Index i, auto access) PL_LAMBDA {
    access.put(hidden + i, limited(apply(r.projection_kind, access.get(hidden + i)), r.projection_limit));
  });
}

void load_state(const float* states, Index index, Index size, float* to) {
  states ? copy_floats(states + index * size, to, size) : zero_floats(to, size);
}

// Sequences first, first + every, ..., which are still longest first, so those that run are always a prefix.
template <class Stopped>
void run_sequences(const Recurrence& r, const Sequences& batch, Index first, Index every, float* scratch,
                   Threads& threads, const Stopped& stopped) {
  const RowLayout at(r);
  const Index count = ceil_div(batch.count - first, every), pitch = every * at.pitch;
  float* const rows = scratch + first * at.pitch;
  auto sequence = [&](Index n) -> const Sequence& { return batch.items[first + n * every]; };
  for (Index n = 0; n < count; ++n) {
    load_state(r.first_hidden, sequence(n).index, r.hidden_size, rows + n * pitch);
    load_state(r.first_cell, sequence(n).index, r.size, rows + n * pitch + at.cell);
  }

  for (Index step = 0, running = count;; ++step) {
    while (running > 0 && sequence(running - 1).length <= step) --running;
    if (running == 0 || (step % 8 == 7 && stopped())) break;
    auto multiply = [&](const Product& product, Index from, Index to) {
      Gemm g{running, product.n, product.k, rows + from, pitch, product.packed, rows + to, pitch, nullptr, 0, {}};
      g.epilogue.bias = product.bias;
      g.epilogue.activation.scale = 1;
      product.k* product.n < kWeightsWorthSharing ? gemm_panels(g, {0, Panels(g.n).count}) : gemm(g, threads);
    };
    // Calls body(scratch row, input gates, row of the batch).
    auto each_row = [&](const auto& body) {
      for (Index n = 0; n < running; ++n) {
        const Sequence& s = sequence(n);
        const Index place = s.first_row + (r.reverse ? s.length - 1 - step : step) * batch.step_rows;
        body(rows + n * pitch, r.gates + place * r.gate_stride, place);
      }
    };

    multiply(r.recurrent, 0, at.sums);
    each_row([&](float* row, const float* x, Index) {
      float* sums = row + at.sums;
      switch (r.cell) {
        case kSimpleCell:
          return simple_step(r, x, sums, row);
        case kLstm:
          return lstm_step(r, x, sums, row + at.cell, row);
        case kProjectedLstm:
          return lstm_step(r, x, sums, row + at.cell, row + at.operand);
        case kGruResetBefore:
          return gru_reset(r, x, sums, row, row + at.operand);
        case kGruResetAfter:
          return gru_reset(r, x, sums, sums + r.candidate, sums + r.candidate);
      }
    });
    if (r.cell == kProjectedLstm) multiply(r.second, at.operand, 0);
    if (r.cell == kGruResetBefore) multiply(r.second, at.operand, at.sums + r.candidate);
    each_row([&](float* row, const float* x, Index place) {
      if (r.cell == kProjectedLstm) project(r, row);
      if (r.cell == kGruResetBefore || r.cell == kGruResetAfter) gru_update(r, x, row + at.sums, row);
      copy_floats(row, r.hidden + place * r.hidden_stride, r.hidden_size);
      if (r.cells) copy_floats(row + at.cell, r.cells + place * r.size, r.size);
    });
  }

  for (Index n = 0; n < count; ++n) {
    if (r.last_hidden) copy_floats(rows + n * pitch, r.last_hidden + sequence(n).index * r.hidden_size, r.hidden_size);
    if (r.last_cell) copy_floats(rows + n * pitch + at.cell, r.last_cell + sequence(n).index * r.size, r.size);
  }
}

}  // namespace

Index recurrence_scratch(const Recurrence& r, Index sequences) { return sequences * RowLayout(r).pitch; }

// Directions and sequences are independent, so threads that take whole ones never wait for each other.
void recur(const Recurrence* directions, Index count, const Sequences& batch, float* scratch, Threads& threads) {
  if (batch.count == 0) return;
  const Index groups = clamp(batch.count / kSequencesWorthATask, 1, ceil_div(threads.count, count));
  parallel(threads, count * groups, [&](Index task, int thread) {
    const Recurrence& r = directions[task / groups];
    Threads alone = kAlone;
    float* own = scratch + task / groups * recurrence_scratch(r, batch.count);
    run_sequences(r, batch, task % groups, groups, own, count * groups == 1 ? threads : alone,
                  [&] { return threads.stopped(threads, thread); });
  });
}

}  // namespace pl::PL_ISA
