// What this CPU has. Included by context.pyx alone.
#pragma once

#include <vector>

#include "../kernels/api.h"

#if defined(PL_X86)
#include <cpuid.h>
#endif
#if defined(__linux__)
#include <sys/auxv.h>
#include <sys/syscall.h>
#include <unistd.h>
#endif

namespace pl {

namespace baseline {
extern const Kernels table;
}
namespace avx2 {
extern const Kernels table;
}
namespace avx512 {
extern const Kernels table;
}

// A table, and the products that it may use at low precision and on quantised values.
struct InstructionSet {
  const char* name;
  const Kernels* kernels;
  int low_dots, int8_dots;
};

inline bool has_bits(uint64_t value, uint64_t bits) { return (value & bits) == bits; }

#if defined(PL_X86)
constexpr unsigned kAmdVendor = 0x68747541;

struct CpuId {
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;

  explicit CpuId(unsigned leaf, unsigned subleaf = 0) { __get_cpuid_count(leaf, subleaf, &eax, &ebx, &ecx, &edx); }
};

// The registers that the operating system saves.
inline uint64_t saved_state() {
  if (!has_bits(CpuId(1).ecx, 1u << 27)) return 0;
  unsigned low, high;
  asm volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
  return low;
}
#endif

// The sanitized build has stand-ins for AMX and AVX-VNNI. See kernels/narrow/software_tiles.h.
#if defined(PL_SANITIZE)
constexpr bool kHasStandIns = true;
#else
constexpr bool kHasStandIns = false;
#endif

// Linux hands out AMX state only to a process that asks. Windows does so on first use.
inline bool enable_tiles() {
#if defined(PL_X86) && defined(__linux__)
  constexpr int kRequestPermission = 0x1023, kTileData = 18;
  return kHasStandIns || syscall(SYS_arch_prctl, kRequestPermission, kTileData) == 0;
#elif defined(PL_X86) && defined(_WIN32)
  return true;
#else
  return false;
#endif
}

#if defined(PL_ARM)
struct ArmFeatures {
  bool dot_product, fp16;
};

inline ArmFeatures arm_features() {
#if defined(__linux__)
  // HWCAP_ASIMDDP and HWCAP_ASIMDHP, which old C libraries do not name.
  constexpr uint64_t kDotProduct = 1 << 20, kFp16 = 1 << 10;
  return {has_bits(getauxval(AT_HWCAP), kDotProduct), has_bits(getauxval(AT_HWCAP), kFp16)};
#elif defined(__APPLE__)
  return {true, true};
#else
  return {false, false};
#endif
}
#endif

// Slowest first.
inline std::vector<InstructionSet> supported_instruction_sets() {
  std::vector<InstructionSet> sets{{"baseline", &baseline::table, kBf16Weights, kInt8Pairs}};
#if defined(PL_X86)
  const uint64_t saved = saved_state();
  const CpuId extended(7);
  constexpr unsigned kFma = 1u << 12, kAvx2 = 1u << 5, kAvx512 = 0xc0030000, kVnni = 1u << 11, kBf16 = 1u << 5;
  constexpr unsigned kAvxVnni = 1u << 4, kAmx = 0x3400000;
  if (!has_bits(saved, 0x6) || !has_bits(CpuId(1).ecx, kFma) || !has_bits(extended.ebx, kAvx2)) return sets;
  sets.push_back({"avx2", &avx2::table, kBf16Weights, kInt8Pairs});
  if (kHasStandIns || has_bits(CpuId(7, 1).eax, kAvxVnni))
    sets.push_back({"avx_vnni", &avx2::table, kBf16Weights, kInt8Dots});
  if (!has_bits(saved, 0xe6) || !has_bits(extended.ebx, kAvx512)) return sets;
  sets.push_back({"avx512", &avx512::table, kBf16Weights, kInt8Pairs});
  if (!has_bits(extended.ecx, kVnni)) return sets;
  const InstructionSet vnni{"avx512_vnni", &avx512::table, kBf16Weights, kInt8Dots};
  const InstructionSet bf16{"avx512_bf16", &avx512::table, kBf16Dots, kInt8Dots};
  sets.push_back(vnni);
  if (!has_bits(CpuId(7, 1).eax, kBf16)) return sets;
  // Intel's bf16 vector product is no faster than float32.
  sets.insert(sets.end() - (CpuId(0).ebx != kAmdVendor), bf16);
  if (kHasStandIns || (has_bits(saved, 0x60000) && has_bits(extended.edx, kAmx)))
    sets.push_back({"amx", &avx512::table, kBf16Tiles, kInt8Tiles});
#elif defined(PL_ARM)
  const ArmFeatures has = arm_features();
  if (has.dot_product) sets.push_back({"dotprod", &baseline::table, kBf16Weights, kInt8Dots});
  if (has.fp16) sets.push_back({"fp16", &baseline::table, kFp16Dots, sets.back().int8_dots});
#endif
  return sets;
}

// Whether vector additions run beside the multiply-adds at no cost to them, as on AMD from Zen 3.
inline bool has_spare_adders() {
#if defined(PL_X86)
  constexpr unsigned kZen3Family = 0x19;
  const unsigned signature = CpuId(1).eax, family = (signature >> 8 & 0xf) + (signature >> 20 & 0xff);
  return CpuId(0).ebx == kAmdVendor && family >= kZen3Family;
#else
  return false;
#endif
}

Index l2_bytes() {
  static const Index bytes = [] {
    Index reported = 0;
#if defined(_SC_LEVEL2_CACHE_SIZE)
    reported = sysconf(_SC_LEVEL2_CACHE_SIZE);
#elif defined(PL_X86)
    constexpr unsigned kCacheLeaf = 0x80000006;
    reported = Index(CpuId(kCacheLeaf).ecx >> 16) << 10;
#endif
    return reported >= 256 << 10 && reported <= 4 << 20 ? reported : 1 << 20;
  }();
  return bytes;
}

}  // namespace pl
