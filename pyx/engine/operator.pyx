"""The base of every operator, and the registry. Compiled so that compiled operators can derive from it."""

import numpy as np

from paddle_lite_py.framework import Error
from paddle_lite_py.framework.access import array_in, array_of, lod_of, store
from paddle_lite_py.framework.dtypes import dtype_of
from paddle_lite_py.framework.errors import FAULTS, Unknowable
from paddle_lite_py.framework.limits import within_limits

from paddle_lite_py._native.cell cimport Cell, as_array, load_array, lod_lists, numpy_dtype, tuple_of
from paddle_lite_py._native.typed cimport Size, TensorType, blank_type
from paddle_lite_py._native.values cimport axis_of, kTensor, kUnknownDType, kUnknownRank, kUnset

registry = {}
# By type, the built-in class from which its own is yet to be made. A model uses few of a family's types.
cdef dict _waiting = {}
cdef dict _type_of_class = {}
cdef object _REQUIRED = object()


def class_name(op_type):
    return "".join([part[:1].upper() + part[1:] for part in op_type.split("_")])


def register(*op_types):
    """A class decorator: run operators of these types with this Operator subclass, in place of any other."""
    if not op_types or not all(isinstance(op_type, str) for op_type in op_types):
        raise TypeError('register takes operator type names, as in @register("my_op")')

    def add(cls):
        if not (isinstance(cls, type) and issubclass(cls, Operator)):
            raise TypeError(f"{cls!r} is not a subclass of Operator")
        for op_type in op_types:
            # Each type has a class of its own, since the constructor is not told the type.
            is_own = cls not in _type_of_class and (len(op_types) == 1 or cls.__name__ == class_name(op_type))
            if is_own:
                _type_of_class[cls] = op_type
            if not _is_built_in(cls):
                registry[op_type] = cls if is_own else _class_for(op_type, cls)
            # A family that is imported late must not displace a user's operator.
            elif op_type not in registry and op_type not in _waiting:
                (registry if is_own else _waiting)[op_type] = cls
        return cls

    return add


cdef _class_for(op_type, base):
    named = type(class_name(op_type), (base,), {"__module__": base.__module__, "__doc__": base.__doc__})
    _type_of_class[named] = op_type
    return named


def registered(op_type):
    """The class of a type, or None if no family that has been imported has one."""
    if op_type not in registry and op_type in _waiting:
        registry.setdefault(op_type, _class_for(op_type, _waiting[op_type]))
    return registry.get(op_type)


def registered_types():
    """Of the families that have been imported. From here on, `registry` has them all."""
    for op_type in list(_waiting):
        registered(op_type)
    return sorted(registry)


cdef bint _is_built_in(cls) except -1:
    return cls.__module__.startswith("paddle_lite_py.")


cdef built_in_base(cls):
    """The class of this package that `cls` is or derives from."""
    return next(base for base in cls.__mro__ if _is_built_in(base))


cdef dict _own_computes = {}


cpdef bint has_own_compute(cls) except -1:
    """Whether a user's class computes for itself, so that nothing that its base class says of the results holds."""
    if cls not in _own_computes:
        _own_computes[cls] = not _is_built_in([base for base in cls.__mro__ if "compute" in vars(base)][0])
    return _own_computes[cls]


cpdef Py_ssize_t normalize_axis(axis, Py_ssize_t rank) except -1:
    """`axis` counted from the front. As in Paddle, a 0-d tensor accepts 0 and -1."""
    return axis_of(axis, rank)


cdef array_in_variable(variable):
    array = array_of(variable.get_tensor())
    if array is None:
        raise Error(f"variable {variable.name!r} has no value")
    return array


cdef _array_in_cell(Cell cell):
    if type(cell) is TensorType and not cell.tensor.has_items():
        raise Unknowable
    return as_array(&cell.tensor)


cdef inline _whole(number):
    return number if type(number) is int or type(number) is Size else int(number)


cdef bint _are_typed(dict arguments) except -1:
    cdef TensorType given
    for types in arguments.values():
        for given in types:
            if given.tensor.dtype == kUnknownDType or given.tensor.shape.rank == kUnknownRank:
                return False
    return True


cdef str _described(variable):
    array = array_in(variable)
    return "" if array is None else f" {array.dtype}{list(array.shape)}"


