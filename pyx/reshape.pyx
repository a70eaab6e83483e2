"""Operators that give their input another shape, or just its shape. None moves data."""

import math

import numpy as np

from paddle_lite_py._native.operator import register
from paddle_lite_py.framework import Error, LoDTensor

from paddle_lite_py._native.kernels cimport Index
from paddle_lite_py._native.operator cimport Operator, normalize_axis
from paddle_lite_py._native.planned cimport PlannedOperator, Value, product


cdef class Reshaping(PlannedOperator):
    cdef tuple last_input, last_result

    float_only = False

    cdef tuple new_shape(self, tuple shape):
        return shape

    cdef int plan(self) except -1:
        cdef Value x = self.argument("X")
        # In a loop that grows one tensor, most shapes stay as they were.
        if x.shape != self.last_input or len(self._input_vars) > 1:
            self.last_input, self.last_result = x.shape, self.new_shape(x.shape)
        self.alias("Out", x, self.last_result)
        return 0

    def compute(self):
        x = self.input("X")
        self.set_output("Out", x.reshape(self.new_shape(x.shape)))


cdef class Reshape2(Reshaping):
    cdef tuple new_shape(self, tuple shape):
        wanted = self.ints("shape", "ShapeTensor", "Shape")
        cdef Index size = product(shape), axis
        dims = list(wanted)
        for axis in range(len(dims)):
            # A 0 copies the input's dim, unless the tensor is empty and it is the only way to say so.
            if (
                dims[axis] == 0
                and axis < len(shape)
                and (size or 0 in [shape[i] for i, d in enumerate(wanted[: len(shape)]) if d == 0] or -1 in wanted)
            ):
                dims[axis] = shape[axis]
        known = math.prod([dim for dim in dims if dim != -1])
        if dims.count(-1) == 1 and known > 0 and size % known == 0:
            dims[dims.index(-1)] = size // known
        elif dims.count(-1) == 1 and known == size == 0:
            dims[dims.index(-1)] = math.prod([dim for dim in shape if dim]) // math.prod(
                [dim for dim in dims if dim > 0]
            )
        if min(dims, default=0) < 0 or math.prod(dims) != size:
            raise Error(f"a tensor of shape {list(shape)} cannot take shape {wanted}")
        return tuple(dims)


cdef class Squeeze2(Reshaping):
    cdef tuple new_shape(self, tuple shape):
        axes = {normalize_axis(axis, len(shape)) for axis in self.ints("axes", default=[])} or range(len(shape))
        return tuple([dim for axis, dim in enumerate(shape) if dim != 1 or axis not in axes])


cdef class Unsqueeze2(Reshaping):
    cdef tuple new_shape(self, tuple shape):
        dims = list(shape)
        for axis in self.ints("axes", "AxesTensorList", "AxesTensor", default=[]):
            dims.insert(normalize_axis(axis, len(dims) + 1), 1)
        return tuple(dims)


cdef class Flatten2(Reshaping):
    cdef tuple new_shape(self, tuple shape):
        axis = self.attr("axis", 1)
        if not 0 <= axis <= len(shape):
            raise Error(f"axis {axis} is out of range for a tensor of rank {len(shape)}")
        return product(shape, 0, axis), product(shape, axis)


cdef class FlattenContiguousRange(Reshaping):
    cdef tuple new_shape(self, tuple shape):
        cdef Index start = normalize_axis(self.attr("start_axis", 1), len(shape))
        cdef Index stop = normalize_axis(self.attr("stop_axis", 1), len(shape)) + 1
        if start >= stop:
            raise Error(f"start_axis {start} is after stop_axis {stop - 1}")
        return (*shape[:start], product(shape, start, stop), *shape[stop:])


cdef class Assign(Reshaping):
    def compute(self):
        source = self.input_vars("X")[0]._value if self.has_input("X") else None
        if isinstance(source, list):
            self.output_vars("Out")[0]._value = [LoDTensor(tensor._array, tensor._lod) for tensor in source]
        # A branch that did not run leaves its results unset, and Paddle lets them be assigned.
        elif source is not None and source._array is not None:
            self.set_output("Out", source._array)


def dropout_factor(attrs):
    """What dropout multiplies by in inference, where it drops nothing."""
    upscaled = attrs.get("dropout_implementation", "downgrade_in_infer") == "upscale_in_train"
    return 1.0 if upscaled else 1.0 - attrs.get("dropout_prob", 0.5)


cdef class Dropout(Operator):
    lod_from = "X"

    def prepare(self):
        self.choice("dropout_implementation", "downgrade_in_infer", ("downgrade_in_infer", "upscale_in_train"))

    def compute(self):
        x = self.input("X")
        factor = dropout_factor({**self.attrs, "dropout_prob": self.attr("dropout_prob", 0.5)})
        self.set_output("Out", x if factor == 1 else x * x.dtype.type(factor))


cdef class Shape(Operator):
    shape_only = ("Input",)

    def compute(self):
        held = self.input_vars("Input")[0]._value
        dims = [len(held)] if isinstance(held, list) else self.input("Input").shape
        # Set by the layout pass when the input has been transposed.
        axes = self.attr("axes", None)
        self.set_output(
            "Out", np.array([dims[axis] for axis in axes] if axes else dims, self.dtype_attr("dtype", np.int32))
        )


register("reshape2", "reshape")(Reshape2)
register("squeeze2", "squeeze")(Squeeze2)
register("unsqueeze2", "unsqueeze")(Unsqueeze2)
register("flatten2", "flatten")(Flatten2)
register("flatten_contiguous_range")(FlattenContiguousRange)
register("assign", "share_data")(Assign)
register("dropout")(Dropout)
register("shape")(Shape)
