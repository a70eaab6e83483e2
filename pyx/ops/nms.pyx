# cython: boundscheck=False, wraparound=False, cdivision=True
"""Box decoding and non-maximum suppression. `pixel` is 1 where a box includes its far edge, and else 0."""

from cython cimport floating
from libc.math cimport INFINITY, exp, log
from libcpp.algorithm cimport make_heap, nth_element, partial_sort, pop_heap, sort
from libcpp.utility cimport pair
from libcpp.vector cimport vector

from paddle_lite_py._native.operator cimport Operator

from itertools import pairwise

import numpy as np

from paddle_lite_py._native.operator import register
from paddle_lite_py.framework import Error
from paddle_lite_py.ops._operands import image_offsets, offsets_of, real

cdef extern from "ops/overlap.h" namespace "pl" nogil:
    T box_iou[T](const T* first, const T* second, T pixel)

    cdef cppclass Kept[T]:
        bint admit(const T* shape, Py_ssize_t width, T threshold, T pixel) except +

cdef double MAX_LOG_SCALE = log(1000.0 / 16)

# A score and what it belongs to.
ctypedef pair[double, Py_ssize_t] Scored


cdef inline bint scores_higher(const Scored& a, const Scored& b) noexcept nogil:
    return a.first > b.first


cdef int add_above(
    vector[Scored]& found, const floating[:] scores, floating threshold, Py_ssize_t first_key, Py_ssize_t key_step
) except -1 nogil:
    cdef Py_ssize_t index
    for index in range(scores.shape[0]):
        if scores[index] > threshold:
            found.push_back(Scored(scores[index], first_key + index * key_step))
    return 0


cdef keys_of(const vector[Scored]& items):
    keys = np.empty(items.size(), np.intp)
    cdef Py_ssize_t[::1] view = keys
    cdef size_t index
    for index in range(items.size()):
        view[index] = items[index].second
    return keys


cdef inline void move_edges(floating* edges, floating shift, floating log_scale, floating pixel) noexcept nogil:
    """Along one axis of a box: move the center by `shift` of the size, and scale the size."""
    cdef floating size = edges[1] - edges[0] + pixel
    cdef floating center = shift * size + (edges[0] + size / 2), half = <floating>exp(log_scale) * size / 2
    edges[0], edges[1] = center - half, center + half - pixel


def decode_boxes(const floating[:, :, :] deltas, const floating[:, :] anchors, int pixel):
    """[N, M, 4]: anchors of [M, 4] moved by deltas of [N, M, 4]."""
    if deltas.shape[1] != anchors.shape[0] or not deltas.shape[2] == anchors.shape[1] == 4:
        raise Error("each anchor needs four coordinates and four deltas")
    boxes = np.empty((deltas.shape[0], deltas.shape[1], 4), np.float32 if floating is float else np.float64)
    cdef floating[:, :, ::1] out = boxes
    cdef floating[2] edges
    cdef Py_ssize_t row, index, axis
    with nogil:
        for row in range(out.shape[0]):
            for index in range(out.shape[1]):
                for axis in range(2):
                    edges[0], edges[1] = anchors[index, axis], anchors[index, 2 + axis]
                    move_edges(&edges[0], deltas[row, index, axis], deltas[row, index, 2 + axis], <floating>pixel)
                    out[row, index, axis], out[row, index, 2 + axis] = edges[0], edges[1]
    return boxes


cdef int take_best(vector[Scored]& items, Py_ssize_t limit) except -1 nogil:
    """Paddle calls these same standard algorithms, so equal scores fall the same way."""
    if 0 < limit < <Py_ssize_t>items.size():
        nth_element(items.begin(), items.begin() + limit, items.end(), scores_higher)
        items.resize(limit)
    else:
        sort(items.begin(), items.end(), scores_higher)
    return 0


