"""Shrinks a pair's case within its domain: axes that go together are cut together, and indices stay valid."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from difffuzz.case.dtypes import FLOATS, Array
from difffuzz.case.edit import with_params
from difffuzz.case.model import Case
from difffuzz.oracle.discrepancy import WRONG_VALUE, Discrepancy
from difffuzz.shrink.history import FEWER_EARLIER_CALLS, NO_EARLIER_CALLS
from difffuzz.shrink.shrinker import Attempt, Pass, Passes, Probe
from difffuzz.subjects.measured.subject import still_fails
from difffuzz.subjects.measured.values import FEW, SEED_PATTERNS, counting, plainer_than
from difffuzz.subjects.pair.domain import (
    Domain,
    far_axes,
    operands_of,
    seeded,
    varied,
    with_gradient,
    with_varied,
    without_gradient,
)
from difffuzz.subjects.pair.record import pair_of


def passes(domain: Domain, simpler_draws: Callable[[Case, Discrepancy], Iterator[Case]]) -> Passes:
    def operands(case: Case) -> range:
        return range(len(case.inputs))

    def cut_axes(candidates: partial[Iterator[Case]], repeat: bool = False) -> Pass:
        """Make a pass over the axes. The example is not cut, as a kernel may refuse any other input."""
        longest_first = partial(_longest_first, domain)
        return Pass(candidates, repeat, longest_first, when=lambda case, _: not case.call.params["example"])

    essential = [
        *plain_call(),
        Pass(lambda case, _: [domain.changed(case, operands_of(case), contiguous=operands(case))]),
        Pass(lambda case, _: [domain.with_small_gaps(case)], when=lambda case, _: bool(far_axes(case)), always=True),
    ]
    of_the_state = [Pass(_one_gradient), Pass(partial(_halves, "perturbed"), repeat=True)]
    if domain.drawn:
        draws = Pass(simpler_draws, repeat=True, when=lambda case, _: bool(case.call.params["drawn"]))
        return Passes(essential, [FEWER_EARLIER_CALLS, draws, *of_the_state, Pass(_plainer_cotangent)], _still_fails)
    smaller_and_plainer = [
        cut_axes(partial(_least_length, domain)),  # First, as it makes the other probes cheap.
        cut_axes(partial(_block_lengths, domain)),
        cut_axes(partial(_either_end, domain), repeat=True),
        Pass(partial(_plainer_operand, domain), for_each=operands),
        Pass(_plainer_cotangent),
    ]
    others = [
        FEWER_EARLIER_CALLS,
        Pass(lambda case, _, n: [domain.changed(case, operands_of(case), contiguous=[n])], for_each=operands),
        *of_the_state,
    ]
    # Plainer values often let more elements go, so those passes run twice.
    return Passes(essential, [*others, *smaller_and_plainer, *smaller_and_plainer], _still_fails)


def plain_call() -> list[Pass]:
    """Return the passes that take away what a case has besides its operands."""
    return [
        NO_EARLIER_CALLS,
        Pass(lambda case, _: [with_params(case, example=False)], when=lambda _, f: f.kind != "error", always=True),
        Pass(lambda case, _: [with_params(case, twice=False)], when=_needs_no_second_call),
        Pass(lambda case, _: [with_params(case, perturbed=())]),
        Pass(lambda case, _: [with_params(case, opcheck=False)]),
        Pass(lambda case, _: [with_params(case, configuration=min(case.call.params["configuration"], 1))]),
        Pass(lambda case, _: [without_gradient(case)]),
        Pass(lambda case, _: [with_params(case, cotangent="packed")]),
    ]


def _still_fails(attempt: Attempt, probe: Probe) -> Discrepancy | None:
    """A large error is not shrunk to one of `precision`, which would tell the user that it is harmless."""
    found = still_fails(attempt, probe)
    return None if found and (attempt.goal.kind, found.kind) == ("value", "precision") else found


def _halves(name: str, case: Case, _: Discrepancy) -> Iterator[Case]:
    """Keep either half of a parameter that is a list."""
    if middle := len(listed := case.call.params[name]) // 2:
        yield from (with_params(case, **{name: half}) for half in (listed[:middle], listed[middle:]))


def _needs_no_second_call(_: Case, failure: Discrepancy) -> bool:
    return failure.side_effect not in ("reuses-its-result", "unrepeatable")


def _one_gradient(case: Case, failure: Discrepancy) -> Iterator[Case]:
    """Keep one gradient, and try the wrong one first."""
    inputs, trained = varied(case), case.call.params["trained"]
    alone = [((each,), ()) for each in inputs] + [((), (each,)) for each in trained]
    wrong = max(failure.output - len(pair_of(case).outputs(())), 0)
    for numbers, parameters in (*alone[wrong : wrong + 1], *alone[: len(inputs) + 1]) if len(alone) > 1 else ():
        yield with_params(with_varied(case, numbers), trained=parameters)


def _longest_first(domain: Domain, case: Case) -> list[int]:
    """Return the numbers of the domain's axes, the longest first."""
    lengths = domain.lengths(case)
    return sorted((n for n, axis in enumerate(domain.axes) if axis.places), key=lambda n: -lengths[n])


