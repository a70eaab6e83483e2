// Denormal numbers are very slow on most CPUs, so kernels treat them as zero, as Paddle does.
#pragma once

#include <cstdint>

#include "../kernels/cpu.h"

#if defined(PL_X86)
#include <xmmintrin.h>
#else
#include <cfenv>
#endif

namespace pl {

#if defined(PL_ARM)
inline void set_float_mode(uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode)); }

inline uint64_t enter_kernel_float_mode() {
  uint64_t saved;
  asm volatile("mrs %0, fpcr" : "=r"(saved));
  set_float_mode(uint64_t(1) << 24);
  return saved;
}
#elif defined(PL_X86)
inline void set_float_mode(uint64_t mode) { _mm_setcsr(unsigned(mode)); }

// Also rounds to nearest and masks every exception. Returns the caller's mode.
inline uint64_t enter_kernel_float_mode() {
  const uint64_t saved = _mm_getcsr();
  set_float_mode(0x9fc0);
  return saved;
}
#else
// Standard C++ has no way to flush denormal numbers, so only the rounding is set.
inline void set_float_mode(uint64_t mode) { std::fesetround(int(mode)); }

inline uint64_t enter_kernel_float_mode() {
  const uint64_t saved = std::fegetround();
  set_float_mode(FE_TONEAREST);
  return saved;
}
#endif

}  // namespace pl
