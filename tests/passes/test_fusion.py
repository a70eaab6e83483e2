"""Each rule fires where it should, declines where it must, and keeps the answer."""

import math

import numpy as np
import pytest
from nets import Net

import paddle_lite_py as pl

IMAGE = (2, 3, 8, 12)


def test_constants_fold_and_dead_code_goes():
    net = Net((2, 3))
    constant = net.add("exp", net.add("reshape2", net.constant(3, 1), shape=[3]))
    net.add("tanh", net.x)
    copied = net.add("dropout", net.add("assign", net.x), dropout_implementation="upscale_in_train")
    assert net.check(net.binary("add", copied, constant)) == ["elementwise_add"]


def test_an_output_may_be_a_constant_or_the_input():
    net = Net((2, 3))
    assert net.check(net.add("exp", net.constant(3)), net.add("scale", net.x)) == ["assign", "assign"]


def test_optimizing_leaves_the_origin_and_its_weights_alone():
    net = Net(IMAGE)
    program = net.program(net.batch_norm(net.conv(net.x, 4)))
    before, weights = str(program.origin_program), {name: np.array(tensor) for name, tensor in net.weights.items()}
    assert "batch_norm" not in str(program.optimize_program)
    assert str(program.origin_program) == before
    for name, array in weights.items():
        np.testing.assert_array_equal(program.scope.find_var(name).get_tensor(), array)


def test_a_convolution_takes_scales_bias_activation_and_residual():
    net = Net(IMAGE)
    first = net.add("relu", net.batch_norm(net.conv(net.x, 6, 3)))
    y = net.binary("add", net.depthwise(first), net.constant(6), axis=1)
    y = net.binary("add", net.binary("mul", net.add("hard_swish", net.binary("mul", y, -0.7)), 1.3), 0.1)
    y = net.add("relu", net.binary("add", net.batch_norm(net.conv(y, 6)), first))
    y = net.binary("add", y, net.add("swish", net.conv(y, 6, 3)))
    assert net.check(net.add("sigmoid", net.batch_norm(net.deconv(y, 2)))) == [
        *["conv2d"] * 4,
        "conv2d_transpose",
        "transpose2",
    ]


def test_a_value_with_two_readers_is_not_fused_away():
    net = Net(IMAGE)
    y = net.conv(net.x, 4)
    assert "batch_norm" in net.check(y, net.batch_norm(y))


def test_a_constant_along_the_width_is_not_a_bias():
    net = Net((1, 3, 4, 4))
    assert "elementwise_add" in net.check(net.binary("add", net.conv(net.x, 4), net.constant(4)))


def test_a_residual_that_turns_out_to_broadcast():
    net = Net(IMAGE, dynamic=True)
    row = net.add("pool2d", net.conv(net.x, 4), pooling_type="max", ksize=[8, 1], strides=[1, 1])
    assert "elementwise_add" not in net.check(net.add("relu", net.binary("add", net.conv(net.x, 4, 3), row)))


def test_linear_layers_become_fc():
    net = Net((2, 5, 8))
    hidden = net.add("gelu", net.linear(net.x, 20))
    assert net.check(net.binary("add", net.x, net.linear(hidden, 8))) == ["fc", "fc"]


@pytest.mark.parametrize(("middle", "count"), [(16, 1), (2, 2)])
def test_pointwise_convolutions_merge_only_if_that_is_cheaper(middle, count):
    net = Net((1, 8, 3, 3))
    assert net.check(net.conv(net.batch_norm(net.conv(net.x, middle)), 8)).count("conv2d") == count


def spelled_out(net, name):
    x, binary, add = net.x, net.binary, net.add
    if name == "gelu":
        return binary("mul", binary("mul", x, binary("add", add("erf", binary("div", x, math.sqrt(2))), 1)), 0.5)
    if name == "gelu_tanh":
        inner = binary(
            "mul", binary("add", x, binary("mul", add("pow", x, factor=3.0), 0.044715)), math.sqrt(2 / math.pi)
        )
        return binary("mul", binary("mul", x, 0.5), binary("add", add("tanh", inner), 1))
    if name == "hard_swish":
        return binary("div", binary("mul", x, add("clip", binary("add", x, 3), min=0.0, max=6.0)), 6)
    gates = {"hard_swish_sigmoid": "hard_sigmoid", "swish": "sigmoid"}
    return binary("mul", add(gates[name], x) if name in gates else add("tanh", add("softplus", x)), x)


