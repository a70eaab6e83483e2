"""Time the OpenCL back end on one GPU in one run. Figures are medians in milliseconds, from NumPy array to NumPy array.

classifiers  beside PyTorch's CUDA graph, at batch 1 in float32 and at batch 32 in half
shapes       PP-OCRv4, with a new shape on every call and with the same shapes repeated
models       every model of the suites, beside the CPU on two threads
start        import, load and first result in a new process, with an empty kernel cache and with a warm one
"""

import argparse
import functools
import importlib
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import paddle_lite_py as pl
from paddle_lite_py.runtime import profiling

_SUITES = ("real", "zoo", "today")
_FIRST_RESULT = """
import sys, time
import numpy as np
started = time.perf_counter()
import paddle_lite_py as pl
from paddle_lite_py.opencl.device import open_device
imported = time.perf_counter()
open_device("opencl")
opened = time.perf_counter()
pl.Predictor(sys.argv[1], device="opencl").run([np.ones([int(size) for size in sys.argv[2:]], "float32")])
print(f"{time.perf_counter() - started:.2f} s, of which the driver's start is {opened - imported:.2f}")
"""

Load = Callable[[str], tuple[Path, pl.Program, list[Any]]]


def seconds_of(call: Callable[[], object]) -> float:
    started = time.perf_counter()
    call()
    return time.perf_counter() - started


def milliseconds(call: Callable[[], object], seconds: float = 0.4) -> float:
    call()
    times: list[float] = []
    while len(times) < 3 or sum(times) < seconds:
        times.append(seconds_of(call))
    return 1e3 * statistics.median(times)


def cuda_graph(name: str, x: np.ndarray, half: bool) -> float:
    """PyTorch's settings are the defaults, which allow TF32, plus cuDNN's own tuning."""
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

        def run() -> np.ndarray:
            fixed.copy_(torch.from_numpy(x).cuda())
            graph.replay()
            return result.float().cpu().numpy()

        return milliseconds(run)


def where_time_goes(predictor: pl.Predictor, feeds: list[Any]) -> str:
    """A profile waits for each step, which adds a few microseconds to each."""
    by_place: Counter[str] = Counter()
    events = profiling.typical(profiling.record(predictor, feeds, 3))
    for event in events:
        is_launched = event.kernel.startswith("opencl") and event.kernel != "opencl copy"
        by_place["device" if is_launched else event.types] += event.seconds
    return ", ".join(f"{place} {seconds * 1e3:.2f}" for place, seconds in by_place.most_common(4))


def classifiers(load: Load, names: list[str]) -> None:
    for name in ("mobilenet_v2", "resnet50"):
        program = load(f"{name}_p2")[1]
        for precision, batch in (("normal", 1), ("low", 32)):
            x = np.random.default_rng(0).standard_normal((batch, 3, 224, 224), np.float32)
            predictor, expected = (
                pl.Predictor(program, device="opencl", precision=precision),
                pl.Predictor(program).run(x),
            )
            error = np.linalg.norm(predictor.run(x)[0] - expected[0]) / np.linalg.norm(expected[0])
            ours, theirs = milliseconds(functools.partial(predictor.run, x)), cuda_graph(name, x, precision == "low")
            notes = f"error {error:.0e}; {where_time_goes(predictor, [x])}"
            print(f"{name} {batch} {precision}: {ours:.2f}, CUDA graph {theirs:.2f} ({notes})", flush=True)


def shapes(load: Load, names: list[str]) -> None:
    random = np.random.default_rng(0)
    pages = [(1, 3, height, width) for height in range(512, 769, 32) for width in range(512, 769, 32)]
    lines = [(1, 3, 48, width) for width in range(160, 641, 8)]
    for name, sizes in (("ppocr_v4_det", pages), ("ppocr_v4_rec", lines)):
        predictor = pl.Predictor(load(name)[1], device="opencl")
        inputs = [random.standard_normal(sizes[at], np.float32) for at in random.permutation(len(sizes))]
        calls = [functools.partial(predictor.run, x) for x in inputs]
        calls.pop()()
        new = statistics.median(map(seconds_of, calls)) * 1e3
        repeated = statistics.median(milliseconds(call, 0.005) for call in calls)
        print(f"{name}: new {new:.2f}, repeated {repeated:.2f}, ratio {new / repeated:.2f}", flush=True)


def models(load: Load, names: list[str]) -> None:
    for name in names:
        _, program, feeds = load(name)
        gpu, cpu = pl.Predictor(program, device="opencl"), pl.Predictor(program, threads=2)
        # They take turns, since the host's speed drifts.
        rounds = [[milliseconds(functools.partial(each.run, feeds), 0.03) for each in (gpu, cpu)] for _ in range(3)]
        ours, on_cpu = np.median(rounds, axis=0)
        print(
            f"{name}: {ours:.2f}, CPU {on_cpu:.2f}, ratio {ours / on_cpu:.2f} ({where_time_goes(gpu, feeds)})",
            flush=True,
        )


def start(load: Load, names: list[str]) -> None:
    for name in ("mobilenet_v2_p2", "ppocr_v4_det", "ppocr_v4_rec"):
        folder, _, (x,) = load(name)
        with tempfile.TemporaryDirectory() as cache:
            # NVIDIA's driver has a cache of its own.
            environment = os.environ | {"PADDLE_LITE_PY_CACHE": cache, "CUDA_CACHE_PATH": cache}
            for state in ("empty", "warm"):
                command = [sys.executable, "-c", _FIRST_RESULT, str(folder), *map(str, x.shape)]
                print(f"{name}, {state} cache: ", end="", flush=True)
                subprocess.run(command, env=environment, check=True)


def main() -> None:
    parts = {part.__name__: part for part in (classifiers, shapes, models, start)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("conformance", type=Path, help="the folder of the conformance suites")
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--models", nargs="+", help="for the part `models`; by default all")
    args = parser.parse_args()
    sys.path.insert(0, str(args.conformance))
    cases = importlib.import_module("cases")
    folders = {each.name: each for suite in _SUITES for each in cases.unpack(args.conformance / f"{suite}.tar.xz")}

    def load(name: str) -> tuple[Path, pl.Program, list[Any]]:
        folder = folders[name]
        case, arrays, _ = cases.load(folder)
        files = [folder / case["program"], folder / case["params"]] if case["params"] else [folder]
        program = pl.Loader().load(*files)
        feeds = {
            spec["name"]: pl.LoDTensor(array, spec["lod"]) if spec.get("lod") else array
            for spec, array in zip(case["inputs"], arrays, strict=True)
        }
        return folder, program, [feeds[name] for name in program.origin_program.input_names]

    for part in args.parts:
        parts[part](load, args.models or list(folders))


if __name__ == "__main__":
    main()
