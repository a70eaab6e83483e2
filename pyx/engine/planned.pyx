"""The base of compiled operators that run inside a plan."""

from contextvars import ContextVar

import numpy as np

from paddle_lite_py.framework import Error, LoDTensor
from paddle_lite_py.framework.access import held_by
from paddle_lite_py.framework.slabs import Slabs

from paddle_lite_py._native.cell cimport Cell, address, as_array, dtype_code
from paddle_lite_py._native.context cimport Context
from paddle_lite_py._native.operator cimport array_in_variable
from paddle_lite_py._native.values cimport BufferRef, Tensor, fail, kFloat32, kTensor, kUnknownDType

cdef object FLOAT32 = np.dtype(np.float32)
# Kernels may read a whole vector past the end of a bias.
cdef Index WIDEST_VECTOR = 16
cdef Index NOT_LOADED = -1


cdef const float* float_address(array) except? NULL:
    if array is None:
        return NULL
    return <const float*>address(array)


cdef object _lasting = ContextVar("slabs for what is being prepared", default=None)


cdef aligned_floats(Index count):
    """Within `prepared`, what is to last lies in the order of its use, so fetching runs on into the next weights."""
    return (_lasting.get() or Slabs(0)).take(count, FLOAT32)


cdef class PlannedOperator(CompiledOperator):
    """For each new shape, `infer` declares the results, `plan` picks a kernel, and `place` learns the layout.

    `execute` then serves every run, unless each result is empty or a view. It reads the items of the inputs in
    `data_slots`. Those of any other (weights, a shape) are there for the plan to read, and a change makes a new plan.
    """

    data_slots = ("X",)
    # The inputs that `load_weights` reads.
    weight_slots = ()
    # Those of `data_slots` that the host reads even when a device does the work.
    host_slots = ()
    # Whether each item of a result is an item of an input in `data_slots`, so that symbols can pass through it.
    moves_items = False

    cdef int plan(self) except -1 nogil:
        """Choose the kernel or `use_numpy`, ask for scratch, and say which tensors may be views or have a pitch."""
        return 0

    cdef int place(self) except -1 nogil:
        """Read pitches, which are now final, and call `need_weights`. Addresses are not final."""
        return 0

    cdef int load_weights(self) except -1:
        """Point the kernel's arguments at packed weights, which `prepared` makes once."""
        return 0

    cdef void* parameters_address(self) noexcept nogil:
        """Of its `parameters`, for a device's lowering."""
        return NULL

    cdef int check_items(self) except -1 nogil:
        """Refuse what `execute` would in the items of `host_slots`, since a device's kernel trusts them."""
        return 0

    cdef int attach(self, dict arguments, dict results, Context context) except -1:
        self.node.data.clear()
        for slot in self.data_slots:
            for cell in arguments.get(slot, ()):
                self.node.data.push_back(&(<Cell>cell).tensor)
        self._loaded_variant = NOT_LOADED
        weights = self.names_in(self.weight_slots)
        self._has_constant_weights = context is not None and context.constants.issuperset(weights)
        return CompiledOperator.attach(self, arguments, results, context)

    cdef int make_plan(self) except -1 nogil:
        cdef Tensor* tensor
        for tensor in self.node.results:
            tensor.forget_plan()
        self.node.stage = NULL
        self.node.ring_input = self.node.ring_result = self.node.overwritable = NULL
        self.node.only_embeds = False
        self.node.scratch_floats, self.uses_numpy, self._idle = 0, False, True
        for tensor in self.node.arguments:
            if tensor.kind != kTensor:
                return self.refuse_non_tensors()
        self.infer()
        if _has_work(self):
            self.plan()
            self._idle = not _has_work(self)
        return 0

    cdef int perform(self) except -1 nogil:
        return self.execute_in_numpy() if self.uses_numpy else self.execute()

    cdef int evaluate_now(self) except -1 nogil:
        """Plan and execute at once, into read-only memory that the results keep."""
        cdef Tensor* tensor
        cdef BufferRef scratch
        self.make_plan()
        for tensor in self.node.results:
            if tensor.kind != kTensor:
                continue
            if tensor.base is NULL:
                tensor.allocate()
            else:
                # The source may be an input, which the caller is free to change.
                tensor.data = tensor.base.data + tensor.offset
                tensor.base = NULL
                tensor.copy_to_own_buffer()
        if not self._idle:
            if self.node.scratch_floats and not scratch.allocate(self.node.scratch_floats * sizeof(float)):
                fail("out of memory")
            self.node.scratch = <float*>scratch.get().data if self.node.scratch_floats else NULL
            if not self.uses_numpy:
                self.place()
            self.perform()
        for tensor in self.node.results:
            if tensor.kind == kTensor:
                tensor.buffer.get().read_only = True
        return 0

    cdef bint takes_floats(self) noexcept nogil:
        for tensor in self.node.data:
            if tensor.dtype != kFloat32:
                return False
        return True

    cdef int use_numpy(self) except -1 nogil:
        """For `plan` to return when there is no kernel for these inputs. The next plan chooses afresh."""
        self.uses_numpy = True
        return 0

    cdef bint needs_scope(self) except -1:
        for variables in self._input_vars.values():
            for variable in variables:
                held = held_by(variable)
                if held is not None and not isinstance(held, LoDTensor):
                    return True
                if dtype_code(array_in_variable(variable).dtype.newbyteorder("=")) == kUnknownDType:
                    return True
        return False

    def compute_general(self):
        """By default, other floating types are computed in float32."""
        dtype = self.input(self.data_slots[0]).dtype
        inputs = {slot: self.input_list(slot) for slot in self._input_vars}
        others = {array.dtype for slot in self.data_slots for array in inputs.get(slot, ())} - {FLOAT32}
        if not others or any(other.kind != "f" for other in others):
            raise Error(f"inputs of these {'types' if others else 'shapes'} are not supported")
        for slot in self.data_slots:
            inputs[slot] = [array.astype(FLOAT32) for array in inputs.get(slot, ())]
        for slot, array in self.evaluate(inputs, self.attrs, self._output_vars).items():
            self.set_output(slot, array.astype(dtype))

    cdef _fill(self, Cell result, array, lod):
        """The plan has given the result its type and its memory."""
        target = as_array(&result.tensor)
        if array.shape != target.shape:
            raise Error(f"a result has shape {list(array.shape)}, where the rule gives {list(target.shape)}")
        np.copyto(target, array, "unsafe")

    def _pack_weights(self, Context context):
        """After `_result_types`, do what a plan would do to the weights, if enough is known to make one."""
        cdef Cell cell
        for slot, cells in self._arguments.items():
            for cell in cells:
                needs_items = slot not in self.data_slots and slot not in self.shape_only
                if cell.tensor.dtype == kUnknownDType or not cell.tensor.shape.all_known() or cell.lod is None:
                    return
                if needs_items and not cell.tensor.has_items():
                    return
        self.attach(self._arguments, self._results, context)
        if self._has_constant_weights:
            self.make_plan()
            if not self._idle and not self.uses_numpy:
                self.place()

    cdef int need_weights(self, Index variant) except -1 nogil:
        """Have `load_weights` called, unless the weights are constant and the last call was for the same `variant`."""
        if variant != self._loaded_variant:
            self._loaded_variant = NOT_LOADED
            self._load_weights_with_gil()
            self._loaded_variant = variant if self._has_constant_weights else NOT_LOADED
        return 0

    cdef int _load_weights_with_gil(self) except -1 with gil:
        cdef bint paused = self.context.pause_kernels()
        self._uses_cells = True
        try:
            self.load_weights()
        finally:
            self._uses_cells = False
        if paused:
            self.context.begin_kernels()
        return 0

    cdef list names_in(self, slots):
        return [name for slot in slots for name in self.inputs.get(slot, ())]

    cdef prepared(self, tag, tuple slots, build):
        """The result of `build()`, made once for all clones if the inputs in `slots` are constant."""
        names = self.names_in(slots)
        if not self.context.constants.issuperset(names):
            return build()
        key = (tag, *names)
        found = self.context.prepared.get(key)
        if found is not None:
            return found
        token = _lasting.set(self.context.prepared.get(Slabs) or self.context.prepared.setdefault(Slabs, Slabs()))
        try:
            return self.context.prepared.setdefault(key, build())
        finally:
            _lasting.reset(token)

    cdef padded_vector(self, str slot, Index length, Index repeats=1):
        """An input of `length` values as float32, which kernels may read past the end of; None if it is absent."""
        if slot not in self._input_vars:
            return None

        def build():
            values = self.input(slot)
            if values.size != length:
                raise Error(f"input {slot} has {values.size} values; expected {length}")
            padded = aligned_floats(length * repeats + WIDEST_VECTOR)
            padded[: length * repeats].reshape(repeats, length)[...] = values.ravel()
            padded[length * repeats :] = 0
            return padded

        return self.prepared(("vector", length, repeats), (slot,), build)

    cdef pack_narrow(self, Conv* conv, MatrixSource source, scale, float input_step):
        """The weights of a narrow kernel. `input_step` joins `scale`, which is None or a factor for each column."""
        if input_step != 1:
            scale = (np.ones(source.n, FLOAT32) if scale is None else scale) * np.float32(input_step)
        source.column_scale = float_address(scale)
        packed = aligned_floats(conv.weight_bytes // sizeof(float))
        self.kernels.pack_narrow(conv[0], source, <float*>float_address(packed))
        return packed

    cdef tuple load_post_affine(self, const float** scale, const float** shift, Index channels):
        """Points at PostScale and PostShift, and returns what must be kept alive."""
        vectors = self.padded_vector("PostScale", channels), self.padded_vector("PostShift", channels)
        scale[0], shift[0] = float_address(vectors[0]), float_address(vectors[1])
        return vectors


cdef bint _has_work(PlannedOperator operator) noexcept nogil:
    """Whether some result has items that are not simply those of an input."""
    for tensor in operator.node.results:
        if tensor.kind == kTensor and tensor.size and (tensor.base is NULL or tensor.shares_pitch):
            return True
    return False
