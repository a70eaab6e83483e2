// Follows conv.cl, once for each tile. A work-group computes TILE_M pixels by TILE_N outputs, STEP of k at a time,
// and a work-item ROWS pixels by 4 outputs. Weights are [group][padded_k][padded_n].
//
// Few pixels cannot fill a device, so TEAMS teams of work-items may share each step, and add up their sums at the end.
// With SEPARABLE, the input is that of a 3x3 depthwise convolution, whose result is made as it is needed.

#define QUADS (TILE_N / 4)
#define TEAM (TILE_M / ROWS * QUADS)
#define THREADS (TEAM * TEAMS)
#define X_LOADS (TILE_M * STEP / 4 / THREADS)
#define W_LOADS (QUADS * STEP / THREADS)
#define X_PITCH (STEP / 4 + 1)

kernel __attribute__((reqd_work_group_size(THREADS, 1, 1)))
#if SEPARABLE
void VARIANT(IN x, FLOATS taps, FLOATS filter, IN residual, OUT y, Separable both) {
  const Conv a = both.pointwise, source = both.depthwise;
  global float* const partial = 0;
// The branches of an activation would keep one pixel's loads from overlapping the next one's, so it comes later.
#define INPUT(origin) depthwise_3x3(x, taps, source, origin, tap.channel)
#define OPERAND(input) (k + 4 * x_quad < a.depth ? activate(input, source.activation) : (float4)(0.f))
#else
void VARIANT(IN x, FLOATS filter, IN residual, OUT y, global float* partial, Conv a) {
  const Conv source = a;
#define INPUT(origin) (inside(a, origin, tap) ? load4(x + (origin.at + tap_offset(a, tap))) : (float4)(0.f))
#define OPERAND(input) input
#endif
  local float4 shared[LOCAL_VECTORS];
  local float4 *const x_tile = shared, *const w_tile = shared + TILE_M * X_PITCH;
  const int id = get_local_id(0);
  uint tile = get_group_id(0), group = get_group_id(1);
  const int first_column = TILE_N * peel(&tile, (a.n + TILE_N - 1) / TILE_N), first_pixel = TILE_M * tile;
  const int split = peel(&group, a.splits), begin = split * a.share, end = min(begin + a.share, a.padded_k);

  const int x_quad = id % (STEP / 4), x_row = id / (STEP / 4), x_rows = THREADS / (STEP / 4);
  const int quad = id % QUADS, w_row = id / QUADS, w_rows = THREADS / QUADS;
  const int team = id / TEAM, row = id % TEAM / QUADS, rows = TILE_M / ROWS;
  Origin origins[X_LOADS];
  UNROLL for (int i = 0; i < X_LOADS; ++i) origins[i] = origin_of(source, first_pixel + x_row + i * x_rows, group);
  Tap tap = tap_of(a, begin + 4 * x_quad);
  global const real* w = weights_in(filter, a) + first_column + 4 * quad;
  w += ((size_t)group * a.padded_k + begin + w_row) * a.padded_n;

  float4 sums[ROWS], x_next[X_LOADS], w_next[W_LOADS];
  UNROLL for (int i = 0; i < ROWS; ++i) sums[i] = 0.f;

  // A step's values travel to registers while those of the step before are multiplied.
  ROLLED for (int k = begin;; k += STEP) {
    if (k < end) {
      UNROLL for (int i = 0; i < W_LOADS; ++i) {
        const bool exists = STEP <= K_UNIT || k + w_row + i * w_rows < end;
        w_next[i] = exists ? load4(w + i * w_rows * a.padded_n) : (float4)(0.f);
      }
      UNROLL for (int i = 0; i < X_LOADS; ++i) x_next[i] = INPUT(origins[i]);
      tap = advanced(a, tap, STEP);
      w += STEP * a.padded_n;
    }
    if (k > begin) {
      UNROLL_ON_GPU for (int turn = 0; turn < STEP / 4 / TEAMS; ++turn) {
        const int q = team * (STEP / 4 / TEAMS) + turn;
        local const float4* four = w_tile + 4 * q * QUADS + quad;
        const float4 w0 = four[0], w1 = four[QUADS], w2 = four[2 * QUADS], w3 = four[3 * QUADS];
        UNROLL for (int i = 0; i < ROWS; ++i) {
          const float4 v = x_tile[(row + i * rows) * X_PITCH + q];
          sums[i] = mad(v.w, w3, mad(v.z, w2, mad(v.y, w1, mad(v.x, w0, sums[i]))));
        }
      }
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    if (k >= end) break;
    UNROLL for (int i = 0; i < X_LOADS; ++i) x_tile[(x_row + i * x_rows) * X_PITCH + x_quad] = OPERAND(x_next[i]);
    UNROLL for (int i = 0; i < W_LOADS; ++i) w_tile[(w_row + i * w_rows) * QUADS + quad] = w_next[i];
    barrier(CLK_LOCAL_MEM_FENCE);
  }

  // The sums go through local memory, so that the code has one epilogue, however many of them a work-item has.
  UNROLL for (int i = 0; i < ROWS; ++i) shared[(team * TILE_M + row + i * rows) * QUADS + quad] = sums[i];
  barrier(CLK_LOCAL_MEM_FENCE);
  const int column = first_column + 4 * quad, last = min(TILE_M, a.m - first_pixel);
  if (column >= a.n || w_row >= last) return;
  const float4 offset = bias_at(filter, a, group, column);
  float4 next = partial ? (float4)(0.f) : residual_at(residual, a, group, first_pixel + w_row, column);
  ROLLED for (int at = w_row; at < last; at += w_rows) {
    float4 sum = shared[at * QUADS + quad];
    UNROLL for (int other = 1; other < TEAMS; ++other) sum += shared[(other * TILE_M + at) * QUADS + quad];
    if (partial) {
      *partial_at(partial, a, split, group, first_pixel + at, column) = sum;
      continue;
    }
    const float4 added = next;
    if (at + w_rows < last) next = residual_at(residual, a, group, first_pixel + at + w_rows, column);
    finish(sum + offset, added, y, a, group, first_pixel + at, column);
  }
}

#undef QUADS
#undef TEAM
#undef THREADS
#undef X_LOADS
#undef W_LOADS
#undef X_PITCH
#undef INPUT
#undef OPERAND
