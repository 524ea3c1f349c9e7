"""Sorts a run's backends into groups. Groups share time, not cases, so one that compiles holds no other back."""

import itertools
from collections.abc import Sequence

from difffuzz.backends.client import Backend
from difffuzz.campaign.events import Plan
from difffuzz.strategies.tuning import BESIDE_EAGER, COMPILED, EAGER, WHOLE_PROGRAMS
from difffuzz.subjects.catalogue.search.compiling import BatchingGroup, CompilingGroup, StageGroup
from difffuzz.subjects.catalogue.search.group import BackendGroup
from difffuzz.subjects.catalogue.search.work_item import compiles


def backend_groups(backends: Sequence[Backend], plan: Plan) -> list[BackendGroup]:
    """Return a group for all eager backends, and one for each way of compiling. Devices have groups of their own."""
    by_way: dict[object, list[Backend]] = {}
    for backend in backends:
        traits = backend.traits
        way = (traits.name, traits.wraps) if compiles(traits) else None
        by_way.setdefault((way, traits.on_a_device), []).append(backend)
    eager = {backend.traits.name for backend in backends if not backend.traits.wraps}
    seeds = itertools.count(plan.seed * 1000)
    groups = [_group(alike, plan, next(seeds), eager) for alike in by_way.values()]
    for group in [each for each in groups if isinstance(each, BatchingGroup) and each.program_dtypes]:
        earlier = group.backends[0].traits.stages[:-1]
        groups += [StageGroup(group.backends, plan, next(seeds), WHOLE_PROGRAMS, stage) for stage in earlier]
    return [group for group in groups if group.items or group.program_dtypes]


def _group(backends: list[Backend], plan: Plan, seed: int, eager: set[str]) -> BackendGroup:
    """Make the group that suits these backends. `eager` names the frameworks that the run also has unwrapped."""
    traits = backends[0].traits
    if not compiles(traits):
        return BackendGroup(backends, plan, seed, EAGER)
    if traits.specializes:
        return BatchingGroup(backends, plan, seed, WHOLE_PROGRAMS)
    if not traits.wraps:
        return CompilingGroup(backends, plan, seed, COMPILED)
    return CompilingGroup(backends, plan, seed, BESIDE_EAGER if traits.name in eager else WHOLE_PROGRAMS)
