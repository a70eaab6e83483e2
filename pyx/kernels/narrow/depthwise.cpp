// Depthwise convolution on narrow values. A word is one channel of 2 or 4 rows, interleaved as they are read, so that
// one instruction takes several taps of a column. An odd kernel leaves a row of its words unused, and with that row
// the same words serve a second row of the result.
#include "dots.h"

namespace pl::PL_ISA {
namespace {

constexpr Index kMostKernel = 31, kMostRows = kMostKernel + 1;
// Sums are finished for this many vectors at a time, which leaves most of L1 to the input.
constexpr Index kSumVectors = 224;
// A multiple of every tile's width.
constexpr Index kBlockWidth = 28;

constexpr int tile_width(int rows) { return kRegisters == 32 || rows == 1 ? 7 : 4; }

struct Plan {
  Index depth, groups, rows_at_once, channels;
  // For each vector of channels, [row of the result][group of input rows][column] vectors.
  Index vector_floats;
  // Float input is converted a row at a time, into this many slots.
  Index slots, row_floats;

  explicit Plan(const Conv& conv) {
    const Window& y = conv.y;
    depth = word_depth(conv.dots), groups = ceil_div(y.kernel, depth);
    rows_at_once = y.stride == 1 && y.dilation == 1 && groups * depth > y.kernel ? 2 : 1;
    channels = round_up(conv.out.channels, kLanes);
    vector_floats = rows_at_once * groups * conv.x.kernel * kLanes;
    slots = min((y.kernel - 1) * y.dilation + rows_at_once, conv.in.height);
    row_floats = floats_for(conv.in.width * conv.in.channels * (is_int8(conv.dots) ? 1 : 2) + kStagingSlack);
  }

  // In floats. Each channel's scale follows the vectors, and then its first sum.
  Index scales() const { return channels / kLanes * vector_floats; }
  Index first_sums() const { return scales() + channels; }
  Index size() const { return first_sums() + channels; }

