"""The base of operators that run without the GIL. planned.pyx has the usual kind; the two others are here."""

import numpy as np

from paddle_lite_py.framework import Error, LoDTensor, Scope
from paddle_lite_py.framework.access import array_in, hold
from paddle_lite_py.framework.dtypes import dtype_of
from paddle_lite_py.framework.locking import importing

from paddle_lite_py._native.cell cimport Cell, dtype_code
from paddle_lite_py._native.operator cimport built_in_base, has_own_compute
from paddle_lite_py._native.typed cimport size_code
from paddle_lite_py._native.values cimport dims_of, fail, kTensor, kUnset, same

cdef tuple DOTS_NAMES = (
    "", " bf16 weights", " bf16", " bf16 amx", " fp16", " int8 weights", " int8", " int8", " int8 amx"
)
cdef tuple STORAGE_NAMES = ("", " to bf16", " to int8")


cdef class CompiledOperator(Operator):
    """`prepare` reads attributes, and `connect` finds the tensors of the slots. Only those two have the GIL.

    `infer` is the rule for the results' types. The typed graph calls it with sizes that may be unknown, and with no
    context. `compute_general` is the operator in NumPy, for inputs that it has no kernel for.
    """

    lod_from = "X"
    # Input slots that may be given a tensor with room to grow, since the operator reads them by their `strides()`.
    strided_slots = ()
    # Input slots of a DynamicOperator that may be unset, or hold something other than a tensor.
    any_kind_slots = ()
    # Those whose items may be left on a device.
    anywhere_slots = ()
    # The kernels that it may then ask the context to launch on them.
    device_kernels = ()

    def __cinit__(self):
        self.method_name = ""

    cdef int connect(self) except -1:
        return 0

    cdef int infer(self) except -1 nogil:
        return 0

    cdef int execute(self) except -1 nogil:
        return 0

    @property
    def method(self):
        if self.uses_numpy:
            return "numpy"
        storage = STORAGE_NAMES[self.node.results[0].storage] if self.node.results.size() else ""
        return (self.method_name.decode() + DOTS_NAMES[self.dots] + storage).strip()

    cdef int attach(self, dict arguments, dict results, Context context) except -1:
        """Take these cells, by slot, for inputs and outputs."""
        cdef Cell cell
        self._arguments, self._results, self.context = arguments, results, context
        self.kernels = <const Kernels*>NULL if context is None else context.kernels
        self.node.owner = <void*>self
        self.node.arguments.clear()
        self.node.results.clear()
        for cells in arguments.values():
            for cell in cells:
                self.node.arguments.push_back(&cell.tensor)
        for cells in results.values():
            for cell in cells:
                self.node.results.push_back(&cell.tensor)
        self.lod_source = self.optional_argument(self.lod_from)
        return self.connect()

    cdef int _check_slots(self) except -1:
        return 0 if has_own_compute(type(self)) else self.attach(self._arguments, self._results, None)

    def _infer(self):
        self.infer()

    cdef Tensor* argument(self, str slot) except NULL:
        if slot not in self._arguments:
            raise Error(f"input {slot} is missing")
        return self.optional_argument(slot)

    cdef Tensor* optional_argument(self, str slot) except? NULL:
        return &(<Cell>self._arguments[slot][0]).tensor if slot in self._arguments else NULL

    cdef vector[TensorPointer] arguments(self, str slot) except *:
        """At least one."""
        self.argument(slot)
        return _tensors_in(self._arguments[slot])

    cdef Tensor* result(self, str slot) except NULL:
        if slot not in self._results:
            raise Error(f"output {slot} is missing")
        return self.optional_result(slot)

    cdef Tensor* optional_result(self, str slot) except? NULL:
        return &(<Cell>self._results[slot][0]).tensor if slot in self._results else NULL

    cdef vector[TensorPointer] results(self, str slot) except *:
        return _tensors_in(self._results.get(slot, []))

    cdef Numbers numbers(self, str name, tuple slots=(), default=None) except *:
        """As `ints`, to be read when the tensors have values. Without a default the attribute is required."""
        cdef Numbers numbers
        for slot in slots if name in self.attrs else (*slots, f"@{name}", f"@{name}[]"):
            if slot in self._arguments:
                for tensor in _tensors_in(self._arguments[slot]):
                    numbers.tensors.push_back(tensor)
                return numbers
        for number in self.ints(name) if default is None else self.ints(name, default=default):
            numbers.listed.push_back(size_code(number))
        return numbers

    cdef Number number(self, str name, str slot="", default=None) except *:
        """As `scalar`, to be read when the tensor has a value."""
        cdef Number number
        number.tensor = self.optional_argument(slot if slot in self._arguments or name in self.attrs else f"@{name}")
        if number.tensor is NULL:
            number.listed = self.attr(name) if default is None else self.attr(name, default)
        return number

    cdef int dtype_code(self, str name, int default) except -2:
        """A data type attribute. `default` also stands in for Paddle's -1."""
        code = self.attr(name, -1)
        return default if code == -1 else dtype_code(dtype_of(code))

    cdef int declare(self, Tensor* result, Dims shape, int dtype) except -1 nogil:
        """Give an output, unless it is null, its type. It takes the LoD of `lod_from` if the rows agree."""
        if result is NULL:
            return 0
        if self.context is not None and not shape.all_known():
            # In a run, only a wildly negative attribute can look like a symbol.
            fail("the result would have shape {}", shape)
        result.describe(dims_of(1) if self._scalar_as_vector and shape.rank == 0 else shape, dtype)
        result.lod.clear()
        cdef Tensor* source = self.lod_source
        if source is NULL or not source.lod.depth() or shape.rank < 1 or source.shape.rank < 1:
            return 0
        if same(shape[0], source.lod.level(-1).back() if source.lod.has_offsets() else source.shape[0]):
            result.lod = source.lod
        return 0

    cdef int refuse_non_tensors(self) except -1 with gil:
        for slot, cells in self._arguments.items():
            for name, cell in zip(self.inputs[slot], () if slot in self.any_kind_slots else cells):
                if (<Cell>cell).tensor.kind == kUnset:
                    raise Error(f"variable {name!r} has no value")
                if (<Cell>cell).tensor.kind != kTensor:
                    raise Error(f"variable {name!r} does not hold a tensor of numbers")
        return 0

    cdef bint needs_scope(self) except -1:
        """Whether the scope holds inputs that `compute_general` has to read there."""
        return False

    def compute(self):
        if self.needs_scope():
            return self.compute_general()
        if self._alone is None:
            with importing:
                from paddle_lite_py._native.block import block_of_one

            # This one may be attached to the cells of a longer program.
            twin = built_in_base(type(self))(self.inputs, self.outputs, self.attrs, self.scope)
            twin._blocks = self._blocks
            self._alone = block_of_one(twin, self._context or Context())
        self._alone.run()

    cdef int execute_in_numpy(self) except -1 with gil:
        cdef bint paused = self.context.pause_kernels()
        self._uses_cells = True
        try:
            with np.errstate(all="ignore"):
                self.compute_general()
        finally:
            self._uses_cells = False
        if paused:
            self.context.begin_kernels()
        return 0

    def compute_general(self):
        raise Error("inputs of these types are not supported")

    def evaluate(self, inputs, attrs, outputs):
        """{slot: array} for the `outputs` of an operator of this class on other inputs, each a list of arrays."""
        scope = Scope()
        names = {slot: [f"{slot}.{index}" for index in range(len(arrays))] for slot, arrays in inputs.items()}
        for slot, arrays in inputs.items():
            for name, array in zip(names[slot], arrays):
                hold(scope.var(name), LoDTensor(array))
        built_in_base(type(self))(names, {slot: [slot] for slot in outputs}, attrs, scope).compute()
        results = {slot: array_in(scope.var(slot)) for slot in outputs}
        return {slot: array for slot, array in results.items() if array is not None}


