"""`paddle.inference`'s predictor, for callers that have `paddle.Tensor`. Private."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from .. import inference
from .tensor import Tensor


class Predictor(inference.Predictor):
    def run(self, inputs: Sequence[Any] | None = None) -> Any:
        """Given tensors, return tensors, as Paddle does. Given arrays, return arrays."""
        if inputs is None:
            return super().run()
        inputs = list(inputs)
        results = self._predictor.run(inputs)
        if any(isinstance(value, Tensor) for value in inputs):
            return [Tensor(result) for result in results]
        return results


class PredictorPool(inference.PredictorPool):
    _member = Predictor


def create_predictor(config: inference.Config) -> Predictor:
    return Predictor(config)
