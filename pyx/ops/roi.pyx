# cython: boundscheck=False, wraparound=False, cdivision=True
"""Pooling of regions of interest to a fixed size."""

from cython cimport floating
from libc.math cimport INFINITY, ceil
from libc.stdint cimport int64_t
from libcpp.vector cimport vector

from paddle_lite_py._native.operator cimport Operator

from itertools import pairwise

import numpy as np

from paddle_lite_py._native.operator import register
from paddle_lite_py.framework import Error
from paddle_lite_py.framework.limits import few_enough, within_limits
from paddle_lite_py.ops._operands import batch_offsets, positive, real, round_half_away

cdef extern from "ops/lanes.h" namespace "pl" nogil:
    enum: LANES
    void weigh_lanes[T](
        const T* pixels, Py_ssize_t row_step, const T* row_weights, Py_ssize_t rows, const T* column_weights,
        Py_ssize_t columns, T* sums
    )

# The number of samples grows with a region's size, so it must have a bound.
MAX_COORDINATE = 2**24

# The pixels along one axis that a bin reads, and where their weights start.
cdef struct Span:
    Py_ssize_t first, count, weights


cdef class RoiOperator(Operator):
    cdef Py_ssize_t _height, _width
    cdef object _scale

    def prepare(self):
        self._height = positive(self, "pooled_height", 1)
        self._width = positive(self, "pooled_width", 1)
        self._scale = float(self.attr("spatial_scale", 1.0))

    cdef tuple _operands(self):
        """The images, the regions, and the slice of the regions that belongs to each image."""
        x = real(self, "X", "N", "C", "H", "W")
        rois = real(self, "ROIs", "R", 4).astype(x.dtype, copy=False)
        within_limits((len(rois), x.shape[1], self._height + <object>1, self._width + <object>1), np.int64)
        if not (np.abs(rois * self._scale) <= MAX_COORDINATE).all():
            raise Error(f"ROIs has a coordinate that is not finite, or is beyond {MAX_COORDINATE} when scaled")
        return x, rois, [slice(*bounds) for bounds in pairwise(batch_offsets(self, "ROIs", len(x)))]


cdef inline floating sample_at(
    floating start, floating step, Py_ssize_t index, Py_ssize_t sample, Py_ssize_t samples
) noexcept nogil:
    """Samples come in rising order, even in a region that is inside out."""
    cdef floating share = <floating>((sample if step >= 0 else samples - 1 - sample) + 0.5) / samples
    return start + step * (index + share)


cdef int add_spans(
    vector[Span]& spans, vector[floating]& weights, floating start, floating length, Py_ssize_t bins,
    Py_ssize_t samples, Py_ssize_t size
) except -1 nogil:
    """Bilinear samples on a grid are separable, so each axis of a bin comes down to a weight for each pixel."""
    cdef floating step = length / bins, at
    cdef Py_ssize_t index, first, leap, sample, low, high
    cdef Span span
    if samples <= 0:
        samples = <Py_ssize_t>ceil(step)
    for index in range(bins):
        span = Span(0, 0, weights.size())
        # A huge region has millions of samples before the image, which bisection passes over.
        first, leap = 0, samples // 2
        while leap > 4:
            if sample_at(start, step, index, first + leap, samples) < -1:
                first += leap
            leap //= 2
        for sample in range(first, samples if size else 0):
            at = sample_at(start, step, index, sample, samples)
            if at > size:
                break
            if not at >= -1:
                continue
            at = min(max(at, 0), size - 1)
            low = max(min(<Py_ssize_t>at, size - 1), span.first)
            high = min(low + 1, size - 1)
            if span.count == 0:
                span.first = low
            span.count = max(span.count, high - span.first + 1)
            weights.resize(span.weights + span.count)
            weights[span.weights + low - span.first] += (1 - (at - low)) / samples
            weights[span.weights + high - span.first] += (at - low) / samples
        spans.push_back(span)
    return 0


