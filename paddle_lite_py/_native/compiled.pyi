from collections.abc import Iterable, Mapping
from typing import Any, ClassVar

import numpy as np

from .operator import Operator

class CompiledOperator(Operator):
    strided_slots: ClassVar[tuple[str, ...]]
    any_kind_slots: ClassVar[tuple[str, ...]]
    anywhere_slots: ClassVar[tuple[str, ...]]
    device_kernels: ClassVar[tuple[str, ...]]
    flops: float
    method: str
    def compute_general(self) -> None: ...
    def evaluate(
        self, inputs: Mapping[str, list[np.ndarray]], attrs: Mapping[str, Any], outputs: Iterable[str]
    ) -> dict[str, np.ndarray]: ...

class DynamicOperator(CompiledOperator): ...

class ControlOperator(CompiledOperator):
    data_slots: tuple[str, ...]
    repeats: ClassVar[bool]
