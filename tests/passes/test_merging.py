"""Sums of linear branches of one image."""

import functools

import numpy as np
import pytest
from nets import Net

CHANNELS = 6


def branch(net, kernel, paddings=None, source=None, outputs=CHANNELS, **attrs):
    weights = net.constant(outputs, CHANNELS // attrs.get("groups", 1), *kernel)
    paddings = paddings or [size // 2 for size in kernel]
    inputs = {"Input": source or net.x, "Filter": weights}
    return net.batch_norm(net.add("conv2d", inputs, "Output", paddings=paddings, **attrs))


def total(net, *branches):
    return functools.reduce(functools.partial(net.binary, "add"), branches)


def operators(net, *outputs):
    return [op_type for op_type in net.check(*outputs) if op_type != "transpose2"]


@pytest.fixture
def net():
    return Net((2, CHANNELS, 9, 12), dynamic=True)


@pytest.mark.parametrize("groups", [1, 2, CHANNELS])
def test_an_unfused_block_becomes_one_convolution(net, groups):
    branches = [branch(net, kernel, groups=groups) for kernel in ((1, 1), (3, 3), (3, 3))]
    scaled = net.binary("mul", total(net, net.batch_norm(net.x), *branches), 1.5)
    assert operators(net, net.add("hard_swish", scaled)) == ["conv2d"]


@pytest.mark.parametrize("kernels", [((5, 5), (5, 1), (1, 5)), ((5, 1), (1, 5), (5, 5)), ((3, 3), (7, 5))])
@pytest.mark.parametrize("stride", [1, 2])
def test_windows_within_one_of_them(net, kernels, stride):
    branches = [branch(net, kernel, strides=[stride] * 2) for kernel in kernels]
    assert operators(net, total(net, *branches)) == ["conv2d"]


def test_dilated_and_off_centre_windows(net):
    large = branch(net, (3, 4), [2, 2, 0, 6], dilations=[2, 2])
    small = branch(net, (1, 2), [0, 0, 0, 2], dilations=[1, 2])
    assert operators(net, total(net, large, small)) == ["conv2d"]


@pytest.mark.parametrize(
    "other",
    [
        lambda net: branch(net, (1, 5)),
        lambda net: branch(net, (3, 3), [2, 2], dilations=[2, 2]),
        lambda net: branch(net, (3, 3), [2, 0, 1, 1]),
        lambda net: branch(net, (3, 3), groups=2),
        lambda net: branch(net, (1, 1), [0, 0], padding_algorithm="SAME"),
        lambda net: branch(net, (3, 3), source=net.add("tanh", net.x)),
        lambda net: net.add("relu", branch(net, (3, 3))),
    ],
)
def test_what_is_not_one_convolution_stays(net, other):
    assert operators(net, total(net, other(net), branch(net, (3, 3)))).count("conv2d") == 2


def test_a_branch_that_is_read_again_stays(net):
    first = branch(net, (3, 3))
    assert operators(net, total(net, first, branch(net, (3, 3))), first).count("conv2d") == 2


def test_nan_reaches_the_same_outputs(net):
    net.values["x"][0, 1, 4, 5] = np.nan
    y = total(net, net.batch_norm(net.x), branch(net, (3, 3), groups=CHANNELS))
    assert np.isnan(net.values[y]).sum() == 9
    assert operators(net, y) == ["conv2d"]