def _least_length(domain: Domain, case: Case, failure: Discrepancy, axis: int) -> Iterator[Case]:
    return _windows(domain, case, failure, axis, domain.axes[axis].least)


def _block_lengths(domain: Domain, case: Case, failure: Discrepancy, axis: int) -> Iterator[Case]:
    """Cut an axis to each power of two, and to one more."""
    for length in dict.fromkeys(domain.axes[axis].nearest(2**e + more) for e in range(1, 18) for more in (0, 1)):
        yield from _windows(domain, case, failure, axis, length)


def _windows(domain: Domain, case: Case, failure: Discrepancy, axis: int, length: int) -> Iterator[Case]:
    """Keep the start of an axis. A very short part may also be round the wrong element, if the result has this axis."""
    now, starts = domain.lengths(case)[axis], [0]
    if length <= 2 and failure.kind in WRONG_VALUE:
        starts += [min(at, now - length) for at in failure.index if at < now][:3]
    if length < now:
        yield from (domain.with_length(case, axis, length, start) for start in dict.fromkeys(starts))


def _either_end(domain: Domain, case: Case, _: Discrepancy, axis: int) -> Iterator[Case]:
    """Keep the first or the last half of an axis, or of a short one all but one step."""
    now = domain.lengths(case)[axis]
    wanted = [(now + 1) // 2, now - domain.axes[axis].step] if now <= FEW else [(now + 1) // 2]
    for length in map(domain.axes[axis].nearest, wanted):
        if length < now:
            yield from (domain.with_length(case, axis, length, start) for start in (0, now - length))


def _plainer_operand(domain: Domain, case: Case, _: Discrepancy, number: int) -> Iterator[Case]:
    arg = domain.args[number]
    options = [arg.example] if arg.scalar else _plainer_values(case, number, first=0 if arg.indexes else 1)
    return (domain.with_operand(case, number, each) for each in options)


def _plainer_values(case: Case, number: int, first: int) -> Iterator[Array]:
    """Yield values for an operand, the plainest first, and none that is less plain than those it has."""
    dtype, values = operand = operands_of(case)[number]
    options = [np.array(first)]
    if dtype in FLOATS and values.size:
        rounded = [_rounded(values, digits) for digits in (1, 2, 4)]
        options += [rounded[0].flat[0], counting(values)]
        if values.size > FEW:
            options.append(seeded(number, operand)[1])
        options += rounded
    return plainer_than(operand, options)


def _rounded(values: Array, digits: int) -> Array:
    """Round to so many significant digits."""
    with np.errstate(all="ignore"):
        unit = 10.0 ** np.floor(np.log10(np.abs(values, dtype=float)))
        return np.where(np.isfinite(unit) & (unit > 0), np.round(values / unit, digits - 1) * unit, values)


def _plainer_cotangent(case: Case, _: Discrepancy) -> Iterator[Case]:
    for pattern in SEED_PATTERNS:
        if case.gradient and len(pattern) < case.seeds[0].size:
            yield with_gradient(case, varied(case), np.array(pattern), case.call.params["cotangent"])
