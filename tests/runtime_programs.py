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
