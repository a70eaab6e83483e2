"""Expressions, and the ways to make one from nothing or from an operator."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NoReturn, overload

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from .. import ops
from ..framework import BlockDesc, Error, LoDTensor, ProgramDesc, Scope, VarDesc
from ..framework.access import lod_of
from ..framework.dtypes import code_of
from ..runtime.feeds import checked_feed
from .arguments import as_dtype, integers
from .graph import Constant, Fragment, Input, Operation, Port, inputs_of, value_of
from .indexing import index_steps
from .lanes import in_blocks
from .outlines import Outline, outline_of
from .promotion import Term, check_fits, common_dtype, grows

Axes = int | Sequence[int] | None


def _binary(op_type: str, reflected: bool = False) -> Callable[[Expr, Operand], Expr]:
    def method(self: Expr, other: Operand) -> Expr:
        return binary(op_type, other, self) if reflected else binary(op_type, self, other)

    return method


def _reduction(op_type: str) -> Callable[..., Expr]:
    def method(self: Expr, axis: Axes = None, keepdims: bool = False) -> Expr:
        """Over one axis, several, or all."""
        axes = [0] if axis is None else integers("axis", axis)
        result = op(op_type, {"X": self}, dim=axes, keep_dim=keepdims, reduce_all=axis is None)
        return result if keepdims else result._labelled(None)

    return method


class Expr:
    """A tensor that is computed when it is read. `input`, `const`, operators and layers make them."""

    # Makes `array + expression` come here, and `for item in expression` an error.
    __array_ufunc__ = __iter__ = None

    def __init__(self, port: Port, layout: str | None = None, source: Input | None = None) -> None:
        # Within a graph an NC4HW4 tensor is held as NCHW. It is packed where it enters or leaves.
        self._port, self._layout, self._source = port, layout, source

    @property
    def layout(self) -> str:
        return self._layout or "NCHW"

    @property
    def shape(self) -> tuple[int, ...]:
        """-1 stands for a size that depends on an input that has not been written."""
        outline = outline_of(self._port, as_written=True)
        if outline.shape is not None and -1 not in outline.shape:
            return outline.shape
        return tuple(value_of(self._port).shape()) if self._is_readable() else self._known(outline.shape, outline)

    @property
    def dtype(self) -> np.dtype:
        outline = outline_of(self._port, as_written=True)
        if outline.dtype is None and self._is_readable():
            return np.asarray(value_of(self._port)).dtype
        return self._known(outline.dtype, outline)

    @property
    def name(self) -> str | None:
        return self._named_port.node.names.get(self._named_port.position)

    def named(self, name: str) -> Expr:
        """Give it the name that its variable gets in a built program, and return it."""
        if not isinstance(name, str) or name in ("", "feed", "fetch"):
            raise Error(f"{name!r} cannot be the name of a variable")
        self._named_port.node.names[self._named_port.position] = name
        return self

    def once(self) -> Expr:
        """Put it, and what it depends on, in the init net of a built program. Returns it."""
        if inputs_of([self._port.node]):
            raise Error("an expression that depends on an input cannot run just once")
        self._port.node.once = True
        return self

    def write(self, value: ArrayLike | LoDTensor) -> None:
        """Set an input to a copy of `value`. What depends on it is computed again when next read."""
        if self._source is None:
            raise Error("only an input can be written")
        tensor = checked_feed(replace(self._source.declared, name=self.name or "input"), value)
        tensor.set(tensor)
        self._source.write(tensor)

    def read(self) -> np.ndarray:
        """The value, as an array of the caller's own. Under NC4HW4 it is packed: [N, ceil(C / 4), H, W, 4]."""
        return np.asarray(self.read_tensor())

    def read_tensor(self) -> LoDTensor:
        """As `read`, with the LoD."""
        tensor = value_of(self._port)
        array = in_blocks(np.asarray(tensor)) if self._layout == "NC4HW4" else tensor
        return LoDTensor(np.array(array, order="C"), lod_of(tensor))

    def astype(self, dtype: DTypeLike) -> Expr:
        source = np.float32 if self._outline.dtype is None else self._outline.dtype
        return op("cast", {"X": self}, in_dtype=code_of(source), out_dtype=code_of(as_dtype(dtype)))

    def argmax(self, axis: int | None = None, keepdims: bool = False) -> Expr:
        """As int64, along one axis or over the flattened tensor."""
        result = op("arg_max", {"X": self}, axis=axis or 0, keepdims=keepdims, flatten=axis is None, dtype=3)
        return result if keepdims else result._labelled(None)

    sum, mean = _reduction("reduce_sum"), _reduction("reduce_mean")
    max, min = _reduction("reduce_max"), _reduction("reduce_min")

    __add__, __radd__ = _binary("elementwise_add"), _binary("elementwise_add", True)
    __sub__, __rsub__ = _binary("elementwise_sub"), _binary("elementwise_sub", True)
    __mul__, __rmul__ = _binary("elementwise_mul"), _binary("elementwise_mul", True)
    __truediv__, __rtruediv__ = _binary("elementwise_div"), _binary("elementwise_div", True)
    __floordiv__, __rfloordiv__ = _binary("elementwise_floordiv"), _binary("elementwise_floordiv", True)
    __mod__, __rmod__ = _binary("elementwise_mod"), _binary("elementwise_mod", True)
    __pow__, __rpow__ = _binary("elementwise_pow"), _binary("elementwise_pow", True)
    __matmul__, __rmatmul__ = _binary("matmul_v2"), _binary("matmul_v2", True)
    __and__ = __rand__ = _binary("bitwise_and")
    __or__ = __ror__ = _binary("bitwise_or")
    __xor__ = __rxor__ = _binary("bitwise_xor")
    __lt__, __le__ = _binary("less_than"), _binary("less_equal")
    __gt__, __ge__ = _binary("greater_than"), _binary("greater_equal")
    __eq__, __ne__ = _binary("equal"), _binary("not_equal")  # type: ignore[assignment]
    __hash__ = object.__hash__

    def __neg__(self) -> Expr:
        return op("scale", {"X": self}, scale=-1.0)

    def __abs__(self) -> Expr:
        return op("abs", {"X": self})

    def __invert__(self) -> Expr:
        return op("bitwise_not", {"X": self})

    def __getitem__(self, key: Any) -> Expr:
        result = self
        for step in index_steps(key, self._outline.shape, lambda: len(self.shape)):
            result = op(step.type, {step.slot: result}, **step.attrs)
            result = result._labelled(None) if step.changes_rank else result
        return result

    def __bool__(self) -> NoReturn:
        raise Error("an expression has no truth value until it is computed; use read(), or where()")

    def __repr__(self) -> str:
        outline = outline_of(self._port, as_written=True)
        described = "?" if outline.shape is None else f"{outline.dtype}{list(outline.shape)}"
        return f"<Expr {f'{self.name}: ' if self.name else ''}{described} {self.layout}>"

    @property
    def _outline(self) -> Outline:
        """What holds whatever is written."""
        return outline_of(self._port, as_written=False)

    @property
    def _named_port(self) -> Port:
        return self._port if self._source is None else Port(self._source)

    def _labelled(self, layout: str | None) -> Expr:
        return Expr(self._port, layout)

    def _is_readable(self) -> bool:
        return all(node.value is not None for node in inputs_of([self._port.node]))

    @staticmethod
    def _known(answer: Any, outline: Outline) -> Any:
        if answer is None:
            raise Error(str(outline.error) if outline.faulty else f"write the inputs first: {outline.error}")
        return answer


