"""Divides a run among local processes, which are called jobs, or hands it to a cluster.

The fuzzing loop is imported only inside the jobs. It brings Hypothesis, whose import would delay their start.
"""

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace

from difffuzz.campaign.events import Event, Plan, Ready
from difffuzz.campaign.parallel.cluster import Resume, run_cluster
from difffuzz.campaign.parallel.jobs import GRACE, MOST_JOBS, gather
from difffuzz.operators.catalogue import CHAIN

FEWEST_PER_SHARE = 8  # Operators, or cells. A smaller share might hold only what no backend has.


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


def fuzz(plan: Plan, jobs: int, cluster: str | None, stopped: Callable[[], bool]) -> Iterator[Event]:
    """Start fuzzing, in `jobs` processes or on the cluster at that address, and yield all their events."""
    if cluster:
        return run_cluster(_start_on_cluster, plan, cluster, stopped)
    if plan.max_cases:
        jobs = min(jobs, plan.max_cases)
    return run_jobs([functools.partial(_job, _plan_of_job(plan, job, jobs)) for job in range(jobs)], plan, stopped)


def _plan_of_job(plan: Plan, job: int, jobs: int) -> Plan:
    return replace(
        plan,
        seed=plan.seed * MOST_JOBS + job,
        cells=share_of(plan.cells, job, jobs),
        max_cases=(plan.max_cases + job) // jobs if plan.max_cases else None,  # These add up to the run's.
        selection=replace(plan.selection, job=(job, jobs)),  # OpInfo's operators are shared out by the job itself.
    )


def _job(plan: Plan) -> Iterator[Event]:
    from difffuzz.campaign import fuzz as loop

    return loop.fuzz(plan)


def _start_on_cluster(plan: Plan) -> AbstractContextManager[Resume]:
    from difffuzz.campaign import fuzz as loop

    return loop.in_slices(plan)


def run_jobs(work: Sequence[Callable[[], Iterator[Event]]], plan: Plan, stopped: Callable[[], bool]) -> Iterator[Event]:
    """Run each piece of work in a job of its own, until it ends or is `GRACE` seconds over the budget."""
    building = len(work) if any(each.subject == "pair" for each in plan.backends) else 0  # Jobs that may compile.
    for event in gather(work, lambda: stopped() or not (building > 0 or plan.has_time(grace=GRACE))):  # noqa: B023
        if isinstance(event, Ready):
            plan, building = plan.after_building(event.backends.values()), building - 1
        yield event
