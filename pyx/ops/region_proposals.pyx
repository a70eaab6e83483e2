# cython: cdivision=True
"""The stages of a two-stage detector that propose regions and share them out among the levels of a pyramid."""

from cython cimport floating
from libc.math cimport INFINITY, floor, fmax, fmin, log, log2, sqrt
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy
from libcpp.algorithm cimport nth_element, sort
from libcpp.vector cimport vector

from paddle_lite_py._native.operator import register
from paddle_lite_py.framework import Error
from paddle_lite_py.ops._operands import positive

from paddle_lite_py._native.compiled cimport DynamicOperator
from paddle_lite_py._native.detection cimport (
    Candidates, ImageRows, Reals, Scored, ScoresHigher, Steps, Suppression, move_edges, real, set_offsets, shaped,
    suppress, write_counts,
)
from paddle_lite_py._native.kernels cimport Index
from paddle_lite_py._native.values cimport (
    Dims, Tensor, TensorPointer, differ, dims_of, fail, kFloat32, kInt32, kInt64, kTensor, kUnknown, known, over,
    times,
)

cdef double MAX_LOG_SCALE = log(1000.0 / 16)

# A proposal is a row of a box's four coordinates, and then its score.
cdef enum:
    SCORE = 4
    ROW = 5


cdef class GenerateProposals(DynamicOperator):
    cdef Suppression how
    cdef Index candidate_limit
    cdef double min_size
    cdef bint knows_scale
    cdef Tensor* scores
    cdef Tensor* deltas
    cdef Tensor* image_sizes
    cdef Tensor* anchors
    cdef Tensor* variances
    cdef Tensor* rois
    cdef Tensor* roi_scores
    cdef Tensor* counts
    cdef Tensor* ends
    cdef vector[Index] offsets

    def prepare(self):
        self.knows_scale, self.how.pixel = self.type == "generate_proposals", self.attr("pixel_offset", True)
        self.candidate_limit, self.min_size = self.attr("pre_nms_topN"), self.attr("min_size")
        self.how.iou_threshold, self.how.eta = self.attr("nms_thresh"), self.attr("eta", 1.0)
        if self.how.iou_threshold > 0:
            self.how.limit = self.attr("post_nms_topN") or -1

    cdef int connect(self) except -1:
        self.scores, self.deltas = self.argument("Scores"), self.argument("BboxDeltas")
        self.image_sizes = self.argument("ImInfo" if self.knows_scale else "ImShape")
        self.anchors, self.variances = self.argument("Anchors"), self.argument("Variances")
        self.rois, self.roi_scores = self.optional_result("RpnRois"), self.optional_result("RpnRoiProbs")
        self.counts, self.ends = self.optional_result("RpnRoisNum"), self.optional_result("RpnRoisLod")
        return 0

    cdef int check(self) except -1 nogil:
        cdef Dims shape = self.scores.shape
        real("Scores", self.scores, "N", "A", "H", "W")
        real("BboxDeltas", self.deltas, shape[0], times(4, shape[1]), shape[2], shape[3])
        if self.knows_scale:
            shaped("ImInfo", self.image_sizes, shape[0], 3)
        else:
            shaped("ImShape", self.image_sizes, shape[0], "K")
        if known(self.image_sizes.shape[1]) and self.image_sizes.shape[1] < 2:
            fail("ImShape has shape {}; expected a height and a width for each image", self.image_sizes.shape)
        cdef Index count = shape.product(1), anchors = self.anchors.size, variances = self.variances.size
        if differ(anchors, times(4, count)) or differ(variances, times(4, count)):
            fail("there are {} scores, {} anchors and {} variances", count, over(anchors, 4), over(variances, 4))
        return 0

    cdef int declare_rows(self, Index rows) except -1 nogil:
        self.declare(self.rois, dims_of(rows, 4), self.scores.dtype)
        self.declare(self.roi_scores, dims_of(rows, 1), self.scores.dtype)
        self.declare(self.counts, self.scores.shape.part(0, 1), kInt32)
        self.declare(self.ends, self.scores.shape.part(0, 1), kInt64)
        set_offsets(self.rois, self.offsets)
        return set_offsets(self.roi_scores, self.offsets)

    cdef int infer(self) except -1 nogil:
        self.check()
        self.offsets.clear()
        return self.declare_rows(kUnknown)

    cdef int execute(self) except -1 nogil:
        self.check()
        if self.scores.dtype == kFloat32:
            return _propose(self, <const float*>self.scores.data)
        return _propose(self, <const double*>self.scores.data)


