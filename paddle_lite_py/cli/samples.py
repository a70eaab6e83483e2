"""Sample inputs for a model: from files, or made up to a shape."""

import re
from collections.abc import Iterable
from pathlib import Path

import click
import numpy as np

from ..framework import Error, LoDTensor, ProgramDesc, VarDesc
from ..framework.limits import MAX_RANK, within_limits
from ..runtime.feeds import declared_inputs
from .arrays import read_tensors

# Those of an int64.
_MOST_DIGITS = 19

shape_option = click.option(
    "--shape",
    "shapes",
    multiple=True,
    metavar="[NAME=]1x3x640x640",
    help="The shape of made-up inputs; 1,3,640,640 works too. Separate those of several inputs with commas.",
)
inputs_option = click.option("--inputs", type=click.Path(path_type=Path), help="An .npz or .npy of real inputs.")
precision_option = click.option(
    "--precision", type=click.Choice(["normal", "low"]), default="normal", show_default=True
)


def sample_feeds(program: ProgramDesc, shapes: tuple[str, ...], inputs: Path | None) -> list[dict[str, LoDTensor]]:
    """One set of feeds for the file, and one for each `--shape`."""
    sets = [_made_up(program, [text]) for text in shapes or ([] if inputs else [""])]
    if inputs:
        content = read_tensors(inputs)
        sets.insert(0, dict.fromkeys(program.input_names[:1], content) if isinstance(content, LoDTensor) else content)
    return sets


def describe(feeds: dict[str, LoDTensor]) -> str:
    return ",".join("x".join(map(str, tensor.shape())) for tensor in feeds.values())


def one_sample(program: ProgramDesc, shapes: tuple[str, ...]) -> dict[str, LoDTensor]:
    """Repeated --shape options name more inputs of the one set."""
    return _made_up(program, shapes)


def sample_shapes(program: ProgramDesc, texts: Iterable[str]) -> dict[str, tuple[int, ...]]:
    """A shape for each input."""
    given = _shapes_by_name(program, texts)
    try:
        return {var.name: _checked_shape(var, given.get(var.name)) for var in declared_inputs(program)}
    except Error as error:
        raise Error(f"the inputs cannot be made up: {error}") from None


def _shapes_by_name(program: ProgramDesc, texts: Iterable[str]) -> dict[str, tuple[int, ...]]:
    names = program.input_names
    given: dict[str, tuple[int, ...]] = {}
    position = 0
    for text in filter(None, texts):
        # The input whose sizes are being listed with commas.
        listing = None
        for part in text.split(","):
            name, _, dims = part.rpartition("=")
            sizes = _sizes(dims)
            if listing and not name and len(sizes) == 1 and _takes_more(program, listing, given):
                given[listing] += sizes
                continue
            name = name if name in names else name.strip()
            name = name or (names[position] if position < len(names) else f"number {position + 1}")
            if name not in names:
                raise Error(f"the model has no input {name!r}; its inputs are {names}")
            given[name] = sizes
            listing = name if len(sizes) == 1 else None
            position += 1
    return given


def _takes_more(program: ProgramDesc, name: str, given: dict[str, tuple[int, ...]]) -> bool:
    """A comma separates both sizes and inputs, so the declared rank tells where one input's sizes end."""
    declared = getattr(program.blocks[0].find_var(name), "shape", None) or ()
    return len(given[name]) < len(declared) or given.keys() >= set(program.input_names)


def _sizes(text: str) -> tuple[int, ...]:
    # Brackets come along when a shape is copied from `inspect` or from Python.
    sizes = [size.strip(" []()") for size in re.split("[xX]", text)]
    if not all(size.isdecimal() and len(size) <= _MOST_DIGITS for size in sizes):
        raise Error(f"{text!r} is not a shape such as 1x3x640x640 or 1,3,640,640")
    return tuple(map(int, sizes))


def _made_up(program: ProgramDesc, texts: Iterable[str]) -> dict[str, LoDTensor]:
    shapes = sample_shapes(program, texts)
    try:
        return {var.name: _tensor(var, shapes[var.name]) for var in declared_inputs(program)}
    except (MemoryError, ValueError) as error:
        raise Error(f"the inputs cannot be made up: {error}") from None


def _checked_shape(var: VarDesc, shape: tuple[int, ...] | None) -> tuple[int, ...]:
    if shape is None:
        if var.shape is None or -1 in var.shape[1:]:
            raise Error(f"input {var!r} has no fixed shape; give --shape or --inputs")
        shape = tuple(1 if dim < 0 else dim for dim in var.shape)
    within_limits(shape, var.dtype or np.float32)
    if var.lod_level and (not shape or var.lod_level > MAX_RANK):
        raise Error(f"input {var!r} cannot have {var.lod_level} levels of LoD")
    return shape


def _tensor(var: VarDesc, shape: tuple[int, ...]) -> LoDTensor:
    dtype = var.dtype or np.dtype(np.float32)
    # Whole numbers are usually ids, and 1 is in any table.
    array = (
        np.random.default_rng(0).random(shape, np.float32).astype(dtype) if dtype.kind == "f" else np.ones(shape, dtype)
    )
    return LoDTensor(array, [[0, 1]] * (var.lod_level - 1) + [[0, len(array)]] if var.lod_level else [])
