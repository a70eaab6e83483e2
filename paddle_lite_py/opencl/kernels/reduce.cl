// Work along the middle axis of an [outer, length, inner] tensor.
// The members of a team are neighbours if their line is contiguous.

// Enough to keep a few loads in flight. Left to itself, a compiler makes far longer code.
#define SOME_AT_ONCE _Pragma("unroll 2")

typedef struct { int line, member, spacing; } Seat;

INLINE Seat seat_in(Lines lines) {
  const int id = get_local_id(0), teams = get_local_size(0) / lines.team;
  Seat seat;
  seat.spacing = lines.inner == 1 ? 1 : teams;
  seat.member = id / seat.spacing % lines.team;
  seat.line = get_group_id(0) * teams + (lines.inner == 1 ? id / lines.team : id % teams);
  return seat;
}

INLINE float4 combined(float4 a, float4 b, int kind) {
  return kind == MAX ? larger(a, b) : kind == MIN ? smaller(a, b) : a + b;
}

// The team's values combined, for every member.
INLINE float4 pooled(float4 own, int kind, Lines lines, Seat seat, local float4* shared) {
  const int id = get_local_id(0);
  shared[id] = own;
  barrier(CLK_LOCAL_MEM_FENCE);
  ROLLED for (int half_team = lines.team / 2; half_team > 0; half_team /= 2) {
    if (seat.member < half_team) shared[id] = combined(shared[id], shared[id + half_team * seat.spacing], kind);
    barrier(CLK_LOCAL_MEM_FENCE);
  }
  const float4 total = shared[id - seat.member * seat.spacing];
  barrier(CLK_LOCAL_MEM_FENCE);
  return total;
}

#ifdef WITH_reduce
// The result is [outer, parts, inner], where part p takes every `parts`-th stretch of a line. A line is 4 values wide.
kernel void reduce(IN x, OUT y, Reduce a) {
  local float4 shared[GROUP];
  const Seat seat = seat_in(a.lines);
  uint outer = seat.line;
  const int column = 4 * peel(&outer, quads(a.lines.inner)), left = a.lines.inner - column, part = peel(&outer, a.parts);
  const int length = outer < a.lines.outer ? a.lines.length : 0;
  float4 total = a.kind == MAX ? -INFINITY : a.kind == MIN ? INFINITY : 0.f;
  SOME_AT_ONCE for (int i = part * a.lines.team + seat.member; i < length; i += a.parts * a.lines.team) {
    total = combined(total, get(x, a.x, outer * length + i, column, left), a.kind);
  }
  total = pooled(total, a.kind, a.lines, seat, shared);
  if (length && seat.member == 0) put(total * a.factor, y, a.y, outer * a.parts + part, column, left);
}
#endif

// As in Paddle, the distance from the maximum stops at 64.
INLINE float limited(float distance) { return distance < -64.f ? -64.f : distance; }
INLINE float weight(float distance) { return exp(limited(distance)); }

#ifdef WITH_softmax
kernel void softmax(IN x, OUT y, Softmax a) {
  local float4 shared[GROUP];
  const Seat seat = seat_in(a.lines);
  uint outer = seat.line;
  const int inner = a.lines.inner, column = peel(&outer, inner);
  const int length = outer < a.lines.outer ? a.lines.length : 0, start = outer * length * inner + column;
  x += a.x.at + start, y += a.y.at + start;
  // Not -inf, so that a row that is all masked comes out uniform.
  float most = -FLT_MAX, total = 0.f;
  SOME_AT_ONCE for (int i = seat.member; i < length; i += a.lines.team) most = fmax(most, load(x + i * inner));
  most = pooled(most, MAX, a.lines, seat, shared).x;
  SOME_AT_ONCE for (int i = seat.member; i < length; i += a.lines.team) total += weight(load(x + i * inner) - most);
  total = pooled(total, SUM, a.lines, seat, shared).x;
  const float log_total = log(total);
  SOME_AT_ONCE for (int i = seat.member; i < length; i += a.lines.team) {
    const float distance = load(x + i * inner) - most;
    store(a.takes_log ? limited(distance) - log_total : weight(distance) / total, y + i * inner);
  }
}
#endif

#ifdef WITH_layer_norm
kernel void layer_norm(IN x, FLOATS scale, FLOATS bias, OUT y, OUT means, OUT variances, LayerNorm a) {
  local float4 shared[GROUP];
  const Seat seat = seat_in(a.lines);
  const int length = seat.line < a.lines.outer ? a.lines.length : 0;
  x += a.x.at + seat.line * length, y += a.y.at + seat.line * length;
  float mean = 0.f, variance = 0.f;
  SOME_AT_ONCE for (int i = seat.member; a.centered && i < length; i += a.lines.team) mean += load(x + i);
  mean = pooled(mean, SUM, a.lines, seat, shared).x / a.lines.length;
  SOME_AT_ONCE for (int i = seat.member; i < length; i += a.lines.team) {
    variance += (load(x + i) - mean) * (load(x + i) - mean);
  }
  variance = pooled(variance, SUM, a.lines, seat, shared).x / a.lines.length;
  const float factor = rsqrt(variance + a.epsilon);
  SOME_AT_ONCE for (int i = seat.member; i < length; i += a.lines.team) {
    store((load(x + i) - mean) * factor * (scale ? scale[i] : 1.f) + (bias ? bias[i] : 0.f), y + i);
  }
  if (length && seat.member == 0 && means) store(mean, means + a.means.at + seat.line);
  if (length && seat.member == 0 && variances) store(variance, variances + a.variances.at + seat.line);
}
#endif

