// Dense convolution and matrix products on narrow values.
//
// A tile reads each pixel through an address of its own. A 1x1 convolution points those at the input itself, if it is
// stored as the tile wants it. Any other first stages the few rows that a block reads, with their padding, and each
// row of taps is then one segment of words.
#include "narrow.h"

namespace pl::PL_ISA {
namespace {

// Sums are finished for about this many pixels at a time: whole tiles of each shape, in a third of L1.
constexpr Index kSumPixels = 48, kSumPixelsOnTiles = 64, kMostSumPixels = 64;
constexpr Index kMostBlockPixels = 384;
// 255 * 128 times this fits int32.
constexpr Index kMostIntegerDepth = 1 << 16;
// Fewer do not pay for adding up the two lanes of a channel.
constexpr Index kLeastWordsToSplit = 16;
constexpr Index kLineBytes = 4 * kLine;

constexpr Index span_of(const Window& w) { return (w.kernel - 1) * w.dilation + 1; }

// An odd number of lines between rows spreads them over the cache's sets.
constexpr Index spread(Index bytes) { return round_up(bytes, kLineBytes) | kLineBytes; }

struct PackedWeights {
  Index pixel_words, words, vector_bytes, channels;
  // How many lanes a channel takes, each for its share of the words.
  Index split;
  // The channels that share a register.
  Index together;

  explicit PackedWeights(const Conv& conv) {
    pixel_words = ceil_div(conv.in.channels, word_depth(conv.dots));
    words = round_up(conv.y.kernel * conv.x.kernel * pixel_words, on_tiles(conv.dots) ? kTileSide : 1);
    const bool can_split = !on_tiles(conv.dots) && !has_float_inputs(conv.dots) && pixel_words % 2 == 0;
    split = can_split && words >= kLeastWordsToSplit && splits_channels(conv.out.channels) ? 2 : 1;
    vector_bytes = words / split * kLanes * weight_word_bytes(conv.dots);
    together = conv.dots == kFp16Dots ? 2 * kLanes : kLanes / split;
    channels = round_up(conv.out.channels, together) * split;
  }

  // In floats. Each channel's scale follows the vectors, and then its first sum.
  Index scales() const { return floats_for(channels / kLanes * vector_bytes); }
  Index first_sums() const { return scales() + channels; }
  Index size() const { return first_sums() + channels; }
};

struct Plan : PackedWeights {
  bool has_window, shares_rows;
  Index word_bytes, pixel_bytes, segments, segment_words;
  // The staged rows of a window, and the staged or gathered words of one output pixel.
  Index staged_width, row_bytes, patch_bytes;
  Index block_rows, block_pixels;

  explicit Plan(const Conv& conv) : PackedWeights(conv) {
    const Window &y = conv.y, &x = conv.x;
    word_bytes = input_word_bytes(conv.dots), pixel_bytes = pixel_words * word_bytes;
    staged_width = (conv.out.width - 1) * x.stride + span_of(x);
    has_window = y.kernel * x.kernel > 1 || y.pad || x.pad || staged_width > conv.in.width || conv.method == kPlanar ||
                 !conv.out.height || (conv.out.height - 1) * y.stride >= conv.in.height;
    shares_rows = y.dilation == 1 && y.stride <= y.kernel;
    segments = y.kernel * (x.dilation == 1 ? 1 : x.kernel);
    segment_words = y.kernel * x.kernel / segments * pixel_words;
    row_bytes = spread(staged_width * pixel_bytes + kStagingSlack);
    patch_bytes = spread(words * word_bytes);
    // Large weights come from beyond L2 once for each block, which is then as large as L2 allows.
    const Index budget = l2_bytes() / 4;
    const bool weights_stay = size() * 4 <= budget;
    const Index bytes_for_pixel = has_window && !on_tiles(conv.dots) ? pixel_bytes * x.stride * y.stride : patch_bytes;
    const Index unit = on_tiles(conv.dots) ? kSumPixelsOnTiles : kSumPixels;
    block_pixels = weights_stay ? unit : clamp(budget / bytes_for_pixel / unit, 2, kMostBlockPixels / unit) * unit;
    // Several rows at once share the staging of those between them.
    constexpr Index kRowsWorthStaging = 8;
    const Index affordable = clamp(budget / (row_bytes * y.stride) - y.kernel, 1, kRowsWorthStaging);
    block_rows = max(shares_rows ? affordable : 1, ceil_div(block_pixels, max(conv.out.width, 1)));
    block_rows = min(block_rows, max(conv.out.height, 1));
  }

  Index staged_rows(const Conv& conv, Index rows) const {
    return shares_rows ? (rows - 1) * conv.y.stride + conv.y.kernel : rows * conv.y.kernel;
  }

