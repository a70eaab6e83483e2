"""Make the folder of models that the benchmarks read: for each, Paddle's files, model.onnx and inputs.npz."""

import argparse
import importlib
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

GROUPS = {
    "main": (
        *("ppocr_v4_det", "ppocr_v4_rec", "ppocr_v2_cls"),
        *("mobilenet_v1_p2", "mobilenet_v2_p2", "mobilenet_v3_large_p2", "resnet50_p2", "ernie_mini_p2"),
    ),
    "transformers": ("ernie_mini_p2", "vit_p2", "svtr_p2"),
    "today": (
        *("ppocr_v5_mobile_det_p3", "ppocr_v5_server_det_p3", "ppocr_v6_small_det_p3"),
        *("ppocr_v5_server_rec_p3", "ppocr_v6_small_rec_p3", "uvdoc_p3", "slanext_encoder_p3"),
    ),
}
_SUITES = ("real", "zoo", "today")
_USUAL_OPSET = 14
# ONNX has GridSample from 16 on.
_OPSETS = {"uvdoc_p3": 16}


def write_onnx(paddle2onnx: str, folder: Path, target: Path, opset: int) -> None:
    """paddle2onnx 1.3.1 reads only .pdmodel, so a JSON model goes through `convert`."""
    with tempfile.TemporaryDirectory() as converted:
        if not (folder / "inference.pdmodel").exists():
            convert = [sys.executable, "-m", "paddle_lite_py", "convert", str(folder), converted]
            subprocess.run(convert, check=True, stdout=subprocess.DEVNULL)
            folder = Path(converted)
        command = [paddle2onnx, "--model_dir", str(folder), "--save_file", str(target), "--opset_version", str(opset)]
        command += ["--model_filename", "inference.pdmodel", "--params_filename", "inference.pdiparams"]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("conformance", type=Path, help="the folder of the conformance suites")
    parser.add_argument("out", type=Path)
    parser.add_argument("--paddle2onnx", default="paddle2onnx", help="the converter, version 1.3.1")
    parser.add_argument("--models", nargs="+", default=["main"], help=f"cases, or groups of them: {', '.join(GROUPS)}")
    args = parser.parse_args()

    sys.path.insert(0, str(args.conformance))
    cases = importlib.import_module("cases")
    folders = {f.name: f for suite in _SUITES for f in cases.unpack(args.conformance / f"{suite}.tar.xz")}
    for name in (name for given in args.models for name in GROUPS.get(given, [given])):
        case, inputs, _ = cases.load(folders[name])
        out = args.out / name
        out.mkdir(parents=True, exist_ok=True)
        program = "inference.json" if case["program"].endswith(".json") else "inference.pdmodel"
        shutil.copy(folders[name] / case["program"], out / program)
        shutil.copy(folders[name] / case["params"], out / "inference.pdiparams")
        np.savez(
            out / "inputs.npz", **{spec["name"]: array for spec, array in zip(case["inputs"], inputs, strict=True)}
        )
        write_onnx(args.paddle2onnx, out, out / "model.onnx", _OPSETS.get(name, _USUAL_OPSET))


if __name__ == "__main__":
    main()
