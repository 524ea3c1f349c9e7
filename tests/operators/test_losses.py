"""Losses, distances, resizing and sampling: values worked out by hand, and other right answers."""

import math

import numpy as np
import pytest

from difffuzz.errors import InputError
from difffuzz.exact.gradient import variable
from difffuzz.exact.pullback import pull_back
from difffuzz.operators.catalogue import BUILT_IN
from difffuzz.operators.operands import build_case
from tests.balls import accepts, ball, call, decided

LOGS = [[-1.0, -2.0], [-3.0, -4.0], [-5.0, -6.0]]
ROW, ROOT2 = [[[[0.0, 4.0, 8.0]]]], math.sqrt(2)


def operand(values):
    return ball(values, "int64" if np.asarray(values).dtype.kind == "i" else "float32")


@pytest.mark.parametrize(
    "name, operands, params, want",
    [
        ("nll_loss", [LOGS, [0, -100, 1], [1.0, 3.0]], {}, 19 / 4),
        ("nll_loss", [LOGS, [1, 1, 1]], {"ignore_index": 1}, math.nan),
        ("cross_entropy", [[[0.0, 0.0]], [0], [1.0, 3.0]], {"label_smoothing": 0.5}, 1.5 * math.log(2)),
        ("soft_cross_entropy", [[[0.0, 0.0]], [[0.5, 0.5]], [1.0, 3.0]], {}, 2 * math.log(2)),
        ("binary_cross_entropy", [[0.0, 1.0], [1.0, 1.0]], {}, 50),
        ("binary_cross_entropy_with_logits", [[-200.0], [1.0], [0.5], [3.0]], {}, 300),
        ("kl_div", [[[-1.0, -2.0]], [[0.0, 1.0]]], {"reduction": "batchmean"}, 2),
        ("mse_loss", [[1.0, 2.0], [0.0, 0.0], [1.0, 3.0]], {}, 13 / 4),
        ("huber_loss", [[1.0, 4.0], [0.0, 0.0], [1.0, 3.0]], {"delta": 2.0}, 18.5 / 2),
        ("smooth_l1_loss", [[1.0, 4.0], [0.0, 0.0]], {"beta": 2.0, "reduction": "none"}, [0.25, 3]),
        ("soft_margin_loss", [[900.0], [-1.0]], {}, 900),
        ("multi_margin_loss", [[[1.0, 2.0, -5.0]], [0], [3.0, 1.0, 1.0]], {"p": 2}, 4),
        ("multilabel_margin_loss", [[1.0, 2.0, 4.0], [0, -1, 2]], {}, 2),
        ("cdist", [[[0.0, 0.0]], [[3.0, 4.0], [0.0, 1.0]]], {"p": 0.0}, [[2, 1]]),
        ("pdist", [[[0.0, 0.0], [3.0, 4.0], [0.0, 1.0]]], {"p": "inf"}, [4, 1, 3]),
        ("normalize", [[[0.3, 0.4]]], {"eps": 2.0}, [[0.15, 0.2]]),
        ("interpolate_linear", [ROW[0]], {"size": 5, "align_corners": True}, [0, 2, 4, 6, 8]),
        ("interpolate_linear", [ROW[0]], {"scale_factor": 1.25}, [0, 2.8, 6]),
        ("interpolate_bilinear", [ROW], {"size": (1, 1), "antialias": True}, 4),
        ("interpolate_nearest", [ROW[0]], {"size": 2}, [0, 4]),
        ("interpolate_nearest_exact", [ROW[0]], {"size": 2}, [0, 8]),
        ("resize_image", [[0.0, 4.0, 8.0, 12.0]], {"shape": (2,)}, [20 / 7, 64 / 7]),
        ("grid_sample2d", [ROW, [[[[1.0, 0.0]]]]], {}, 4),
        ("grid_sample2d", [ROW, [[[[1.5, 0.0]]]]], {"padding_mode": "reflection", "align_corners": True}, 6),
        ("map_coordinates", [[1.0, 2.0, 4.0], [[-1.5]]], {"mode": "wrap"}, 3),
        ("affine_grid", [[[[1.0, 0.0, 5.0], [0.0, 1.0, 0.0]]]], {"size": (1, 2)}, [[4.5, 0], [5.5, 0]]),
        ("fold", [[[1.0, 2.0], [4.0, 8.0]]], {"output_size": (1, 3), "kernel_size": (1, 2)}, [1, 6, 8]),
        ("reduce_window_min", [[1, 2]], {"window_dimensions": 2, "base_dilation": 2}, [1, 2]),
        ("lp_pool1d", [[[1.0, 1.0, 1.0]]], {"ceil_mode": True}, [ROOT2, 1]),
        ("correlate", [[1, 2], [1, 10, 100]], {"mode": "same"}, [210, 21, 2]),
    ],
)
def test_values_worked_out_by_hand(name, operands, params, want):
    with np.errstate(all="ignore"):
        result = call(name, *map(operand, operands), **params)
        assert decided(result) and accepts(result, want)
        assert not accepts(result, np.nan_to_num(want) * 1.0001 + (0.001 if result.math.floating else 1))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_either_neighbour_is_right_only_where_rounding_reaches():
    ramp = np.arange(26.0)
    result = call("interpolate_nearest", ball([[ramp]]), size=22)
    exact, rounded = np.arange(22) * 26 // 22, np.floor(np.arange(22, dtype="f4") * (np.float32(26) / np.float32(22)))
    assert (exact != rounded).sum() == 1 and accepts(result, exact) and accepts(result, rounded)
    assert np.count_nonzero(result.radii) == 1
    assert call("interpolate_nearest", ball([[ramp]]), size=13).exact


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_right_answers_that_differ_from_the_plainest():
    sure = call("binary_cross_entropy_with_logits", ball(8, "float16"), ball(1, "float16"))
    assert accepts(sure, 0) and not accepts(sure, 0.002)
    beside_infinity = call("grid_sample2d", ball([[[[1, np.inf]]]]), ball([[[[-1.3, -1.3]]]]), padding_mode="border")
    assert accepts(beside_infinity, np.nan)
    assert accepts(call("pdist", ball([[np.nan, 1], [0, 0]]), p=0.0), np.nan)
    x = variable(ball([1, 2]))
    (gradient,) = pull_back(call("resize_image", x, shape=(2,)), ball([3, 4]), [x])
    assert accepts(gradient, [3, 4])
    scores = variable(ball(np.ones((5, 17))))
    loss = call("multilabel_margin_loss", scores, ball(np.ones((5, 17)), "int64"))
    (gradient,) = pull_back(loss, loss.lift(1), [scores])
    assert accepts(gradient, np.where(np.arange(17) == 1, -3.200011, 0.2))  # 272 terms, added one by one.


