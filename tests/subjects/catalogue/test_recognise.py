"""From a suspect to an entry: a known bug is recognised wherever it shows, and never stands in for another."""

from dataclasses import replace

import numpy as np
import pytest

from difffuzz.backends.spec import parse
from difffuzz.config.settings import Project
from difffuzz.findings.corpus import shipped
from difffuzz.findings.stored import restore
from difffuzz.operators.catalogue import BUILT_IN
from difffuzz.operators.operands import build_case
from difffuzz.oracle.discrepancy import Discrepancy
from difffuzz.reports.script import script_of
from difffuzz.triage.confirm import Dismissed
from difffuzz.triage.investigate import Investigator
from difffuzz.triage.known import Known
from difffuzz.triage.suspect import Suspect
from tests.conftest import shrunk

STRIDED, PACKED = np.ones(8, "float32")[::2], np.ones(4, "float32")
HALVES = np.ones(4096, "float16")


@pytest.fixture
def find(cli, monkeypatch):
    """The entry for a call on numpy with a planted fault, given the entries that ship."""

    def investigate(fault, op, *operands, shipped=(), own=(), which=0):
        for name in ("PYTHONPATH", "FAULTS"):
            monkeypatch.setenv(name, cli.environment(fault)[name])
        accepted = (
            [replace(e, status="accepted", group="upstream", note="reported") for e in each] for each in (own, shipped)
        )
        with Project().lab() as pool:
            pool.known = Known(BUILT_IN, *accepted)
            backend, case = pool.get(parse("numpy")), build_case(op, list(operands), {})
            investigator = Investigator(pool, [backend])
            failures = pool.examine(backend, case).verdict.discrepancies
            return investigator.investigate(Suspect(backend, case, failures[which]))

    return investigate


@pytest.mark.parametrize(
    "known, cause, other",
    [
        (("stalls", "mean", HALVES), "narrow-accumulator", ("miscounts", "mean", HALVES[:1])),
        (("misreads_left", "copysign", STRIDED, PACKED), "layout", ("misreads_right", "copysign", PACKED, STRIDED)),
        (("bad_tail", "cos", np.ones(40, "float32")), "position", ("wrong_alone", "cos", PACKED * 2)),
        (("zero_for_nan", "atan", PACKED * np.nan), "nan-input", ("nan_for_infinity", "atan", PACKED * np.inf)),
    ],
)
def test_another_bug_with_the_same_symptom_is_news(find, known, cause, other):
    entry = find(*known)
    assert entry.cause == cause
    assert find(*known, shipped=[entry]).status == "accepted"
    news = find(*other, shipped=[entry])
    assert (news.status, news.kind, news.discrepancy.trigger) == ("open", entry.kind, entry.discrepancy.trigger)
    assert news.id != entry.id and news.group != "upstream"
    assert find(*other, shipped=[entry, news]).id == news.id
    assert find(*other, own=[entry]).id == news.id


def test_a_known_failure_does_not_hide_another_in_the_same_array(find):
    call = "two_bugs", "atan", np.array([1e30, np.inf], "float32")
    known = find(*call)
    news = find(*call, shipped=[known], which=1)
    assert (known.discrepancy.got, news.discrepancy.got, news.status) == ("0.0", "nan", "open")


def test_a_complex_overflow_is_told_from_an_infinite_operand(find):
    finite, infinite = (find("spoils_the_zero_part", "exp", np.array([x], "complex64")) for x in (300, np.inf))
    assert (finite.kind, infinite.kind) == ("overflow", "special-value")
    assert finite.group == infinite.group


def test_a_bug_is_known_in_the_dtypes_and_on_the_values_that_it_was_measured_on(find):
    entry = find("squares", "hypot", PACKED * 1e30, PACKED)
    assert find("squares", "hypot", PACKED * -5, PACKED * 3e25, shipped=[entry]).status == "accepted"
    assert find("squares", "hypot", HALVES[:1] * 300, HALVES[:1], shipped=[entry]).status == "open"


def test_a_bug_that_is_fixed_is_new_again(find):
    call = "squares", "hypot", PACKED * 1e30, PACKED
    entry = replace(find(*call), fixed_in="1.0")
    again = find(*call, own=[entry])
    assert again.status == "open" and again.id.startswith(f"{entry.id}-")


