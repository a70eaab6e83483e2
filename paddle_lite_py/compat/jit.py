"""`paddle.jit.load`: an exported model as a callable. Private."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any

from ..framework import Error, Program
from ..inference import _Path, _program_with_prefix
from ..runtime import Predictor
from .loading import load_program
from .tensor import Tensor
from .unavailable import Partial, placeholder, refusing

Layer: Any = placeholder("paddle.nn.Layer")


class TranslatedLayer(Layer):
    """Call it with tensors or arrays, in the order of export or by input name."""

    _paddle_name = "paddle.jit.TranslatedLayer"
    training = False

    def __new__(cls, *args: object) -> TranslatedLayer:
        """Unlike other layers, this one has instances."""
        return object.__new__(cls)

    def __init__(self, program: Program, prefix: str) -> None:
        self._predictor, self._prefix = Predictor(program), prefix

    def forward(self, /, *inputs: Any, **named: Any) -> Tensor | list[Tensor]:
        """One output comes back alone, and several as a flat list, whatever structure the exported function gave."""
        feeds: Any = inputs
        if named:
            names = self._predictor.input_names
            feeds = dict(zip(names, inputs, strict=False))
            if repeated := [name for name in named if name in feeds]:
                raise Error(f"input {repeated[0]!r} is given by position and by name; the model's inputs are {names}")
            feeds.update(named)
        outputs = [Tensor(array) for array in self._predictor.run(feeds)]
        return outputs[0] if len(outputs) == 1 else outputs

    __call__ = forward

    def eval(self) -> TranslatedLayer:
        return self

    train = refusing("paddle.jit.TranslatedLayer.train")

    def __getattr__(self, name: str) -> Any:
        """Each other method that was exported is a model of its own, PREFIX.METHOD."""
        if name.startswith("_") or not _program_with_prefix(f"{self._prefix}.{name}"):
            return Partial.__getattr__(self, name)
        method = load(f"{self._prefix}.{name}").forward
        setattr(self, name, method)
        return method


def load(path: _Path, *, model_filename: str | None = None, params_filename: str | None = None) -> TranslatedLayer:
    return TranslatedLayer(load_program(path, model_filename, params_filename), os.path.abspath(path))


def unchanged(function: Callable[..., Any] | None = None, *args: object, **kwargs: object) -> Any:
    """`to_static` and `not_to_static`, which toolkits apply to their layers' methods while they are imported."""
    return unchanged if function is None else function
