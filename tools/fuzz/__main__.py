"""python -m tools.fuzz [TARGET...]: exits with 1 if a damaged model gave anything but a result or a pl.Error."""

import argparse
import faulthandler
import gc
import itertools
import multiprocessing
import os
import pickle
import resource
import signal
import sys
import tempfile
import traceback
import warnings
from collections import Counter
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from random import Random

import hypothesis

import paddle_lite_py as pl

from .corpus import Corpus, Model, record
from .damage import damaged
from .trial import attempt

TARGETS = ("pdmodel", "json", "nb", "operators")
TESTS = ("tests/ops", "tests/kernels", "tests/passes/test_fusion.py", "tests/passes/test_chains.py")
TESTS += tuple(f"tests/formats/test_{name}.py" for name in ("nb", "pir", "pir_operations"))
BATCH = 500
CPU_SECONDS_FOR_A_CASE, CPU_SECONDS_FOR_A_LOOP = 2, 0.2
# A model that is merely huge then fails to allocate.
ADDRESS_SPACE = 3 << 29
FORK = multiprocessing.get_context("fork")


def each_random(seed: str, plain: bool, case: Callable[[Random], None]) -> None:
    if plain:
        for index in range(BATCH):
            case(Random(f"{seed}/{index}"))
        return
    settings = hypothesis.settings(
        max_examples=BATCH, database=None, deadline=None, suppress_health_check=list(hypothesis.HealthCheck)
    )
    hypothesis.seed(seed)(settings(hypothesis.given(hypothesis.strategies.randoms())(case)))()


class Campaign:
    """Runs batches in child processes, which leave each case in a file first, in case they die of it."""

    def __init__(self, corpus: Corpus, target: str, folder: Path, plain: bool) -> None:
        self.corpus, self.target, self.folder, self.plain = corpus, target, folder, plain
        self.current, self.log = (folder / f"{target}.{os.getpid()}.{suffix}" for suffix in ("current", "log"))
        self.counts = FORK.RawArray("q", 2)
        self.deaths: Counter[str] = Counter()

    def keep(self, name: str, report: str) -> None:
        path = self.folder / f"{name}.case"
        if not path.exists():
            path.write_bytes(self.current.read_bytes())
            path.with_suffix(".txt").write_text(report, errors="backslashreplace")

    def case(self, rng: Random) -> None:
        if model := damaged(rng, self.corpus, self.target):
            self.current.write_bytes(pickle.dumps(model))
            self.counts[0] += 1
            signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS_FOR_A_LOOP if _loops(model) else CPU_SECONDS_FOR_A_CASE)
            try:
                self.counts[1] += attempt(model)
            except Exception as error:
                frame = traceback.extract_tb(error.__traceback__)[-1]
                self.keep(f"{type(error).__name__}-{Path(frame.filename).stem}-{frame.lineno}", traceback.format_exc())
            signal.setitimer(signal.ITIMER_PROF, 0)

    def child(self, seed: str) -> None:
        os.dup2(os.open(self.log, os.O_WRONLY | os.O_CREAT | os.O_TRUNC), 2)
        faulthandler.enable(2)
        faulthandler.register(signal.SIGPROF, 2, chain=True)
        # AddressSanitizer reserves terabytes.
        if "ASAN_OPTIONS" not in os.environ:
            held = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
            resource.setrlimit(resource.RLIMIT_AS, (held + ADDRESS_SPACE,) * 2)
        warnings.simplefilter("ignore")
        each_random(seed, self.plain, lambda rng: self.case(rng))

    def batch(self, seed: str) -> None:
        process = FORK.Process(target=self.child, args=(seed,))
        process.start()
        process.join()
        if process.exitcode:
            slow = process.exitcode == -signal.SIGPROF
            kind = "crash" if not slow else "loop" if _loops(pickle.loads(self.current.read_bytes())) else "slow"
            self.deaths[kind] += 1
            if kind != "loop":
                self.keep(f"{kind}-{self.target}-{seed}", self.log.read_text(errors="replace"))
        for path in (self.current, self.log):
            path.unlink(missing_ok=True)


def _loops(model: Model) -> bool:
    """A `while` may rightly never end."""
    return any(op.type == "while" for block in model.desc.blocks for op in block.ops)


def _children_seconds() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def _corpus(cache: Path | None, tests: list[str]) -> Corpus:
    if cache and cache.exists():
        return pickle.loads(cache.read_bytes())
    corpus = record(tests)
    if cache:
        cache.write_bytes(pickle.dumps(corpus))
    return corpus


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tools.fuzz", description=__doc__)
    parser.add_argument("targets", nargs="*", default=TARGETS, help=f"of {', '.join(TARGETS)}; by default all")
    parser.add_argument("--seconds", type=float, default=60, help=f"CPU time for each target; 0 is {BATCH} cases")
    parser.add_argument("--seed", default="0")
    parser.add_argument("--plain", action="store_true", help="draw without Hypothesis, whose cases vary by version")
    parser.add_argument("--tests", nargs="+", default=TESTS, help="the tests whose models are damaged")
    parser.add_argument("--corpus", type=Path, help="a file that keeps those models between runs")
    parser.add_argument("--findings", type=Path, help="the folder for findings; by default a new one")
    parser.add_argument("--replay", type=Path, help="run one .case file, which is a pickle: use only your own")
    options = parser.parse_args()
    if unknown := set(options.targets) - set(TARGETS):
        parser.error(f"unknown targets: {', '.join(unknown)}")
    if options.replay:
        print("result" if attempt(pickle.loads(options.replay.read_bytes())) else "pl.Error")
        return 0
    corpus = _corpus(options.corpus, options.tests)
    # Children inherit these imports.
    pl.ops.types()
    import_module("paddle_lite_py.formats.pir")
    gc.freeze()
    folder = options.findings or Path(tempfile.mkdtemp(prefix="findings-"))
    folder.mkdir(parents=True, exist_ok=True)
    for target in options.targets:
        campaign, started = Campaign(corpus, target, folder, options.plain), _children_seconds()
        for batch in itertools.count():
            campaign.batch(f"{options.seed}.{batch}")
            if (seconds := _children_seconds() - started) >= options.seconds:
                break
        (cases, results), deaths = campaign.counts, "".join(f", {n} {kind}" for kind, n in campaign.deaths.items())
        print(f"{target}: {cases} cases in {seconds:.0f} CPU seconds, {results} gave a result{deaths}", flush=True)
    findings = sorted(folder.glob("*.txt"))
    print(*findings, f"{len(findings)} findings", sep="\n")
    return bool(findings)


if __name__ == "__main__":
    sys.exit(main())
