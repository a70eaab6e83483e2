from itertools import pairwise

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import Builder, noise, run_op, run_tensors

import paddle_lite_py as pl
from paddle_lite_py._native.context import instruction_sets

OFFSETS = [0, 2, 2, 7, 8]
SIZES = [1, 5, 16, 35]


@pytest.fixture(params=instruction_sets(), autouse=True)
def instruction_set(request, monkeypatch):
    monkeypatch.setenv("PADDLE_LITE_PY_ISA", request.param)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def weights(*shape, seed=0):
    return noise(*shape, seed=seed) / np.float32(max(shape) ** 0.5)


def close(actual, expected):
    assert_allclose(np.asarray(actual), expected, rtol=1e-4, atol=1e-5)


def unroll(step, rows, state, reverse):
    """The state after each row, in the rows' order, and the last state."""
    states = []
    for row in rows[::-1] if reverse else rows:
        states.append(state := step(row, state))
    return states[::-1] if reverse else states, state


def unroll_lod(step, x, first_states, reverse):
    pieces = zip(pairwise(OFFSETS), first_states, strict=True)
    return [state for (start, end), first in pieces for state in unroll(step, x[start:end], first, reverse)[0]]


def paddle2_step(mode, w_input, w_hidden, b_input, b_hidden):
    def step(x, state):
        from_x, from_h = w_input @ x + b_input, w_hidden @ state[0] + b_hidden
        if mode == "LSTM":
            i, f, g, o = np.split(from_x + from_h, 4)
            cell = sigmoid(f) * state[1] + sigmoid(i) * np.tanh(g)
            return [sigmoid(o) * np.tanh(cell), cell]
        if mode == "GRU":
            reset, update, _ = np.split(sigmoid(from_x + from_h), 3)
            candidate = np.tanh(np.split(from_x, 3)[2] + reset * np.split(from_h, 3)[2])
            return [update * state[0] + (1 - update) * candidate]
        return [np.tanh(from_x + from_h) if mode == "RNN_TANH" else np.maximum(from_x + from_h, 0)]

    return step


def rnn_case(mode, size, layers, directions, batch):
    width, matrices, biases = size * {"LSTM": 4, "GRU": 3}.get(mode, 1), [], []
    for cell in range(layers * directions):
        depth = 3 if cell < directions else directions * size
        matrices += [weights(width, depth, seed=2 * cell), weights(width, size, seed=2 * cell + 1)]
        biases += [noise(width, seed=2 * cell), noise(width, seed=2 * cell + 1)]
    states = [noise(layers * directions, batch, size, seed=index) for index in range(1 + (mode == "LSTM"))]
    inputs = {"Input": noise(4, batch, 3), "PreState": states, "WeightList": matrices + biases}
    return inputs, {"mode": mode, "hidden_size": size, "num_layers": layers, "is_bidirec": directions == 2}


