import numpy as np
import pytest
from runtime_programs import doubling_loop

import paddle_lite_py as pl
from paddle_lite_py.framework import BlockIndex, dataflow


def test_printing():
    block = pl.BlockDesc(vars=[pl.VarDesc("w", (-1, 3), np.dtype("float32"), True, 1), pl.VarDesc("y")])
    block.append_op("concat", {"X": ["w", "w"], "AxisTensor": []}, {"Out": "y"}, axis=1, op_role=0)
    assert str(pl.ProgramDesc([block])).splitlines() == [
        "block 0",
        "  var w: float32[-1, 3] lod_level=1 persistable",
        "  var y: ?",
        "  concat(X=[w, w]) -> Out=y {axis=1}",
    ]
    assert repr(doubling_loop()) == "<Program ['x', 'turns'] -> ['total']: 2 blocks, 12 ops>"


def test_a_long_attribute_is_shortened():
    assert len(repr(pl.OpDesc("assign_value", attrs={"values": list(range(9999))}))) < 80


def test_append_op_takes_names_only():
    block = pl.BlockDesc()
    desc = block.append_op("sum", {"X": ("a", "b")}, {"Out": "total"}, type="an attribute")
    assert block.ops == [desc] == [pl.OpDesc("sum", {"X": ["a", "b"]}, {"Out": ["total"]}, {"type": "an attribute"})]
    assert (desc.input("X"), desc.input("Y"), desc.output_names) == (["a", "b"], [], ["total"])
    with pytest.raises(pl.Error, match="slot X takes variable names"):
        block.append_op("relu", {"X": np.ones(2)}, {"Out": "y"})


def test_a_copy_is_independent():
    original = doubling_loop().origin_program
    copy = original.copy()
    assert copy == original
    copy.blocks[1].ops[0].inputs["X"][0] = copy.blocks[1].vars[0].name = "other"
    copy.blocks[1].ops[0].attrs["scale"] = 9
    assert original == doubling_loop().origin_program != copy


def test_ends_are_ordered_by_column():
    block = pl.BlockDesc()
    for name, column in (("second", 1), ("first", 0)):
        block.append_op("feed", {"X": "feed"}, {"Out": name}, col=column)
    assert pl.ProgramDesc([block]).input_names == ["first", "second"]


def test_an_operator_touches_what_its_block_does():
    program = doubling_loop().origin_program
    loop = next(op for op in program.blocks[0].ops if op.type == "while")
    assert set(dataflow.writes(program, loop)) == {"total", "turn", "go", "step"}
    assert set(dataflow.reads(program, loop)) == {"total", "turn", "go", "step", "turns"}


@pytest.mark.parametrize(("target", "message"), [(0, "already in use"), (1, "already in use"), (2, "there are 2")])
def test_blocks_must_form_a_tree(target, message):
    program = doubling_loop()
    program.origin_program.blocks[1].append_op("while", {"Condition": "go"}, {}, sub_block=BlockIndex(target))
    for use in (pl.Executor, pl.Program.prune, pl.Program.to_bytes):
        with pytest.raises(pl.Error, match=message):
            use(program)
