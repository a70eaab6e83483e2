// Follows reduce.cl and matmul.cl. Several small steps in one launch, since a launch costs more than any of them.

#ifdef WITH_attention
// A work-group takes one query, and keeps its scores in local memory. It has a work-item for each value of a head, or more.
kernel void attention(IN q, IN keys, IN values, IN mask, OUT out, Attention a) {
  local float4 shared[GROUP];
  local float query[MOST_HEAD_DEPTH], scores[MOST_KEYS];
  const int id = get_local_id(0), size = get_local_size(0);
  const Lines all = {1, a.length, 1, size};
  const Seat seat = {0, id, 1};
  uint rest = get_group_id(0);
  const int row = peel(&rest, a.queries);
  const int4 index = batch_index(a.batch, rest);
  for (int i = id; i < a.depth; i += size) query[i] = load(q + item_at(a.q, index, row, i));
  barrier(CLK_LOCAL_MEM_FENCE);

  float most = -FLT_MAX, total = 0.f;
  ROLLED for (int key = id; key < a.length; key += size) {
    global const real* from = keys + item_at(a.keys, index, 0, key);
    float score = 0.f;
#pragma unroll 8
    for (int i = 0; i < a.depth; ++i) score = mad(query[i], load(from + i * a.keys.row), score);
    scores[key] = masked(a.alpha * score, mask, a.mask, index, row, key);
    most = fmax(most, scores[key]);
  }
  most = pooled(most, MAX, all, seat, shared).x;
  ROLLED for (int key = id; key < a.length; key += size) total += scores[key] = weight(scores[key] - most);
  total = pooled(total, SUM, all, seat, shared).x;

  const int parts = size / a.value_depth, part = id / a.value_depth, column = id % a.value_depth;
  global const real* from = values + item_at(a.values, index, 0, column);
  float sum = 0.f;
#pragma unroll 8
  for (int key = part < parts ? part : a.length; key < a.length; key += parts) {
    sum = mad(scores[key], load(from + key * a.values.row), sum);
  }
  shared[id].x = sum;
  barrier(CLK_LOCAL_MEM_FENCE);
  if (part) return;
  ROLLED for (int other = 1; other < parts; ++other) sum += shared[other * a.value_depth + column].x;
  store(sum / total, out + item_at(a.out, index, row, column));
}
#endif

#ifdef WITH_excitation
// The gates of squeeze-and-excitation: the mean of the pixels, and two layers. Each is a weighted sum of rows.
// A work-group takes one image. It has a work-item for each 4 channels, or more.
kernel void excitation(IN x, FLOATS squeeze, FLOATS excite, OUT y, Excitation a) {
  local float4 shared[GROUP], results[MOST_GATED_CHANNELS / 4];
  const int id = get_local_id(0), image = get_group_id(0);
  global const real* rows = x + a.x.at + image * a.pixels * a.x.pitch;
  int count = a.pixels, pitch = a.x.pitch, width = a.channels;
  ROLLED for (int stage = 0; stage < 3; ++stage) {
    const int columns = quads(width), parts = get_local_size(0) / columns, part = id / columns, quad = id % columns;
    float4 sum = 0.f;
#pragma unroll 8
    for (int row = part < parts ? part : count; row < count; row += parts) {
      sum = mad(stage ? ((local float*)results)[row] : 1.f, load4(rows + row * pitch + 4 * quad), sum);
    }
    shared[id] = sum;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (!part) {
      ROLLED for (int other = 1; other < parts; ++other) sum += shared[other * columns + quad];
      if (stage) {
        sum += ((global const float4*)(stage == 1 ? squeeze : excite))[quad];
        sum = activate(sum, stage == 1 ? a.squeeze.activation : a.excite.activation);
      }
      results[quad] = stage ? sum : sum / count;
      if (stage == 2) put(sum, y, a.y, image, 4 * quad, width - 4 * quad);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    count = width;
    width = stage ? a.excite.n : a.squeeze.n;
    pitch = stage ? a.excite.padded_n : a.squeeze.padded_n;
    rows = (global const real*)((stage ? excite : squeeze) + pitch);
  }
}
#endif
