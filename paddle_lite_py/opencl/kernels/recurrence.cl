// Follows sequences.cl, once for each kind of CELL. pyx/kernels/api.h explains the fields of a recurrence.
// A work-group takes one sequence in one direction through all its steps, so that a step costs no launch.

kernel void VARIANT(global const Sequence* restrict sequences, FLOATS weights, IN gates,
                    IN first_hidden, IN first_cell, global float* scratch, OUT hidden, OUT cells, OUT last_hidden,
                    OUT last_cell, Recurrence a) {
  local float4 shared[GROUP];
  const Sequence sequence = sequences[get_group_id(0)];
  const int direction = get_group_id(1), state_row = direction * a.count + sequence.index;
  const bool reverse = a.reverse || direction;
  weights += (size_t)direction * a.weights_of_a_direction;
  global const float* peepholes = a.peepholes_at ? weights + a.peepholes_at : 0;
  global float* const state = scratch + (size_t)state_row * STATE_VECTORS * a.state_pitch;
  global float *const cell = state + a.state_pitch, *const operand = cell + a.state_pitch;
  global float* const sums = operand + a.state_pitch;
  hidden += a.hidden.at + direction * a.hidden_size;

  EACH_OF(a.hidden_size) state[i] = first_hidden ? load(first_hidden + a.first_hidden.at + state_row * a.hidden_size + i) : 0.f;
  EACH_OF(a.size) cell[i] = first_cell ? load(first_cell + a.first_cell.at + state_row * a.size + i) : 0.f;
  barrier(CLK_GLOBAL_MEM_FENCE);

#define SUM_OF(gate) (load(x + a.gate + i) + sums[a.gate + i])
#define PEEPING(gate, which, value) \
  squashed(a.gate_kind, SUM_OF(gate) + (peepholes ? (value) * peepholes[which * a.size + i] : 0.f))

  ROLLED for (int step = 0; step < sequence.length; ++step) {
    const int row = sequence.first_row + (reverse ? sequence.length - 1 - step : step) * a.step_rows;
    global const real* x = gates + a.gates.at + row * a.gates.pitch + direction * a.gate_width;
    vector_times_matrix(state, a.hidden_size, weights, a.recurrent_n, sums, shared);
#if CELL == GRU_RESET_BEFORE
    EACH_OF(a.size) operand[i] = squashed(a.gate_kind, SUM_OF(forget)) * state[i];
    barrier(CLK_GLOBAL_MEM_FENCE);
    vector_times_matrix(operand, a.size, weights + a.second_at, a.size, sums + a.candidate, shared);
#endif
    EACH_OF(a.size) {
#if CELL == SIMPLE_CELL
      const float result = squashed(a.candidate_kind, load(x + i) + sums[i]);
#elif CELL == LSTM || CELL == PROJECTED_LSTM
      const float old = cell[i], admitted = squashed(a.candidate_kind, SUM_OF(candidate)) * PEEPING(admit, 0, old);
      const float fresh = cell[i] = within(admitted + old * PEEPING(forget, 1, old), a.cell_limit);
      const float result = PEEPING(emit, 2, fresh) * squashed(a.cell_kind, fresh);
      if (cells) store(fresh, cells + a.cells.at + row * a.size + i);
#else
      const float reset = CELL == GRU_RESET_AFTER ? squashed(a.gate_kind, SUM_OF(forget)) : 1.f;
      const float candidate = squashed(a.candidate_kind, load(x + a.candidate + i) + reset * sums[a.candidate + i]);
      const float from = a.update_keeps ? candidate : state[i], to = a.update_keeps ? state[i] : candidate;
      const float result = mad(squashed(a.gate_kind, SUM_OF(admit)), to - from, from);
#endif
#if CELL == PROJECTED_LSTM
      operand[i] = result;
#else
      store(state[i] = result, hidden + row * a.hidden.pitch + i);
#endif
    }
    barrier(CLK_GLOBAL_MEM_FENCE);
#if CELL == PROJECTED_LSTM
    vector_times_matrix(operand, a.size, weights + a.second_at, a.hidden_size, sums, shared);
    EACH_OF(a.hidden_size) {
      state[i] = within(squashed(a.projection_kind, sums[i]), a.projection_limit);
      store(state[i], hidden + row * a.hidden.pitch + i);
    }
    barrier(CLK_GLOBAL_MEM_FENCE);
#endif
  }

  ROLLED for (int step = sequence.length; step < a.padded_steps; ++step) {
    EACH_OF(a.hidden_size) store(0.f, hidden + (sequence.first_row + step * a.step_rows) * a.hidden.pitch + i);
  }
  EACH_OF(last_hidden ? a.hidden_size : 0) store(state[i], last_hidden + a.last_hidden.at + state_row * a.hidden_size + i);
  EACH_OF(last_cell ? a.size : 0) store(cell[i], last_cell + a.last_cell.at + state_row * a.size + i);
}

#undef SUM_OF
#undef PEEPING
