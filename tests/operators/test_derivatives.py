"""Every operator's derivatives, in reverse and forward mode and nested, against differences of the order below."""

import random
from dataclasses import replace

import numpy as np
import pytest

from difffuzz.case.edit import buffer_for, with_values
from difffuzz.case.model import Data, Transform, View, packed_strides
from difffuzz.operators.catalogue import BUILT_IN
from difffuzz.operators.evaluate import Reading, evaluate
from difffuzz.strategies import values
from difffuzz.strategies.calls import plain_call
from difffuzz.strategies.expand import Expander

STEP = 2.0**-20
DIFFERENTIABLE = {name: op for name, op in BUILT_IN.items() if op.derivatives and "float64" in op.dtypes}


def first(case):
    return evaluate(case, Reading("float64"))[0]


def ordinary_cases(op):
    pick, expander = random.Random(op.name).choice, Expander(1, writes=False)
    for _ in range(2000):
        template = plain_call(pick, op, "float64")
        if all(0 < np.prod(slot.shape) <= 100 for slot in template.slots):
            case = expander._case(replace(template, gradient=0), [(1, pick((values.ordinary, values.positive)))])
            floats = {case.dtype_of(view) for view in case.variables} | {case.call.params.get("dtype") or "float64"}
            peaks = [np.abs(case.read(view)).max() for view in case.variables]  # A domain may scale them past the step.
            if case.variables and floats == {"float64"} and not any(0 < peak < 1e-6 or peak > 1e6 for peak in peaks):
                yield case


def derivative(case, kind, seeds):
    views = [View(len(case.buffers) + i, s.shape, packed_strides(s.shape)) for i, s in enumerate(seeds)]
    buffers = (*case.buffers, *(buffer_for(view, Data("float64", s[None])) for view, s in zip(views, seeds)))
    step = Transform(kind, tuple(case.variables), tuple(views))
    return replace(case, buffers=buffers, transforms=(*case.transforms, step))


def difference(case, tangents, step):
    ends = []
    for sign in 1, -1:
        moved = case
        for view, tangent in zip(case.variables, tangents):
            moved = with_values(moved, view, case.read(view) + sign * step * tangent)
        ends.append(first(moved).mid[0])
    return (ends[0] - ends[1]) / (2 * step)


def agrees(case, rng):
    """None where there is nothing to compare: at a kink, outside the domain, or with no decided element."""
    tangents = [rng.uniform(-1, 1, view.shape) for view in case.variables]
    forward = first(derivative(case, "jvp", tangents))
    near, nearer = difference(case, tangents, STEP), difference(case, tangents, STEP / 4)
    room = 1e-5 * (np.abs(near).max(initial=0) + 1e-3)
    usable = (np.abs(near - nearer) < room) & (np.broadcast_to(forward.rad, forward.mid.shape)[0] < room)
    if not usable.any():
        return None
    np.testing.assert_allclose(forward.mid[0][usable].astype(float), nearer[usable].astype(float), 0, 2 * float(room))
    if usable.all():
        cotangent = rng.uniform(-1, 1, near.shape)
        pulled = evaluate(derivative(case, "vjp", [cotangent]), Reading("float64"))
        back = sum(np.sum(g.mid[0] * tangent) for g, tangent in zip(pulled, tangents))
        assert abs(back - np.sum(nearer * cotangent)) < 2 * room * near.size
    return True


@pytest.mark.parametrize("op", DIFFERENTIABLE.values(), ids=DIFFERENTIABLE)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_derivatives_are_the_limits_of_differences(op):
    rng, compared = np.random.default_rng(0), [0] * op.derivatives
    for case, _ in zip(ordinary_cases(op), range(30)):
        compared[0] += bool(agrees(case, rng))
        if op.derivatives > 1:
            tangents = [rng.uniform(-1, 1, view.shape) for view in case.variables]
            inner = derivative(case, "jvp", tangents), derivative(case, "vjp", [rng.random(first(case).mid.shape[1:])])
            compared[1] += all([agrees(each, rng) for each in inner])  # noqa: C419  Both are to run.
        if min(compared) >= 2:
            break
    assert min(compared), "no case had a decided derivative"
