// out = alpha * x * y + mask, for batches of matrices with any strides. A work-group of 64 computes 32x32 results.

#define TILE 32
#define STEP 16

// Strides of the column, the row, and then the batch's axes, fastest first.
typedef struct { int of[6]; } Strides;

typedef struct {
  View x, y, mask, out;
  int m, n, k;
  int batch[4];
  Strides x_strides, y_strides, mask_strides, out_strides;
  float alpha;
} Matmul;

INLINE int batch_offset(Strides strides, int4 index) {
  return strides.of[2] * index.x + strides.of[3] * index.y + strides.of[4] * index.z + strides.of[5] * index.w;
}

// Fills tile[k][i] from a matrix of `size` by `depth`. Neighbouring work-items read along its contiguous axis.
INLINE void fill(local float* tile, global const real* from, int stride, int k_stride, int size, int depth) {
  UNROLL_ON_GPU for (int turn = 0; turn < TILE * STEP / 64; ++turn) {
    const int item = get_local_id(0) + 64 * turn;
    const int k = k_stride == 1 ? item % STEP : item / TILE, i = k_stride == 1 ? item / STEP : item % TILE;
    tile[k * (TILE + 4) + i] = i < size && k < depth ? load(from + i * stride + k * k_stride) : 0.f;
  }
}

kernel __attribute__((reqd_work_group_size(64, 1, 1))) void matmul(IN x, IN y, IN mask, OUT out, Matmul a) {
  local float4 x_tile[STEP][TILE / 4 + 1], y_tile[STEP][TILE / 4 + 1];
  uint rest = get_group_id(0);
  const int first_column = TILE * peel(&rest, (a.n + TILE - 1) / TILE), first_row = TILE * peel(&rest, (a.m + TILE - 1) / TILE);
  int4 index;
  index.x = peel(&rest, a.batch[0]), index.y = peel(&rest, a.batch[1]), index.z = peel(&rest, a.batch[2]), index.w = rest;
  x += a.x.at + batch_offset(a.x_strides, index) + first_row * a.x_strides.of[1];
  y += a.y.at + batch_offset(a.y_strides, index) + first_column * a.y_strides.of[0];
  const int quad = get_local_id(0) % 8, band = get_local_id(0) / 8;
  float4 sums[4] = {0.f, 0.f, 0.f, 0.f};
  for (int k = 0; k < a.k; k += STEP) {
    fill((local float*)x_tile, x + k * a.x_strides.of[0], a.x_strides.of[1], a.x_strides.of[0], a.m - first_row, a.k - k);
    fill((local float*)y_tile, y + k * a.y_strides.of[1], a.y_strides.of[0], a.y_strides.of[1], a.n - first_column, a.k - k);
    barrier(CLK_LOCAL_MEM_FENCE);
    UNROLL_ON_GPU for (int i = 0; i < STEP; ++i) {
      const float4 u = x_tile[i][band], v = y_tile[i][quad];
      sums[0] = mad(u.x, v, sums[0]), sums[1] = mad(u.y, v, sums[1]);
      sums[2] = mad(u.z, v, sums[2]), sums[3] = mad(u.w, v, sums[3]);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
  }
  const int column = first_column + 4 * quad, left = a.n - column;
  if (left <= 0) return;
  UNROLL_ON_GPU for (int i = 0; i < 4; ++i) {
    const int row = first_row + 4 * band + i;
    if (row >= a.m) break;
    float4 v = a.alpha * sums[i];
    if (mask) {
      const int at = a.mask.at + batch_offset(a.mask_strides, index) + row * a.mask_strides.of[1];
      v += gather(mask + at + column * a.mask_strides.of[0], a.mask_strides.of[0], left);
    }
    put(v, out, a.out, 0, batch_offset(a.out_strides, index) + row * a.out_strides.of[1] + column, left);
  }
}

// MaskEffect of pyx/kernels/transformer.h, which describes these fields too.
enum { ADD_VALUE, ADD_FILL, PUT_FILL };

typedef struct {
  View mask, scores;
  int count, m, n;
  int batch[4];
  Strides mask_strides;
  int effect, low, high;
  float fill;
} MaskScores;

// Applies a mask to dense scores, or a band if there is no mask.
kernel void mask_scores(IN mask, global real* scores, MaskScores a) {
  uint rest = get_global_id(0);
  if (rest >= a.count) return;
  scores += a.scores.at + rest;
  const int column = peel(&rest, a.n), row = peel(&rest, a.m);
  int4 index;
  index.x = peel(&rest, a.batch[0]), index.y = peel(&rest, a.batch[1]), index.z = peel(&rest, a.batch[2]), index.w = rest;
  const int at = batch_offset(a.mask_strides, index) + row * a.mask_strides.of[1] + column * a.mask_strides.of[0];
  const float value = mask ? load(mask + a.mask.at + at) : a.low <= column - row && column - row <= a.high;
  const float score = load(scores);
  store(a.effect == ADD_VALUE ? score + value : value > 0.f ? score : a.effect == ADD_FILL ? score + a.fill : a.fill, scores);
}
