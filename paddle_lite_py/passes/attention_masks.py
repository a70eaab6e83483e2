"""What happens to attention's scores between their product and the softmax."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from .._native.attention import MOST_MASKS
from ..framework import OpDesc
from ..framework.dtypes import code_of
from ..graph.graph import Graph
from ..graph.regions import result_of
from .patterns import MATMULS, RESHAPES, Sizes, append_operator, as_scaled, fits_within, operand_orders, uniform_value

if TYPE_CHECKING:
    from .bands import Band

# It takes a value and the shape of the scores, and adds the operators that it looks through to a set of ids.
BandFinder = Callable[[Graph, str, Sizes, set[int]], "Band | None"]


class Mask:
    """One of the attention operator's `mask_kinds`, with what it takes."""

    def __init__(self, kind: str, source: str = "", fill: float = 0.0, **attrs: Any) -> None:
        self.kind, self.source, self.fill, self.attrs = kind, source, fill, attrs
        # What the source has yet to go through: an operator type and its attributes.
        self.steps: list[tuple[str, dict[str, Any]]] = []


class Scores:
    """factor * product, and then each of the masks."""

    def __init__(self, product: OpDesc, factor: float) -> None:
        self.product, self.factor = product, factor
        self.masks: list[Mask] = []
        # The scores' names along the way, and the ids of the operators that attention would stand in for.
        self.names = [result_of(product)]
        self.covered: set[int] = set()

    @property
    def is_windowed(self) -> bool:
        return any(mask.kind == "added_in_windows" for mask in self.masks)

    def written(self, graph: Graph) -> tuple[list[OpDesc], list[str], dict[str, Any]]:
        """The operators that the masks need, and attention's Mask inputs and attributes for them."""
        added: list[OpDesc] = []
        names, attrs = [], {}
        for mask in self.masks:
            attrs.update(mask.attrs)
            name = mask.source
            for op_type, settings in mask.steps:
                name = append_operator(graph, added, op_type, {"X": [name]}, **settings)
            if name:
                names.append(name)
        if any(mask.kind != "added" for mask in self.masks):
            attrs.update(mask_kinds=[mask.kind for mask in self.masks], mask_fills=[mask.fill for mask in self.masks])
        return added, names, attrs


def find_scores(graph: Graph, softmax: OpDesc, find_band: BandFinder | None) -> Scores | None:
    """None unless the scores come from a product, and would no longer be needed."""
    scores = _Tracer(graph, find_band).trace(softmax.input("X")[0], MOST_MASKS)
    if scores is None:
        return None
    scores.covered.add(id(softmax))
    is_private = all(id(reader) in scores.covered for name in scores.names for reader in graph.readers(name))
    return scores if is_private else None


