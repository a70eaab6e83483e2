"""What a block is made of. Segments and control steps have modules of their own; the two other kinds are here."""

cimport cython
from cpython.ref cimport PyObject

from paddle_lite_py.framework.access import held_by, hold
from paddle_lite_py.framework.errors import FAULTS

from paddle_lite_py._native.cell cimport Cell, as_held, cell_for
from paddle_lite_py._native.compiled cimport DynamicOperator
from paddle_lite_py._native.values cimport kTensor, kUnset


cdef class Step:
    """Reads and writes cells, without the GIL unless it has Python to run."""

    cdef int run(self) except -1 nogil:
        return 0

    cdef int trim(self, set live) except -1:
        """Learn which cells are read later."""
        return 0

    cdef int record(self, list operators, double started) except -1 with gil:
        self.context.profile.append((operators, started, self.context.clock()))
        return 0


cdef list variables_in(dict slots):
    return [variable for variables in slots.values() for variable in variables]


cdef list changing_cells(Cells cells, variables):
    found = [cells.of(variable) for variable in dict.fromkeys(variables)]
    return [cell for cell in found if not (<Cell>cell).constant]


cdef int attach_or_blame(CompiledOperator operator, dict arguments, dict results, Context context) except -1:
    try:
        return operator.attach(arguments, results, context)
    except FAULTS as error:
        raise operator._failure(error) from error


cdef int _take_items(Port* port) except -1 nogil:
    """Once the step has its own copy of a tensor, make the items readable."""
    cdef Tensor* own = port.own
    if port.reads_items:
        own.bring_home()
    if port.needs_dense and own.room:
        own.copy_to_own_buffer()
    return 0


cdef int call_in_scope(Context context, action, list given, list taken, list touched) except -1:
    """Call `action` with the `given` cells' values in their variables, and then load the `taken` cells from theirs.

    Any other variable that is `touched` starts empty. All get their old values back.
    """
    cdef Cell cell
    cdef bint paused = context.pause_kernels()
    context.current = NULL
    before = {variable: held_by(variable) for variable in (*touched, *[cell.variable for cell in given + taken])}
    try:
        for variable in before:
            hold(variable, None)
        for cell in given:
            hold(cell.variable, as_held(&cell.tensor))
        action()
        for cell in taken:
            cell.load()
    finally:
        for variable, held in before.items():
            hold(variable, held)
    if paused:
        context.begin_kernels()
    return 0


cdef class ScopeStep(Step):
    """Python code that reads and writes variables: `runner.run()`. It has the GIL for its own length."""

    def __init__(self, runner, reads, writes, Cells cells, Context context):
        self.runner, self.context = runner, context
        self.reads, self.writes = changing_cells(cells, reads), changing_cells(cells, writes)
        self.kills = self.writes

    cdef int run(self) except -1 nogil:
        return self._run_with_gil()

    cdef int _run_with_gil(self) except -1 with gil:
        profile = self.context.profile
        cdef double started = self.context.clock()
        cdef Py_ssize_t recorded = 0 if profile is None else len(profile)
        call_in_scope(self.context, self.runner.run, self.reads, self.writes, [])
        # Blocks record their own work.
        if profile is not None and len(profile) == recorded:
            self.record([self.runner], started)
        return 0


@cython.final
cdef class DynamicStep(Step):
    """A DynamicOperator, with tensors of its own, so that it may read and write the same variable."""

    cdef DynamicOperator operator
    cdef list _operators
    cdef vector[Port] _inputs, _outputs
    cdef vector[TensorPointer] _required
    # For each input port, the variable's cell.
    cdef list _sources

    def __init__(self, DynamicOperator operator, Cells cells, Context context):
        cdef Cell cell, own
        self.operator, self._operators, self.context, self._sources = operator, [operator], context, []
        arguments, results, updated = {}, {}, []
        for slot, variables in operator._input_vars.items():
            arguments[slot] = [self._read(cells.of(variable), slot) for variable in variables]
            for own in () if slot in operator.any_kind_slots else arguments[slot]:
                self._required.push_back(&own.tensor)
        for slot, variables in operator._output_vars.items():
            results[slot] = []
            for variable in variables:
                cell = cells.of(variable)
                own = self._read(cell, slot) if slot in operator._updated else cell_for(variable)
                results[slot].append(own)
                if not cell.constant:
                    self._outputs.push_back(Port(&cell.tensor, &own.tensor, False, False, False, False))
        self.reads = list(dict.fromkeys(self._sources))
        self.kills = self.writes = changing_cells(cells, variables_in(operator._output_vars))
        attach_or_blame(operator, arguments, results, context)

    cdef Cell _read(self, Cell cell, str slot):
        if cell.constant and slot not in self.operator._updated:
            return cell
        cdef Cell own = cell_for(cell.variable)
        cdef bint reads_items = slot not in self.operator.shape_only
        cdef bint needs_dense = reads_items and slot not in self.operator.strided_slots
        reads_items = reads_items and slot not in self.operator.anywhere_slots
        self._inputs.push_back(Port(&cell.tensor, &own.tensor, reads_items, needs_dense, False, False))
        self._sources.append(cell)
        return own

    cdef int trim(self, set live) except -1:
        final_ports = {cell: position for position, cell in enumerate(self._sources)}
        for cell, position in final_ports.items():
            self._inputs[position].last = cell not in live or cell in self.kills
        return 0

    cdef int run(self) except -1 nogil:
        cdef size_t index
        cdef Port* port
        cdef double started = self.context.clock()
        self.context.current = <PyObject*>self.operator
        for index in range(self._inputs.size()):
            port = &self._inputs[index]
            if port.last:
                port.own.take(port.cell[0])
            else:
                port.own.share(port.cell[0])
        try:
            self._execute()
        finally:
            for index in range(self._inputs.size()):
                self._inputs[index].own.release()
            for index in range(self._outputs.size()):
                self._outputs[index].own.clear()
        if self.context.profile is not None:
            self.record(self._operators, started)
        return 0

    cdef int _execute(self) except -1 nogil:
        cdef size_t index
        cdef Port* port
        for tensor in self._required:
            if tensor.kind != kTensor:
                return self.operator.refuse_non_tensors()
        for index in range(self._inputs.size()):
            if self._inputs[index].own.kind == kTensor:
                _take_items(&self._inputs[index])
        self.operator.uses_numpy = False
        self.operator.execute()
        for index in range(self._outputs.size()):
            port = &self._outputs[index]
            if port.own.kind != kUnset:
                port.cell.take(port.own[0])
        return 0