Operand = Expr | ArrayLike


def const(
    value: ArrayLike | LoDTensor, dtype: DTypeLike | None = None, *, name: str | None = None, layout: str | None = None
) -> Expr:
    """A copy of `value`, which becomes a weight in a built program. float64 becomes float32 unless `dtype` keeps it."""
    if layout not in (None, "NCHW", "NHWC"):
        raise Error(f"layout is {layout!r}; a constant is 'NCHW' or 'NHWC', and convert() gives it another")
    array = np.asarray(checked_feed(VarDesc(name or "constant"), value))
    usual = np.float32 if array.dtype == np.float64 else array.dtype.newbyteorder("=")
    array = np.array(array, as_dtype(usual if dtype is None else dtype), order="C")
    result = Expr(Port(Constant(LoDTensor(array, lod_of(value) if isinstance(value, LoDTensor) else ()))), layout)
    return result if name is None else result.named(name)


def as_expr(value: Operand) -> Expr:
    return value if isinstance(value, Expr) else const(value)


def alike(operands: Sequence[Operand], floating: bool = False) -> list[Expr]:
    """The operands in one dtype and one order of axes."""
    values = [as_expr(operand) for operand in operands]
    if not values:
        raise Error("there are no operands")
    layouts = {value._layout for value in values} - {None}
    if "NHWC" in layouts and len(layouts) > 1:
        raise Error(f"the operands have layouts {sorted(map(str, layouts))}; convert one")
    terms = [Term(value._outline.dtype, value is not each) for value, each in zip(values, operands, strict=True)]
    if (common := common_dtype(terms, floating)) is not None:
        return [_converted(each, common) for each in operands]
    # Only a run tells the dtype, so a whole number takes it then.
    model = next(value for value in values if value._outline.dtype is None)
    return [
        op("fill_any_like", {"X": model}, value=float(each)) if isinstance(each, int) else value
        for each, value in zip(operands, values, strict=True)
    ]


