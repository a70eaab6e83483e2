"""A quantised program, with what was learnt in making it."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from ..framework import Program
from .calibration import Sample
from .layers import Layer
from .network import Network
from .writing import Plan


@dataclass
class LayerReport:
    # That of its weights.
    name: str
    kind: str
    # Why it is in float. Empty for int8.
    reason: str
    # Relative, in its own result.
    error: float | None = None
    # The outputs' error if it alone is in int8. It is measured only when the whole model exceeds the tolerance.
    harm: float | None = None


@dataclass
class Result:
    program: Program
    layers: list[LayerReport]
    # Some of the samples, and the error on them of the `judged` values.
    samples: list[Sample] = field(default_factory=list)
    error: float | None = None
    judged: list[str] = field(default_factory=list)

    @property
    def caveat(self) -> str:
        reasons = sorted({layer.reason for layer in self.layers})
        if "" in reasons:
            return ""
        return (
            f"no layer was quantised: {'; '.join(reasons) or 'there is no convolution or product of float32 weights'}"
        )


def layer_reports(network: Network, plan: Plan, reasons: Mapping[Layer, str]) -> dict[Layer, LayerReport]:
    reports = {}
    for layer in network.layers:
        report = reports[layer] = LayerReport(layer.weights_name.partition("@")[0], layer.describe(), "")
        if layer in plan.layers:
            report.error = plan.layers[layer].error
        else:
            report.reason = reasons.get(layer, "no int8 kernel")
    return reports
