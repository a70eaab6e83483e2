// A 128-bit checksum that keeps up with memory. It tells damage and edits, and is no defence against forgery.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#if defined(__x86_64__) || defined(_M_X64)
#include <emmintrin.h>
#define PL_SSE2
#endif

namespace pl {

class Checksum {
 public:
  Checksum(const uint8_t* data, size_t size) {
    for (size_t word = 0; word < kBlockWords; ++word) keys_[word] = mixed(word + 1);
    size_t done = 0;
    for (; size - done >= kBlockBytes; done += kBlockBytes) add_block(data + done);
    uint8_t last[kBlockBytes] = {};
    if (done < size) std::memcpy(last, data + done, size - done);
    add_block(last);
    low = mixed(size), high = mixed(~size);
    for (uint64_t lane : lanes_) low = mixed(low + lane), high = mixed(high ^ mixed(lane));
  }

  uint64_t low, high;

 private:
  static constexpr size_t kLanes = 8, kBlockWords = 128, kBlockBytes = 8 * kBlockWords;
  // The processor's own prefetching stops at the end of each page.
  static constexpr size_t kPrefetchBytes = 4096;

  // One to one, so a difference in a lane is never lost.
  static uint64_t mixed(uint64_t value) {
    constexpr uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;
    value = (value ^ value >> 31) * kGoldenRatio;
    value = (value ^ value >> 29) * kGoldenRatio;
    return value ^ value >> 32;
  }

  // Each word is added to one lane, so any change to it shows. The product of its halves, keyed by its place in the
  // block, is added to the neighbouring lane, so that moving words shows too.
  void add_block(const uint8_t* block) {
#if defined(PL_SSE2)
    __m128i sums[kLanes / 2];
    std::memcpy(sums, lanes_, sizeof(sums));
    for (size_t first = 0; first < kBlockWords; first += kLanes) {
      _mm_prefetch(reinterpret_cast<const char*>(block) + 8 * first + kPrefetchBytes, _MM_HINT_T1);
      add_pair(sums[0], block, first), add_pair(sums[1], block, first + 2);
      add_pair(sums[2], block, first + 4), add_pair(sums[3], block, first + 6);
    }
    std::memcpy(lanes_, sums, sizeof(sums));
#else
    for (size_t word = 0; word < kBlockWords; ++word) {
      uint64_t value;
      std::memcpy(&value, block + 8 * word, sizeof(value));
      const uint64_t keyed = value ^ keys_[word];
      lanes_[word % kLanes] += (keyed & 0xffffffff) * (keyed >> 32);
      lanes_[(word % kLanes) ^ 1] += value;
    }
#endif
    for (uint64_t& lane : lanes_) lane = mixed(lane);
  }

#if defined(PL_SSE2)
  void add_pair(__m128i& sum, const uint8_t* block, size_t word) const {
    const __m128i values = _mm_loadu_si128(reinterpret_cast<const __m128i*>(block + 8 * word));
    const __m128i keyed = _mm_xor_si128(values, _mm_loadu_si128(reinterpret_cast<const __m128i*>(keys_ + word)));
    const __m128i products = _mm_mul_epu32(keyed, _mm_srli_epi64(keyed, 32));
    const __m128i swapped = _mm_shuffle_epi32(values, _MM_SHUFFLE(1, 0, 3, 2));
    sum = _mm_add_epi64(sum, _mm_add_epi64(products, swapped));
  }
#endif

  uint64_t keys_[kBlockWords], lanes_[kLanes] = {};
};

}  // namespace pl
