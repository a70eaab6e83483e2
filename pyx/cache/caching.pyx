"""What the cache of prepared models needs from compiled code."""

from cpython.buffer cimport PyBUF_SIMPLE, PyBuffer_Release, PyObject_GetBuffer
from libc.stdint cimport uint8_t, uint64_t


cdef extern from "cache/checksum.h" namespace "pl" nogil:
    cdef cppclass Checksum:
        Checksum(const uint8_t* data, size_t size, bint portable) except +
        uint64_t low, high


cdef extern from *:
    """
    #if defined(__GLIBC__)
    #include <malloc.h>
    static void trim_heap() { malloc_trim(0); }
    #else
    static void trim_heap() {}
    #endif
    """
    void trim_heap() nogil


def checksum(data, bint portable=False):
    """16 bytes, for any contiguous buffer. `portable` gives the same bytes without vector instructions."""
    cdef Py_buffer view
    cdef Checksum* found
    PyObject_GetBuffer(data, &view, PyBUF_SIMPLE)
    try:
        with nogil:
            found = new Checksum(<const uint8_t*>view.buf, view.len, portable)
    finally:
        PyBuffer_Release(&view)
    low, high = found.low, found.high
    del found
    return (<object>low).to_bytes(8, "little") + (<object>high).to_bytes(8, "little")


def release_free_memory():
    """Give the system what has been freed, which the C library would otherwise keep for later."""
    with nogil:
        trim_heap()
