from paddle_lite_py._native.cell cimport Cell


cdef class Operator:
    cdef readonly str type
    cdef readonly dict inputs, outputs, attrs
    cdef readonly object scope
    cdef public dict _blocks
    cdef public object _context
    cdef dict _input_vars, _output_vars
    # By slot, the cells or types that it is attached to. While `_uses_cells`, they stand in for the scope.
    cdef dict _arguments, _results
    cdef bint _uses_cells, _scalar_as_vector
    cdef object __weakref__

    cpdef bint has_input(self, str slot)
    cpdef bint has_output(self, str slot)
    cpdef input(self, str slot)
    cpdef optional_input(self, str slot)
    cpdef list input_list(self, str slot)
    cpdef attr(self, str name, default=*)
    cpdef set_output(self, str slot, array, lod=*)
    cdef int _check_slots(self) except -1
    cdef list _items(self, str slot)
    cdef _one_item(self, str slot)
    cdef _store(self, str slot, Py_ssize_t index, array, lod)
    cdef _fill(self, Cell result, array, lod)
    cdef _failure(self, error, bint from_cells=*)


cdef built_in_base(cls)
cpdef bint has_own_compute(cls) except -1
cdef array_in_variable(variable)
cpdef Py_ssize_t normalize_axis(axis, Py_ssize_t rank) except -1
