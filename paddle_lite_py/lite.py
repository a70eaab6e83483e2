"""Paddle-Lite's `paddlelite.lite` interface, over Predictor."""

from __future__ import annotations

import enum
import math
from collections.abc import Iterable, Sequence
from functools import partialmethod

import numpy as np
from numpy.typing import ArrayLike

from . import inference
from .framework import Error, LoD
from .inference import _hint, _Path, _refusal

__all__ = [
    "CLPrecisionType",
    "CLTuneMode",
    "CxxConfig",
    "CxxPredictor",
    "DataLayoutType",
    "LightPredictor",
    "MobileConfig",
    "Opt",
    "Place",
    "PowerMode",
    "PrecisionType",
    "TargetType",
    "Tensor",
    "create_paddle_predictor",
]


class TargetType(enum.IntEnum):
    Unk, Host, X86, CUDA, ARM, OpenCL, Any, FPGA, NPU, XPU, BM, MLU, RKNPU, APU = range(14)
    HUAWEI_ASCEND_NPU, IMAGINATION_NNA, INTEL_FPGA, Metal, NNAdapter = range(14, 19)


class PrecisionType(enum.IntEnum):
    Unk, FP32, INT8, INT32, Any, FP16, BOOL, INT64, INT16, UINT8, FP64 = range(11)


class DataLayoutType(enum.IntEnum):
    Unk, NCHW, Any, NHWC, ImageDefault, ImageFolder, ImageNW, MetalTexture2DArray, MetalTexture2D = range(9)


class PowerMode(enum.IntEnum):
    LITE_POWER_HIGH, LITE_POWER_LOW, LITE_POWER_FULL, LITE_POWER_NO_BIND = range(4)
    LITE_POWER_RAND_HIGH, LITE_POWER_RAND_LOW = range(4, 6)


class CLTuneMode(enum.IntEnum):
    CL_TUNE_NONE, CL_TUNE_RAPID, CL_TUNE_NORMAL, CL_TUNE_EXHAUSTIVE = range(4)


class CLPrecisionType(enum.IntEnum):
    CL_PRECISION_AUTO, CL_PRECISION_FP32, CL_PRECISION_FP16 = range(3)


_TARGETS = {TargetType.Host, TargetType.X86, TargetType.ARM, TargetType.Any, TargetType.OpenCL}
_NO_CONVERTER = ".nb writer, and needs none: set_model_from_file takes the Paddle model as it is"


class Place:
    """Where kernels may run. `percision` is Paddle-Lite's spelling."""

    def __init__(
        self,
        target: TargetType = TargetType.Unk,
        percision: PrecisionType = PrecisionType.FP32,
        layout: DataLayoutType = DataLayoutType.NCHW,
        device: int = 0,
    ) -> None:
        self._target, self._precision, self._layout, self._device = target, percision, layout, device

    def is_valid(self) -> bool:
        return all((self._target, self._precision, self._layout))


class _Config:
    def __init__(self) -> None:
        self._config = inference.Config()
        self._folder = ""
        self._places: list[Place] = []
        self._power_mode = PowerMode.LITE_POWER_NO_BIND
        self._opencl_precision = CLPrecisionType.CL_PRECISION_AUTO

    def set_model_dir(self, path: _Path) -> None:
        self._config.set_model(path)
        self._folder = self._config._model

    def model_dir(self) -> str:
        return self._folder

    def set_model_buffer(self, program: bytes, program_size: int, params: bytes, params_size: int) -> None:
        self._config.set_model_buffer(program, program_size, params, params_size)

    def is_model_from_memory(self) -> bool:
        return self._config.model_from_memory()

    def set_threads(self, threads: int) -> None:
        self._config.set_cpu_math_library_num_threads(threads)

    def threads(self) -> int:
        return self._config.cpu_math_library_num_threads()

    def set_power_mode(self, mode: PowerMode) -> None:
        """A hint: threads are never bound to cores."""
        self._power_mode = mode

    def power_mode(self) -> PowerMode:
        return self._power_mode

    def set_opencl_precision(self, precision: CLPrecisionType) -> None:
        self._opencl_precision = precision

    set_opencl_binary_path_name = set_opencl_tune = _hint
    set_metal_use_mps = set_metal_use_memory_reuse = set_metal_lib_path = _hint
    set_nnadapter_context_properties = set_nnadapter_model_cache_dir = _hint
    set_nnadapter_device_names = _refusal("NNAdapter devices, only the CPU and OpenCL")

    def _resolved(self) -> inference.Config:
        """Places are in order of preference, so the first one decides the device."""
        config = inference.Config(self._config)
        if self._places and self._places[0]._target == TargetType.OpenCL:
            place, half = self._places[0], self._opencl_precision == CLPrecisionType.CL_PRECISION_FP16
            if self._opencl_precision == CLPrecisionType.CL_PRECISION_AUTO:
                half = place._precision == PrecisionType.FP16
            config.enable_use_gpu(0, place._device, config.Precision.Half if half else config.Precision.Float32)
        elif self._places:
            config.disable_gpu()
        return config


