import numpy as np
import pytest
from support import run_op

from examples import refuses

COUNT = 20000
BATCH = {"Input": np.zeros((COUNT, 1), "int8")}
CHANCES = {"X": np.tile(np.float32([0.25, 0, 0.75]), (COUNT, 1))}


@pytest.mark.parametrize(
    ("op_type", "inputs", "attrs", "dtype", "mean", "spread"),
    [
        ("uniform_random", {}, {"shape": [COUNT], "min": 1.0, "max": 4.0}, "float32", 2.5, 0.866),
        ("uniform_random_batch_size_like", BATCH, {"shape": [-1], "dtype": 6}, "float64", 0, 0.577),
        ("gaussian_random", {"ShapeTensor": np.array([COUNT])}, {"mean": 3.0, "std": 0.5}, "float32", 3, 0.5),
        ("gaussian_random_batch_size_like", BATCH, {"shape": [-1]}, "float32", 0, 1),
        ("truncated_gaussian_random", {}, {"shape": [COUNT]}, "float32", 0, 0.88),
        ("randint", {}, {"shape": [COUNT], "low": -1, "high": 2}, "int64", 0, 0.816),
        ("bernoulli", {"X": np.full(COUNT, 0.2, "float32")}, {}, "float32", 0.2, 0.4),
        ("poisson", {"X": np.full(COUNT, 1.0)}, {}, "float64", 1, 1),
        ("exponential", {"X": np.zeros(COUNT, "float32")}, {"lambda": 2.0}, "float32", 0.5, 0.5),
        ("multinomial", {"X": np.float32([1, 0, 3])}, {"num_samples": COUNT, "replacement": True}, "int64", 1.5, 0.866),
        ("sampling_id", CHANCES, {}, "int64", 1.5, 0.866),
    ],
)
def test_distribution(op_type, inputs, attrs, dtype, mean, spread):
    values = run_op(op_type, inputs, seed=1, **attrs)
    assert (values.shape, values.dtype) == ((COUNT,), dtype)
    assert (values.mean(), values.std()) == pytest.approx((mean, spread), abs=0.03)


def test_only_a_seed_repeats():
    def draw(seed):
        return run_op("randperm", {}, n=50, seed=seed).tolist()

    assert draw(3) == draw(3) != draw(4)
    assert draw(0) != draw(0)
    assert sorted(draw(0)) == list(range(50))


def test_seeded_uniform_follows_the_standard_twister():
    # The C++ standard fixes the 10000th word of mt19937_64 for its default seed.
    values = run_op("uniform_random", {}, shape=[10000], min=0.0, max=1.0, dtype=6, seed=5489)
    assert values[-1] == 9981545732273789042 / 2**64


@pytest.mark.parametrize("op_type", ["uniform_random", "gaussian_random"])
def test_unseeded_draws_differ(op_type):
    first, second = (run_op(op_type, {}, shape=[2, 50]) for _ in range(2))
    assert (first.dtype, first.shape) == ("float32", (2, 50))
    assert (first != second).any()


def test_uniform_sets_a_diagonal():
    values = run_op("uniform_random", {}, shape=[3, 3], diag_num=2, diag_step=3, diag_val=5.0)
    assert np.argwhere(values == 5).tolist() == [[0, 0], [1, 1]]


def test_multinomial_without_replacement_skips_zero_weights():
    drawn = run_op("multinomial", {"X": CHANCES["X"][:9]}, num_samples=2)
    assert np.sort(drawn).tolist() == [[0, 2]] * 9


def test_hard_gumbel_softmax_follows_the_logits():
    choices = run_op("gumbel_softmax", {"X": np.log(CHANCES["X"] + 1e-20)}, hard=True, seed=1)
    assert (choices.sum(1) == 1).all()
    assert choices.mean(0) == pytest.approx([0.25, 0, 0.75], abs=0.02)


test_errors = refuses(
    ("bernoulli", {"X": [1.5]}, {}, "between 0 and 1"),
    ("multinomial", {"X": [1.0, 0]}, {"num_samples": 2}, "at least 2"),
    ("multinomial", {"X": [1.0, -1]}, {}, "negative"),
)
