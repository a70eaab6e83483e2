"""Every name of Paddle's and Paddle-Lite's that exists here, by module. Private."""

import importlib
from types import ModuleType
from typing import Any

from .. import inference, lite
from ..framework import Error
from . import fluid
from .unavailable import placeholder, refusal

# Clients compare this to choose their calls. Those of Paddle 3.0 are accepted, with those of earlier versions.
_VERSION = "3.0.0"


def _no() -> bool:
    return False


def _get_device() -> str:
    return "cpu"


def _set_device(device: str) -> fluid.CPUPlace:
    if device != "cpu":
        raise Error(refusal(f"paddle.set_device({device!r})"))
    return fluid.CPUPlace()


def _try_import(module_name: str, err_msg: str | None = None) -> ModuleType:
    return importlib.import_module(module_name)


def _public(module: ModuleType) -> dict[str, Any]:
    return {name: getattr(module, name) for name in module.__all__}


def _placeholders(module: str, *names: str) -> dict[str, Any]:
    return {name: placeholder(f"{module}.{name}") for name in names}


_DEVICE = {
    "get_device": _get_device,
    "set_device": _set_device,
    **{f"is_compiled_with_{kind}": _no for kind in ("cuda", "rocm", "xpu", "ipu", "cinn")},
    "is_compiled_with_custom_device": lambda device_type: False,
}

MODULES: dict[str, dict[str, Any]] = {
    "paddle": {
        "__version__": _VERSION,
        "CPUPlace": fluid.CPUPlace,
        # These choose how Python code builds a network, which has no bearing on a predictor.
        **dict.fromkeys(("enable_static", "disable_static", "disable_signal_handler"), lambda: None),
        **_DEVICE,
        **_placeholders("paddle", "Tensor"),
    },
    "paddle.inference": _public(inference),
    "paddle.device": _DEVICE,
    "paddle.device.cuda": {"device_count": lambda: 0},
    "paddle.distributed": {"get_rank": lambda: 0, "get_world_size": lambda: 1},
    "paddle.utils": {"try_import": _try_import},
    "paddle.fluid": {"CPUPlace": fluid.CPUPlace, "Executor": fluid.Executor, "is_compiled_with_cuda": _no},
    "paddle.fluid.core": {
        "AnalysisConfig": inference.Config,
        "create_paddle_predictor": fluid.AnalysisPredictor,
        "PaddleBuf": fluid.PaddleBuf,
        "PaddleDType": fluid.PaddleDType,
        "PaddleTensor": fluid.PaddleTensor,
        "is_compiled_with_cuda": _no,
    },
    # paddleocr 2 imports its training code along with the rest.
    "paddle.io": _placeholders(
        "paddle.io", "BatchSampler", "DataLoader", "Dataset", "DistributedBatchSampler", "Sampler"
    ),
    "paddle.nn": {},
    "paddle.nn.functional": {},
    "paddle.vision": {},
    "paddle.vision.transforms": _placeholders("paddle.vision.transforms", "ColorJitter", "Compose"),
    "paddlelite": {},
    "paddlelite.lite": _public(lite),
}
