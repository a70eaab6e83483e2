cdef class Operator:
    cdef readonly str type
    cdef readonly dict inputs, outputs, attrs
    cdef readonly object scope
    cdef public dict _blocks
    cdef public object _context
    cdef dict _input_vars, _output_vars
    cdef bint _scalar_as_vector
    cdef object __weakref__

    cpdef bint has_input(self, str slot)
    cpdef bint has_output(self, str slot)
    cpdef input(self, str slot)
    cpdef optional_input(self, str slot)
    cpdef list input_list(self, str slot)
    cpdef attr(self, str name, default=*)
    cpdef set_output(self, str slot, array, lod=*)
    cdef _store(self, variable, array, lod)
    cdef _failure(self, error, dict planned=*)


cdef array_of(variable)
cdef store(variable, array, lod)
cpdef Py_ssize_t normalize_axis(Py_ssize_t axis, Py_ssize_t rank) except -1
