"""Small float models of the kinds that people quantise. Each function gives a Program whose one input is `x`."""

import nets
import numpy as np
from pir_json import Source
from support import Builder, noise

import paddle_lite_py as pl
from paddle_lite_py.formats.writer import write_params

IMAGE, TOKENS = (2, 8, 12, 12), (2, 10, 32)


class Net(nets.Net):
    """With the attributes that an export has, where Paddle's defaults mean something else."""

    def add(self, op_type, inputs, output="Out", **attrs):
        exported = {"batch_norm": {"is_test": True}, "nearest_interp_v2": {"interp_method": "nearest"}}
        return super().add(op_type, inputs, output, **attrs, **exported.get(op_type, {}))


def samples_of(shape, count=8, first=1):
    return [noise(*shape, seed=seed) for seed in range(first, first + count)]


def residual():
    net = Net(IMAGE, dynamic=True)
    x = net.add("relu", net.batch_norm(net.conv(net.x, 16, 3)))
    x = net.add("pool2d", x, pooling_type="max", ksize=[2, 2], strides=[2, 2])
    for shortcut in (lambda x: net.batch_norm(net.conv(x, 16)), lambda x: x):
        branch = net.batch_norm(net.conv(net.add("relu", net.batch_norm(net.conv(x, 16, 3))), 16))
        x = net.add("relu", net.binary("add", branch, shortcut(x)))
    pooled = net.add("pool2d", x, pooling_type="avg", adaptive=True, ksize=[1, 1])
    return net.program(net.linear(net.add("flatten_contiguous_range", pooled, start_axis=1, stop_axis=3), 10), x)


def mobile():
    net = Net(IMAGE, dynamic=True)
    x = net.add("hard_swish", net.batch_norm(net.conv(net.x, 24)))
    x = net.add("scale", x, scale=0.7, bias=0.1)
    x = net.add("relu6", net.batch_norm(net.depthwise(x, 5)))
    x = net.conv(net.squeeze_excite(x), 16)
    x = net.add("hard_swish", net.batch_norm(net.depthwise(x, 3, 2)))
    return net.program(net.conv(x, 16))


def pyramid():
    """With a grouped and a transposed convolution, which stay in float and read scaled values."""
    net = Net(IMAGE, dynamic=True)
    fine = net.add("relu", net.batch_norm(net.conv(net.x, 16, 3)))
    coarse = net.add("relu", net.batch_norm(net.conv(fine, 16, 3, 2)))
    merged = net.binary("add", net.batch_norm(net.conv(fine, 16)), net.enlarge(coarse))
    joined = net.add("concat", [merged, net.conv(fine, 8, 3, groups=4), net.batch_norm(net.deconv(coarse, 8))], axis=1)
    return net.program(net.conv(joined, 8, 3), net.add("sigmoid", merged))


def channels_last():
    net = Net((2, 12, 12, 8))
    x = net.x
    for shape, groups in (((16, 8, 3, 3), 1), ((16, 1, 3, 3), 16), ((8, 16, 3, 3), 1)):
        weights = net.constant(*shape) * np.logspace(-1, 0, shape[0], dtype="float32").reshape(-1, 1, 1, 1)
        attrs = {"data_format": "NHWC", "groups": groups, "padding_algorithm": "SAME"}
        x = net.add("conv2d", {"Input": x, "Filter": weights}, "Output", **attrs)
        x = net.add("tanh" if groups > 1 else "relu", net.binary("add", x, net.constant(shape[0])))
    return net.program(x)


def transformer():
    net = Net(TOKENS)

    def norm(x):
        scale = np.logspace(-1, 0.5, 32, dtype="float32")
        return net.add("layer_norm", {"X": x, "Scale": scale, "Bias": net.constant(32)}, "Y", begin_norm_axis=2)

    def heads(x):
        return net.add("transpose2", net.add("reshape2", x, shape=[0, 0, 2, 16]), axis=[0, 2, 1, 3])

    normal = norm(net.x)
    q, k, v = (heads(net.linear(normal, 32)) for _ in range(3))
    scores = net.add("scale", net.add("matmul_v2", {"X": q, "Y": k}, trans_y=True), scale=0.1)
    mixed = net.add("matmul_v2", {"X": net.add("softmax", scores, axis=-1), "Y": v})
    mixed = net.add("reshape2", net.add("transpose2", mixed, axis=[0, 2, 1, 3]), shape=[0, 0, 32])
    x = norm(net.binary("add", net.linear(mixed, 32), net.x))
    return net.program(net.binary("add", net.linear(net.add("gelu", net.linear(x, 64)), 32), x))


def products():
    """Each operator that multiplies by a matrix, in each of its forms."""
    net = Net(TOKENS)
    x = net.add("matmul", {"X": net.x, "Y": net.constant(24, 32)}, transpose_Y=True, alpha=-0.2)
    fc = {"Input": x, "W": net.constant(24, 24) / 5, "Bias": net.constant(24)}
    x = net.add("fc", fc, in_num_col_dims=2, activation_type="relu")
    x = net.add("mul", {"X": x, "Y": net.constant(240, 32) / 15}, x_num_col_dims=1)
    return net.program(net.linear(x, 16))


def json_loop():
    """x is multiplied by one matrix, and then three times by another in a loop."""
    source, weights = Source(), Builder()
    x = source.data("x", (10, 32))
    first, again = (source.parameter(weights.weight(noise(32, 32, seed=seed) / 6), [32, 32]) for seed in range(2))
    attrs = {"transpose_x": False, "transpose_y": False}

    def turn(_, value):
        return [source.op("tanh", [source.op("matmul", [value, again], **attrs)])]

    source.fetch(*source.repeat(source.full(3, "int64"), turn, source.op("matmul", [x, first], **attrs)))
    stored = weights.program()
    return pl.Loader().load_bytes(source.bytes(), write_params(stored.origin_program, stored.scope))


# With the shape of an input.
MODELS = {
    **{build.__name__: (build, IMAGE) for build in (residual, mobile, pyramid)},
    **{build.__name__: (build, TOKENS) for build in (transformer, products)},
    "channels_last": (channels_last, (2, 12, 12, 8)),
    "json_loop": (json_loop, (10, 32)),
}
WITH_PRODUCTS = ("residual", "transformer", "products", "json_loop")


def operators(program):
    return [op for block in program.origin_program.blocks for op in block.ops]


def int8_weights(program):
    stored = [var for var in program.origin_program.blocks[0].vars if var.persistable and var.dtype == np.int8]
    return [np.asarray(program.scope.find_var(var.name).get_tensor()) for var in stored]


def distance(found, wanted):
    """The largest relative error among the outputs."""
    return max(np.linalg.norm(a - b) / np.linalg.norm(b) for a, b in zip(found, wanted, strict=True))


def error_of(quantized, program, inputs):
    ours, exact = pl.Predictor(quantized), pl.Predictor(program)
    return np.mean([distance(ours.run([x]), exact.run([x])) for x in inputs])
