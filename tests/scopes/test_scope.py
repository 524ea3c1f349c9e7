"""Conditions: what they allow, how they are stored, and how they read."""

import json
from dataclasses import replace

import numpy as np
import pytest

from difffuzz.findings.codec import decode, encode
from difffuzz.findings.corpus import open_corpus
from difffuzz.operators.operands import build_case
from difffuzz.oracle.discrepancy import Discrepancy
from difffuzz.oracle.elements import element_of
from difffuzz.scopes.fit import Sample, fit
from difffuzz.scopes.scope import Condition, Scope
from tests.conftest import FROZEN

ENTRY = open_corpus(FROZEN).entries["add-integer-9a0768"]
DROPS_A_NAN = Scope(
    (
        Condition("symptom", one_of=("finite on unusual inputs",)),
        Condition("dtype", one_of=("float16", "float32")),
        Condition("transforms", one_of=("none",)),
        Condition("size", "operand 1", within="4096..inf"),
        Condition("nan", one_of=(True,)),
    )
)


def covers(scope, op, x, got, want, trigger="ordinary", index=()):
    failure = Discrepancy("value", trigger, index=index, dtype=x.dtype.name, got=got, want=want)
    return bool(scope.covers(element_of(build_case(op, [x], {}), failure)).all())


@pytest.mark.parametrize(
    "size, dtype, last, got, is_known",
    [
        (4096, "float32", np.nan, "1.0", True),
        (4095, "float32", np.nan, "1.0", False),
        (4096, "float64", np.nan, "1.0", False),
        (4096, "float32", np.inf, "1.0", False),
        (4096, "float32", np.nan, "inf", False),
    ],
)
def test_a_failure_must_meet_every_condition(size, dtype, last, got, is_known):
    x = np.append(np.ones(size - 1), last).astype(dtype)
    assert covers(DROPS_A_NAN, "max", x, got, "nan", "special") == is_known


@pytest.mark.parametrize(
    "error, got, is_known", [(1e-6, "1.000003", True), (1e-6, "1.000005", False), (0.5, "9e9", True)]
)
def test_a_failure_may_be_four_times_as_wrong_unless_no_digit_was_right(error, got, is_known):
    assert covers(Scope((), error), "sum", np.ones(1), got, "1.0") == is_known


def test_only_the_wrong_elements_own_inputs_count_in_an_elementwise_call():
    scope, x = Scope((Condition("value", "operand 1", within="-inf 2..3"),), 1), np.array([1.0, 2.5, -np.inf])
    assert [covers(scope, "exp", x, "7.0", "1.0", index=(at,)) for at in range(3)] == [False, True, True]


def test_a_condition_from_a_later_release_is_never_met():
    scope = Scope((Condition("phase of the moon", none_of=("full",)),), 1)
    assert not covers(scope, "sum", np.ones(1), "2.0", "1.0")
    assert "cannot check" in scope.sentences()[0]


def test_a_scope_reads_as_one_sentence_for_each_condition():
    assert DROPS_A_NAN.sentences() == [
        "it gives a number for a NaN or an infinity on unusual inputs",
        "the dtype is float16 or float32",
        "the size of operand 1 is at least 4,096",
        "the input holds a NaN",
    ]


def test_a_scope_is_stored_whole_and_a_damaged_one_is_refused():
    text = encode(replace(ENTRY, scope=DROPS_A_NAN))
    assert decode(text).scope == DROPS_A_NAN and json.loads(text)["format"] == 1
    with pytest.raises(ValueError, match="scope"):
        decode(text.replace("4096..inf", "lots"))


@pytest.mark.parametrize(("passing", "least"), [(15, 16), (1, 8)])
def test_a_size_that_passes_far_below_a_failure_says_little_of_those_between(passing, least):
    def sample(size, fails):
        failure = Discrepancy("value", dtype="float32", got="0.0", want="1.0")
        return Sample(element_of(build_case("sum", [np.ones(size, "float32")], {}), failure), fails)

    scope = fit([sample(16, True), sample(passing, False)], [("size", "")], ())
    assert scope.conditions[-1] == Condition("size", within=f"{least}..inf")


def test_a_wrong_alias_reads_as_a_sentence():
    scope = Scope((Condition("symptom", one_of=("its result shares memory with an input",)),))
    assert scope.sentences() == ["it gives a result that shares memory with an input"]
