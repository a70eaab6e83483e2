"""A run of operators whose shapes follow from those of its inputs: planned once for each shape, and then only run."""

cimport cython
from cpython.ref cimport PyObject
from libc.string cimport memcmp
from libcpp.vector cimport vector

from paddle_lite_py._native.cell cimport Cell, Cells, cell_for
from paddle_lite_py._native.context cimport Context
from paddle_lite_py._native.image cimport ImageOperator
from paddle_lite_py._native.kernels cimport Index
from paddle_lite_py._native.offload cimport Layout, Offload, Task, allow, kFenced
from paddle_lite_py._native.operator cimport Operator, has_own_compute
from paddle_lite_py._native.planned cimport PlannedOperator
from paddle_lite_py._native.steps cimport Port, Step, attach_or_blame, call_in_scope, variables_in
from paddle_lite_py._native.values cimport Node, Tensor, TensorPointer, kTensor, kUnset


cdef enum Role:
    kExecuted
    kCompiledAtPlanTime
    kPythonAtPlanTime


cdef struct Member:
    PyObject* operator
    Role role


@cython.final
cdef class Segment(Step):
    """`operators` run in order. Those in `at_plan_time` depend only on shapes, and run when a plan is made.

    Each value has a cell of the segment's own. Those that are read later get new memory; the rest live in the arena.
    """

    cdef readonly list operators
    cdef Cells _cells
    cdef vector[Member] _members
    cdef vector[Port] _inputs, _outputs
    # The inputs whose items the plan has read, and those items.
    cdef vector[TensorPointer] _read_by_plan
    cdef vector[vector[char]] _plan_key
    # By variable, its port's position and its last value. By Python operator, its arguments and its results.
    cdef dict _ports, _current, _python_cells
    cdef list _own_inputs, _own_outputs
    cdef Layout _layout
    cdef Offload _offload
    cdef bint _planned, _is_offloaded

    def __init__(self, operators, at_plan_time, Cells cells, Context context):
        self.operators, self._cells, self.context = list(operators), cells, context
        self.reads, self._own_inputs = [], []
        self._ports, self._current, self._python_cells = {}, {}, {}
        written = {}
        for operator in self.operators:
            written.update(dict.fromkeys(self._add(operator, operator in at_plan_time)))
        self.kills = self.writes = [cells.of(variable) for variable in written]

    def offer_to_device(self):
        executed = [<object>member.operator for member in self._members if member.role == kExecuted]
        self._offload = self.context.offload(executed)

    cdef list _add(self, Operator operator, bint at_plan_time):
        """Returns the variables that it writes."""
        cdef Cell cell
        cdef bint compiled = isinstance(operator, PlannedOperator) and not has_own_compute(type(operator))
        arguments = {
            slot: [self._read(variable, operator, slot, at_plan_time) for variable in variables]
            for slot, variables in operator._input_vars.items()
        }
        results = {slot: [cell_for(each) for each in variables] for slot, variables in operator._output_vars.items()}
        # A constant among the outputs is a running statistic, which inference leaves alone.
        changing = [cell for cell in variables_in(results) if not self._cells.is_constant(cell.variable)]
        for cell in changing:
            self._current[cell.variable] = cell
        for cell in () if at_plan_time else variables_in(results):
            cell.tensor.given, cell.tensor.users = False, 1
            self._layout.computed.push_back(&cell.tensor)
        if compiled:
            attach_or_blame(operator, arguments, results, self.context)
        else:
            given = [cell for cell in variables_in(arguments) if not cell.constant]
            self._python_cells[operator] = given, changing
        cdef Role role = kExecuted if not at_plan_time else kCompiledAtPlanTime if compiled else kPythonAtPlanTime
        self._members.push_back(Member(<PyObject*>operator, role))
        return [cell.variable for cell in changing]

    cdef Cell _read(self, variable, operator, str slot, bint at_plan_time):
        cdef Cell own = self._current.get(variable), source
        if own is None:
            source = self._cells.of(variable)
            if source.constant:
                return source
            own = self._current[variable] = cell_for(variable)
            self._ports[own] = self._inputs.size()
            self._inputs.push_back(Port(&source.tensor, &own.tensor, False, False, False, False))
            self._own_inputs.append(own)
            self.reads.append(source)
        if slot in operator.shape_only:
            return own
        cdef bint is_data = not at_plan_time and slot in operator.data_slots
        own.tensor.users += is_data
        if own in self._ports:
            self._read_items(&self._inputs[self._ports[own]], is_data, is_data and slot in operator.strided_slots)
        return own

    cdef int _read_items(self, Port* port, bint is_data, bint by_strides) except -1:
        port.reads_items, port.needs_dense = True, port.needs_dense or not by_strides
        if not is_data and not port.read_by_plan:
            port.read_by_plan = True
            self._read_by_plan.push_back(port.own)
            self._plan_key.resize(self._read_by_plan.size())
        return 0

    cdef int trim(self, set live) except -1:
        cdef Cell cell, own
        self.writes = [cell for cell in self.kills if cell in live]
        self._own_outputs = [self._current[cell.variable] for cell in self.writes]
        self._outputs.clear()
        for cell, own in zip(self.writes, self._own_outputs):
            own.tensor.escapes = True
            self._outputs.push_back(Port(&cell.tensor, &own.tensor, False, False, False, False))
        return 0

    cdef int run(self) except -1 nogil:
        cdef size_t index
        for index in range(self._inputs.size()):
            if self._inputs[index].cell.kind != kTensor:
                return self._run_in_scope()
        try:
            self._take_inputs()
            if not self._planned:
                self._plan()
            if self._is_offloaded:
                self._offload.execute()
            else:
                self._execute()
            self._publish()
        finally:
            self._layout.release()
            for index in range(self._inputs.size()):
                self._inputs[index].own.release()
        return 0

    cdef int _run_in_scope(self) except -1 with gil:
        """An input is unset or is not a tensor. By itself, its reader either says so or knows what to do with it."""
        touched = [(<Cell>cell).variable for cell in self.kills]
        return call_in_scope(self.context, self._run_singly, self.reads, self.writes, touched)

    def _run_singly(self):
        for operator in self.operators:
            operator.run()

    cdef int _take_inputs(self) except -1 nogil:
        cdef size_t index
        cdef Port* port
        cdef Tensor* own
        cdef Index room
        self.context.current = NULL
        for index in range(self._inputs.size()):
            port = &self._inputs[index]
            own, room = port.own, 0 if port.needs_dense else port.cell.room
            if own.dtype != port.cell.dtype or own.shape != port.cell.shape or not own.lod == port.cell.lod:
                self._planned = False
            if own.room != room or (room and own.roomy_axis != port.cell.roomy_axis):
                self._planned = False
            own.share(port.cell[0])
            if port.needs_dense and own.room:
                own.copy_to_own_buffer()
        for index in range(self._read_by_plan.size()):
            self._read_by_plan[index].bring_home()
            self._compare_with_key(self._read_by_plan[index], self._plan_key[index])
        return 0

    cdef int _compare_with_key(self, Tensor* tensor, vector[char]& key) except -1 nogil:
        cdef size_t length = tensor.size * tensor.item_size
        if length != key.size() or (length and memcmp(tensor.data, key.data(), length)):
            self._planned = False
            key.assign(tensor.data, tensor.data + length)
        return 0

    cdef int _plan(self) except -1 nogil:
        self._plan_operators()
        self._is_offloaded = self._offload is not None and self._offload.plan(&self._layout)
        if not self._is_offloaded:
            self._lay_out()
        self._planned = True
        return 0

    cdef int _lay_out(self) except -1 nogil:
        self._layout.find_roots(self.context.kernels.lanes)
        self._layout.arrange(self.context.threads[0], self.context.l2_bytes, self.context.low_memory)
        for node in self._layout.nodes:
            self.context.current = <PyObject*>node.owner
            if not (<PlannedOperator>node.owner).uses_numpy:
                (<PlannedOperator>node.owner).place()
        return 0

    cdef int _plan_operators(self) except -1 nogil:
        self._layout.nodes.clear()
        for member in self._members:
            self.context.current = member.operator
            if member.role == kPythonAtPlanTime:
                self._evaluate_in_python(member.operator)
            elif member.role == kCompiledAtPlanTime:
                (<PlannedOperator>member.operator).evaluate_now()
            else:
                (<PlannedOperator>member.operator).make_plan()
                if not (<PlannedOperator>member.operator)._idle:
                    self._layout.nodes.push_back(&(<PlannedOperator>member.operator).node)
        self.context.current = NULL
        return 0

    cdef int _evaluate_in_python(self, PyObject* operator) except -1 with gil:
        cdef Cell cell
        given, taken = self._python_cells[<object>operator]
        call_in_scope(self.context, (<object>operator).run, given, taken, [])
        for cell in taken:
            # It may be a view of an input, which the caller is free to change.
            if cell.tensor.kind == kTensor:
                cell.tensor.copy_to_own_buffer()
                cell.tensor.buffer.get().read_only = True
        return 0

    cdef int _execute(self) except -1 nogil:
        cdef size_t index
        cdef double started
        self.context.current = NULL
        for index in range(self._inputs.size() if self._layout.tasks.size() else 0):
            if self._inputs[index].reads_items:
                self._inputs[index].own.bring_home()
        cdef char* arena = self.context.arena(self._layout.arena_bytes)
        self._layout.allocate(arena)
        try:
            for index in range(self._layout.tasks.size()):
                self.context.check_stopped()
                if kFenced:
                    self._layout.fence(self._layout.tasks[index], arena)
                started = self.context.clock()
                self._perform(&self._layout.tasks[index])
                if self.context.profile is not None:
                    self._record_task(&self._layout.tasks[index], started)
        finally:
            allow(arena, self._layout.arena_bytes)
        return 0

    cdef int _perform(self, Task* task) except -1 nogil:
        cdef Node* first = self._layout.nodes[task.first]
        cdef int index
        self.context.current = <PyObject*>first.owner
        if task.chain < 0:
            return (<PlannedOperator>first.owner).perform()
        for index in range(task.first, task.first + task.count):
            (<ImageOperator>self._layout.nodes[index].owner).bind()
        self._layout.chains[task.chain].run(first.scratch, self.context.threads[0])
        return 0

    cdef int _record_task(self, Task* task, double started) except -1 with gil:
        positions = range(task.first, task.first + task.count)
        return self.record([<object>self._layout.nodes[index].owner for index in positions], started)

    cdef void _publish(self) noexcept nogil:
        for port in self._outputs:
            if port.own.kind == kUnset:
                continue
            port.cell.share(port.own[0])
            if not port.own.given:
                port.cell.buffer = port.own.root.buffer
