"""A block of steps: when each value can be dropped, and the loop that runs them."""

cimport cython
from cpython.ref cimport Py_INCREF

from paddle_lite_py.framework import Error
from paddle_lite_py.framework.access import owns
from paddle_lite_py.framework.errors import FAULTS

from paddle_lite_py._native.cell cimport Cell
from paddle_lite_py._native.compiled cimport CompiledOperator, ControlOperator, DynamicOperator
from paddle_lite_py._native.operator cimport Operator, has_own_compute
from paddle_lite_py._native.planned cimport PlannedOperator
from paddle_lite_py._native.steps cimport ScopeStep, Step, attach_or_blame, changing_cells, variables_in
from paddle_lite_py._native.values cimport kTensorArray

from paddle_lite_py._native.segment import Segment
from paddle_lite_py._native.steps import DynamicStep


@cython.final
cdef class Block:
    """`scope` holds the block's own variables, and `arrays` lists those that start each run as empty tensor arrays.

    `temporary` lists those that need not outlast a run. With None, every value reaches the scope as soon as it is made.
    """

    def __init__(self, steps, scope, Cells cells, Context context, temporary=None, arrays=()):
        cdef Step step
        cdef Cell cell
        self.steps, self.scope, self._cells, self._context = list(steps), scope, cells, context
        self._publishes_all, self._names_failures = temporary is None, True
        self._killed = dict.fromkeys(changing_cells(cells, arrays))
        self._exposed, self._written = {}, dict(self._killed)
        for cell in self._killed:
            self._arrays.push_back(&cell.tensor)
        for step in self.steps:
            self._steps.push_back(<PyObject*>step)
            self._exposed.update({cell: None for cell in step.reads if cell not in self._killed})
            self._written.update(dict.fromkeys(step.writes))
            self._killed.update(dict.fromkeys(step.kills))
        touched = [*self._exposed, *self._written]
        self._local = {cell for cell in touched if owns(scope, cell.variable)}
        self._temporary = set() if temporary is None else {cell for cell in self._local if cell.variable in temporary}

    cdef list outer(self, cells):
        return [cell for cell in cells if cell not in self._local]

    def run_once_per_loop(self, Step step, Block body):
        """Have a step run only once each time that the loop over `body` begins."""
        step.loop_entries = &body.entries
        self._temporary.difference_update(step.writes)

    def finish(self):
        """For the outermost block, once every step has been marked."""
        self.settle(None)

    cdef int settle(self, live_outside) except -1:
        """`live_outside` holds the cells of other blocks that are read afterwards. None stands for all of them."""
        cdef Step step
        cdef Cell cell
        live = {cell for cell in (*self._exposed, *self._written) if cell not in self._temporary}
        if live_outside is not None and not self._publishes_all:
            live = {cell for cell in live if cell in self._local or cell in live_outside}
        # It may run again, and read what this run leaves.
        live.update([cell for cell in self._exposed if cell in self._local and cell in self._written])
        self._published = [cell for cell in self._written if cell not in self._temporary]
        for step in reversed(self.steps):
            step.trim(live)
            step.finished.clear()
            for cell in step.reads + step.writes:
                if cell not in live:
                    step.finished.push_back(&cell.tensor)
            if step.loop_entries is NULL:
                live.difference_update(step.kills)
            live.update(step.reads)
        return 0

    cdef int execute(self) except -1 nogil:
        for tensor in self._arrays:
            tensor.make_array()
        for step in self._steps:
            if (<Step>step).loop_entries is not NULL:
                if (<Step>step).last_entry == (<Step>step).loop_entries[0]:
                    continue
                (<Step>step).last_entry = (<Step>step).loop_entries[0]
            (<Step>step).run()
            if self._publishes_all:
                self._publish_step(step)
            for tensor in (<Step>step).finished:
                tensor.clear()
        # A kernel that was stopped has left its result unfinished.
        return self._context.check_stopped()

    cdef int _publish_step(self, PyObject* step) except -1 with gil:
        cdef Cell cell
        for cell in (<Step>step).writes:
            # An array that a loop fills would be copied in every turn. The step that runs the loop publishes it.
            if cell in self._local or cell.tensor.kind != kTensorArray:
                cell.publish()
        return 0

    def abandon_if_torn(self):
        """Whether a fork caught another thread running it. It may then be half changed, so it is never even freed."""
        if not (self._context.has_forked() and self._cells.is_in_use_elsewhere()):
            return False
        Py_INCREF(self)
        return True

    def run(self):
        """Read the variables that the block needs from the scope, run it, and leave its results there."""
        cdef Cell cell
        cdef Context context = self._context
        context.revive_after_fork()
        self._cells.begin_run()
        try:
            for cell in self._exposed:
                cell.load()
            self.entries += 1
            context.begin_kernels()
            try:
                with nogil:
                    self.execute()
            finally:
                context.end_kernels()
            context.current = NULL
            for cell in self._published:
                cell.publish()
        except FAULTS as error:
            if context.current is not NULL and self._names_failures:
                raise (<Operator>context.current)._failure(error, True) from None
            if isinstance(error, MemoryError):
                raise Error(f"out of memory: {error}") from None
            raise
        finally:
            context.current = NULL
            self._cells.end_run()


