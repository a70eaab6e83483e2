// What attention's masks do to its scores.
#pragma once

#include "batches.h"
#include "vector_math.h"

namespace pl::PL_ISA {

// The masks of one matrix of scores.
class ScoreMasks {
 public:
  ScoreMasks(const Attention& p, Index matrix) : masks_(p.masks), count_(p.mask_count) {
    for (int m = 0; m < count_; ++m) {
      data_[m] = masks_[m].is_band ? nullptr : matrix_at(masks_[m].values, p.batch, matrix);
    }
  }

  // One query's scores, for all the keys.
  void apply_to_row(Index query, float* scores, Index length) const {
    for (int m = 0; m < count_; ++m) {
      const ScoreMask& mask = masks_[m];
      const float* row = mask.is_band ? nullptr : data_[m] + query * mask.values.row;
      each_vector(length, [&](Index key, auto access) PL_LAMBDA {
        const Vec value = mask.is_band         ? band(mask, splat(float(key - query)) + lane_numbers())
                          : mask.values.column ? access.get(row + key)
                                               : splat(*row);
        access.put(scores + key, masked(mask, access.get(scores + key), value));
      });
    }
  }

  // Turns to a block, and finds which masks have one value all over it.
  void look_at(Range queries, Range keys) {
    queries_ = queries, keys_ = keys;
    for (int m = 0; m < count_; ++m) is_flat_[m] = masks_[m].is_band ? band_is_flat(m) : values_are_flat(m);
  }

  // What no score of the block can exceed once it is masked, if none exceeded `most` before. It may be NaN.
  float ceiling(float most) const {
    for (int m = 0; m < count_; ++m) {
      const ScoreMask& mask = masks_[m];
      if (is_flat_[m]) {
        most = first(masked(mask, splat(most), splat(flat_value_[m])));
      } else if (mask.effect == kAddValue) {
        most = INFINITY;
      } else {
        most = first(larger(splat(most), masked(mask, splat(most), splat(0))));
      }
    }
    return most;
  }

  // The block's scores have a row of `width` queries for each key. `spare` is as large.
  void apply_to_block(float* scores, Index width, float* spare) const {
    const Index queries = queries_.end - queries_.begin, keys = keys_.end - keys_.begin;
    for (int m = 0; m < count_; ++m) {
      const ScoreMask mask = masks_[m];
      auto apply = [&](const auto& value) PL_LAMBDA {
        for (Index key = 0; key < keys; ++key) {
          for (Index query = 0; query < width; query += kLanes) {
            float* at = scores + key * width + query;
            store(at, masked(mask, load(at), value(query, key)));
          }
        }
      };
      if (is_flat_[m]) {
        const bool is_idle = (flat_value_[m] == 0) == (mask.effect == kAddValue);
        if (!is_idle) apply([&](Index, Index) PL_LAMBDA { return splat(flat_value_[m]); });
      } else if (mask.is_band) {
        const Index corner = keys_.begin - queries_.begin;
        apply([&](Index query, Index key)
                  PL_LAMBDA { return band(mask, splat(float(corner + key - query)) - lane_numbers()); });
      } else if (mask.values.row == 0) {
        const float* row = corner_of(m);
        apply([&](Index, Index key) PL_LAMBDA { return splat(row[key]); });
      } else {
        const Index rows = mask.values.column ? keys : 1, stride = mask.values.column ? width : 0;
        for (Index key = 0; key < rows; ++key) store(spare + (key + 1) * width - kLanes, splat(0));
        transpose_floats(corner_of(m), mask.values.row, spare, width, queries, rows);
        apply([&](Index query, Index key) PL_LAMBDA { return load(spare + key * stride + query); });
      }
    }
  }

 private:
  static PL_INLINE Vec masked(const ScoreMask& mask, Vec score, Vec value) {
    if (mask.effect == kAddValue) return score + value;
    return if_less(splat(0), value, score, mask.effect == kAddFill ? score + splat(mask.fill) : splat(mask.fill));
  }

  // `distance` is the key's position less the query's.
  static PL_INLINE Vec band(const ScoreMask& mask, Vec distance) {
    const Vec unless_above = if_less(splat(float(mask.high)), distance, splat(0), splat(1));
    return if_less(distance, splat(float(mask.low)), splat(0), unless_above);
  }

  const float* corner_of(int m) const {
    return data_[m] + queries_.begin * masks_[m].values.row + keys_.begin * masks_[m].values.column;
  }

  bool band_is_flat(int m) {
    const Index least = keys_.begin - (queries_.end - 1), most = keys_.end - 1 - queries_.begin;
    const bool is_inside = masks_[m].low <= least && most <= masks_[m].high;
    flat_value_[m] = is_inside;
    return is_inside || most < masks_[m].low || masks_[m].high < least;
  }

  bool values_are_flat(int m) {
    const Matrices& layout = masks_[m].values;
    const float* corner = corner_of(m);
    const Index rows = layout.row ? queries_.end - queries_.begin : 1;
    const Index bytes = (layout.column ? keys_.end - keys_.begin : 1) * sizeof(float);
    flat_value_[m] = *corner;
    if (std::memcmp(corner, corner + 1, bytes - sizeof(float))) return false;
    for (Index row = rows - 1; row > 0; --row) {
      if (std::memcmp(corner, corner + row * layout.row, bytes)) return false;
    }
    return true;
  }

  const ScoreMask* masks_;
  int count_;
  const float* data_[kMostMasks];
  Range queries_, keys_;
  bool is_flat_[kMostMasks];
  float flat_value_[kMostMasks];
};

}  // namespace pl::PL_ISA
