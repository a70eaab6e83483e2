import numpy as np
from support import noise

from paddle_lite_py.quantize import rounding


def test_nearest_fills_the_levels_and_bears_a_row_of_zeros():
    levels, steps = rounding.nearest(np.float32([[0.5, -2.54, 0.013], [0, 0, 0]]))
    assert levels.tolist() == [[25, -127, 1], [0, 0, 0]]
    np.testing.assert_allclose(steps, [0.02, 1])


def test_errors_cancel_where_inputs_vary_together():
    inputs = noise(4000, 10) @ noise(10, 150) + noise(4000, 150) / 10
    exact = (40 * noise(20, 150)).clip(-127, 127)
    errors = [
        np.linalg.norm(inputs @ (levels - exact).T)
        for levels in (rounding.compensated_by_inputs(exact, inputs), np.rint(exact))
    ]
    assert errors[0] < 0.4 * errors[1]


def test_inputs_that_never_vary_leave_the_nearest_levels():
    exact = 30 * noise(4, 70).clip(-4, 4)
    assert (rounding.compensated_by_inputs(exact, np.ones((5, 70), "float32")) == np.rint(exact)).all()


def test_a_depthwise_filter_keeps_its_sum():
    exact = 30 * noise(200, 25).clip(-4, 4)
    errors = [(levels - exact).sum(1).std() for levels in (rounding.compensated_by_taps(exact, (5, 5)), np.rint(exact))]
    assert errors[0] < 0.5 * errors[1]