cdef vector[TensorPointer] _tensors_in(list cells) except *:
    cdef vector[TensorPointer] tensors
    for cell in cells:
        tensors.push_back(&(<Cell>cell).tensor)
    return tensors


cdef class DynamicOperator(CompiledOperator):
    """One whose results cannot be laid out beforehand: their shapes depend on data, or they reuse an input's memory.

    It is a step by itself, and a run calls only `execute`, which sets the results. One that it leaves unset leaves its
    variable alone. An input that nothing reads afterwards is the operator's alone, so its buffer may be private.
    """

    cdef int create(self, Tensor* result, Dims shape, int dtype) except -1 nogil:
        """Declare an output, unless it is null, and give it new memory."""
        self.declare(result, shape, dtype)
        return 0 if result is NULL else result.allocate()

    cdef int take_for_writing(self, Tensor* result, Tensor* source) except -1 nogil:
        """Make an output that starts as `source` and may be written: its very memory, if nothing else can see that."""
        cdef bint private = source.buffer.is_private()
        result.share(source[0])
        return result.change_at_home() if private else result.copy_to_own_buffer()

    cdef int copy_into(self, const Loop& loop, Value* x, Value* y, Index first, Side side) except -1 nogil:
        """As the kernel `copy`, to item `first` of y."""
        self.method_name = "" if side == kAtHome else "opencl map"
        if side != kAtHome:
            return self.context.copy_on_device(loop, x, y, first, side == kOnDeviceKeeping)
        x.bring_home()
        y.change_at_home()
        self.kernels.copy(loop, y.item_size, x.data, y.data + first * y.item_size, self.context.threads[0])
        return 0


cdef class ControlOperator(CompiledOperator):
    """One that runs blocks, or only looks at variables. Its tensors are those of the variables themselves."""

    pure = False
    # The input slots that it looks at. The others only repeat what its blocks read.
    data_slots = ()
    # Whether it may run its block more than once.
    repeats = False
