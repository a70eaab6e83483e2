// Work over sequences of rows, and what recurrence.cl is built of.

// CellKind of pyx/kernels/api.h.
#define SIMPLE_CELL 0
#define LSTM 1
#define PROJECTED_LSTM 2
#define GRU_RESET_BEFORE 3
#define GRU_RESET_AFTER 4

// One core reads all the weights in each step, and needs this many loads on their way to do so at full speed.
#define ROWS_IN_FLIGHT (GPU ? 16 : 1)

OUTLINE float squashed(int kind, float x) {
  if (kind == SIGMOID) return 1.f / (1.f + exp(-x));
  if (kind == TANH) return tanh(x);
  return kind == RELU && x < 0.f ? 0.f : x;
}

INLINE float within(float x, float limit) { return limit > 0.f ? bounded((float4)(x), -limit, limit).x : x; }

// What is loaded in one turn is used in the next. NVIDIA's assembler would otherwise wait for each load in turn.
INLINE float4 weighted_rows(global const float* weights, global const float4* rows, int pitch, int first, int end, int step) {
  float factors[ROWS_IN_FLIGHT] = {0.f};
  float4 sum = 0.f, loaded[ROWS_IN_FLIGHT] = {(float4)(0.f)};
  ROLLED for (int row = first; row < end;) {
    UNROLL for (int j = 0; j < ROWS_IN_FLIGHT; ++j) sum = mad(factors[j], loaded[j], sum);
    UNROLL for (int j = 0; j < ROWS_IN_FLIGHT; ++j, row += step) {
      factors[j] = row < end ? weights[row] : 0.f;
      loaded[j] = row < end ? rows[row * pitch] : (float4)(0.f);
    }
  }
  UNROLL for (int j = 0; j < ROWS_IN_FLIGHT; ++j) sum = mad(factors[j], loaded[j], sum);
  return sum;
}

// For a whole work-group. The matrix's first row is the bias. Its rows, and `sums`, are padded to whole vectors.
INLINE void vector_times_matrix(global const float* vector, int k, global const float* matrix, int n, global float* sums,
                                local float4* shared) {
  const int id = get_local_id(0), columns = quads(n), width = min(columns, (int)get_local_size(0));
  const int parts = get_local_size(0) / width, part = id / width;
  ROLLED for (int first = 0; first < columns; first += width) {
    const int quad = first + id % width;
    const bool exists = part < parts && quad < columns;
    global const float4* column = (global const float4*)matrix + quad;
    float4 sum = weighted_rows(vector, column + columns, columns, exists ? part : k, k, parts);
    shared[id] = sum;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (exists && !part) {
      ROLLED for (int other = 1; other < parts; ++other) sum += shared[other * width + id];
      vstore4(sum + *column, quad, sums);
    }
    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
  }
}

#ifdef WITH_pool_sequences
kernel void pool_sequences(global const Sequence* restrict sequences, IN x, OUT y, PoolSequences a) {
  uint index = get_global_id(0);
  const int column = 4 * peel(&index, quads(a.width)), left = a.width - column;
  if (index >= a.count) return;
  const int length = sequences[index].length;
  const int first = sequences[index].first_row + (a.pooling == POOL_LAST ? length - 1 : 0);
  float4 total = length ? get(x, a.x, first, column, left) : (float4)(a.padding);
#pragma unroll 4
  for (int row = first + 1; row < first + length && a.pooling < POOL_FIRST; ++row) {
    const float4 v = get(x, a.x, row, column, left);
    total = a.pooling == POOL_MAX ? larger(total, v) : a.pooling == POOL_MIN ? smaller(total, v) : total + v;
  }
  if (length && a.pooling == POOL_AVERAGE) total /= length;
  if (length && a.pooling == POOL_SQRT) total *= rsqrt((float)length);
  put(total, y, a.y, index, column, left);
}
#endif

#ifdef WITH_best_path
// Viterbi's algorithm, with a work-group for each sequence. The rows of `table` are the scores for starting in each
// tag, for stopping in it, and then for each move. `scores` and `origins` are scratch, of the emissions' size.
kernel void best_path(global const Sequence* restrict sequences, IN emissions, FLOATS table,
                      global float* scores, global int* origins, global long* restrict path, BestPath a) {
  const Sequence sequence = sequences[get_group_id(0)];
  const int tags = a.tags, start = sequence.first_row * tags;
  emissions += a.emissions.at + start, scores += start, origins += start, path += a.path.at + sequence.first_row;
  EACH_OF(sequence.length ? tags : 0) scores[i] = table[i] + load(emissions + i);
  barrier(CLK_GLOBAL_MEM_FENCE);
  ROLLED for (int step = 1; step < sequence.length; ++step) {
    global const float* before = scores + (step - 1) * tags;
    EACH_OF(tags) {
      global const float* moves = table + 2 * tags + i;
      float most = before[0] + moves[0];
      int origin = 0;
#pragma unroll 4
      for (int tag = 1; tag < tags; ++tag) {
        const float score = before[tag] + moves[tag * tags];
        if (score > most) most = score, origin = tag;
      }
      scores[step * tags + i] = most + load(emissions + step * tags + i);
      origins[step * tags + i] = origin;
    }
    barrier(CLK_GLOBAL_MEM_FENCE);
  }
  EACH_OF(a.padded_steps - sequence.length) path[sequence.length + i] = 0;
  if (get_local_id(0) || !sequence.length) return;
  global const float *last = scores + (sequence.length - 1) * tags, *stops = table + tags;
  int best = 0;
  ROLLED for (int tag = 1; tag < tags; ++tag) {
    if (last[tag] + stops[tag] > last[best] + stops[best]) best = tag;
  }
  ROLLED for (int step = sequence.length - 1; step > 0; --step) {
    path[step] = best;
    best = origins[step * tags + best];
  }
  path[0] = best;
}
#endif
