"""Inputs for timing a model: from files, or made up to a shape."""

from pathlib import Path

import click
import numpy as np

from ..framework import Error, LoDTensor, ProgramDesc, VarDesc
from ..framework.limits import MAX_RANK, within_limits
from .arrays import read_tensors

shape_option = click.option(
    "--shape",
    "shapes",
    multiple=True,
    metavar="[NAME=]1x3x640x640",
    help="The shape of made-up inputs. Separate those of several inputs with commas.",
)
inputs_option = click.option("--inputs", type=click.Path(path_type=Path), help="An .npz or .npy of real inputs.")
precision_option = click.option(
    "--precision", type=click.Choice(["normal", "low"]), default="normal", show_default=True
)


def sample_feeds(program: ProgramDesc, shapes: tuple[str, ...], inputs: Path | None) -> list[dict[str, LoDTensor]]:
    """One set of feeds for the file, and one for each `--shape`."""
    sets = [_made_up(program, text) for text in shapes or ([] if inputs else [""])]
    if inputs:
        content = read_tensors(inputs)
        sets.insert(0, dict.fromkeys(program.input_names[:1], content) if isinstance(content, LoDTensor) else content)
    return sets


def describe(feeds: dict[str, LoDTensor]) -> str:
    return ",".join("x".join(map(str, tensor.shape())) for tensor in feeds.values())


def _made_up(program: ProgramDesc, text: str) -> dict[str, LoDTensor]:
    names, given = program.input_names, {}
    for position, part in enumerate(text.split(",") if text else []):
        name, _, dims = part.rpartition("=")
        name = name or (names[position] if position < len(names) else f"number {position + 1}")
        if name not in names:
            raise Error(f"the model has no input {name!r}; its inputs are {names}")
        if not all(dim.isdecimal() for dim in dims.split("x")):
            raise Error(f"{dims!r} is not a shape such as 1x3x640x640")
        given[name] = tuple(map(int, dims.split("x")))
    try:
        return {name: _tensor(program.blocks[0].find_var(name) or VarDesc(name), given.get(name)) for name in names}
    except (Error, MemoryError, ValueError) as error:
        raise Error(f"the inputs cannot be made up: {error}") from None


def _tensor(var: VarDesc, shape: tuple[int, ...] | None) -> LoDTensor:
    if shape is None:
        if var.shape is None or -1 in var.shape[1:]:
            raise Error(f"input {var!r} has no fixed shape; give --shape or --inputs")
        shape = tuple(1 if dim < 0 else dim for dim in var.shape)
    dtype = var.dtype or np.dtype(np.float32)
    within_limits(shape, dtype)
    if var.lod_level and (not shape or var.lod_level > MAX_RANK):
        raise Error(f"input {var!r} cannot have {var.lod_level} levels of LoD")
    # Whole numbers are usually ids, and 1 is in any table.
    array = (
        np.random.default_rng(0).random(shape, np.float32).astype(dtype) if dtype.kind == "f" else np.ones(shape, dtype)
    )
    return LoDTensor(array, [[0, 1]] * (var.lod_level - 1) + [[0, len(array)]] if var.lod_level else [])
