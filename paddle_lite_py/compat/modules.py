"""Every name of Paddle's and Paddle-Lite's that exists here, by module. Private."""

from types import ModuleType
from typing import Any

import numpy as np

from .. import __version__, inference, lite
from . import environment, fluid, jit, predictor, sequences, static, tensor
from .environment import VERSION, ignore, ignore_within, no
from .unavailable import inert, placeholder

# Toolkits import their training code along with the rest. In these modules and below, every name is a placeholder.
_TRAINING = (
    "paddle.amp",
    "paddle.autograd",
    "paddle.callbacks",
    "paddle.distributed",
    "paddle.fluid.layers",
    "paddle.incubate",
    "paddle.io",
    "paddle.metric",
    "paddle.nn",
    "paddle.optimizer",
    "paddle.profiler",
    "paddle.regularizer",
    "paddle.static.nn",
    "paddle.utils.cpp_extension",
    "paddle.utils.download",
    "paddle.vision",
)
# Toolkits make instances of these modules' classes while they are imported, as in `def __init__(act=nn.ReLU())`.
_INERT = ("paddle.nn", "paddle.regularizer")


def _is_within(name: str, modules: tuple[str, ...]) -> bool:
    return any(name == module or name.startswith(f"{module}.") for module in modules)


def is_for_training(module: str) -> bool:
    return _is_within(module, _TRAINING)


def training_class(name: str) -> type:
    return inert(name) if _is_within(name, _INERT) else placeholder(name)


def _public(module: ModuleType) -> dict[str, Any]:
    return _named(module, *module.__all__)


def _named(module: ModuleType, *names: str) -> dict[str, Any]:
    return {name: getattr(module, name) for name in names}


def _placeholders(module: str, *names: str) -> dict[str, Any]:
    return {name: placeholder(f"{module}.{name}") for name in names}


_COMPILED_WITH = {f"is_compiled_with_{kind}": no for kind in ("cuda", "rocm", "xpu", "ipu", "cinn", "custom_device")}
_DEVICE = {"get_device": lambda: "cpu", "set_device": environment.set_device, **_COMPILED_WITH}
_PLACES = {"CPUPlace": environment.CPUPlace, **_placeholders("paddle", "CUDAPlace")}
_FLAGS = _named(environment, "set_flags", "get_flags")
_TENSOR_METHODS = ("argmax", "cast", "flatten", "reshape", "squeeze", "transpose", "unsqueeze")
_EXECUTION = {
    **_named(static, "CompiledProgram", "Executor", "Program", "Scope"),
    "cpu_places": environment.cpu_places,
    "default_main_program": static.Program,
    "default_startup_program": static.Program,
    "global_scope": static.Scope,
    "program_guard": ignore_within,
    "scope_guard": ignore_within,
}
_JIT = {
    **_named(jit, "load", "TranslatedLayer"),
    **dict.fromkeys(("to_static", "not_to_static"), jit.unchanged),
    **_placeholders("paddle.jit", "save"),
}
_FLUID = {
    **_EXECUTION,
    **_FLAGS,
    **_PLACES,
    **_named(sequences, "DataFeeder", "LoDTensor", "create_lod_tensor"),
    "is_compiled_with_cuda": no,
}
_CORE = {
    **_COMPILED_WITH,
    **_PLACES,
    **_named(fluid, "PaddleBuf", "PaddleDType", "PaddleTensor"),
    "AnalysisConfig": inference.Config,
    "create_paddle_predictor": fluid.AnalysisPredictor,
    "LoDTensor": sequences.LoDTensor,
    "Scope": static.Scope,
}
_COMMIT = f"paddle_lite_py {__version__}"

MODULES: dict[str, dict[str, Any]] = {
    **{name: {} for name in _TRAINING},
    "paddle": {
        "__version__": VERSION,
        "__git_commit__": _COMMIT,
        **_DEVICE,
        **_FLAGS,
        **_PLACES,
        **_named(environment, "enable_static", "disable_static", "in_dynamic_mode"),
        "disable_signal_handler": ignore,
        "no_grad": environment.no_grad,
        "set_grad_enabled": ignore_within,
        **_named(tensor, "Tensor", "to_tensor", "ones", "zeros", "rand", "randn", "seed"),
        **{name: tensor.as_function(getattr(tensor.Tensor, name)) for name in _TENSOR_METHODS},
        **{name: np.dtype(name) for name in tensor.DTYPES},
        "get_default_dtype": lambda: "float32",
        "is_tensor": lambda x: isinstance(x, tensor.Tensor),
        "ParamAttr": inert("paddle.ParamAttr"),
        **_placeholders("paddle", "DataParallel", "Model", "concat", "load", "save", "split"),
    },
    "paddle.inference": _public(inference) | _named(predictor, "Predictor", "PredictorPool", "create_predictor"),
    "paddle.jit": _JIT,
    "paddle.static": {
        **_EXECUTION,
        "load_inference_model": static.load_inference_model,
        "InputSpec": inert("paddle.static.InputSpec"),
        **_placeholders("paddle.static", "data", "save_inference_model"),
    },
    "paddle.version": {
        "full_version": VERSION,
        **dict(zip(("major", "minor", "patch"), VERSION.split("."), strict=True)),
        "rc": "0",
        "commit": _COMMIT,
        # Paddle's CPU builds answer with this string.
        **dict.fromkeys(("cuda", "cudnn"), lambda: "False"),
        "show": environment.show_version,
    },
    "paddle.framework": _named(environment, "use_pir_api", "in_dynamic_mode"),
    "paddle.device": {
        **_DEVICE,
        **dict.fromkeys(("get_all_custom_device_type", "get_available_device"), list),
        "synchronize": ignore,
    },
    "paddle.device.cuda": {"device_count": lambda: 0, "empty_cache": ignore, "synchronize": ignore},
    "paddle.distributed": {"get_rank": lambda: 0, "get_world_size": lambda: 1, "ParallelEnv": environment.ParallelEnv},
    "paddle.nn": {"Layer": jit.Layer},
    "paddle.nn.functional": {"softmax": tensor.softmax},
    "paddle.utils": _named(environment, "run_check", "try_import"),
    "paddle.fluid": _FLUID,
    "paddle.fluid.core": _CORE,
    "paddle.fluid.io": {"load_inference_model": static.load_fluid_model},
    "paddle.fluid.install_check": {"run_check": environment.run_check},
    "paddle.fluid.dygraph": {
        "guard": ignore_within,
        "no_grad": environment.no_grad,
        "to_variable": tensor.to_variable,
        **_named(jit, "Layer", "TranslatedLayer"),
    },
    "paddle.fluid.dygraph.jit": _JIT,
    # Paddle 2.6's name for Fluid.
    "paddle.base": _FLUID,
    "paddle.base.core": _CORE,
    "paddlelite": {},
    "paddlelite.lite": _public(lite),
}
