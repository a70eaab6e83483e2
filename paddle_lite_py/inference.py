"""Paddle's `paddle.inference` interface, over Predictor."""

from __future__ import annotations

import copy
import enum
import os
from collections.abc import Callable, Iterable, Sequence
from typing import NoReturn

import numpy as np
from numpy.typing import ArrayLike

from . import __version__, runtime
from .formats import Loader
from .formats.loader import ModelPath
from .framework import Error, LoD, LoDTensor, Program
from .runtime.source import Source

__all__ = [
    "Config",
    "DataType",
    "PlaceType",
    "PrecisionType",
    "Predictor",
    "PredictorPool",
    "Tensor",
    "create_predictor",
    "get_num_bytes_of_data_type",
    "get_version",
]

_Path = str | os.PathLike[str]


class PrecisionType(enum.Enum):
    Float32, Int8, Half, Bfloat16 = range(4)


class DataType(enum.Enum):
    FLOAT32, INT64, INT32, UINT8, INT8, FLOAT16, BOOL, FLOAT64 = range(8)


class PlaceType(enum.Enum):
    UNK, CPU, GPU, XPU = range(-1, 3)


def _hint(self: object, *args: object, **kwargs: object) -> None:
    """A hint to Paddle that cannot change an answer. It is accepted, and does nothing."""


def _never(self: object) -> bool:
    """Whether something that this runtime lacks is in use."""
    return False


def _refusal(what: str) -> Callable[..., NoReturn]:
    def refuse(*args: object, **kwargs: object) -> NoReturn:
        raise Error(f"paddle_lite_py has no {what}")

    return refuse


def _program_with_prefix(prefix: str) -> str | None:
    """The program file that `prefix` and one of Paddle's extensions name."""
    for extension in (".json", ".pdmodel"):
        if os.path.isfile(prefix + extension):
            return prefix + extension
    return None


def _path_of_prefix(prefix: str) -> ModelPath:
    """As in Paddle, a prefix means the files that start with it, even if a folder has the same name."""
    if os.path.exists(prefix):
        return ModelPath(_program_with_prefix(prefix) or prefix)
    return ModelPath(prefix)


