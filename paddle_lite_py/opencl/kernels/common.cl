// Follows arguments.cl in every program. The host defines HALF (tensors are stored as half), PTX (inline PTX works), GPU,
// GROUP (the largest work-group), and WITH_ before the name of each kernel that it wants.
// Arithmetic is float either way. Kernels trust their arguments.

#define INLINE static inline __attribute__((always_inline))
// For what is seldom needed but would be copied many times. Compiling takes longer than anything else in a first run.
#define OUTLINE static __attribute__((noinline))
#define UNROLL _Pragma("unroll")
#define ROLLED _Pragma("nounroll")
// A CPU's compiler takes seconds over long kernels, and they run no faster there.
#if GPU
#define UNROLL_ON_GPU UNROLL
#define CONVERSION INLINE
#else
#define UNROLL_ON_GPU ROLLED
#define CONVERSION OUTLINE
#endif
// For kernels only: Oclgrind cannot run a function with such parameters once it is inlined.
#define IN global const real* restrict
#define OUT global real* restrict
#define FLOATS global const float* restrict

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

OUTLINE float4 load_unaligned(global const real* p, int left) { return gather(p, 1, left); }

OUTLINE void store_unaligned(float4 v, global real* p, int left) {
  store(v.x, p);
  if (left > 1) store(v.y, p + 1);
  if (left > 2) store(v.z, p + 2);
  if (left > 3) store(v.w, p + 3);
}

// Four values of a row from `column` on, of which `left` exist.
INLINE float4 get(global const real* p, View view, int row, int column, int left) {
  p += view.at + row * view.pitch + column;
  return view.alignment >= 4 ? load4(p) : load_unaligned(p, left);
}

INLINE void put(float4 v, global real* p, View view, int row, int column, int left) {
  p += view.at + row * view.pitch + column;
  if (view.alignment >= 4) {
    store4(v, p);
  } else {
    store_unaligned(v, p, left);
  }
}

INLINE int quads(int count) { return (count + 3) >> 2; }

// A work-group shares out the values of `i` below `count`.
#define EACH_OF(count) ROLLED for (int i = get_local_id(0); i < (count); i += get_local_size(0))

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
