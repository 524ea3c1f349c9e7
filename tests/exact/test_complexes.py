"""Complex references, against Python's `cmath` and against wrong results."""

import cmath
import itertools
from math import inf, nan, pi

import numpy as np
import pytest

import difffuzz
from difffuzz.case.text import number
from difffuzz.exact.complexes import FUNCTIONS
from difffuzz.operators.operands import parse_operand
from tests.balls import accepts, ball, call, decided

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

SIZES = (0.0, 1e-200, 1e-9, 0.5, 1.0, 3.0, 40.0, 1e200, inf)
GRID = [complex(*parts) for parts in itertools.product([nan, *SIZES, *(-size for size in SIZES)], repeat=2)]


def test_check_reads_every_complex_number_as_a_report_prints_it():
    printed = [number(np.complex128(z), "complex128") for z in GRID]
    assert [repr(complex(z)) for z in parse_operand(f"complex128:[{', '.join(printed)}]")] == [*map(repr, GRID)]


def c64(*values):
    return ball(values, "complex64")


@pytest.mark.parametrize("precise", [False, True])
@pytest.mark.parametrize("name", [name for name in FUNCTIONS if hasattr(cmath, name)])
def test_cuts_and_special_values_are_those_of_cmath(name, precise):
    known = []
    for z in GRID[:: 5 if precise else 1]:
        try:
            known.append((z, getattr(cmath, name)(z)))
        except (ValueError, OverflowError):  # Python raises where C sets a flag.
            continue
    points, answers = zip(*known)
    result = call(name, ball(points, "complex128", precise=precise))
    assert accepts(result, answers)
    assert np.isfinite(result.rad).mean() > 0.95


@pytest.mark.parametrize("name", ["expm1", "log1p", "log2", "sign", "abs"])
def test_the_screens_that_cmath_lacks_agree_with_mpmath(name):
    points = [z for z in GRID if cmath.isfinite(z)] + [3e-17 + 2e-17j, -1e-9 + 4.47e-5j, 1e-12 + 2j * pi]
    screened, exact = (call(name, ball(points, "complex128", precise=precise)) for precise in (False, True))
    assert accepts(screened, exact.mid)


@pytest.mark.parametrize(
    ("name", "operands", "right", "wrong"),
    [
        ("sqrt", [complex(-4, -0.0)], -2j, 2j),
        ("log", [complex(-inf, 1)], complex(inf, pi), complex(inf, 3.14)),
        ("abs", [complex(nan, inf)], inf, nan),
        ("exp", [300], complex(inf, 0), complex(inf, nan)),
        ("pow", [0, 2 + 1j], 0, complex(nan, nan)),
        ("pow", [1 + 1j, 2], 2j, 2.0001j),
        ("log1p", [3e-17 + 2e-17j], 3e-17 + 2e-17j, 2e-17j),
        ("tan", [0.5 + 50j], 1j, complex(0, nan)),
        ("asinh", [-2 - 50000j], -11.512925 - 1.5707563j, -7.5417256),
        ("sin", [1e-9 + 2e-9j], 1e-9 + 2e-9j, 1e-9),
        ("divide", [1e30, 1e30 + 1e30j], 0.5 - 0.5j, 0),
        ("add", [1e10 + 1j, 1j], 1e10 + 2j, 1e10 + 1j),
        ("negative", [1j], complex(-0.0, -1), complex(0, -1)),
        ("sign", [3e38 + 3e38j], 0.70710678 + 0.70710678j, 0),
        ("round", [2.5 - 3.5j], 2 - 4j, 3 - 4j),
    ],
)
def test_the_right_value_is_accepted_and_a_wrong_one_is_not(name, operands, right, wrong):
    result = call(name, *map(c64, operands))
    assert accepts(result, right)
    assert not accepts(result, wrong)


def test_the_sign_of_an_infinity_beside_a_nan_is_open():
    result = call("sqrt", c64(complex(-inf, nan)))
    assert accepts(result, complex(nan, inf))
    assert accepts(result, complex(nan, -inf))
    assert not accepts(result, complex(nan, nan))


@pytest.mark.parametrize(
    ("name", "operands"),
    [("multiply", [inf, 1j]), ("divide", [1, 0]), ("pow", [0, 0]), ("pow", [2, inf]), ("sign", [inf])],
)
def test_what_no_standard_fixes_is_undefined(name, operands):
    assert call(name, *map(c64, operands)).undefined.all()


def test_reductions_and_products_hold_numpy_but_not_a_conjugate():
    x = np.random.default_rng(0).normal(size=(6, 12)).astype("float32").view("complex64")
    for name, params, computed in [
        ("sum", {"axis": 0}, x.sum(0)),
        ("mean", {"axis": 0}, x.mean(0)),
        ("prod", {"axis": 0}, x.prod(0)),
        ("cumulative_prod", {}, x.cumprod(-1)),
        ("matmul", {}, x @ x),
    ]:
        result = call(name, *[ball(x, "complex64")] * (1 + (name == "matmul")), **params)
        assert decided(result)
        assert accepts(result, computed)
        assert not accepts(result, computed.conj())


def test_a_variance_is_of_the_distances():
    result = call("var", c64(1j, -1j))
    assert accepts(result, 1)
    assert not accepts(result, -1)


def test_check_gives_a_real_reference_for_the_modulus():
    result = difffuzz.check("abs", np.array([3 + 4j], "complex64"), backends=["numpy"])
    assert (result.findings, result.reference.dtype, result.reference.tolist()) == ([], np.float32, [5])
