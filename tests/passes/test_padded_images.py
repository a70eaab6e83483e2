import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support import Builder, noise

import paddle_lite_py as pl


@pytest.mark.parametrize(("mode", "in_numpy"), [("constant", "constant"), ("reflect", "reflect"), ("circular", "wrap")])
@pytest.mark.parametrize(("data_format", "axis"), [("NCDHW", 2), ("NDHWC", 1)])
def test_pad3d_of_an_image_becomes_pad2d(mode, in_numpy, data_format, axis):
    net, x = Builder(), noise(2, 4, 5, 6)
    deep = net.op("unsqueeze2", {"X": net.input("x", [-1] * 4)}, axes=[axis])
    padded = net.op("pad3d", {"X": deep}, paddings=[1, 2, 3, 0, 0, 0], mode=mode, data_format=data_format)
    program = net.program(net.op("squeeze2", {"X": padded}, axes=[axis]))
    borders = [(0, 0), (0, 0)]
    borders[axis:axis] = [(3, 0), (1, 2)]
    assert_array_equal(pl.Predictor(program).run({"x": x})[0], np.pad(x, borders, in_numpy))
    assert [op.type for op in program.optimize_program.blocks[0].ops] == ["feed", "pad2d", "fetch"]
