"""Backends share time, not cases, so one that compiles has a lane of its own and never holds the others back."""

from collections.abc import Sequence

from difffuzz.backends.client import Backend
from difffuzz.campaign.events import Plan
from difffuzz.subjects.catalogue.search.compiling import FusingLane, compiling_lane
from difffuzz.subjects.catalogue.search.lane import EAGER, Lane
from difffuzz.subjects.catalogue.search.queue import CHEAP_COMPILE
from difffuzz.subjects.opinfo.listing import Table
from difffuzz.subjects.opinfo.search import TableLane
from difffuzz.subjects.pair.search import PairLane

FOR_TABLES = 0.2  # Of the clock, beside the catalogue.
FOR_SLOW_COMPILES = 2.5  # Times another lane's share. A run reaches the least of such a backend,
FOR_A_COMPILED_TABLE = 0.25  # and each call of its table has a compile to itself.


def lanes(backends: Sequence[Backend], plan: Plan) -> list[Lane]:
    """One for all that run eagerly, and one for each way of compiling. Devices and versions of one framework share."""
    groups: dict[object, list[Backend]] = {}
    pairs = [PairLane(each, plan, plan.seed) for each in backends if each.traits.domain]
    for backend in (each for each in backends if not each.traits.domain):
        traits = backend.traits
        way = (traits.name, traits.wraps) if traits.compile_seconds > CHEAP_COMPILE else None
        groups.setdefault(way, []).append(backend)
    eager = {backend.traits.name for backend in backends if not backend.traits.wraps}
    made = [_lane(group, plan, plan.seed * 1000 + number, eager) for number, group in enumerate(groups.values())]
    return [*pairs, *(lane for lane in made if lane.kernels or lane.chains)]


def shares(backends: Sequence[Backend], tables: Sequence[Table], plan: Plan) -> dict[Lane, float]:
    """All of a job's lanes, each with its share of the clock."""
    if plan.table.alone:
        read = {each.backend.label for each in tables}
        backends = [each for each in backends if each.spec.has_a_table and each.label not in read]
    own = {lane: FOR_SLOW_COMPILES if isinstance(lane, FusingLane) else 1.0 for lane in lanes(backends, plan)}
    more = [TableLane(backend, ops, plan, plan.seed * 1000 + n) for n, (backend, _, ops) in enumerate(tables) if ops]
    weights = {lane: FOR_A_COMPILED_TABLE if lane.backends[0].traits.specializes else 1 for lane in more}
    for_tables = max(sum(own.values()), 1) * FOR_TABLES / (1 - FOR_TABLES)
    return own | {lane: for_tables * weight / sum(weights.values()) for lane, weight in weights.items()}


def _lane(backends: list[Backend], plan: Plan, seed: int, eager: set[str]) -> Lane:
    traits = backends[0].traits
    if traits.compile_seconds <= CHEAP_COMPILE:
        return Lane(backends, plan, seed, EAGER)
    return compiling_lane(backends, plan, seed, beside_eager=traits.name in eager)
