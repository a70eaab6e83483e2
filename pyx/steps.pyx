"""The steps of a planned segment: which operators run as chains, where each value lies, and the loop that runs them."""

import numpy as np

from paddle_lite_py.framework.errors import FAULTS

from paddle_lite_py._native.context cimport address, aligned_bytes
from paddle_lite_py._native.image cimport ImageOperator
from paddle_lite_py._native.planned cimport PlannedOperator


cdef extern from "engine/offsets.h" namespace "pl":
    cdef cppclass Offsets:
        Index peak
        Index take(Index size) except +
        void give_back(Index offset, Index size) except +


cdef extern from "engine/fences.h" namespace "pl" nogil:
    const bint kFenced
    void forbid(const void* begin, Index size)
    void allow(const void* begin, Index size)


cdef extern from "<chrono>" nogil:
    """
    static inline double monotonic_seconds() {
      return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
    }
    """
    double monotonic_seconds()


cdef class Steps:
    """`computed` holds every value that the segment's operators give at run time."""

    def __init__(self, Context context, list computed):
        self._context, self._computed = context, computed
        self.operators, self.heap = [], []

    cdef plan(self, list operators):
        """For the operators that have declared their results and have work to do."""
        cdef PlannedOperator operator
        self.operators = operators
        self._executed.clear()
        for operator in operators:
            self._executed.push_back(<PyObject*>operator)
        self._find_roots()
        self._form_steps()
        self._lay_out()
        for operator in operators:
            operator.place()

    cdef tuple run(self):
        """Returns (operator, error) if one failed."""
        cdef size_t done = 0
        cdef bint timed = self._context.profile is not None
        self._allocate()
        self._context.begin_kernels()
        try:
            with nogil:
                self._execute(&done, timed)
        except FAULTS as error:
            return self.operators[self._steps[done].first], error
        finally:
            if kFenced:
                allow(self._context.arena(self._arena_bytes), self._arena_bytes)
            self._context.end_kernels()
        if timed:
            for step in self._steps:
                operators = self.operators[step.first : step.first + step.count]
                self._context.profile.append((operators, step.started, step.ended))
        return None

    cdef _find_roots(self):
        """Follow each value to the one that owns its memory."""
        cdef Value value, part
        for value in self._computed:
            if value.shares_pitch and (value.pitch_users < value.users or not value.size):
                value.base, value.shares_pitch = None, False
        self.heap = []
        for value in () if hasattr(self._context, "outlines_only") else self._computed:
            if (
                value.base is None
                and value.shape is not None
                and len(value.shape) == 4
                and value.pitch_users == value.users
            ):
                self._pad(value)
        for value in self._computed:
            if value.shape is None:
                continue
            value.root, value.root_offset = value, 0
            while value.root.base is not None:
                value.root_offset += value.root.offset
                value.root = value.root.base
            part = value
            while part.shares_pitch:
                part = part.base
            if part is not value:
                value.memory.pitch = part.memory.pitch
            value.first_step = value.last_step = -1
            if value.escapes and not value.root.given and not value.root.on_heap:
                value.root.on_heap = True
                self.heap.append(value.root)

    cdef void _pad(self, Value image) noexcept:
        """Start each pixel on a whole vector, and keep neighbours from competing for the same cache sets."""
        cdef Index channels = image.memory.pitch, lanes = self._context.kernels.lanes
        if image.item_size == 4 and channels > 16 and image.size > 4 * channels and not image.escapes:
            image.memory.pitch = channels + 16 if channels % 256 == 0 else (channels + lanes - 1) // lanes * lanes

    cdef _form_steps(self):
        cdef vector[Stage*] stages
        cdef Step step
        cdef int index = 0, count = self._executed.size(), offset
        cdef Threads* threads = self._context.threads
        self._steps.clear()
        self._chains.clear()
        while index < count:
            stages.clear()
            while (
                index + <int>stages.size() < count
                and stages.size() < 8
                and self._links(index + stages.size(), stages.size())
            ):
                stages.push_back((<ImageOperator>self._executed[index + stages.size()]).stage)
            step.first, step.chain = index, -1
            step.count = Chain.best_length(
                stages.data(), stages.size(), threads[0], self._context.l2_bytes, self._context.low_memory
            )
            step.scratch_floats = (<PlannedOperator>self._executed[index])._scratch_floats
            if step.count > 1:
                step.chain = self._chains.size()
                self._chains.resize(step.chain + 1)
                self._chains[step.chain].plan(stages.data(), step.count, threads[0])
                step.scratch_floats = self._chains[step.chain].scratch(threads[0])
                for offset in range(step.count - 1):
                    (<ImageOperator>self._executed[index + offset]).y.in_chain = True
            self._steps.push_back(step)
            index += step.count

    cdef bint _links(self, int index, bint follows) noexcept:
        """Whether an executed operator can be in a chain: at its head, or as the only reader of the one before."""
        operator = <object>self._executed[index]
        if not isinstance(operator, ImageOperator) or not (<ImageOperator>operator).chainable:
            return False
        if not follows:
            return True
        cdef ImageOperator reader = operator, writer = <ImageOperator>self._executed[index - 1]
        cdef Value link = writer.y
        return (
            reader.x is link and reader.pitched_input and writer.result_channels_last
            and link.users == 2 and link.base is None and not link.on_heap
        )

    cdef _lay_out(self):
        """Give each buffer an offset in the arena for the steps from its first use to its last."""
        cdef Offsets offsets
        cdef Value value, root
        cdef PlannedOperator operator
        cdef Step* step
        cdef int time, index, steps = self._steps.size()
        touched = []
        for time in range(steps):
            step = &self._steps[time]
            roots = []
            for index in range(step.first, step.first + step.count):
                operator = <PlannedOperator>self._executed[index]
                for slots in (operator._arguments, operator._results):
                    for values in (<dict>slots).values():
                        for value in <list>values:
                            root = value.root
                            if root is None or root.given or root.on_heap or root.in_chain or root.last_step == time:
                                continue
                            root.first_step = time if root.first_step < 0 else root.first_step
                            root.last_step = time
                            roots.append(root)
            touched.append(roots)
        for time in range(steps):
            step = &self._steps[time]
            for root in <list>touched[time]:
                if root.first_step == time:
                    root.arena_offset = self._inherited_offset(time, root)
                    if root.arena_offset < 0:
                        root.arena_offset = offsets.take(_extent(root))
            step.scratch_offset = offsets.take(4 * step.scratch_floats)
            offsets.give_back(step.scratch_offset, 4 * step.scratch_floats)
            for root in <list>touched[time]:
                if root.last_step == time:
                    offsets.give_back(root.arena_offset, _extent(root))
        self._arena_bytes = offsets.peak

    cdef Index _inherited_offset(self, int time, Value result) except -2:
        """The place of an input that step `time` reads for the last time and may overwrite with `result`, or -1."""
        cdef Step* step = &self._steps[time]
        cdef int index, reads = 0
        last = <object>self._executed[step.first + step.count - 1]
        if not isinstance(last, ImageOperator) or (<ImageOperator>last).y is not result:
            return -1
        cdef Value spent = (<ImageOperator>last).overwritable
        if spent is None or spent.root is not spent or spent.given or spent.on_heap or spent.last_step != time:
            return -1
        for index in range(step.first, step.first + step.count):
            for values in (<PlannedOperator>self._executed[index])._arguments.values():
                reads += sum([(<Value>value).root is spent for value in values])
        if reads > 1 or spent.memory.pitch != result.memory.pitch or _extent(spent) != _extent(result):
            return -1
        spent.last_step = -1
        return spent.arena_offset

    cdef _allocate(self):
        cdef Value value, root
        cdef char* arena = self._context.arena(self._arena_bytes)
        cdef size_t index
        for root in self.heap:
            if root.size < 1024:
                root.array = np.empty(root.shape, root.dtype)
            else:
                root.array = aligned_bytes(root.size * root.item_size).view(root.dtype).reshape(root.shape)
            root.memory.data = address(root.array)
        for value in self._computed:
            root = value.root
            if root is not None:
                value.memory.data = value.root_offset + (
                    root.memory.data if root.given or root.on_heap else arena + root.arena_offset
                )
        for index in range(self._steps.size()):
            (<PlannedOperator>self._executed[self._steps[index].first]).scratch = <float*>(
                arena + self._steps[index].scratch_offset
            )

    cdef int _execute(self, size_t* done, bint timed) except -1 nogil:
        cdef Step* step
        cdef Threads* threads = self._context.threads
        cdef int index
        while done[0] < self._steps.size() and not threads.stopped(threads[0], 0):
            step = &self._steps[done[0]]
            if kFenced:
                with gil:
                    self._fence(step)
            step.started = monotonic_seconds() if timed else 0
            if step.chain < 0:
                (<PlannedOperator>self._executed[step.first]).execute()
            else:
                for index in range(step.first, step.first + step.count):
                    (<ImageOperator>self._executed[index]).bind()
                self._chains[step.chain].run((<PlannedOperator>self._executed[step.first]).scratch, threads[0])
            step.ended = monotonic_seconds() if timed else 0
            done[0] += 1
        return 0

    cdef _fence(self, Step* step):
        """Leave open only the step's own tensors and scratch."""
        cdef PlannedOperator operator
        cdef Value root
        cdef char* arena = self._context.arena(self._arena_bytes)
        forbid(arena, self._arena_bytes)
        allow(arena + step.scratch_offset, 4 * step.scratch_floats)
        for index in range(step.first, step.first + step.count):
            operator = <PlannedOperator>self._executed[index]
            for values in (*operator._arguments.values(), *operator._results.values()):
                for value in values:
                    root = (<Value>value).root
                    if not (root is None or root.given or root.on_heap or root.in_chain):
                        allow(arena + root.arena_offset, _extent(root))


def lay_out(buffers):
    """Offsets in one arena for buffers given as (size, first step, last step), and the arena's size."""
    cdef Offsets offsets
    placed = [0] * len(buffers)
    events = [(buffer[1 + ends], ends, index) for index, buffer in enumerate(buffers) for ends in (0, 1)]
    for _, ends, index in sorted(events):
        if ends:
            offsets.give_back(placed[index], buffers[index][0])
        else:
            placed[index] = offsets.take(buffers[index][0])
    return placed, offsets.peak


cdef Index _extent(Value value) except -1:
    """In bytes, with the padding between rows."""
    return (
        value.size // <Index>value.shape[-1] * value.memory.pitch * value.item_size
        if value.size and value.shape
        else value.item_size
    )
