// Running stages over threads: one alone, or a chain depth first, so that what passes between them stays in cache.
#pragma once

#include <algorithm>
#include <vector>

#include "../kernels/tasks.h"

namespace pl {

constexpr Index kWorkWorthATask = 96 * 1024;
constexpr Index kCachedWeightBytes = 512 << 10;

inline Index whole_lines(Index floats) { return round_up(floats, 16); }
inline Index bytes_of(const Image& image) {
  return image.height * image.width * image.channels * item_bytes(image.storage);
}

// Calls body(image, begin, end) on band `band` of `bands`, which split the rows of all images in multiples of `unit`.
template <class Body>
void each_run_of_rows(Index images, Index height, Index unit, Index band, Index bands, const Body& body) {
  const Index units = ceil_div(height, unit), end = images * units * (band + 1) / bands;
  for (Index at = images * units * band / bands; at < end;) {
    const Index first = at % units, count = std::min(units - first, end - at);
    body(at / units, first * unit, std::min((first + count) * unit, height));
    at += count;
  }
}

inline Index stage_scratch(const Stage& stage, const Threads& threads) {
  return threads.count * whole_lines(stage.scratch);
}

inline void run_stage(const Stage& stage, float* scratch, Threads& threads) {
  const Index pixels = stage.images * stage.out.height * stage.out.width;
  const Index work = pixels * stage.work_per_pixel + 2 * stage.weight_bytes;
  const Index units = stage.images * ceil_div(stage.out.height, stage.row_multiple);
  const Index tasks = std::clamp<Index>(work / kWorkWorthATask, 1, threads.count);
  Index bands = std::min(tasks, units), parts = 1;
  bool parts_are_inner = false;
  if (tasks > 1) {
    // Sharing rows makes each thread read all the weights, and sharing channels all the input. Either may be uneven.
    double best = 0;
    for (Index p = 1; p <= std::min(tasks, stage.max_parts); ++p) {
      const Index b = std::min(tasks / p, units);
      const double rows = double(ceil_div(units, b)) / units,
                   channels = double(ceil_div(stage.max_parts, p)) / stage.max_parts;
      const double input = double(stage.images) * bytes_of(stage.in) * (stage.row_multiple > 1 ? 12 : p > 1 ? 2 : 1);
      const double cost = work * rows * channels + 3 * (stage.weight_bytes * channels + input * rows);
      if (p == 1 || cost < best) best = cost, bands = b, parts = p;
    }
    // Spare tasks let a thread that is ahead take over from one that is behind. A stage that needs no scratch reads its
    // input in place, so more shares of the channels cost it nothing.
    const Index spare = std::clamp<Index>(work / (8 * kWorkWorthATask * tasks), 1, 4);
    const bool weights_stay = stage.weight_bytes / parts <= kCachedWeightBytes;
    const Index least_pixels = stage.row_multiple > 1 ? 192 : 48;
    const Index by_rows = weights_stay ? std::min({spare, units / bands, pixels / (bands * least_pixels)}) : 1;
    if (by_rows > 1) {
      bands *= by_rows;
    } else if (stage.scratch == 0) {
      parts = std::min(parts * spare, stage.max_parts);
      parts_are_inner = true;
    }
  }
  const double row_work = double(stage.out.width) * stage.work_per_pixel / parts;
  parallel(threads, bands * parts, [&](Index task, int thread) {
    // A thread's own tasks are neighbours, which share their weights or their rows.
    const Index band = parts_are_inner ? task / parts : task % bands,
                part = parts_are_inner ? task % parts : task / bands;
    each_run_of_rows(
        stage.images, stage.out.height, stage.row_multiple, band, bands, [&](Index n, Index begin, Index end) {
          each_stretch(threads, thread, begin, end, stage.row_multiple, row_work, [&](Index from, Index to) {
            stage.kernel(stage, stage.in, stage.out, {n, from, to, part, parts},
                         scratch + thread * whole_lines(stage.scratch));
          });
        });
  });
}

// Stages where each reads the one before. Between two of them each thread keeps only a ring of rows.
class Chain {
 public:
  static constexpr int kMaxStages = 8;

