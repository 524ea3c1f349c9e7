"""The experiments on sizes."""

from collections.abc import Sequence
from dataclasses import replace

from difffuzz.case.model import Case
from difffuzz.scopes.facts import BLOCKS
from difffuzz.triage.scoping.experiments import BY_CHANCE, MOST_VARIED, RANDOM_TRIES, Experiments, Fails, find_edge

LONGER = (16, 256, 4096)  # Added to a length. Each is a multiple of most block sizes, so a remainder stays.


def vary_sizes(run: Experiments) -> None:
    """Make each axis longer and shorter, and then several at once."""
    lengths = run.variations.lengths()
    axes = sorted(range(len(lengths)), key=lambda axis: (lengths[axis] > 0, -lengths[axis], -axis))
    for place, axis in enumerate(axes):
        if steps := _steps_for(run, place):
            _one_axis(run, lengths, axis, steps)
    if len(lengths) < 2:
        return
    if run.variations.has_fixed_axes:  # Is it that axis that must be long, or the array?
        others = [4 * length + 1 for length in lengths]
        others[axes[0]] = max(lengths[axes[0]] // 2, 1)
        _try_resized(run, run.variations.resized(others), _weight_of_larger(run))
    for turn in range(1 if _is_frugal(run) else 2 * RANDOM_TRIES):
        wanted = [max(length + int(run.rng.integers(-2, 4)), 1) for length in lengths]
        if turn % 2:  # Changing one axis leaves the size even, if another is.
            wanted = [length | 1 for length in wanted]
        _try_resized(run, run.variations.resized(wanted), _weight_of_larger(run))


def _steps_for(run: Experiments, place: int) -> Sequence[int]:
    """Return what is added to the length of an axis. The longest has the first `place`, and gets the most."""
    if _is_frugal(run):
        return LONGER[1:2] if place == 0 else ()
    if place >= 2 * MOST_VARIED:
        return ()
    if place == 0 or run.variations.has_fixed_axes:
        return LONGER
    return LONGER[:2] if place < MOST_VARIED else LONGER[:1]


def _one_axis(run: Experiments, lengths: Sequence[int], axis: int, steps: Sequence[int]) -> None:
    own = lengths[axis]

    def attempt(length: int) -> Fails:
        if length <= 0 or length == own:
            return None
        weight = 1 if length < own else _weight_of_larger(run) or BY_CHANCE
        return _try_resized(run, run.variations.resized([*lengths[:axis], length, *lengths[axis + 1 :]]), weight)

    longer = [own + more for more in steps]
    has_exceptions = attempt(own + 1) is False
    find_edge(attempt, own, longer, closely=trusts_larger(run))
    if trusts_larger(run) and (has_exceptions or len(steps) > 1):
        multiples = {-(-own // block) * block for block in (*BLOCKS, 24, 96)}
        others = sorted({own + 2, own + 3, own + 5, *multiples} - {own + 1, *longer})
        for length in others[:RANDOM_TRIES] if _is_frugal(run) else others:
            attempt(length)
    shorter = {own - 1, 1} if _is_frugal(run) else {own - 1, own - 2, own // 2, 1}
    find_edge(attempt, own, sorted(shorter, reverse=True), closely=True)


def _try_resized(run: Experiments, case: Case | None, weight: float) -> Fails:
    """Try another size. Repeated values may hide an error or make a matrix singular, so try new ones too."""
    place, repeated = len(run.samples), run.attempt(case, weight)
    if not case or repeated or run.needs_values:
        return repeated
    outcome = run.attempt(run.with_new_values(case), weight if repeated is None else 0)
    if outcome and repeated is False:
        del run.samples[place]
    if outcome is None and repeated is None:
        run.unjudged.append(replace(run.own, case=case, facts={}))
    return repeated if outcome is None else outcome


def trusts_larger(run: Experiments) -> bool:
    """Say whether a larger case that passes shows a condition. It does wherever its axes keep their meaning."""
    return run.variations.has_fixed_axes or not run.needs_values


def _weight_of_larger(run: Experiments) -> float:
    return 1 if trusts_larger(run) else 0


def _is_frugal(run: Experiments) -> bool:
    """Say whether to try only a few sizes."""
    return run.is_slow or run.compiles
