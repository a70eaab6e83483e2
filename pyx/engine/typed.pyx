"""What is known of a value before a run: its dtype, and a shape whose sizes may be unknown."""

cimport cython
from libcpp.atomic cimport atomic

import numpy as np

from paddle_lite_py.framework.access import array_of, lod_of
from paddle_lite_py.framework.errors import Unknowable

from paddle_lite_py._native.cell cimport as_array, dtype_code, load_array, lod_lists, numpy_dtype
from paddle_lite_py._native.values cimport (
    bounded, kTensor, kTensorArray, kUnknown, kUnknownDType, kUnknownRank, kUnset, known, same,
)

cdef atomic[Index] last_symbol
last_symbol.store(kUnknown)


cdef Index new_symbol() noexcept:
    return last_symbol.fetch_sub(1) - 1


@cython.final
cdef class Size:
    """An unknown size. It equals itself, except for UNKNOWN. Arithmetic gives UNKNOWN, and a question Unknowable."""

    def __cinit__(self):
        self.code = kUnknown

    def __eq__(self, other):
        return type(other) is Size and same(self.code, (<Size>other).code)

    def __hash__(self):
        return hash(self.code)

    def __add__(self, other):
        return self if other == 0 else UNKNOWN

    def __radd__(self, other):
        return self + other

    def __sub__(self, other):
        return self + other

    def __mul__(self, other):
        return self if other == 1 else 0 if other == 0 else UNKNOWN

    def __rmul__(self, other):
        return self * other

    def __floordiv__(self, other):
        return self if other == 1 else UNKNOWN

    def __rsub__(self, other):
        return UNKNOWN

    def __rfloordiv__(self, other):
        return UNKNOWN

    def __neg__(self):
        return UNKNOWN

    def __lt__(self, other):
        raise Unknowable

    def __le__(self, other):
        raise Unknowable

    def __gt__(self, other):
        raise Unknowable

    def __ge__(self, other):
        raise Unknowable

    def __bool__(self):
        raise Unknowable

    def __index__(self):
        raise Unknowable

    def __repr__(self):
        return "-1"


UNKNOWN = Size()


cdef size_object(Index code):
    if known(code):
        return code
    cdef Size size = Size.__new__(Size)
    size.code = code
    return size


cdef Index size_code(size) except? -1:
    if type(size) is Size:
        return (<Size>size).code
    return bounded(max(min(int(size), 1 << 61), -1 << 61))


cdef Dims dims_from(sizes) except *:
    cdef Dims dims
    if sizes is None:
        dims.rank = kUnknownRank
        return dims
    for size in sizes:
        dims.push(size_code(size))
    return dims


cdef TensorType blank_type():
    """For a rule to fill in."""
    return TensorType.__new__(TensorType)


