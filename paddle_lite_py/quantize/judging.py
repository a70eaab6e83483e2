"""How far a quantised program's results are from the float one's."""

from collections.abc import Callable
from functools import partial

import numpy as np

from ..framework import Error, Program, dataflow
from .calibration import Sample
from .network import Network
from .observing import observed

# After one of these, the least error may reorder the boxes or change the rest of the sentence.
_DECISIONS = (
    *("arg_max", "arg_min", "argsort", "top_k", "top_p", "nms", "proposals", "yolo_box", "beam_search", "viterbi"),
    *("crf_decoding", "ctc_align", "multinomial", "sampling_id", "where_index", "masked_select"),
)
# A last axis at least this long is taken for scores, to which adding one number makes no difference.
_MANY_SCORES = 100


def judged_values(network: Network) -> list[str]:
    """The float outputs, and for those that follow a decision, such as an argmax or NMS, what it was made on."""
    # What the layers' errors reach.
    smooth: set[str] = set()
    decided: set[str] = set()
    judged = []
    for op in network.operators:
        if dataflow.sub_blocks(op) or op.type == "shape":
            continue
        written, inexact = dataflow.own_writes(op), [name for name in op.input_names if name in smooth]
        is_decision = any(word in op.type for word in _DECISIONS)
        if is_decision or op.type == "fetch":
            judged += inexact
        if (is_decision and inexact) or not decided.isdisjoint(op.input_names):
            decided.update(written)
        elif inexact or network.layer(op):
            smooth.update(written)
    floats = [name for name in dict.fromkeys(judged) if _is_float_tensor(network, name) and name not in decided]
    # If nothing else will do, the last layer's result, or the value that it becomes.
    return floats or [layer.result for layer in network.layers if layer.result in smooth][-1:]


def _is_float_tensor(network: Network, name: str) -> bool:
    found = network.type(name)
    return not found.is_array and found.dtype is not None and found.dtype.kind == "f"


class Judge:
    def __init__(self, network: Network, samples: list[Sample]) -> None:
        self.names, self._samples = judged_values(network), samples
        outputs = network.program.origin_program.output_names
        # A value that is written on each turn of a loop is judged on the first, before any decision.
        self._at_end = [name for name in self.names if name in outputs]
        self._on_the_way = [name for name in self.names if name not in outputs]
        run = self._runner(network.program)
        self._wanted = [run(sample) for sample in samples]

    def _runner(self, program: Program) -> Callable[[Sample], dict[str, np.ndarray]]:
        seen: dict[str, np.ndarray] = {}

        def keep_first(name: str, value: np.ndarray) -> None:
            if name not in seen:
                seen[name] = value.copy()

        predictor = observed(program, {name: partial(keep_first, name) for name in self._on_the_way})

        def run(sample: Sample) -> dict[str, np.ndarray]:
            seen.clear()
            outputs = dict(zip(predictor.output_names, predictor.run(sample), strict=True))
            return seen | {name: outputs[name] for name in self._at_end}

        return run

    def error(self, program: Program) -> float:
        """The root of the squared error over the squared spread, for the judged value where that is largest."""
        run, totals = self._runner(program), {name: np.zeros(2) for name in self.names}
        for sample, wanted in zip(self._samples, self._wanted, strict=True):
            try:
                found = run(sample)
            except Error:
                return np.inf
            for name in wanted.keys() & found.keys():
                totals[name] += _noise_and_signal(found[name], wanted[name])
        return max((float(np.sqrt(noise / signal)) for noise, signal in totals.values() if signal), default=0.0)


def _noise_and_signal(found: np.ndarray, wanted: np.ndarray) -> tuple[float, float]:
    if found.shape != wanted.shape:
        return 0.0, 0.0
    # Masks put infinities in both.
    finite = np.isfinite(wanted)
    found, wanted = (np.where(finite, each, 0) for each in (found, wanted))
    if wanted.ndim in (2, 3) and wanted.shape[-1] >= _MANY_SCORES:
        found, wanted = (each - each.mean(-1, keepdims=True) for each in (found, wanted))
    noise, signal = (float(np.square(each, dtype=np.float64).sum()) for each in (found - wanted, wanted))
    return noise if np.isfinite(noise) else np.inf, signal
