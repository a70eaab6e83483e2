"""Small programs for the tests of the runtime."""

import numpy as np
from support import Builder, noise

import paddle_lite_py as pl
from paddle_lite_py import express as E
from paddle_lite_py.framework import BlockIndex


def small_network(channels=16):
    """image [N, 3, H, W] -> hidden -> deep -> scores [N, 10]"""
    image = E.input((-1, 3, -1, -1), name="image")
    hidden = E.relu(E.conv2d(image, noise(channels, 3, 3, 3), noise(channels), padding=1)).named("hidden")
    deep = E.relu(E.conv2d(hidden, noise(channels, channels, 3, 3) / channels, padding=1) + hidden).named("deep")
    return E.build(E.linear(deep.mean((2, 3)), noise(channels, 10)).named("scores"))


def doubling_loop():
    """(x, turns) -> x * 2 ** turns. The body reuses one temporary name, and carries `total` and `turn` round."""
    builder = Builder()
    builder.input("x", [-1])
    builder.input("turns", [1], "int64")
    for name in ("total", "turn", "go"):
        builder.declare(name)
    main, body = builder.block, pl.BlockDesc(1, 0, vars=[pl.VarDesc("step")])
    main.append_op("assign", {"X": "x"}, {"Out": "total"})
    main.append_op("fill_constant", {}, {"Out": "turn"}, shape=[1], value=0.0, dtype=3)
    body.append_op("scale", {"X": "total"}, {"Out": "step"}, scale=0.5)
    body.append_op("elementwise_add", {"X": "step", "Y": "step"}, {"Out": "step"})
    body.append_op("elementwise_add", {"X": "total", "Y": "step"}, {"Out": "total"})
    body.append_op("increment", {"X": "turn"}, {"Out": "turn"}, step=1.0)
    for block in (main, body):
        block.append_op("less_than", {"X": "turn", "Y": "turns"}, {"Out": "go"})
    inputs = {"Condition": "go", "X": ["total", "turn", "turns"]}
    main.append_op("while", inputs, {"Out": ["total", "turn", "go"]}, sub_block=BlockIndex(1))
    main.append_op("fetch", {"X": "total"}, {"Out": "fetch"}, col=0)
    return pl.Program(pl.ProgramDesc([main, body]))


def long_product():
    """x [N, 512] -> x, by way of 2,000 products in one segment"""
    builder = Builder()
    x, identity = builder.input("x", [-1, 512]), builder.weight(np.eye(512, dtype="float32"))
    for _ in range(2000):
        x = builder.op("matmul_v2", {"X": x, "Y": identity})
    return builder.program(x)


LONG_OPERATORS = ("conv2d", "chain", "fc", "matmul", "attention", "rnn")


def long_operator(kind):
    """A program of one step, a short input, and an input on which the step takes hundreds of GFLOP."""
    builder = Builder()
    if kind in ("conv2d", "chain"):
        x, dims = builder.input("x", [1, -1, 256, 32]), lambda rows: (1, rows // 8, 256, 32)
        side, groups = (47, 1) if kind == "conv2d" else (191, 32)
        if kind == "chain":
            x = builder.op("conv2d", {"Input": x, "Filter": noise(32, 32, 1, 1)}, "Output", data_format="NHWC")
        attrs = {"data_format": "NHWC", "paddings": [side // 2] * 2, "groups": groups}
        y = builder.op("conv2d", {"Input": x, "Filter": noise(32, 32 // groups, side, side)}, "Output", **attrs)
    elif kind == "fc":
        x, dims = builder.input("x", [-1, 4096]), lambda rows: (rows, 4096)
        y = builder.op("matmul_v2", {"X": x, "Y": noise(4096, 4096)})
    elif kind == "matmul":
        x, dims = builder.input("x", [-1, -1]), lambda rows: (rows * 3 // 8,) * 2
        y = builder.op("matmul_v2", {"X": x, "Y": x})
    elif kind == "attention":
        x, dims = builder.input("x", [-1, 64]), lambda rows: (4 * rows, 64)
        y = builder.op("attention", {"Q": x, "K": x, "V": x}, k_axes=[1, 0])
    else:
        x, dims = builder.input("x", [-1, 1, 4]), lambda rows: (2 * rows, 1, 4)
        weights = [noise(2048, 4), noise(2048, 2048) / 64, noise(2048), noise(2048)]
        inputs = {"Input": x, "PreState": noise(1, 1, 2048), "WeightList": weights}
        y = builder.op("rnn", inputs, mode="RNN_TANH", hidden_size=2048, num_layers=1)
    return builder.program(y), noise(*dims(8)), np.ones(dims(16384), "float32")


def counter():
    """x -> x + the number of earlier runs"""
    builder = Builder()
    count = builder.weight(np.zeros(1, "float32"))
    total = builder.op("elementwise_add", {"X": builder.input("x", [1]), "Y": count})
    builder.block.append_op("increment", {"X": count}, {"Out": count}, step=1.0)
    return builder.program(total)


def put(scope, **arrays):
    for name, array in arrays.items():
        scope.var(name).get_tensor().set(np.asarray(array, "float32"))


def get(scope, name):
    return np.asarray(scope.find_var(name).get_tensor())
