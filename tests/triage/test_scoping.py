"""A measured scope has the conditions that a bug needs, with their edges, and no others."""

import numpy as np
import pytest

from difffuzz.backends.spec import parse
from difffuzz.config.settings import Project
from difffuzz.operators.operands import build_case
from difffuzz.oracle.elements import element_of
from difffuzz.triage.investigate import Investigator
from difffuzz.triage.suspect import Suspect

ADAPTER = """
import difffuzz, numpy as np
def view(base, shape, strides, offset):
    return np.lib.stride_tricks.as_strided(base[offset:], shape, [base.itemsize * each for each in strides])
def mine(x):
    y = np.{op}(x)
    return np.where({when}, {gives}, y).astype(x.dtype)
adapter = difffuzz.Adapter(
    name="mine", version="1", load="{{data}}", calls={{"{op}": "mine({{0}})"}}, dtypes=("float32", "float64"),
    view="view({{base}}, {{shape}}, {{strides}}, {{offset}})",
)
"""


def ramp(*shape):
    return np.linspace(1, 2, np.prod(shape), dtype="float32").reshape(shape)


@pytest.mark.parametrize(
    "op, when, gives, x, conditions",
    [
        ("sum", "True", "y + 1", ramp(5, 3), []),
        ("sum", "x.size >= 100", "y + 9", ramp(500), ["the size of operand 1 is at least 100"]),
        ("sum", "8 <= x.size < 300", "y + 9", ramp(40), ["the size of operand 1 is from 8 to 299"]),
        ("sum", "x.size % 16 != 0", "y + 9", ramp(50), ["the size of operand 1 is no multiple of 16"]),
        ("sum", "x.size % 2 == 0", "y + 9", ramp(2, 2), ["the size of operand 1 is a multiple of 2"]),
        ("sum", "x.dtype == 'float32' and not x.flags.c_contiguous", "y + 9", ramp(8)[::2], None),
        ("max", "np.isnan(y) and x.size > 20", "1", ramp(30) * np.nan,
         ["the size of operand 1 is at least 21", "the input holds a NaN"]),
        ("sum", "(np.diff(x.ravel()) < 0).any()", "y + 9", ramp(4)[::-1].copy(), ["operand 1 is not in rising order"]),
        ("sin", "(x > 4) & (x < 6)", "y + 9", ramp(1) * 5, None),
    ],
)  # fmt: skip
def test_a_scope_holds_the_bug_and_shuts_out_its_neighbours(tmp_path, op, when, gives, x, conditions):
    (tmp_path / "mine.py").write_text(ADAPTER.format(op=op, when=when, gives=gives))
    with Project().lab() as lab:
        backend, case = lab.get(parse(str(tmp_path / "mine.py"))), build_case(op, [x], {})
        failure, *_ = lab.examine(backend, case).verdict.discrepancies
        scope = Investigator(lab, [backend]).investigate(Suspect(backend, case, failure)).scope
        assert all(each.known for each in lab.examine(backend, case).verdict.discrepancies)
    found = {each.fact: each for each in scope.conditions}
    if "contiguous" in when:
        assert found["dtype"].one_of == ("float32",) and found["strided"].one_of == (True,)
    elif op == "sin":
        assert [found["value"].allows(each) for each in (3.9, 4.01, 5.99, 6.1, -5.0)] == [
            False,
            True,
            True,
            False,
            False,
        ]
    else:
        assert scope.sentences()[1:] == ["the dtype is float32 or float64", *conditions]


LINEAR = """
import difffuzz
def linear(x, weight, bias=None):
    return x @ weight.T + (0 if bias is None else bias) + 9 * ({when})
adapter = difffuzz.kernels("numpy", linear=linear)
"""


@pytest.mark.parametrize(
    ("when", "seen_with", "covered"), [("bias is not None", 3, [3]), ("bias is None", 2, [2]), ("True", 3, [2, 3])]
)
def test_a_bug_that_depends_on_an_optional_operand_excuses_only_such_calls(tmp_path, when, seen_with, covered):
    (tmp_path / "mine.py").write_text(LINEAR.format(when=when))
    cases = {count: build_case("linear", [ramp(2, 3), ramp(4, 3), ramp(4)][:count], {}) for count in (2, 3)}
    with Project().lab() as lab:
        backend, case = lab.get(parse(str(tmp_path / "mine.py"))), cases[seen_with]
        failure, *_ = lab.examine(backend, case).verdict.discrepancies
        scope = Investigator(lab, [backend]).investigate(Suspect(backend, case, failure)).scope
    assert [count for count, each in cases.items() if scope.covers(element_of(each, failure)).all()] == covered


STRUCTURED = """
import difffuzz, numpy as np
def tril(x, k=0):
    return np.tril(x, k) + 9 * (x.ndim > 2)
def roll(x, shift, axis=None):
    return np.roll(x, shift, axis) + 9 * (isinstance(shift, tuple) and min(shift, default=0) < 0)
def vecdot(x, y, axis=-1):
    return np.vecdot(x, y, axis=axis) + 9 * (x.shape != y.shape)
adapter = difffuzz.kernels("numpy", tril=tril, roll=roll, vecdot=vecdot)
"""


@pytest.mark.parametrize(
    ("op", "wrong", "right"),
    [
        ("tril", ([ramp(2, 3, 3)], {}), ([ramp(6, 3)], {})),
        ("vecdot", ([ramp(2, 3), ramp(1, 3)], {}), ([ramp(2, 3), ramp(2, 3)], {})),
        ("roll", ([ramp(3, 3)], {"shift": (1, -1), "axis": (0, 1)}), ([ramp(3, 3)], {"shift": (1, 1), "axis": (0, 1)})),
    ],
)
def test_a_bug_that_needs_a_rank_a_broadcast_or_a_sign_excuses_no_call_without_it(tmp_path, op, wrong, right):
    (tmp_path / "mine.py").write_text(STRUCTURED)
    with Project().lab() as lab:
        backend, case = lab.get(parse(str(tmp_path / "mine.py"))), build_case(op, *wrong)
        failure, *_ = lab.examine(backend, case).verdict.discrepancies
        scope = Investigator(lab, [backend]).investigate(Suspect(backend, case, failure)).scope
    assert [scope.covers(element_of(each, failure)).all() for each in (case, build_case(op, *right))] == [True, False]
