"""The engine's own place for a variable's value, and the way that values pass between there and a scope."""

from cpython.buffer cimport PyBUF_STRIDES, PyBuffer_FillInfo, PyBuffer_Release, PyObject_GetBuffer
from cpython.pythread cimport PyThread_get_thread_ident
from cpython.ref cimport PyObject

import numpy as np

from paddle_lite_py.framework import Error, LoDTensor
from paddle_lite_py.framework.access import array_of, held_by, hold, lod_of, store, tensor_of

from paddle_lite_py._native.kernels cimport Index
from paddle_lite_py._native.values cimport (
    Buffer, kDTypeCount, kObject, kTensor, kTensorArray, kUnknownDType, kUnset, name_of,
)

cdef tuple DTYPES = tuple([np.dtype(name_of(code).decode()) for code in range(kDTypeCount)])
cdef dict CODES = {dtype: code for code, dtype in enumerate(DTYPES)}
cdef object ndarray = np.ndarray
# The one item behind every stand-in: an array that has a shape and no data.
cdef bytes NO_DATA = bytes(16)


cdef int dtype_code(dtype) except -2:
    return CODES.get(dtype, kUnknownDType)


cdef numpy_dtype(int code):
    return None if code == kUnknownDType else DTYPES[code]


cdef tuple tuple_of(const Dims& dims):
    return tuple([(<Dims&>dims)[axis] for axis in range(dims.rank)])


cdef list lod_lists(const Lod& lod):
    return [<vector[Index]>(<Lod&>lod).level(at) for at in range((<Lod&>lod).depth())]


cdef char* address(array) except? NULL:
    cdef Py_buffer view
    PyObject_GetBuffer(array, &view, PyBUF_STRIDES)
    cdef char* data = <char*>view.buf
    PyBuffer_Release(&view)
    return data


cdef class Memory:
    """The base of an array whose items are the engine's. In the arena it has no buffer, and must not be kept."""

    cdef BufferRef buffer
    cdef char* data
    cdef Index length
    cdef bint read_only
    # Its array has come back as an input, so more than one variable may hold that array.
    cdef bint was_loaded

    def __getbuffer__(self, Py_buffer* view, int flags):
        PyBuffer_FillInfo(view, self, self.data, self.length, self.read_only, flags)


def is_unshared(array):
    """Whether the engine made this array, and nothing else can reach its items."""
    if type(array.base) is not Memory:
        return False
    cdef Memory memory = array.base
    return memory.buffer.is_private() and not memory.was_loaded


cdef int borrow(Value* value, owner, char* data, Index length) except -1:
    if not value.buffer.borrow(<PyObject*>owner, data, length):
        raise MemoryError
    value.data = data
    return 0


cdef int load_object(Value* value, held) except -1:
    value.clear()
    value.kind = kObject
    return borrow(value, held, NULL, 0)


cdef int load_array(Value* value, array, lod) except -1:
    cdef Dims shape
    cdef int dtype = dtype_code(array.dtype if array.dtype.isnative else array.dtype.newbyteorder("="))
    if dtype == kUnknownDType:
        return load_object(value, tensor_of(array, lod))
    for size in array.shape:
        shape.push(size)
    value.clear()
    value.describe(shape, dtype)
    value.lod.clear()
    if lod:
        value.lod.set(lod)
    if type(array.base) is Memory:
        (<Memory>array.base).was_loaded = True
    flags = array.flags
    if not (flags.c_contiguous and flags.aligned and array.dtype.isnative):
        array = np.array(array, DTYPES[dtype], order="C")
    return borrow(value, array, address(array), value.size * value.item_size)


cdef int load_held(Value* value, held) except -1:
    """`held` is what a variable holds."""
    cdef Value element
    if type(held) is list and all([isinstance(tensor, LoDTensor) for tensor in held]):
        value.make_array()
        value.resize_array(len(held))
        for position, tensor in enumerate(held):
            load_held(&element, tensor)
            if element.kind != kUnset:
                value.set_element(position, element)
    elif (array := array_of(held)) is not None:
        load_array(value, array, lod_of(held))
    elif held is None or isinstance(held, LoDTensor):
        value.clear()
    else:
        load_object(value, held)
    return 0


