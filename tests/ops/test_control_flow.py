import numpy as np
import pytest
from support import run_op

import paddle_lite_py as pl
from paddle_lite_py.formats.loader import assemble
from paddle_lite_py.framework import BlockIndex


def op(op_type, inputs, outputs, **attrs):
    """A desc whose slots are given as names with spaces between. A lone string of outputs is slot Out."""
    outputs = {"Out": outputs} if isinstance(outputs, str) else outputs
    slots = [{slot: names.split() for slot, names in side.items()} for side in (inputs, outputs)]
    return pl.OpDesc(op_type, *slots, attrs)


def constant(name, value):
    return op("fill_constant", {}, name, shape=[1], dtype=3, value=float(value))


def predictor(feeds, fetches, main, *bodies, arrays="", shadowed="", optimize=True):
    """Bodies are blocks 1 and up. Each variable is declared by the first block to name it, `shadowed` ones by all."""
    ends = [op("feed", {"X": "feed"}, name, col=index) for index, name in enumerate(feeds.split())]
    main = [*ends, *main, *(op("fetch", {"X": name}, "fetch", col=index) for index, name in enumerate(fetches.split()))]
    blocks, outer = [], {"feed", "fetch"}
    for index, ops in enumerate([main, *bodies]):
        names = sorted({name for each in ops for name in each.input_names + each.output_names} - outer)
        declared = [pl.VarDesc(n, kind="lod_tensor_array" if n in arrays.split() else "lod_tensor") for n in names]
        blocks.append(pl.BlockDesc(index, 0 if index else -1, ops, declared))
        outer |= set(names) - set(shadowed.split())
    return pl.Predictor(assemble(pl.ProgramDesc(blocks), {}), optimize=optimize)


def values(model, *feeds):
    return [array.tolist() for array in model.run([f if isinstance(f, pl.LoDTensor) else np.array(f) for f in feeds])]


def loop(limit, reads, writes):
    """The operators that run block 1 for i in range(limit), and those that end that block."""
    test = op("less_than", {"X": "i", "Y": limit}, "go")
    slots = {"Condition": "go", "X": f"i {limit} {reads}"}
    return [test, op("while", slots, f"go i {writes}", sub_block=BlockIndex(1))], [
        op("increment", {"X": "i"}, "i"),
        test,
    ]


both_programs = pytest.mark.parametrize("optimize", [False, True])


@both_programs
def test_while_fills_an_array_afresh_on_each_run(optimize):
    run_loop, advance = loop("n", "x", "x powers")
    main = [
        constant("i", 0),
        *run_loop,
        op("lod_array_length", {"X": "powers"}, "count"),
        op("tensor_array_to_tensor", {"X": "powers"}, "stacked", axis=1, use_stack=True),
        op("tensor_array_to_tensor", {"X": "powers"}, {"Out": "joined", "OutIndex": "sizes"}, axis=0),
    ]
    body = [op("write_to_array", {"X": "x", "I": "i"}, "powers"), op("scale", {"X": "x"}, "x", scale=2.0), *advance]
    model = predictor("x n", "count stacked joined sizes", main, body, arrays="powers", optimize=optimize)
    assert values(model, np.float32([1, 3]), [3]) == [[3], [[1, 2, 4], [3, 6, 12]], [1, 3, 2, 6, 4, 12], [2, 2, 2]]
    assert values(model, np.float32([5]), [1]) == [[1], [[5]], [5], [1]]
    with pytest.raises(pl.Error, match="array is empty"):
        values(model, np.float32([5]), [0])


@both_programs
@pytest.mark.parametrize("op_type", ["conditional_block", "conditional_block_infer"])
def test_cond(op_type, optimize):
    main = [
        op(op_type, {"Cond": "flag", "Input": "x"}, "tripled", sub_block=BlockIndex(1), is_scalar_condition=True),
        op("select_input", {"X": "x tripled", "Mask": "flag"}, "out"),
    ]
    model = predictor("x flag", "out", main, [op("scale", {"X": "x"}, "tripled", scale=3.0)], optimize=optimize)
    assert [values(model, np.float32([2]), [flag]) for flag in (False, True, False)] == [[[2]], [[6]], [[2]]]


