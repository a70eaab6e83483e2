"""The memory of several processes that run one model, with and without a `cache_dir`. Linux only.

python -m benchmarks.sharing MODEL [--processes 8]

PSS counts a page that n processes share as 1/n in each, so the sum over the processes is what they take together.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from .engines import OURS


def pss_megabytes(process: subprocess.Popen[str], cache_dir: str | None) -> tuple[float, float]:
    """All of it, and the part that is mapped from the cache."""
    mappings = Path(f"/proc/{process.pid}/smaps").read_text()
    sizes = re.findall(r"^([0-9a-f]+-.*)\n(?:.*\n)*?Pss: +(\d+)", mappings, re.MULTILINE)
    cached = [size for heading, size in sizes if cache_dir and cache_dir in heading]
    return sum(int(size) for _, size in sizes) / 1024, sum(map(int, cached)) / 1024


def together(folder: Path, count: int, cache_dir: str | None) -> tuple[float, ...]:
    """The processes start at once, and each runs the model a few times."""
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        job = {"engine": OURS, "folder": str(folder), "threads": 1, "low_precision": False, "static": False}
        job |= {"inputs": str(folder / "inputs.npz"), "cache_dir": cache_dir}
        processes = []
        for number in range(count):
            own_job = json.dumps(job | {"outputs": f"{scratch}/{number}.npz"})
            command = [sys.executable, "-m", "benchmarks.worker", own_job]
            process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
            processes.append(stack.enter_context(process))
            print(json.dumps({"seconds": 0}), file=process.stdin, flush=True)
        for process in processes:
            assert process.stdout
            # One reply for the first result, and one for the further runs.
            if not (process.stdout.readline() and process.stdout.readline()):
                raise SystemExit("a worker failed")
        each = [pss_megabytes(process, cache_dir) for process in processes]
    return tuple(map(sum, zip(*each, strict=True)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="a folder made by benchmarks.prepare")
    parser.add_argument("--processes", type=int, default=8)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as cache_dir:
        for title, folder in (("no cache", None), ("empty cache", cache_dir), ("warm cache", cache_dir)):
            total, cached = together(args.model.absolute(), args.processes, folder)
            print(
                f"{title:12} PSS of {args.processes} processes {total:6.0f} MiB, {cached:4.0f} MiB of it from the cache"
            )


if __name__ == "__main__":
    main()
