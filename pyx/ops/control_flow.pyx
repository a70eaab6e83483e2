"""Loops, branches, the copies that carry values through them, and the marks at a model's ends."""

from cpython.ref cimport PyObject
from libcpp.vector cimport vector

from paddle_lite_py._native.operator import register
from paddle_lite_py._native.typed import common_type
from paddle_lite_py.framework import Error

from paddle_lite_py._native.block cimport Block
from paddle_lite_py._native.compiled cimport ControlOperator, DynamicOperator
from paddle_lite_py._native.kernels cimport Index
from paddle_lite_py._native.values cimport Tensor, TensorPointer, fail, kTensor, kUnset


cdef Index single(Tensor* tensor, const char* slot) except? -1 nogil:
    if tensor.kind != kTensor or tensor.size != 1 or tensor.data is NULL:
        fail("input {} must hold one value", slot)
    tensor.bring_home()
    return tensor.whole(0)


cdef class Feed(ControlOperator):
    """Values go in through the variable that slot Out names."""

    cdef vector[TensorPointer] inputs_of_model

    _updated = ("Out",)

    cdef int connect(self) except -1:
        self.inputs_of_model = self.results("Out")
        return 0

    cdef int execute(self) except -1 nogil:
        for position in range(self.inputs_of_model.size()):
            if self.inputs_of_model[position].kind == kUnset:
                self.refuse(position)
        return 0

    cdef int refuse(self, Index position) except -1 with gil:
        raise Error(f"input {self.outputs['Out'][position]!r} has not been set")


cdef class Fetch(ControlOperator):
    """The result stays in the variable that slot X names."""


cdef class While(ControlOperator):
    cdef Tensor* condition
    cdef Block body

    data_slots = ("Condition",)
    repeats = True

    cdef int connect(self) except -1:
        self.condition, self.body = self.argument("Condition"), self.block()
        return 0

    cdef int execute(self) except -1 nogil:
        self.body.entries += 1
        while single(self.condition, "Condition"):
            self.body.execute()
            self.context.current = <PyObject*>self
        return 0


cdef class ConditionalBlock(ControlOperator):
    """Beyond Paddle's, it takes an `else_block`."""

    cdef vector[TensorPointer] conditions
    cdef bint is_scalar
    cdef Block taken, otherwise

    @property
    def data_slots(self):
        return ("Cond",) if self.is_scalar else ("Input",)

    def prepare(self):
        self.is_scalar = self.attr("is_scalar_condition", False)

    cdef int connect(self) except -1:
        if self.is_scalar or self.has_input("Input"):
            self.conditions = self.arguments(self.data_slots[0])
        self.taken, self.otherwise = self.block(), self.block("else_block") if "else_block" in self.attrs else None
        return 0

    cdef bint holds(self) except -1 nogil:
        if self.is_scalar:
            return single(self.conditions[0], "Cond") != 0
        # Fluid's IfElse: the branch runs if split_lod_tensor sent it any rows.
        for tensor in self.conditions:
            if tensor.kind != kTensor:
                fail("a variable of input Input has no value")
            if not tensor.size:
                return False
        return True

    cdef int execute(self) except -1 nogil:
        if self.holds():
            return self.taken.execute()
        return 0 if self.otherwise is None else self.otherwise.execute()


cdef class Assign(DynamicOperator):
    """A branch that did not run leaves its results unset, and Paddle lets them be assigned."""

    cdef Tensor* x
    cdef Tensor* y

    any_kind_slots = anywhere_slots = strided_slots = ("X",)
    _infers_from_any = True

    def _infer(self):
        self._declare_as("Out", next(iter(self._types("X")), None))

    cdef int connect(self) except -1:
        self.x, self.y = self.optional_argument("X"), self.result("Out")
        return 0

    cdef int execute(self) except -1 nogil:
        if self.x is not NULL:
            self.y.share(self.x[0])
        return 0


cdef class Selection(DynamicOperator):
    """A branch that is not chosen may have no value."""

    cdef Tensor* mask
    cdef vector[TensorPointer] sources, targets

    any_kind_slots = anywhere_slots = strided_slots = ("X",)
    _infers_from_any = True

    cdef int connect(self) except -1:
        self.result("Out")
        self.mask, self.sources, self.targets = self.argument("Mask"), self.arguments("X"), self.results("Out")
        return 0

    cdef Index chosen(self, Index branches) except -1 nogil:
        cdef Index index = single(self.mask, "Mask")
        return index if 0 <= index < branches else fail("Mask is {}, but there are {} branches", index, branches)


cdef class SelectInput(Selection):
    def _infer(self):
        self._declare_as("Out", common_type(self._types("X")))

    cdef int execute(self) except -1 nogil:
        self.targets[0].share(self.sources[self.chosen(self.sources.size())][0])
        return 0


cdef class SelectOutput(Selection):
    pure = False
    _updated = ("Out",)

    def _infer(self):
        for index in range(len(self.output_vars("Out"))):
            self._declare_as("Out", self._type("X"), index)

    cdef int execute(self) except -1 nogil:
        self.targets[self.chosen(self.targets.size())].share(self.sources[0][0])
        return 0


register("feed")(Feed)
register("fetch")(Fetch)
register("while")(While)
register("conditional_block", "conditional_block_infer")(ConditionalBlock)
register("assign", "share_data")(Assign)
register("select_input")(SelectInput)
register("select_output")(SelectOutput)