def _align(const floating[:, :, :] x, const floating[:, :] regions, Py_ssize_t samples, floating[:, :, :, ::1] out):
    """Fill `out` from one image. A region is (left, top, width, height)."""
    cdef Py_ssize_t rows = out.shape[2], columns = out.shape[3], count = regions.shape[0]
    cdef Py_ssize_t top = x.shape[1], left = x.shape[2], bottom = 0, right = 0
    cdef Py_ssize_t region, block, channel, lanes, lane, row, column, row_step
    cdef vector[Span] down, across
    cdef vector[floating] weights, packed
    cdef floating[LANES] sums
    cdef floating* target
    cdef Span v, h
    with nogil:
        for region in range(count):
            add_spans(down, weights, regions[region, 1], regions[region, 3], rows, samples, x.shape[1])
            add_spans(across, weights, regions[region, 0], regions[region, 2], columns, samples, x.shape[2])
        for v in down:
            if v.count:
                top, bottom = min(top, v.first), max(bottom, v.first + v.count)
        for h in across:
            if h.count:
                left, right = min(left, h.first), max(right, h.first + h.count)
        if bottom and right:
            row_step = (right - left) * LANES
            packed.resize((bottom - top) * row_step)
            # A few channels at a time are laid side by side, so that every weight applies to a whole vector.
            for block in range((x.shape[0] + LANES - 1) // LANES):
                channel = block * LANES
                lanes = min(<Py_ssize_t>LANES, x.shape[0] - channel)
                for row in range(top, bottom):
                    for lane in range(lanes):
                        target = packed.data() + (row - top) * row_step + lane
                        for column in range(left, right):
                            target[(column - left) * LANES] = x[channel + lane, row, column]
                for region in range(count):
                    for row in range(rows):
                        v = down[region * rows + row]
                        for column in range(columns):
                            h = across[region * columns + column]
                            if v.count and h.count:
                                weigh_lanes(
                                    packed.data() + (v.first - top) * row_step + (h.first - left) * LANES, row_step,
                                    weights.data() + v.weights, v.count, weights.data() + h.weights, h.count, &sums[0]
                                )
                                for lane in range(lanes):
                                    out[region, channel + lane, row, column] = sums[lane]


cdef class RoiAlign(RoiOperator):
    def compute(self):
        x, rois, groups = self._operands()
        aligned, samples = self.attr("aligned", False), few_enough("sampling_ratio", self.attr("sampling_ratio", -1))
        regions = rois * self._scale - (0.5 if aligned else 0)
        sizes = regions[:, 2:] - regions[:, :2]
        regions[:, 2:] = sizes if aligned else np.maximum(sizes, 1)
        out = np.zeros((len(rois), x.shape[1], self._height, self._width), x.dtype)
        for image, group in zip(x, groups):
            _align(image, regions[group], samples, out[group])
        if samples <= 0:
            # A region with no area has no samples, and Paddle's mean of none is NaN.
            out[(regions[:, 2:] <= 0).any(axis=1)] = np.nan
        self.set_output("Out", out)


cdef bin_bounds(edges, shift, Py_ssize_t size):
    """[R, bins, 2]: the first pixel of each bin and the one past its last, from [R, bins + 1] edges."""
    bounds = np.stack([np.floor(edges[:, :edges.shape[1] - 1]), np.ceil(edges[:, 1:])], axis=-1) + shift
    return np.fmin(np.fmax(bounds.astype(np.float64), 0), size).astype(np.intp)


cdef bin_edges(lengths, Py_ssize_t bins):
    return np.arange(bins + 1, dtype=lengths.dtype) * (lengths[:, None] / bins)


def _max_bins(
    const floating[:, :, ::1] x,
    const Py_ssize_t[:, :, ::1] down,
    const Py_ssize_t[:, :, ::1] across,
    floating[:, :, :, ::1] out,
    int64_t[:, :, :, ::1] places,
):
    cdef Py_ssize_t region, channel, row, column, y, at, place
    cdef floating best
    with nogil:
        for channel in range(out.shape[1]):
            for region in range(out.shape[0]):
                for row in range(out.shape[2]):
                    for column in range(out.shape[3]):
                        best, place = -INFINITY, -1
                        for y in range(down[region, row, 0], down[region, row, 1]):
                            for at in range(across[region, column, 0], across[region, column, 1]):
                                place = y * x.shape[2] + at if x[channel, y, at] > best else place
                                best = max(best, x[channel, y, at])
                        out[region, channel, row, column] = best if place >= 0 else 0
                        places[region, channel, row, column] = place


cdef class RoiPool(RoiOperator):
    def compute(self):
        x, rois, groups = self._operands()
        corners = round_half_away(rois * self._scale)
        sizes = np.maximum(corners[:, 2:] - corners[:, :2] + 1, 1)
        down = bin_bounds(bin_edges(sizes[:, 1], self._height), corners[:, 1, None, None], x.shape[2])
        across = bin_bounds(bin_edges(sizes[:, 0], self._width), corners[:, 0, None, None], x.shape[3])
        out = np.empty((len(rois), x.shape[1], self._height, self._width), x.dtype)
        places = np.empty(out.shape, np.int64)
        for image, group in zip(np.ascontiguousarray(x), groups):
            _max_bins(image, down[group], across[group], out[group], places[group])
        self.set_output("Out", out)
        self.set_output("Argmax", places)


def _mean_bins(
    const floating[:, :, ::1] x,
    const Py_ssize_t[:, :, ::1] down,
    const Py_ssize_t[:, :, ::1] across,
    floating[:, :, :, ::1] out,
):
    """Every bin has an input channel of its own."""
    cdef Py_ssize_t region, channel, row, column, y, at, source, count
    cdef floating total
    with nogil:
        for channel in range(out.shape[1]):
            for row in range(out.shape[2]):
                for column in range(out.shape[3]):
                    source = (channel * out.shape[2] + row) * out.shape[3] + column
                    for region in range(out.shape[0]):
                        total, count = 0, 0
                        for y in range(down[region, row, 0], down[region, row, 1]):
                            for at in range(across[region, column, 0], across[region, column, 1]):
                                total += x[source, y, at]
                                count += 1
                        out[region, channel, row, column] = total / count if count else 0


cdef class PsroiPool(RoiOperator):
    def compute(self):
        x, rois, groups = self._operands()
        bins = [positive(self, "output_channels"), self._height, self._width]
        if x.shape[1] != bins[0] * bins[1] * bins[2]:
            raise Error(f"X has {x.shape[1]} channels; expected one for each output of a region, {bins}")
        out = np.empty((len(rois), *bins), x.dtype)
        corners = round_half_away(rois)
        starts = corners[:, :2] * self._scale
        sizes = np.maximum((corners[:, 2:] + 1) * self._scale - starts, 0.1)
        down = bin_bounds(bin_edges(sizes[:, 1], self._height) + starts[:, 1:], 0, x.shape[2])
        across = bin_bounds(bin_edges(sizes[:, 0], self._width) + starts[:, :1], 0, x.shape[3])
        for image, group in zip(np.ascontiguousarray(x), groups):
            _mean_bins(image, down[group], across[group], out[group])
        self.set_output("Out", out)


register("roi_align")(RoiAlign)
register("roi_pool")(RoiPool)
register("psroi_pool")(PsroiPool)
