"""Matrix products get int8 weights, and find their inputs' ranges at run time."""

import numpy as np

from . import int8
from .groups import Group, find_groups
from .layers import Layer
from .network import Network
from .progress import Progress
from .ranges import Ranges
from .results import Result, layer_reports
from .tables import int8_tables
from .writing import Plan, write

# A product with fewer weights gains nothing, unless they are this share of a tiny model's.
_LEAST_WEIGHTS, _LEAST_SHARE = 1 << 13, 0.02
# A gain this many times the median is an outlier. This power of the excess moves into the weights.
_OUTLIER, _TAMING = 2.5, 0.75


def quantize_without_samples(network: Network, progress: Progress) -> Result:
    candidates = network.candidates()
    least = min(_LEAST_WEIGHTS, _LEAST_SHARE * sum(layer.weights.size for layer in network.layers))
    chosen = [layer for layer in candidates if layer.is_product and layer.weights.size >= least]
    plan = Plan(tables=int8_tables(network))
    factors: dict[Layer, np.ndarray] = {}
    for group in find_groups(network, chosen):
        if (factor := _taming_factor(network, group)) is not None:
            plan.groups[group] = Ranges(factor, {})
            factors.update(dict.fromkeys(group.readers, factor))
    for layer in progress("Rounding weights", chosen):
        plan.layers[layer] = int8.with_run_time_range(layer, factors.get(layer))
    reasons = {layer: "too small to gain" if layer.is_product else "convolutions need samples" for layer in candidates}
    return Result(write(network, plan), list(layer_reports(network, plan, reasons).values()))


def _taming_factor(network: Network, group: Group) -> np.ndarray | None:
    """A layer norm's own weights show which channels it blows up, and those would take the range of the whole row."""
    (name,) = group.channels
    norm = network.producer(name)
    if norm.type != "layer_norm" or not norm.input("Scale") or not all(layer.reads_one_axis for layer in group.readers):
        return None
    gains = network.constant(norm.input("Scale")[0])
    if gains is None or gains.shape != group.channels[name].shape:
        return None
    excess = np.abs(gains) / np.median(np.abs(gains))
    # A small gain is not evened out, since it often stands before a channel that is huge.
    return np.maximum(excess, 1) ** -_TAMING if _OUTLIER < excess.max() < np.inf else None
