"""A segment's plan for a device and the host together: where each operator runs, and which tensors cross."""

cimport cython
from cpython.ref cimport PyObject
from libcpp.unordered_map cimport unordered_map
from libcpp.vector cimport vector

import importlib

from paddle_lite_py._native.accelerator import DeviceWork
from paddle_lite_py._native.lowering import LOWERINGS

from paddle_lite_py._native.accelerator cimport Accelerator
from paddle_lite_py._native.cell cimport Cell
from paddle_lite_py._native.gpu cimport Device, Placement, Work, root_of
from paddle_lite_py._native.kernels cimport Index
from paddle_lite_py._native.lowering cimport Lowering
from paddle_lite_py._native.offload cimport Layout, Offload
from paddle_lite_py._native.planned cimport PlannedOperator
from paddle_lite_py._native.steps cimport variables_in
from paddle_lite_py._native.values cimport Node, Tensor, TensorPointer, kTensor

cdef enum:
    MOST_FOLLOWERS = 2


# Works [first, first + count): one on the host, or those that one lowering launches.
cdef struct Task:
    int first, count


for _family in ("arithmetic", "convolution", "detection", "products", "reductions", "resampling", "sequences"):
    importlib.import_module(f"paddle_lite_py._native.lower_{_family}")


def lowering_class(operator_class):
    for base in operator_class.__mro__:
        if base in LOWERINGS:
            return LOWERINGS[base]
    return None


cdef Lowering _lowering_of(PlannedOperator operator, Accelerator context):
    # Only the CPU's int8 kernels have these.
    if operator.names_in(("PostScale", "PostShift")) or "input_range" in operator.attrs:
        return None
    found = lowering_class(type(operator))
    return None if found is None else found(operator, context)