def test_a_byte_image_may_be_rounded_after_each_pass_and_no_more():
    op, image = BUILT_IN["interpolate_bilinear"], np.uint8([[[[0, 10], [20, 32]]]])

    def untied(byte):
        return op.untie(np.full((1, 1, 1, 1), byte, np.uint8), image, **{**op.params, "size": 1}).item()

    assert untied(15) == untied(16) and (untied(14), untied(17)) == (14, 17)


def test_the_weights_of_classes_have_no_gradient():
    case = build_case("nll_loss", [np.float32(LOGS), np.int64([0, 1, 1]), np.float32([1, 2])], {}, gradient=1)
    assert case.variables == [case.call.args[0]]


@pytest.mark.parametrize(
    "name, shapes, params",
    [
        ("soft_cross_entropy", [(2, 3), (2, 1)], {}),
        ("cdist", [(2, 3), (2, 1)], {}),
        ("interpolate_bilinear", [(1, 1, 4)], {}),
        ("interpolate_nearest", [(1, 1, 1)], {"scale_factor": 0.5}),
        ("grid_sample2d", [(2, 1, 2, 2), (1, 2, 2, 2)], {}),
        ("fold", [(4, 3)], {"output_size": 3, "kernel_size": 2}),
        ("pixel_shuffle", [(6, 1, 1)], {"factor": 2}),
    ],
)
def test_an_invalid_call_is_refused(name, shapes, params):
    with pytest.raises(InputError):
        build_case(name, [np.ones(shape, "float32") for shape in shapes], params)