def _converted(x: Operand, dtype: np.dtype) -> Expr:
    if not isinstance(x, Expr):
        return const(check_fits(np.asarray(x), dtype), dtype)
    source = x._outline.dtype
    return x if source is not None and source == dtype else x.astype(dtype)


def binary(op_type: str, left: Operand, right: Operand) -> Expr:
    x, y = alike([left, right], floating=op_type == "elementwise_div")
    if op_type == "elementwise_floordiv":
        # Paddle's rounds toward zero, and Python's toward minus infinity.
        if np.dtype(x._outline.dtype or "float32").kind == "f":
            return op("floor", {"X": x / y})
        x = x - x % y
    if op_type == "elementwise_div" and grows(x._outline.shape, y._outline.shape):
        # Under oneDNN, Paddle 2.6 swaps the operands of a division if the first is the smaller.
        x = x * op("fill_any_like", {"X": y}, value=1.0)
    result = op(op_type, {"X": x, "Y": y})
    return result._labelled(None) if op_type == "matmul_v2" and result.layout == "NC4HW4" else result


Inputs = Mapping[str, Operand | Sequence[Operand] | None]


@overload
def op(op_type: str, inputs: Inputs | None = ..., outputs: str = ..., /, **attrs: Any) -> Expr: ...
@overload
def op(op_type: str, inputs: Inputs | None, outputs: list[str] | tuple[str, ...], /, **attrs: Any) -> list[Expr]: ...
def op(op_type: str, inputs: Inputs | None = None, outputs: Any = "Out", /, **attrs: Any) -> Expr | list[Expr]:
    """Any registered operator, with Paddle's slot and attribute names.

    An input slot takes an expression or an array, or a list of them. `outputs` is a slot, for one result, or a list of
    slots, for as many; repeat a slot that has several. Results have the layout of the first input that states one.
    """
    slots = {slot: _operands(value) for slot, value in (inputs or {}).items() if value is not None}
    arguments = [value for values in slots.values() for value in values]
    input_names = {slot: [f"{slot.lower()}{at}" for at in range(len(values))] for slot, values in slots.items()}
    wanted = [outputs] if isinstance(outputs, str) else list(outputs)
    names = [f"{slot}.{at}" for at, slot in enumerate(wanted)]
    output_names = {slot: [name for name in names if name.rpartition(".")[0] == slot] for slot in wanted}
    block = BlockDesc()
    desc = block.append_op(op_type, input_names, output_names, **{key: _plain(v) for key, v in attrs.items()})
    # So that an unknown type or a bad attribute is reported on the line that has it.
    ops.create(desc, Scope())
    fragment = Fragment(ProgramDesc([block]), Scope(), desc.input_names, names)
    node = Operation(fragment, [value._port for value in arguments])
    layout = next((value._layout for value in arguments if value._layout), None)
    results = [Expr(Port(node, at), layout) for at in range(len(names))]
    return results[0] if isinstance(outputs, str) else results


def _operands(value: Any) -> list[Expr]:
    several = isinstance(value, list | tuple) and any(isinstance(item, Expr | np.ndarray) for item in value)
    return [as_expr(item) for item in (value if several else [value])]


def _plain(value: Any) -> Any:
    """An attribute as a file would give it."""
    if isinstance(value, Expr):
        raise Error("an attribute cannot be an expression; pass it in an input slot")
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value
