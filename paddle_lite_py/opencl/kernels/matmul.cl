// What products of two tensors share with attention.

INLINE int4 batch_index(Batch batch, uint flat) {
  int4 index;
  index.x = peel(&flat, batch.sizes[0]), index.y = peel(&flat, batch.sizes[1]), index.z = peel(&flat, batch.sizes[2]);
  index.w = flat;
  return index;
}

INLINE int item_at(Matrices m, int4 index, int row, int column) {
  const int matrix = m.batch[0] * index.x + m.batch[1] * index.y + m.batch[2] * index.z + m.batch[3] * index.w;
  return m.at + matrix + row * m.row + column * m.column;
}

// A mask without values is a band.
INLINE float masked(float score, global const real* values, Mask mask, int4 index, int row, int column) {
  if (mask.effect == NO_MASK) return score;
  const bool in_band = mask.low <= column - row && column - row <= mask.high;
  const float value = values ? load(values + item_at(mask.values, index, row, column)) : in_band;
  if (mask.effect == ADD_VALUE) return score + value;
  return value > 0.f ? score : mask.effect == ADD_FILL ? score + mask.fill : mask.fill;
}

#ifdef WITH_mask_scores
kernel void mask_scores(IN values, global real* scores, MaskScores a) {
  uint rest = get_global_id(0);
  if (rest >= a.count) return;
  scores += rest;
  const int column = peel(&rest, a.n), row = peel(&rest, a.m);
  store(masked(load(scores), values, a.mask, batch_index(a.batch, rest), row, column), scores);
}
#endif
