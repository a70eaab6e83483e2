# cython: boundscheck=False, wraparound=False, cdivision=True
"""Non-maximum suppression."""

from cython cimport floating
from libc.math cimport exp
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy
from libcpp.algorithm cimport partial_sort, sort
from libcpp.utility cimport pair
from libcpp.vector cimport vector

import numpy as np

from paddle_lite_py._native.operator import register
from paddle_lite_py.framework import Error

from paddle_lite_py._native.compiled cimport DynamicOperator, can_stay_on_device
from paddle_lite_py._native.detection cimport (
    Candidates, ImageRows, Reals, Scored, ScoresHigher, Steps, Suppression, box_iou, real, set_offsets, suppress,
    write_counts,
)
from paddle_lite_py._native.kernels cimport Index
from paddle_lite_py._native.shortlist cimport Shortlist
from paddle_lite_py._native.values cimport (
    Dims, Tensor, dims_of, fail, kFloat32, kInt32, kInt64, kUnknown, known, plus, promoted,
)


def best_boxes(const floating[:, ::1] scores, const floating[:, ::1] boxes, double threshold, double eta, Index limit):
    """The (classes, indices) that survive NMS, best first, for scores of [classes, M] and boxes of [M, 4] in pixels."""
    cdef Suppression how
    cdef Candidates[floating] given
    cdef vector[Scored] survivors
    if boxes.shape[0] != scores.shape[1] or boxes.shape[1] != 4:
        raise Error("each score needs a box of four coordinates")
    how.iou_threshold, how.eta, how.limit, how.pixel = threshold, eta, limit, 1
    given.scores = &scores[0, 0]
    given.boxes = &boxes[0, 0]
    given.classes, given.count, given.width = scores.shape[0], scores.shape[1], 4
    given.score_steps, given.box_steps = Steps(given.count, 1), Steps(0, 4)
    with nogil:
        suppress(how, given, survivors)
    return np.divmod(np.array([survivor.second for survivor in survivors], np.intp), max(given.count, 1))


cdef class Nms(DynamicOperator):
    """Boxes come best first."""

    cdef Suppression how
    cdef Tensor* boxes
    cdef Tensor* kept

    def prepare(self):
        self.how.iou_threshold = self.attr("iou_threshold", 1.0)

    cdef int connect(self) except -1:
        self.boxes, self.kept = self.argument("Boxes"), self.optional_result("KeepBoxesIdxs")
        return 0

    cdef int infer(self) except -1 nogil:
        real("Boxes", self.boxes, "M", 4)
        return self.declare(self.kept, dims_of(kUnknown), kInt64)

    cdef int execute(self) except -1 nogil:
        cdef vector[int64_t] kept
        real("Boxes", self.boxes, "M", 4)
        if self.boxes.dtype == kFloat32:
            _keep_in_order(self.how, <const float*>self.boxes.data, self.boxes.shape[0], kept)
        else:
            _keep_in_order(self.how, <const double*>self.boxes.data, self.boxes.shape[0], kept)
        self.create(self.kept, dims_of(kept.size()), kInt64)
        if self.kept is not NULL and kept.size():
            memcpy(self.kept.data, kept.data(), kept.size() * sizeof(int64_t))
        return 0


cdef int _keep_in_order(Suppression how, const floating* boxes, Index count, vector[int64_t]& kept) except -1 nogil:
    cdef vector[floating] scores
    cdef vector[Scored] survivors
    cdef Candidates[floating] given
    cdef const floating* box
    cdef Index index
    cdef bint has_area
    # A box with no area overlaps nothing here, whereas the other kinds of NMS drop it for its IoU of NaN.
    how.score_threshold = 0
    for index in range(count):
        box = boxes + 4 * index
        has_area = box[2] > box[0] and box[3] > box[1]
        scores.push_back(has_area)
        if not has_area:
            kept.push_back(index)
    given.scores, given.boxes, given.classes, given.count, given.width = scores.data(), boxes, 1, count, 4
    given.score_steps, given.box_steps = Steps(0, 1), Steps(0, 4)
    suppress(how, given, survivors)
    for survivor in survivors:
        kept.push_back(survivor.second)
    sort(kept.begin(), kept.end())
    return 0


