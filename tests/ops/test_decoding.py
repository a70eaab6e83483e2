import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import noise, run_op, run_tensors

import paddle_lite_py as pl


def column(values, *lod, dtype="int64"):
    return pl.LoDTensor(np.array(values, dtype)[:, None], lod)


def words(*texts):
    return column([*"".join(texts).encode()], [0, *np.cumsum([len(text) for text in texts])])


def test_ctc_align_does_not_merge_across_sequences():
    tokens = column([1, 1, 0, 1, 2, 2, 2, 0], [0, 5, 7, 8])
    out = run_tensors("ctc_align", {"Input": tokens}, ["Output"])["Output"]
    assert (np.ravel(out).tolist(), out.lod()) == ([1, 1, 2, 2], [[0, 3, 4, 4]])
    assert run_op("ctc_align", {"Input": tokens}, "Output", blank=1, merge_repeated=False).size == 5


def test_ctc_align_of_only_blanks_can_be_scored():
    out = run_tensors("ctc_align", {"Input": column([0, 0], [0, 2])}, ["Output"])["Output"]
    assert (np.asarray(out).tolist(), out.lod()) == ([[-1]], [[0, 0]])
    assert run_op("edit_distance", {"Hyps": out, "Refs": words("abc")}).tolist() == [[3]]


def test_ctc_align_padded():
    inputs = {"Input": np.array([[1, 1, 0, 2], [3, 3, 4, 4]]), "InputLength": np.array([[4], [2]])}
    out = run_tensors("ctc_align", inputs, ["Output", "OutputLength"], padding_value=9)
    assert np.asarray(out["Output"]).tolist() == [[1, 2, 9, 9], [3, 9, 9, 9]]
    assert np.asarray(out["OutputLength"]).tolist() == [[2], [1]]


def test_edit_distance():
    inputs = {"Hyps": words("kitten", "", "flaw"), "Refs": words("sitting", "ab", "lawn")}
    assert run_op("edit_distance", inputs).tolist() == [[3], [2], [2]]
    assert_allclose(run_op("edit_distance", inputs, normalized=True), [[3 / 7], [1], [1 / 2]], 1e-6)
    padded = {"Hyps": [[1, 2, 3]], "Refs": [[1, 3]], "HypsLength": [2], "RefsLength": [1]}
    assert run_op("edit_distance", {slot: np.array(value) for slot, value in padded.items()}).tolist() == [[1]]
    with pytest.raises(pl.Error, match="empty reference"):
        run_op("edit_distance", {"Hyps": words("a", "b"), "Refs": words("a", "")}, normalized=True)


def test_gather_tree():
    ids, parents = np.array([[[1, 2]], [[3, 4]], [[5, 6]]]), np.array([[[0, 0]], [[1, 1]], [[1, 0]]])
    assert run_op("gather_tree", {"Ids": ids, "Parents": parents}).tolist() == [[[2, 2]], [[4, 3]], [[5, 6]]]
    with pytest.raises(pl.Error, match="out of range"):
        run_op("gather_tree", {"Ids": ids, "Parents": parents - 1})


def beam_step(pre_ids, pre_scores, scores, sources, **attrs):
    lod = [sources, range(len(pre_ids) + 1)]
    inputs = {
        "pre_ids": column(pre_ids, *lod),
        "pre_scores": column(pre_scores, *lod, dtype="float32"),
        "scores": pl.LoDTensor(np.array(scores, "float32"), lod),
    }
    outputs = ["selected_ids", "selected_scores", "parent_idx"]
    out = run_tensors("beam_search", inputs, outputs, beam_size=2, end_id=0, **attrs)
    return [np.ravel(out[slot]).tolist() for slot in outputs], out["selected_ids"].lod()


def test_beam_search_keeps_an_ended_beam_and_drops_an_ended_source():
    scores = [[1, 2, 3], [9, 9, 9], [9, 9, 9], [9, 9, 9], [1, 0, 0], [2, 7, 8]]
    out, lod = beam_step([5, 0, 0, 0, 5, 5], [0, 4, 1, 1, 0, 0], scores, [0, 2, 4, 6])
    assert out == [[2, 0, 2, 1], [3, 4, 8, 7], [0, 1, 5, 5]]
    assert lod == [[0, 2, 4, 6], [0, 1, 2, 2, 2, 2, 4]]


