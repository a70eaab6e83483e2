# cython: cdivision=True
"""Pooling of regions of interest to a fixed size."""

from cython cimport floating
from libc.math cimport INFINITY, NAN, ceil, fabs, floor, fmax, fmin, round
from libc.stdint cimport int64_t
from libc.string cimport memset
from libcpp.algorithm cimport fill_n
from libcpp.vector cimport vector

from paddle_lite_py._native.operator import register
from paddle_lite_py.framework.limits import few_enough
from paddle_lite_py.ops._operands import positive

from paddle_lite_py._native.detection cimport ImageRows, Reals, real
from paddle_lite_py._native.kernels cimport Index
from paddle_lite_py._native.parameters cimport RoiParameters
from paddle_lite_py._native.planned cimport PlannedOperator
from paddle_lite_py._native.values cimport Dims, Tensor, differ, dims_of, fail, kFloat32, kInt64

cdef extern from "ops/lanes.h" namespace "pl" nogil:
    enum: LANES
    void weigh_lanes[T](
        const T* pixels, Index row_step, const T* row_weights, Index rows, const T* column_weights,
        Index columns, T* sums
    )

# The number of samples grows with a region's size, so it must have a bound.
cdef Index MAX_COORDINATE = 2**24

# The pixels along one axis that a bin reads, and where their weights start.
cdef struct Span:
    Index first, count, weights


cdef class RoiOperator(PlannedOperator):
    cdef Index rows, columns
    cdef double scale
    cdef ImageRows images
    cdef Tensor* x
    cdef Tensor* rois
    cdef Tensor* out

    data_slots = ("X", "ROIs", "RoisNum", "RoisLod")
    lod_from = None

    def prepare(self):
        self.rows, self.columns = positive(self, "pooled_height", 1), positive(self, "pooled_width", 1)
        self.scale = self.attr("spatial_scale", 1.0)

    cdef int connect(self) except -1:
        self.x, self.rois, self.out = self.argument("X"), self.argument("ROIs"), self.result("Out")
        self.images.counts, self.images.starts = self.optional_argument("RoisNum"), self.optional_argument("RoisLod")
        return 0

    cdef Index result_channels(self) except? -1 nogil:
        return self.x.shape[1]

    cdef int infer(self) except -1 nogil:
        real("X", self.x, "N", "C", "H", "W")
        real("ROIs", self.rois, "R", 4)
        cdef Dims shape = dims_of(self.rois.shape[0], self.result_channels(), self.rows, self.columns)
        return self.declare(self.out, shape, self.x.dtype)


cdef int check_regions(RoiOperator op, const floating* rois) except -1 nogil:
    """Also finds which regions belong to each image."""
    cdef Index at
    for at in range(op.rois.size):
        if not fabs(rois[at] * <floating>op.scale) <= MAX_COORDINATE:
            fail("ROIs has a coordinate that is not finite, or is beyond {} when scaled", MAX_COORDINATE)
    op.images.read("ROIs", op.rois)
    cdef Index described = op.images.offsets.size() - 1
    if described != op.x.shape[0]:
        fail("the batch has {} images, but the LoD or counts of ROIs describe {}", op.x.shape[0], described)
    return 0


cdef inline floating sample_at(
    floating start, floating step, Index index, Index sample, Index samples
) noexcept nogil:
    """Samples come in rising order, even in a region that is inside out."""
    cdef floating share = <floating>((sample if step >= 0 else samples - 1 - sample) + 0.5) / samples
    return start + step * (index + share)


cdef int add_spans(
    vector[Span]& spans, vector[floating]& weights, floating start, floating length, Index bins,
    Index samples, Index size
) except -1 nogil:
    """Bilinear samples on a grid are separable, so each axis of a bin comes down to a weight for each pixel."""
    cdef floating step = length / bins, at
    cdef Index index, first, leap, sample, low, high
    cdef Span span
    if samples <= 0:
        samples = <Index>ceil(step)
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
            low = max(min(<Index>at, size - 1), span.first)
            high = min(low + 1, size - 1)
            if span.count == 0:
                span.first = low
            span.count = max(span.count, high - span.first + 1)
            weights.resize(span.weights + span.count)
            weights[span.weights + low - span.first] += (1 - (at - low)) / samples
            weights[span.weights + high - span.first] += (at - low) / samples
        spans.push_back(span)
    return 0


cdef class RoiAlign(RoiOperator):
    cdef readonly RoiParameters parameters

    host_slots = ("ROIs", "RoisNum", "RoisLod")

    cdef void* parameters_address(self) noexcept nogil:
        return &self.parameters

    def prepare(self):
        RoiOperator.prepare(self)
        self.parameters.scale, self.parameters.aligned = self.scale, self.attr("aligned", False)
        self.parameters.samples = few_enough("sampling_ratio", self.attr("sampling_ratio", -1))

    cdef int check_items(self) except -1 nogil:
        check_regions(self, <const float*>self.rois.data)
        self.parameters.offsets = self.images.offsets
        return 0

    cdef int execute(self) except -1 nogil:
        if self.x.dtype == kFloat32:
            return align_images(self, <const float*>self.x.data, <float*>self.out.data)
        return align_images(self, <const double*>self.x.data, <double*>self.out.data)


