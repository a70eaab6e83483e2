from typing import Any

from .context import Context

FUNCTION_NAMES: list[str]
CELL_KERNELS: tuple[str, ...]

class DeviceWork:
    def __init__(self, op_type: str, outputs: dict[str, list[str]], flops: float, method: str) -> None: ...

class Accelerator(Context):
    cores: int
    flops_per_second: float
    is_eager: bool
    tensor_cores: bool
    forced_tile: int
    forced_splits: int
    @property
    def device_bytes(self) -> int: ...
    @property
    def device_allocations(self) -> int: ...
    @property
    def _missing(self) -> list[str]: ...
    def _open(self, device: Any, half: bool, tensor_cores: bool, is_eager: bool) -> None: ...
    def _want(self, name: str) -> None: ...
    def _install(self, name: str, built: Any, is_tile: bool = False) -> None: ...