@pytest.mark.parametrize(
    ("name", "op_type"),
    [
        ("gelu", "gelu"),
        ("gelu_tanh", "gelu"),
        ("hard_swish", "hard_swish"),
        ("hard_swish_sigmoid", "hard_swish"),
        ("swish", "swish"),
        ("mish", "mish"),
    ],
)
def test_spelled_out_activations(name, op_type):
    net = Net((4, 50))
    assert set(net.check(spelled_out(net, name))) - {"assign"} == {op_type}


@pytest.mark.parametrize(("axis", "fused"), [(-1, True), (1, False)])
def test_spelled_out_layer_norm(axis, fused):
    net = Net((2, 6, 6))
    x = net.linear(net.x, 6)
    centred = net.binary("sub", x, net.add("reduce_mean", x, dim=[axis], keep_dim=True))
    variance = net.add("reduce_mean", net.add("pow", centred, factor=2.0), dim=[axis], keep_dim=True)
    y = net.binary("div", centred, net.add("sqrt", net.binary("add", variance, 1e-5)))
    y = net.binary("add", net.binary("mul", y, net.constant(6)), net.constant(6))
    assert (net.check(y) == ["fc", "layer_norm"]) == fused


@pytest.mark.parametrize("masked", [False, True])
def test_attention(masked):
    net = Net((2, 7, 12))
    q, k, v = (
        net.add("transpose2", net.add("reshape2", net.linear(net.x, 12), shape=[0, 0, 3, 4]), axis=[0, 2, 1, 3])
        for _ in range(3)
    )
    scores = net.add("matmul_v2", {"X": net.add("scale", q, scale=0.5), "Y": k}, trans_y=True)
    scores = net.binary("add", scores, net.constant(2, 1, 1, 7)) if masked else scores
    y = net.add("transpose2", net.add("matmul_v2", {"X": net.add("softmax", scores), "Y": v}), axis=[0, 2, 1, 3])
    assert net.check(y) == ["fc", "reshape2"] * 3 + ["attention"]


@pytest.mark.parametrize("dynamic", [False, True])
def test_a_feature_pyramid_stays_channels_last(dynamic):
    net = Net(IMAGE, dynamic)
    fine = net.add("relu", net.conv(net.x, 10, 3))
    coarse = net.conv(net.squeeze_excite(net.depthwise(fine, stride=2)), 12)
    lateral = net.conv(fine, 12)
    merged = net.binary("add", net.binary("add", lateral, net.squeeze_excite(lateral)), net.enlarge(coarse))
    types = net.check(net.conv(net.add("concat", [net.enlarge(coarse), merged], axis=1), 1, 3))
    assert set(types) == {"conv2d", "pool2d", "blend", "join_enlarged", "transpose2"}
    assert types.count("transpose2") == types.count("blend") == 1


def test_channel_shuffle_stays_channels_last():
    net = Net(IMAGE)
    grouped = net.add("reshape2", net.conv(net.x, 6), shape=[2, 2, 3, 8, 12])
    shuffled = net.add("reshape2", net.add("transpose2", grouped, axis=[0, 2, 1, 3, 4]), shape=[2, 6, 8, 12])
    types = net.check(net.conv(net.add("shuffle_channel", shuffled, group=3), 1))
    assert types == ["conv2d", "shuffle_pixels", "shuffle_pixels", "conv2d", "transpose2"]


def test_quantisation_becomes_epilogues():
    net = Net(IMAGE)
    y = net.add("relu", net.conv(net.x, 8, 3))
    y = net.add("fake_quantize_range_abs_max", {"X": y, "InScale": np.float32([2])})
    levels = np.rint(net.constant(5, 8, 1, 1) * 30)
    y = net.add("conv2d", {"Input": y, "Filter": levels}, "Output")
    scales = [np.abs(net.constant(5)), np.float32([2])]
    y = net.add("fake_channel_wise_dequantize_max_abs", {"X": y, "Scales": scales}, quant_bits=[8, 8])
    assert net.check(y) == ["conv2d", "conv2d", "transpose2"]


def test_a_variable_that_is_written_twice():
    net = Net(IMAGE)
    y = net.conv(net.x, 4)
    before = net.add("tanh", y)
    net.block.ops.append(pl.OpDesc("relu", {"X": [y]}, {"Out": [y]}))
    net.values[y] = np.maximum(net.values[y], 0)
    assert "conv2d" in net.check(net.binary("sub", before, y))


def test_a_malformed_operator_reports_its_own_fault():
    net = Net(IMAGE)
    y = net.conv(net.x, 4)
    program = net.program(net.op("transpose2", {"X": y}, axis=[0, 9, 1, 2]))
    with pytest.raises(pl.Error, match=r"transpose2.*not a permutation"):
        pl.Predictor(program).run([net.values["x"]])