  Index slots_at() const { return (kSumVectors + kSparePixels * kSumVectors / 4) * kLanes; }
  Index scratch() const { return slots_at() + slots * row_floats; }
};

// Some pixels of one or two rows of the result, and some of their channels.
struct Block {
  const Conv& conv;
  const Plan& plan;
  // At channel 0 of pixel 0.
  const char* rows[kMostRows];
  Index pixel_bytes;
  Range pixels, channels;
  float* sums;
  Index sums_stride, sums_row;
};

// Kernel 0 stands for any window, at the cost of interleaving again for each tap.
template <class Dot, int Kernel, int Stride, int Rows>
PL_INLINE void sum_tile(const Block& b, Index x, Index channel) {
  constexpr int kWidth = tile_width(Rows), kSpan = (kWidth - 1) * Stride + Kernel;
  const Window& window = b.conv.x;
  const Index kernel = Kernel ? Kernel : window.kernel, start = x * window.stride - window.pad, width = b.conv.in.width;
  const Index pixel = b.pixel_bytes, groups = b.plan.groups;
  const auto* taps = reinterpret_cast<const Ints*>(b.conv.weights + channel / kLanes * b.plan.vector_floats);
  const Ints padding = (Ints)(Words{} + Dot::kZero);
  const uint32_t inside = (1u << clamp(width - start, 0, kSpan)) - (1u << clamp(-start, 0, kSpan));
  Ints sums[Rows][kWidth];
  PL_UNROLL
  for (int i = 0; i < Rows * kWidth; ++i)
    sums[i / kWidth][i % kWidth] = *reinterpret_cast<const Ints*>(b.conv.weights + b.plan.first_sums() + channel);

  for (Index group = 0; group < groups; ++group, taps += kernel) {
    const char* rows[Dot::kDepth];
    PL_UNROLL
    for (int r = 0; r < Dot::kDepth; ++r) rows[r] = b.rows[group * Dot::kDepth + r];
    Index at = start * pixel + channel * Dot::kItemBytes;
    if constexpr (Kernel > 0) {
      const Ints* row_taps[2] = {taps, taps + groups * Kernel};
      PL_UNROLL
      for (int j = 0; j < kSpan; ++j) {
        const Ints words = __builtin_expect(inside >> j & 1, 1) ? Dot::interleave(rows, at) : padding;
        PL_UNROLL
        for (int kx = 0; kx < Kernel; ++kx) {
          const int i = (j - kx) / Stride;
          if (j < kx || (j - kx) % Stride || i >= kWidth) continue;
          PL_UNROLL
          for (int r = 0; r < Rows; ++r) Dot::add(sums[r][i], words, row_taps[r][kx]);
        }
        at += pixel;
        PL_OPAQUE(at);
      }
    } else {
      for (Index kx = 0; kx < kernel; ++kx) {
        PL_UNROLL
        for (int i = 0; i < kWidth; ++i) {
          const Index j = i * window.stride + kx * window.dilation;
          const bool is_inside = std::size_t(start + j) < std::size_t(width);
          const Ints words = is_inside ? Dot::interleave(rows, at + j * pixel) : padding;
          PL_UNROLL
          for (int r = 0; r < Rows; ++r) Dot::add(sums[r][i], words, taps[r * groups * kernel + kx]);
        }
      }
    }
  }

  PL_UNROLL
  for (int r = 0; r < Rows; ++r) {
    float* to = b.sums + r * b.sums_row + (x - b.pixels.begin) * b.sums_stride + channel - b.channels.begin;
    const Index stride = b.sums_stride;
    PL_UNROLL
    for (int i = 0; i < kWidth; ++i) {
      store(to, same_bits<Vec>(sums[r][i]));
      to += stride;
      PL_OPAQUE(to);
    }
  }
}

template <class Dot, int Kernel, int Stride, int Rows>
void sum_block(const Block& b) {
  for (Index x = b.pixels.begin; x < b.pixels.end; x += tile_width(Rows)) {
    for (Index c = b.channels.begin; c < b.channels.end; c += kLanes) sum_tile<Dot, Kernel, Stride, Rows>(b, x, c);
  }
}

using BlockKernel = void (*)(const Block&);

template <class Dot, int Rows>
BlockKernel kernel_for(const Window& x) {
  if (x.dilation == 1 && x.stride <= 2) {
    if (x.kernel == 3) return x.stride == 1 ? sum_block<Dot, 3, 1, Rows> : sum_block<Dot, 3, 2, Rows>;
    if (x.kernel == 5) return x.stride == 1 ? sum_block<Dot, 5, 1, Rows> : sum_block<Dot, 5, 2, Rows>;
    if (x.kernel == 7 && x.stride == 1) return sum_block<Dot, 7, 1, Rows>;
  }
  return sum_block<Dot, 0, 1, Rows>;
}

// The rows of the input in the storage that the tiles read, and a row of zeros laid out like them.
class InputRows {
 public:
  InputRows(const Conv& conv, const Plan& plan, const Image& in, Index image, float* scratch)
      : conv_(conv), plan_(plan), in_(in), image_(image), storage_(is_int8(conv.dots) ? kLevels : kBf16s) {
    slots_ = reinterpret_cast<char*>(scratch + plan.slots_at());
    zeros_ = reinterpret_cast<char*>(scratch + plan.scratch());
    in_place_ = in.storage == storage_ && in.pixel == in.channels;
    fill_words(zeros_, in.width * pixel_bytes(), storage_ == kLevels ? 0x01010101u * kZeroPoint : 0);
  }

  Index pixel_bytes() const { return in_.channels * item_bytes(storage_); }
  const char* zeros() const { return zeros_; }

  // Makes rows [begin, end) available. Neither bound ever goes down.
  void advance(Index begin, Index end) {
    if (in_place_) return;
    for (next_ = max(next_, begin); next_ < min(end, in_.height); ++next_) {
      const Pixels from = pixels_of(in_, image_, next_);
      const bool dense = in_.pixel == in_.channels;
      const Index count = dense ? in_.width * in_.channels : in_.channels;
      // The words of AMX are the stored values themselves.
      const int as_stored = storage_ == kLevels ? kInt8Tiles : kBf16Tiles;
      for (Index x = 0; x < (dense ? 1 : in_.width); ++x)
        stage_values(as_stored, from.from(x), count, 1 / conv_.input_step, nullptr, slot_of(next_) + x * pixel_bytes());
    }
  }

  const char* at(Index y) const {
    if (y < 0 || y >= in_.height) return zeros_;
    return in_place_ ? pixels_of(in_, image_, y).data : slot_of(y);
  }

 private:
  char* slot_of(Index y) const { return slots_ + y % plan_.slots * plan_.row_floats * sizeof(float); }

