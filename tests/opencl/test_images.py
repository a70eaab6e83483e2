import numpy as np
import pytest
from support import Builder, noise

import paddle_lite_py as pl
from paddle_lite_py.framework.access import held_by

HALF = 4


def to_image(scope, name, array, buffer_type, **attrs):
    scope.var(name).get_tensor().set(array)
    attrs["buffer_type"] = buffer_type
    pl.ops.create(pl.OpDesc("buffer_to_image", {"X": [name]}, {"Out": [f"{name}.image"]}, attrs), scope).run()
    return held_by(scope.find_var(f"{name}.image"))


def to_buffer(scope, name):
    pl.ops.create(pl.OpDesc("image_to_buffer", {"X": [name]}, {"Out": ["back"]}, {}), scope).run()
    return np.asarray(scope.find_var("back").get_tensor())


def add(scope, names):
    pl.ops.create(pl.OpDesc("sum", {"X": names}, {"Out": ["total"]}, {}), scope).run()


def test_an_init_operator_makes_the_image_and_the_normal_net_reads_it():
    b, filter = Builder(), noise(1, 3, 3, 3)
    image = b.op("buffer_to_image", {"X": filter}, buffer_type="CONV2D_FILTER", run_once=True)
    output = b.op("image_to_buffer", {"X": image}, buffer_type="CONV2D_FILTER")
    program = b.program(output)
    executor = pl.Executor(program, optimize=False, device="opencl")

    executor.run_init()
    made = held_by(program.scope.find_var(image))
    assert (made.shape, made.image_shape) == ((1, 3, 3, 3), (3, 9))
    assert program.scope.find_var(output) is None

    executor.run_block(0)
    assert held_by(program.scope.find_var(image)) is made
    np.testing.assert_allclose(np.asarray(program.scope.find_var(output).get_tensor()), filter, atol=1e-5, rtol=0)


# For a tensor of shape (5, 6, 7, 9): the image's size, and the index of lane k of pixel (x, y).
LAYOUTS = {
    "CONV2D_FILTER": ((6, 2 * 63), lambda x, y, k: (4 * (y // 63) + k, x, y % 63 // 9, y % 9)),
    "IN_OUT_CHANNEL": ((3 * 7, 30), lambda x, y, k: (y // 6, y % 6, x % 7, 4 * (x // 7) + k)),
    "IN_OUT_HEIGHT": ((63, 5 * 2), lambda x, y, k: (y // 2, 4 * (y % 2) + k, x % 7, x // 7)),
    "IN_OUT_WIDTH": ((2 * 9, 30), lambda x, y, k: (y // 6, y % 6, 4 * (x % 2) + k, x // 2)),
    "DW_CONV2D_FILTER": ((5 * 63, 2), lambda x, y, k: (x // 63, 4 * y + k, x % 63 // 9, x % 9)),
    "WEIGHT_HEIGHT": ((6 * 63, 2), lambda x, y, k: (4 * y + k, x % 6, x // 6 // 9, x // 6 % 9)),
    "WEIGHT_WIDTH": ((2 * 63, 5), lambda x, y, k: (y, 4 * (x % 2) + k, x // 2 // 9, x // 2 % 9)),
    "ARGUMENT": ((473, 1), lambda x, y, k: (4 * x + k,)),
}


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize("buffer_type", LAYOUTS)
def test_packing(buffer_type, dtype):
    (width, height), index = LAYOUTS[buffer_type]
    tensor = noise(5, 6, 7, 9).astype(dtype).astype("float32")
    tensor = tensor.ravel() if buffer_type == "ARGUMENT" else tensor
    scope = pl.Scope()
    image = to_image(scope, "x", tensor, buffer_type, **({"dtype": HALF} if dtype == "float16" else {}))
    y, x, k = np.indices((height, width, 4))
    assert image.pixels().dtype == dtype
    np.testing.assert_array_equal(image.pixels(), np.pad(tensor, (0, 3))[index(x, y, k)])
    np.testing.assert_array_equal(to_buffer(scope, "x.image"), tensor)


@pytest.mark.parametrize("seed", range(7))
def test_adding_half_images(seed):
    random = np.random.default_rng(seed)
    shape = random.integers(1, (6, 101, 101, 33)) if seed else (5, 100, 100, 32)
    terms = [noise(*shape, seed=index) for index in range(2 + seed % 3 if seed < 6 else 9)]
    scope = pl.Scope()
    for index, term in enumerate(terms):
        to_image(scope, f"x{index}", term, "IN_OUT_CHANNEL", dtype=HALF)
    add(scope, [f"x{index}.image" for index in range(len(terms))])
    assert held_by(scope.find_var("total")).dtype == np.float16
    np.testing.assert_allclose(to_buffer(scope, "total"), sum(terms), atol=1e-2, rtol=0 if len(terms) <= 4 else 1e-2)


@pytest.mark.parametrize("device_name", ["cpu", "opencl"])
def test_images_in_a_model(device_name):
    b = Builder()
    images = [b.op("buffer_to_image", {"X": b.input(name, (-1, 7))}, buffer_type="IN_OUT_CHANNEL") for name in "xy"]
    program = b.program(b.op("image_to_buffer", {"X": b.op("sum", {"X": images})}))
    predictor = pl.Predictor(program, device=device_name)
    for rows in (3, 2):
        x, y = noise(rows, 7), noise(rows, 7, seed=1)
        np.testing.assert_allclose(predictor.run([x, y])[0], x + y, atol=1e-6)


def test_faults_are_named(device):
    scope = pl.Scope()
    with pytest.raises(pl.Error, match=r"axes OIHW.*\[3, 3\]"):
        to_image(scope, "x", noise(3, 3), "CONV2D_FILTER")
    with pytest.raises(pl.Error, match="attribute buffer_type"):
        to_image(scope, "x", noise(3), "RGB")
    with pytest.raises(pl.Error, match=r"pixels, and .* allows"):
        to_image(scope, "x", noise(4 * device.handle.image2d_max_width + 1), "ARGUMENT")
    with pytest.raises(pl.Error, match="not an image"):
        to_buffer(scope, "x")
    to_image(scope, "x", noise(3), "ARGUMENT")
    to_image(scope, "y", noise(4), "ARGUMENT")
    with pytest.raises(pl.Error, match=r"input 1 \('y.image'\) is <Image float32\[4\]"):
        add(scope, ["x.image", "y.image"])
    with pytest.raises(pl.Error, match=r"input 0 \('x'\) is not an image"):
        add(scope, ["x", "x.image"])