def test_beam_search_accumulates_probabilities():
    (ids, scores, _), _ = beam_step([5], [-1], [[0.25, 0.5, 0.125]], [0, 1], is_accumulated=False)
    assert ids == [1, 0]
    assert_allclose(scores, np.log([0.5, 0.25]) - 1, 1e-6)


def test_beam_search_breaks_ties_as_paddle_does():
    assert beam_step([5, 5], [0, 0], [[1, 1, 1], [1, 1, 1]], [0, 2])[0] == [[0, 2], [1, 1], [1, 1]]


def test_beam_search_decode():
    # Source 0 has one beam that ends early; source 1 drops out before the last step.
    steps = [
        ([9, 9], [0, 0], [0, 1, 2], [0, 1, 2]),
        ([0, 4, 0], [1, 2, 5], [0, 1, 2], [0, 2, 3]),
        ([0, 6], [1, 3], [0, 2, 3], [0, 1, 2, 2]),
    ]
    scope = pl.Scope()
    for ids, scores, *lod in steps:
        scope.var("ids").get_lod_tensor_array().append(column(ids, *lod))
        scope.var("scores").get_lod_tensor_array().append(column(scores, *lod, dtype="float32"))
    slots = {"Ids": ["ids"], "Scores": ["scores"]}, {"SentenceIds": ["words"], "SentenceScores": ["totals"]}
    pl.ops.BeamSearchDecode(*slots, {"beam_size": 2, "end_id": 0}, scope).run()
    assert np.asarray(scope.var("words").get_tensor()).tolist() == [9, 4, 6, 9, 0, 9, 0]
    assert np.asarray(scope.var("totals").get_tensor()).tolist() == [0, 2, 3, 0, 1, 0, 5]
    assert scope.var("words").get_tensor().lod() == [[0, 2, 3], [0, 3, 5, 7]]


def exhaustive(emissions, start, stop, moves):
    """The best score and path, by trying every path."""
    paths = np.array([*itertools.product(range(len(start)), repeat=len(emissions))])
    scores = start[paths[:, 0]] + stop[paths[:, -1]] + emissions[range(len(emissions)), paths].sum(1)
    scores += moves[paths[:, :-1], paths[:, 1:]].sum(1)
    return scores.max(), paths[scores.argmax()].tolist()


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("tags", [1, 3, 16, 21])
def test_crf_decoding(tags, dtype):
    emissions, table = noise(4, tags).astype(dtype), noise(tags + 2, tags).astype(dtype)
    expected = [tag for rows in (emissions[:3], emissions[3:]) for tag in exhaustive(rows, *table[:2], table[2:])[1]]
    inputs = {"Emission": pl.LoDTensor(emissions, [[0, 3, 3, 4]]), "Transition": table}
    path = run_tensors("crf_decoding", inputs, ["ViterbiPath"])["ViterbiPath"]
    assert (np.ravel(path).tolist(), path.lod()) == (expected, [[0, 3, 3, 4]])


def test_crf_decoding_padded_with_labels():
    inputs = {
        "Emission": np.eye(2, dtype="f")[[[1, 0, 1]]],
        "Transition": np.zeros((4, 2), "f"),
        "Length": np.array([2]),
    }
    assert run_op("crf_decoding", inputs, "ViterbiPath").tolist() == [[1, 0, 0]]
    assert run_op("crf_decoding", {**inputs, "Label": np.array([[0, 0, 0]])}, "ViterbiPath").tolist() == [[0, 1, 0]]
    with pytest.raises(pl.Error, match="from 0 to 3"):
        run_op("crf_decoding", {**inputs, "Length": np.array([4])}, "ViterbiPath")
    with pytest.raises(pl.Error, match="do not fit 2 tags"):
        run_op("crf_decoding", {**inputs, "Transition": np.zeros((2, 2), "f")}, "ViterbiPath")


@pytest.mark.parametrize("with_ends", [False, True])
def test_viterbi_decode(with_ends):
    emissions, moves = noise(2, 4, 5), noise(5, 5)
    inputs = {"Input": emissions, "Transition": moves, "Length": np.array([3, 1])}
    out = run_tensors("viterbi_decode", inputs, ["Scores", "Path"], include_bos_eos_tag=with_ends)
    ends = moves[[-1, -2]] * with_ends
    scores, paths = zip(
        exhaustive(emissions[0, :3], *ends, moves), exhaustive(emissions[1, :1], *ends, moves), strict=True
    )
    assert_allclose(out["Scores"], scores, 1e-5)
    assert np.asarray(out["Path"]).tolist() == [paths[0], [*paths[1], 0, 0]]
