// Which family of CPUs this is built for. Any but these two gets the portable vector type.
#pragma once

#if defined(__x86_64__) && !defined(PL_PORTABLE)
#define PL_X86
#elif defined(__aarch64__) && !defined(PL_PORTABLE)
#define PL_ARM
#endif

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "model files and packed weights are little-endian");