  // A block takes in a short remainder.
  Index most_pixels() const { return block_pixels + kMostSumPixels - kSumPixels; }

  // The parts of a thread's scratch, in floats.
  Index addresses_at() const { return (kMostSumPixels + kTileSide) * kBand; }
  Index offsets_at() const { return addresses_at() + floats_for((most_pixels() + kMostTileRows) * sizeof(char*)); }
  Index patches_at() const { return offsets_at() + floats_for(segments * sizeof(Index)); }
  Index window_at(const Conv& conv) const {
    const bool has_patches = !has_window || on_tiles(conv.dots);
    return patches_at() + (has_patches ? floats_for((most_pixels() + kTileSide) * patch_bytes + kStagingSlack) : 0);
  }
  Index scratch(const Conv& conv) const {
    return window_at(conv) + (has_window ? floats_for(staged_rows(conv, block_rows) * row_bytes + kStagingSlack) : 0);
  }
};

// One strip of the result.
class Product {
 public:
  Product(const Conv& conv, const Image& in, const Strip& strip, float* scratch)
      : conv_(conv),
        in_(in),
        strip_(strip),
        plan_(conv),
        finishing_(finishing_of(conv, is_int8(conv.dots) ? conv.weights + plan_.scales() : nullptr)),
        gate_(conv.input_gate ? conv.input_gate + strip.image * in.channels : nullptr),
        sums_(scratch),
        addresses_(reinterpret_cast<const char**>(scratch + plan_.addresses_at())),
        offsets_(reinterpret_cast<Index*>(scratch + plan_.offsets_at())),
        patches_(reinterpret_cast<char*>(scratch + plan_.patches_at())),
        window_(reinterpret_cast<char*>(scratch + plan_.window_at(conv))) {
    const Index across = plan_.segments / conv.y.kernel;
    for (Index ky = 0; ky < conv.y.kernel; ++ky) {
      for (Index kx = 0; kx < across; ++kx)
        offsets_[ky * across + kx] = ky * plan_.row_bytes + kx * conv.x.dilation * plan_.pixel_bytes;
    }
  }

  void run(const Image& out) {
    for (Index y = strip_.begin, rows; y < strip_.end; y += rows) {
      rows = strip_.end - y;
      if (plan_.has_window) rows = even_step(rows, plan_.block_rows);
      // The pixels of a block lie evenly in the result.
      if (out.row != out.width * out.pixel) rows = 1;
      if (out.ring) rows = min(rows, out.ring - y % out.ring);
      if (plan_.has_window) stage_window(y, rows);
      const Pixels result = pixels_of(out, strip_.image, y), residual = pixels_of(conv_.residual, strip_.image, y);
      const Index pixels = rows * out.width;
      for (Index first = 0, count; first < pixels; first += count) {
        count = pixels - first <= plan_.most_pixels() ? pixels - first : plan_.block_pixels;
        const float* row_steps = conv_.row_steps ? conv_.row_steps + y + first : nullptr;
        locate_pixels(y, first, count);
        multiply_block(count, result.from(first), residual.from(first), row_steps);
      }
    }
  }

 private:
  void stage_window(Index y, Index rows) {
    const Window& w = conv_.y;
    for (Index slot = 0; slot < plan_.staged_rows(conv_, rows); ++slot) {
      const Index below = plan_.shares_rows ? slot : slot / w.kernel * w.stride + slot % w.kernel * w.dilation;
      stage_row(y * w.stride - w.pad + below, window_ + slot * plan_.row_bytes);
    }
  }

  void stage_row(Index input_y, char* to) {
    const Index width = plan_.staged_width, size = plan_.pixel_bytes, pad = conv_.x.pad;
    const bool inside = input_y >= 0 && input_y < in_.height;
    const Index left = clamp(pad, 0, width), right = inside ? clamp(pad + in_.width, left, width) : left;
    fill_words(to, left * size, zero_word(conv_.dots));
    if (right > left && conv_.method == kPlanar) {
      const float* from = row_of(in_, strip_.image, input_y) + left - pad;
      stage_planes(conv_.dots, from, in_.channel, in_.channels, right - left, 1 / conv_.input_step, to + left * size);
    } else if (right > left) {
      stage_pixels(pixels_of(in_, strip_.image, input_y).from(left - pad), right - left, to + left * size);
    }
    fill_words(to + right * size, (width - right) * size, zero_word(conv_.dots));
  }

