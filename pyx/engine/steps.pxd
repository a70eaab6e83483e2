from libcpp.vector cimport vector

from paddle_lite_py._native.cell cimport Cells
from paddle_lite_py._native.compiled cimport CompiledOperator
from paddle_lite_py._native.context cimport Context
from paddle_lite_py._native.values cimport Tensor, TensorPointer


# Between a variable's cell and the tensor that a step's operators see.
cdef struct Port:
    Tensor* cell
    Tensor* own
    # Whether the step reads the items on the host; without room between them; to make a plan; and last of all.
    bint reads_items, needs_dense, read_by_plan, last


cdef class Step:
    cdef Context context
    # Cells, less those of constants. Of the `writes`, it always replaces the `kills`.
    cdef list reads, writes, kills
    cdef vector[TensorPointer] finished
    # For work that is the same in every turn of a loop: how often the loop has begun, and when this last ran.
    cdef const long* loop_entries
    cdef long last_entry

    cdef int run(self) except -1 nogil
    cdef int trim(self, set live) except -1
    cdef int record(self, list operators, double started) except -1 with gil


cdef class ScopeStep(Step):
    cdef readonly object runner

    cdef int _run_with_gil(self) except -1 with gil


cdef int attach_or_blame(CompiledOperator operator, dict arguments, dict results, Context context) except -1
cdef list variables_in(dict slots)
cdef list changing_cells(Cells cells, variables)
cdef int call_in_scope(Context context, action, list given, list taken, list touched) except -1
