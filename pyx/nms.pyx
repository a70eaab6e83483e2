# cython: boundscheck=False, wraparound=False, cdivision=True
"""Non-maximum suppression. `pixel` is 1 where a box includes its far edge, and else 0."""

from cython cimport floating
from libc.math cimport INFINITY, exp
from libcpp.algorithm cimport make_heap, nth_element, partial_sort, pop_heap, sort
from libcpp.utility cimport pair
from libcpp.vector cimport vector

from paddle_lite_py._native.operator cimport Operator

from itertools import pairwise

import numpy as np

from paddle_lite_py._native.operator import register
from paddle_lite_py.framework import Error
from paddle_lite_py.ops._operands import image_offsets, offsets_of, real

cdef extern from "polygon.h" namespace "pl" nogil:
    double polygon_iou[T](const T* first, const T* second, Py_ssize_t corners)

# A score and what it belongs to.
ctypedef pair[double, Py_ssize_t] Scored


cdef inline bint scores_higher(const Scored& a, const Scored& b) noexcept nogil:
    return a.first > b.first


cdef inline floating area(const floating* box, floating pixel) noexcept nogil:
    if box[2] < box[0] or box[3] < box[1]:
        return 0
    return (box[2] - box[0] + pixel) * (box[3] - box[1] + pixel)


cdef inline floating box_iou(const floating* a, const floating* b, floating pixel) noexcept nogil:
    # One branch, which is nearly always taken, where `or` would make four that are hard to predict.
    if (b[0] > a[2]) | (b[2] < a[0]) | (b[1] > a[3]) | (b[3] < a[1]):
        return 0
    cdef floating width = min(a[2], b[2]) - max(a[0], b[0]) + pixel
    cdef floating shared = width * (min(a[3], b[3]) - max(a[1], b[1]) + pixel)
    return shared / (area(a, pixel) + area(b, pixel) - shared)


cdef bint stands_apart(
    const floating* box, const floating* kept, size_t kept_size, Py_ssize_t width, floating threshold, floating pixel
) noexcept nogil:
    cdef const floating* end = kept + kept_size
    if width == 4:
        while kept != end and box_iou(box, kept, pixel) <= threshold:
            kept += 4
    else:
        while kept != end and <floating>polygon_iou(box, kept, width // 2) <= threshold:
            kept += width
    return kept == end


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


def best_scores(const floating[:] scores, Py_ssize_t limit):
    """Indices of the `limit` best scores in no set order, or of all of them, best first, if `limit` is not below that.

    These are the standard algorithms that Paddle calls, so that equal scores fall the same way.
    """
    cdef vector[Scored] items
    cdef Py_ssize_t index, count = scores.shape[0]
    with nogil:
        items.resize(count)
        for index in range(count):
            items[index] = Scored(scores[index] if scores[index] == scores[index] else -INFINITY, index)
        if 0 < limit < count:
            nth_element(items.begin(), items.begin() + limit, items.end(), scores_higher)
            items.resize(limit)
        else:
            sort(items.begin(), items.end(), scores_higher)
    return keys_of(items)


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
    cdef vector[vector[floating]] kept
    cdef vector[floating] thresholds
    cdef Py_ssize_t label, key, start, excess, at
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
            if stands_apart(box, kept[label].data(), kept[label].size(), width, thresholds[label], <floating>pixel):
                survivors.push_back(Scored(0, key))
                for at in range(width):
                    kept[label].push_back(box[at])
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
