"""Builds float32 programs whose every variable declares its shape, and holds optimized against origin."""

import numpy as np
from reference import assert_close
from support import Builder, noise, run_op

import paddle_lite_py as pl


class Net(Builder):
    """Runs each operator as it is added, so that shapes are known. Batch and image sizes may be left undeclared."""

    def __init__(self, shape, dynamic=False):
        super().__init__()
        self.dynamic = dynamic
        self.x = self.input("x", self.declared(shape))
        self.values = {"x": noise(*shape)}

    def declared(self, shape):
        if not self.dynamic or len(shape) != 4:
            return shape
        return (-1, shape[1], *((1, 1) if shape[2:] == (1, 1) else (-1, -1)))

    def shape(self, name):
        return self.values[name].shape

    def constant(self, *shape):
        return noise(*shape, seed=len(self.block.vars))

    def add(self, op_type, inputs, output="Out", **attrs):
        inputs = inputs if isinstance(inputs, dict) else {"X": inputs}
        listed = {slot: value if isinstance(value, list) else [value] for slot, value in inputs.items()}
        arrays = {
            slot: [self.values[v] if isinstance(v, str) else v for v in values] for slot, values in listed.items()
        }
        result = run_op(op_type, arrays, output, **attrs)
        name = self.op(op_type, inputs, output, self.declared(result.shape), **attrs)
        self.block.vars[-1].dtype, self.values[name] = result.dtype, result
        return name

    def binary(self, kind, x, y, **attrs):
        return self.add(
            f"elementwise_{kind}",
            {"X": x, "Y": np.float32([y]) if np.isscalar(y) and not isinstance(y, str) else y},
            **attrs,
        )

    def conv(self, x, outputs, kernel=1, stride=1, groups=1, pad=None, **attrs):
        depth = self.shape(x)[1] // groups
        weights = self.constant(outputs, depth, kernel, kernel) / np.float32(kernel * depth**0.5)
        attrs.update(strides=[stride] * 2, paddings=[kernel // 2 if pad is None else pad] * 2, groups=groups)
        return self.add("conv2d", {"Input": x, "Filter": weights}, "Output", **attrs)

    def depthwise(self, x, kernel=3, stride=1, **attrs):
        return self.conv(x, self.shape(x)[1], kernel, stride, self.shape(x)[1], **attrs)

    def deconv(self, x, outputs, kernel=2, stride=2, pad=0):
        weights = self.constant(self.shape(x)[1], outputs, kernel, kernel) / np.float32(self.shape(x)[1] ** 0.5)
        return self.add(
            "conv2d_transpose", {"Input": x, "Filter": weights}, "Output", strides=[stride] * 2, paddings=[pad] * 2
        )

    def batch_norm(self, x):
        scale, bias, mean, variance = self.constant(4, self.shape(x)[1])
        return self.add(
            "batch_norm", {"X": x, "Scale": scale, "Bias": bias, "Mean": mean, "Variance": variance**2 + 1}, "Y"
        )

    def linear(self, x, outputs):
        depth = self.shape(x)[-1]
        product = self.add("matmul_v2", {"X": x, "Y": self.constant(depth, outputs) / np.float32(depth**0.5)})
        return self.binary("add", product, self.constant(outputs))

    def squeeze_excite(self, x):
        pooled = self.add("pool2d", x, pooling_type="avg", adaptive=True, ksize=[1, 1])
        gate = self.add("hard_sigmoid", self.conv(self.add("relu", self.conv(pooled, 3)), self.shape(x)[1]))
        return self.binary("mul", x, gate)

    def enlarge(self, x, factor=2):
        return self.add("nearest_interp_v2", x, scale=[float(factor)] * 2, align_corners=False)

    def check(self, *outputs, tolerance=2e-4, **settings):
        """Requires the origin's answers from the optimized program, twice, and returns its operator types."""
        program = self.program(*outputs)
        self.predictor = pl.Predictor(program, **settings)
        for _ in range(2):
            for actual, name in zip(self.predictor.run([self.values["x"]]), outputs, strict=True):
                assert_close(actual, self.values[name], tolerance)
        return [op.type for op in program.optimize_program.blocks[0].ops if op.type not in ("feed", "fetch")]
