// Follows conv.cl, once for each tile. A work-group computes TILE_M pixels by TILE_N outputs, STEP of k at a time,
// and a work-item ROWS pixels by 4 outputs. Weights are [group][padded_k][padded_n].

#define THREADS (TILE_M / ROWS * TILE_N / 4)
#define X_LOADS (TILE_M * STEP / 4 / THREADS)
#define W_LOADS (TILE_N * STEP / 4 / THREADS)

kernel __attribute__((reqd_work_group_size(THREADS, 1, 1)))
void VARIANT(IN x, IN weights, global const float* restrict bias, IN residual, OUT y, global float* partial, Conv a) {
  local float4 x_tile[TILE_M][STEP / 4 + 1], w_tile[STEP][TILE_N / 4];
  const int id = get_local_id(0);
  uint tile = get_group_id(0), group = get_group_id(1);
  const int first_column = TILE_N * peel(&tile, (a.n + TILE_N - 1) / TILE_N), first_pixel = TILE_M * tile;
  const int split = peel(&group, a.splits), begin = split * a.share, end = min(begin + a.share, a.padded_k);

  const int x_quad = id % (STEP / 4), x_row = id / (STEP / 4), x_rows = THREADS / (STEP / 4);
  const int quad = id % (TILE_N / 4), row = id / (TILE_N / 4), rows = THREADS / (TILE_N / 4);
  Origin origins[X_LOADS];
  UNROLL for (int i = 0; i < X_LOADS; ++i) origins[i] = origin_of(a, first_pixel + x_row + i * x_rows, group);
  Tap tap = tap_of(a, begin + 4 * x_quad);
  global const real* w = weights + ((size_t)group * a.padded_k + begin + row) * a.padded_n + first_column + 4 * quad;

  float4 sums[ROWS], x_next[X_LOADS], w_next[W_LOADS];
  UNROLL for (int i = 0; i < ROWS; ++i) sums[i] = 0.f;

// The next step's values travel to registers while this step's are multiplied.
#define FETCH                                                                                        \
  UNROLL for (int i = 0; i < X_LOADS; ++i) {                                                         \
    x_next[i] = 0.f;                                                                                 \
    if (inside(a, origins[i], tap)) x_next[i] = load4(x + (origins[i].at + tap_offset(a, tap)));     \
  }                                                                                                  \
  UNROLL for (int i = 0; i < W_LOADS; ++i) w_next[i] = load4(w + i * rows * a.padded_n);             \
  tap = advanced(a, tap, STEP);                                                                      \
  w += STEP * a.padded_n;

  FETCH
  for (int k = begin; k < end; k += STEP) {
    UNROLL for (int i = 0; i < X_LOADS; ++i) x_tile[x_row + i * x_rows][x_quad] = x_next[i];
    UNROLL for (int i = 0; i < W_LOADS; ++i) w_tile[row + i * rows][quad] = w_next[i];
    barrier(CLK_LOCAL_MEM_FENCE);
    if (k + STEP < end) { FETCH }
    UNROLL_ON_GPU for (int q = 0; q < STEP / 4; ++q) {
      const float4 w0 = w_tile[4 * q][quad], w1 = w_tile[4 * q + 1][quad];
      const float4 w2 = w_tile[4 * q + 2][quad], w3 = w_tile[4 * q + 3][quad];
      UNROLL for (int i = 0; i < ROWS; ++i) {
        const float4 v = x_tile[row + i * rows][q];
        sums[i] = mad(v.w, w3, mad(v.z, w2, mad(v.y, w1, mad(v.x, w0, sums[i]))));
      }
    }
    barrier(CLK_LOCAL_MEM_FENCE);
  }

  const int column = first_column + 4 * quad;
  if (column >= a.n) return;
  const float4 offset = bias_at(bias, a, group, column);
  UNROLL_ON_GPU for (int i = 0; i < ROWS; ++i) {
    const int pixel = first_pixel + row + i * rows;
    if (pixel < a.m && partial) {
      *partial_at(partial, a, split, group, pixel, column) = sums[i];
    } else if (pixel < a.m) {
      const float4 added = residual_at(residual, a, group, pixel, column);
      put(epilogue(sums[i] + offset, added, a.residual_last, a.activation), y, a.y, pixel, group * a.n + column, a.n - column);
    }
  }
}

#undef THREADS
#undef X_LOADS
#undef W_LOADS
#undef FETCH
