// Follows tensor_cores.cl, once for each tile. A work-group computes TILE_M pixels by TILE_N outputs, 32 of k at a
// time with STAGES of them in flight, and a warp WARP_M by WARP_N.
//
// Weights are [group][padded_k / 32][padded_n][32]. Each 32 outputs are ordered so that the sums which a lane ends up
// with are 8 neighbours. Results that are not aligned to 8 must go through `partial`.

#define THREADS (32 * TILE_M / WARP_M * TILE_N / WARP_N)
#define LOAD_ROWS (THREADS / 4)
#define STAGE_BYTES (64 * (TILE_M + TILE_N))

kernel __attribute__((reqd_work_group_size(THREADS, 1, 1)))
void VARIANT(IN x, FLOATS filter, IN residual, OUT y, global float* partial, Conv a) {
  local uint4 stages[STAGES * STAGE_BYTES / 16];
  const uint base = (uint)(size_t)stages;
  const int id = get_local_id(0), lane = id % 32, warp = id / 32;
  uint tile = get_group_id(0), group = get_group_id(1);
  const int first_column = TILE_N * peel(&tile, (a.n + TILE_N - 1) / TILE_N), first_pixel = TILE_M * tile;
  const int split = peel(&group, a.splits), begin = split * a.share;
  const int steps = (min(begin + a.share, a.padded_k) - begin) / 32;
  const int warp_row = warp / (TILE_N / WARP_N) * WARP_M, warp_column = warp % (TILE_N / WARP_N) * WARP_N;

  Origin origins[TILE_M / LOAD_ROWS];
  UNROLL for (int i = 0; i < TILE_M / LOAD_ROWS; ++i) origins[i] = origin_of(a, first_pixel + id / 4 + i * LOAD_ROWS, group);
  Tap tap = tap_of(a, begin + 8 * (id % 4));
  global const half* w = weights_in(filter, a) + 32 * first_column + 8 * id;
  w += ((size_t)group * a.padded_k + begin) * a.padded_n;
  const uint own_chunk = base + chunk_at(id / 4, id % 4);

#define FETCH(stage)                                                                                           \
  UNROLL for (int i = 0; i < TILE_M / LOAD_ROWS; ++i) {                                                        \
    const bool exists = inside(a, origins[i], tap);                                                            \
    const int at = exists ? origins[i].at + tap_offset(a, tap) : 0;                                            \
    copy_async(own_chunk + (stage) * STAGE_BYTES + 64 * i * LOAD_ROWS, x + at, exists);                        \
  }                                                                                                            \
  UNROLL for (int i = 0; i < TILE_N / LOAD_ROWS; ++i) {                                                        \
    copy_async(own_chunk + (stage) * STAGE_BYTES + 64 * (TILE_M + i * LOAD_ROWS), w + 32 * i * LOAD_ROWS, true); \
  }                                                                                                            \
  tap = advanced(a, tap, 32);                                                                                  \
  w += 32 * a.padded_n;

  UNROLL for (int stage = 0; stage < STAGES - 1; ++stage) {
    if (stage < steps) { FETCH(stage) }
    commit_copies();
  }

  float4 sums[WARP_M / 16][WARP_N / 8];
  UNROLL for (int i = 0; i < WARP_M / 16; ++i) {
    UNROLL for (int j = 0; j < WARP_N / 8; ++j) sums[i][j] = 0.f;
  }
  const uint x_chunk = chunk_at(warp_row + lane % 16, lane / 16);
  const uint w_chunk = chunk_at(TILE_M + warp_column + lane % 8 + lane / 16 * 8, lane / 8 % 2);
  for (int step = 0, stage = 0, spare = STAGES - 1; step < steps; ++step) {
    AWAIT_COPIES(STAGES - 2);
    barrier(CLK_LOCAL_MEM_FENCE);
    if (step + STAGES - 1 < steps) { FETCH(spare) }
    commit_copies();
    const uint from = base + stage * STAGE_BYTES;
    UNROLL for (int part = 0; part < 2; ++part) {
      uint4 xs[WARP_M / 16], ws[WARP_N / 16];
      UNROLL for (int i = 0; i < WARP_M / 16; ++i) xs[i] = load_matrices(from + (x_chunk ^ 32 * part) + 64 * 16 * i);
      UNROLL for (int j = 0; j < WARP_N / 16; ++j) ws[j] = load_matrices(from + (w_chunk ^ 32 * part) + 64 * 16 * j);
      UNROLL for (int i = 0; i < WARP_M / 16; ++i) {
        UNROLL for (int j = 0; j < WARP_N / 16; ++j) {
          sums[i][2 * j] = multiply_add(xs[i], ws[j].lo, sums[i][2 * j]);
          sums[i][2 * j + 1] = multiply_add(xs[i], ws[j].hi, sums[i][2 * j + 1]);
        }
      }
    }
    spare = stage;
    stage = stage + 1 == STAGES ? 0 : stage + 1;
  }

  global const float* bias = filter + group * a.padded_n;
  const int top = first_pixel + warp_row + lane / 4;
  UNROLL for (int j = 0; j < WARP_N / 8; j += 4) {
    const int column = first_column + warp_column + 8 * j + 8 * (lane % 4), channel = group * a.n + column;
    if (column >= a.n) continue;
    // All the residuals are asked for before the first is needed.
    uint4 added[WARP_M / 8];
    UNROLL for (int r = 0; r < WARP_M / 8; ++r) {
      added[r] = 0;
      if (residual && !partial && top + 8 * r < a.m) {
        added[r] = *(global const uint4*)(residual + (a.residual.at + (top + 8 * r) * a.residual.pitch + channel));
      }
    }
    const float4 low_bias = unchanging(bias + column), high_bias = unchanging(bias + column + 4);
    UNROLL for (int r = 0; r < WARP_M / 8; ++r) {
      const int pixel = top + 8 * r;
      if (pixel >= a.m) continue;
#define PAIR(offset) (r % 2 ? sums[r / 2][j + offset].hi : sums[r / 2][j + offset].lo)
      float4 low = (float4)(PAIR(0), PAIR(1)), high = (float4)(PAIR(2), PAIR(3));
      if (partial) {
        global float4* to = partial_at(partial, a, split, group, pixel, column);
        to[0] = low, to[1] = high;
        continue;
      }
      low = epilogue(low + low_bias, (float4)(unpack(added[r].x), unpack(added[r].y)), a.residual_last, a.activation);
      high = epilogue(high + high_bias, (float4)(unpack(added[r].z), unpack(added[r].w)), a.residual_last, a.activation);
      *(global uint4*)(y + (a.y.at + pixel * a.y.pitch + channel)) = (uint4)(pack(low.lo), pack(low.hi), pack(high.lo), pack(high.hi));
    }
  }
}

#undef THREADS
#undef LOAD_ROWS
#undef STAGE_BYTES
#undef FETCH
#undef PAIR