class _Tracer:
    def __init__(self, graph: Graph, find_band: BandFinder | None) -> None:
        self._graph, self._find_band = graph, find_band

    def trace(self, name: str, masks_left: int) -> Scores | None:
        op = self._graph.producer(name)
        if op is None:
            return None
        if op.type in MATMULS:
            return Scores(op, op.attrs.get("alpha", 1.0))
        if op.type == "scale":
            scores = self._scaled(op)
        elif masks_left and op.type == "elementwise_add":
            scores = self._added(op, masks_left - 1)
        elif masks_left and op.type in ("where", "masked_fill"):
            scores = self._filled(op, masks_left - 1)
        elif masks_left and op.type in RESHAPES:
            scores = self._added_in_another_shape(op, masks_left - 1)
        else:
            return None
        if scores is not None:
            scores.names.append(name)
            scores.covered.add(id(op))
        return scores

    def _scaled(self, op: OpDesc) -> Scores | None:
        scaled = as_scaled(op)
        scores = None if scaled is None or scaled.shift else self.trace(scaled.source, 0)
        if scaled is not None and scores is not None:
            scores.factor *= scaled.factor
        return scores

    def _added(self, op: OpDesc, masks_left: int) -> Scores | None:
        for source, other in operand_orders(op) if op.attrs.get("axis", -1) == -1 else ():
            scores = None if source == other else self.trace(source, masks_left)
            if scores is None or other in scores.names:
                continue
            band = self._band(scores, other)
            if band is not None and band.inside == 0:
                scores.masks.append(Mask("band_added", fill=band.outside, **band.attributes()))
            else:
                scores.masks.append(Mask("added", self._unexpanded(scores, other)))
            return scores
        return None

    def _filled(self, op: OpDesc, masks_left: int) -> Scores | None:
        if op.type == "masked_fill":
            condition, choices = op.input("Mask")[0], [(op.input("X")[0], op.input("Value")[0], False)]
        else:
            x, y = op.input("X")[0], op.input("Y")[0]
            condition, choices = op.input("Condition")[0], [(x, y, True), (y, x, False)]
        for source, other, keeps in choices:
            scores = self.trace(source, masks_left)
            fill = None if scores is None else self._fill(scores, other)
            if scores is not None and fill is not None and self._graph.type(condition).dtype == np.bool_:
                scores.masks.append(self._kept(scores, condition, keeps, fill))
                return scores
        return None

    def _fill(self, scores: Scores, name: str) -> float | None:
        op = self._graph.producer(name, "fill_any_like")
        if op is not None and op.input("X")[0] in scores.names:
            scores.covered.add(id(op))
        elif not fits_within(self._graph.type(name).shape, self._shape(scores)):
            return None
        return uniform_value(self._graph, name)

    def _kept(self, scores: Scores, condition: str, keeps: bool, fill: float) -> Mask:
        """The scores stay where the condition equals `keeps`."""
        condition = self._unexpanded(scores, condition)
        while negation := self._graph.producer(condition, "logical_not"):
            if self._graph.type(negation.input("X")[0]).dtype != np.bool_:
                break
            condition, keeps = negation.input("X")[0], not keeps
        band = self._band(scores, condition)
        band = band and band.with_inside(float(keeps))
        if band is not None:
            return Mask("band_kept", fill=fill, **band.attributes())
        mask = Mask("kept", condition, fill)
        if not keeps:
            mask.steps.append(("logical_not", {}))
        mask.steps.append(("cast", {"in_dtype": code_of("bool"), "out_dtype": code_of("float32")}))
        return mask

    def _added_in_another_shape(self, back: OpDesc, masks_left: int) -> Scores | None:
        add = self._graph.sole_producer(back.input("X")[0], "elementwise_add")
        for source, other in operand_orders(add) if add and add.attrs.get("axis", -1) == -1 else ():
            there = self._graph.sole_producer(source, *RESHAPES)
            scores = None if there is None else self.trace(there.input("X")[0], masks_left)
            mask = None if scores is None else self._reshaped_mask(scores, source, other, result_of(back))
            if scores is not None and mask is not None:
                scores.masks.append(mask)
                scores.covered.add(id(there))
                return scores
        return None

    def _reshaped_mask(self, scores: Scores, reshaped: str, source: str, restored: str) -> Mask | None:
        before, shape, own, after = (self._graph.type(n).shape for n in (scores.names[-1], reshaped, source, restored))
        if None in (before, shape, own, after) or len(before) < 3 or before[1:] != after[1:]:
            return None
        if own == shape and all(isinstance(size, int) and size > 0 for size in before[1:]):
            mask = Mask("added", source)
            mask.steps.append(("reshape2", {"shape": [-1, *before[1:]]}))
            return mask
        # Windows of an image, or heads that were merged into the batch.
        if scores.is_windowed or shape[2:] != before[1:] or len(own) != len(shape):
            return None
        if isinstance(shape[1], int) and shape[1] > 1:
            return Mask("added_in_windows", source, windows=shape[1])
        return Mask("added_in_windows", source) if shape[1] == own[1] != 1 else None

    def _shape(self, scores: Scores) -> Sizes:
        return self._graph.type(scores.names[0]).shape

    def _band(self, scores: Scores, name: str) -> Band | None:
        if self._find_band is None or any("band" in mask.attrs for mask in scores.masks):
            return None
        looked_through: set[int] = set()
        band = self._find_band(self._graph, name, self._shape(scores), looked_through)
        if band is not None:
            scores.covered |= looked_through
        return band

    def _unexpanded(self, scores: Scores, name: str) -> str:
        """Attention broadcasts a mask by itself."""
        op = self._graph.producer(name, "expand_v2", "expand_as_v2")
        if op is None:
            return name
        is_like_scores = bool(op.input("Y")) and op.input("Y")[0] in scores.names
        if not is_like_scores and not fits_within(self._graph.type(name).shape, self._shape(scores)):
            return name
        scores.covered.add(id(op))
        return op.input("X")[0]