def rnn_reference(inputs, attrs, lengths):
    directions, tensors, first = 1 + attrs["is_bidirec"], inputs["WeightList"], np.array(inputs["PreState"])
    x, last, size = inputs["Input"], np.empty_like(first), attrs["hidden_size"]
    for layer in range(attrs["num_layers"]):
        out = np.zeros((*x.shape[:2], directions, size))
        for direction in range(directions):
            cell = layer * directions + direction
            step = paddle2_step(attrs["mode"], *tensors[2 * cell :][:2], *tensors[len(tensors) // 2 + 2 * cell :][:2])
            for index, length in enumerate(lengths):
                states, last[:, cell, index] = unroll(step, x[:length, index], first[:, cell, index], direction)
                for time, state in enumerate(states):
                    out[time, index, direction] = state[0]
        x = out.reshape(*x.shape[:2], -1)
    return x, last


@pytest.mark.parametrize("mode", ["LSTM", "GRU", "RNN_TANH", "RNN_RELU"])
@pytest.mark.parametrize(
    ("size", "layers", "directions", "lengths"), [(5, 1, 1, None), (16, 2, 1, [1, 4, 0]), (35, 3, 2, [2, 0, 4])]
)
def test_rnn(mode, size, layers, directions, lengths):
    inputs, attrs = rnn_case(mode, size, layers, directions, 3)
    expected, last = rnn_reference(inputs, attrs, lengths or [4] * 3)
    if lengths:
        inputs["SequenceLength"] = np.array(lengths, "int32")
    out = run_tensors("rnn", inputs, {"Out": None, "State": len(last)}, **attrs)
    close(out["Out"], expected)
    close([np.asarray(state) for state in out["State"]], last)


@pytest.mark.parametrize(("size", "directions", "batch"), [(8, 1, 13), (8, 2, 13), (200, 1, 1)])
def test_rnn_shares_sequences_directions_or_weights_among_threads(size, directions, batch):
    inputs, attrs = rnn_case("LSTM", size, 1, directions, batch)
    builder = Builder()
    fed = {"Input": builder.input("x", (4, batch, 3)), "SequenceLength": builder.input("lengths", (batch,), "int32")}
    predictor = pl.Predictor(builder.program(builder.op("rnn", {**inputs, **fed}, **attrs)), threads=3)
    for lengths in (4 - np.arange(batch) % 5, np.arange(batch) % 4 + 1):
        close(predictor.run([inputs["Input"], lengths])[0], rnn_reference(inputs, attrs, lengths)[0])


def test_rnn_of_no_steps_keeps_its_state():
    inputs, attrs = rnn_case("GRU", 5, 1, 1, 2)
    out = run_tensors("rnn", {**inputs, "Input": noise(0, 2, 3)}, ["Out", "State"], **attrs)
    assert out["Out"].shape() == [0, 2, 5]
    close(out["State"], inputs["PreState"][0])


def test_rnn_keeps_float64():
    inputs, attrs = rnn_case("LSTM", 5, 1, 1, 2)
    expected, last = rnn_reference(inputs, attrs, [4, 4])
    inputs = {
        slot: [a.astype("float64") for a in v] if isinstance(v, list) else v.astype("float64")
        for slot, v in inputs.items()
    }
    out = run_tensors("rnn", inputs, {"Out": None, "State": 2}, **attrs)
    assert np.asarray(out["Out"]).dtype == np.float64
    close(out["Out"], expected)
    close(out["State"][1], last[1])


def fluid_gru_step(weight, bias, origin_mode, activation=np.tanh):
    size = len(weight)
    for_gates, for_candidate = np.split(weight.ravel(), [2 * size * size])

    def step(x, hidden):
        x = x + bias[0]
        update, reset = np.split(sigmoid(x[: 2 * size] + hidden @ for_gates.reshape(size, -1)), 2)
        candidate = activation(x[2 * size :] + (reset * hidden) @ for_candidate.reshape(size, size))
        kept = update if origin_mode else 1 - update
        return kept * hidden + (1 - kept) * candidate

    return step


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize(("reverse", "origin_mode"), [(False, False), (True, True)])
def test_gru_and_its_fused_and_single_step_forms(size, reverse, origin_mode):
    x, to_gates = noise(8, 3), weights(3, 3 * size)
    weight, bias, first = weights(size, 3 * size), noise(1, 3 * size), noise(4, size)
    step = fluid_gru_step(weight, bias, origin_mode)
    expected = unroll_lod(step, x @ to_gates, first, reverse)
    attrs = {"is_reverse": reverse, "origin_mode": origin_mode}

    inputs = {"Input": pl.LoDTensor(x @ to_gates, [OFFSETS]), "Weight": weight, "Bias": bias, "H0": first}
    hidden = run_tensors("gru", inputs, ["Hidden"], **attrs)["Hidden"]
    close(hidden, expected)
    assert hidden.lod() == [OFFSETS]

    inputs = {"X": pl.LoDTensor(x, [OFFSETS]), "WeightX": to_gates, "WeightH": weight, "Bias": bias, "H0": first}
    close(run_op("fusion_gru", inputs, "Hidden", **attrs), expected)

    inputs = {"Input": x[:4] @ to_gates, "HiddenPrev": first, "Weight": weight, "Bias": bias}
    close(run_op("gru_unit", inputs, "Hidden", origin_mode=origin_mode), [*map(step, inputs["Input"], first)])


def test_gru_with_relu_and_no_bias_or_state():
    x, weight = noise(8, 15), weights(5, 15)
    step = fluid_gru_step(weight, np.zeros((1, 15)), False, lambda sums: np.maximum(sums, 0))
    out = run_op("gru", {"Input": pl.LoDTensor(x, [OFFSETS]), "Weight": weight}, "Hidden", activation="relu")
    close(out, unroll_lod(step, x, np.zeros((4, 5)), False))


def fluid_lstm_step(weight, bias, project=lambda hidden: hidden, cell_clip=np.inf):
    size = weight.shape[1] // 4
    peep_i, peep_f, peep_o = bias[0, 4 * size :].reshape(3, size) if bias.size > 4 * size else (0, 0, 0)

    def step(x, state):
        hidden, cell = state
        g, i, f, o = np.split(x + hidden @ weight + bias[0, : 4 * size], 4)
        cell = sigmoid(f + peep_f * cell) * cell + sigmoid(i + peep_i * cell) * np.tanh(g)
        cell = cell.clip(-cell_clip, cell_clip)
        return project(sigmoid(o + peep_o * cell) * np.tanh(cell)), cell

    return step


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize(("reverse", "peepholes"), [(False, True), (True, False)])
def test_lstm_and_its_fused_form(size, reverse, peepholes):
    x, to_gates, weight = noise(8, 3), weights(3, 4 * size), weights(size, 4 * size)
    common = {"Bias": noise(1, (7 if peepholes else 4) * size), "H0": noise(4, size), "C0": noise(4, size, seed=1)}
    first = zip(common["H0"], common["C0"], strict=True)
    expected = np.array(unroll_lod(fluid_lstm_step(weight, common["Bias"]), x @ to_gates, first, reverse))
    for op_type, inputs in {
        "lstm": {"Input": pl.LoDTensor(x @ to_gates, [OFFSETS]), "Weight": weight},
        "fusion_lstm": {"X": pl.LoDTensor(x, [OFFSETS]), "WeightX": to_gates, "WeightH": weight},
    }.items():
        out = run_tensors(op_type, inputs | common, ["Hidden", "Cell"], is_reverse=reverse, use_peepholes=peepholes)
        close(out["Hidden"], expected[:, 0])
        close(out["Cell"], expected[:, 1])
        assert out["Cell"].lod() == [OFFSETS]


@pytest.mark.parametrize(("size", "projected"), [(20, 3), (3, 20)])
def test_lstmp(size, projected):
    x, weight, bias = noise(8, 4 * size), weights(projected, 4 * size), noise(1, 7 * size)
    projection = weights(size, projected)
    step = fluid_lstm_step(weight, bias, lambda hidden: np.tanh(hidden @ projection).clip(-0.1, 0.1), 0.5)
    expected = unroll_lod(step, x, [(np.zeros(projected), np.zeros(size))] * 4, False)
    inputs = {"Input": pl.LoDTensor(x, [OFFSETS]), "Weight": weight, "Bias": bias, "ProjWeight": projection}
    close(run_op("lstmp", inputs, "Projection", cell_clip=0.5, proj_clip=0.1), [hidden for hidden, _ in expected])


def test_lstm_unit():
    x, cell = noise(2, 12), noise(2, 3)
    out = run_tensors("lstm_unit", {"X": x, "C_prev": cell}, ["C", "H"], forget_bias=1.0)
    expected = sigmoid(x[:, 3:6] + 1) * cell + sigmoid(x[:, :3]) * np.tanh(x[:, 9:])
    close(out["C"], expected)
    close(out["H"], sigmoid(x[:, 6:9]) * np.tanh(expected))


def test_search_grnn_is_a_gru_with_the_candidate_first():
    x, w_input, w_hidden = noise(8, 4), weights(3, 5, 4), weights(3, 5, 5)
    step = paddle2_step("GRU", np.vstack(w_input[[1, 2, 0]]), np.vstack(w_hidden[[1, 2, 0]]), 0, 0)
    inputs = {"X": pl.LoDTensor(x, [OFFSETS]), "Wi": w_input, "Wh": w_hidden}
    out = run_op("search_grnn", inputs, num_input=4, num_hidden=5)
    close(out, np.array(unroll_lod(step, x, np.zeros((4, 1, 5)), False))[:, 0])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"Input": noise(8, 15)}, "has no LoD"),
        ({"Input": pl.LoDTensor(noise(7, 15), [OFFSETS])}, "LoD ends at 8"),
        ({"Input": pl.LoDTensor(np.ones((8, 15), int), [OFFSETS])}, "floating type"),
        ({"Weight": noise(5, 10)}, r"expected \[5, 15\]"),
        ({"H0": noise(3, 5)}, r"expected \[4, 5\]"),
        ({"Bias": noise(1, 5)}, "expected 15"),
    ],
)
def test_gru_names_bad_input(change, message):
    with pytest.raises(pl.Error, match=message):
        run_op("gru", {"Input": pl.LoDTensor(noise(8, 15), [OFFSETS]), "Weight": noise(5, 15), **change}, "Hidden")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"Input": noise(4, 2, 7)}, r"expected \[20, 7\]"),
        ({"PreState": [noise(1, 2, 5)]}, "two tensors"),
        ({"PreState": [noise(1, 3, 5)] * 2}, r"expected \[1, 2, 5\]"),
        ({"WeightList": [noise(20, 3)]}, "has 1 tensors"),
        ({"SequenceLength": np.array([5, 1])}, "from 0 to 4"),
    ],
)
def test_rnn_names_bad_input(change, message):
    inputs, attrs = rnn_case("LSTM", 5, 1, 1, 2)
    with pytest.raises(pl.Error, match=message):
        run_op("rnn", inputs | change, **attrs)
