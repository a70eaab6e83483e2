"""From scores to token sequences: beam search and edit distance."""

from itertools import pairwise

import numpy as np

from .._native.operator import Operator, register
from .._native.typed import UNKNOWN
from ..framework import Error, LoDTensor
from ..framework.access import lod_of
from ._lod import checked_lengths, offsets_of, owners_of, require_same_batch, row_offsets
from ._rules import declare_like


def _tokens(operator: Operator, slot: str, length_slot: str) -> tuple[np.ndarray, np.ndarray]:
    """The tokens of every sequence, end to end, and the lengths: from a padded matrix, or from a LoD."""
    tokens = operator.input(slot)
    if not operator.has_input(length_slot):
        return tokens.reshape(len(tokens)), np.diff(row_offsets(operator, slot, 0))
    lengths = checked_lengths(operator.input(length_slot), len(tokens), tokens.shape[1])
    return tokens.reshape(tokens.shape[:2])[np.arange(tokens.shape[1]) < lengths[:, None]], lengths


def _levenshtein(hypothesis: np.ndarray, reference: np.ndarray) -> int:
    columns = np.arange(len(reference) + 1)
    costs = columns
    for token in hypothesis:
        edited = costs + 1
        edited[1:] = np.minimum(edited[1:], costs[:-1] + (reference != token))
        # An insertion adds 1 for each column, so a running minimum finds the best run of them.
        costs = np.minimum.accumulate(edited - columns) + columns
    return int(costs[-1])


@register("edit_distance")
class EditDistance(Operator):
    def _infer(self) -> None:
        self._declare("Out", (UNKNOWN, 1), np.float32)
        self._declare("SequenceNum", (1,), np.int64)

    def compute(self) -> None:
        hypotheses, references = self._sequences("Hyps"), self._sequences("Refs")
        require_same_batch(len(hypotheses), len(references))
        distances = np.array([_levenshtein(*pair) for pair in zip(hypotheses, references, strict=True)], np.float32)
        if self.attr("normalized", False):
            if not all(map(len, references)):
                raise Error("a distance cannot be normalized by an empty reference")
            distances /= np.array([len(reference) for reference in references], np.float32)
        self.set_output("Out", distances[:, None])
        self.set_output("SequenceNum", np.array([len(distances)], np.int64))

    def _sequences(self, slot: str) -> list[np.ndarray]:
        lod = self.lod(slot)
        if lod and lod[-1][-1] == 0:
            # ctc_align's result when every sequence is empty.
            return [np.empty(0, np.int64)] * (len(lod[0]) - 1)
        tokens, lengths = _tokens(self, slot, f"{slot}Length")
        return np.split(tokens, np.cumsum(lengths))[:-1]


@register("gather_tree")
class GatherTree(Operator):
    def _infer(self) -> None:
        declare_like(self, "Out", "Ids")

    def compute(self) -> None:
        ids, parents = self.input("Ids"), self.input("Parents")
        if ids.ndim != 3 or ids.shape != parents.shape:
            raise Error("Ids and Parents must both be [steps, batch, beams]")
        out = np.empty_like(ids)
        batch, beams = np.indices(ids.shape[1:])
        for step in reversed(range(len(ids))):
            if ((beams < 0) | (beams >= ids.shape[2])).any():
                raise Error(f"a parent at step {step + 1} is out of range for {ids.shape[2]} beams")
            out[step] = ids[step, batch, beams]
            beams = parents[step, batch, beams]
        self.set_output("Out", out)


def _best_candidates(scores: np.ndarray, prefixes: np.ndarray, count: int) -> np.ndarray:
    """The places of the `count` best scores, by prefix and then best first. A tie goes to the later prefix."""
    places = np.arange(len(scores))
    if len(scores) > count:
        places = places[~(scores < np.partition(scores, -count)[-count])]
    ranked = places[np.lexsort((-prefixes[places], -scores[places]))]
    best = ranked[:count].copy()
    if len(ranked) > count:
        # Paddle inserts candidates in order, and one that equals the last of a full beam takes its place.
        latest = ranked[(scores[ranked] == scores[best[-1]]) & (prefixes[ranked] == prefixes[best[-1]])].max(initial=0)
        if latest > best.max():
            best[-1] = latest
    return best[np.argsort(prefixes[best], kind="stable")]