cdef str _described_cell(Cell cell):
    if type(cell) is TensorType:
        return f" {cell!r}"
    if cell.tensor.kind != kTensor:
        return ""
    return f" {numpy_dtype(cell.tensor.dtype)}{list(tuple_of(cell.tensor.shape))}"


cdef _registered_type(cls):
    for base in cls.__mro__:
        if base in _type_of_class:
            return _type_of_class[base]
    return cls.__name__


cdef dict _copy_slots(slots):
    return {slot: [names] if isinstance(names, str) else list(names) for slot, names in slots.items()}


cdef dict _bind(dict slots, scope):
    return {slot: [scope.find_var(name) or scope.var(name) for name in names] for slot, names in slots.items() if names}


cdef int _set_up(Operator operator, dict inputs, dict outputs, attrs, scope) except -1:
    operator.type, operator.scope = _registered_type(type(operator)), scope
    operator.inputs, operator.outputs, operator.attrs = inputs, outputs, dict(attrs)
    operator._blocks = {}
    operator._input_vars, operator._output_vars = _bind(inputs, scope), _bind(outputs, scope)
    operator._scalar_as_vector = operator.attrs.get("scalar_as_vector", False)
    try:
        operator.prepare()
    except FAULTS as error:
        raise operator._failure(error) from error
    return 0


cdef bint _are_lists(slots) except -1:
    return type(slots) is dict and all([type(names) is list for names in slots.values()])


def sharing_slots(cls, desc, scope):
    """An operator for a desc that will not change. A built-in one never changes its slots, so it needs no copies."""
    if not (_is_built_in(cls) and _are_lists(desc.inputs) and _are_lists(desc.outputs)):
        return cls(desc.inputs, desc.outputs, desc.attrs, scope)
    operator = cls.__new__(cls)
    _set_up(operator, desc.inputs, desc.outputs, desc.attrs, scope)
    return operator


