"""Every draw function meets a request for a size, with valid calls and with its parameters still free."""

import math
import random

import pytest

from difffuzz.operators.catalogue import BUILT_IN
from difffuzz.operators.evaluate import result_of
from difffuzz.strategies import shapes
from difffuzz.strategies.calls import plain_call
from difffuzz.strategies.expand import Expander
from difffuzz.strategies.template import PickWithShape
from difffuzz.strategies.traits import modes

DRAWN = {op.name: op for op in {(op.draw, op.rank): op for op in BUILT_IN.values()}.values()}
WITH_OPERANDS = [name for name, op in DRAWN.items() if not op.creates]
SMALL, LONG, HUGE = (3, 4), (5, 1031), (2, 32773)
# The result of the first, and the reference's work for the others, grow much faster than the operand.
TOO_COSTLY = {("diagflat", LONG), ("diagflat", HUGE), ("tensorinv", HUGE), ("tensorsolve", HUGE)}


def calls(name, shape, count):
    op, pick = BUILT_IN[name], PickWithShape(random.Random(name).choice, shape)
    return [plain_call(pick, op, op.dtypes[0]) for _ in range(count)]


@pytest.mark.parametrize(("shape", "low", "high"), [(SMALL, 0, 100), (LONG, 4097, 32768), (HUGE, 32769, 300_000)])
def test_most_calls_have_the_requested_size(shape, low, high):
    hits = {name: sum(low <= call.size <= high for call in calls(name, shape, 16)) for name in WITH_OPERANDS}
    assert {name: count for name, count in hits.items() if count < 10 and (name, shape) not in TOO_COSTLY} == {}


@pytest.mark.parametrize("shape", [(2,), SMALL, (0, 3), (), (2, 1, 3, 1, 2, 5)])
def test_a_call_that_was_fitted_to_a_request_is_valid(shape):
    expander = Expander(1)
    for name in DRAWN:
        for call in calls(name, shape, 2):
            if call.size < 500:
                result_of(expander.expand(call, 1), thorough=True)


@pytest.mark.parametrize("name", ["avg_pool2d", "interpolate_bilinear", "grid_sample2d", "fft", "lstsq", "batch_norm"])
@pytest.mark.parametrize("shape", [SMALL, HUGE])
def test_every_mode_and_switch_is_drawn_at_each_size(name, shape):
    defaults = BUILT_IN[name].params
    seen = {pair for call in calls(name, shape, 150) for pair in {**defaults, **call.steps[0].params}.items()}
    assert set(modes(BUILT_IN[name])) <= seen


@pytest.mark.parametrize(
    ("name", "parameter", "wanted"),
    [
        ("conv2d", "groups", lambda groups: groups > 1),
        ("max_pool2d", "dilation", lambda dilation: dilation != 1),
        ("matrix_power", "n", lambda n: n > 4),
        ("pad_edge", "widths", lambda widths: max(widths) > 1000),
        ("pad", "widths", lambda widths: sum(width < 0 for width in widths) > 1),
        ("pad_interior", "gaps", lambda gaps: max(gaps) > 1),
        ("padded_conv1d", "padding", lambda padding: padding[0] in ((-1, 1), (1, -1), (-2, 1), (1, -2))),
    ],
)
def test_a_number_is_not_tied_to_small_sizes(name, parameter, wanted):
    assert any(wanted(call.steps[0].params[parameter]) for call in calls(name, LONG, 100) if call.size > 4096)


@pytest.mark.parametrize("name", ["linspace", "eye", "fftfreq"])
def test_a_created_array_has_the_requested_size(name):
    for call in calls(name, LONG, 3):
        assert math.prod(result_of(Expander(1).expand(call, 1))[0]) > 4096


def test_a_requested_shape_is_brought_to_an_allowed_rank_and_size():
    def drawn(shape, *limits):
        return shapes.shape(PickWithShape(random.choice, shape), *limits)

    assert drawn((3, 4, 5), (1, 2)) == (12, 5)
    assert drawn((9,), (2, 3)) == (2, 5)
    assert drawn((2, 1000), (2,), 100) == (2, 50)


def test_growth_stops_where_the_work_would_be_too_much():
    pick = PickWithShape(random.choice, HUGE)
    ((side,),) = shapes.fitted(pick, (3,), work=lambda side: side[0] ** 2)
    assert (side - 1) ** 2 <= shapes.MOST_WORK < side**2