# `place` counts the boxes of the whole batch.
cdef struct Detection:
    Index label, place
    double score


cdef class Detector(DynamicOperator):
    """What the multi-class kinds share. A row of Out is (label, score, coordinates...)."""

    cdef Suppression how
    cdef Tensor* scores
    cdef Tensor* boxes
    cdef Tensor* out
    cdef Tensor* places
    cdef Tensor* counts
    cdef vector[Detection] found
    # Where each image starts in `found`, and the end.
    cdef vector[Index] offsets
    cdef Shortlist shortlist

    anywhere_slots = ("Scores",)
    device_kernels = ("shortlist",)

    def prepare(self):
        self.how.background = self.attr("background_label", 0)
        self.how.class_limit = self.attr("nms_top_k")
        self.how.limit = self.attr("keep_top_k")
        self.how.score_threshold = self.attr("score_threshold")
        self.how.pixel = not self.attr("normalized", True)

    cdef int connect(self) except -1:
        self.scores, self.boxes = self.argument("Scores"), self.argument("BBoxes")
        self.out, self.places = self.optional_result("Out"), self.optional_result("Index")
        return 0

    cdef int check_dense(self) except -1 nogil:
        real("Scores", self.scores, "N", "C", "M")
        return real("BBoxes", self.boxes, self.scores.shape[0], self.scores.shape[2], "K")

    cdef const Shortlist* take_scores(self) except? NULL nogil:
        """Those that pass the threshold, if a device has picked them out. Otherwise all are now on the host."""
        self.method_name = ""
        if self.scores.shape.rank == 3 and can_stay_on_device(self.scores):
            if self.context.make_shortlist(self.scores, self.how.score_threshold, &self.shortlist):
                self.method_name = "opencl shortlist"
                return &self.shortlist
        self.scores.bring_home()
        return NULL

    cdef int row_dtype(self) noexcept nogil:
        return promoted(self.scores.dtype, self.boxes.dtype)

    cdef int declare_rows(self, Index columns, Index images) except -1 nogil:
        cdef vector[Index] unknown
        self.declare(self.out, dims_of(kUnknown, columns), self.row_dtype())
        self.declare(self.places, dims_of(kUnknown, 1), kInt32)
        set_offsets(self.out, unknown)
        set_offsets(self.places, unknown)
        return self.declare(self.counts, dims_of(images), kInt32)

    cdef int emit(self) except -1 nogil:
        """Make the outputs from `found`."""
        cdef Index row, rows = self.found.size()
        self.create(self.out, dims_of(rows, self.boxes.shape[2] + 2), self.row_dtype())
        self.create(self.places, dims_of(rows, 1), kInt32)
        self.create(self.counts, dims_of(self.offsets.size() - 1), kInt32)
        set_offsets(self.out, self.offsets)
        set_offsets(self.places, self.offsets)
        write_counts(self.counts, self.offsets)
        for row in range(0 if self.places is NULL else rows):
            (<int32_t*>self.places.data)[row] = self.found[row].place
        if self.out is not NULL and self.out.dtype == kFloat32:
            _write_rows(self.found, self.boxes, <float*>self.out.data)
        elif self.out is not NULL:
            _write_rows(self.found, self.boxes, <double*>self.out.data)
        return 0


cdef int _write_rows(vector[Detection]& found, Tensor* all_boxes, floating* row) except -1 nogil:
    cdef Reals[floating] box_items
    cdef const floating* boxes = box_items.of(all_boxes)
    cdef Index width = all_boxes.shape[2]
    for detection in found:
        row[0], row[1] = detection.label, <floating>detection.score
        memcpy(row + 2, boxes + detection.place * width, width * sizeof(floating))
        row += width + 2
    return 0


