"""Other spellings of the functions that are put back together, and near misses that must stay apart."""

import math

import numpy as np
import pytest
from nets import Net

CUBES = {
    "pow": lambda net, x: net.add("pow", x, factor=3.0),
    "tensor exponent": lambda net, x: net.binary("pow", x, 3),
    "square first": lambda net, x: net.binary("mul", net.add("square", x), x),
    "products": lambda net, x: net.binary("mul", x, net.binary("mul", x, x)),
}


def tanh_gelu(net, cube, weight=0.044715):
    inner = net.binary("add", net.add("scale", cube, scale=weight), net.x)
    gate = net.add("scale", net.add("tanh", net.add("scale", inner, scale=math.sqrt(2 / math.pi))), bias=1.0)
    return net.binary("mul", gate, net.add("scale", net.x, scale=0.5))


@pytest.mark.parametrize("cube", CUBES)
def test_each_spelling_of_a_cube(cube):
    net = Net((4, 50))
    assert set(net.check(tanh_gelu(net, CUBES[cube](net, net.x)))) - {"assign"} == {"gelu"}


def test_an_exponent_that_adds_an_axis_is_kept():
    net = Net((4, 50))
    assert "gelu" not in net.check(tanh_gelu(net, net.binary("pow", net.x, np.float32([[[3]]]))))


def test_another_polynomial_is_no_gelu():
    net = Net((4, 50))
    assert "gelu" not in net.check(tanh_gelu(net, CUBES["pow"](net, net.x), weight=0.05))


GATES = {
    "of another value": lambda net, x: net.add("sigmoid", net.add("relu", x)),
    "shifted": lambda net, x: net.add("sigmoid", net.add("scale", x, bias=1.0)),
    "falling": lambda net, x: net.add("hard_sigmoid", x, slope=-0.2),
    "flat": lambda net, x: net.add("hard_sigmoid", x, slope=0.0),
    "not from zero": lambda net, x: net.add("clip", x, min=-1.0, max=1.0),
    "sharper": lambda net, x: net.add("tanh", net.add("softplus", x, beta=2.0)),
}


@pytest.mark.parametrize("gate", GATES)
def test_a_near_miss_stays_apart(gate):
    net = Net((4, 50))
    types = net.check(net.binary("mul", net.x, GATES[gate](net, net.x)))
    assert not {"swish", "hard_swish", "mish"}.intersection(types)


def test_layer_norm_by_reciprocal_root():
    net = Net((2, 6, 6))
    centred = net.binary("sub", net.x, net.add("reduce_mean", net.x, dim=[2], keep_dim=True))
    variance = net.add("reduce_mean", net.binary("mul", centred, centred), dim=[-1], keep_dim=True)
    y = net.binary("mul", centred, net.add("rsqrt", net.add("scale", variance, bias=1e-5)))
    assert net.check(y) == ["layer_norm"]
