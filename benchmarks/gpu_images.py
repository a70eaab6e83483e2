"""Time convolutions on RGBA images beside the back end's, which use buffers: `python -m benchmarks.gpu_images`.

The image kernels get the best of several work-group sizes. Figures are microseconds by the device's clock.
"""

import itertools
import os
from pathlib import Path

import numpy as np
import pyopencl as cl

import paddle_lite_py as pl
from paddle_lite_py import express as E
from paddle_lite_py.opencl.device import open_device
from paddle_lite_py.opencl.forms import FORMS
from paddle_lite_py.opencl.images import Image
from paddle_lite_py.opencl.programs import programs_for
from paddle_lite_py.runtime import profiling

# Layers of MobileNetV2 and ResNet-50, as (side, inputs, outputs). No outputs means depthwise.
_LAYERS = [(56, 24, 144), (14, 576, 96), (56, 256, 64), (14, 256, 1024), (56, 144, 0), (14, 576, 0)]
_GROUPS = [group for group in itertools.product((1, 4, 16), (2, 4, 16), (1, 4, 16)) if 32 <= np.prod(group) <= 256]
_RUNS = 20


def on_buffers(x: np.ndarray, weights: np.ndarray, precision: str) -> tuple[float, np.ndarray]:
    depthwise = weights.shape[1] == 1
    attrs = {"groups": len(weights), "paddings": [1, 1]} if depthwise else {}
    y = E.op("conv2d", {"Input": E.input(x.shape), "Filter": E.const(weights)}, "Output", data_format="NHWC", **attrs)
    predictor = pl.Predictor(E.build([y]), device="opencl", precision=precision)
    events = itertools.chain(*profiling.record(predictor, [x], _RUNS))
    return min(event.seconds for event in events if event.flops), predictor.run([x])[0]


def on_images(program: cl.Program, x: np.ndarray, weights: np.ndarray, dtype: np.dtype) -> tuple[float, np.ndarray]:
    device, depthwise = open_device("opencl"), weights.shape[1] == 1
    images, side = x.shape[:2]
    source = Image.of(x, dtype, "IN_OUT_CHANNEL", device)
    if depthwise:
        packed = Image.of(weights.swapaxes(0, 1), dtype, "DW_CONV2D_FILTER", device)
    else:
        packed = Image.of(weights, dtype, "CONV2D_FILTER", device)
    result = Image(device, (images, side, side, len(weights)), dtype, "IN_OUT_CHANNEL")
    kernel = cl.Kernel(program, "depthwise" if depthwise else "pointwise")
    kernel.set_args(source._memory, packed._memory, result._memory, np.int32(side))
    queue, events = cl.CommandQueue(device.context, properties=cl.command_queue_properties.PROFILING_ENABLE), []
    for group in _GROUPS:
        counts = (len(weights) // 4, -(-side // 4), images * side)
        items = [-(-count // size) * size for count, size in zip(counts, group, strict=True)]
        events += [cl.enqueue_nd_range_kernel(queue, kernel, items, group) for _ in range(_RUNS)]
    queue.finish()
    return min(event.profile.end - event.profile.start for event in events) * 1e-9, result.to_array()


def main() -> None:
    device, random = open_device("opencl"), np.random.default_rng(0)
    os.environ["PADDLE_LITE_PY_OPENCL_EAGER"] = "1"
    helpers = programs_for(device, False).source(FORMS["add_images"])
    source = helpers + Path(__file__).with_suffix(".cl").read_text("utf-8")
    program = cl.Program(device.context, source).build(["-w"])
    print("| Layer | Batch | Type | Buffers | Images |\n" + "|---" * 5 + "|")
    for batch, precision, dtype in ((1, "normal", np.dtype("float32")), (32, "low", np.dtype("float16"))):
        for side, inputs, outputs in _LAYERS:
            x = random.standard_normal((batch, side, side, inputs), np.float32)
            weights = random.standard_normal((outputs, inputs, 1, 1) if outputs else (inputs, 1, 3, 3), np.float32)
            (buffers, expected), (images, actual) = (
                on_buffers(x, weights, precision),
                on_images(program, x, weights, dtype),
            )
            np.testing.assert_allclose(actual, expected, atol=1e-2 * np.abs(expected).max())
            layer = f"1x1, {inputs} to {outputs}" if outputs else f"depthwise 3x3, {inputs}"
            print(f"| {layer} at {side}x{side} | {batch} | {dtype} | {buffers * 1e6:.1f} | {images * 1e6:.1f} |")


if __name__ == "__main__":
    main()
