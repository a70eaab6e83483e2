"""The base of every operator, and the registry. Compiled so that compiled operators can derive from it."""

import numpy as np

from paddle_lite_py.framework import Error, LoDTensor
from paddle_lite_py.framework.dtypes import dtype_of
from paddle_lite_py.framework.errors import FAULTS
from paddle_lite_py.framework.limits import within_limits

registry = {}
cdef dict _type_of_class = {}
cdef object _REQUIRED = object()


def class_name(op_type):
    return "".join(part[:1].upper() + part[1:] for part in op_type.split("_"))


def register(*op_types):
    """A class decorator: run operators of these types with this Operator subclass, in place of any other."""
    if not op_types or not all(isinstance(op_type, str) for op_type in op_types):
        raise TypeError('register takes operator type names, as in @register("my_op")')

    def add(cls):
        if not (isinstance(cls, type) and issubclass(cls, Operator)):
            raise TypeError(f"{cls!r} is not a subclass of Operator")
        for op_type in op_types:
            name = class_name(op_type)
            # Each type has a class of its own, since the constructor is not told the type.
            if cls not in _type_of_class and (cls.__name__ == name or len(op_types) == 1):
                named = cls
            else:
                named = type(name, (cls,), {"__module__": cls.__module__, "__doc__": cls.__doc__})
            # A family that is imported late must not displace a user's operator.
            if op_type not in registry or not cls.__module__.startswith("paddle_lite_py."):
                registry[op_type] = named
            _type_of_class[named] = op_type
        return cls

    return add


cpdef Py_ssize_t normalize_axis(Py_ssize_t axis, Py_ssize_t rank) except -1:
    """`axis` counted from the front. As in Paddle, a 0-d tensor accepts 0 and -1."""
    cdef Py_ssize_t span = max(rank, 1)
    if not -span <= axis < span:
        raise Error(f"axis {axis} is out of range for a tensor of rank {rank}")
    return axis + span if axis < 0 else axis


cdef array_of(variable):
    array = variable.get_tensor()._array
    if array is None:
        raise Error(f"variable {variable.name!r} has no value")
    return array


cdef store(variable, array, lod):
    tensor = variable._value
    if type(tensor) is not LoDTensor:
        tensor = variable._value = LoDTensor()
    tensor._array = array
    tensor._lod = lod


cdef dict _copy_slots(slots):
    return {slot: [names] if isinstance(names, str) else list(names) for slot, names in slots.items()}


cdef dict _bind(dict slots, scope):
    return {slot: [scope.find_var(name) or scope.var(name) for name in names] for slot, names in slots.items() if names}


