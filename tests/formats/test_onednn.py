"""Models that Paddle's predictor saved after its oneDNN passes."""

import numpy as np
import pytest
from pir_json import Source, tensor

import paddle_lite_py as pl
from paddle_lite_py._native.operator import registry
from paddle_lite_py.formats.pdmodel_encoder import encode_program

ADVICE = "optimized for oneDNN.*{}.*load the original model"


def json_model(name, **attrs):
    s = Source()
    x, weight = s.data("x", [1, 1]), s.data("w", [1, 1])
    return s.fetch(s.op(name, [x, weight], tensor([1, 1]), in_num_col_dims=1, **attrs))


def pdmodel(op_type, **attrs):
    desc = json_model("fc").load().origin_program
    (op,) = (op for op in desc.blocks[0].ops if op.type == "fc")
    op.type = op_type
    op.attrs |= attrs
    return pl.Loader().load_bytes(encode_program(desc))


@pytest.mark.parametrize(
    ("name", "attrs"),
    [
        ("fused_conv2d", {}),
        ("fused_matmul", {}),
        ("fused_elementwise_add", {}),
        ("fc", {"fuse_activation": "gelu_erf"}),
        ("fc", {"fused_output_scale": 0.5}),
        ("fc", {"fused_reshape2_shape": [1]}),
    ],
)
def test_a_fusion_loads_but_does_not_run(name, attrs):
    message = ADVICE.format(" with ".join([name, *attrs]))
    for program in (json_model(f"onednn_op.{name}", **attrs).load(), pdmodel(name, use_mkldnn=True, **attrs)):
        assert name in [op.type for op in program.origin_program.blocks[0].ops]
        with pytest.raises(pl.Error, match=message):
            pl.Predictor(program)
        with pytest.raises(pl.Error, match=message):
            pl.Executor(program, optimize=False)


def test_saving_does_not_drop_a_fusion():
    with pytest.raises(pl.Error, match="attribute fuse_activation of fc"):
        json_model("onednn_op.fc", fuse_activation="relu").load().to_bytes()
    saved = pdmodel("fc", use_mkldnn=True, fuse_activation="relu").to_bytes()
    with pytest.raises(pl.Error, match=ADVICE.format("fc with fuse_activation")):
        pl.Predictor(pl.Loader().load_bytes(*saved))


def test_a_users_own_fused_operator_runs(monkeypatch):
    class FusedMatmul(pl.ops.Operator):
        def compute(self):
            self.set_output("Out0", self.input("X0") @ self.input("X1"))

    monkeypatch.setitem(registry, "fused_matmul", FusedMatmul)
    predictor = pl.Predictor(json_model("onednn_op.fused_matmul").load())
    assert predictor.run([np.float32([[2]]), np.float32([[-3]])])[0].tolist() == [[-6]]


def test_an_operator_with_nothing_fused_runs():
    idle = {"fuse_activation": "", "fused_output_scale": 1.0, "fused_reshape2_shape": []}
    programs = [
        json_model("onednn_op.fc", **idle).load(),
        pdmodel("fc", use_mkldnn=True, **idle),
        pdmodel("fc", use_mkldnn=False, fuse_activation="relu"),
    ]
    for program in programs:
        assert pl.Predictor(program).run([np.float32([[2]]), np.float32([[-3]])])[0].tolist() == [[-6]]
