"""Time the OpenCL back end beside PyTorch with cuDNN, on one GPU in one run.

    python -m benchmarks.gpu mobilenet_v2=FOLDER resnet50=FOLDER det=FOLDER:1x3x640x640

A name that torchvision knows is also built there, and runs at batch 1 in float32 and at batch 32 in half. Any other
model needs a shape, and runs at both precisions. Each figure is a median in milliseconds, "on device" from the first
launch until the GPU is idle, and "with copies" from a float32 NumPy array to a float32 NumPy array.
"""

import argparse
import math
import statistics
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import paddle_lite_py as pl
from paddle_lite_py.opencl.segment import DeviceSegment
from paddle_lite_py.opencl.transfers import Transfers
from paddle_lite_py.runtime import profiling

_SECONDS = 0.4


def milliseconds(call: Callable[[], object]) -> float:
    for _ in range(10):
        call()
    times: list[float] = []
    while len(times) < 20 or sum(times) < _SECONDS:
        started = time.perf_counter()
        call()
        times.append(time.perf_counter() - started)
    return 1e3 * statistics.median(times)


def on_device(predictor: pl.Predictor, x: np.ndarray) -> tuple[float, int]:
    """The time and the number of the launches alone, for a model that runs as one segment."""
    executor: Any = predictor._executor
    runners = [getattr(step, "runner", None) for step in executor._blocks[0].steps]
    (segment,) = (runner for runner in runners if isinstance(runner, DeviceSegment))
    executor.scope.var(predictor.input_names[0]).get_tensor().share_data_with(x)
    transfers = segment.planned()
    assert isinstance(transfers, Transfers), "an operator has no kernel for this input"
    # The arena would reuse the input's place, and later runs would then compute on leftovers.
    for each in transfers.inputs:
        transfers.plan.keep(each.staging.storage, math.inf)
    transfers.plan.finish()
    context = executor._context
    arena = context.reserve(transfers.plan.arena_bytes)
    segment.launcher.load(transfers.plan.calls, arena)
    segment.copy_in(transfers, arena)

    def launch() -> None:
        segment.launcher.enqueue(context.queue)
        context.queue.finish()

    return milliseconds(launch), len(transfers.plan.calls)


def pytorch(name: str, x: np.ndarray, half: bool) -> Iterator[tuple[str, float, float]]:
    """(mode, on device, with copies). Its settings are the defaults, which allow TF32, plus cuDNN's own tuning."""
    import torch
    import torchvision

    torch.backends.cudnn.benchmark = True
    form = {"dtype": torch.float16, "memory_format": torch.channels_last} if half else {}
    model = torchvision.models.get_model(name).eval().cuda().to(**form)
    with torch.inference_mode():
        fixed = torch.from_numpy(x).cuda().to(**form)
        for _ in range(3):
            model(fixed)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            result = model(fixed)

        def replay() -> Any:
            graph.replay()
            return result

        for mode, forward in {"eager": lambda: model(fixed), "CUDA graph": replay}.items():

            def alone(forward: Any = forward) -> None:
                forward()
                torch.cuda.synchronize()

            def with_copies(forward: Any = forward) -> None:
                fixed.copy_(torch.from_numpy(x).cuda())
                forward().float().cpu().numpy()

            yield mode, milliseconds(alone), milliseconds(with_copies)


def compare(name: str, folder: str, shape: tuple[int, ...], precision: str, peer: bool, profile: int) -> None:
    x = np.random.default_rng(0).standard_normal(shape, np.float32)
    program = pl.Loader().load(folder)
    started = time.perf_counter()
    predictor = pl.Predictor(program, device="opencl", precision=precision)
    actual = predictor.run([x])[0]
    first = time.perf_counter() - started
    expected = pl.Predictor(program).run([x])[0]
    error = np.linalg.norm(actual - expected) / np.linalg.norm(expected)
    with_copies = milliseconds(lambda: predictor.run([x]))
    events = profiling.typical(profiling.record(predictor, [x], 5))
    alone, launches = on_device(predictor, x)
    label = f"| {name} | {'x'.join(map(str, shape))} | {precision} |"
    notes = f"{launches} launches, error {error:.1e} against the CPU, first result in {first:.2f} s"
    print(f"{label} paddle_lite_py | {alone:.2f} | {with_copies:.2f} | {notes} |", flush=True)
    for mode, alone, with_copies in pytorch(name, x, precision == "low") if peer else ():
        print(f"{label} PyTorch {mode} | {alone:.2f} | {with_copies:.2f} | |", flush=True)
    for event in sorted(events, key=lambda event: -event.seconds)[:profile]:
        rate = event.flops / event.seconds / 1e12
        print(f"    {event.seconds * 1e6:7.1f} us {rate:6.1f} TFLOP/s  {event.types} {event.output} {event.kernel}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", nargs="+", metavar="NAME=FOLDER[:SHAPE]")
    parser.add_argument("--no-pytorch", action="store_true")
    parser.add_argument("--profile", type=int, default=0, metavar="N", help="also list the N slowest steps")
    args = parser.parse_args()
    print("| Model | Input | Precision | Engine | On device | With copies | Notes |\n" + "|---" * 7 + "|")
    for model in args.models:
        name, _, place = model.partition("=")
        folder, _, dims = place.partition(":")
        for precision, batch in (("normal", 1), ("low", 32)):
            shape = tuple(map(int, dims.split("x"))) if dims else (batch, 3, 224, 224)
            compare(name, folder, shape, precision, not dims and not args.no_pytorch, args.profile)


if __name__ == "__main__":
    main()
