"""Each number that an operator reads, at each extreme in turn. Random damage would take days to try them all."""

import math
from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from functools import partial

import numpy as np

import paddle_lite_py as pl

from .corpus import Corpus, Model, desc_models

EXTREMES = {
    "i": (0, -1, -100, 2**14, 2**20, 2**31 - 1, -(2**31), 2**40, 2**62, 2**63 - 1, -(2**63)),
    "f": (0.0, -1.0, 1e-30, 1e6, 1e30, math.inf, math.nan),
}
_MODELS_FOR_EACH_NUMBER = 2


def _with_attr(model: Model, block: int, position: int, name: str, at: int | None, extreme: float) -> Model:
    model = model.copy()
    op = model.desc.blocks[block].ops[position]
    op._attr_types.pop(name, None)
    if isinstance(old := op.attrs[name], list):
        op.attrs[name] = [extreme if at in (None, index) else item for index, item in enumerate(old)]
    else:
        op.attrs[name] = extreme
    return model


def _with_value(model: Model, name: str, at: int | None, extreme: float) -> Model:
    model = model.copy()
    tensors = model.feeds if name in model.feeds else model.weights
    array = np.array(tensors[name])
    array.flat[slice(None) if at is None else at] = np.array(extreme).astype(array.dtype)
    tensors[name] = pl.LoDTensor(array, tensors[name].lod())
    return model


def _operands(model: Model) -> Iterator[tuple[Hashable, np.ndarray, Callable[[int | None, float], Model]]]:
    """For each attribute and given input: what it is, its values, and what changes one or all of them."""
    tensors = {**model.weights, **model.feeds}
    for index, block in enumerate(model.desc.blocks):
        for position, op in enumerate(block.ops):
            for name, value in op.attrs.items():
                if isinstance(value, int | float | list) and not name.startswith("op_"):
                    values = np.asarray(value)
                    yield (op.type, name, values.shape), values, partial(_with_attr, model, index, position, name)
            for slot, names in op.inputs.items():
                if names and names[0] in tensors:
                    values = np.asarray(tensors[names[0]])
                    yield (op.type, slot, values.dtype.kind), values, partial(_with_value, model, names[0])


def extreme_models(corpus: Corpus) -> list[Callable[[], Model]]:
    uses: Counter[Hashable] = Counter()
    makers = []
    for model in sorted(desc_models(corpus), key=lambda model: sum(len(block.ops) for block in model.desc.blocks)):
        for operand, values, changed in _operands(model):
            if values.size and uses[operand] < _MODELS_FOR_EACH_NUMBER:
                uses[operand] += 1
                places = (None, 0, values.size - 1) if values.size > 1 else (None,)
                makers += [
                    partial(changed, at, value) for at in places for value in EXTREMES.get(values.dtype.kind, ())
                ]
    return makers
