# cython: boundscheck=False, wraparound=False, cdivision=True
"""Boxes as changes to prior boxes, and back. `pixel` is 1 where a box includes its far edge, and else 0."""

from cython cimport floating
from libc.math cimport fabs, log
from libcpp.vector cimport vector

import numpy as np

from paddle_lite_py._native.operator import register
from paddle_lite_py.framework import Error

from paddle_lite_py._native.detection cimport Reals, move_edges, real, shaped
from paddle_lite_py._native.kernels cimport Index
from paddle_lite_py._native.planned cimport PlannedOperator
from paddle_lite_py._native.values cimport Dims, Tensor, dims_of, kFloat32, promoted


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


cdef class BoxCoder(PlannedOperator):
    """The result is [rows, columns, 4]. There is a prior for each column, or with `priors_by_row` for each row."""

    cdef bint encodes, priors_by_row
    cdef int pixel
    cdef vector[double] listed_variances
    cdef Tensor* priors
    cdef Tensor* variances
    cdef Tensor* targets
    cdef Tensor* out

    data_slots = ("PriorBox", "PriorBoxVar", "TargetBox")

    def prepare(self):
        kinds = ("encode_center_size", "decode_center_size")
        self.encodes = self.choice("code_type", kinds[0], kinds) == kinds[0]
        self.pixel = not self.attr("box_normalized", True)
        self.priors_by_row = self.choice("axis", 0, (0, 1)) and not self.encodes
        self.listed_variances = self.attr("variance", []) or [1] * 4
        if self.listed_variances.size() != 4 and not self.has_input("PriorBoxVar"):
            raise Error(f"attribute variance has shape [{self.listed_variances.size()}]; expected [4]")

    cdef int connect(self) except -1:
        self.priors, self.variances = self.argument("PriorBox"), self.optional_argument("PriorBoxVar")
        self.targets, self.out = self.argument("TargetBox"), self.result("OutputBox")
        return 0

    cdef int infer(self) except -1 nogil:
        real("PriorBox", self.priors, "M", 4)
        cdef Index count = self.priors.shape[0]
        if self.variances is not NULL:
            shaped("PriorBoxVar", self.variances, count, 4)
        if self.encodes:
            real("TargetBox", self.targets, "N", 4)
        elif self.priors_by_row:
            real("TargetBox", self.targets, count, "N", 4)
        else:
            real("TargetBox", self.targets, "N", count, 4)
        cdef Dims shape = dims_of(self.targets.shape[0], count if self.encodes else self.targets.shape[1], 4)
        self.declare(self.out, shape, promoted(self.priors.dtype, self.targets.dtype))
        self.out.lod = self.priors.lod if self.priors_by_row else self.targets.lod
        return 0

    cdef int execute(self) except -1 nogil:
        if self.out.dtype == kFloat32:
            return _code_boxes(self, <float*>self.out.data)
        return _code_boxes(self, <double*>self.out.data)


cdef int _code_boxes(BoxCoder op, floating* out) except -1 nogil:
    cdef Reals[floating] prior_items, variance_items, target_items
    cdef floating[4] listed
    cdef const floating* priors = prior_items.of(op.priors)
    cdef const floating* targets = target_items.of(op.targets)
    cdef const floating* variances = &listed[0]
    cdef Index row, column, prior, field, variance_step = 0, columns = op.out.shape[1]
    if op.variances is NULL:
        for field in range(4):
            listed[field] = op.listed_variances[field]
    else:
        variances, variance_step = variance_items.of(op.variances), 4
    for row in range(op.out.shape[0]):
        for column in range(columns):
            prior = row if op.priors_by_row else column
            if op.encodes:
                _encode(targets + 4 * row, priors + 4 * prior, variances + variance_step * prior, op.pixel, out)
            else:
                _decode(targets, priors + 4 * prior, variances + variance_step * prior, op.pixel, out)
                targets += 4
            out += 4
    return 0


cdef inline void _encode(
    const floating* box, const floating* prior, const floating* variances, int pixel, floating* deltas
) noexcept nogil:
    cdef floating size, shift, ratio
    cdef int axis
    for axis in range(2):
        size = prior[2 + axis] - prior[axis] + pixel
        shift = (box[axis] + box[2 + axis]) / <floating>2 - (prior[axis] + size / <floating>2)
        ratio = (box[2 + axis] - box[axis] + pixel) / size
        deltas[axis] = shift / size / variances[axis]
        deltas[2 + axis] = <floating>log(fabs(ratio)) / variances[2 + axis]


cdef inline void _decode(
    const floating* deltas, const floating* prior, const floating* variances, int pixel, floating* box
) noexcept nogil:
    cdef floating shift, log_scale
    cdef floating[2] edges
    cdef int axis
    for axis in range(2):
        edges[0], edges[1] = prior[axis], prior[2 + axis]
        shift, log_scale = deltas[axis] * variances[axis], deltas[2 + axis] * variances[2 + axis]
        move_edges(&edges[0], shift, log_scale, <floating>pixel)
        box[axis], box[2 + axis] = edges[0], edges[1]


register("box_coder")(BoxCoder)