cdef as_array(const Value* source):
    """An array of the same memory, or a stand-in if there is none."""
    cdef Value* value = <Value*>source
    if value.has_remote():
        # Python may write into the array, and may keep it for longer than the device is open.
        with nogil:
            value.change_at_home()
    cdef Buffer* buffer = value.buffer.get()
    cdef Dims strides = value.strides()
    shape, dtype = tuple_of(value.shape), DTYPES[value.dtype]
    owner = None if buffer is NULL or buffer.owner is NULL else <object>buffer.owner
    if owner is not None and value.data == buffer.data and owner.shape == shape and owner.dtype == dtype:
        return owner
    if not value.size:
        return np.empty(shape, dtype)
    if value.data is NULL:
        return ndarray(shape, dtype, NO_DATA, strides=(0,) * len(shape))
    if owner is not None:
        return ndarray(shape, dtype, owner, value.data - buffer.data)
    cdef Memory memory = Memory.__new__(Memory)
    memory.buffer, memory.data, memory.length = value.buffer, value.data, value.item_size
    memory.read_only = buffer is not NULL and buffer.read_only
    for axis in range(strides.rank):
        strides[axis] = strides[axis] * value.item_size
        memory.length += (value.shape[axis] - 1) * strides[axis]
    return ndarray(shape, dtype, memory, 0, tuple_of(strides))


cdef as_held(const Value* source):
    """What a variable would hold."""
    cdef Value* value = <Value*>source
    cdef Value dense
    if value is NULL or value.kind == kUnset:
        return None
    if value.kind == kTensorArray:
        return [as_held(value.element(position)) or LoDTensor() for position in range(value.length())]
    if value.kind == kObject:
        return <object>value.buffer.get().owner
    if value.room:
        dense.share(value[0])
        dense.copy_to_own_buffer()
        value = &dense
    return tensor_of(as_array(value), lod_lists(value.lod))


cdef class Cell:
    """Holds a value where code without the GIL can reach it."""

    cdef int load(self) except -1:
        return load_held(&self.tensor, held_by(self.variable))

    cdef int publish(self) except -1:
        """Give the value, if there is one, to the variable."""
        held = as_held(&self.tensor)
        if self.tensor.kind == kTensor:
            store(self.variable, array_of(held), lod_of(held))
        elif held is not None:
            hold(self.variable, held)
        return 0


cdef Cell cell_for(variable):
    cdef Cell cell = Cell.__new__(Cell)
    cell.variable = variable
    return cell


cdef class Cells:
    """A cell for each variable that passes from one step of a program to another, and for each constant."""

    def __init__(self, constant_names=frozenset()):
        self._constant_names, self._by_variable, self._unloaded = constant_names, {}, []

    cdef bint is_constant(self, variable) except -1:
        return variable.name in self._constant_names

    cpdef Cell of(self, variable):
        cdef Cell cell = self._by_variable.get(variable)
        if cell is None:
            cell = self._by_variable[variable] = cell_for(variable)
            cell.constant = self.is_constant(variable)
            if cell.constant:
                self._unloaded.append(cell)
            else:
                self._changing.push_back(&cell.tensor)
        return cell

    cdef bint is_in_use_elsewhere(self) noexcept:
        return self._runs and self._thread != <unsigned long>PyThread_get_thread_ident()

    cdef int begin_run(self) except -1:
        """Constants are read once, as soon as they have values."""
        cdef Cell cell
        if self.is_in_use_elsewhere():
            raise Error("another thread is running this executor; give each thread its own")
        if self._unloaded:
            for cell in self._unloaded:
                cell.load()
            self._unloaded = [cell for cell in self._unloaded if cell.tensor.kind == kUnset]
        self._runs += 1
        self._thread = PyThread_get_thread_ident()
        return 0

    cdef void end_run(self) noexcept:
        """A run may be inside another, when a Python operator runs a block. The outermost leaves nothing behind."""
        self._runs -= 1
        if not self._runs:
            for tensor in self._changing:
                tensor.clear()