cdef int align_images(RoiAlign op, const floating* x, floating* out) except -1 nogil:
    cdef Reals[floating] roi_items
    cdef const floating* rois = roi_items.of(op.rois)
    cdef Index image, region, axis, first, last, region_size = op.out.shape.product(1)
    cdef floating scale = op.scale, shift = 0.5 if op.parameters.aligned else 0
    cdef Index samples = op.parameters.samples
    cdef floating[2] starts, sizes
    cdef vector[Span] down, across
    cdef vector[floating] weights
    check_regions(op, rois)
    memset(out, 0, op.out.size * sizeof(floating))
    for image in range(op.x.shape[0]):
        first, last = op.images.offsets[image], op.images.offsets[image + 1]
        down.clear()
        across.clear()
        weights.clear()
        for region in range(first, last):
            for axis in range(2):
                starts[axis] = rois[4 * region + axis] * scale - shift
                sizes[axis] = rois[4 * region + 2 + axis] * scale - shift - starts[axis]
                if not op.parameters.aligned:
                    sizes[axis] = max(sizes[axis], 1)
            add_spans(down, weights, starts[1], sizes[1], op.rows, samples, op.x.shape[2])
            add_spans(across, weights, starts[0], sizes[0], op.columns, samples, op.x.shape[3])
            if samples <= 0 and (sizes[0] <= 0 or sizes[1] <= 0):
                # A region with no area has no samples, and Paddle's mean of none is NaN.
                fill_n(out + region * region_size, region_size, <floating>NAN)
        weigh_bins(op, x + image * op.x.shape.product(1), down, across, weights.data(), out + first * region_size)
    return 0


cdef Span covering(vector[Span]& spans, Index size) noexcept nogil:
    """Its count is not positive if none of them has a pixel."""
    cdef Index first = size, end = 0
    for span in spans:
        if span.count:
            first, end = min(first, span.first), max(end, span.first + span.count)
    return Span(first, end - first, 0)


