"""Quantise folders from benchmarks.prepare for benchmarks.int8: with our quantiser, and with each peer's own.

OUT/NAME is ours. OUT/peers/NAME/ENGINE-VARIANT is a model for that engine. It needs onnx, sympy and nncf.
"""

import argparse
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import paddle_lite_py as pl
from paddle_lite_py.quantize import quantize

from .engines import Inputs
from .prepare import _USUAL_OPSET, write_onnx
from .worker import read_inputs

_SAMPLES = 4


def samples_like(inputs: Inputs) -> list[Inputs]:
    """Shuffled copies, which will do where only time is measured."""
    random = np.random.default_rng(0)
    shuffled = [{name: random.permuted(array) for name, array in inputs.items()} for _ in range(_SAMPLES - 1)]
    return [inputs, *shuffled]


def by_onnxruntime(model: Path, samples: list[Inputs], is_transformer: bool, peers: Path) -> None:
    from onnxruntime import quantization
    from onnxruntime.quantization.shape_inference import quant_pre_process

    class Reader(quantization.CalibrationDataReader):
        def __init__(self) -> None:
            self._left: Iterator[Inputs] = iter(samples)

        def get_next(self) -> Inputs | None:
            return next(self._left, None)

    def target(variant: str) -> Path:
        (peers / f"onnxruntime-{variant}").mkdir(exist_ok=True)
        return peers / f"onnxruntime-{variant}" / "model.onnx"

    with tempfile.TemporaryDirectory() as scratch:
        fused = f"{scratch}/fused.onnx"
        quant_pre_process(model, fused, skip_symbolic_shape=True)
        # Unsigned activations are what its x86 kernels take.
        options = {"per_channel": True, "activation_type": quantization.QuantType.QUInt8}
        quantization.quantize_static(fused, target("static"), Reader(), **options)
        if is_transformer:
            quantization.quantize_static(
                fused, target("products"), Reader(), op_types_to_quantize=["MatMul"], **options
            )
            quantization.quantize_dynamic(fused, target("dynamic"), op_types_to_quantize=["MatMul"], per_channel=True)


def by_nncf(model: Path, samples: list[Inputs], is_transformer: bool, peers: Path) -> None:
    import nncf
    import openvino

    kind = nncf.ModelType.TRANSFORMER if is_transformer else None
    quantized = nncf.quantize(
        openvino.Core().read_model(model), nncf.Dataset(samples), subset_size=len(samples), model_type=kind
    )
    openvino.save_model(quantized, peers / "openvino-nncf" / "model.xml", compress_to_fp16=False)


def from_ours(ours: Path, paddle2onnx: str, peers: Path) -> None:
    (peers / "onnxruntime-ours").mkdir(exist_ok=True)
    write_onnx(paddle2onnx, ours, peers / "onnxruntime-ours" / "model.onnx", _USUAL_OPSET)
    shutil.copytree(ours, peers / "openvino-ours", dirs_exist_ok=True)


def main() -> None:
    steps = ["ours", "converted", "onnxruntime", "nncf"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("models", nargs="+", type=Path)
    parser.add_argument("--paddle2onnx", default="paddle2onnx", help="the converter, version 1.3.1")
    parser.add_argument("--steps", nargs="+", choices=steps, default=steps)
    args = parser.parse_args()

    for folder in args.models:
        ours, peers = args.out / folder.name, args.out / "peers" / folder.name
        peers.mkdir(parents=True, exist_ok=True)
        program, samples = pl.Loader().load(folder), samples_like(read_inputs(str(folder / "inputs.npz")))
        np.savez(peers / "float_outputs.npz", *pl.Predictor(program).run(samples[0]))
        is_transformer = not any(op.type == "conv2d" for op in program.origin_program.blocks[0].ops)
        if "ours" in args.steps:
            quantize(program, samples, tolerance=np.inf).save(ours, overwrite=True)
            shutil.copy(folder / "inputs.npz", ours)
        if "converted" in args.steps:
            from_ours(ours, args.paddle2onnx, peers)
        if "onnxruntime" in args.steps:
            by_onnxruntime(folder / "model.onnx", samples, is_transformer, peers)
        if "nncf" in args.steps:
            by_nncf(folder / "model.onnx", samples, is_transformer, peers)


if __name__ == "__main__":
    main()