@both_programs
def test_if_else_routes_whole_sequences(optimize):
    main = [
        op("split_lod_tensor", {"X": "x", "Mask": "mask"}, {"OutTrue": "yes", "OutFalse": "no"}),
        op("conditional_block", {"Cond": "mask", "Input": "yes"}, "negated", sub_block=BlockIndex(1)),
        op("merge_lod_tensor", {"X": "x", "Mask": "mask", "InTrue": "negated", "InFalse": "no"}, "out"),
    ]
    model = predictor("x mask", "out", main, [op("scale", {"X": "yes"}, "negated", scale=-1.0)], optimize=optimize)
    x = pl.LoDTensor(np.float32([1, 2, 3, 4]), [[0, 1, 3, 4]])
    for mask, expected in (([0, 0, 0], [1, 2, 3, 4]), ([1, 0, 1], [-1, 2, 3, -4]), ([1, 1, 1], [-1, -2, -3, -4])):
        (out,) = model.run_tensors([x, np.array(mask, bool)])
        assert (np.asarray(out).tolist(), out.lod()) == (expected, x.lod())


@both_programs
def test_only_the_selected_branch_sees_its_input(optimize, capsys):
    attrs = {"sub_block": BlockIndex(1), "is_scalar_condition": True}
    main = [
        op("select_output", {"X": "x", "Mask": "flag"}, "quiet loud"),
        op("conditional_block", {"Cond": "flag", "Input": "loud"}, "said", **attrs),
        op("select_input", {"X": "quiet said", "Mask": "flag"}, "out"),
    ]
    body = [op("print", {"In": "loud"}, "said", message="taken", summarize=2, first_n=5)]
    model = predictor("x flag", "out", main, body, optimize=optimize)
    for flag in (False, True):
        assert values(model, np.float32([2]), [flag]) == [[2]]
        assert ("taken" in capsys.readouterr().out) == flag


@both_programs
def test_beam_search_in_a_loop(optimize):
    """Each word's row of `moves` holds the chances of the next. The likelier first word leads to the worse sentence."""
    run_loop, advance = loop("n", "moves word score", "word score words scores")
    step = {"pre_ids": "word", "pre_scores": "score", "scores": "chances"}
    chosen = {"selected_ids": "next", "selected_scores": "total"}
    body = [
        op("lookup_table", {"W": "moves", "Ids": "word"}, "chances"),
        op("beam_search", step, chosen, beam_size=2, end_id=0, is_accumulated=False),
        op("assign", {"X": "next"}, "word"),
        op("assign", {"X": "total"}, "score"),
        op("write_to_array", {"X": "word", "I": "i"}, "words"),
        op("write_to_array", {"X": "score", "I": "i"}, "scores"),
        *advance,
    ]
    sentences = {"SentenceIds": "ids", "SentenceScores": "totals"}
    decode = op("beam_search_decode", {"Ids": "words", "Scores": "scores"}, sentences, beam_size=2, end_id=0)
    main = [constant("i", 0), *run_loop, decode]
    model = predictor("moves word score n", "ids totals", main, body, arrays="words scores", optimize=optimize)
    moves = np.float32([[1, 1, 1, 1], [0.05, 0.05, 0.5, 0.4], [0.1, 0.2, 0.3, 0.4], [0.9, 0.05, 0.03, 0.02]])
    starts = [pl.LoDTensor(array, [[0, 1], [0, 1]]) for array in (np.array([[1]]), np.float32([[0]]))]
    ids, totals = values(model, moves, *starts, [2])
    assert ids == [3, 0, 2, 3]
    np.testing.assert_allclose(np.exp(totals), [0.4, 0.36, 0.5, 0.2], 1e-6)


def test_merge_infer_on_plain_rows():
    inputs = {"Mask": np.array([[False], [True], [False]]), "InTrue": np.array([7]), "InFalse": np.array([1, 2])}
    assert run_op("merge_lod_tensor_infer", inputs).tolist() == [1, 7, 2]


@both_programs
@pytest.mark.parametrize(("reverse", "expected"), [(False, [[11], [13], [16]]), (True, [[16], [15], [13]])])
def test_static_rnn(reverse, expected, optimize):
    attrs = {"sub_block": BlockIndex(1), "ex_states": ["old"], "states": ["new"], "reverse": reverse}
    main = [op("recurrent", {"inputs": "x", "initial_states": "start"}, {"outputs": "sums"}, **attrs)]
    body = [op("elementwise_add", {"X": "x", "Y": "old"}, "new"), op("rnn_memory_helper", {"X": "new"}, "sums")]
    model = predictor("x start", "sums", main, body, shadowed="x sums", optimize=optimize)
    assert values(model, np.float32([[1], [2], [3]]), np.float32([10])) == [expected]