  // How many of `count` stages, from the first, are best run as one chain.
  static int best_length(Stage* const* stages, int count, const Threads& threads, Index l2_bytes, bool saves_memory) {
    int best = 1;
    double best_gain = 0, saved = 0;
    for (int length = 2; length <= std::min(count, kMaxStages); ++length) {
      const Stage& last = *stages[length - 1];
      if (last.upscale == 0) break;
      Chain chain;
      chain.plan(stages, length, threads);
      if (!saves_memory && chain.footprint_ > l2_bytes * 7 / 8 && chain.rows_are_short(l2_bytes)) break;
      // In multiply-adds: a byte that leaves L2 and comes back costs about 6.
      const Index passed = last.images * bytes_of(last.in);
      if (passed > l2_bytes / 3 * threads.count) saved += (saves_memory ? 60.0 : 6.0) * passed;
      const double gain = saved - chain.wasted_work(threads);
      if (gain > best_gain) best_gain = gain, best = length;
    }
    return best;
  }

  void plan(Stage* const* stages, int count, const Threads& threads) {
    count_ = count;
    Index weights = 0;
    work_floats_ = 0;
    for (int i = 0; i < count; ++i) {
      links_[i].stage = stages[i];
      weights += stages[i]->weight_bytes;
      work_floats_ = std::max(work_floats_, whole_lines(stages[i]->scratch));
    }
    Index rings = 0;
    for (int i = count - 1; i >= 0; --i) {
      const Stage& stage = *stages[i];
      Link& link = links_[i];
      // A step has enough pixels to fill the GEMM's tiles and to pay for reading the weights from L2.
      const Index pixels = stage.row_multiple > 1 ? 192 : stage.weight_bytes > 16384 ? 96 : 48;
      link.step = ceil_div(ceil_div(pixels, stage.out.width), stage.row_multiple) * stage.row_multiple;
      if (i == count - 1) continue;
      const Stage& reader = *stages[i + 1];
      const Index span = (links_[i + 1].step - 1) * reader.y.stride + (reader.y.kernel - 1) * reader.y.dilation;
      link.ring_rows = ceil_div(ceil_div(span, reader.upscale) + link.step, link.step) * link.step;
      link.pixel = stage.out.channels > 16 ? whole_lines(stage.out.channels) : stage.out.channels;
      const bool is_narrow = stage.out.storage != kFloats;
      if (stage.upscale > 1 || is_narrow) link.pixel = stage.out.channels;
      link.ring_offset = work_floats_ + rings;
      const Index ring_bytes = link.ring_rows * stage.out.width * link.pixel * item_bytes(stage.out.storage);
      rings += whole_lines((ring_bytes + (is_narrow ? kNarrowSlack : 0)) / Index(sizeof(float)));
    }
    thread_floats_ = work_floats_ + rings;
    footprint_ = weights + rings * Index(sizeof(float));
    for (int i = 0; i < count; ++i) {
      if (stages[i]->row_multiple > 1) footprint_ += stages[i]->scratch * Index(sizeof(float));
    }
    weight_bytes_ = weights;
    const Index units = last().images * ceil_div(last().out.height, last().row_multiple);
    bands_ = std::min<Index>(threads.count, units);
    // Spare bands even out the threads, if the rows that they repeat are few.
    if (threads.count > 1 && units >= 8 * threads.count && 100 * 3 * threads.count * border_work() < 4 * total_work())
      bands_ *= 3;
  }

  Index scratch(const Threads& threads) const { return threads.count * thread_floats_; }

  void run(float* scratch, Threads& threads) const {
    const double row_work = total_work() / (last().images * last().out.height);
    parallel(threads, bands_, [&](Index band, int thread) {
      each_run_of_rows(last().images, last().out.height, last().row_multiple, band, bands_,
                       [&](Index n, Index begin, Index end) {
                         Cursor cursor{scratch + thread * thread_floats_, n, {}, {}};
                         for (int i = count_ - 1; i >= 0; --i) {
                           // Whole tiles round alike wherever the bands meet.
                           const Stage& stage = *links_[i].stage;
                           begin -= begin % stage.row_multiple;
                           end = std::min(round_up(end, stage.row_multiple), stage.out.height);
                           cursor.next[i] = begin;
                           cursor.end[i] = end;
                           if (i > 0) begin = first_read(stage, begin), end = end_read(stage, end);
                         }
                         each_stretch(threads, thread, cursor.next[count_ - 1], cursor.end[count_ - 1], 1, row_work,
                                      [&](Index, Index to) { advance(cursor, count_ - 1, to); });
                       });
    });
  }