@cython.final
cdef class DevicePlan(Offload):
    """Each root tensor gets a buffer when it is first written, and gives it up after its last reader."""

    cdef Accelerator _context
    cdef Device* _driver
    cdef readonly list lowerings
    # For each operator of the segment, in order. A plan's works are those that it has not found idle.
    cdef vector[Work] _all, _works
    cdef vector[Task] _tasks
    cdef Placement _placement
    cdef Layout* _layout
    cdef Index _scratch_bytes
    # For profiles, the name of each tensor's variable.
    cdef unordered_map[TensorPointer, void*] _names
    cdef list _kept_names

    def __init__(self, list operators, Accelerator context):
        cdef PlannedOperator operator
        cdef Lowering lowering
        cdef Work work
        self._context, self._driver, self._kept_names = context, context.driver, []
        lowerings = [_lowering_of(operator, context) for operator in operators] + [None] * MOST_FOLLOWERS
        for position, operator in enumerate(operators):
            lowering = lowerings[position]
            work.node, work.lowering = &operator.node, NULL
            work.host_inputs = NULL
            if lowering is not None:
                work.lowering, work.host_inputs = <void*>lowering, &lowering.on_host
                lowering.link(lowerings[position + 1 : position + 1 + MOST_FOLLOWERS])
            self._all.push_back(work)
            self._note_names(operator)
        self.lowerings = [lowering for lowering in lowerings if lowering is not None]
        self._placement.lanes, self._placement.threads = context.kernels.lanes, context.thread_count
        self._placement.device_flops_per_second = context.flops_per_second

    def expect_kernels_after(self, names):
        """Learn which variables a kernel could go on with. The host will read the segment's other results."""
        cdef Cell cell
        cdef Work work
        for work in self._all:
            for cell in variables_in((<PlannedOperator>work.node.owner)._results):
                if cell.variable.name in names:
                    self._placement.expect_kernel_after(&cell.tensor)

    cdef int _note_names(self, PlannedOperator operator) except -1:
        cdef Cell cell
        for cell in variables_in(operator._arguments) + variables_in(operator._results):
            name = cell.variable.name
            self._kept_names.append(name)
            self._names[&cell.tensor] = <void*>name
        return 0

    cdef void* _name_of(self, Tensor* tensor) noexcept nogil:
        return NULL if self._context.profile is None else self._names[tensor]

    cdef bint plan(self, Layout* layout) except -1 nogil:
        self._layout = layout
        self._find_works()
        if not self._place():
            return False
        layout.find_roots(0)
        self._tasks.clear()
        self._scratch_bytes = 0
        for position in range(self._works.size()):
            self._prepare(&self._works[position])
        self._context.current = NULL
        self._form_tasks()
        self._find_lifetimes()
        return True

    cdef int _find_works(self) except -1 nogil:
        cdef Work work
        self._works.clear()
        for work in self._all:
            if (<PlannedOperator>work.node.owner)._idle:
                continue
            work.flops = (<PlannedOperator>work.node.owner).flops
            if work.lowering is not NULL:
                self._adopt_constants(<Lowering>work.lowering)
                (<Lowering>work.lowering).plan()
                work.estimate = (<Lowering>work.lowering).estimate
            self._works.push_back(work)
        return 0

    cdef void _adopt_constants(self, Lowering lowering) noexcept nogil:
        for constant in lowering.constants:
            if constant.tensor.kind == kTensor and not constant.tensor.has_remote():
                self._driver.adopt(constant.tensor[0], constant.memory)

    cdef bint _place(self) except -1 nogil:
        """Whether the device gets any work."""
        cdef bint found = False
        if not self._context.is_eager:
            return self._placement.choose(self._works, self._layout.computed)
        for position in range(self._works.size()):
            self._works[position].on_device = self._works[position].estimate.launches >= 0
            found = found or self._works[position].on_device
        return found

    cdef int _prepare(self, Work* work) except -1 nogil:
        self._context.current = <PyObject*>work.node.owner
        if work.on_device:
            return (<Lowering>work.lowering).need_weights()
        self._scratch_bytes = max(self._scratch_bytes, work.node.scratch_floats * <Index>sizeof(float))
        return 0 if (<PlannedOperator>work.node.owner).uses_numpy else (<PlannedOperator>work.node.owner).place()

    cdef int _form_tasks(self) except -1 nogil:
        cdef int first = 0, covered
        while first < <int>self._works.size():
            covered = self._fuse(first) if self._works[first].on_device else 0
            self._tasks.push_back(Task(first, 1 + covered))
            first += 1 + covered
        return 0

    cdef int _fuse(self, int first) except -1 nogil:
        """A lowering's followers have work whenever it has, and so are the next works."""
        cdef void* lowering = self._works[first].lowering
        cdef int covered = (<Lowering>lowering).fuse()
        for position in range(first + 1, first + 1 + covered):
            if position >= <int>self._works.size() or not self._works[position].on_device:
                covered = 0
        for position in range(first, first + covered):
            self._works[position].node.results[0].in_chain = True
        (<Lowering>lowering).covered = covered
        return covered

    cdef void _find_lifetimes(self) noexcept nogil:
        """A root that the host may touch is `on_heap`. The others have no memory there."""
        cdef Work* work
        cdef Task task
        for time in range(<int>self._tasks.size()):
            task = self._tasks[time]
            for position in range(task.first, task.first + task.count):
                work = &self._works[position]
                for tensor in work.node.data:
                    _touch(tensor, time, not work.on_device)
                for tensor in work.node.results:
                    _touch(tensor, time, not work.on_device)
                if work.on_device:
                    for tensor in (<Lowering>work.lowering).on_host:
                        _touch(tensor, time, True)
        for tensor in self._layout.computed:
            if tensor.escapes:
                _touch(tensor, self._tasks.size(), True)

    cdef int execute(self) except -1 nogil:
        cdef bint is_done = False
        self._context.current = NULL
        self._context.begin_work()
        try:
            for time in range(<int>self._tasks.size()):
                self._context.check_stopped()
                self._run_task(time)
            self._locate_results()
            is_done = True
        finally:
            if not is_done:
                self._release_all()
        return 0

    cdef int _run_task(self, int time) except -1 nogil:
        cdef Task task = self._tasks[time]
        if self._works[task.first].on_device:
            self._launch(task)
        else:
            self._perform(self._works[task.first].node)
        for position in range(task.first, task.first + task.count):
            _release_finished(self._works[position].node.data, time)
            _release_finished(self._works[position].node.results, time)
        return 0

    cdef void _release_all(self) noexcept nogil:
        for tensor in self._layout.computed:
            tensor.buffer.reset()

    cdef int _locate_results(self) except -1 nogil:
        for tensor in self._layout.computed:
            if tensor.escapes and tensor.kind == kTensor:
                # One that is empty has had no writer.
                if not tensor.root.given and tensor.root.buffer.get() is NULL:
                    tensor.root.allocate()
                _locate(tensor)
        return 0

    cdef int _launch(self, Task task) except -1 nogil:
        cdef Work* work
        for position in range(task.first, task.first + task.count):
            work = &self._works[position]
            self._context.current = <PyObject*>work.node.owner
            for tensor in (<Lowering>work.lowering).on_host:
                _read_on_host(tensor)
            (<PlannedOperator>work.node.owner).check_items()
            for tensor in (<Lowering>work.lowering).on_device:
                if tensor.size and not tensor.in_chain:
                    self._driver.send(root_of(tensor)[0], self._name_of(tensor))
            for tensor in work.node.results:
                if _is_written(work.node, tensor) and tensor.size and not tensor.in_chain:
                    self._write_on_device(tensor)
        cdef double started = self._context.clock()
        (<Lowering>self._works[task.first].lowering).launch()
        self._driver.release_temporaries()
        if not self._driver.queue.launched.empty():
            self._record_launches(task, started)
        return 0

    cdef int _write_on_device(self, Tensor* tensor) except -1 nogil:
        cdef Tensor* root = tensor.root
        if root.buffer.get() is NULL:
            root.allocate_bytes(root.size * root.item_size if root.on_heap else 0)
            return self._driver.reserve(root[0], root.size, self._name_of(tensor))
        # Other parts of a concat have been written.
        self._driver.send(root[0], self._name_of(root))
        root.change_on_device()
        return 0

    cdef int _perform(self, Node* node) except -1 nogil:
        self._context.current = <PyObject*>node.owner
        for tensor in node.data:
            _read_on_host(tensor)
        for tensor in node.results:
            if tensor.kind != kTensor:
                continue
            if not tensor.root.given and tensor.root.buffer.get() is NULL:
                tensor.root.allocate()
            if _is_written(node, tensor):
                tensor.root.change_at_home()
            _locate(tensor)
        node.scratch = <float*>self._context.arena(self._scratch_bytes)
        cdef double started = self._context.clock()
        (<PlannedOperator>node.owner).perform()
        if self._context.profile is not None:
            with gil:
                self._context.profile.append(([<object>node.owner], started, self._context.clock()))
        return 0

    cdef int _record_launches(self, Task task, double started) except -1 with gil:
        cdef PlannedOperator operator
        method = self._driver.queue.launched.decode()
        seconds, shown = self._driver.queue.take_seconds(), []
        for position in range(task.first, task.first + task.count):
            operator = <PlannedOperator>self._works[position].node.owner
            shown.append(DeviceWork(operator.type, operator.outputs, operator.flops, method))
        self._context.profile.append((shown, started, started + seconds))
        return 0


cdef inline void _touch(Tensor* tensor, int time, bint by_host) noexcept nogil:
    if tensor.kind == kTensor and not root_of(tensor).given:
        tensor.root.last_step = time
        tensor.root.on_heap = tensor.root.on_heap or by_host


cdef inline void _locate(Tensor* tensor) noexcept nogil:
    if not tensor.given:
        tensor.data = tensor.root.data + tensor.root_offset


cdef inline int _read_on_host(Tensor* tensor) except -1 nogil:
    if tensor.size:
        root_of(tensor).bring_home()
    _locate(tensor)
    return 0


cdef inline bint _is_written(Node* node, Tensor* result) noexcept nogil:
    """A part of a split may simply lie within the input."""
    if result.kind != kTensor or result.root.given:
        return False
    for tensor in node.data:
        if result.base is tensor:
            return False
    return True


cdef inline void _release_finished(vector[TensorPointer]& tensors, int time) noexcept nogil:
    for tensor in tensors:
        if tensor.kind == kTensor and not root_of(tensor).given and tensor.root.last_step == time:
            tensor.root.buffer.reset()
