// Starts every program. The host defines HALF (tensors are stored as half), PTX (inline PTX works), GPU and GROUP.
// Arithmetic is float either way. Kernels trust their arguments, and offsets and strides count items.
//
// programs.py reads the structs and the kernels' signatures, to pack arguments by name. A kernel takes pointers and
// then one struct, whose fields are ints, floats, int arrays and other such structs.

#define INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("unroll")
// A CPU's compiler takes seconds over long kernels, and they run no faster there.
#if GPU
#define UNROLL_ON_GPU UNROLL
#define CONVERSION INLINE
#else
#define UNROLL_ON_GPU _Pragma("nounroll")
#define CONVERSION __attribute__((noinline))
#endif
#define IN global const real* restrict
#define OUT global real* restrict

// Where a tensor lies behind the pointer of the same name. `at`, `pitch` and its last dim are multiples of `alignment`.
typedef struct { int at, pitch, alignment; } View;

// Output position o reads input positions o * stride - pad + tap * dilation.
typedef struct { int size, stride, dilation, pad; } Window;

// These two are those of pyx/kernels/api.h, which explains them.
typedef struct { float factor, low, high, step; } Levels;
typedef struct { int kind; float a, b, low, high, scale, shift; Levels levels; } Activation;

#if PTX
// NVIDIA's vloada_half4 and vstorea_half4 move one value at a time.
INLINE float2 unpack(uint pair) {
  float low, high;
  __asm__("{.reg .b16 l, h; mov.b32 {l, h}, %2; cvt.f32.f16 %0, l; cvt.f32.f16 %1, h;}" : "=f"(low), "=f"(high) : "r"(pair));
  return (float2)(low, high);
}

INLINE uint pack(float2 v) {
  uint pair;
  __asm__("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(pair) : "f"(v.x), "f"(v.y));
  return pair;
}
#endif

#if HALF
typedef half real;
CONVERSION float load(global const real* p) { return vload_half(0, p); }
CONVERSION void store(float v, global real* p) { vstore_half(v, 0, p); }
#if PTX
INLINE float4 load4(global const real* p) {
  const uint2 bits = *(global const uint2*)p;
  return (float4)(unpack(bits.x), unpack(bits.y));
}
INLINE void store4(float4 v, global real* p) { *(global uint2*)p = (uint2)(pack(v.lo), pack(v.hi)); }
#else
CONVERSION float4 load4(global const real* p) { return vloada_half4(0, p); }
CONVERSION void store4(float4 v, global real* p) { vstorea_half4(v, 0, p); }
#endif
#else
typedef float real;
INLINE float load(global const real* p) { return *p; }
INLINE void store(float v, global real* p) { *p = v; }
INLINE float4 load4(global const real* p) { return *(global const float4*)p; }
INLINE void store4(float4 v, global real* p) { *(global float4*)p = v; }
#endif

// Up to four of the `left` values that lie `stride` apart; lanes beyond them are 0.
INLINE float4 gather(global const real* p, int stride, int left) {
  return (float4)(load(p), left > 1 ? load(p + stride) : 0.f, left > 2 ? load(p + 2 * stride) : 0.f,
                  left > 3 ? load(p + 3 * stride) : 0.f);
}

// Four values of a row from `column` on, of which `left` exist.
INLINE float4 get(global const real* p, View view, int row, int column, int left) {
  p += view.at + row * view.pitch + column;
  return view.alignment >= 4 ? load4(p) : gather(p, 1, left);
}

INLINE void put(float4 v, global real* p, View view, int row, int column, int left) {
  p += view.at + row * view.pitch + column;
  if (view.alignment >= 4) {
    store4(v, p);
  } else {
    store(v.x, p);
    if (left > 1) store(v.y, p + 1);
    if (left > 2) store(v.z, p + 2);
    if (left > 3) store(v.w, p + 3);
  }
}

INLINE int quads(int count) { return (count + 3) >> 2; }

// Takes the fastest-moving index off a flat one.
INLINE int peel(uint* flat, uint size) {
  const uint rest = *flat / size, index = *flat - rest * size;
  *flat = rest;
  return index;
}

// These keep a NaN, which clamp, fmax and fmin do not.
INLINE float4 bounded(float4 x, float low, float high) {
  return select(select(x, (float4)(high), x > high), (float4)(low), x < low);
}
INLINE float4 larger(float4 a, float4 b) { return select(a, b, (b > a) | (b != b)); }
INLINE float4 smaller(float4 a, float4 b) { return select(a, b, (b < a) | (b != b)); }
