"""The heads of detectors. NMS is a step by itself, and gets its help from `Accelerator.make_shortlist`."""

from libcpp.vector cimport vector

from paddle_lite_py._native import yolo
from paddle_lite_py._native.lowering import LOWERINGS

from paddle_lite_py._native cimport gpu
from paddle_lite_py._native.gpu cimport Kernel, Place
from paddle_lite_py._native.kernels cimport Index
from paddle_lite_py._native.lowering cimport TABLE_LAUNCHES, Lowering
from paddle_lite_py._native.parameters cimport YoloParameters
from paddle_lite_py._native.values cimport Dims, Tensor

# For each item of the input.
cdef double HOST_SECONDS_TO_DECODE = 2e-9


cdef class YoloBox(Lowering):
    cdef Kernel* kernel
    cdef Tensor* boxes
    cdef Tensor* scores
    cdef vector[float] sizes

    cdef int connect(self) except -1:
        self.kernel = self.context.kernel("yolo_box")
        self.boxes, self.scores = self.operator.result("Boxes"), self.operator.result("Scores")
        return 0

    cdef int count_launches(self) except -1 nogil:
        self.estimate.on_host = HOST_SECONDS_TO_DECODE * self.on_device[0].size
        return 1 + TABLE_LAUNCHES

    cdef int launch(self) except -1 nogil:
        cdef YoloParameters* given = <YoloParameters*>self.operator.parameters_address()
        cdef Dims shape = self.on_device[0].shape
        cdef Place sizes, x = self.place(self.on_device[0])
        cdef Place boxes = self.place(self.boxes), scores = self.place(self.scores)
        cdef Index image
        self.sizes = given.anchor_sizes
        for image in range(shape[0]):
            self.sizes.push_back(self.on_host[0].real(2 * image + 1))
            self.sizes.push_back(self.on_host[0].real(2 * image))
        self.driver.table(self.sizes.data(), self.sizes.size() * sizeof(float), sizes)
        cdef gpu.YoloBox a = gpu.YoloBox(
            x.view(1), boxes.view(4), scores.view(1), shape[0], shape[2], shape[3], given.anchors, given.classes,
            given.iou_planes, given.clips, given.threshold, given.downsample, given.scale, given.iou_factor,
        )
        cdef Index items = self.scores.shape.product(0, 2) * (given.classes + 1)
        return self.driver.queue.launch_flat(self.kernel, items, a, sizes.memory, x.memory, boxes.memory, scores.memory)


LOWERINGS[yolo.YoloBox] = YoloBox
