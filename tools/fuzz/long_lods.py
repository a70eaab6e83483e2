"""Each input with a LoD that runs past its rows. A feed with one is refused, so the input becomes a weight."""

from collections import Counter
from collections.abc import Callable, Hashable
from functools import partial

import numpy as np

import paddle_lite_py as pl

from .corpus import Corpus, Model, desc_models

_ROWS_TOO_MANY = (1, 2**20, 2**40)
_MODELS_FOR_EACH_SLOT = 2


def _with_long_lod(model: Model, name: str, excess: int) -> Model:
    model = model.copy()
    tensor = model.feeds.pop(name) if name in model.feeds else model.weights[name]
    array = np.asarray(tensor)
    *outer, last = tensor.lod() or [[0, len(array) if array.ndim else 1]]
    model.weights[name] = pl.LoDTensor(array, [*outer, [*last[:-1], last[-1] + excess * (len(last) > 1)]])
    block = model.desc.blocks[0]
    block.ops[:] = [op for op in block.ops if op.type != "feed" or op.output_names != [name]]
    for column, op in enumerate(op for op in block.ops if op.type == "feed"):
        op.attrs["col"] = column
    for var in block.vars:
        if var.name == name:
            var.persistable, var.shape = True, array.shape
    return model


def long_lod_models(corpus: Corpus) -> list[Callable[[], Model]]:
    uses: Counter[Hashable] = Counter()
    makers = []
    for model in desc_models(corpus):
        tensors = {**model.weights, **model.feeds}
        for op in model.desc.blocks[0].ops:
            for slot, (name, *_) in ((slot, names) for slot, names in op.inputs.items() if names):
                if name in tensors:
                    use = op.type, slot, len(tensors[name].lod())
                    uses[use] += 1
                    if uses[use] <= _MODELS_FOR_EACH_SLOT:
                        makers += [partial(_with_long_lod, model, name, excess) for excess in _ROWS_TOO_MANY]
    return makers