cdef class MulticlassNms(Detector):
    """Scores are [N, C, M]; or [M, C], when each class has a box of its own and the images share out the rows."""

    cdef ImageRows ragged

    def prepare(self):
        Detector.prepare(self)
        self.how.iou_threshold, self.how.eta = self.attr("nms_threshold", 0.3), self.attr("nms_eta", 1.0)

    cdef int connect(self) except -1:
        self.counts = self.optional_result("NmsRoisNum")
        self.ragged.counts, self.ragged.starts = self.optional_argument("RoisNum"), self.optional_argument("RoisLod")
        return Detector.connect(self)

    cdef int check(self) except -1 nogil:
        cdef Dims shape = self.scores.shape
        if shape.rank == 2:
            real("Scores", self.scores, "M", "C")
            return real("BBoxes", self.boxes, shape[0], shape[1], 4)
        self.check_dense()
        cdef Dims boxes = self.boxes.shape.part(1)
        if known(boxes[1]) and boxes[1] not in (4, 8, 16, 24, 32):
            fail("boxes of shape {} do not suit {} scores in each of {} classes", boxes, shape[2], shape[1])
        return 0

    cdef int infer(self) except -1 nogil:
        self.check()
        cdef Index images = self.ragged.images() if self.scores.shape.rank == 2 else self.scores.shape[0]
        # Without Index, Out may be the marker for no rows, which has one column.
        return self.declare_rows(kUnknown if self.places is NULL else plus(self.boxes.shape[2], 2), images)

    cdef int execute(self) except -1 nogil:
        self.check()
        if self.scores.dtype == kFloat32:
            _suppress_images(self, <const float*>self.scores.data)
        else:
            _suppress_images(self, <const double*>self.scores.data)
        self.emit()
        return self.mark_empty() if self.found.empty() and self.places is NULL and self.out is not NULL else 0

    cdef int mark_empty(self) except -1 nogil:
        """Fluid had no empty tensors, and its callers test for this marker."""
        cdef vector[Index] one_row
        one_row.push_back(0)
        one_row.push_back(1)
        self.create(self.out, dims_of(1, 1), self.row_dtype())
        if self.out.dtype == kFloat32:
            (<float*>self.out.data)[0] = -1
        else:
            (<double*>self.out.data)[0] = -1
        return set_offsets(self.out, one_row)


cdef int _suppress_images(MulticlassNms op, const floating* scores) except -1 nogil:
    cdef Reals[floating] box_items
    cdef Candidates[floating] given
    cdef vector[Scored] survivors
    cdef const floating* boxes = box_items.of(op.boxes)
    cdef bint ragged = op.scores.shape.rank == 2
    cdef Index image, first_row, first_box
    given.classes, given.width, given.shortlist = op.scores.shape[1], op.boxes.shape[2], op.take_scores()
    if ragged:
        op.ragged.read("BBoxes", op.boxes)
        given.score_steps, given.box_steps = Steps(1, given.classes), Steps(4, 4 * given.classes)
    else:
        given.score_steps, given.box_steps = Steps(op.scores.shape[2], 1), Steps(0, given.width)
    op.found.clear()
    op.offsets.assign(1, 0)
    for image in range(<Index>op.ragged.offsets.size() - 1 if ragged else op.scores.shape[0]):
        first_row = op.ragged.offsets[image] if ragged else image * op.scores.shape[2]
        first_box = first_row * given.classes if ragged else first_row
        given.count = op.ragged.offsets[image + 1] - first_row if ragged else op.scores.shape[2]
        given.scores, given.boxes = scores + first_row * given.classes, boxes + first_box * given.width
        given.first_line = image * given.classes
        suppress(op.how, given, survivors)
        _add_by_class(op.found, survivors, given.count, first_box, given.classes if ragged else 0)
        op.offsets.push_back(op.found.size())
    return 0