def candidate_proposals(
    const floating[:, :, :] scores,
    const floating[:, :, :] deltas,
    const floating[:, :] anchors,
    const floating[:, :] variances,
    tuple image,
    Py_ssize_t limit,
    double min_size,
    int pixel,
):
    """Rows of (box, score): the `limit` best anchors, moved and clipped, less those that end up too small.

    `scores` is [H, W, A] and `deltas` is [H, W, 4 A]. `image` is (height, width, scale), with a scale of 0 for none.
    """
    cdef Py_ssize_t width = scores.shape[1], per_cell = scores.shape[2], count = scores.shape[0] * width * per_cell
    if (deltas.shape[0], deltas.shape[1], deltas.shape[2]) != (scores.shape[0], width, 4 * per_cell):
        raise Error("BboxDeltas needs four values for each score")
    if not anchors.shape[0] == variances.shape[0] == count or not anchors.shape[1] == variances.shape[1] == 4:
        raise Error(f"there are {count} scores, {anchors.shape[0]} anchors and {variances.shape[0]} variances")
    rows = np.empty((limit if 0 < limit < count else count, 5), np.float32 if floating is float else np.float64)
    cdef floating[:, ::1] out = rows
    cdef floating[2] extents = [image[1], image[0]]
    cdef floating scale = image[2], score, size, shift, log_scale, near, far
    cdef floating[2] edges
    cdef Py_ssize_t row, column, anchor, axis, index, found = 0
    cdef vector[Scored] items
    cdef Scored item
    with nogil:
        items.reserve(count)
        for row in range(scores.shape[0]):
            for column in range(width):
                for anchor in range(per_cell):
                    score = scores[row, column, anchor]
                    items.push_back(Scored(score if score == score else -INFINITY, items.size()))
        take_best(items, limit)
        for item in items:
            index = item.second
            row, column, anchor = index // per_cell // width, index // per_cell % width, index % per_cell
            for axis in range(2):
                edges[0], edges[1] = anchors[index, axis], anchors[index, 2 + axis]
                shift = variances[index, axis] * deltas[row, column, 4 * anchor + axis]
                log_scale = variances[index, 2 + axis] * deltas[row, column, 4 * anchor + 2 + axis]
                move_edges(&edges[0], shift, min(log_scale, <floating>MAX_LOG_SCALE), <floating>pixel)
                out[found, axis] = near = max(min(edges[0], extents[axis] - pixel), 0)
                out[found, 2 + axis] = far = max(min(edges[1], extents[axis] - pixel), 0)
                size = far - near + pixel
                if not ((far - near) / scale + 1 if scale else size) >= <floating>max(min_size, 1):
                    break
                if pixel and near + size / 2 > extents[axis]:
                    break
            else:
                out[found, 4] = <floating>item.first
                found += 1
    return rows[:found]


def suppress(
    const floating[:, :] scores,
    boxes,
    double iou_threshold,
    int pixel,
    double eta=1,
    Py_ssize_t limit=-1,
    double score_threshold=-INFINITY,
    Py_ssize_t class_limit=-1,
    Py_ssize_t background=-1,
):
    """Greedy NMS within each class: the (classes, indices) of at most `limit` survivors, best first.

    `scores` is [classes, M], and `boxes` is [M, width] or [M, classes, width]. Equal scores go by class, then by index.
    All classes share one queue, so the work stops at `limit` and the rest is never even sorted.
    """
    cdef Py_ssize_t classes = scores.shape[0], count = scores.shape[1], width = boxes.shape[boxes.ndim - 1]
    if boxes.shape not in ((count, width), (count, classes, width)) or width not in (4, 8, 16, 24, 32):
        raise Error(f"boxes of shape {list(boxes.shape)} do not suit {count} scores in each of {classes} classes")
    cdef Py_ssize_t class_step = width if boxes.ndim == 3 else 0, box_step = max(class_step * classes, width)
    cdef const floating[::1] coordinates = np.ravel(boxes)
    cdef vector[Scored] queue, survivors
    cdef vector[Kept[floating]] kept
    cdef vector[floating] thresholds
    cdef Py_ssize_t label, key, start, excess
    cdef const floating* box
    with nogil:
        for label in range(classes if count else 0):
            if label != background:
                start = queue.size()
                # Keys are negated so that, among equal scores, the greatest pair is the earliest.
                add_above(queue, scores[label], <floating>score_threshold, -label * count, -1)
                excess = <Py_ssize_t>queue.size() - start - class_limit if class_limit >= 0 else 0
                if excess > 0:
                    nth_element(queue.begin() + start, queue.begin() + start + excess, queue.end())
                    queue.erase(queue.begin() + start, queue.begin() + start + excess)
        kept.resize(classes)
        thresholds.resize(classes, <floating>iou_threshold)
        make_heap(queue.begin(), queue.end())
        while not queue.empty() and <Py_ssize_t>survivors.size() != limit:
            pop_heap(queue.begin(), queue.end())
            key = -queue.back().second
            queue.pop_back()
            label = key // count
            box = &coordinates[key % count * box_step + label * class_step]
            if kept[label].admit(box, width, thresholds[label], <floating>pixel):
                survivors.push_back(Scored(0, key))
                if eta < 1 and thresholds[label] > 0.5:
                    thresholds[label] *= <floating>eta
    return np.divmod(keys_of(survivors), max(count, 1))