  // Leaves them side by side.
  void stage_pixels(const Pixels& from, Index count, char* to) {
    const Index channels = in_.channels;
    const float factor = 1 / conv_.input_step;
    if (from.stride == channels * item_bytes(from.storage) && channels % word_depth(conv_.dots) == 0 && !gate_)
      return stage_values(conv_.dots, from, count * channels, factor, nullptr, to);
    for (Index x = 0; x < count; ++x)
      stage_values(conv_.dots, from.from(x), channels, factor, gate_, to + x * plan_.pixel_bytes);
  }

  // Finds, or makes, the words of `count` output pixels, from pixel `first` of the rows that start at `top`.
  void locate_pixels(Index top, Index first, Index count) {
    const Index width = conv_.out.width;
    // A matrix is one pixel wide, and its rows lie evenly.
    const bool is_even =
        !plan_.has_window && conv_.y.stride == 1 && conv_.x.stride == 1 && !in_.ring && in_.row == width * in_.pixel;
    for (Index done = 0, run; done < count; done += run) {
      const Index row = (first + done) / width, x = (first + done) % width;
      run = is_even ? count : min(width - x, count - done);
      if (plan_.has_window) {
        const Index slot = row * (plan_.shares_rows ? conv_.y.stride : conv_.y.kernel);
        const Index apart = conv_.x.stride * plan_.pixel_bytes;
        list_addresses(done, run, window_ + slot * plan_.row_bytes + x * apart, apart);
      } else {
        Pixels pixels = pixels_of(in_, strip_.image, (top + row) * conv_.y.stride);
        pixels.stride *= conv_.x.stride;
        locate_points(pixels.from(x), done, run, conv_.row_steps ? conv_.row_steps + top + row : nullptr);
      }
    }
    if (plan_.has_window && on_tiles(conv_.dots)) gather_patches(count);
    for (Index spare = count; spare < count + kMostTileRows; ++spare) addresses_[spare] = addresses_[count - 1];
  }

  void locate_points(const Pixels& pixels, Index done, Index count, const float* row_steps) {
    const int dots = conv_.dots;
    const Index channels = in_.channels;
    if (reads_in_place(dots, pixels.storage) && channels % word_depth(dots) == 0 && !gate_ && !on_tiles(dots))
      return list_addresses(done, count, pixels.data, pixels.stride);
    if (!on_tiles(dots) && !row_steps && plan_.pixel_bytes < kStagingSlack) {
      stage_pixels(pixels, count, patches_ + done * plan_.pixel_bytes);
      return list_addresses(done, count, patches_ + done * plan_.pixel_bytes, plan_.pixel_bytes);
    }
    for (Index i = 0; i < count; ++i) {
      char* patch = patches_ + (done + i) * plan_.patch_bytes;
      const float step = conv_.input_step * (row_steps ? row_steps[i] : 1);
      stage_values(dots, pixels.from(i), channels, step > 0 ? 1 / step : 0, gate_, patch);
      pad_patch(patch);
      addresses_[done + i] = patch;
    }
  }

  void list_addresses(Index done, Index count, const char* address, Index apart) {
    const char** to = addresses_ + done;
    for (const char** end = to + count; to != end; address += apart) *to++ = address;
  }

  void gather_patches(Index count) {
    const Index segment_bytes = plan_.segment_words * plan_.word_bytes;
    for (Index i = 0; i < count; ++i) {
      char* patch = patches_ + i * plan_.patch_bytes;
      for (Index s = 0; s < plan_.segments; ++s)
        copy_vectors(addresses_[i] + offsets_[s], patch + s * segment_bytes, segment_bytes);
      pad_patch(patch);
      addresses_[i] = patch;
    }
  }

  // The words that fill the last tile meet zero weights, but must not be NaN.
  void pad_patch(char* patch) const {
    const Index used = plan_.segments * plan_.segment_words;
    fill_words(patch + used * plan_.word_bytes, (plan_.words - used) * plan_.word_bytes, 0);
  }

  void multiply_block(Index count, const Pixels& out, const Pixels& residual, const float* row_steps) {
    const Index channels = conv_.out.channels;
    const Range bands = share(ceil_div(channels, kBand), strip_.part, strip_.parts);
    const bool tiles = on_tiles(conv_.dots);
    Operands o{nullptr, offsets_, plan_.segments, plan_.segment_words / plan_.split, nullptr, plan_.vector_bytes,
               nullptr, false,    sums_};
    if (tiles) o.segments = 1, o.segment_words = plan_.words;
    for (Index band = bands.begin; band < bands.end; ++band) {
      const Index channel = band * kBand, width = min(kBand, channels - channel);
      const int vectors = int(ceil_div(width, kLanes));
      o.weights = reinterpret_cast<const char*>(conv_.weights) + band * kBandVectors * plan_.vector_bytes;
      o.first_sums = reinterpret_cast<const int32_t*>(conv_.weights + plan_.first_sums()) + channel;
      for (Index first = 0, pixels; first < count; first += pixels) {
        pixels = count - first <= kMostSumPixels ? count - first : tiles ? kSumPixelsOnTiles : kSumPixels;
        o.rows = addresses_ + first;
        o.fetches_next_band = first == 0;
        if (tiles) {
          multiply_band_on_tiles(conv_.dots, o, plan_.patch_bytes, pixels, vectors);
        } else if (plan_.split > 1) {
          multiply_split_band(conv_.dots, o, pixels);
        } else {
          multiply_band(conv_.dots, o, pixels, vectors);
        }
        const Sums sums{sums_, kBand, pixels, channel, width, row_steps ? row_steps + first : nullptr};
        finish_sums(finishing_, sums, out.from(first), residual.from(first));
      }
    }
  }

