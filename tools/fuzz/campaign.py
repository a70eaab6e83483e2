"""Runs damaged models in child processes, and keeps those that crash, hang or raise anything but a pl.Error."""

import faulthandler
import multiprocessing
import os
import pickle
import resource
import signal
import sys
import traceback
import warnings
from collections.abc import Callable
from pathlib import Path
from random import Random
from types import FrameType

import hypothesis
import numpy as np

import paddle_lite_py as pl

from .aliases import aliased_models
from .corpus import Corpus, Model
from .damage import damaged, with_settings
from .extremes import extreme_models
from .long_lods import long_lod_models
from .trial import attempt

BATCH = 500
SANITIZED = "ASAN_OPTIONS" in os.environ
# In CPU seconds: how often a case is looked at, how long it may take, and how long it may leave a signal unanswered.
BRISK, PATIENT = (0.1, 5, 2), (0.4, 30, 20)
# A model that is merely huge then fails to allocate. An OpenCL driver needs room for its compiler.
ADDRESS_SPACE, OPENCL_ADDRESS_SPACE = 256 << 20, 1536 << 20
PRODUCT = {"paddle_lite_py", "pyx"}
FORK = multiprocessing.get_context("fork")
CASES, RESULTS, LOOPS = range(3)


def _runs_a_loop(frame: FrameType) -> bool:
    if frame.f_code is not pl.Executor.run_block.__code__:
        return False
    return any(op.type == "while" for block in frame.f_locals["self"]._desc.blocks for op in block.ops)


class EndlessLoop(BaseException):
    """A `while` may rightly never end. It is stopped as Ctrl-C would stop it."""


class TooSlow(BaseException):
    pass


def each_random(seed: str, plain: bool, case: Callable[[Random], None]) -> None:
    if plain:
        for index in range(BATCH):
            case(Random(f"{seed}/{index}"))
        return
    settings = hypothesis.settings(
        max_examples=BATCH, database=None, deadline=None, suppress_health_check=list(hypothesis.HealthCheck)
    )
    hypothesis.seed(seed)(settings(hypothesis.given(hypothesis.strategies.randoms())(case)))()


def _limit_memory(size: int) -> None:
    # OpenBLAS takes its buffers on first use, and ends the process if it cannot.
    np.ones((256, 256)) @ np.ones((256, 256))
    held = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (held + size,) * 2)


class Campaign:
    """A child leaves each case in a file first, in case it dies of it."""

    def __init__(self, corpus: Corpus, target: str, folder: Path, plain: bool) -> None:
        self.corpus, self.target, self.folder, self.plain = corpus, target, folder, plain
        self.current, self.log = (folder / f"{target}.{os.getpid()}.{suffix}" for suffix in ("current", "log"))
        self.counts = FORK.RawArray("q", 3)
        self.on_cpu = pl.Runtime.current().device == "cpu"
        self.tick_seconds, self.most_seconds, self.deaf_seconds = BRISK if self.on_cpu and not SANITIZED else PATIENT
        self.ticks = 0

    def keep(self, name: str, report: str) -> None:
        path = self.folder / f"{name}.case"
        if not path.exists():
            path.write_bytes(self.current.read_bytes())
            path.with_suffix(".txt").write_text(report, errors="backslashreplace")

    def tick(self, number: int, frame: FrameType | None) -> None:
        # First, as Python drops an exception that is raised inside the collector's callback.
        self.wind_timers()
        if any(_runs_a_loop(each) for each, _ in traceback.walk_stack(frame)):
            raise EndlessLoop
        self.ticks += 1
        if self.ticks * self.tick_seconds > self.most_seconds:
            raise TooSlow

    def wind_timers(self, running: bool = True) -> None:
        signal.setitimer(signal.ITIMER_PROF, self.tick_seconds * running)
        signal.setitimer(signal.ITIMER_VIRTUAL, self.deaf_seconds * running)

    def is_exhausted(self) -> bool:
        return False

    def cases(self, seed: str) -> None:
        each_random(seed, self.plain, lambda rng: self.case(damaged(rng, self.corpus, self.target)))

    def case(self, model: Model | None) -> None:
        if model:
            self.current.write_bytes(pickle.dumps(model))
            self.counts[CASES] += 1
            self.ticks = 0
            try:
                try:
                    self.wind_timers()
                    self.counts[RESULTS] += attempt(model)
                finally:
                    self.wind_timers(False)
            except EndlessLoop:
                self.counts[LOOPS] += 1
            except (Exception, TooSlow) as error:
                frames = traceback.extract_tb((error.__cause__ or error).__traceback__)
                frame = [frames[0], *(each for each in frames if PRODUCT & set(Path(each.filename).parts))][-1]
                self.keep(f"{type(error).__name__}-{Path(frame.filename).stem}-{frame.lineno}", traceback.format_exc())

    def child(self, seed: str) -> None:
        os.dup2(os.open(self.log, os.O_WRONLY | os.O_CREAT | os.O_TRUNC), 2)
        # For the `print` operator.
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        faulthandler.enable(2)
        faulthandler.register(signal.SIGVTALRM, 2, chain=True)
        signal.signal(signal.SIGPROF, self.tick)
        if self.on_cpu:
            # An image operator would load a driver, which alone fills the address space.
            sys.modules["pyopencl"] = None
        # AddressSanitizer reserves terabytes, and has a limit of its own.
        if not SANITIZED:
            _limit_memory(ADDRESS_SPACE if self.on_cpu else OPENCL_ADDRESS_SPACE)
        warnings.simplefilter("ignore")
        self.cases(seed)

    def batch(self, seed: str) -> None:
        process = FORK.Process(target=self.child, args=(seed,))
        process.start()
        process.join()
        if process.exitcode:
            kind = "hang" if process.exitcode == -signal.SIGVTALRM else "crash"
            self.keep(f"{kind}-{self.target}-{seed}", self.log.read_text(errors="replace"))
        for path in (self.current, self.log):
            path.unlink(missing_ok=True)


class Sweep(Campaign):
    """Takes the models that are tried exhaustively in a fixed, shuffled order, so that a short run samples them all."""

    def __init__(self, corpus: Corpus, target: str, folder: Path, plain: bool) -> None:
        super().__init__(corpus, target, folder, plain)
        self.makers = extreme_models(corpus) + aliased_models(corpus) + long_lod_models(corpus)
        Random(0).shuffle(self.makers)

    def is_exhausted(self) -> bool:
        return self.counts[CASES] == len(self.makers)

    def cases(self, seed: str) -> None:
        rng = Random(seed)
        for make in self.makers[self.counts[CASES] :][:BATCH]:
            self.case(with_settings(rng, make()))
