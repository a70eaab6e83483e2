// Follows matmul.cl, once for each size. out = alpha * x * y + added, for batches of matrices with any strides.
// A work-group of SIDE by SIDE computes 4 by 4 results each, STEP of k at a time.

#define TILE (4 * SIDE)
#define LOADS (TILE * STEP / (SIDE * SIDE))

// Visits this work-item's share of a tile. Neighbouring work-items read along the matrix's contiguous axis.
#define EACH_ITEM(k_stride, statement)                                                                      \
  UNROLL_ON_GPU for (int turn = 0; turn < LOADS; ++turn) {                                                  \
    const int item = get_local_id(0) + turn * SIDE * SIDE;                                                  \
    const int j = k_stride == 1 ? item % STEP : item / TILE, i = k_stride == 1 ? item / STEP : item % TILE; \
    statement;                                                                                              \
  }

kernel __attribute__((reqd_work_group_size(SIDE * SIDE, 1, 1))) void VARIANT(IN x, IN y, IN added, OUT out, Matmul a) {
  local float4 x_tile[STEP][SIDE + 1], y_tile[STEP][SIDE + 1];
  uint rest = get_group_id(0);
  const int first_column = TILE * peel(&rest, (a.n + TILE - 1) / TILE);
  const int first_row = TILE * peel(&rest, (a.m + TILE - 1) / TILE);
  const int4 index = batch_index(a.batch, rest);
  x += item_at(a.x, index, first_row, 0), y += item_at(a.y, index, 0, first_column);
  const int quad = get_local_id(0) % SIDE, band = get_local_id(0) / SIDE;
  float4 sums[4] = {0.f, 0.f, 0.f, 0.f};
  float x_next[LOADS], y_next[LOADS];
  // A step's values travel to registers while those of the step before are multiplied.
  ROLLED for (int k = 0;; k += STEP) {
    const int rows = a.m - first_row, columns = a.n - first_column, depth = a.k - k;
    EACH_ITEM(a.x.column, x_next[turn] = i < rows && j < depth ? load(x + i * a.x.row + (k + j) * a.x.column) : 0.f)
    EACH_ITEM(a.y.row, y_next[turn] = i < columns && j < depth ? load(y + i * a.y.column + (k + j) * a.y.row) : 0.f)
    _Pragma("unroll 4") for (int i = 0; i < (k ? STEP : 0); ++i) {
      const float4 u = x_tile[i][band], v = y_tile[i][quad];
      sums[0] = mad(u.x, v, sums[0]), sums[1] = mad(u.y, v, sums[1]);
      sums[2] = mad(u.z, v, sums[2]), sums[3] = mad(u.w, v, sums[3]);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    if (depth <= 0) break;
    EACH_ITEM(a.x.column, ((local float*)x_tile[j])[i] = x_next[turn])
    EACH_ITEM(a.y.row, ((local float*)y_tile[j])[i] = y_next[turn])
    barrier(CLK_LOCAL_MEM_FENCE);
  }
  const int column = first_column + 4 * quad, left = a.n - column;
  if (left <= 0) return;
  const View anywhere = {0, 0, a.out_alignment};
  ROLLED for (int row = first_row + 4 * band; row < min(first_row + 4 * band + 4, a.m); ++row) {
    float4 v = a.alpha * sums[0];
    sums[0] = sums[1], sums[1] = sums[2], sums[2] = sums[3];
    if (added) v += gather(added + item_at(a.added, index, row, column), a.added.column, left);
    put(v, out, anywhere, 0, item_at(a.out, index, row, column), left);
  }
}

#undef TILE
#undef LOADS
#undef EACH_ITEM
