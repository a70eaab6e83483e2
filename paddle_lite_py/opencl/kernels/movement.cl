// Strided copies, arithmetic on broadcast tensors, and changes of layout.

INLINE float4 operand(global const real* p, View view, int offset, int stride, int left) {
  p += view.at + offset;
  return stride == 1 && view.alignment >= 4 ? load4(p) : gather(p, stride, left);
}

#ifdef WITH_map
// out = activation(x `kind` y). z is the addend of MULTIPLY_ADD, and has the strides of y. x may be out.
kernel void map(global const real* x, IN y, IN z, global real* out, Map a) {
  uint rest = get_global_id(0);
  if (rest >= a.count) return;
  const int first = 4 * peel(&rest, quads(a.dims[0])), left = a.dims[0] - first;
  int x_at = first * a.x_strides[0], y_at = first * a.y_strides[0], out_at = first;
  UNROLL for (int axis = 1; axis < MAP_AXES; ++axis) {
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
#endif

#ifdef WITH_repack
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
#endif

#ifdef WITH_function
// The kinds are SingleKind of pyx/ops/functions.h.
kernel void function(IN x, OUT y, Function a) {
  enum { FLOOR = 2, CEIL, LOG, SIN, COS };
  const int at = get_global_id(0);
  if (at >= a.count) return;
  const float v = load(x + a.x.at + at);
  const float rounded = a.kind == FLOOR ? floor(v) : ceil(v);
  store(a.kind == LOG ? log(v) : a.kind == SIN ? sin(v) : a.kind == COS ? cos(v) : rounded, y + a.y.at + at);
}
#endif

#ifdef WITH_gather_blocks
// Each row of x is a slab, and gives the blocks that start at `places`. A negative place gives zeros.
kernel void gather_blocks(global const int* restrict places, IN x, OUT y, Gather a) {
  uint slab = get_global_id(0);
  const int column = 4 * peel(&slab, quads(a.block)), left = a.block - column, row = slab;
  const int place = places[peel(&slab, a.count)];
  if (slab >= a.slabs) return;
  put(place < 0 ? (float4)(0.f) : get(x, a.x, slab, place + column, left), y, a.y, row, column, left);
}
#endif

#ifdef WITH_pad
// Negative borders cut. The modes are BorderMode of pyx/ops/borders.h.
kernel void pad(IN x, OUT y, Pad a) {
  enum { CONSTANT, REFLECTED, EDGE, CIRCULAR };
  uint rest = get_global_id(0);
  if (rest >= a.count) return;
  int at = a.x.at, stride = 1;
  bool is_border = false;
  UNROLL for (int axis = 0; axis < PAD_AXES; ++axis) {
    if (axis >= a.rank) break;
    const int size = a.sizes[axis];
    int index = peel(&rest, a.padded[axis]) - a.before[axis];
    if ((uint)index >= (uint)size) {
      is_border = a.mode == CONSTANT;
      if (a.mode == CIRCULAR) index = (index % size + size) % size;
      if (a.mode == REFLECTED) index = index < 0 ? -index : 2 * (size - 1) - index;
      index = clamp(index, 0, size - 1);
    }
    at += index * stride, stride *= size;
  }
  store(is_border ? a.fill : load(x + at), y + a.y.at + get_global_id(0));
}
#endif
