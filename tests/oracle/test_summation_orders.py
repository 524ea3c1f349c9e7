"""The second tier accepts every sound order of summation, and refuses what is many times worse."""

import ml_dtypes
import numpy as np
import pytest

import difffuzz
from difffuzz.operators.catalogue import BUILT_IN
from difffuzz.operators.evaluate import Expected
from difffuzz.oracle import summation_orders
from difffuzz.strategies.expand import Expander
from difffuzz.strategies.goal_calls import template_for
from difffuzz.strategies.goals import CallKind, Goal, goals

f4 = np.float32
RNG = np.random.default_rng(7)
N = 4096
DATA = {
    "normal": RNG.standard_normal((16, N), f4),
    "constant": np.full((16, N), 0.7, f4),
    "sorted": np.sort(RNG.standard_normal((16, N), f4)),
    "offset": RNG.standard_normal((16, N), f4) + 100,
    "alternating": np.resize(f4([1.1, -1.1]), (16, N)),
}
WEIGHT = RNG.standard_normal((N, 4), f4)
ORDERS = {
    "one by one": lambda x: np.cumsum(x, -1)[..., -1],
    "in 8 lanes": lambda x: np.cumsum(x.reshape(*x.shape[:-1], -1, 8), -2)[..., -1, :].sum(-1),
    "in blocks": lambda x: np.cumsum(np.cumsum(x.reshape(*x.shape[:-1], -1, 64), -1)[..., -1], -1)[..., -1],
    "shuffled": lambda x: np.cumsum(x[..., np.random.default_rng(0).permutation(N)], -1)[..., -1],
}


def layer_norm(x, add):
    deviation = x - add(x / f4(N))[:, None]
    return deviation / np.sqrt(add(deviation * deviation)[:, None] / f4(N) + f4(1e-5))


def softmax(x, add):
    powers = np.exp(x - x.max(-1, keepdims=True))
    return powers / add(powers)[:, None]


KERNELS = {
    "sum": (lambda x, add: add(x), (), {"axis": -1}),
    "matmul": (lambda x, add: add(x[:, None] * WEIGHT.T), (WEIGHT,), {}),
    "linear": (lambda x, add: add(x[:, None] * WEIGHT.T) + WEIGHT[0], (WEIGHT.T, WEIGHT[0]), {}),
    "vector_norm": (lambda x, add: np.sqrt(add(x * x)), (), {"axis": -1}),
    "softmax": (softmax, (), {}),
    "layer_norm": (layer_norm, (), {}),
    "cumulative_sum": (lambda x, add: np.cumsum(x, -1), (), {}),
    "fft": (lambda x, add: np.fft.fft(x), (), {}),
}


def narrowed(x):
    return x.astype(ml_dtypes.bfloat16).astype(f4)


@pytest.mark.filterwarnings("ignore:.*not judged")
@pytest.mark.parametrize("op", KERNELS)
def test_every_sound_order_passes_and_narrow_inputs_do_not(op):
    kernel, others, params = KERNELS[op]
    for number, x in enumerate(DATA.values()):
        for add in ORDERS["one by one"], [*ORDERS.values()][1 + number % 3]:
            difffuzz.assert_correct(op, x, *others, got=kernel(x, add), **params)
    with pytest.raises(AssertionError, match=r"worst honest order; (as with|the size of) bfloat16 inputs"):
        difffuzz.assert_correct(op, DATA["normal"], *others, got=kernel(narrowed(DATA["normal"]), add), **params)


def test_a_one_pass_variance_and_a_dropped_term_are_refused():
    x = DATA["offset"]
    with pytest.raises(AssertionError, match="precision"):
        difffuzz.assert_correct("var", x, axis=-1, got=np.square(x).mean(-1) - np.square(x.mean(-1)))
    with pytest.raises(AssertionError, match="as with the last term left out"):
        difffuzz.assert_correct("sum", DATA["normal"], axis=-1, got=DATA["normal"][:, :-1].sum(-1))


def test_what_is_undecided_is_said():
    x = f4([3e38, 3e38, -3e38])
    with pytest.raises(AssertionError, match="undecided"):
        difffuzz.assert_correct("sum", x, got=f4(42))
    with pytest.warns(match="1 undecided"):
        difffuzz.assert_correct("sum", x, got=f4(np.inf))
    with pytest.warns(match="1 undecided"):
        difffuzz.assert_correct("sum", f4([1e8, 1, -1e8]), got=f4(0))


def test_integers_have_one_right_answer_however_large():
    x = np.int64([2**60 + 123])
    difffuzz.assert_correct("round", x, decimals=-1, got=np.int64([round(2**60 + 123, -1)]))
    with pytest.raises(AssertionError):
        difffuzz.assert_correct("round", x, decimals=-1, got=x.astype(float).astype("int64"))


def test_every_result_has_its_dtype_checked():
    x = f4([3, 5])
    fraction, exponent = np.frexp(x)
    difffuzz.assert_correct("frexp", x, got=(fraction, exponent))
    with pytest.raises(AssertionError, match="dtype"):
        difffuzz.assert_correct("frexp", x, got=(fraction, exponent.astype(float)))


@pytest.mark.parametrize("op", ["matmul", "sum", "layer_norm", "batch_norm", "conv2d", "scaled_dot_product_attention"])
def test_a_campaign_reaches_the_sizes_of_models(op):
    assert Goal("model", values="few") in goals(BUILT_IN[op], "float32", CallKind.PLAIN, True)
    assert template_for(Expander(1).pick, BUILT_IN[op], "float32", 0, Goal("model")).size >= 2**16


LONG = """
import ml_dtypes, difffuzz
def matmul(a, b):
    return a @ b if a.shape[-1] < 2048 else a.astype(ml_dtypes.bfloat16).astype(a.dtype) @ b
adapter = difffuzz.kernels("numpy", matmul=matmul)
"""


def test_shrinking_keeps_enough_elements_to_show_it(cli, tmp_path):
    (tmp_path / "mine.py").write_text(LONG)
    np.save(tmp_path / "a.npy", DATA["normal"][:2])
    np.save(tmp_path / "b.npy", WEIGHT[:, :2])
    done = cli("check", "matmul", "a.npy", "b.npy", "-b", "mine.py")
    assert done.returncode == 1 and "times the error of the worst honest order" in done.stdout


def test_a_row_that_a_summation_order_has_cleared_stays_so_beside_a_wrong_one():
    ones = np.ones((2, 32))
    got, expected = ones + np.array([[1e-4], [1e-2]]), Expected(ones, ones / 2, False, None)

    def in_order(number):
        return Expected(ones, ones * (2e-4 if number == 1 else 0), False, None)

    radii = summation_orders.sharpened(got, expected, "float32", in_order).rad
    assert (got - 1 > radii).all(1).tolist() == [False, True]