cdef int weigh_bins(
    RoiAlign op, const floating* x, vector[Span]& down, vector[Span]& across, const floating* weights, floating* out
) except -1 nogil:
    """Fill in each bin that has pixels, for the regions of one image."""
    cdef Index channels = op.x.shape[1], height = op.x.shape[2], width = op.x.shape[3]
    cdef Index rows = op.rows, columns = op.columns, bins = rows * columns
    cdef Span tall = covering(down, height), wide = covering(across, width), v, h
    cdef Index region, block, channel, lanes, lane, row, column, corner, row_step = wide.count * LANES
    cdef vector[floating] packed
    cdef floating[LANES] sums
    cdef const floating* source
    cdef floating* target
    if tall.count <= 0 or wide.count <= 0:
        return 0
    packed.resize(tall.count * row_step)
    # A few channels at a time are laid side by side, so that every weight applies to a whole vector.
    for block in range((channels + LANES - 1) // LANES):
        channel = block * LANES
        lanes = min(<Index>LANES, channels - channel)
        for row in range(tall.count):
            for lane in range(lanes):
                source = x + ((channel + lane) * height + tall.first + row) * width + wide.first
                target = packed.data() + row * row_step + lane
                for column in range(wide.count):
                    target[column * LANES] = source[column]
        for region in range(<Index>down.size() // rows):
            for row in range(rows):
                v = down[region * rows + row]
                for column in range(columns):
                    h = across[region * columns + column]
                    if not (v.count and h.count):
                        continue
                    corner = (v.first - tall.first) * row_step + (h.first - wide.first) * LANES
                    weigh_lanes(
                        packed.data() + corner, row_step, weights + v.weights, v.count, weights + h.weights, h.count,
                        &sums[0],
                    )
                    target = out + (region * channels + channel) * bins + row * columns + column
                    for lane in range(lanes):
                        target[lane * bins] = sums[lane]
    return 0


# The first pixel of a bin along one axis, and the one past its last.
cdef struct Bin:
    Index first, end


cdef int add_bins(
    vector[Bin]& bins, Index count, floating length, floating start, floating shift, Index size
) except -1 nogil:
    """Cut `length` from `start` into `count` bins, widen each to whole pixels, and then move it by `shift`."""
    cdef floating step = length / count, near, far
    cdef Index index
    for index in range(count):
        near = <floating>floor(index * step + start) + shift
        far = <floating>ceil((index + 1) * step + start) + shift
        bins.push_back(Bin(<Index>fmin(fmax(near, 0), size), <Index>fmin(fmax(far, 0), size)))
    return 0


cdef class RoiPool(RoiOperator):
    cdef Tensor* places

    cdef int connect(self) except -1:
        self.places = self.optional_result("Argmax")
        return RoiOperator.connect(self)

    cdef int infer(self) except -1 nogil:
        RoiOperator.infer(self)
        return self.declare(self.places, self.out.shape, kInt64)

    cdef int execute(self) except -1 nogil:
        if self.x.dtype == kFloat32:
            return pool_maxima(self, <const float*>self.x.data, <float*>self.out.data)
        return pool_maxima(self, <const double*>self.x.data, <double*>self.out.data)


cdef int pool_maxima(RoiPool op, const floating* x, floating* out) except -1 nogil:
    cdef Reals[floating] roi_items
    cdef const floating* rois = roi_items.of(op.rois)
    cdef int64_t* places = <int64_t*>NULL if op.places is NULL else <int64_t*>op.places.data
    cdef Index image, channel, region, row, column, at, place, channels = op.x.shape[1], width = op.x.shape[3]
    cdef floating scale = op.scale, near, far
    cdef vector[Bin] down, across
    check_regions(op, rois)
    for region in range(op.rois.shape[0]):
        near, far = round(rois[4 * region] * scale), round(rois[4 * region + 2] * scale)
        add_bins(across, op.columns, <floating>max(far - near + 1, 1), <floating>0, near, width)
        near, far = round(rois[4 * region + 1] * scale), round(rois[4 * region + 3] * scale)
        add_bins(down, op.rows, <floating>max(far - near + 1, 1), <floating>0, near, op.x.shape[2])
    for image in range(op.x.shape[0]):
        for channel in range(channels):
            for region in range(op.images.offsets[image], op.images.offsets[image + 1]):
                at = (region * channels + channel) * op.rows * op.columns
                for row in range(region * op.rows, (region + 1) * op.rows):
                    for column in range(region * op.columns, (region + 1) * op.columns):
                        place = place_of_maximum(x, width, down[row], across[column])
                        out[at] = x[place] if place >= 0 else 0
                        if places is not NULL:
                            places[at] = place
                        at += 1
            x += op.x.shape[2] * width
    return 0


cdef inline Index place_of_maximum(const floating* plane, Index width, Bin down, Bin across) noexcept nogil:
    """-1 if the bin is empty."""
    cdef floating best = -INFINITY
    cdef Index y, at, place = -1
    for y in range(down.first, down.end):
        for at in range(y * width + across.first, y * width + across.end):
            place = at if plane[at] > best else place
            best = max(best, plane[at])
    return place


cdef class PsroiPool(RoiOperator):
    """Every bin has an input channel of its own."""

    cdef Index channels

    def prepare(self):
        RoiOperator.prepare(self)
        self.channels = positive(self, "output_channels")

    cdef Index result_channels(self) except? -1 nogil:
        cdef Dims bins = dims_of(self.channels, self.rows, self.columns)
        if differ(self.x.shape[1], bins.product()):
            fail("X has {} channels; expected one for each output of a region, {}", self.x.shape[1], bins)
        return self.channels

    cdef int execute(self) except -1 nogil:
        if self.x.dtype == kFloat32:
            return pool_means(self, <const float*>self.x.data, <float*>self.out.data)
        return pool_means(self, <const double*>self.x.data, <double*>self.out.data)


cdef int pool_means(PsroiPool op, const floating* x, floating* out) except -1 nogil:
    cdef Reals[floating] roi_items
    cdef const floating* rois = roi_items.of(op.rois)
    cdef Index image, plane, region, row, column, planes = op.x.shape[1], width = op.x.shape[3]
    cdef floating scale = op.scale, least = 0.1, near, far
    cdef vector[Bin] down, across
    check_regions(op, rois)
    for region in range(op.rois.shape[0]):
        near, far = <floating>round(rois[4 * region]) * scale, <floating>(round(rois[4 * region + 2]) + 1) * scale
        add_bins(across, op.columns, <floating>max(far - near, least), near, <floating>0, width)
        near, far = <floating>round(rois[4 * region + 1]) * scale, <floating>(round(rois[4 * region + 3]) + 1) * scale
        add_bins(down, op.rows, <floating>max(far - near, least), near, <floating>0, op.x.shape[2])
    for image in range(op.x.shape[0]):
        for plane in range(planes):
            row, column = plane // op.columns % op.rows, plane % op.columns
            for region in range(op.images.offsets[image], op.images.offsets[image + 1]):
                out[region * planes + plane] = mean_of(
                    x, width, down[region * op.rows + row], across[region * op.columns + column]
                )
            x += op.x.shape[2] * width
    return 0


cdef inline floating mean_of(const floating* plane, Index width, Bin down, Bin across) noexcept nogil:
    """0 if the bin is empty."""
    cdef floating total = 0
    cdef Index y, at, count = 0
    for y in range(down.first, down.end):
        for at in range(y * width + across.first, y * width + across.end):
            total += plane[at]
            count += 1
    return total / count if count else 0


register("roi_align")(RoiAlign)
register("roi_pool")(RoiPool)
register("psroi_pool")(PsroiPool)
