"""Backends share time, not cases, so one that compiles has a lane of its own and never holds the others back."""

from collections.abc import Sequence

from difffuzz.backends.client import Backend
from difffuzz.campaign.events import Plan
from difffuzz.subjects.catalogue.search.compiling import compiling_lane
from difffuzz.subjects.catalogue.search.lane import EAGER, Lane
from difffuzz.subjects.catalogue.search.queue import CHEAP_COMPILE


def lanes(backends: Sequence[Backend], plan: Plan) -> list[Lane]:
    """One for all that run eagerly, and one for each way of compiling. Devices and versions of one framework share."""
    groups: dict[object, list[Backend]] = {}
    for backend in backends:
        traits = backend.traits
        way = (traits.name, traits.wraps) if traits.compile_seconds > CHEAP_COMPILE else None
        groups.setdefault(way, []).append(backend)
    eager = {backend.traits.name for backend in backends if not backend.traits.wraps}
    made = [_lane(group, plan, plan.seed * 1000 + number, eager) for number, group in enumerate(groups.values())]
    return [lane for lane in made if lane.kernels or lane.chains]


def _lane(backends: list[Backend], plan: Plan, seed: int, eager: set[str]) -> Lane:
    traits = backends[0].traits
    if traits.compile_seconds <= CHEAP_COMPILE:
        return Lane(backends, plan, seed, EAGER)
    return compiling_lane(backends, plan, seed, beside_eager=traits.name in eager)
