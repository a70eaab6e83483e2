// Work along the middle axis of an [outer, length, inner] tensor.
// `team` work-items, a power of two, share each line; they are neighbours if the line is contiguous.

// ReduceKind of pyx/kernels/api.h. A mean is a sum with a factor.
enum { SUM, MEAN, MAX, MIN };

typedef struct { int outer, length, inner, team; } Lines;

typedef struct { int line, member, spacing; } Seat;

INLINE Seat seat_in(Lines lines) {
  const int id = get_local_id(0), teams = GROUP / lines.team;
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
  for (int half_team = lines.team / 2; half_team > 0; half_team /= 2) {
    if (seat.member < half_team) shared[id] = combined(shared[id], shared[id + half_team * seat.spacing], kind);
    barrier(CLK_LOCAL_MEM_FENCE);
  }
  const float4 total = shared[id - seat.member * seat.spacing];
  barrier(CLK_LOCAL_MEM_FENCE);
  return total;
}

typedef struct {
  View x, y;
  Lines lines;
  int kind, parts;
  float factor;
} Reduce;

// The result is [outer, parts, inner], where part p takes every `parts`-th stretch of a line. A line is 4 values wide.
kernel __attribute__((reqd_work_group_size(GROUP, 1, 1))) void reduce(IN x, OUT y, Reduce a) {
  local float4 shared[GROUP];
  const Seat seat = seat_in(a.lines);
  uint outer = seat.line;
  const int column = 4 * peel(&outer, quads(a.lines.inner)), left = a.lines.inner - column, part = peel(&outer, a.parts);
  const int length = outer < a.lines.outer ? a.lines.length : 0;
  float4 total = a.kind == MAX ? -INFINITY : a.kind == MIN ? INFINITY : 0.f;
  for (int i = part * a.lines.team + seat.member; i < length; i += a.parts * a.lines.team) {
    total = combined(total, get(x, a.x, outer * length + i, column, left), a.kind);
  }
  total = pooled(total, a.kind, a.lines, seat, shared);
  if (length && seat.member == 0) put(total * a.factor, y, a.y, outer * a.parts + part, column, left);
}

typedef struct {
  View x, y;
  Lines lines;
} Softmax;

// As in Paddle, the distance from the maximum stops at 64.
INLINE float weight(float distance) { return exp(distance < -64.f ? -64.f : distance); }

kernel __attribute__((reqd_work_group_size(GROUP, 1, 1))) void softmax(IN x, OUT y, Softmax a) {
  local float4 shared[GROUP];
  const Seat seat = seat_in(a.lines);
  uint outer = seat.line;
  const int inner = a.lines.inner, column = peel(&outer, inner);
  const int length = outer < a.lines.outer ? a.lines.length : 0, start = outer * length * inner + column;
  x += a.x.at + start, y += a.y.at + start;
  // Not -inf, so that a row that is all masked comes out uniform.
  float most = -FLT_MAX, total = 0.f;
  for (int i = seat.member; i < length; i += a.lines.team) most = fmax(most, load(x + i * inner));
  most = pooled(most, MAX, a.lines, seat, shared).x;
  for (int i = seat.member; i < length; i += a.lines.team) total += weight(load(x + i * inner) - most);
  total = pooled(total, SUM, a.lines, seat, shared).x;
  for (int i = seat.member; i < length; i += a.lines.team) store(weight(load(x + i * inner) - most) / total, y + i * inner);
}

typedef struct {
  View x, y, means, variances;
  Lines lines;
  float epsilon;
  int centered;
} LayerNorm;

kernel __attribute__((reqd_work_group_size(GROUP, 1, 1)))
void layer_norm(IN x, global const float* restrict scale, global const float* restrict bias, OUT y, OUT means,
                OUT variances, LayerNorm a) {
  local float4 shared[GROUP];
  const Seat seat = seat_in(a.lines);
  const int length = seat.line < a.lines.outer ? a.lines.length : 0;
  x += a.x.at + seat.line * length, y += a.y.at + seat.line * length;
  float mean = 0.f, variance = 0.f;
  for (int i = seat.member; a.centered && i < length; i += a.lines.team) mean += load(x + i);
  mean = pooled(mean, SUM, a.lines, seat, shared).x / a.lines.length;
  for (int i = seat.member; i < length; i += a.lines.team) variance += (load(x + i) - mean) * (load(x + i) - mean);
  variance = pooled(variance, SUM, a.lines, seat, shared).x / a.lines.length;
  const float factor = rsqrt(variance + a.epsilon);
  for (int i = seat.member; i < length; i += a.lines.team) {
    store((load(x + i) - mean) * factor * (scale ? scale[i] : 1.f) + (bias ? bias[i] : 0.f), y + i);
  }
  if (length && seat.member == 0 && means) store(mean, means + a.means.at + seat.line);
  if (length && seat.member == 0 && variances) store(variance, variances + a.variances.at + seat.line);
}