@register("nms")
class Nms(Operator):
    """Boxes come best first."""

    def compute(self):
        boxes = real(self, "Boxes", "M", 4)
        # A box with no area overlaps nothing here, whereas the other kinds of NMS drop it for its IoU of NaN.
        keep = ~(boxes[:, 2:] > boxes[:, :2]).all(axis=1)
        solid = np.flatnonzero(~keep)
        equal_scores = np.zeros((1, len(solid)), boxes.dtype)
        keep[solid[suppress(equal_scores, boxes[solid], self.attr("iou_threshold", 1.0), 0)[1]]] = True
        self.set_output("KeepBoxesIdxs", np.flatnonzero(keep).astype(np.int64))


def detection_rows(labels, scores, boxes):
    """Rows of (label, score, coordinates...)."""
    return np.concatenate([labels[:, None], scores[:, None], boxes], axis=1, dtype=boxes.dtype)


cdef class Detector(Operator):
    """What the multi-class kinds share. A subclass's `_detect` gives (classes, indices, scores) for one image."""

    cdef Py_ssize_t _background, _class_limit, _limit
    cdef double _score_threshold
    cdef int _pixel

    def prepare(self):
        self._background = self.attr("background_label", 0)
        self._class_limit = self.attr("nms_top_k")
        self._limit = self.attr("keep_top_k")
        self._score_threshold = self.attr("score_threshold")
        self._pixel = not self.attr("normalized", True)

    cdef list _dense_images(self):
        scores = real(self, "Scores", "N", "C", "M")
        boxes = real(self, "BBoxes", len(scores), scores.shape[2], "K").astype(scores.dtype, copy=False)
        return [(scores[image], boxes[image], image * scores.shape[2]) for image in range(len(scores))]

    cdef _emit(self, list images, str counts_slot):
        """Detect in each of `images`: (scores, boxes, the place of its first box in the batch)."""
        all_boxes = self.input("BBoxes")
        rows, places = [np.empty((0, all_boxes.shape[2] + 2), all_boxes.dtype)], [np.empty(0, np.intp)]
        for scores, boxes, first in images:
            labels, indices, final_scores = self._detect(scores, boxes)
            if boxes.ndim == 3:
                indices = indices * len(scores) + labels
            rows.append(detection_rows(labels, final_scores, boxes.reshape(-1, all_boxes.shape[2])[indices]))
            places.append(first + indices)
        counts = [len(part) for part in rows[1:]]
        lod = [offsets_of(counts)]
        self.set_output("Out", np.concatenate(rows), lod)
        self.set_output("Index", np.concatenate(places).astype(np.int32)[:, None], lod)
        self.set_output(counts_slot, np.array(counts, np.int32))
        return sum(counts)


