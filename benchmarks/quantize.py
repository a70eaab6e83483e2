"""Make the quantised twin of a folder from benchmarks.prepare. Run it with Paddle 2.6.2, not this package."""

import argparse
import shutil
from pathlib import Path

import numpy as np
import paddle
from paddle.static.quantization import PostTrainingQuantization


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("out", type=Path)
    args = parser.parse_args()

    paddle.enable_static()
    with np.load(args.model / "inputs.npz") as inputs:
        feeds = [paddle.static.data(name, array.shape, array.dtype) for name, array in inputs.items()]
        samples = list(zip(*inputs.values(), strict=True))
    place = paddle.CPUPlace()
    files = {"model_filename": "inference.pdmodel", "params_filename": "inference.pdiparams"}
    quantization = PostTrainingQuantization(
        paddle.static.Executor(place),
        str(args.model),
        data_loader=paddle.io.DataLoader(samples, feeds, place, return_list=False),
        algo="abs_max",
        quantizable_op_type=["conv2d", "depthwise_conv2d", "mul", "matmul_v2"],
        onnx_format=True,
        **files,
    )
    quantization.quantize()
    quantization.save_quantized_model(str(args.out), **files)
    shutil.copy(args.model / "inputs.npz", args.out)


if __name__ == "__main__":
    main()
