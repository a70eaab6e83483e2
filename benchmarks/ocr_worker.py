"""One OCR package in a process of its own, for benchmarks.ocr. It may run in that package's environment.

It reads the path of an image from each line of its input, and answers with a line of JSON.
"""

import json
import os
import re
import sys
import time
from collections.abc import Callable
from pathlib import Path

Read = Callable[[str], list[str]]


def ours(threads: int, models: dict[str, str]) -> Read:
    from paddle_lite_py import tasks

    ocr = tasks.OCR(threads=threads, **models)
    return lambda path: [line.text for line in ocr(path).lines]


def rapidocr_1(threads: int) -> Read:
    from rapidocr_onnxruntime import RapidOCR

    ocr = RapidOCR(intra_op_num_threads=threads, inter_op_num_threads=1)
    return lambda path: [text for _, text, _ in ocr(path)[0] or []]


def rapidocr_3(threads: int) -> Read:
    from rapidocr import RapidOCR

    engine = "EngineConfig.onnxruntime"
    ocr = RapidOCR(params={f"{engine}.intra_op_num_threads": threads, "Global.log_level": "error"})
    return lambda path: list(ocr(path).txts or [])


def faster_paddle(threads: int, size: str) -> Read:
    from faster_paddle import OcrEngine

    ocr = OcrEngine(model_size=size, threads=threads)
    return lambda path: [line["text"] for line in ocr.ocr(Path(path).read_bytes())["bounds"].values()]


def peak_megabytes() -> float:
    """Not getrusage's figure, which starts from the parent's."""
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) * 1024 / 1e6


def main() -> None:
    # Whatever a package prints goes to stderr.
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    read = globals()[sys.argv[1]](**json.loads(sys.argv[2]))
    print("ready", file=answers)
    for line in sys.stdin:
        started = time.perf_counter()
        lines = read(line.rstrip("\n"))
        seconds = time.perf_counter() - started
        print(json.dumps({"lines": lines, "seconds": seconds, "peak": peak_megabytes()}), file=answers)


if __name__ == "__main__":
    main()
