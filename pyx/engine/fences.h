// Under AddressSanitizer, closes the parts of the arena that a step has no business in. In any other build, nothing.
#pragma once

#include "../kernels/api.h"

#if defined(PL_SANITIZE)
#include <sanitizer/asan_interface.h>
#endif

namespace pl {

#if defined(PL_SANITIZE)
constexpr bool kFenced = true;
inline void forbid(const void* begin, Index bytes) { __asan_poison_memory_region(begin, bytes); }
inline void allow(const void* begin, Index bytes) { __asan_unpoison_memory_region(begin, bytes); }
#else
constexpr bool kFenced = false;
inline void forbid(const void*, Index) {}
inline void allow(const void*, Index) {}
#endif

}  // namespace pl