  const Conv& conv_;
  const Image& in_;
  const Strip& strip_;
  const Plan plan_;
  const Finishing finishing_;
  const float* const gate_;
  float* const sums_;
  const char** const addresses_;
  Index* const offsets_;
  char *const patches_, *const window_;
};

}  // namespace

bool plan_narrow_dense(Conv& conv) {
  const Index depth = conv.y.kernel * conv.x.kernel * conv.in.channels;
  if (has_integer_sums(conv.dots) && depth >= kMostIntegerDepth) return false;
  const double staged_width = double(conv.out.width) * conv.x.stride + span_of(conv.x);
  if (staged_width * conv.y.kernel * conv.in.channels * sizeof(float) > kMostScratchBytes) return false;
  const Plan plan(conv);
  // A word costs about what a multiply-add does, and finishing a sum a few of them.
  const Index speed = on_tiles(conv.dots) ? 4 : 1, finishing = 4;
  conv.work_per_pixel =
      ((has_float_inputs(conv.dots) ? depth : plan.words / speed) + finishing) * plan.channels / plan.split;
  conv.max_parts = ceil_div(conv.out.channels, kBand);
  conv.row_multiple = 1;
  conv.scratch = plan.scratch(conv);
  conv.weight_bytes = plan.size() * sizeof(float);
  return true;
}

void pack_narrow_dense(const Conv& conv, const MatrixSource& source, float* packed) {
  const PackedWeights layout(conv);
  const int dots = conv.dots;
  const Index depth = word_depth(dots), lane_bytes = weight_word_bytes(dots), value_bytes = lane_bytes / depth;
  std::memset(packed, 0, layout.size() * sizeof(float));
  const Index split = layout.split, together = layout.together;
  // A product by lanes takes one value of a pair at a time, for all of a register's channels.
  const bool lie_apart = kMultipliesByLane && depth == 2 && !has_float_inputs(dots);
  const Index channel_bytes = lie_apart ? value_bytes : split * lane_bytes;
  for (Index first = 0; first < source.n; first += together) {
    const Index count = min(together, source.n - first);
    char* vector = reinterpret_cast<char*>(packed) + first * split / kLanes * layout.vector_bytes;
    float* scales = packed + layout.scales() + first;
    int32_t totals[2 * kLanes] = {};
    for (Index c = 0; c < count; ++c) scales[c] = source.column_scale ? source.column_scale[first + c] : 1;
    for (Index d = 0; d < source.depth; ++d) {
      const Index word = d / depth;
      const Index place = lie_apart ? d * together * value_bytes
                                    : (word / split * kLanes + word % split) * lane_bytes + d % depth * value_bytes;
      for (Index tap = 0; tap < source.taps; ++tap) {
        const float* from = source.data + first * source.n_stride + tap * source.tap_stride + d * source.depth_stride;
        char* to = vector + tap * layout.pixel_words * together * lane_bytes + place;
        for (Index c = 0; c < count; ++c, from += source.n_stride, to += channel_bytes) {
          const int32_t weight = narrow_weight(dots, *from, scales[c]);
          if (is_int8(dots)) {
            write_bytes(to, int8_t(weight)), totals[c] += weight;
          } else {
            write_bytes(to, uint16_t(weight));
          }
        }
      }
    }
    auto* first_sums = reinterpret_cast<int32_t*>(packed + layout.first_sums()) + first * split;
    for (Index c = 0; c < count; ++c) first_sums[c * split] = first_sum(dots, totals[c]);
  }
}

void narrow_dense_rows(const Conv& conv, const Image& in, const Image& out, const Strip& strip, float* scratch) {
  if (on_tiles(conv.dots)) begin_tiles();
  Product(conv, in, strip, scratch).run(out);
  if (on_tiles(conv.dots)) end_tiles();
}

}  // namespace pl::PL_ISA
