# cython: cdivision=True
"""YOLOv3's head: a feature map becomes boxes and class scores."""

from libc.math cimport powf
from libc.stdint cimport int32_t
from libc.string cimport memset

import numpy as np

from paddle_lite_py._native.operator import register
from paddle_lite_py.framework import Error
from paddle_lite_py.ops._operands import positive

from paddle_lite_py._native cimport kernels as k
from paddle_lite_py._native.kernels cimport Index
from paddle_lite_py._native.parameters cimport YoloParameters
from paddle_lite_py._native.planned cimport PlannedOperator
from paddle_lite_py._native.values cimport Tensor, differ, dims_of, fail, kFloat32, kInt32, times


cdef class YoloBox(PlannedOperator):
    """Each anchor has planes for x, y, width, height, confidence and the classes. Planes of IoU, if any, come first."""

    cdef readonly YoloParameters parameters
    cdef Index images, height, width, cells
    cdef Tensor* x
    cdef Tensor* image_sizes
    cdef Tensor* boxes
    cdef Tensor* scores

    data_slots = ("X", "ImgSize")
    host_slots = ("ImgSize",)

    cdef void* parameters_address(self) noexcept nogil:
        return &self.parameters

    def prepare(self):
        cdef YoloParameters* given = &self.parameters
        sizes = self.ints("anchors")
        if not sizes or len(sizes) % 2:
            raise Error(f"attribute anchors is {sizes}; expected pairs of width and height")
        given.anchor_sizes, given.anchors = sizes, len(sizes) // 2
        given.classes = <int32_t>positive(self, "class_num")
        given.downsample = positive(self, "downsample_ratio", 32)
        given.iou_planes = given.anchors if self.attr("iou_aware", False) else 0
        given.iou_factor = self.attr("iou_aware_factor", 0.5)
        given.threshold = self.attr("conf_thresh", 0.01)
        given.scale = self.attr("scale_x_y", 1.0)
        given.clips = self.attr("clip_bbox", True)

    cdef int connect(self) except -1:
        self.x, self.image_sizes = self.argument("X"), self.argument("ImgSize")
        self.boxes, self.scores = self.result("Boxes"), self.result("Scores")
        return 0

    cdef int infer(self) except -1 nogil:
        cdef YoloParameters* given = &self.parameters
        cdef Index planes = given.iou_planes + given.anchors * (5 + given.classes)
        if self.x.shape.rank != 4 or differ(self.x.shape[1], planes):
            return fail("X has shape {}; expected [N, {}, H, W]", self.x.shape, planes)
        self.images, self.height, self.width = self.x.shape[0], self.x.shape[2], self.x.shape[3]
        self.cells = times(self.height, self.width)
        if self.image_sizes.shape.differs_from(dims_of(self.images, 2)):
            fail("ImgSize has shape {}; expected [{}, 2]", self.image_sizes.shape, self.images)
        cdef Index count = times(given.anchors, self.cells)
        self.declare(self.boxes, dims_of(self.images, count, 4), self.x.dtype)
        return self.declare(self.scores, dims_of(self.images, count, given.classes), self.x.dtype)

    cdef int plan(self) except -1 nogil:
        if self.x.dtype != kFloat32 or self.image_sizes.dtype != kInt32:
            return self.use_numpy()
        self.node.scratch_floats = (6 + self.parameters.classes) * self.cells
        return 0

    def compute_general(self):
        x = self.input("X")
        if x.dtype.kind != "f":
            raise Error(f"X is {x.dtype}; expected a floating type")
        inputs = {"X": [x.astype(np.float32)], "ImgSize": [self.input("ImgSize").astype(np.int32)]}
        for slot, array in self.evaluate(inputs, self.attrs, ("Boxes", "Scores")).items():
            self.set_output(slot, array.astype(x.dtype))

    cdef void activate(self, int kind, const float* source, Index first, Index planes) noexcept nogil:
        """Fill `planes` planes of the scratch, from plane `first` on."""
        cdef k.Activation function = k.Activation(kind, 1, 0, 0, 0, 1, 0, k.Levels(0, 0, 0, 0))
        cdef float* target = self.node.scratch + first * self.cells
        self.kernels.activate(function, source, target, planes * self.cells, self.context.threads[0])

    cdef void decode(self, Index anchor, const int32_t* image_size, float* boxes, float* scores) noexcept nogil:
        """Turn the activated planes in the scratch into a row for each cell."""
        cdef YoloParameters* given = &self.parameters
        cdef Index cells = self.cells, classes = given.classes, cell, axis, label
        cdef const float* fields
        cdef float confidence, extent, cell_size, center, half, near, far
        for cell in range(cells):
            fields = self.node.scratch + cell
            confidence = fields[4 * cells]
            if given.iou_planes:
                confidence = powf(confidence, 1 - given.iou_factor)
                confidence *= powf(fields[(5 + classes) * cells], given.iou_factor)
            if confidence < given.threshold:
                memset(boxes + 4 * cell, 0, 4 * sizeof(float))
                memset(scores + classes * cell, 0, classes * sizeof(float))
                continue
            for axis in range(2):
                extent = image_size[1 - axis]
                cell_size = extent / (self.height if axis else self.width)
                center = cell // self.width if axis else cell % self.width
                center = (center + fields[axis * cells] * given.scale - (given.scale - 1) / 2) * cell_size
                half = fields[(2 + axis) * cells] * given.anchor_sizes[2 * anchor + axis]
                half *= cell_size / given.downsample / 2
                near, far = center - half, center + half
                boxes[4 * cell + axis] = near if near > 0 or not given.clips else 0
                boxes[4 * cell + 2 + axis] = far if far < extent - 1 or not given.clips else extent - 1
            for label in range(classes):
                scores[classes * cell + label] = confidence * fields[(5 + label) * cells]

    cdef int execute(self) except -1 nogil:
        cdef YoloParameters* given = &self.parameters
        cdef Index image, anchor, row, cells = self.cells, planes = 5 + given.classes
        cdef const float* x
        cdef const float* fields
        for image in range(self.images):
            x = self.x.floats() + image * (given.iou_planes + given.anchors * planes) * cells
            for anchor in range(given.anchors):
                fields = x + (given.iou_planes + anchor * planes) * cells
                self.activate(k.kSigmoid, fields, 0, 2)
                self.activate(k.kExp, fields + 2 * cells, 2, 2)
                self.activate(k.kSigmoid, fields + 4 * cells, 4, 1 + given.classes)
                if given.iou_planes:
                    self.activate(k.kSigmoid, x + anchor * cells, planes, 1)
                row = (image * given.anchors + anchor) * cells
                self.decode(
                    anchor,
                    <const int32_t*>self.image_sizes.data + 2 * image,
                    self.boxes.floats() + 4 * row,
                    self.scores.floats() + given.classes * row,
                )
        return 0


register("yolo_box")(YoloBox)