class Config:
    """Which model to load, and how to run it.

    The forms are `Config(folder)`, `Config(folder, prefix)` and `Config(program_file, params_file)`.
    Threads, device and precision that are not set here come from the current `Runtime`.
    """

    Precision = PrecisionType
    # Here, since a config that version 0.1.0 pickled lacks it.
    _cache_dir: str | None = None

    def __init__(self, model: _Path | Config = "", params: _Path | None = None) -> None:
        if isinstance(model, Config):
            vars(self).update(vars(model))
            return
        self.set_model(model, params)
        self._optimize = True
        self._threads: int | None = None
        self._device: str | None = None
        self._device_id = 0
        self._gpu_precision: str | None = None
        self._cpu_precision: str | None = None

    def set_model(self, model: _Path, params: _Path | None = None) -> None:
        self._model, self._params = os.fspath(model), os.fspath(params or "")
        self._buffers: tuple[bytes, bytes] | None = None

    def set_prog_file(self, path: _Path) -> None:
        self.set_model(path, self._params)

    def set_params_file(self, path: _Path) -> None:
        self.set_model(self._model, path)

    def set_model_buffer(self, program: bytes, program_size: int, params: bytes, params_size: int) -> None:
        self._buffers = bytes(program[:program_size]), bytes(params[:params_size])

    def _prefix(self) -> str | None:
        """The path prefix, if the model was named by a folder and a prefix, and not by a folder and a params file."""
        if not (self._params and os.path.isdir(self._model)):
            return None
        prefix = os.path.join(self._model, self._params)
        if _program_with_prefix(prefix) or not os.path.exists(self._params):
            return prefix
        return None

    def model_dir(self) -> str:
        return "" if self._params else self._model

    def prog_file(self) -> str:
        if prefix := self._prefix():
            return _program_with_prefix(prefix) or f"{prefix}.json"
        return self._model if self._params else ""

    def params_file(self) -> str:
        if prefix := self._prefix():
            return f"{prefix}.pdiparams"
        return self._params

    def model_from_memory(self) -> bool:
        return self._buffers is not None

    def switch_ir_optim(self, x: bool = True) -> None:
        self._optimize = bool(x)

    def ir_optim(self) -> bool:
        return self._optimize

    def set_optim_cache_dir(self, opt_cache_dir: _Path) -> None:
        """Keep the prepared model in this folder, as `cache_dir` does."""
        self._cache_dir = os.fspath(opt_cache_dir) or None

    def set_cpu_math_library_num_threads(self, threads: int) -> None:
        self._threads = max(threads, 1)

    def cpu_math_library_num_threads(self) -> int:
        return self._threads or runtime.Runtime.current().threads

    def enable_use_gpu(
        self, memory_pool_init_size_mb: int, device_id: int = 0, precision_mode: PrecisionType = PrecisionType.Float32
    ) -> None:
        """Run on the OpenCL device of that number. Memory is taken as it is needed, whatever the pool's size."""
        if precision_mode is PrecisionType.Int8:
            raise Error("the GPU has no Int8 mode; use Float32 or Half")
        self._device, self._device_id = f"opencl:{device_id}", device_id
        self._gpu_precision = "normal" if precision_mode is PrecisionType.Float32 else "low"

    def disable_gpu(self) -> None:
        self._device = "cpu"

    def enable_mkldnn_bfloat16(self) -> None:
        """Allow bfloat16 arithmetic on the CPU, as `precision="low"` does."""
        self._cpu_precision = "low"

    enable_onednn_bfloat16 = enable_mkldnn_bfloat16

    def use_gpu(self) -> bool:
        return (self._device or runtime.Runtime.current().device) != "cpu"

    def gpu_device_id(self) -> int:
        return self._device_id

    def summary(self) -> str:
        rows = {"model": self._model or "in memory", "params": self._params, "ir_optim": self._optimize}
        with self._runtime() as settings:
            rows.update(vars(settings))
        return "\n".join(f"{key}: {value}" for key, value in rows.items() if value not in ("", None))

    def pass_builder(self) -> Config:
        """Paddle's passes do not exist here, so the config itself takes `delete_pass`."""
        return self

    def _runtime(self) -> runtime.Runtime:
        precision = self._gpu_precision if self.use_gpu() else self._cpu_precision
        return runtime.Runtime(self._device, self._threads, precision, cache_dir=self._cache_dir)

    def _source(self) -> Program | ModelPath:
        if self._buffers is not None:
            return Loader().load_bytes(*self._buffers)
        if not self._model:
            raise Error("the config names no model")
        if prefix := self._prefix():
            return _path_of_prefix(prefix)
        return ModelPath(self._model, self._params or None)

    delete_pass = set_optimization_level = enable_new_ir = enable_new_executor = enable_cinn = _hint
    disable_glog_info = enable_profile = switch_ir_debug = enable_memory_optim = _hint
    switch_use_feed_fetch_ops = switch_specify_input_names = _hint
    enable_save_optim_model = use_optimized_model = _hint
    enable_mkldnn = disable_mkldnn = set_mkldnn_cache_capacity = set_mkldnn_op = disable_mkldnn_fc_passes = _hint
    enable_onednn = disable_onednn = set_onednn_cache_capacity = set_onednn_op = disable_onednn_fc_passes = _hint
    disable_onnxruntime = enable_ort_optimization = exp_enable_use_cutlass = _hint
    # A quantised model runs as such without being asked, and low precision already covers all that it can.
    enable_mkldnn_int8 = enable_onednn_int8 = exp_enable_mixed_precision_ops = _hint

    def exp_disable_mixed_precision_ops(self, op_types: Iterable[str]) -> None:
        """Inputs and outputs keep their dtypes in any case. No other operator can be singled out."""
        if others := sorted(set(op_types) - {"feed", "fetch"}):
            raise Error(f"precision is set for the whole model, so {others} cannot be left out; use Float32")

    mkldnn_enabled = onednn_enabled = tensorrt_engine_enabled = onnxruntime_enabled = _never
    lite_engine_enabled = openvino_engine_enabled = use_xpu = _never

    enable_tensorrt_engine = enable_tuned_tensorrt_dynamic_shape = set_trt_dynamic_shape_info = _refusal(
        "TensorRT engine; enable_use_gpu alone runs the model on OpenCL"
    )
    collect_shape_range_info = _refusal("TensorRT engine to collect shapes for")
    enable_onnxruntime = enable_openvino_engine = enable_lite_engine = _refusal("engine but its own")
    enable_xpu = enable_ipu = enable_custom_device = _refusal("devices but the CPU and OpenCL")
    enable_quantizer = _refusal("quantiser; it runs models that PaddleSlim has quantised")
    set_bfloat16_op = _refusal("choice of precision by operator")
    enable_custom_passes = _refusal("custom passes")
    enable_low_precision_io = _refusal("low-precision inputs and outputs; they keep the model's dtypes")


