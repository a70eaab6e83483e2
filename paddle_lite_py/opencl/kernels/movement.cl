// Strided copies, arithmetic on broadcast tensors, and changes of type and layout.

// The first seven are BinaryKind of pyx/kernels/api.h.
enum { ADD, SUBTRACT, MULTIPLY, DIVIDE, MAXIMUM, MINIMUM, PRELU, FIRST, MULTIPLY_ADD };

// Axes are listed fastest first. The result's stride along axis 0 is 1.
typedef struct {
  View x, y, z, out;
  int kind, rank, count;
  int dims[9];
  int x_strides[9];
  int y_strides[9];
  int out_strides[9];
  Activation activation;
} Map;

INLINE float4 operand(global const real* p, View view, int offset, int stride, int left) {
  p += view.at + offset;
  return stride == 0 ? (float4)(load(p)) : stride == 1 && view.alignment >= 4 ? load4(p) : gather(p, stride, left);
}

// out = activation(x `kind` y). z is the addend of MULTIPLY_ADD, and has the strides of y. x may be out.
kernel void map(global const real* x, IN y, IN z, global real* out, Map a) {
  uint rest = get_global_id(0);
  if (rest >= a.count) return;
  const int first = 4 * peel(&rest, quads(a.dims[0])), left = a.dims[0] - first;
  int x_at = first * a.x_strides[0], y_at = first * a.y_strides[0], out_at = first;
  UNROLL for (int axis = 1; axis < 9; ++axis) {
    if (axis >= a.rank) break;
    const int index = peel(&rest, a.dims[axis]);
    x_at += index * a.x_strides[axis], y_at += index * a.y_strides[axis], out_at += index * a.out_strides[axis];
  }
  float4 u = operand(x, a.x, x_at, a.x_strides[0], left);
  if (a.kind != FIRST) {
    const float4 v = operand(y, a.y, y_at, a.y_strides[0], left);
    switch (a.kind) {
      case ADD: u += v; break;
      case SUBTRACT: u -= v; break;
      case MULTIPLY: u *= v; break;
      case DIVIDE: u /= v; break;
      case MAXIMUM: u = larger(u, v); break;
      case MINIMUM: u = smaller(u, v); break;
      case PRELU: u = select(u * v, u, u > 0.f); break;
      default: u = u * v + operand(z, a.z, y_at, a.y_strides[0], left);
    }
  }
  put(activate(u, a.activation), out, a.out, 0, out_at, left);
}

typedef struct {
  View x, gate, y;
  int count, pixels, groups, depth, padded_depth, image_stride, pixel_stride, channel_stride;
} Repack;

// An image of any strides, times its gate, as channels last with each group's channels padded with zeros.
kernel void repack(IN x, IN gate, OUT y, Repack a) {
  uint rest = get_global_id(0);
  if (rest >= a.count) return;
  const int at = a.y.at + 4 * rest;
  const int first = 4 * peel(&rest, a.padded_depth / 4), left = a.depth - first;
  const int channel = peel(&rest, a.groups) * a.depth + first, pixel = peel(&rest, a.pixels);
  float4 v = 0.f;
  if (left > 0) {
    v = gather(x + (a.x.at + rest * a.image_stride + pixel * a.pixel_stride + channel * a.channel_stride), a.channel_stride, left);
    if (gate) v *= gather(gate + (a.gate.at + rest * a.gate.pitch + channel), 1, left);
  }
  store4(v, y + at);
}

typedef struct {
  View ids, table, y;
  int count, width, padding;
} Lookup;

// The host has checked the ids.
kernel void lookup(global const int* restrict ids, IN table, OUT y, Lookup a) {
  uint row = get_global_id(0);
  const int column = 4 * peel(&row, quads(a.width)), left = a.width - column;
  if (row >= a.count) return;
  const int id = ids[a.ids.at + row];
  put(id == a.padding ? (float4)(0.f) : get(table, a.table, id, column, left), y, a.y, row, column, left);
}

#if HALF
// The float tensor starts a buffer of the arena, which has room for whole vectors.
typedef struct {
  View x, y;
  int count;
} Convert;

// A mask of -1e9 must not become infinite, or 0 times it would be NaN.
kernel void narrow(global const float* restrict x, OUT y, Convert a) {
  const int at = 4 * get_global_id(0);
  if (at < a.count) store4(bounded(*(global const float4*)(x + a.x.at + at), -65504.f, 65504.f), y + a.y.at + at);
}

kernel void widen(IN x, global float* restrict y, Convert a) {
  const int at = 4 * get_global_id(0);
  if (at < a.count) *(global float4*)(y + a.y.at + at) = get(x, a.x, 0, at, a.count - at);
}
#endif