 private:
  struct Link {
    const Stage* stage;
    Index step, ring_rows, pixel, ring_offset;
  };

  // For each stage, the next row to compute and the end of those that this band needs.
  struct Cursor {
    float* scratch;
    Index image;
    Index next[kMaxStages], end[kMaxStages];
  };

  const Stage& last() const { return *links_[count_ - 1].stage; }

  static Index first_read(const Stage& stage, Index row) {
    return std::min(std::max<Index>(row * stage.y.stride - stage.y.pad, 0) / stage.upscale, stage.in.height);
  }

  static Index end_read(const Stage& stage, Index end) {
    const Index position = (end - 1) * stage.y.stride - stage.y.pad + (stage.y.kernel - 1) * stage.y.dilation;
    return position < 0 ? 0 : std::min(position / stage.upscale + 1, stage.in.height);
  }

  // On a large image a chain that spills from L2 still saves the trip to memory, and the memory itself.
  bool rows_are_short(Index l2_bytes) const { return bytes_of(last().in) < 4 * footprint_ || weight_bytes_ > l2_bytes; }

  double total_work() const {
    double total = 0;
    for (int i = 0; i < count_; ++i) {
      const Stage& stage = *links_[i].stage;
      total += double(stage.images) * stage.out.height * stage.out.width * stage.work_per_pixel;
    }
    return total;
  }

  // Rows near the border between two bands are computed for both.
  double border_work() const {
    double work = 0, overlap = 0;
    for (int i = count_ - 1; i > 0; --i) {
      const Stage &reader = *links_[i].stage, &writer = *links_[i - 1].stage;
      overlap = std::max(0.0, (overlap - 1) * reader.y.stride + (reader.y.kernel - 1) * reader.y.dilation + 1) /
                reader.upscale;
      if (overlap > 0) overlap += writer.row_multiple - 1;
      work += overlap * writer.out.width * writer.work_per_pixel;
    }
    return work;
  }

  // What the borders repeat, and what threads lose to uneven bands.
  double wasted_work(const Threads& threads) const {
    const Index bands = std::min<Index>(bands_, threads.count), borders = last().images % bands == 0 ? 0 : bands - 1;
    const Index units = last().images * ceil_div(last().out.height, last().row_multiple);
    return borders * border_work() + total_work() * (double(ceil_div(units, bands) * threads.count) / units - 1);
  }

  Image output_of(const Cursor& cursor, int i) const {
    const Link& link = links_[i];
    Image image = link.stage->out;
    if (i == count_ - 1) return image;
    image.data = cursor.scratch + link.ring_offset;
    image.pixel = link.pixel;
    image.row = image.width * link.pixel;
    image.channel = 1;
    image.batch = 0;
    image.ring = link.ring_rows;
    return image;
  }

  // Computes stage i at least up to row `end`.
  void advance(Cursor& cursor, int i, Index end) const {
    const Link& link = links_[i];
    const Stage& stage = *link.stage;
    while (cursor.next[i] < end) {
      const Index begin = cursor.next[i];
      // Steps that end on multiples of their size never straddle the end of the ring.
      const Index stop =
          std::min(stage.row_multiple > 1 ? begin + link.step : (begin / link.step + 1) * link.step, cursor.end[i]);
      if (i > 0) advance(cursor, i - 1, end_read(stage, stop));
      stage.kernel(stage, i > 0 ? output_of(cursor, i - 1) : stage.in, output_of(cursor, i),
                   {cursor.image, begin, stop, 0, 1}, cursor.scratch);
      cursor.next[i] = stop;
    }
  }

  Link links_[kMaxStages];
  int count_ = 0;
  Index work_floats_ = 0, thread_floats_ = 0, footprint_ = 0, weight_bytes_ = 0, bands_ = 1;
};

}  // namespace pl
