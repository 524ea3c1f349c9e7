"""Which backends and which operators each of a run's jobs takes.

Processes take turns on a device, and each holds some of its memory. So a few jobs have the devices, and the others
have the CPU backends, which then never wait for one.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

from difffuzz.campaign.events import Plan
from difffuzz.operators.catalogue import CHAIN

FEWEST_PER_SHARE = 8  # Operators, or cells. A smaller share might hold only what no backend has.


class Role(NamedTuple):
    """A job's place among those that have the same backends."""

    on_a_device: Collection[bool]  # The kinds of backend that it searches. Empty if it has nothing to do.
    number: int
    among: int


def role_of(plan: Plan, on_a_device: Collection[bool]) -> Role:
    """Return a job's role in a run whose backends each are on a device or not."""
    (job, jobs), kinds = plan.job, set(on_a_device)
    if True not in kinds or jobs == 1:
        return Role(kinds, job, jobs)
    few = min(plan.device_jobs, jobs // 2 if False in kinds else jobs)
    return Role({True}, job, few) if job < few else Role(kinds - {True}, job - few, jobs - few)


def in_its_role(plan: Plan, role: Role, on_a_device: Collection[bool]) -> Plan:
    """Cut a plan down to a job's share. The cases of all jobs that have a role add up to the run's."""
    job, jobs = plan.job if False in on_a_device else (role.number, role.among)
    return replace(
        plan,
        cells=share_of(plan.cells, role.number, role.among),
        max_cases=(plan.max_cases + job) // jobs if plan.max_cases else None,
        selection=replace(plan.selection, job=(role.number, role.among)),  # OpInfo shares out its own operators.
    )


def share_of(cells: Sequence[tuple[str, str]], index: int, count: int) -> tuple[tuple[str, str], ...]:
    """Return one of `count` shares of a run's cells, each of which is an operator and a dtype.

    Shares have different operators, so that no two shrink the same bug. With too few operators they have different
    cells, and with too few cells each has them all. Every share has `CHAIN`, which stands for programs of many calls.
    """
    single = [(op, dtype) for op, dtype in cells if op != CHAIN]
    ops = list(dict.fromkeys(op for op, _ in single))
    if len(ops) >= FEWEST_PER_SHARE * count:
        own = set(ops[index::count])
        single = [(op, dtype) for op, dtype in single if op in own]
    elif len(single) >= FEWEST_PER_SHARE * count:
        single = single[index::count]
    return (*single, *((op, dtype) for op, dtype in cells if op == CHAIN))
