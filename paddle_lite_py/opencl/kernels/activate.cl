// Follows common.cl in every program. The formulas are those of pyx/kernels/activations.h: the host makes a branch of
// each, with `formula_` before every function that it calls, and defines CHEAP_FORMULAS and COSTLY_FORMULAS as those.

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

OUTLINE float costly_formula(int kind, float x, float a, float b, float low, float high) {
  typedef float Vec;
  COSTLY_FORMULAS
  return x;
}

OUTLINE float4 costly_formulas(int kind, float4 x, float a, float b, float low, float high) {
#define LANE(lane) costly_formula(kind, x.lane, a, b, low, high)
  return (float4)(LANE(s0), LANE(s1), LANE(s2), LANE(s3));
#undef LANE
}

INLINE float4 formula(float4 x, Activation f) {
  typedef float4 Vec;
  const int kind = f.kind;
  const Vec a = f.a, b = f.b, low = f.low, high = f.high;
  CHEAP_FORMULAS
  return costly_formulas(kind, x, f.a, f.b, f.low, f.high);
}

OUTLINE float4 on_levels(float4 x, float factor, float low, float high, float step) {
  return rint(bounded(x * factor, low, high)) * step;
}

INLINE float4 activate(float4 x, Activation f) {
  // Adding -0 leaves both zeros as they are.
  x = formula(x, f) * f.scale + (f.shift == 0.f ? -0.f : f.shift);
  return f.levels.factor == 0.f ? x : on_levels(x, f.levels.factor, f.levels.low, f.levels.high, f.levels.step);
}

// What follows the bias in a convolution or a product. A missing residual is 0.
INLINE float4 epilogue(float4 sum, float4 residual, int residual_last, Activation f) {
  const float4 activated = activate(residual_last ? sum : sum + residual, f);
  return residual_last ? activated + residual : activated;
}
