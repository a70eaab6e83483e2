"""The base of the classes that run one kind of operator on a device."""

from paddle_lite_py.framework.errors import FAULTS

from paddle_lite_py._native.accelerator cimport handle_of
from paddle_lite_py._native.cell cimport Cell
from paddle_lite_py._native.values cimport dense_strides, kFloat32, kTensor

# By the class of an operator, that of its lowering.
LOWERINGS = {}


cdef class Lowering:
    """It has no shape rules: the operator infers and plans as for the CPU, and its `parameters` have what it found.

    `launch` serves every run. Its inputs are then on the device, and its results have room there.
    """

    def __init__(self, PlannedOperator operator, Accelerator context):
        cdef Cell cell
        self.operator, self.context, self.driver, self.kept = operator, context, context.driver, []
        for slot in operator.data_slots:
            for cell in operator._arguments.get(slot, ()):
                if slot in operator.host_slots:
                    self.on_host.push_back(&cell.tensor)
                else:
                    self.on_device.push_back(&cell.tensor)
        self.connect()

    cdef int connect(self) except -1:
        """Find the tensors, and ask for every kernel that some shape could need."""
        return 0

    cdef int link(self, list followers) except -1:
        """See whether the lowerings of the next few operators could join this one's launch. Any may be None."""
        return 0

    cdef int load_weights(self) except -1:
        return 0

    cdef int count_launches(self) except -1 nogil:
        """About how many a run of this plan takes, or NO_KERNEL. It may add to the times of `estimate`."""
        return 1

    cdef int fuse(self) except -1 nogil:
        """How many of its followers `launch` could also do in this plan."""
        return 0

    cdef int launch(self) except -1 nogil:
        return 0

    cdef int plan(self) except -1 nogil:
        """Fill in `estimate`."""
        cdef int launches = NO_KERNEL
        if self.takes_these_types():
            self.estimate.on_device = 0
            self.estimate.on_host = self.host_seconds_per_item * self.operator.node.results[0].size
            launches = self.count_launches()
        self.estimate.launches = -1 if launches == NO_KERNEL else launches
        return 0

    cdef bint takes_these_types(self) noexcept nogil:
        for tensor in self.operator.node.results:
            if tensor.kind == kTensor and tensor.dtype != kFloat32 and not self.gives_integers:
                return False
        for tensor in self.on_device:
            if tensor.dtype != kFloat32 or not (tensor.size or self.takes_empty_inputs):
                return False
        return not self.operator.uses_numpy

    def send_constants(self):
        cdef Cell cell
        for slot in self.operator.data_slots:
            for cell in self.operator._arguments.get(slot, ()):
                if cell.constant and slot not in self.operator.host_slots:
                    buffer = self.context.weights.constant(cell.variable)
                    if buffer is not None:
                        self.constants.push_back(Constant(&cell.tensor, self.keep(buffer)))
        if self.operator._has_constant_weights:
            try:
                self.load_weights()
                self.has_weights = True
            except FAULTS:
                # Weights that make no sense are left for the plan, whose message says why.
                pass

    cdef int need_weights(self) except -1 nogil:
        return 0 if self.has_weights else self._load_weights_in_plan()

    cdef int _load_weights_in_plan(self) except -1 with gil:
        cdef bint paused = self.context.pause_kernels()
        self.operator._uses_cells = True
        # What an earlier plan sent is out of date.
        del self.kept[self.constants.size() :]
        try:
            self.load_weights()
        finally:
            self.operator._uses_cells = False
        self.has_weights = self.operator._has_constant_weights
        if paused:
            self.context.begin_kernels()
        return 0

    cdef Handle keep(self, buffer) except? NULL:
        self.kept.append(buffer)
        return handle_of(buffer)

    cdef Place place(self, Tensor* tensor) noexcept nogil:
        return self.driver.place_of(tensor)

    cdef Strided strided(self, Tensor* tensor, Dims shape) noexcept nogil:
        """Seen as `shape`, and repeated along its axes of size 1. Only a dense tensor can change its last size."""
        cdef Strided seen
        cdef Dims spans = shape
        seen.place = self.place(tensor)
        if shape.rank and tensor.shape.rank and tensor.pitch != tensor.shape[-1]:
            spans[-1] = tensor.pitch
        seen.strides = dense_strides(spans)
        for axis in range(shape.rank):
            if shape[axis] == 1:
                seen.strides[axis] = 0
        return seen

    cdef int temporary(self, Index rows, Index columns, Place* place) except -1 nogil:
        return self.driver.temporary(rows, columns, self.driver.real_size, place[0])
