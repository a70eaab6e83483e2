// Intersection over union, of boxes (x1, y1, x2, y2) and of simple polygons (x, y, x, y, ...), convex or not.
// `pixel` is 1 where a box includes its far edge, and else 0.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <vector>

namespace pl {

struct Point {
  double x, y;
};

// Twice the signed area of the triangle.
inline double turn(Point a, Point b, Point c) { return (b.x - a.x) * (c.y - a.y) - (b.y - a.y) * (c.x - a.x); }

// Twice the area that two triangles share, negative if they wind opposite ways.
inline double signed_overlap(const Point (&subject)[3], const Point (&clip)[3]) {
  const double winding = turn(clip[0], clip[1], clip[2]);
  if (winding == 0) return 0;
  const double sign = winding > 0 ? 1 : -1;
  // A cut at most doubles the corners, whatever rounding does.
  Point shape[24] = {subject[0], subject[1], subject[2]}, cut[24];
  int corners = 3;
  for (int edge = 0; edge < 3; ++edge) {
    int kept = 0;
    for (int i = 0; i < corners; ++i) {
      const Point from = shape[i], to = shape[(i + 1) % corners];
      const double from_side = sign * turn(clip[edge], clip[(edge + 1) % 3], from);
      const double to_side = sign * turn(clip[edge], clip[(edge + 1) % 3], to);
      if (from_side >= 0) cut[kept++] = from;
      if (from_side * to_side < 0) {
        const double along = from_side / (from_side - to_side);
        cut[kept++] = {from.x + along * (to.x - from.x), from.y + along * (to.y - from.y)};
      }
    }
    std::copy(cut, cut + kept, shape);
    corners = kept;
  }
  double area = 0;
  for (int i = 2; i < corners; ++i) area += turn(shape[0], shape[i - 1], shape[i]);
  return sign * area;
}

// Each polygon is a signed sum of the triangles that fan out from its first corner, so their overlap is one too.
template <class T>
double polygon_iou(const T* first, const T* second, std::ptrdiff_t corners) {
  const auto corner = [](const T* polygon, std::ptrdiff_t i) { return Point{polygon[2 * i], polygon[2 * i + 1]}; };
  double first_area = 0, second_area = 0, shared = 0;
  for (std::ptrdiff_t i = 2; i < corners; ++i) {
    const Point subject[3] = {corner(first, 0), corner(first, i - 1), corner(first, i)};
    first_area += turn(subject[0], subject[1], subject[2]);
    second_area += turn(corner(second, 0), corner(second, i - 1), corner(second, i));
    for (std::ptrdiff_t j = 2; j < corners; ++j) {
      shared += signed_overlap(subject, {corner(second, 0), corner(second, j - 1), corner(second, j)});
    }
  }
  if (first_area == 0 || second_area == 0) return 0;
  return std::abs(shared) / (std::abs(first_area) + std::abs(second_area) - std::abs(shared));
}

template <class T>
struct Box {
  T left, top, right, bottom, area;
};

template <class T>
inline Box<T> box_at(const T* at, T pixel) {
  const bool inside_out = at[2] < at[0] || at[3] < at[1];
  return {at[0], at[1], at[2], at[3], inside_out ? 0 : (at[2] - at[0] + pixel) * (at[3] - at[1] + pixel)};
}

// These two have no branches, so that compilers vectorise loops over them.
template <class T>
inline bool disjoint(const Box<T>& a, const Box<T>& b) {
  return (b.left > a.right) | (b.right < a.left) | (b.top > a.bottom) | (b.bottom < a.top);
}

template <class T>
inline T touching_iou(const Box<T>& a, const Box<T>& b, T pixel) {
  const auto side = [pixel](T near, T far, T other_near, T other_far) {
    return (other_far < far ? other_far : far) - (near < other_near ? other_near : near) + pixel;
  };
  const T shared = side(a.left, a.right, b.left, b.right) * side(a.top, a.bottom, b.top, b.bottom);
  return shared / (a.area + b.area - shared);
}

template <class T>
inline T box_iou(const T* first, const T* second, T pixel) {
  const Box<T> a{first[0], first[1], first[2], first[3], 0}, b{second[0], second[1], second[2], second[3], 0};
  return disjoint(a, b) ? 0 : touching_iou(box_at(first, pixel), box_at(second, pixel), pixel);
}

// The shapes that NMS has kept so far.
template <class T>
class Kept {
 public:
  // Adds a shape of `width` coordinates, unless its IoU with one that is here is over `threshold`, or is NaN.
  bool admit(const T* shape, std::ptrdiff_t width, T threshold, T pixel) {
    if (count_ && !(threshold >= 0)) return false;
    if (!(width == 4 ? admit_box(box_at(shape, pixel), threshold, pixel) : admit_polygon(shape, width, threshold))) {
      return false;
    }
    ++count_;
    return true;
  }

 private:
  static constexpr int kBlock = 8;

  struct Block {
    T left[kBlock], top[kBlock], right[kBlock], bottom[kBlock], area[kBlock];
  };

  bool admit_box(const Box<T> box, T threshold, T pixel) {
    for (const Block& block : blocks_) {
      int clash = 0;
      for (int i = 0; i < kBlock; ++i) {
        const Box<T> other{block.left[i], block.top[i], block.right[i], block.bottom[i], block.area[i]};
        clash |= !(int(disjoint(box, other)) | (touching_iou(box, other, pixel) <= threshold));
      }
      if (clash) return false;
    }
    if (count_ % kBlock == 0) blocks_.emplace_back();
    // The rest of a block repeats its latest box, which changes no answer.
    Block& block = blocks_.back();
    for (int i = count_ % kBlock; i < kBlock; ++i) {
      block.left[i] = box.left, block.top[i] = box.top, block.right[i] = box.right, block.bottom[i] = box.bottom;
      block.area[i] = box.area;
    }
    return true;
  }

  bool admit_polygon(const T* polygon, std::ptrdiff_t width, T threshold) {
    for (std::size_t start = 0; start < polygons_.size(); start += width) {
      if (!(T(polygon_iou(polygon, &polygons_[start], width / 2)) <= threshold)) return false;
    }
    polygons_.insert(polygons_.end(), polygon, polygon + width);
    return true;
  }

  std::vector<Block> blocks_;
  std::vector<T> polygons_;
  std::size_t count_ = 0;
};

}  // namespace pl