@register("beam_search")
class BeamSearch(Operator):
    """One step. Each row of `scores` holds the candidates that follow one prefix; the LoD groups prefixes by source."""

    def prepare(self) -> None:
        if self.attr("beam_size") < 1:
            raise Error("beam_size must be at least 1")

    def _infer(self) -> None:
        self._declare("selected_ids", (UNKNOWN, 1), np.int64, lod_level=2)
        self._declare("selected_scores", (UNKNOWN, 1), np.float32, lod_level=2)
        self._declare("parent_idx", (UNKNOWN,), np.int32)

    def compute(self) -> None:
        sources, end_id = row_offsets(self, "scores", self.attr("level", 0)), self.attr("end_id")
        count = sources[-1]
        ended = self.input("pre_ids").reshape(count) == end_id
        ids, scores, prefixes = self._candidates(ended, self.input("pre_scores").reshape(count, 1))
        chosen = [np.empty(0, np.int64)]
        for start, end in pairwise(np.searchsorted(prefixes, sources)):
            best = start + _best_candidates(scores[start:end], prefixes[start:end], self.attr("beam_size"))
            # A source drops out one step after its last beam has ended, so that the end token is written once.
            if not ended[prefixes[best]].all():
                chosen.append(best)
        places = np.concatenate(chosen)
        lod = [sources.tolist(), offsets_of(np.bincount(prefixes[places], minlength=count))]
        self.set_output("selected_ids", ids[places, None], lod)
        self.set_output("selected_scores", scores[places, None], lod)
        self.set_output("parent_idx", prefixes[places].astype(np.int32))

    def _candidates(self, ended: np.ndarray, old_scores: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The id, total score and prefix of each. A prefix that has ended has one: to stay as it is."""
        scores = self.input("scores")
        scores = scores.reshape(len(scores), np.prod(scores.shape[1:], dtype=int))
        columns = np.arange(scores.shape[1])
        ids = self.input("ids").reshape(scores.shape) if self.has_input("ids") else columns
        if not self.attr("is_accumulated", True):
            scores = old_scores + np.log(scores)
        ended = ended[:, None]
        offered = ~ended | (columns == 0)
        ids = np.broadcast_to(np.where(ended, self.attr("end_id"), ids), scores.shape)
        scores = np.where(ended, old_scores, scores)
        return ids[offered].astype(np.int64), scores[offered].astype(np.float32), owners_of(offered.sum(axis=1))


@register("beam_search_decode")
class BeamSearchDecode(Operator):
    """Follows the steps that beam_search chose back from the end, into each source's sentences, best first."""

    pure = False
    _infers_from_any = True

    def _infer(self) -> None:
        scores = self._type("Scores")
        self._declare("SentenceIds", (UNKNOWN,), np.int64, lod_level=2)
        self._declare("SentenceScores", (UNKNOWN,), scores.element.dtype if scores.is_array else None, lod_level=2)

    def compute(self) -> None:
        step_ids, step_scores = (self.input_vars(slot)[0].get_lod_tensor_array() for slot in ("Ids", "Scores"))
        if not step_ids or len(step_ids) != len(step_scores):
            raise Error(
                f"Ids and Scores must have one number of steps, above 0; got {len(step_ids)}, {len(step_scores)}"
            )
        if any(len(lod_of(ids)) != 2 for ids in step_ids):
            raise Error("every step of Ids must have a LoD of 2 levels")
        sources = [self._sentences(step_ids, step_scores, source) for source in range(len(lod_of(step_ids[0])[0]) - 1)]
        sentences = [sentence for source in sources for sentence in source]
        lod = [offsets_of([len(each) for each in level]) for level in (sources, sentences)]
        words = [word for sentence in sentences for word in reversed(sentence)]
        score_type = np.asarray(step_scores[0]).dtype
        self.set_output("SentenceIds", np.array([word_id for word_id, _ in words], np.int64), lod)
        self.set_output("SentenceScores", np.array([score for _, score in words], score_type), lod)

    def _sentences(
        self, step_ids: list[LoDTensor], step_scores: list[LoDTensor], source: int
    ) -> list[list[tuple[int, float]]]:
        """One source's sentences, as (id, score) from the last word to the first."""
        end_id = self.attr("end_id")
        sentences: list[list[tuple[int, float]]] = []
        rows: list[int] = []
        for ids, scores in zip(reversed(step_ids), reversed(step_scores), strict=True):
            prefix_offsets, row_starts = lod_of(ids)
            if not rows:
                rows = list(range(row_starts[prefix_offsets[source]], row_starts[prefix_offsets[source + 1]]))
                sentences = [[] for _ in rows]
            words = zip(np.ravel(ids)[rows].tolist(), np.ravel(scores)[rows].tolist(), strict=True)
            for sentence, word in zip(sentences, words, strict=True):
                if word[0] != end_id or not sentence:
                    sentence.append(word)
            rows = (np.searchsorted(row_starts, rows, side="right") - 1).tolist()
        sentences.sort(key=lambda sentence: -sentence[0][1])
        return sentences
