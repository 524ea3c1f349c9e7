"""Factorisations and solvers: right values, and laws that tell right factors from wrong ones."""

import mpmath as mp
import numpy as np
import pytest
import scipy.linalg

from difffuzz.case.model import Data, Outcome
from difffuzz.operators.operands import build_case
from difffuzz.oracle.comparison import References
from difffuzz.oracle.laws import law_of
from tests.balls import accepts, ball, call, decided
from tests.conftest import judge

A = np.array([[0, 2, 1], [4, 1, -1], [-2, 3, 5]], "float32")
DEFINITE = A @ A.T


def broken(op, operand, results, **params):
    """The words of each law that these results break, or the name of each result that is itself wrong."""
    case = build_case(op, [operand], params)
    outputs = tuple(Data(each.dtype.name, each[None]) for each in map(np.ascontiguousarray, results))
    verdict = judge(References(case), Outcome((0,), "returned", outputs=outputs), "mine")
    assert verdict.values and not verdict.undecided
    laws = ((law_of(case, each), each.output) for each in verdict.discrepancies)
    return {law.words if law else case.call.operator.results[output] for law, output in laws}


def test_qr_may_choose_its_signs_and_nothing_else():
    q, r = np.linalg.qr(A)
    assert broken("qr", A, (q, r)) == broken("qr", A, (-q, -r)) == set()
    assert broken("qr", A, (2 * q, r / 2)) == {"the columns of q are orthonormal"}
    assert broken("qr", A, (q, r * 1.001)) == {"q @ r is the matrix"}
    assert broken("qr", A, (q[:, ::-1], r[::-1])) == {"r"}


def test_equal_singular_values_leave_the_vectors_open_but_not_the_order():
    turn, ones = np.linalg.qr(A)[0], np.ones(3, "float32")
    assert broken("svd", np.diag(ones), (turn, ones, turn.T)) == set()
    out_of_order = np.float32([1, 1, 1 + 2**-22])
    assert broken("svdvals", np.diag(ones), (out_of_order,)) == {"the singular values descend, and none is negative"}


def test_eigenvalues_may_come_in_any_order_but_none_twice():
    w, v = (each.astype("complex64") for each in np.linalg.eig(A))
    assert broken("eig", A, (w[::-1], 1j * v[:, ::-1])) == set()
    (law,) = broken("eig", A, (w[[0, 0, 2]], v[:, [0, 0, 2]]))
    assert "traces" in law


def test_lu_must_pivot_and_permute():
    p, lower, upper = scipy.linalg.lu(A)
    assert broken("lu", A, (p, lower, upper)) == set()
    assert broken("lu", A, (-p, lower, -upper)) == {"p has only zeros and ones"}
    unpivoted = np.float32([[[1, 0], [0, 1]], [[1, 0], [2, 1]], [[1, 1], [0, 1]]])
    assert broken("lu", np.float32([[1, 1], [2, 3]]), unpivoted) == {"l"}


def test_a_tie_for_the_pivot_is_left_open():
    assert decided(call("lu_factor", ball(A))[1])
    assert not decided(call("lu_factor", ball([[1, 2], [-1, 3]]))[1])


@pytest.mark.parametrize("upper", [False, True])
def test_the_other_triangle_is_not_read(upper):
    littered = np.where(np.tri(3, dtype=bool), DEFINITE, np.nan)
    factor = np.linalg.cholesky(DEFINITE, upper=upper)
    assert broken("cholesky", littered.T if upper else littered, (factor,), upper=upper) == set()
    assert "c" in broken("cholesky", DEFINITE, (factor + 2**-100,), upper=upper)


def test_double_precision_references_hold_what_mpmath_gives():
    a = A.astype(float) / 3
    with mp.workprec(200):
        exact = mp.matrix(a.tolist())
        wanted = {"inv": exact**-1, "pinv": exact**-1, "matrix_exp": mp.expm(exact), "svdvals": mp.svd(exact)[1]}
    for name, want in wanted.items():
        result = call(name, ball(a, "float64"))
        result = result[0] if isinstance(result, tuple) else result
        right = np.array(want.tolist(), float).reshape(result.shape)
        assert accepts(result, right) and not accepts(result, right * (1 + 1e-10)), name


def test_a_bound_grows_with_the_condition_number_until_it_is_none():
    mild, hard, singular = (call("inv", ball([[1, 1], [1, 1 + gap]])) for gap in (1, 2**-10, 2**-22))
    assert 100 < (hard.rad / abs(hard.mid).max()).max() / (mild.rad / abs(mild.mid).max()).max() < 10_000
    assert not decided(singular)


def test_one_bad_matrix_leaves_the_rest_of_its_batch_judged():
    result = call("det", ball([A, np.where(A == 4, np.inf, A), np.ones((3, 3))]))
    assert np.isfinite(result.rad).tolist() == [True, False, True]
    assert accepts(result, [-22, 7, 0]) and not accepts(result, [22, 7, 0])


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_row_of_zeros_has_the_logarithm_minus_infinity():
    log, sign = call("slogdet", ball([[1, 2], [0, 0]]))
    assert accepts(log, -np.inf) and accepts(sign, 0) and not accepts(log, np.nan)


def test_a_rank_is_judged_only_where_the_cutoff_is_clear_of_every_singular_value():
    a = ball(np.diag([1000, 5, 0]))
    assert [call("matrix_rank", a, rtol=rtol).mid for rtol in (0.01, 0.001)] == [1, 2]
    assert [decided(call("matrix_rank", a, rtol=rtol)) for rtol in (0.01, 0.005, None)] == [True, False, False]


def test_a_covariance_may_be_lost_where_the_reciprocal_of_its_weight_overflows():
    x = ball([[1, 2], [4, 8]])
    assert accepts(call("cov", x, None, ball([1, 3]), correction=0), [[0.1875, 0.75], [0.75, 3]])
    assert not decided(call("cov", x, None, ball([1e-39, 1e-39]), correction=0))