@cython.final
cdef class ControlStep(Step):
    """A ControlOperator. What its blocks read and write counts as its own."""

    cdef ControlOperator operator
    cdef list _blocks, _looked_at

    def __init__(self, ControlOperator operator, Cells cells, Context context):
        cdef Block block
        self.operator, self.context, self._blocks = operator, context, list(operator._blocks.values())
        arguments = {slot: [cells.of(each) for each in listed] for slot, listed in operator._input_vars.items()}
        results = {slot: [cells.of(each) for each in operator.output_vars(slot)] for slot in operator._updated}
        attach_or_blame(operator, arguments, {slot: listed for slot, listed in results.items() if listed}, context)
        looked_at = [variable for slot in operator.data_slots for variable in operator.input_vars(slot)]
        self._looked_at = changing_cells(cells, looked_at + [(<Cell>cell).variable for cell in variables_in(results)])
        self.reads, self.writes, self.kills = list(self._looked_at), [], []
        for block in self._blocks:
            self.reads += block.outer(block._exposed)
            self.writes += block.outer(block._written)
        if len(self._blocks) > 1:
            # One of the branches runs.
            self.kills = [cell for cell in self.writes if all([cell in block._killed for block in self._blocks])]

    cdef int trim(self, set live) except -1:
        cdef Block block
        needed = {cell for cell in self.reads + self.writes if cell in live}
        for block in self._blocks:
            block.settle(needed.union(self.reads) if self.operator.repeats else needed)
        return 0

    cdef int run(self) except -1 nogil:
        self.context.current = <PyObject*>self.operator
        return self.operator.execute()


@cython.final
cdef class OperatorStep(ScopeStep):
    """An operator that is run through the scope: one in NumPy, or a user's."""

    def __init__(self, Operator operator, Cells cells, Context context):
        cdef Block block
        reads, writes = variables_in(operator._input_vars), variables_in(operator._output_vars)
        for block in operator._blocks.values():
            block.finish()
            reads += [(<Cell>cell).variable for cell in block.outer(block._exposed)]
            writes += [(<Cell>cell).variable for cell in block.outer(block._written)]
        # One that is not pure may add to what its outputs hold. A compiled one is here for a tensor array.
        keeps_outputs = not operator.pure or operator._blocks or is_plannable(operator)
        super().__init__(operator, reads + writes if keeps_outputs else reads, writes, cells, context)


def is_plannable(operator):
    return isinstance(operator, PlannedOperator) and not has_own_compute(type(operator))


def step_for(operator, Cells cells, Context context):
    """For an operator that is not part of a segment."""
    if isinstance(operator, ControlOperator) and not has_own_compute(type(operator)):
        return ControlStep(operator, cells, context)
    if isinstance(operator, DynamicOperator) and not has_own_compute(type(operator)):
        return DynamicStep(operator, cells, context)
    return OperatorStep(operator, cells, context)


def block_of_one(CompiledOperator operator, Context context):
    """For an operator that is run by itself, and names its own failures."""
    # The blocks that it runs have their cells already.
    cdef Cells cells = next(((<Block>inner)._cells for inner in operator._blocks.values()), None) or Cells()
    try:
        step = Segment([operator], (), cells, context) if is_plannable(operator) else step_for(operator, cells, context)
    except Error as error:
        raise error.__cause__ or error from None
    cdef Block block = Block([step], operator.scope, cells, context, ())
    block._names_failures = False
    block.finish()
    return block
