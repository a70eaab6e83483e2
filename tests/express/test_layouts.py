import numpy as np
import pytest
from support import noise

import paddle_lite_py as pl
from paddle_lite_py import express as E

LAYOUTS = ["NCHW", "NHWC", "NC4HW4"]


def pack(nchw):
    batch, channels, *size = nchw.shape
    result = np.zeros((batch, (channels + 3) // 4, *size, 4), nchw.dtype)
    for channel in range(channels):
        result[:, channel // 4, ..., channel % 4] = nchw[:, channel]
    return result


def stored(nchw, layout):
    return {"NCHW": nchw, "NHWC": np.moveaxis(nchw, 1, -1), "NC4HW4": pack(nchw)}[layout]


@pytest.mark.parametrize("dtype", [None, "int32", "int64"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_reshape_keeps_the_layout_and_the_order(layout, dtype):
    values = np.arange(60, dtype="float32").reshape(2, 5, 3, 2)
    x = E.input(values.shape, layout=layout)
    x.write(pack(values) if layout == "NC4HW4" else values)
    y = E.reshape(x, [0, -1, 1, 5] if dtype is None else E.const([0, -1, 1, 5], dtype))
    assert (y.layout, y.shape) == (layout, (2, 6, 1, 5))
    expected = values.reshape(2, 6, 1, 5)
    np.testing.assert_array_equal(y.read(), pack(expected) if layout == "NC4HW4" else expected)


@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_the_shape_may_be_an_input(dtype):
    x, dims = E.const(np.arange(24.0)), E.input([2], dtype)
    y = E.reshape(x, dims)
    for shape in ([4, 6], [3, 8]):
        dims.write(shape)
        assert y.shape == y.read().shape == pl.Predictor(E.build(y)).run(np.array(shape))[0].shape == tuple(shape)


def test_channels_that_do_not_fill_a_block_survive():
    x = E.input((1, 1, 1, 90), layout="NCHW")
    x.write(np.arange(90).reshape(1, 1, 1, 90))
    y = E.convert(E.reshape(E.convert(x, "NC4HW4"), [1, 5, 3, 6]), "NCHW")
    assert (y.layout, y.shape) == ("NCHW", (1, 5, 3, 6))
    assert y.read().ravel().tolist() == list(range(90))


@pytest.mark.parametrize("shape", [(2, 5, 3, 2), (1, 8, 2, 2), (3, 1, 7), (2, 6)])
@pytest.mark.parametrize("target", LAYOUTS)
@pytest.mark.parametrize("source", LAYOUTS)
def test_convert_between_every_pair(source, target, shape):
    nchw = noise(*shape)
    fed = stored(nchw, source)
    x = E.input((-1, *(fed.shape if source == "NHWC" else shape)[1:]), name="x", layout=source)
    y = E.convert(x * 1, target).named("y")
    x.write(fed)
    np.testing.assert_array_equal(y.read(), stored(nchw, target))
    predictor = pl.Predictor(pl.Loader().load_bytes(*E.build(y).to_bytes()))
    assert predictor.output_names == ["y"]
    np.testing.assert_array_equal(predictor.run({"x": fed})[0], stored(nchw, target))


def test_bytes_are_packed_too():
    image = np.arange(12, dtype="uint8").reshape(1, 3, 2, 2)
    result = E.convert(image, "NC4HW4").read()
    assert result.dtype == np.uint8
    np.testing.assert_array_equal(result, pack(image))


def test_what_layouts_refuse():
    with pytest.raises(pl.Error, match="convert one"):
        E.input((1, 2, 2, 2), layout="NCHW") + E.input((1, 2, 2, 2), layout="NHWC")
    with pytest.raises(pl.Error, match="fixed number of channels"):
        E.input((1, -1, 2, 2), layout="NC4HW4")
    with pytest.raises(pl.Error, match="layout is 'CHWN'"):
        E.convert([1.0], "CHWN")