@both_programs
def test_dynamic_rnn_sums_each_sequence(optimize):
    run_loop, (increment, test) = loop("steps", "table inputs states", "states outputs")
    main = [
        constant("i", 0),
        op("lod_rank_table", {"X": "x"}, "table"),
        op("max_sequence_len", {"RankTable": "table"}, "steps"),
        op("lod_tensor_to_array", {"X": "x", "RankTable": "table"}, "inputs"),
        op("reorder_lod_tensor_by_rank", {"X": "start", "RankTable": "table"}, "ranked"),
        op("write_to_array", {"X": "ranked", "I": "i"}, "states"),
        *run_loop,
        op("array_to_lod_tensor", {"X": "outputs", "RankTable": "table"}, "out"),
    ]
    body = [
        op("read_from_array", {"X": "inputs", "I": "i"}, "step"),
        op("read_from_array", {"X": "states", "I": "i"}, "old"),
        op("shrink_rnn_memory", {"X": "old", "I": "i", "RankTable": "table"}, "running"),
        op("elementwise_add", {"X": "step", "Y": "running"}, "new"),
        op("write_to_array", {"X": "new", "I": "i"}, "outputs"),
        increment,
        op("write_to_array", {"X": "new", "I": "i"}, "states"),
        test,
    ]
    model = predictor("x start", "out", main, body, arrays="inputs states outputs", optimize=optimize)
    x = pl.LoDTensor(np.float32([1, 2, 3, 4, 5, 6]), [[0, 1, 1, 4, 6]])
    (out,) = model.run_tensors([x, np.float32([10, 20, 30, 40])])
    assert (np.asarray(out).tolist(), out.lod()) == ([11, 32, 35, 39, 45, 51], x.lod())


def run_all(scope, *descs):
    for desc in descs:
        pl.ops.create(desc, scope).run()


def scope_with(**arrays):
    scope = pl.Scope()
    for name, array in arrays.items():
        scope.var(name).get_tensor().set(array)
    return scope


@pytest.mark.parametrize(("level", "first_step"), [(0, ([1, 2, 3, 0], [[0, 3, 4]])), (1, ([1, 4, 0], []))])
def test_nested_sequences_are_cut_into_steps_and_joined_again(level, first_step):
    scope, lod = scope_with(x=np.arange(6)), [[0, 1, 3], [0, 1, 4, 6]]
    scope.var("x").get_tensor().set_lod(lod)
    run_all(
        scope,
        op("lod_rank_table", {"X": "x"}, "table", level=level),
        op("lod_tensor_to_array", {"X": "x", "RankTable": "table"}, "steps"),
        op("array_to_lod_tensor", {"X": "steps", "RankTable": "table"}, "out"),
    )
    first, out = scope.var("steps").get_lod_tensor_array()[0], scope.var("out").get_tensor()
    assert (np.asarray(first).tolist(), first.lod()) == first_step
    assert (np.asarray(out).tolist(), out.lod()) == ([*range(6)], lod)


def test_copies_of_an_array_are_independent():
    scope = scope_with(x=[7], zero=[0], one=[1])
    run_all(
        scope,
        op("write_to_array", {"X": "x", "I": "zero"}, "first"),
        op("select_output", {"X": "first", "Mask": "one"}, "unused second"),
        op("select_input", {"X": "first unused", "Mask": "zero"}, "third"),
        op("write_to_array", {"X": "one", "I": "one"}, "first"),
    )
    held = [[np.asarray(t).item() for t in scope.var(n).get_lod_tensor_array()] for n in ("first", "second", "third")]
    assert held == [[7, 1], [7], [7]]


@pytest.mark.parametrize(
    ("desc", "message"),
    [
        (op("read_from_array", {"X": "array", "I": "zero"}, "out"), "nothing has been written at index 0"),
        (op("read_from_array", {"X": "array", "I": "huge"}, "out"), "of an array of 2"),
        (op("read_from_array", {"X": "array", "I": "negative"}, "out"), "not below 0"),
        (op("write_to_array", {"X": "one", "I": "huge"}, "array"), "too far past the end"),
        (op("select_input", {"X": "zero one", "Mask": "negative"}, "out"), "there are 2 branches"),
        (op("max_sequence_len", {"RankTable": "one"}, "out"), "not the result of lod_rank_table"),
        (op("while", {"Condition": "one"}, {}, sub_block=BlockIndex(1)), "only an Executor"),
    ],
)
def test_bad_input_is_named(desc, message):
    scope = scope_with(zero=[0], one=[1], negative=[-1], huge=[1 << 40])
    run_all(scope, op("write_to_array", {"X": "one", "I": "one"}, "array"))
    with pytest.raises(pl.Error, match=message):
        run_all(scope, desc)