#ifdef WITH_best_class
// The first position of the largest item, and what softmax gives there and at the last position.
kernel void best_class(IN x, global long* restrict positions, OUT best, OUT last, BestClass a) {
  local float4 shared[GROUP];
  const Seat seat = seat_in(a.lines);
  const int length = seat.line < a.lines.outer ? a.lines.length : 0;
  x += a.x.at + seat.line * length;
  float most = -INFINITY, total = 0.f, first = a.lines.length - 1;
  SOME_AT_ONCE for (int i = seat.member; i < length; i += a.lines.team) most = fmax(most, load(x + i));
  most = pooled(most, MAX, a.lines, seat, shared).x;
  SOME_AT_ONCE for (int i = seat.member; i < length; i += a.lines.team) {
    total += exp(load(x + i) - most);
    if (load(x + i) == most) first = fmin(first, i);
  }
  total = pooled(total, SUM, a.lines, seat, shared).x;
  first = pooled(first, MIN, a.lines, seat, shared).x;
  if (!length || seat.member) return;
  positions[a.positions.at + seat.line] = (long)first;
  store(1.f / total, best + a.best.at + seat.line);
  store(exp(load(x + length - 1) - most) / total, last + a.last.at + seat.line);
}
#endif

#ifdef WITH_group_norm
// A work-group takes one group of channels of one image.
kernel void group_norm(IN x, FLOATS scale, FLOATS bias, OUT y, OUT means, OUT variances, GroupNorm a) {
  local float4 shared[GROUP];
  const int length = a.pixels * a.group_size, line = get_group_id(0), first_channel = line % a.groups * a.group_size;
  const Lines all = {1, length, 1, get_local_size(0)};
  const Seat seat = {0, get_local_id(0), 1};
  const int start = a.channels_last ? line / a.groups * a.groups * length + first_channel : line * length;
  x += a.x.at + start, y += a.y.at + start;
#define PLACE(i) (a.channels_last ? (i) / a.group_size * a.groups * a.group_size + (i) % a.group_size : (i))
  float mean = 0.f, variance = 0.f;
  SOME_AT_ONCE for (int i = seat.member; i < length; i += all.team) mean += load(x + PLACE(i));
  mean = pooled(mean, SUM, all, seat, shared).x / length;
  SOME_AT_ONCE for (int i = seat.member; i < length; i += all.team) {
    const float distance = load(x + PLACE(i)) - mean;
    variance += distance * distance;
  }
  variance = pooled(variance, SUM, all, seat, shared).x / length;
  const float factor = rsqrt(variance + a.epsilon);
  SOME_AT_ONCE for (int i = seat.member; i < length; i += all.team) {
    const int channel = first_channel + (a.channels_last ? i % a.group_size : i / a.pixels);
    const float normal = (load(x + PLACE(i)) - mean) * factor;
    store(normal * (scale ? scale[channel] : 1.f) + (bias ? bias[channel] : 0.f), y + PLACE(i));
  }
#undef PLACE
  if (seat.member == 0 && means) store(mean, means + a.means.at + line);
  if (seat.member == 0 && variances) store(a.saves_inverse ? factor : variance, variances + a.variances.at + line);
}
#endif

#ifdef WITH_top_k
// The item with the lower rank goes first. Its high word orders the values as pyx/ops/ranks.h does, and its low word
// is the position.
INLINE long rank_of(float value, int position, const TopK a) {
  const int bits = as_int(value), ascending = value != value ? INT_MAX : bits < 0 ? -(bits & INT_MAX) : bits;
  const int key = a.largest && !(a.skips_nan && value != value) ? ~ascending : ascending;
  return upsample(key, (uint)position);
}

// Each pass over a line finds the item that follows the one found before.
kernel void top_k(IN x, OUT values, global int* restrict positions, TopK a) {
  local long shared[GROUP];
  const Seat seat = seat_in(a.lines);
  uint outer = seat.line;
  const int id = get_local_id(0), inner = a.lines.inner, column = peel(&outer, inner);
  const int length = outer < a.lines.outer ? a.lines.length : 0;
  x += a.x.at + outer * length * inner + column;
  long previous = LONG_MIN;
  ROLLED for (int found = 0; found < a.k; ++found) {
    long best = LONG_MAX;
#pragma unroll 4
    for (int i = seat.member; i < length; i += a.lines.team) {
      const long rank = rank_of(load(x + i * inner), i, a);
      if (rank < best && (!found || rank > previous)) best = rank;
    }
    shared[id] = best;
    barrier(CLK_LOCAL_MEM_FENCE);
    ROLLED for (int half_team = a.lines.team / 2; half_team > 0; half_team /= 2) {
      if (seat.member < half_team) shared[id] = min(shared[id], shared[id + half_team * seat.spacing]);
      barrier(CLK_LOCAL_MEM_FENCE);
    }
    previous = shared[id - seat.member * seat.spacing];
    barrier(CLK_LOCAL_MEM_FENCE);
    if (length && !seat.member) {
      const bool is_all_nan = a.skips_nan && previous >> 32 == INT_MAX;
      const int position = is_all_nan ? length - 1 : (int)previous, at = (outer * a.k + found) * inner + column;
      if (values) store(load(x + position * inner), values + a.values.at + at);
      if (positions && a.is_wide) ((global long*)positions)[a.positions.at + at] = position;
      if (positions && !a.is_wide) positions[a.positions.at + at] = position;
    }
  }
}
#endif
