"""What the segments of one executor share on a device."""

from __future__ import annotations

import os
import warnings

from .._native.accelerator import Accelerator
from .._native.device_plan import DevicePlan
from .._native.operator import Operator
from ..framework import Error, ProgramDesc
from ..runtime.settings import Settings
from .device import open_device
from .programs import TILES, programs_for
from .readers import kernels_between_segments, read_by_kernels
from .weights import Weights

_IMAGE_OPERATORS = frozenset({"buffer_to_image", "image_to_buffer"})
_EAGER = "PADDLE_LITE_PY_OPENCL_EAGER"


def _is_eager(is_gpu: bool) -> bool:
    """Whether every operator that has a kernel runs on the device. By cost, none would on a driver for the CPU."""
    choice = os.environ.get(_EAGER)
    if choice and choice not in ("0", "1"):
        raise Error(f"{_EAGER} is {choice!r}; expected 0 or 1")
    return choice == "1" if choice else not is_gpu


class DeviceContext(Accelerator):
    """Also serves as the context of the operators that stay on the CPU."""

    def open(self, settings: Settings) -> DeviceContext:
        self.device = open_device(settings.device)
        self.programs = programs_for(self.device, settings.precision == "low")
        self.weights = Weights(self.programs, self.constants, self.prepared)
        self._open(self.device, self.programs.half, self.programs.tensor_cores, _is_eager(self.device.is_gpu))
        self._unfinished: list[DevicePlan] = []
        return self

    def offload(self, operators: list[Operator]) -> DevicePlan | None:
        plan = DevicePlan(operators, self)
        if not plan.lowerings:
            return None
        self._unfinished.append(plan)
        return plan

    def finish_binding(self, program: ProgramDesc) -> None:
        """Build every kernel that any shape could need, and send the weights."""
        # Plans refer to their context. In a cycle, the device's memory would wait for Python's collector.
        plans, self._unfinished = self._unfinished, []
        types = {op.type for block in program.blocks for op in block.ops}
        if not plans and types.isdisjoint(_IMAGE_OPERATORS):
            warnings.warn("no operator of this model runs on the OpenCL device; the CPU runs them all", stacklevel=1)
        for name in kernels_between_segments(program) if plans else ():
            self._want(name)
        for name, forms in self.programs.kernels(self._missing).items():
            for built in forms:
                self._install(built.name if name == TILES else name, built, name == TILES)
        names = read_by_kernels(program)
        for plan in plans:
            plan.expect_kernels_after(names)
            for lowering in plan.lowerings:
                lowering.send_constants()
