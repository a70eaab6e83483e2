import numpy as np
import pytest
from block_programs import Script, turns

import paddle_lite_py as pl


@pytest.mark.parametrize(
    ("op_type", "slots", "output"),
    [
        ("scatter", ("X", "Ids", "Updates"), "Out"),
        ("scatter_nd_add", ("X", "Index", "Updates"), "Out"),
        ("index_put", ("x", "indices", "value"), "out"),
        ("put_along_axis", ("Input", "Index", "Value"), "Result"),
    ],
)
def test_no_turn_copies_the_buffer(monkeypatch, op_type, slots, output):
    addresses = set()

    class Watch(pl.ops.Operator):
        pure = False

        def compute(self):
            addresses.add(self.input("X").ctypes.data)

    monkeypatch.setitem(pl.ops.registry, "watch", Watch)
    s = Script()
    count, buffer = s.input("count", [1], "int64"), s.variable(s.input("buffer", [-1], "int64"))
    with s.repeat(count) as turn:
        value = s.op("reshape2", {"X": turn}, shape=[]) if op_type == "scatter_nd_add" else turn
        s.set(buffer, s.op(op_type, dict(zip(slots, (buffer, turn, value), strict=True)), output, Axis=0))
        s.block.append_op("watch", {"X": buffer}, {})
    zeros = np.zeros(12, "int64")
    (filled,) = pl.Predictor(s.program(buffer)).run(turns(10), zeros)
    assert filled.tolist() == [*range(10), 0, 0]
    assert len(addresses) == 1
    assert not zeros.any()
