"""Matrix products get int8 weights, and find their inputs' ranges at run time."""

from . import int8
from .network import Network
from .progress import Progress
from .results import Result, layer_reports
from .tables import int8_tables
from .writing import Plan, write

# A product with fewer weights gains nothing, unless they are this share of a tiny model's.
_LEAST_WEIGHTS, _LEAST_SHARE = 1 << 13, 0.02


def quantize_without_samples(network: Network, progress: Progress) -> Result:
    candidates = network.candidates()
    least = min(_LEAST_WEIGHTS, _LEAST_SHARE * sum(layer.weights.size for layer in network.layers))
    chosen = [layer for layer in candidates if layer.is_product and layer.weights.size >= least]
    plan = Plan(tables=int8_tables(network))
    for layer in progress("Rounding weights", chosen):
        plan.layers[layer] = int8.with_run_time_range(layer)
    reasons = {layer: "too small to gain" if layer.is_product else "convolutions need samples" for layer in candidates}
    return Result(write(network, plan), list(layer_reports(network, plan, reasons).values()))
