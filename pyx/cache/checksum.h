// A 128-bit checksum that keeps up with memory. It tells damage and edits, and is no defence against forgery.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "../kernels/cpu.h"

#if defined(PL_X86)
#include <immintrin.h>
#endif

namespace pl {

class Checksum {
 public:
  // Every way of adding blocks gives the same sum. `portable` is for the test of that.
  Checksum(const uint8_t* data, size_t size, bool portable) {
    const size_t blocks = size / kBlockBytes, rest = size % kBlockBytes;
    uint8_t last[kBlockBytes] = {};
    if (rest) std::memcpy(last, data + size - rest, rest);
    const auto add_blocks = portable ? &Checksum::add_by_words : fastest();
    (this->*add_blocks)(data, blocks);
    (this->*add_blocks)(last, 1);
    low = mixed(size), high = mixed(~size);
    for (uint64_t lane : lanes_) low = mixed(low + lane), high = mixed(high ^ mixed(lane));
  }

  uint64_t low, high;

 private:
  static constexpr size_t kLanes = 8, kBlockWords = 512, kBlockBytes = 8 * kBlockWords;
  // The processor's own prefetching stops at the end of each page.
  static constexpr size_t kPrefetchBytes = 2048;

  // One to one, so a difference in a lane is never lost.
  static uint64_t mixed(uint64_t value) {
    constexpr uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;
    value = (value ^ value >> 31) * kGoldenRatio;
    value = (value ^ value >> 29) * kGoldenRatio;
    return value ^ value >> 32;
  }

  struct Keys {
    Keys() {
      for (size_t word = 0; word < kBlockWords; ++word) words[word] = mixed(word + 1);
    }
    alignas(64) uint64_t words[kBlockWords];
  };

  using Adder = void (Checksum::*)(const uint8_t*, size_t);

  static Adder fastest() {
#if defined(PL_X86)
    return __builtin_cpu_supports("avx2") ? &Checksum::add_by_fours : &Checksum::add_by_pairs;
#else
    return &Checksum::add_by_words;
#endif
  }

  // A block's sums start from zero, so that they need not wait for the mixing of the block before.
  void fold(const uint64_t* sums) {
    for (size_t lane = 0; lane < kLanes; ++lane) lanes_[lane] = mixed(lanes_[lane] + sums[lane]);
  }

  // Each word is added to one lane, so any change to it shows. The product of its halves, keyed by its place in the
  // block, is added to the neighbouring lane, so that moving words shows too.
  void add_by_words(const uint8_t* block, size_t count) {
    for (; count; --count, block += kBlockBytes) {
      uint64_t sums[kLanes] = {};
      for (size_t word = 0; word < kBlockWords; ++word) {
        uint64_t value;
        std::memcpy(&value, block + 8 * word, sizeof(value));
        const uint64_t keyed = value ^ keys_.words[word];
        sums[word % kLanes] += (keyed & 0xffffffff) * (keyed >> 32);
        sums[(word % kLanes) ^ 1] += value;
      }
      fold(sums);
    }
  }

#if defined(PL_X86)
  static void prefetch(const uint8_t* at) {
    _mm_prefetch(reinterpret_cast<const char*>(at) + kPrefetchBytes, _MM_HINT_T0);
  }

  __m128i pair(const uint8_t* block, size_t word) const {
    const __m128i values = _mm_loadu_si128(reinterpret_cast<const __m128i*>(block + 8 * word));
    const __m128i keyed = _mm_xor_si128(values, _mm_loadu_si128(reinterpret_cast<const __m128i*>(keys_.words + word)));
    const __m128i products = _mm_mul_epu32(keyed, _mm_srli_epi64(keyed, 32));
    return _mm_add_epi64(products, _mm_shuffle_epi32(values, _MM_SHUFFLE(1, 0, 3, 2)));
  }

  void add_by_pairs(const uint8_t* block, size_t count) {
    for (; count; --count, block += kBlockBytes) {
      __m128i a = _mm_setzero_si128(), b = a, c = a, d = a;
      for (size_t first = 0; first < kBlockWords; first += kLanes) {
        prefetch(block + 8 * first);
        a = _mm_add_epi64(a, pair(block, first)), b = _mm_add_epi64(b, pair(block, first + 2));
        c = _mm_add_epi64(c, pair(block, first + 4)), d = _mm_add_epi64(d, pair(block, first + 6));
      }
      const __m128i vectors[] = {a, b, c, d};
      uint64_t sums[kLanes];
      std::memcpy(sums, vectors, sizeof(sums));
      fold(sums);
    }
  }

  __attribute__((target("avx2"))) __m256i four(const uint8_t* block, size_t word) const {
    const __m256i values = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(block + 8 * word));
    const __m256i keyed =
        _mm256_xor_si256(values, _mm256_loadu_si256(reinterpret_cast<const __m256i*>(keys_.words + word)));
    const __m256i products = _mm256_mul_epu32(keyed, _mm256_srli_epi64(keyed, 32));
    return _mm256_add_epi64(products, _mm256_shuffle_epi32(values, _MM_SHUFFLE(1, 0, 3, 2)));
  }

  __attribute__((target("avx2"))) void add_by_fours(const uint8_t* block, size_t count) {
    for (; count; --count, block += kBlockBytes) {
      __m256i a = _mm256_setzero_si256(), b = a;
#pragma GCC unroll 4
      for (size_t first = 0; first < kBlockWords; first += kLanes) {
        prefetch(block + 8 * first);
        a = _mm256_add_epi64(a, four(block, first)), b = _mm256_add_epi64(b, four(block, first + 4));
      }
      uint64_t sums[kLanes];
      _mm256_storeu_si256(reinterpret_cast<__m256i*>(sums), a);
      _mm256_storeu_si256(reinterpret_cast<__m256i*>(sums + 4), b);
      fold(sums);
    }
  }
#endif

  static inline const Keys keys_;
  uint64_t lanes_[kLanes] = {};
};

}  // namespace pl
