"""Find where the optimized program, on any device, first parts from the origin on the CPU."""

from dataclasses import dataclass

import numpy as np

from ..framework import Error, LoDTensor, Program, dataflow
from ..runtime import Predictor, Runtime

# Rounding noise in a tensor that should be all zeros is no difference.
_SMALLEST_SCALE = 1e-3


@dataclass(frozen=True)
class Difference:
    too_large: bool
    text: str


def difference(expected: LoDTensor, actual: LoDTensor, tolerance: float) -> Difference:
    wanted, got = np.asarray(expected), np.asarray(actual)
    if (wanted.shape, wanted.dtype, expected.lod()) != (got.shape, got.dtype, actual.lod()):
        return Difference(True, f"DIFFERS: {actual!r}, where the origin gives {expected!r}")
    finite = np.isfinite(wanted) & np.isfinite(got) & (wanted.dtype.kind in "fc")
    if unequal := np.count_nonzero((wanted != got) & ~finite & ~(np.isnan(wanted) & np.isnan(got))):
        kind = " that are not finite" if wanted.dtype.kind in "fc" else ""
        return Difference(True, f"DIFFERS in {unequal} of {wanted.size} values{kind}")
    wide = np.result_type(wanted.dtype, np.float64)
    scale = np.abs(wanted[finite]).max(initial=0)
    error = float(np.abs(wanted[finite].astype(wide) - got[finite]).max(initial=0) / max(scale, _SMALLEST_SCALE))
    verdict = "DIFFERS by" if error > tolerance else "agrees within"
    return Difference(error > tolerance, f"{verdict} {error:.2g} of its largest magnitude" if error else "is equal")


class Comparison:
    def __init__(self, program: Program, feeds: dict[str, LoDTensor], runtime: Runtime, tolerance: float) -> None:
        self._program, self._feeds, self._runtime, self._tolerance = program, feeds, runtime, tolerance

    def of_outputs(self) -> dict[str, Difference]:
        expected, again = self._origin(self._program), self._origin(self._program)
        actual = self._optimized(self._program)
        return {
            name: Difference(False, "not compared, since it is random")
            if difference(wanted, repeated, 0).too_large
            else difference(wanted, got, self._tolerance)
            for name, wanted, repeated, got in zip(
                self._program.origin_program.output_names, expected, again, actual, strict=True
            )
        }

    def first_difference(self, name: str, found: Difference) -> tuple[int | None, str, Difference]:
        """Given a variable that differs: one that it depends on, differs too, and is made from values that agree.

        Each probe cuts the program off at one variable, so that whatever precedes it is fused as usual.
        """
        history = _History(self._program)
        position, cleared = history.last_writers.get(name), set[tuple[int, str]]()
        while position is not None and (suspects := sorted(history.values_before(position) - cleared)):
            probe = at, variable = suspects[len(suspects) // 2]
            result = self._probe(variable)
            if result is None:
                cleared.add(probe)
            elif result.too_large:
                position, name, found = at, variable, result
            else:
                cleared |= {probe, *history.values_before(at)}
        return position, name, found

    def _probe(self, name: str) -> Difference | None:
        """None for a variable that holds no tensor afterwards."""
        try:
            part = self._program.prune(list(self._feeds), name)
            (expected,) = self._origin(part)
        except Error:
            return None
        return difference(expected, self._optimized(part)[0], self._tolerance)

    def _origin(self, program: Program) -> list[LoDTensor]:
        return Predictor(program, device="cpu", precision="normal", optimize=False).run_tensors(self._feeds)

    def _optimized(self, program: Program) -> list[LoDTensor]:
        try:
            with self._runtime:
                return Predictor(program).run_tensors(self._feeds)
        except Error as error:
            raise Error(f"the origin runs on the CPU, but the optimized program fails: {error}") from None


class _History:
    """Which operators of block 0 depend on which."""

    def __init__(self, program: Program) -> None:
        origin = program.origin_program
        self.last_writers: dict[str, int] = {}
        self._sources: list[set[tuple[int, str]]] = []
        for position, op in enumerate(origin.blocks[0].ops):
            read = [name for name in dataflow.reads(origin, op) if name in self.last_writers]
            self._sources.append({(self.last_writers[name], name) for name in read})
            if op.type not in ("feed", "fetch"):
                self.last_writers.update(dict.fromkeys(dataflow.writes(origin, op), position))

    def values_before(self, position: int) -> set[tuple[int, str]]:
        """(writer, name) of all that an operator depends on, less values that are later overwritten."""
        found: set[tuple[int, str]] = set()
        pending = [position]
        while pending:
            fresh = self._sources[pending.pop()] - found
            found |= fresh
            pending += [writer for writer, _ in fresh]
        return {(writer, name) for writer, name in found if self.last_writers[name] == writer}
