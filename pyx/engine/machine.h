// What this CPU has. Included by context.pyx alone, which links the kernel tables.
#pragma once

#include <vector>

#include "../kernels/api.h"

#if defined(__x86_64__) || defined(_M_X64)
#define PL_X86
#endif
#if defined(_MSC_VER)
#include <intrin.h>
#else
#include <unistd.h>
#endif

namespace pl {

namespace baseline { extern const Kernels table; }
namespace avx2 { extern const Kernels table; }
namespace avx512 { extern const Kernels table; }

// Slowest first.
inline std::vector<const Kernels*> supported_kernels() {
  std::vector<const Kernels*> tables{&baseline::table};
#if defined(PL_X86) && defined(_MSC_VER)
  int basic[4], extended[4];
  __cpuid(basic, 1);
  __cpuidex(extended, 7, 0);
  const auto saved_by_os = basic[2] >> 27 & 1 ? _xgetbv(0) : 0;
  const bool has_avx2 = (saved_by_os & 0x6) == 0x6 && (basic[2] >> 12 & 1) && (extended[1] >> 5 & 1);
  const bool has_avx512 = (saved_by_os & 0xe6) == 0xe6 && (extended[1] & 0xc0030000) == 0xc0030000;
#elif defined(PL_X86)
  const bool has_avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
  const bool has_avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
                          __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl");
#endif
#if defined(PL_X86)
  if (has_avx2) tables.push_back(&avx2::table);
  if (has_avx2 && has_avx512) tables.push_back(&avx512::table);
#endif
  return tables;
}

Index l2_bytes() {
  static const Index bytes = [] {
    Index reported = 0;
#if defined(_SC_LEVEL2_CACHE_SIZE)
    reported = sysconf(_SC_LEVEL2_CACHE_SIZE);
#endif
    return reported >= 256 << 10 && reported <= 4 << 20 ? reported : 1 << 20;
  }();
  return bytes;
}

}  // namespace pl
