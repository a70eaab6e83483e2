"""Images large enough that their layers run depth first, in strips."""

import pytest
from nets import Net

from paddle_lite_py.runtime import profiling


def inverted_residuals(net):
    y = net.add("relu", net.conv(net.x, 20, 3, 2))
    for kernel, stride in ((3, 1), (5, 2), (3, 1)):
        wide = net.depthwise(net.add("hard_swish", net.conv(y, 72)), kernel, stride)
        narrow = net.conv(net.add("swish", wide), 20)
        y = net.binary("add", y, narrow) if stride == 1 else narrow
    return y


def dense_and_transposed(net):
    y = net.add("pool2d", net.conv(net.x, 40, 7, 2), pooling_type="max", ksize=[3, 3], strides=[1, 1], paddings=[1, 1])
    y = net.add("relu", net.conv(net.add("relu", net.conv(y, 32, 3)), 40, 3, pad=0))
    return net.deconv(net.add("relu", net.deconv(y, 12, 4, 2, 1)), 1)


def strided_and_dilated(net):
    y = net.depthwise(net.conv(net.x, 48, 3), 3, pad=7, dilations=[3, 3])
    return net.conv(net.add("relu", net.conv(y, 64, 1, 3)), 8, 3, 2)


def pyramid(net):
    fine = net.add("relu", net.conv(net.x, 16, 3, 2))
    coarse, lateral = net.conv(fine, 48, 3, 2), net.conv(fine, 48)
    merged = net.conv(net.binary("add", net.squeeze_excite(lateral), net.enlarge(coarse)), 24, 3)
    return net.conv(net.add("concat", [net.enlarge(coarse), merged], axis=1), 24, 3)


@pytest.mark.parametrize("build", [inverted_residuals, dense_and_transposed, strided_and_dilated, pyramid])
@pytest.mark.parametrize(("shape", "threads"), [((1, 3, 404, 252), 1), ((1, 3, 596, 308), 2), ((3, 3, 996, 68), 2)])
def test_chains_give_the_same_answers(isa, build, shape, threads):
    net = Net(shape, dynamic=True)
    net.check(build(net), threads=threads)
    (events,) = profiling.record(net.predictor, [net.values["x"]], 1)
    assert any("+" in event.types for event in events)