class MobileConfig(_Config):
    """For an .nb model, or any other that `Loader` reads. The current `Runtime` chooses the device."""

    def set_model_from_file(self, path: _Path) -> None:
        self._config.set_model(path)

    def set_model_from_buffer(self, model: bytes) -> None:
        self._config.set_model_buffer(model, len(model), b"", 0)


class CxxConfig(_Config):
    """For a Paddle model: a folder, or a program file and a params file."""

    def set_model_file(self, path: _Path) -> None:
        self._config.set_prog_file(path)

    def model_file(self) -> str:
        return "" if self._config._model == self._folder else self._config._model

    def set_param_file(self, path: _Path) -> None:
        self._config.set_params_file(path)

    def param_file(self) -> str:
        return self._config.params_file()

    def set_valid_places(self, places: Iterable[Place]) -> None:
        places = list(places)
        if places and places[0]._target not in _TARGETS:
            raise Error(f"the first place is {TargetType(places[0]._target).name}; expected Host, X86, ARM or OpenCL")
        self._places = places

    set_passes_internal = add_discarded_pass = _hint


class Tensor:
    """A handle on one input or output. It stays valid across runs."""

    def __init__(self, handle: inference.Tensor) -> None:
        self._handle = handle

    def resize(self, shape: Sequence[int]) -> None:
        """Take this shape. The values stay if their number does, and are zeros otherwise."""
        if any(size < 0 for size in shape):
            raise Error(f"{self._handle.name()!r} cannot take shape {list(shape)}")
        held = self._handle._value
        if held is not None and held.size == math.prod(shape):
            self._handle.share_external_data(held.reshape(shape))
        else:
            self._handle.share_external_data(np.zeros(shape, self._handle._declared_dtype or np.float32))

    def shape(self) -> list[int]:
        return self._handle.shape()

    def from_numpy(self, array: ArrayLike, place: TargetType = TargetType.Host) -> None:
        self._handle.copy_from_cpu(array)

    def numpy(self) -> np.ndarray:
        """The tensor's own memory. A later run leaves an output's earlier array as it was."""
        return self._handle._held()

    def lod(self) -> LoD:
        return self._handle.lod()

    def set_lod(self, lod: Iterable[Iterable[int]]) -> None:
        self._handle.set_lod(lod)

    def target(self) -> TargetType:
        return TargetType.Host

    def precision(self) -> PrecisionType:
        name = self._handle._dtype().name.upper().replace("FLOAT", "FP")
        return PrecisionType.__members__.get(name, PrecisionType.Unk)

    def _values(self, dtype: str) -> list[float]:
        if self.numpy().dtype != dtype:
            raise Error(f"{self._handle.name()!r} is {self.numpy().dtype}, not {dtype}; call numpy()")
        return self.numpy().ravel().tolist()

    def _set_values(self, dtype: str, data: Sequence[float], type: TargetType = TargetType.Host) -> None:
        array = np.array(data, dtype)
        if array.size != math.prod(self.shape()):
            raise Error(f"{self._handle.name()!r} has shape {self.shape()}, but got {array.size} values; call resize")
        self._handle.share_external_data(array.reshape(self.shape()))

    float_data, set_float_data = partialmethod(_values, "float32"), partialmethod(_set_values, "float32")
    int32_data, set_int32_data = partialmethod(_values, "int32"), partialmethod(_set_values, "int32")
    int8_data, set_int8_data = partialmethod(_values, "int8"), partialmethod(_set_values, "int8")
    uint8_data, set_uint8_data = partialmethod(_values, "uint8"), partialmethod(_set_values, "uint8")


class LightPredictor:
    """Set the inputs, call `run`, read the outputs."""

    def __init__(self, config: MobileConfig | CxxConfig) -> None:
        self._predictor = inference.Predictor(config._resolved())

    def get_input_names(self) -> list[str]:
        return self._predictor.get_input_names()

    def get_output_names(self) -> list[str]:
        return self._predictor.get_output_names()

    def get_input_by_name(self, name: str) -> Tensor:
        return Tensor(self._predictor.get_input_handle(name))

    def get_output_by_name(self, name: str) -> Tensor:
        return Tensor(self._predictor.get_output_handle(name))

    def get_input(self, index: int) -> Tensor:
        return self.get_input_by_name(_name_at("input", index, self.get_input_names()))

    def get_output(self, index: int) -> Tensor:
        return self.get_output_by_name(_name_at("output", index, self.get_output_names()))

    def run(self) -> None:
        self._predictor.run()

    def get_version(self) -> str:
        return inference.get_version()


class CxxPredictor(LightPredictor):
    Synchronize = _hint
    save_optimized_model = _refusal(_NO_CONVERTER)
    save_optimized_pb_model = _refusal("writer of optimized models; Program.save writes the original")


class Opt:
    """Paddle-Lite's converter, which is refused."""

    __init__ = _refusal(_NO_CONVERTER)


def _name_at(role: str, index: int, names: list[str]) -> str:
    if not 0 <= index < len(names):
        raise Error(f"the model has no {role} {index}; its {role}s are {names}")
    return names[index]


def create_paddle_predictor(config: MobileConfig | CxxConfig) -> LightPredictor:
    return (CxxPredictor if isinstance(config, CxxConfig) else LightPredictor)(config)