cdef class Operator:
    """One step of a program, bound to the variables of a scope.

    A subclass defines `compute`, which reads inputs and sets outputs. It never writes into an input array, and may
    give a view of one as an output.
    """

    # The outputs depend only on inputs and attributes, so the operator may be folded, moved or dropped.
    pure = True
    # Input slots of which only shape, dtype and LoD are read.
    shape_only = ()
    # The input slot whose LoD outputs take when `set_output` is given none and the row counts agree.
    lod_from = None

    def __init__(self, inputs, outputs, attrs, scope):
        cls = type(self)
        self.type = next((_type_of_class[base] for base in cls.__mro__ if base in _type_of_class), cls.__name__)
        self.inputs = _copy_slots(inputs)
        self.outputs = _copy_slots(outputs)
        self.attrs = dict(attrs)
        self.scope = scope
        self._blocks = {}
        self._input_vars = _bind(self.inputs, scope)
        self._output_vars = _bind(self.outputs, scope)
        self._scalar_as_vector = self.attrs.get("scalar_as_vector", False)
        try:
            self.prepare()
        except FAULTS as error:
            raise self._failure(error) from error

    def prepare(self):
        """Read and check attributes, once. Inputs may have no values yet."""

    def compute(self):
        raise NotImplementedError(f"{type(self).__name__} does not define compute")

    def run(self):
        """Read the inputs from the scope and write the outputs to it."""
        try:
            # Paddle gives inf and NaN in silence.
            with np.errstate(all="ignore"):
                self.compute()
        except FAULTS as error:
            raise self._failure(error) from error

    cdef _failure(self, error, dict planned=None):
        """`planned` gives (dtype, shape) for variables whose values are not in the scope."""
        described = []
        for slot, variables in self._input_vars.items():
            for variable in variables[:8]:
                array = getattr(variable._value, "_array", None)
                dtype, shape = (planned or {}).get(variable) or (
                    getattr(array, "dtype", None),
                    getattr(array, "shape", None),
                )
                described.append(f"{slot}={variable.name}" + ("" if shape is None else f" {dtype}{list(shape)}"))
        reason = error if isinstance(error, Error) else f"{type(error).__name__}: {error}"
        return Error(f"operator {self.type}({', '.join(described)}): {reason}")

    cpdef bint has_input(self, str slot):
        return slot in self._input_vars

    cpdef bint has_output(self, str slot):
        return slot in self._output_vars

    def input_vars(self, slot):
        """The Variables of a slot, for values that are not tensors."""
        return self._input_vars.get(slot, [])

    def output_vars(self, slot):
        return self._output_vars.get(slot, [])

    cpdef input(self, str slot):
        if slot not in self._input_vars:
            raise Error(f"input {slot} is missing")
        return array_of(self._input_vars[slot][0])

    cpdef optional_input(self, str slot):
        return self.input(slot) if slot in self._input_vars else None

    cpdef list input_list(self, str slot):
        return [array_of(variable) for variable in self._input_vars.get(slot, ())]

    def lod(self, slot, index=0):
        """The LoD of an input, not to be changed; empty if it has none."""
        return self._input_vars[slot][index].get_tensor()._lod if slot in self._input_vars else []

    cpdef attr(self, str name, default=_REQUIRED):
        """An attribute, from the desc or from the variables that stand for it. Without a default it is required."""
        if name in self.attrs:
            return self.attrs[name]
        if "@" + name in self._input_vars:
            value = self.input("@" + name)
            return (
                value.item() if value.size == 1 and not isinstance(default, (list, tuple)) else value.ravel().tolist()
            )
        if f"@{name}[]" in self._input_vars:
            return [value.item() for value in self.input_list(f"@{name}[]")]
        if default is _REQUIRED:
            raise Error(f"attribute {name} is missing")
        return default

    def choice(self, name, default, allowed):
        """An attribute that must be one of `allowed`."""
        value = self.attr(name, default)
        if value not in allowed:
            raise Error(f"attribute {name} is {value!r}; expected one of {', '.join(map(repr, allowed))}")
        return value

    def scalar(self, name, slot, default=_REQUIRED):
        """One number: from the tensor in `slot` if there is one, else from attribute `name`."""
        return self.input(slot).item() if slot in self._input_vars else self.attr(name, default)

    def ints(self, name, *slots, default=_REQUIRED):
        """Integers: from the first of `slots` that is filled (a tensor or a list of them), else from `name`."""
        for slot in slots:
            if slot in self._input_vars:
                return [int(number) for array in self.input_list(slot) for number in array.ravel().tolist()]
        value = self.attr(name, default)
        if type(value) is list or isinstance(value, (tuple, np.ndarray)):
            return [number if type(number) is int else int(number) for number in value]
        return [int(value)]

    def dtype_attr(self, name="dtype", default=_REQUIRED):
        """A data type attribute. `default`, a NumPy dtype, also stands in for Paddle's -1."""
        code = self.attr(name, _REQUIRED if default is _REQUIRED else -1)
        return np.dtype(default) if code == -1 and default is not _REQUIRED else dtype_of(code)

    def block(self, name="sub_block"):
        """The block that an attribute names: it has a `scope` of its own, below this operator's, and a `run()`."""
        index = self.attr(name)
        if index not in self._blocks:
            raise Error(f"it needs block {index}, so only an Executor can run it")
        return self._blocks[index]

    cpdef set_output(self, str slot, array, lod=None):
        """Set an output, if the operator has that slot."""
        if slot in self._output_vars:
            self._store(self._output_vars[slot][0], array, lod)

    def set_outputs(self, slot, arrays, lods=None):
        """Set every variable of a slot."""
        variables, arrays = self._output_vars.get(slot, []), list(arrays)
        if variables and len(variables) != len(arrays):
            raise Error(f"output {slot} names {len(variables)} variables for {len(arrays)} results")
        for index, variable in enumerate(variables):
            self._store(variable, arrays[index], None if lods is None else lods[index])

    cdef _store(self, variable, array, lod):
        array = np.asarray(array)
        # A broadcast or an empty array can have any shape at no cost. Others are spared the full check.
        if array.ndim > 6 or not 0 < array.size < 1 << 28:
            within_limits(array.shape, array.dtype)
        if self._scalar_as_vector and array.ndim == 0:
            array = array.reshape(1)
        if lod is None:
            lod = self.lod(self.lod_from) if self.lod_from else []
            if lod and (array.ndim == 0 or lod[-1][-1] != len(array)):
                lod = []
        store(variable, array, lod)

    def __repr__(self):
        return f"<{type(self).__name__} {self.inputs} -> {self.outputs}>"