@cython.final
cdef class TensorType(Cell):
    """A shape or dtype of None is unknown. The type of a constant also has its items, as may that of a small tensor."""

    def __init__(self, shape=None, dtype=None, Index lod_level=0):
        self.tensor.describe(dims_from(shape), kUnknownDType if dtype is None else dtype_code(np.dtype(dtype)))
        self.tensor.lod.set_depth(lod_level)
        self.name_unknown_sizes()

    @staticmethod
    def of(tensor, bint with_items=True):
        """The type of a LoDTensor that has data."""
        array = array_of(tensor)
        cdef TensorType result
        if with_items and dtype_code(array.dtype) != kUnknownDType:
            result = blank_type()
            load_array(&result.tensor, array, lod_of(tensor))
        else:
            result = TensorType(array.shape, array.dtype)
            result.tensor.lod.set(lod_of(tensor))
        return result

    @staticmethod
    def of_one_sequence(shape, dtype, Index lod_level):
        """With a LoD, if it has levels, in which all the rows are one sequence."""
        cdef TensorType result = TensorType(shape, dtype)
        if lod_level > 0 and shape:
            result.tensor.lod.set([[0, 1]] * (lod_level - 1) + [[0, shape[0]]])
        return result

    @staticmethod
    def array(TensorType element):
        """The type of a tensor array. `element` is NOTHING if nothing has been written to it."""
        cdef TensorType result = TensorType()
        result.tensor.kind, result.element = kTensorArray, element
        return result

    def transposed(self, axes):
        """Without items or a LoD. The rank must be known."""
        cdef TensorType result = blank_type()
        cdef Dims shape
        cdef Index axis
        if sorted(axes) != list(range(self.tensor.shape.rank)):
            raise ValueError(f"axes {axes} do not permute {self!r}")
        for axis in axes:
            shape.push(self.tensor.shape[axis])
        result.tensor.describe(shape, self.tensor.dtype)
        return result

    cdef void name_unknown_sizes(self) noexcept:
        for axis in range(self.tensor.shape.rank):
            if self.tensor.shape[axis] == kUnknown:
                self.tensor.shape[axis] = new_symbol()

    cdef int set_items(self, items) except -1:
        """For an integer tensor, of which some items may be Sizes."""
        if not any([type(item) is Size for item in items]):
            array = np.array(items, np.int64).astype(self.dtype).reshape(self.shape)
            return load_array(&self.tensor, array, [])
        self.tensor.allocate_bytes(len(items) * sizeof(Index))
        self.tensor.symbolic = True
        for position, item in enumerate(items):
            (<Index*>self.tensor.data)[<Index>position] = size_code(item)
        return 0

    @property
    def is_array(self):
        return self.tensor.kind == kTensorArray

    @property
    def dtype(self):
        return numpy_dtype(self.tensor.dtype)

    @property
    def shape(self):
        """Integers and Sizes."""
        if self._shape is None and self.tensor.shape.rank != kUnknownRank:
            self._shape = tuple([size_object(self.tensor.shape[axis]) for axis in range(self.tensor.shape.rank)])
        return self._shape

    @property
    def dims(self):
        """The shape as a VarDesc has it, with -1 for each unknown size."""
        cdef Dims* shape = &self.tensor.shape
        if shape.rank == kUnknownRank:
            return None
        return tuple([shape[0][axis] if known(shape[0][axis]) else -1 for axis in range(shape.rank)])

    @property
    def rank(self):
        return None if self.tensor.shape.rank == kUnknownRank else self.tensor.shape.rank

    @property
    def size(self):
        return size_object(self.tensor.size)

    @property
    def lod_level(self):
        return self.tensor.lod.depth()

    @property
    def lod(self):
        """The offsets, if they are known."""
        return lod_lists(self.tensor.lod) if self.tensor.lod.has_offsets() or not self.lod_level else None

    @property
    def value(self):
        """The array, if every item is known."""
        return as_array(&self.tensor) if self.tensor.has_items() and self.dtype is not None else None

    @property
    def items(self):
        """A flat list of integers and Sizes, or None if not even its length is known."""
        if not known(self.tensor.size):
            return None
        return [size_object(self.tensor.whole(position)) for position in range(self.tensor.size)]

    def __repr__(self):
        if self.is_array:
            return f"array of {self.element!r}"
        return f"{'?' if self.dtype is None else self.dtype}{'' if self.shape is None else list(self.shape)}"


# The type of a variable that nothing has been written to. It is like an unknown type, except to `common_type`.
NOTHING = TensorType()


def common_type(types):
    """What holds for each of these types. A size on which they differ gets a new symbol."""
    types = [each for each in types if each is not NOTHING]
    if len(types) < 2 or all([each is types[0] for each in types]):
        return types[0] if types else NOTHING
    if all([each.is_array for each in types]):
        return TensorType.array(common_type([each.element for each in types]))
    shapes, dtypes = [each.shape for each in types], {each.dtype for each in types}
    shape = None
    if None not in shapes and len(set(map(len, shapes))) == 1:
        shape = [sizes[0] if len(set(sizes)) == 1 else UNKNOWN for sizes in zip(*shapes)]
    return TensorType(shape, dtypes.pop() if len(dtypes) == 1 else None, max([each.lod_level for each in types]))
