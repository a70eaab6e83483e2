"""What the rules give for whole programs, in which no size of an input is known."""

import numpy as np
import pytest
from block_programs import Script
from support import calls_made, noise

import paddle_lite_py as pl
from paddle_lite_py.graph.inference import ProgramTypes


def described(s, *names):
    program = s.program(*names)
    types = ProgramTypes(program.origin_program, program.scope)
    return [repr(types.final(name)) for name in names]


def test_sizes_come_from_weights_and_never_from_declarations():
    s = Script()
    x = s.input("x", [1, 3, 32, 32])
    y = s.op("conv2d", {"Input": x, "Filter": noise(8, 3, 3, 3)}, "Output", declared=(1, 8, 30, 30))
    pooled = s.op("pool2d", {"X": y}, global_pooling=True)
    flat = s.op("reshape2", {"X": pooled}, shape=[0, -1])
    assert described(s, x, y, flat) == ["float32[-1, -1, -1, -1]", "float32[-1, 8, -1, -1]", "float32[-1, 8]"]


def test_a_shape_that_is_computed_keeps_its_known_sizes():
    s = Script()
    y = s.binary("matmul_v2", s.input("x", [-1, -1, 4]), noise(4, 12))
    shape = s.op("cast", {"X": s.op("shape", {"Input": y})}, in_dtype=2, out_dtype=3)
    outer = s.op("slice", {"Input": shape}, axes=[0], starts=[0], ends=[2])
    wanted = s.op("concat", {"X": [outer, np.array([3, -1])]})
    assert described(s, s.op("reshape2", {"X": y, "Shape": wanted})) == ["float32[-1, -1, 3, 4]"]


def test_a_loop_forgets_only_the_sizes_that_change():
    s = Script()
    row, count = s.weight(noise(2, 1, 5)), s.input("count", [1], "int64")
    grown, same, folded = (s.variable(row) for _ in range(3))
    with s.repeat(count):
        s.set(grown, s.op("concat", {"X": [grown, row]}, axis=1))
        s.set(same, s.op("tanh", {"X": same}))
        s.set(folded, s.op("reshape2", {"X": folded}, shape=[-1]))
    assert described(s, grown, same, folded) == ["float32[2, -1, 5]", "float32[2, 1, 5]", "float32"]


def test_a_branch_gives_what_holds_on_both_sides():
    s = Script()
    flag, a, b = s.input("flag", [1], "bool"), s.weight(noise(2, 3)), s.weight(noise(2, 4))
    assert described(s, s.choose(flag, lambda: a, lambda: b)) == ["float32[2, -1]"]


def test_an_array_has_the_type_of_what_a_later_turn_writes():
    s = Script()
    array, last = s.declare(kind="lod_tensor_array"), s.declare()
    with s.repeat(s.input("count", [1], "int64")) as turn:
        with s.when(s.binary("greater_than", turn, s.number(0))):
            s.set(last, s.op("relu", {"X": s.op("read_from_array", {"X": array, "I": s.number(0)})}))
        s.block.append_op("write_to_array", {"X": s.weight(noise(2, 3)), "I": turn}, {"Out": array})
    stacked = s.op("tensor_array_to_tensor", {"X": array}, axis=1, use_stack=True)
    assert described(s, last, stacked) == ["float32[2, 3]", "float32[2, -1, 3]"]


@pytest.mark.parametrize("base", ["Operator", "Relu"])
def test_a_user_operator_gives_an_unknown_shape_and_runs(monkeypatch, base):
    class Doubled(getattr(pl.ops, base)):
        def prepare(self):
            pass

        def compute(self):
            self.set_output("Out", np.stack([self.input("X")] * 2))

    monkeypatch.setitem(pl.ops.registry, "doubled", Doubled)
    s = Script()
    result = s.op("exp", {"X": s.op("doubled", {"X": s.input("x", [3])}, declared=(3,))})
    assert described(s, result) == ["?"]
    np.testing.assert_allclose(pl.Predictor(s.program(result)).run(np.zeros(3))[0], np.ones((2, 3)))


def nested_loops(depth):
    s = Script()
    x, count = s.variable(s.weight(noise(1, 1))), s.input("count", [1], "int64")

    def nest(remaining):
        with s.repeat(count):
            s.set(x, s.op("concat", {"X": [x, x]}, axis=remaining % 2))
            if remaining:
                nest(remaining - 1)

    nest(depth)
    return s.program(x)


def test_nested_loops_do_not_multiply_the_work():
    calls = [calls_made(lambda program: program.optimize_program, nested_loops(depth)) for depth in (10, 20)]
    assert calls[1] < 8 * calls[0]
