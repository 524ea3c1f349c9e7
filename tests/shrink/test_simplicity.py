"""Which of two cases is the simpler."""

from dataclasses import replace

import numpy as np
import pytest

from difffuzz.case.model import Call, Transform
from difffuzz.operators.catalogue import BUILT_IN
from difffuzz.operators.operands import build_case
from difffuzz.shrink.simplicity import Complexity, complexity

X = np.ones(4, "float32")
PLAIN = build_case("round", [X], {})
GRADIENT = build_case("sin", [X], {}, gradient=1)
CHAIN = replace(PLAIN, calls=(*PLAIN.calls, Call(BUILT_IN["negative"], (0,))))


def with_call(**changes):
    return replace(PLAIN, calls=(replace(PLAIN.call, **changes),))


# For each measure, two cases that differ in it and in none before it. The simpler comes first.
PAIRS = {
    "earlier_calls": (PLAIN, replace(PLAIN, earlier=(PLAIN,))),
    "threads": (GRADIENT, replace(PLAIN, threads=3)),
    "vmaps": (GRADIENT, replace(PLAIN, transforms=(Transform("vmap", tuple(PLAIN.inputs), (), (0,)),))),
    "derivatives": (CHAIN, GRADIENT),
    "calls": (with_call(form="inplace"), CHAIN),
    "results": (CHAIN, replace(CHAIN, returns=(0,))),
    "writes": (with_call(form="operator"), with_call(form="inplace")),
    "forward_derivatives": (GRADIENT, replace(GRADIENT, transforms=(GRADIENT.transforms[0]._replace(kind="jvp"),))),
    "other_call_forms": (build_case("round", [X[::2]], {}), with_call(form="operator")),
    "strided_arrays": (PLAIN, build_case("round", [X[::2]], {})),
    "elements": (build_case("round", [X[:2].reshape(1, 1, 2)], {}), PLAIN),
    "axes": (build_case("round", [X], {"decimals": 1}), build_case("round", [X.reshape(2, 2)], {})),
    "parameters": (PLAIN, build_case("round", [X], {"decimals": 1})),
}


@pytest.mark.parametrize("measure", Complexity._fields)
def test_the_first_measure_that_differs_decides(measure):
    simpler, other = map(complexity, PAIRS[measure])
    assert simpler < other
    assert next(name for name, a, b in zip(Complexity._fields, simpler, other) if a != b) == measure


def test_values_dtypes_and_a_default_that_is_written_out_do_not_count():
    assert complexity(build_case("round", [np.float16([1e4, np.nan, 0, 3])], {"decimals": 0})) == complexity(PLAIN)


def test_an_earlier_call_counts_as_often_as_it_is_made():
    assert complexity(replace(PLAIN, earlier=(PLAIN, PLAIN.take([0] * 3)))).earlier_calls == 4