cdef int _add_by_class(
    vector[Detection]& found, vector[Scored]& survivors, Index count, Index first_box, Index boxes_per_row
) except -1 nogil:
    """Within a class they stay best first, unless each class has its own box in a row. They then go by row."""
    cdef vector[pair[Index, size_t]] order
    cdef size_t position
    cdef Index key, label, place
    for position in range(survivors.size()):
        key = survivors[position].second
        order.push_back(pair[Index, size_t](key if boxes_per_row else key // count, position))
    sort(order.begin(), order.end())
    for entry in order:
        key = survivors[entry.second].second
        label = key // count
        place = key % count * boxes_per_row + label if boxes_per_row else key % count
        found.push_back(Detection(label, first_box + place, survivors[entry.second].first))
    return 0


cdef class MatrixNms(Detector):
    """SOLOv2's NMS: overlap with a better box lowers a score, by less if that box is itself overlapped."""

    cdef double post_threshold, sigma
    cdef bint gaussian

    def prepare(self):
        Detector.prepare(self)
        self.post_threshold = self.attr("post_threshold", 0.0)
        self.sigma = self.attr("gaussian_sigma", 2.0)
        self.gaussian = self.attr("use_gaussian", False)

    cdef int connect(self) except -1:
        self.counts = self.optional_result("RoisNum")
        return Detector.connect(self)

    cdef int check(self) except -1 nogil:
        real("BBoxes", self.boxes, "N", "M", 4)
        return self.check_dense()

    cdef int infer(self) except -1 nogil:
        self.check()
        return self.declare_rows(6, self.scores.shape[0])

    cdef int execute(self) except -1 nogil:
        self.check()
        if self.scores.dtype == kFloat32:
            _decay_images(self, <const float*>self.scores.data)
        else:
            _decay_images(self, <const double*>self.scores.data)
        return self.emit()


cdef int _keep_best(vector[Scored]& items, Index limit) except -1 nogil:
    if not 0 <= limit < <Index>items.size():
        limit = items.size()
    partial_sort(items.begin(), items.begin() + limit, items.end(), ScoresHigher())
    items.resize(limit)
    return 0


cdef int _decay_images(MatrixNms op, const floating* scores) except -1 nogil:
    cdef Reals[floating] box_items
    cdef const floating* boxes = box_items.of(op.boxes)
    cdef Index image, label, count = op.scores.shape[2], classes = op.scores.shape[1]
    cdef vector[Scored] ranked, survivors
    cdef Candidates[floating] given
    given.count, given.score_steps, given.shortlist = count, Steps(count, 1), op.take_scores()
    op.found.clear()
    op.offsets.assign(1, 0)
    for image in range(op.scores.shape[0]):
        survivors.clear()
        given.scores, given.first_line = scores + image * classes * count, image * classes
        for label in range(classes if count else 0):
            if label == op.how.background:
                continue
            given.list_over(<floating>op.how.score_threshold, label, ranked)
            _keep_best(ranked, op.how.class_limit)
            _decay(op, ranked, boxes + 4 * image * count, label * count, survivors)
        _keep_best(survivors, op.how.limit)
        for item in survivors:
            op.found.push_back(Detection(item.second // count, image * count + item.second % count, item.first))
        op.offsets.push_back(op.found.size())
    return 0


cdef int _decay(
    MatrixNms op, const vector[Scored]& ranked, const floating* boxes, Index first_key, vector[Scored]& survivors
) except -1 nogil:
    cdef vector[floating] worst_overlaps
    cdef floating iou, worst, least, factor, score
    cdef const floating* box
    cdef size_t index, better
    for index in range(ranked.size()):
        box = boxes + 4 * ranked[index].second
        worst = 0
        # For a Gaussian, this is the exponent, which saves an exp for each pair.
        least = 0 if op.gaussian else 1
        for better in range(index):
            iou = box_iou(box, boxes + 4 * ranked[better].second, <floating>op.how.pixel)
            if iou > worst:
                worst = iou
            if op.gaussian:
                factor = (worst_overlaps[better] * worst_overlaps[better] - iou * iou) * <floating>op.sigma
            else:
                factor = (1.0 - iou) / (1.0 - worst_overlaps[better])
            if factor < least:
                least = factor
        worst_overlaps.push_back(worst)
        score = <floating>(exp(least) if op.gaussian else least) * <floating>ranked[index].first
        if score > <floating>op.post_threshold:
            survivors.push_back(Scored(score, first_key + ranked[index].second))
    return 0


register("nms")(Nms)
register("multiclass_nms", "multiclass_nms2", "multiclass_nms3")(MulticlassNms)
register("matrix_nms")(MatrixNms)