cdef class Operator:
    """One step of a program, bound to the variables of a scope.

    A subclass defines `compute`, which reads inputs and sets outputs. It never writes into an input array, and may
    give a view of one as an output. A built-in one also defines `_infer`, its rule for the types of its outputs.
    """

    # The outputs depend only on inputs and attributes, so the operator may be folded, moved or dropped.
    pure = True
    # Input slots of which only shape, dtype and LoD are read.
    shape_only = ()
    # The input slot whose LoD outputs take when `set_output` is given none and the row counts agree.
    lod_from = None
    # Output slots whose old values it reads.
    _updated = ()
    # Whether `_infer` copes with an input whose rank or dtype is unknown, or that is a tensor array.
    _infers_from_any = False

    def __init__(self, inputs, outputs, attrs, scope):
        _set_up(self, _copy_slots(inputs), _copy_slots(outputs), attrs, scope)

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

    cdef _failure(self, error, bint from_cells=False):
        described = []
        for slot, variables in self._input_vars.items():
            for position, variable in enumerate(variables[:8]):
                known = _described_cell(self._arguments[slot][position]) if from_cells else _described(variable)
                described.append(f"{slot}={variable.name}{known}")
        reason = error if isinstance(error, Error) else f"{type(error).__name__}: {error}"
        return Error(f"operator {self.type}({', '.join(described)}): {reason}")

    def _infer(self):
        """Declare the outputs' types from those of the inputs, with `_type`, `_types` and `_declare`.

        Attributes are read as in `compute`. Reading an input whose items are not known raises Unknowable, which leaves
        the remaining outputs unknown, though `ints` and `scalar` give a Size for each number that is not known.
        """
        raise Unknowable

    def _result_types(self, dict arguments):
        """{slot: types} for such arguments. A result of which nothing is known is None."""
        cdef TensorType result
        results = {slot: [blank_type() for _ in variables] for slot, variables in self._output_vars.items()}
        self._arguments, self._results, self._uses_cells = arguments, results, True
        try:
            self._check_slots()
            if not has_own_compute(type(self)) and (self._infers_from_any or _are_typed(arguments)):
                self._infer()
        except Unknowable:
            pass
        except FAULTS as error:
            raise self._failure(error, True) from error
        finally:
            self._uses_cells = False
        for types in results.values():
            for result in types:
                result.name_unknown_sizes()
        return {
            slot: [None if result.tensor.kind == kUnset else result for result in types]
            for slot, types in results.items()
        }

    cdef int _check_slots(self) except -1:
        return 0

    def _type(self, slot):
        if slot not in self._arguments:
            raise Error(f"input {slot} is missing")
        return self._arguments[slot][0]

    def _types(self, slot):
        return self._arguments.get(slot, [])

    def _declare(self, slot, shape, dtype, Py_ssize_t index=0, lod_level=None):
        """Give an output its type, if the operator has it. By default the LoD is as `set_output` would leave it."""
        if index >= len(self._results.get(slot, ())):
            return
        shape = None if shape is None else tuple(shape)
        if lod_level is None:
            source = self._type(self.lod_from) if self.lod_from in self._arguments else None
            lod_level = source.lod_level if source and shape and source.shape and source.shape[0] == shape[0] else 0
        shape = (1,) if self._scalar_as_vector and shape == () else shape
        self._results[slot][index] = TensorType(shape, dtype, lod_level)

    def _declare_as(self, slot, TensorType like, Py_ssize_t index=0):
        """For an output that is of this very type, items and all. None leaves it unknown."""
        if like is not None and index < len(self._results.get(slot, ())):
            self._results[slot][index] = like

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
        if self._uses_cells:
            return _array_in_cell(self._arguments[slot][0])
        return array_in_variable(self._input_vars[slot][0])

    cpdef optional_input(self, str slot):
        return self.input(slot) if slot in self._input_vars else None

    cpdef list input_list(self, str slot):
        if self._uses_cells:
            return [_array_in_cell(cell) for cell in self._arguments.get(slot, ())]
        return [array_in_variable(variable) for variable in self._input_vars.get(slot, ())]

    def lod(self, slot, index=0):
        """The LoD of an input, not to be changed; empty if it has none."""
        if slot not in self._input_vars:
            return []
        if not self._uses_cells:
            return lod_of(self._input_vars[slot][index].get_tensor())
        cdef Cell cell = self._arguments[slot][index]
        if cell.tensor.lod.depth() and not cell.tensor.lod.has_offsets():
            raise Unknowable
        return lod_lists(cell.tensor.lod)

    cdef list _items(self, str slot):
        """The numbers in the tensors of a slot. While inferring, one that is not known is a Size."""
        items = []
        for position, variable in enumerate(self._input_vars[slot]):
            source = self._arguments[slot][position] if self._uses_cells else None
            if type(source) is TensorType and source.value is None:
                if source.items is None:
                    raise Unknowable
                items += source.items
            else:
                items += (array_in_variable(variable) if source is None else _array_in_cell(source)).ravel().tolist()
        return items

    cdef _one_item(self, str slot):
        items = self._items(slot)
        if len(items) != 1:
            raise Error(f"input {slot} must hold one value")
        return items[0]

    cpdef attr(self, str name, default=_REQUIRED):
        """An attribute, from the desc or from the variables that stand for it. Without a default it is required."""
        if name in self.attrs:
            return self.attrs[name]
        if "@" + name in self._input_vars:
            items = self._items("@" + name)
            return items[0] if len(items) == 1 and not isinstance(default, (list, tuple)) else items
        if f"@{name}[]" in self._input_vars:
            return self._items(f"@{name}[]")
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
        return self._one_item(slot) if slot in self._input_vars else self.attr(name, default)

    def ints(self, name, *slots, default=_REQUIRED):
        """Integers: from the first of `slots` that is filled (a tensor or a list of them), else from `name`."""
        for slot in slots:
            if slot in self._input_vars:
                return [_whole(number) for number in self._items(slot)]
        value = self.attr(name, default)
        if type(value) is list or isinstance(value, (tuple, np.ndarray)):
            return [_whole(number) for number in value]
        return [_whole(value)]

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
            self._store(slot, 0, array, lod)

    def set_outputs(self, slot, arrays, lods=None):
        """Set every variable of a slot."""
        variables, arrays = self._output_vars.get(slot, []), list(arrays)
        if variables and len(variables) != len(arrays):
            raise Error(f"output {slot} names {len(variables)} variables for {len(arrays)} results")
        for index in range(len(variables)):
            self._store(slot, index, arrays[index], None if lods is None else lods[index])

    cdef _store(self, str slot, Py_ssize_t index, array, lod):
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
        if self._uses_cells:
            self._fill(self._results[slot][index], array, lod)
        else:
            store(self._output_vars[slot][index], array, lod)

    cdef _fill(self, Cell result, array, lod):
        load_array(&result.tensor, array, lod)

    def __repr__(self):
        return f"<{type(self).__name__} {self.inputs} -> {self.outputs}>"