cdef int _propose(GenerateProposals op, const floating* scores) except -1 nogil:
    cdef Reals[floating] delta_items, anchor_items, variance_items
    cdef const floating* deltas = delta_items.of(op.deltas)
    cdef const floating* anchors = anchor_items.of(op.anchors)
    cdef const floating* variances = variance_items.of(op.variances)
    cdef Index image, count = op.scores.shape.product(1)
    cdef vector[Scored] best
    cdef vector[floating] candidates, rows
    op.offsets.assign(1, 0)
    for image in range(op.scores.shape[0]):
        _best_anchors(op, scores + image * count, best)
        _move_anchors(op, image, best, deltas + 4 * image * count, anchors, variances, candidates)
        _add_survivors(op, candidates, rows)
        op.offsets.push_back(rows.size() // ROW)
    return _emit_proposals(op, rows.data())


cdef int _best_anchors(GenerateProposals op, const floating* scores, vector[Scored]& best) except -1 nogil:
    """One image's scores are [A, H, W], but its anchors are numbered as [H, W, A]."""
    cdef Index cell, anchor, per_cell = op.scores.shape[1], cells = op.scores.shape.product(2)
    cdef floating score
    best.resize(cells * per_cell)
    for anchor in range(per_cell if cells else 0):
        for cell in range(cells):
            score = scores[anchor * cells + cell]
            best[cell * per_cell + anchor] = Scored(score if score == score else -INFINITY, cell * per_cell + anchor)
    # Paddle calls these same standard algorithms, so equal scores fall the same way.
    if 0 < op.candidate_limit < <Index>best.size():
        nth_element(best.begin(), best.begin() + op.candidate_limit, best.end(), ScoresHigher())
        best.resize(op.candidate_limit)
    else:
        sort(best.begin(), best.end(), ScoresHigher())
    return 0


cdef int _move_anchors(
    GenerateProposals op, Index image, vector[Scored]& best, const floating* deltas, const floating* anchors,
    const floating* variances, vector[floating]& rows,
) except -1 nogil:
    """Rows for the `best` anchors, moved and clipped, less those that end up too small."""
    cdef Index axis, index, per_cell = op.scores.shape[1], cells = op.scores.shape.product(2)
    cdef Index sizes = image * op.image_sizes.shape[1]
    cdef floating scale = op.image_sizes.real(sizes + 2) if op.knows_scale else 0
    cdef floating pixel = op.how.pixel, size, shift, log_scale, near, far
    cdef floating[2] extents, edges
    cdef floating[ROW] row
    cdef const floating* delta
    extents[0], extents[1] = op.image_sizes.real(sizes + 1), op.image_sizes.real(sizes)
    rows.clear()
    for item in best:
        index = item.second
        delta = deltas + 4 * (index % per_cell) * cells + index // per_cell
        for axis in range(2):
            edges[0], edges[1] = anchors[4 * index + axis], anchors[4 * index + 2 + axis]
            shift = variances[4 * index + axis] * delta[axis * cells]
            log_scale = min(variances[4 * index + 2 + axis] * delta[(2 + axis) * cells], <floating>MAX_LOG_SCALE)
            move_edges(&edges[0], shift, log_scale, pixel)
            row[axis] = near = max(min(edges[0], extents[axis] - pixel), 0)
            row[2 + axis] = far = max(min(edges[1], extents[axis] - pixel), 0)
            size = far - near + pixel
            if not ((far - near) / scale + 1 if scale else size) >= <floating>max(op.min_size, 1):
                break
            if pixel and near + size / 2 > extents[axis]:
                break
        else:
            row[<Index>SCORE] = <floating>item.first
            rows.insert(rows.end(), &row[0], &row[0] + <Index>ROW)
    return 0


cdef int _add_survivors(GenerateProposals op, vector[floating]& candidates, vector[floating]& rows) except -1 nogil:
    cdef Candidates[floating] given
    cdef vector[Scored] survivors
    cdef floating* row
    if candidates.empty():
        # Paddle 2 gives every image at least one box. Fluid, which has this output, does not.
        if op.ends is NULL:
            rows.resize(rows.size() + ROW)
    elif op.how.iou_threshold <= 0:
        rows.insert(rows.end(), candidates.begin(), candidates.end())
    else:
        # Among equal scores Paddle takes the last first.
        given.classes, given.count, given.width = 1, candidates.size() // ROW, 4
        given.boxes = &candidates[candidates.size() - ROW]
        given.scores = given.boxes + <Index>SCORE
        given.score_steps = given.box_steps = Steps(0, -<Index>ROW)
        suppress(op.how, given, survivors)
        for survivor in survivors:
            row = <floating*>given.box(0, survivor.second)
            rows.insert(rows.end(), row, row + <Index>ROW)
    return 0


cdef int _emit_proposals(GenerateProposals op, const floating* rows) except -1 nogil:
    cdef Index index, count = op.offsets.back()
    op.declare_rows(count)
    _allocate_declared(op.node.results)
    for index in range(0 if op.rois is NULL else count):
        memcpy(<floating*>op.rois.data + 4 * index, rows + ROW * index, 4 * sizeof(floating))
    for index in range(0 if op.roi_scores is NULL else count):
        (<floating*>op.roi_scores.data)[index] = rows[ROW * index + SCORE]
    for index in range(0 if op.ends is NULL else op.ends.size):
        (<int64_t*>op.ends.data)[index] = op.offsets[index + 1]
    write_counts(op.counts, op.offsets)
    return 0


cdef int _allocate_declared(vector[TensorPointer]& results) except -1 nogil:
    for result in results:
        if result.kind == kTensor:
            result.allocate()
    return 0


cdef class DistributeFpnProposals(DynamicOperator):
    cdef Index lowest, highest
    cdef double reference_level, reference_size
    cdef int pixel
    cdef ImageRows images
    cdef Tensor* rois
    cdef Tensor* restore
    cdef vector[TensorPointer] level_rois, level_counts
    # For each region, its level less the lowest.
    cdef vector[Index] levels

    def prepare(self):
        self.lowest, self.highest = <int>self.attr("min_level"), <int>self.attr("max_level")
        self.reference_level, self.reference_size = self.attr("refer_level"), positive(self, "refer_scale")
        self.pixel = self.attr("pixel_offset", True)

    cdef int connect(self) except -1:
        self.rois, self.restore = self.argument("FpnRois"), self.optional_result("RestoreIndex")
        self.images.counts, self.images.starts = self.optional_argument("RoisNum"), self.optional_argument("RoisLod")
        self.level_rois, self.level_counts = self.results("MultiFpnRois"), self.results("MultiLevelRoIsNum")
        cdef Index levels = self.level_rois.size(), counted = self.level_counts.size()
        if not levels or self.highest - self.lowest + 1 != levels:
            raise Error(f"output MultiFpnRois needs a variable for each level from {self.lowest} to {self.highest}")
        if counted and counted != levels:
            raise Error(f"output MultiLevelRoIsNum names {counted} variables for {levels} results")
        self.level_counts.resize(levels)
        return 0

    cdef int infer(self) except -1 nogil:
        cdef vector[Index] unknown
        real("FpnRois", self.rois, "R", 4)
        for level in range(self.level_rois.size()):
            self.declare(self.level_rois[level], dims_of(kUnknown, 4), self.rois.dtype)
            set_offsets(self.level_rois[level], unknown)
            self.declare(self.level_counts[level], dims_of(self.images.images()), kInt32)
        return self.declare(self.restore, dims_of(self.rois.shape[0], 1), kInt32)

    cdef int execute(self) except -1 nogil:
        cdef Index level, placed = 0
        real("FpnRois", self.rois, "R", 4)
        self.images.read("FpnRois", self.rois)
        if self.rois.dtype == kFloat32:
            _choose_levels(self, <const float*>self.rois.data)
        else:
            _choose_levels(self, <const double*>self.rois.data)
        self.create(self.restore, dims_of(self.rois.shape[0], 1), kInt32)
        for level in range(<Index>self.level_rois.size()):
            self.emit_level(level, placed)
            placed += self.level_rois[level].shape[0]
        return 0

    cdef int emit_level(self, Index level, Index placed) except -1 nogil:
        """`placed` regions have gone to the lower levels."""
        cdef vector[Index] members, offsets
        cdef Index image, row, images = self.images.offsets.size() - 1, row_bytes = 4 * self.rois.item_size
        cdef Tensor* out = self.level_rois[level]
        offsets.push_back(0)
        for image in range(images):
            for row in range(self.images.offsets[image], self.images.offsets[image + 1]):
                if self.levels[row] == level:
                    members.push_back(row)
            offsets.push_back(members.size())
        self.create(out, dims_of(members.size(), 4), self.rois.dtype)
        for row in range(out.shape[0]):
            memcpy(out.data + row * row_bytes, self.rois.data + members[row] * row_bytes, row_bytes)
            if self.restore is not NULL:
                (<int32_t*>self.restore.data)[members[row]] = placed + row
        self.create(self.level_counts[level], dims_of(images), kInt32)
        write_counts(self.level_counts[level], offsets)
        return set_offsets(out, offsets)


cdef int _choose_levels(DistributeFpnProposals op, const floating* box) except -1 nogil:
    cdef floating area, ratio, level
    op.levels.clear()
    for _ in range(op.rois.shape[0]):
        area = (box[2] - box[0] + op.pixel) * (box[3] - box[1] + op.pixel)
        if not (box[2] >= box[0] and box[3] >= box[1]):
            area = 0
        ratio = <floating>sqrt(area) / <floating>op.reference_size + <floating>1e-6
        level = <floating>log2(ratio) + <floating>op.reference_level
        op.levels.push_back(<Index>fmin(fmax(floor(level), op.lowest), op.highest) - op.lowest)
        box += 4
    return 0


register("generate_proposals", "generate_proposals_v2")(GenerateProposals)
register("distribute_fpn_proposals")(DistributeFpnProposals)