class Tensor:
    """A handle on one input or output. It stays valid across runs."""

    def __init__(self, name: str, dtype: np.dtype | None = None) -> None:
        self._name, self._declared_dtype = name, dtype
        self._shape: list[int] = []
        self._value: np.ndarray | None = None
        self._offsets: LoD = []

    def name(self) -> str:
        return self._name

    def reshape(self, shape: Sequence[int]) -> None:
        """Announce a shape. As in Paddle, `copy_from_cpu` then sets the array's own."""
        self._shape = list(shape)

    def shape(self) -> list[int]:
        return list(self._shape if self._value is None else self._value.shape)

    def type(self) -> DataType:
        dtype = self._dtype()
        if dtype.name.upper() not in DataType.__members__:
            raise Error(f"{self._name!r} is {dtype}, for which Paddle has no DataType")
        return DataType[dtype.name.upper()]

    def copy_from_cpu(self, data: ArrayLike) -> None:
        self._value = np.array(data, order="C")

    def share_external_data(self, data: ArrayLike) -> None:
        """Feed `data` itself, without a copy."""
        self._value = np.asarray(data)

    def copy_to_cpu(self) -> np.ndarray:
        return self._held().copy()

    def lod(self) -> LoD:
        return [list(level) for level in self._offsets]

    def set_lod(self, lod: Iterable[Iterable[int]]) -> None:
        checked = LoDTensor()
        try:
            checked.set_lod(lod)
        except Error as error:
            raise Error(f"input {self._name!r}: {error}") from None
        self._offsets = checked.lod()

    def _held(self) -> np.ndarray:
        if self._value is None:
            raise Error(f"{self._name!r} has no value yet")
        return self._value

    def _dtype(self) -> np.dtype:
        if self._value is None and self._declared_dtype is not None:
            return self._declared_dtype
        return self._held().dtype


class Predictor:
    """Set the input handles, call `run`, read the output handles. Give each thread a `clone()`."""

    def __init__(self, config: Config) -> None:
        source = Source(config._source(), None, None, config._optimize)
        predictor = runtime.Predictor._of(source, config._runtime()._settings())
        declared = predictor._program.origin_program.blocks[0].vars
        ends = {*predictor.input_names, *predictor.output_names}
        self._dtypes = {var.name: var.dtype for var in declared if var.name in ends}
        self._adopt(predictor)

    def _adopt(self, predictor: runtime.Predictor) -> None:
        self._predictor = predictor
        self._inputs = {name: Tensor(name, self._dtypes.get(name)) for name in predictor.input_names}
        self._outputs = {name: Tensor(name, self._dtypes.get(name)) for name in predictor.output_names}

    def get_input_names(self) -> list[str]:
        return list(self._predictor.input_names)

    def get_output_names(self) -> list[str]:
        return list(self._predictor.output_names)

    def get_input_handle(self, name: str) -> Tensor:
        return self._handle("input", name, self._inputs)

    def get_output_handle(self, name: str) -> Tensor:
        return self._handle("output", name, self._outputs)

    def _handle(self, role: str, name: str, tensors: dict[str, Tensor]) -> Tensor:
        if name not in tensors:
            raise Error(f"the model has no {role} {name!r}; its {role}s are {list(tensors)}")
        return tensors[name]

    def run(self, inputs: Sequence[ArrayLike] | None = None) -> bool | list[np.ndarray]:
        """Run on the input handles. Given arrays in feed order instead, return the outputs and leave the handles."""
        if inputs is not None:
            return self._predictor.run(list(inputs))
        # A failed run must not leave the answer to an earlier input, and this one can reuse that memory.
        for output in self._outputs.values():
            output._value, output._offsets = None, []
        feeds: dict[str, np.ndarray | LoDTensor] = {}
        for name, handle in self._inputs.items():
            if handle._value is not None:
                feeds[name] = LoDTensor(handle._value, handle._offsets) if handle._offsets else handle._value
        for name, result in zip(self._predictor.output_names, self._predictor.run_tensors(feeds), strict=True):
            output = self._outputs[name]
            output._value, output._offsets = np.asarray(result), result.lod()
        return True

    def clone(self) -> Predictor:
        twin = copy.copy(self)
        twin._adopt(self._predictor.clone())
        return twin

    def try_shrink_memory(self) -> int:
        """Clients call this after every run, so it frees nothing: the arena is reused by the next one."""
        return 0

    clear_intermediate_tensor = _hint
    register_input_hook = register_output_hook = _refusal("hooks; Executor(optimize=False) keeps every variable")


class PredictorPool:
    """`size` predictors that share one set of weights."""

    _member = Predictor

    def __init__(self, config: Config, size: int = 1) -> None:
        if size < 1:
            raise Error(f"the size of a pool is {size}; expected 1 or more")
        first = self._member(config)
        self._predictors = [first, *(first.clone() for _ in range(size - 1))]

    def retrieve(self, index: int) -> Predictor:
        if not 0 <= index < len(self._predictors):
            raise Error(f"there is no predictor {index} in a pool of {len(self._predictors)}")
        return self._predictors[index]

    # Paddle 2's spelling.
    retrive = retrieve


def create_predictor(config: Config) -> Predictor:
    return Predictor(config)


def get_num_bytes_of_data_type(dtype: DataType) -> int:
    return np.dtype(dtype.name.lower()).itemsize


def get_version() -> str:
    return f"version: paddle_lite_py {__version__}"
