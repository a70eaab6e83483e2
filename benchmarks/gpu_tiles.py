"""Time each convolution tile on the layers of some models, and fit the costs that opencl/forms.py gives it.

python -m benchmarks.gpu_tiles normal|low FOLDER:SHAPE...
"""

import argparse
import math
import os
from typing import NamedTuple

import numpy as np

import paddle_lite_py as pl
from paddle_lite_py import express as E
from paddle_lite_py.runtime import profiling

_SPLITS = (1, 2, 3, 4, 6, 8, 12, 16, 24)
_RUNS = 3
_SLOTS = ("Input", "Filter")


class Layer(NamedTuple):
    """Its input is channels last."""

    image: tuple[int, ...]
    filter: tuple[int, ...]
    strides: tuple[int, ...]


class Timing(NamedTuple):
    tile: str
    splits: int
    steps: int
    turns: int
    microseconds: float


def layers_of(folder: str, shape: tuple[int, ...]) -> set[Layer]:
    """The dense convolutions of a model with one input."""
    program = pl.Loader().load(folder)
    executor = pl.Executor(program, optimize=False)
    program.scope.var(program.origin_program.input_names[0]).get_tensor().set(np.zeros((1, *shape[1:]), np.float32))
    executor.run_block()
    layers = set()
    for op in program.origin_program.blocks[0].ops:
        if op.type == "conv2d" and op.attrs.get("groups", 1) == 1:
            x, weights = (np.asarray(program.scope.find_var(op.input(slot)[0]).get_tensor()) for slot in _SLOTS)
            # As the kernels would pad them.
            channels = math.ceil(x.shape[1] / 8) * 8
            image, filter_shape = (shape[0], *x.shape[2:], channels), (len(weights), channels, *weights.shape[2:])
            layers.add(Layer(image, filter_shape, tuple(op.attrs["strides"])))
    return layers


def time_layer(layer: Layer, precision: str) -> list[Timing]:
    # Only a little has to travel either way.
    x = np.ones((1, 1, 1, layer.image[3]), np.float32)
    image = E.op("expand_v2", {"X": E.input(x.shape)}, shape=list(layer.image))
    inputs = {"Input": image, "Filter": E.const(np.ones(layer.filter, np.float32))}
    paddings = [size // 2 for size in layer.filter[2:]]
    y = E.op("conv2d", inputs, "Output", data_format="NHWC", strides=list(layer.strides), paddings=paddings)
    predictor = pl.Predictor(E.build([y.mean((0, 1, 2))]), device="opencl", precision=precision)
    context = predictor._executor._context
    pixels, outputs, depth = math.prod(y.shape[:3]), layer.filter[0], math.prod(layer.filter[1:])
    timings = []
    for position, tile in enumerate(context.programs.kernels(["tiles"])["tiles"]):
        m, n, step = tile.form.tile
        for wanted in _SPLITS:
            context.forced_tile, context.forced_splits = position, wanted
            steps = math.ceil(math.ceil(depth / step) / wanted)
            splits = math.ceil(depth / (steps * step))
            turns = math.ceil(math.ceil(pixels / m) * math.ceil(outputs / n) * splits / context.cores)
            if splits > 1 and turns > 4:
                break
            events = [event for run in profiling.record(predictor, [x], _RUNS) for event in run if event.flops]
            if tile.name in events[0].kernel:
                timings.append(Timing(tile.name, splits, steps, turns, min(event.seconds for event in events) * 1e6))
    return timings


def fit(by_layer: list[list[Timing]]) -> dict[str, np.ndarray]:
    """For each tile: a step's latency, its work and the epilogue's work. Choices near a layer's best count the most."""
    tiles = list(dict.fromkeys(each.tile for timings in by_layer for each in timings))
    rows, targets = [], []
    for timings in by_layer:
        best = min(each.microseconds for each in timings)
        for each in timings:
            terms = np.zeros((len(tiles) + 1, 3))
            terms[tiles.index(each.tile)] = each.steps, each.steps * each.turns, each.turns
            terms[-1, :2] = 1, each.splits > 1
            weight = (best / each.microseconds) ** 2
            rows.append(terms.ravel() * weight / each.microseconds)
            targets.append(weight)
    costs = np.linalg.lstsq(np.array(rows), np.array(targets), rcond=None)[0].reshape(-1, 3)
    return dict(zip([*tiles, "any launch, and a second"], costs, strict=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("precision", choices=["normal", "low"])
    parser.add_argument("models", nargs="+", metavar="FOLDER:SHAPE")
    args = parser.parse_args()
    os.environ["PADDLE_LITE_PY_OPENCL_EAGER"] = "1"
    layers: set[Layer] = set()
    for model in args.models:
        folder, _, shape = model.rpartition(":")
        layers |= layers_of(folder, tuple(map(int, shape.split("x"))))
    for tile, costs in fit([time_layer(layer, args.precision) for layer in sorted(layers)]).items():
        print(tile, costs.round(2))


if __name__ == "__main__":
    main()
