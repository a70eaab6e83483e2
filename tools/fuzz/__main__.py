"""python -m tools.fuzz [TARGET...]: exits with 1 if a damaged model gave anything but a result or a pl.Error."""

import argparse
import gc
import itertools
import pickle
import resource
import sys
import tempfile
from importlib import import_module
from pathlib import Path

import paddle_lite_py as pl

from .campaign import BATCH, Campaign, Sweep
from .corpus import Corpus, add_drawn, record
from .trial import attempt

TARGETS = ("pdmodel", "json", "nb", "operators", "extremes")
TESTS = ("tests/ops", "tests/kernels", "tests/passes/test_fusion.py", "tests/passes/test_chains.py")
TESTS += tuple(f"tests/formats/test_{name}.py" for name in ("nb", "pir", "pir_operations"))


def _children_seconds() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def _corpus(cache: Path | None, tests: list[str]) -> Corpus:
    if cache and cache.exists():
        return pickle.loads(cache.read_bytes())
    with pl.Runtime(device="cpu"):
        corpus = record(tests)
    if cache:
        cache.write_bytes(pickle.dumps(corpus))
    return corpus


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tools.fuzz", description=__doc__)
    parser.add_argument("targets", nargs="*", default=TARGETS, help=f"of {', '.join(TARGETS)}; by default all")
    parser.add_argument("--seconds", type=float, default=60, help=f"CPU time for each target; 0 is {BATCH} cases")
    parser.add_argument("--seed", default="0")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--plain", action="store_true", help="draw without Hypothesis, whose cases vary by version")
    parser.add_argument("--tests", nargs="+", default=TESTS, help="the tests whose models are damaged")
    parser.add_argument("--corpus", type=Path, help="a file that keeps those models between runs")
    parser.add_argument("--drawn", type=Path, nargs="+", default=[], help="also damage what tools.draw_cases kept here")
    parser.add_argument("--findings", type=Path, help="the folder for findings; by default a new one")
    parser.add_argument("--replay", type=Path, help="run one .case file, which is a pickle: use only your own")
    options = parser.parse_args()
    if unknown := set(options.targets) - set(TARGETS):
        parser.error(f"unknown targets: {', '.join(unknown)}")
    with pl.Runtime(device=options.device):
        return _fuzz(options)


def _fuzz(options: argparse.Namespace) -> int:
    if options.replay:
        print("result" if attempt(pickle.loads(options.replay.read_bytes())) else "pl.Error")
        return 0
    corpus = _corpus(options.corpus, options.tests)
    for drawn in options.drawn:
        add_drawn(corpus, drawn)
    seen = {op_type for groups in corpus.values() for types in groups for op_type in types.split()}
    print("no model has:", *sorted(set(pl.ops.types()) - seen) or ["(none)"], flush=True)
    # Children inherit this import, as they do those of the operators.
    import_module("paddle_lite_py.formats.pir")
    gc.freeze()
    folder = options.findings or Path(tempfile.mkdtemp(prefix="findings-"))
    folder.mkdir(parents=True, exist_ok=True)
    for target in options.targets:
        campaign = (Sweep if target == "extremes" else Campaign)(corpus, target, folder, options.plain)
        started = _children_seconds()
        for batch in itertools.count():
            campaign.batch(f"{options.seed}.{batch}")
            if (seconds := _children_seconds() - started) >= options.seconds or campaign.is_exhausted():
                break
        cases, results, loops = campaign.counts
        print(
            f"{target}: {cases} cases in {seconds:.0f} CPU seconds, {results} gave a result, {loops} looped", flush=True
        )
    findings = sorted(folder.glob("*.txt"))
    print(*findings, f"{len(findings)} findings", sep="\n")
    return bool(findings)


if __name__ == "__main__":
    sys.exit(main())
