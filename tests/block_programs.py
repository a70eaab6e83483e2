"""Writes programs with loops and branches as Paddle 2 does: variables that any block may assign."""

from contextlib import contextmanager

import numpy as np
from support import Builder

import paddle_lite_py as pl
from paddle_lite_py.formats.loader import assemble
from paddle_lite_py.framework import BlockIndex


class Script(Builder):
    def __init__(self):
        super().__init__()
        self.blocks = [self.block]
        self._count = 0

    def declare(self, name=None, **fields):
        self._count += 1
        return super().declare(name or f"v{self._count}", **fields)

    def set(self, name, value):
        self.block.append_op("assign", {"X": value}, {"Out": name})
        return name

    def variable(self, value):
        return self.set(self.declare(), value)

    def number(self, value, dtype=3):
        return self.op("fill_constant", {}, shape=[1], dtype=dtype, value=float(value))

    def binary(self, op_type, x, y):
        return self.op(op_type, {"X": x, "Y": y})

    def index(self, x, position, axis=0):
        return self.op("slice", {"Input": x}, axes=[axis], starts=[position], ends=[position + 1], decrease_axis=[axis])

    @contextmanager
    def _inner(self, op_type, inputs, **attrs):
        outer, self.block = self.block, pl.BlockDesc(len(self.blocks), self.block.idx)
        self.blocks.append(inner := self.block)
        yield
        self.block = outer
        outer.append_op(op_type, inputs, {}, sub_block=BlockIndex(inner.idx), **attrs)

    def when(self, condition):
        return self._inner("conditional_block", {"Cond": condition}, is_scalar_condition=True)

    def loop(self, condition):
        return self._inner("while", {"Condition": condition})

    @contextmanager
    def repeat(self, count):
        """Gives the turn's number."""
        turn = self.variable(self.number(0))
        going = self.binary("less_than", turn, count)
        with self.loop(going):
            yield turn
            self.set(turn, self.op("scale", {"X": turn}, bias=1.0))
            self.set(going, self.binary("less_than", turn, count))

    def choose(self, condition, when_true, when_false):
        """The value of one of two functions."""
        true, false = self.declare(), self.declare()
        with self.when(condition):
            self.set(true, when_true())
        with self.when(self.op("logical_not", {"X": condition})):
            self.set(false, when_false())
        mask = self.op("cast", {"X": condition}, in_dtype=0, out_dtype=2)
        return self.op("select_input", {"X": [false, true], "Mask": mask})

    def program(self, *outputs):
        blocks = [block.copy() for block in self.blocks]
        for column, name in enumerate(outputs):
            blocks[0].append_op("fetch", {"X": name}, {"Out": "fetch"}, col=column)
        return assemble(pl.ProgramDesc(blocks), self.weights)


def types_in(program):
    """The operators of the optimized program's inner blocks."""
    return [op.type for block in program.optimize_program.blocks[1:] for op in block.ops]


def turns(count):
    return np.array([count])
