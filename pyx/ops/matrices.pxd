# Tensors seen as stacks of matrices.

from paddle_lite_py._native.kernels cimport Index, kMaxRank
from paddle_lite_py._native.transformer cimport Matrices
from paddle_lite_py._native.values cimport Dims, Tensor, broadcast, fail


cdef struct View:
    Dims dims, strides


# As Matrices, without the address, so that Python can read it.
cdef struct MatrixStrides:
    Index batch[9]
    Index row, column


cdef inline View view_of(Tensor* tensor) noexcept nogil:
    """Its strides mean nothing while sizes are unknown."""
    cdef View view
    view.dims, view.strides = tensor.shape, tensor.strides() if tensor.shape.all_known() else tensor.shape
    return view


cdef inline int permute(View* view, Dims axes) except -1 nogil:
    """With no axes it stays as it is. An axis of size 1 may be left out."""
    cdef View old = view[0]
    cdef Index axis, kept = 0
    if axes.rank == 0:
        return 0
    for axis in range(old.dims.rank):
        kept += axes.count(axis)
        if axes.count(axis) > 1 or (axes.count(axis) == 0 and old.dims[axis] != 1):
            fail("axes {} do not permute a tensor of shape {}", axes, old.dims)
    if kept != axes.rank:
        fail("axes {} do not permute a tensor of shape {}", axes, old.dims)
    view.dims.rank = view.strides.rank = axes.rank
    for axis in range(axes.rank):
        view.dims[axis], view.strides[axis] = old.dims[axes[axis]], old.strides[axes[axis]]
    return 0


cdef inline void insert_axis(View* view, Index position) noexcept nogil:
    view.dims.insert(position, 1)
    view.strides.insert(position, 1)


cdef inline MatrixStrides strides_of(View view, Index batch_rank) noexcept nogil:
    """It repeats along the batch axes that it lacks, or has one position of. A lone column counts as dense."""
    cdef MatrixStrides result
    cdef Index axis, own
    for axis in range(kMaxRank):
        own = axis - batch_rank + view.dims.rank - 2
        result.batch[axis] = 0
        if axis < batch_rank and own >= 0 and view.dims[own] != 1:
            result.batch[axis] = view.strides[own]
    result.row, result.column = view.strides[-2], 1
    if view.dims[-1] != 1:
        result.column = view.strides[-1]
    return result


cdef inline MatrixStrides broadcast_strides(View view, Index batch_rank) noexcept nogil:
    """As `strides_of`, but it repeats along rows and columns too."""
    while view.dims.rank < 2:
        insert_axis(&view, 0)
    cdef MatrixStrides result = strides_of(view, batch_rank)
    result.row *= view.dims[-2] != 1
    result.column *= view.dims[-1] != 1
    return result


cdef inline void set_strides(Matrices* matrices, MatrixStrides strides) noexcept nogil:
    for axis in range(kMaxRank):
        matrices.batch[axis] = strides.batch[axis]
    matrices.row, matrices.column = strides.row, strides.column


cdef inline int broadcast_batch(Dims* batch, View* view) except -1 nogil:
    return broadcast(batch[0], view.dims.part(0, -2), batch[0])