  const Conv& conv_;
  const Plan& plan_;
  const Image& in_;
  const Index image_;
  const int storage_;
  char *slots_, *zeros_;
  bool in_place_;
  Index next_ = 0;
};

}  // namespace

bool plan_narrow_depthwise(Conv& conv) {
  if (has_float_inputs(conv.dots) || conv.dots == kFp16Dots) return false;
  if (conv.y.kernel > kMostKernel || conv.x.kernel > kMostKernel) return false;
  const Plan plan(conv);
  // Interleaving and finishing cost about what this many taps do.
  constexpr Index kOverhead = 4;
  conv.work_per_pixel = 2 * (plan.groups * conv.x.kernel + kOverhead) * plan.channels;
  conv.max_parts = ceil_div(conv.out.channels, kBand);
  conv.row_multiple = conv.packing = int(plan.rows_at_once);
  conv.scratch = plan.scratch() + plan.row_floats;
  conv.weight_bytes = plan.size() * sizeof(float);
  return true;
}

void pack_narrow_depthwise(const Conv& conv, const float* filter, const float* scale, float* packed) {
  const Plan plan(conv);
  const Index bits = 32 / plan.depth, columns = conv.x.kernel;
  std::memset(packed, 0, plan.size() * sizeof(float));
  auto* words = reinterpret_cast<uint32_t*>(packed);
  for (Index channel = 0; channel < conv.out.channels; ++channel) {
    uint32_t* lane = words + channel / kLanes * plan.vector_floats + channel % kLanes;
    const float factor = scale ? scale[channel] : 1;
    int32_t total = 0;
    for (Index tap = 0; tap < conv.y.kernel * columns; ++tap) {
      const int32_t weight = narrow_weight(conv.dots, *filter++, factor);
      total += weight;
      for (Index result_row = 0; result_row < plan.rows_at_once; ++result_row) {
        const Index row = tap / columns + result_row;
        const Index vector = (result_row * plan.groups + row / plan.depth) * columns + tap % columns;
        lane[vector * kLanes] |= (uint32_t(weight) & ((1u << bits) - 1)) << (row % plan.depth * bits);
      }
    }
    packed[plan.scales() + channel] = factor;
    words[plan.first_sums() + channel] = first_sum(conv.dots, total);
  }
}

void narrow_depthwise_rows(const Conv& conv, const Image& in, const Image& out, const Strip& strip, float* scratch) {
  const Plan plan(conv);
  const Range bands = share(ceil_div(out.channels, kBand), strip.part, strip.parts);
  const Range channels{bands.begin * kBand, min(bands.end * kBand, out.channels)};
  if (channels.begin >= channels.end) return;
  BlockKernel kernels[2];
  with_narrow_inputs(conv.dots, [&](auto dot) PL_LAMBDA {
    kernels[0] = kernel_for<decltype(dot), 1>(conv.x), kernels[1] = kernel_for<decltype(dot), 2>(conv.x);
  });
  const Finishing finishing = finishing_of(conv, is_int8(conv.dots) ? conv.weights + plan.scales() : nullptr);
  InputRows input(conv, plan, in, strip.image, scratch);
  Block block{conv, plan, {}, input.pixel_bytes(), {}, {}, scratch, 0, 0};

  for (Index y = strip.begin, rows; y < strip.end; y += rows) {
    rows = min(plan.rows_at_once, strip.end - y);
    const Index top = y * conv.y.stride - conv.y.pad, taken = conv.y.kernel + rows - 1;
    input.advance(top, top + (taken - 1) * conv.y.dilation + 1);
    for (Index r = 0; r < plan.groups * plan.depth; ++r)
      block.rows[r] = r < taken ? input.at(top + r * conv.y.dilation) : input.zeros();
    // A block has as many channels as a narrow image leaves room for, and as many pixels as few channels do.
    const Index room = kSumVectors / rows;
    const Index least_width = min(round_up(out.width, tile_width(int(rows))), kBlockWidth);
    const Index most_channels = min(room / least_width / kBandVectors * kBand, kSumVectors / 4 * kLanes);
    block.sums_stride = min(most_channels, round_up(channels.end - channels.begin, kLanes));
    const Index block_width = max(room * kLanes / block.sums_stride / kBlockWidth * kBlockWidth, least_width);
    block.sums_row = block_width * block.sums_stride;
    for (Index x = 0; x < out.width; x += block_width) {
      block.pixels = {x, min(x + block_width, out.width)};
      for (Index c = channels.begin; c < channels.end; c += block.sums_stride) {
        block.channels = {c, min(c + block.sums_stride, channels.end)};
        kernels[rows - 1](block);
        for (Index r = 0; r < rows; ++r) {
          const Sums sums{scratch + r * block.sums_row, block.sums_stride,
                          block.pixels.end - x,         c,
                          block.channels.end - c,       nullptr};
          const Pixels residual = pixels_of(conv.residual, strip.image, y + r);
          finish_sums(finishing, sums, pixels_of(out, strip.image, y + r).from(x), residual.from(x));
        }
      }
    }
  }
}

}  // namespace pl::PL_ISA
