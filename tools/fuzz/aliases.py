"""Each input of an operator in each of its other slots, in each kind of dtype. Random damage seldom does both."""

import itertools
from collections.abc import Callable
from functools import partial

import numpy as np

import paddle_lite_py as pl

from .corpus import Corpus, Model

_DTYPES = (None, "float64", "int32")
_MODELS_FOR_EACH_TYPE = 3


def _operator(model: Model) -> pl.OpDesc:
    return next(op for op in model.desc.blocks[0].ops if op.type != "feed")


def _aliased(model: Model, name: str, slot: str, dtype: str | None) -> Model:
    model = model.copy()
    op, tensors = _operator(model), model.feeds if name in model.feeds else model.weights
    if slot in op.outputs:
        for fetch in model.desc.blocks[0].ops:
            if fetch.type == "fetch" and fetch.input("X") == op.outputs[slot][:1]:
                fetch.inputs["X"] = [name]
    slots = op.outputs if slot in op.outputs else op.inputs
    slots[slot] = [name, *slots.get(slot, [])[1:]]
    if dtype:
        tensors[name] = pl.LoDTensor(np.asarray(tensors[name]).astype(dtype), tensors[name].lod())
        model.desc.blocks[0].find_var(name).dtype = np.dtype(dtype)
    return model


def aliased_models(corpus: Corpus) -> list[Callable[[], Model]]:
    makers: list[Callable[[], Model]] = []
    for group in corpus.get("operator", {}).values():
        for model in sorted(group, key=lambda model: len(_operator(model).inputs))[-_MODELS_FOR_EACH_TYPE:]:
            op = _operator(model)
            firsts = [names[0] for names in op.inputs.values() if names]
            choices = itertools.product(firsts, [*op.inputs, *op.outputs, "Unread"], _DTYPES)
            makers += [partial(_aliased, model, *choice) for choice in choices]
    return makers
