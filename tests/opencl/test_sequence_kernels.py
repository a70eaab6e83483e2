"""Recurrent layers and the other operators over sequences, against the CPU's."""

import numpy as np
import pytest
from support import noise, single

import paddle_lite_py as pl

OFFSETS = [0, 4, 4, 5, 12]
GATES = {"LSTM": 4, "GRU": 3, "RNN_TANH": 1, "RNN_RELU": 1}


def sequences(width):
    return pl.LoDTensor(noise(OFFSETS[-1], width), [OFFSETS])


def weights(*shape, seed=0):
    return noise(*shape, seed=seed) / np.float32(max(shape)) ** 0.5


def rnn(mode, size, layers, directions, lengths=None, has_biases=True):
    matrices, width, count = [], GATES[mode] * size, layers * directions
    for index in range(count):
        depth = 5 if index < directions else directions * size
        matrices += [weights(width, depth, seed=index), weights(width, size, seed=count + index)]
    biases = [noise(width, seed=index) / 2 for index in range(2 * count * has_biases)]
    states = [noise(count, 3, size, seed=seed) for seed in range(2 if mode == "LSTM" else 1)]
    feeds = {"Input": noise(6, 3, 5), "PreState": states}
    if lengths:
        feeds["SequenceLength"] = np.int32(lengths)
    attrs = {"mode": mode, "hidden_size": size, "num_layers": layers, "is_bidirec": directions == 2}
    return single("rnn", feeds, {"WeightList": matrices + biases}, ["Out", *["State"] * len(states)], **attrs)


@pytest.mark.parametrize("mode", GATES)
@pytest.mark.parametrize(("size", "layers", "directions", "lengths"), [(8, 1, 1, None), (7, 2, 2, [3, 6, 0])])
def test_rnn(agrees, mode, size, layers, directions, lengths):
    agrees(*rnn(mode, size, layers, directions, lengths))


def test_rnn_in_half(agrees):
    agrees(*rnn("LSTM", 8, 2, 2), precision="low")


def test_rnn_with_more_gates_than_a_work_group_takes_at_once(agrees):
    agrees(*rnn("LSTM", 261, 1, 1, [2, 0, 1], has_biases=False))


@pytest.mark.parametrize("attrs", [{}, {"is_reverse": True, "origin_mode": True, "activation": "relu"}])
@pytest.mark.parametrize("size", [5, 8])
def test_gru(agrees, size, attrs):
    feeds = {"Input": sequences(3 * size), "H0": noise(4, size)}
    agrees(*single("gru", feeds, {"Weight": weights(size, 3 * size), "Bias": noise(1, 3 * size)}, "Hidden", **attrs))


@pytest.mark.parametrize("peepholes", [True, False])
def test_lstm(agrees, peepholes):
    feeds = {"Input": sequences(20), "H0": noise(4, 5), "C0": noise(4, 5, seed=1)}
    given = {"Weight": weights(5, 20), "Bias": noise(1, 35 if peepholes else 20)}
    agrees(*single("lstm", feeds, given, ["Hidden", "Cell"], use_peepholes=peepholes, is_reverse=peepholes))


@pytest.mark.parametrize(("size", "projected"), [(6, 3), (3, 17)])
def test_lstm_with_a_projection(agrees, size, projected):
    given = {"Weight": weights(projected, 4 * size), "ProjWeight": weights(size, projected), "Bias": noise(1, 7 * size)}
    limits = {"cell_clip": 0.7, "proj_clip": 0.1}
    agrees(*single("lstmp", {"Input": sequences(4 * size)}, given, ["Projection", "Cell"], **limits))


@pytest.mark.parametrize(
    ("op_type", "given", "output", "attrs"),
    [
        ("fusion_gru", {"WeightX": weights(7, 15), "WeightH": weights(5, 15)}, "Hidden", {}),
        ("fusion_lstm", {"WeightX": weights(7, 20), "WeightH": weights(5, 20), "Bias": noise(1, 35)}, "Hidden", {}),
        ("search_grnn", {"Wi": weights(3, 5, 7), "Wh": weights(3, 5, 5)}, "Out", {"num_hidden": 5}),
    ],
)
def test_layers_that_make_their_own_gates(agrees, op_type, given, output, attrs):
    agrees(*single(op_type, {"X": sequences(7)}, given, output, **attrs))


def test_recurrent_weights_that_do_not_fit_are_an_error():
    program, x = single("gru", {"Input": sequences(15)}, {"Weight": noise(5, 14)}, "Hidden")
    with pytest.raises(pl.Error, match="input Weight has shape"):
        pl.Predictor(program, device="opencl", optimize=False).run([x])


@pytest.mark.parametrize("pooling", ["SUM", "AVERAGE", "SQRT", "MAX", "MIN", "FIRST", "LAST"])
@pytest.mark.parametrize("width", [8, 5])
def test_sequence_pool(agrees, pooling, width):
    agrees(*single("sequence_pool", {"X": sequences(width)}, pooltype=pooling, pad_value=1.5))


@pytest.mark.parametrize(("width", "start"), [(8, -1), (5, -3), (3, 1)])
def test_sequence_conv(agrees, width, start):
    given = {"Filter": noise(3 * width, 6)}
    agrees(*single("sequence_conv", {"X": sequences(width)}, given, contextLength=3, contextStart=start))


def test_sequence_conv_with_learnt_padding_stays_on_the_cpu(agrees):
    given = {"Filter": noise(12, 6), "PaddingData": noise(2, 4)}
    attrs = {"contextLength": 3, "contextStart": -1, "paddingTrainable": True}
    agrees(*single("sequence_conv", {"X": sequences(4)}, given, **attrs), on_cpu=["sequence_conv"])


@pytest.mark.parametrize("tags", [1, 7, 270])
def test_crf_decoding(agrees, tags):
    given = {"Transition": noise(tags + 2, tags)}
    agrees(*single("crf_decoding", {"Emission": sequences(tags)}, given, "ViterbiPath"))


def test_crf_decoding_of_a_padded_batch(agrees):
    feeds = {"Emission": noise(3, 5, 7), "Length": np.array([2, 0, 5])}
    agrees(*single("crf_decoding", feeds, {"Transition": noise(9, 7)}, "ViterbiPath"))
