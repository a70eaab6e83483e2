// Follows common.cl in every program. The formulas are those of pyx/kernels/activations.h: the host makes a branch of
// each, with `formula_` before every function that it calls, and defines CHEAP_FORMULAS and COSTLY_FORMULAS as those.
// The cheap kinds end with LAST_CHEAP_KIND.

// These serve for float and float4 alike.
#define formula_splat(number) ((Vec)((float)(number)))
#define formula_fma(x, a, b) ((x) * (a) + (b))
#define formula_if_less(p, q, yes, no) ((p) < (q) ? (yes) : (no))
#define formula_clamp(x, low, high) ((x) < (low) ? (low) : (x) > (high) ? (high) : (x))
#define formula_relu(x) fmax(x, 0.f)
#define formula_min fmin
#define formula_abs fabs
#define formula_sqrt sqrt
#define formula_exp exp
#define formula_tanh tanh
#define formula_erf erf
#define formula_erfc_positive erfc

INLINE float costly_formula(int kind, float x, float a, float b, float low, float high) {
  typedef float Vec;
  COSTLY_FORMULAS
  return x;
}

// Adding -0 leaves both zeros as they are.
#define SCALED(x, factor, shift) ((x) * (factor) + ((shift) == 0.f ? -0.f : (shift)))

// What few layers need, in one call, since each call takes long to compile.
OUTLINE float4 finish_slowly(float4 x, int kind, float4 numbers, float scale, float shift, float4 levels) {
  // The lanes take turns in the first place, so that the code has one copy of the formulas.
  ROLLED for (int lane = 0; lane < 4 && kind > LAST_CHEAP_KIND; ++lane) {
    x = (float4)(x.s123, costly_formula(kind, x.s0, numbers.s0, numbers.s1, numbers.s2, numbers.s3));
  }
  x = SCALED(x, scale, shift);
  return levels.s0 == 0.f ? x : rint(bounded(x * levels.s0, levels.s1, levels.s2)) * levels.s3;
}

INLINE float4 cheap_formula(float4 x, Activation f) {
  typedef float4 Vec;
  const int kind = f.kind;
  const Vec a = f.a, b = f.b, low = f.low, high = f.high;
  CHEAP_FORMULAS
  return x;
}

INLINE float4 activate(float4 x, Activation f) {
  x = cheap_formula(x, f);
  if (f.kind <= LAST_CHEAP_KIND && f.levels.factor == 0.f) return SCALED(x, f.scale, f.shift);
  const float4 levels = (float4)(f.levels.factor, f.levels.low, f.levels.high, f.levels.step);
  return finish_slowly(x, f.kind, (float4)(f.a, f.b, f.low, f.high), f.scale, f.shift, levels);
}

// What follows the bias in a convolution or a product. A missing residual is 0.
INLINE float4 epilogue(float4 sum, float4 residual, int residual_last, Activation f) {
  const float4 activated = activate(residual_last ? sum : sum + residual, f);
  return residual_last ? activated + residual : activated;
}
