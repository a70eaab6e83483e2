"""Make the folder of models that the benchmarks read: for each, Paddle's files, model.onnx and inputs.npz."""

import argparse
import importlib
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np

MODELS = (
    *("ppocr_v4_det", "ppocr_v4_rec", "ppocr_v2_cls"),
    *("mobilenet_v1_p2", "mobilenet_v2_p2", "mobilenet_v3_large_p2", "resnet50_p2", "ernie_mini_p2"),
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("conformance", type=Path, help="the folder of the conformance suites")
    parser.add_argument("out", type=Path)
    parser.add_argument("--paddle2onnx", default="paddle2onnx", help="the converter, version 1.3.1")
    parser.add_argument("--models", nargs="+", default=MODELS)
    args = parser.parse_args()

    sys.path.insert(0, str(args.conformance))
    cases = importlib.import_module("cases")
    folders = {f.name: f for suite in ("real", "zoo") for f in cases.unpack(args.conformance / f"{suite}.tar.xz")}
    for name in args.models:
        case, inputs, _ = cases.load(folders[name])
        out = args.out / name
        out.mkdir(parents=True, exist_ok=True)
        shutil.copy(folders[name] / case["program"], out / "inference.pdmodel")
        shutil.copy(folders[name] / case["params"], out / "inference.pdiparams")
        np.savez(
            out / "inputs.npz", **{spec["name"]: array for spec, array in zip(case["inputs"], inputs, strict=True)}
        )
        files = ["--model_filename", "inference.pdmodel", "--params_filename", "inference.pdiparams"]
        convert = [
            args.paddle2onnx,
            "--model_dir",
            out,
            *files,
            "--save_file",
            out / "model.onnx",
            "--opset_version",
            "14",
        ]
        subprocess.run(convert, check=True, stdout=subprocess.DEVNULL)


if __name__ == "__main__":
    main()
