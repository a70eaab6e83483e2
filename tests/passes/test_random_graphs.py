"""The origin program is the oracle for the optimized one."""

import numpy as np
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from nets import Net

ACTIVATIONS = ("relu", "relu6", "hard_swish", "hard_sigmoid", "swish", "tanh", "leaky_relu", "gelu")
CHANNELS = (1, 3, 8, 20, 24, 40)


def like(net, x, images, same_channels):
    """Earlier images of x's size."""
    kept = slice(1 if same_channels else 2, None)
    return [name for name in images if net.shape(name)[kept] == net.shape(x)[kept]]


def grow(net, x, images, pick):
    _, channels, height, width = net.shape(x)
    small, large = min(height, width) < 3, height * width > 300
    steps = {
        "conv": lambda: net.conv(x, pick(CHANNELS), pick((1, 1, 3)), pick((1, 1, 2))),
        "same": lambda: net.conv(x, channels, pick((1, 3))),
        "depthwise": lambda: net.depthwise(x, pick((3, 5)), pick((1, 2))),
        "deconv": lambda: x if large else net.deconv(x, pick(CHANNELS), pick((2, 3))),
        "batch_norm": lambda: net.batch_norm(x),
        "activation": lambda: net.add(pick(ACTIVATIONS), x),
        "scale": lambda: net.add(
            "scale", x, scale=pick((1.0, -0.5, 2.0)), bias=pick((0.0, 0.25)), bias_after_scale=pick((True, False))
        ),
        "constant": lambda: net.binary(
            pick(("add", "sub", "mul")), x, net.constant(*pick(((1,), (channels, 1, 1), (width,), (1, channels, 1, 1))))
        ),
        "merge": lambda: net.binary(pick(("add", "add", "mul", "max")), x, pick(like(net, x, images, True))),
        "concat": lambda: net.add("concat", [pick(like(net, x, images, False)), x], axis=1),
        "slice": lambda: net.add("slice", {"Input": x}, axes=[pick((1, 2, 3))], starts=[0], ends=[pick((1, 9))]),
        "pool": lambda: (
            x
            if small
            else net.add("pool2d", x, pooling_type=pick(("max", "avg")), ksize=[2, 3], strides=[pick((1, 2))] * 2)
        ),
        "squeeze_excite": lambda: net.squeeze_excite(x),
        "pyramid": lambda: x if height % 2 or width % 2 else pyramid(net, x, pick),
        "tokens": lambda: through_tokens(net, x),
        "transpose": lambda: net.add("transpose2", x, axis=[0, 1, 3, 2]),
        "softmax": lambda: net.add("softmax", x, axis=pick((1, 2, -1))),
    }
    return steps[pick(list(steps))]()


def pyramid(net, x, pick):
    enlarged = net.enlarge(net.depthwise(x, stride=2))
    return net.binary("add", x, enlarged) if pick((True, False)) else net.add("concat", [enlarged, x], axis=1)


def through_tokens(net, x):
    tokens = net.add("transpose2", net.add("flatten_contiguous_range", x, start_axis=2, stop_axis=3), axis=[0, 2, 1])
    tokens = net.binary("add", tokens, net.linear(tokens, net.shape(x)[1]))
    return net.add("reshape2", net.add("transpose2", tokens, axis=[0, 2, 1]), shape=list(net.shape(x)))


@settings(max_examples=300, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))
@given(st.data())
def test_optimized_equals_origin(data):
    def pick(choices):
        return data.draw(st.sampled_from(choices))

    net = Net((pick((1, 2)), pick(CHANNELS), pick((1, 4, 9, 12)), pick((2, 7, 16))), dynamic=pick((False, True)))
    images = [net.x]
    for _ in range(pick(range(3, 15))):
        images.append(grow(net, pick(images[-1:] * 4 + images[-4:]), images, pick))
    outputs = [name for name in dict.fromkeys([images[-1], pick(images)]) if np.abs(net.values[name]).mean() > 1e-3]
    net.check(*outputs or [net.x], tolerance=1e-3, threads=pick((1, 2)))