cdef class MulticlassNms(Detector):
    def compute(self):
        images = self._dense_images() if self.input("Scores").ndim != 2 else self._ragged_images()
        if not self._emit(images, "NmsRoisNum") and not self.has_output("Index"):
            # Fluid had no empty tensors, and its callers test for this marker.
            self.set_output("Out", np.full((1, 1), -1, self.input("BBoxes").dtype), [[0, 1]])

    cdef list _ragged_images(self):
        scores = real(self, "Scores", "M", "C")
        boxes = real(self, "BBoxes", *scores.shape, 4).astype(scores.dtype, copy=False)
        bounds = pairwise(image_offsets(self, "BBoxes"))
        return [(scores[start:end].T, boxes[start:end], start * scores.shape[1]) for start, end in bounds]

    def _detect(self, scores, boxes):
        labels, indices = suppress(
            scores,
            boxes,
            self.attr("nms_threshold", 0.3),
            self._pixel,
            self.attr("nms_eta", 1.0),
            self._limit,
            self._score_threshold,
            self._class_limit,
            self._background,
        )
        order = np.lexsort((indices, labels) if boxes.ndim == 3 else (labels,))
        labels, indices = labels[order], indices[order]
        return labels, indices, scores[labels, indices]


cdef int keep_best(vector[Scored]& items, Py_ssize_t limit) except -1 nogil:
    if not 0 <= limit < <Py_ssize_t>items.size():
        limit = items.size()
    partial_sort(items.begin(), items.begin() + limit, items.end(), scores_higher)
    items.resize(limit)
    return 0


cdef class MatrixNms(Detector):
    """SOLOv2's NMS: overlap with a better box lowers a score, by less if that box is itself overlapped."""

    cdef double _post_threshold, _sigma
    cdef bint _gaussian

    def prepare(self):
        Detector.prepare(self)
        self._post_threshold = self.attr("post_threshold", 0.0)
        self._sigma = self.attr("gaussian_sigma", 2.0)
        self._gaussian = self.attr("use_gaussian", False)

    def compute(self):
        real(self, "BBoxes", "N", "M", 4)
        self._emit(self._dense_images(), "RoisNum")

    def _detect(self, scores, boxes):
        return _decay_classes(self, scores, np.ravel(boxes))


def _decay_classes(MatrixNms op, const floating[:, :] scores, const floating[::1] boxes):
    cdef Py_ssize_t label, count = scores.shape[1]
    cdef vector[Scored] ranked, survivors
    with nogil:
        for label in range(scores.shape[0] if count else 0):
            if label != op._background:
                ranked.clear()
                add_above(ranked, scores[label], <floating>op._score_threshold, 0, 1)
                keep_best(ranked, op._class_limit)
                decay(op, ranked, &boxes[0], label * count, survivors)
        keep_best(survivors, op._limit)
    return *np.divmod(keys_of(survivors), max(count, 1)), np.array([item.first for item in survivors])


cdef int decay(
    MatrixNms op, const vector[Scored]& ranked, const floating* boxes, Py_ssize_t first_key, vector[Scored]& survivors
) except -1 nogil:
    cdef vector[floating] worst_overlaps
    cdef floating iou, worst, least, factor, score
    cdef const floating* box
    cdef size_t index, better
    for index in range(ranked.size()):
        box = boxes + 4 * ranked[index].second
        worst = 0
        # For a Gaussian, this is the exponent, which saves an exp for each pair.
        least = 0 if op._gaussian else 1
        for better in range(index):
            iou = box_iou(box, boxes + 4 * ranked[better].second, <floating>op._pixel)
            if iou > worst:
                worst = iou
            if op._gaussian:
                factor = (worst_overlaps[better] * worst_overlaps[better] - iou * iou) * <floating>op._sigma
            else:
                factor = (1.0 - iou) / (1.0 - worst_overlaps[better])
            if factor < least:
                least = factor
        worst_overlaps.push_back(worst)
        score = <floating>(exp(least) if op._gaussian else least) * <floating>ranked[index].first
        if score > <floating>op._post_threshold:
            survivors.push_back(Scored(score, first_key + ranked[index].second))
    return 0


register("multiclass_nms", "multiclass_nms2", "multiclass_nms3")(MulticlassNms)
register("matrix_nms")(MatrixNms)