@pytest.mark.parametrize(
    "fault, op, narrow, wide",
    [
        ("saturate", "add", np.array(True), np.array([127], "int8")),
        ("squares", "hypot", np.array([1], "int8"), PACKED * 1e30),
        ("squares", "hypot", HALVES[:1], PACKED * 1e30),
    ],
)
def test_an_operand_that_is_promoted_makes_no_second_finding(find, fault, op, narrow, wide):
    assert find(fault, op, narrow, wide).id == find(fault, op, narrow.astype(wide.dtype), wide).id


def test_a_bug_reaches_only_the_operators_that_its_entry_names(find):
    entry, elsewhere = find("stalls", "mean", HALVES), ("stalls_too", "inner", HALVES, HALVES)
    assert find(*elsewhere, shipped=[entry]).status == "open"
    assert find(*elsewhere, shipped=[replace(entry, also_in=("in*",))]).group == "upstream"


def test_a_dropped_imaginary_part_is_named(find):
    assert find("drops_a_part", "add", np.ones(2, "complex64"), np.complex64(1j)).cause == "imaginary-part-dropped"


def test_an_eager_chain_that_fails_for_a_zeros_sign_is_that_calls_finding(find):
    entry = find("drops_the_sign", "multiply+reciprocal", -PACKED, PACKED * 0)
    assert (entry.op, entry.severity) == ("multiply", "low")


def test_a_special_value_that_plays_no_part_does_not_lower_the_severity(find):
    assert find("miscounts", "mean", np.array([1, -0.0, 1e-30, 5], "float32")).severity == "high"


def test_a_negative_zero_that_plays_no_part_is_no_complex_special_value(find):
    entry = find("squares_the_divisor", "divide", np.complex64([1]), np.complex64([complex(-0.0, 3.3e-25)]))
    assert entry.discrepancy.trigger == "extreme"


def test_a_long_array_keeps_only_the_value_that_matters(find):
    values = np.random.default_rng(0).normal(size=300).astype("float32")
    values[171] = np.nan
    (shrunk,) = restore(find("skips_nan_when_long", "max", values).case, BUILT_IN).buffers[0].values
    assert np.isnan(shrunk[shrunk != 1]).tolist() == [True]


def test_a_script_keeps_the_sign_beside_a_negative_nan(find, pool):
    entry = find("forgets_infinity", "conj", np.array([complex(-np.inf, np.nan)]))
    assert "[complex(-np.inf, np.nan)]" in script_of(entry, pool)


def test_a_derivatives_own_failure_is_not_shrunk_into_one_of_its_call():
    def probe(case):
        """The derivative is always wrong, and the call itself if its elements are equal."""
        equal = case.elements > 1 and np.ptp(case.read(case.inputs[0])) == 0
        return [Discrepancy("value", index=(0,))] if case.elements > 1 and (case.gradient or equal) else []

    case = build_case("softmax", [np.arange(7, 15, dtype="float32")], {}, gradient=1)
    case = shrunk(case, *probe(case), probe)
    assert (case.gradient, case.elements) == (1, 2)


def test_a_known_chain_covers_no_program_with_other_calls(backend):
    short = shipped()["permute_dims+matmul+sum-float-e86a3a"]
    long = shipped()["permute_dims+matmul+negative+subtract+minimum+sum-float-84c4ba"]

    def is_about(entry, failing):
        known = Known(BUILT_IN, [replace(entry, fixed_in="")])  # The installed JAX may have the fix.
        return bool(known.about(backend("jax:jit"), restore(failing.case, BUILT_IN)))

    assert is_about(short, short) and not is_about(short, long)
    assert not is_about(long, short)


def test_a_program_is_known_if_one_of_its_calls_is(find):
    entry = find("squares", "hypot", PACKED * 1e30, PACKED)
    assert find("squares", "hypot+negative", PACKED * 1e30, PACKED, shipped=[entry]).id == entry.id


def test_an_overflowing_denominator_is_not_taken_for_a_flush(find):
    operands = np.array([1], "complex64"), np.array([3e38 + 2e38j], "complex64")
    assert find("squares_the_divisor", "divide", *operands).cause == "intermediate-overflow"


def test_a_slow_call_that_its_script_would_outwait_is_no_hang(find, monkeypatch):
    monkeypatch.setattr("difffuzz.triage.suspect.HANG_SECONDS", 0.2)
    with pytest.raises(Dismissed, match="fresh worker"):
        find("dawdles", "hypot", PACKED[:1], PACKED[:1])
