"""Each runtime behind one call: load(model, threads, ...) gives a function from inputs to outputs.

An engine is imported only when loaded, so that its import counts towards its own start-up time and memory.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

Inputs = dict[str, Any]
Runner = Callable[[Inputs], list[Any]]
Shapes = dict[str, list[int]] | None


def load_ours(
    folder: Path, threads: int, low_precision: bool, static_shapes: Shapes, cache_dir: str | None = None
) -> Runner:
    import paddle_lite_py as pl

    precision = "low" if low_precision else "normal"
    return pl.Predictor(folder, threads=threads, precision=precision, cache_dir=cache_dir).run


def load_onnxruntime(folder: Path, threads: int, low_precision: bool, static_shapes: Shapes) -> Runner:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.inter_op_num_threads, options.log_severity_level = threads, 1, 3
    session = onnxruntime.InferenceSession(str(folder / "model.onnx"), options, providers=["CPUExecutionProvider"])
    return lambda inputs: session.run(None, inputs)


def load_openvino(folder: Path, threads: int, low_precision: bool, static_shapes: Shapes) -> Runner:
    import openvino

    core = openvino.Core()
    model = core.read_model(
        next(filter(Path.exists, (folder / name for name in ("model.xml", "model.onnx", "inference.pdmodel"))))
    )
    if static_shapes:
        model.reshape(static_shapes)
    config = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_NUM_THREADS": threads}
    # Left alone, it picks bf16 where the CPU has it.
    config |= {} if low_precision else {"INFERENCE_PRECISION_HINT": "f32"}
    request = core.compile_model(model, "CPU", config).create_infer_request()
    return lambda inputs: list(request.infer(inputs, share_inputs=True, share_outputs=True).values())


OURS = "paddle_lite_py"
ENGINES: dict[str, Callable[..., Runner]] = {
    OURS: load_ours,
    "onnxruntime": load_onnxruntime,
    "openvino": load_openvino,
}
