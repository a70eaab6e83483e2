// The overlap of two simple polygons, convex or not, each given as x0, y0, x1, y1, ...
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>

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

}  // namespace pl
