"""The way that a segment hands its work to another device."""


cdef class Offload:
    cdef bint plan(self, Layout* layout) except -1 nogil:
        """Once the operators have planned. Whether it takes this plan's runs, and has seen to the layout."""
        return False

    cdef int execute(self) except -1 nogil:
        """Leave each result that escapes in the buffer of its root."""
        return 0
