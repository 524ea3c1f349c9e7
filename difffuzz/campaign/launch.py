"""Divides a campaign among jobs or a cluster. Only they import the fuzzing loop, and with it Hypothesis."""

import functools
import pkgutil
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from difffuzz.campaign.events import Event, Plan
from difffuzz.campaign.parallel.cluster import run_cluster
from difffuzz.campaign.parallel.jobs import GRACE, gather
from difffuzz.operators.catalogue import CHAIN

FEWEST = 8  # Operators or dtypes in a share. With fewer, one might hold nothing that the backends have.


def share_of(cells: Sequence[tuple[str, str]], number: int, count: int) -> tuple[tuple[str, str], ...]:
    """Return one of `count` shares of a run's operators and dtypes.

    Each has its own operators, so that no two shrink the same finding, or if those are few, its own dtypes. Every share
    has the programs.
    """
    calls = [cell for cell in cells if cell[0] != CHAIN]
    ops = list(dict.fromkeys(op for op, _ in calls))
    if len(ops) >= FEWEST * count:
        calls = [cell for cell in calls if ops.index(cell[0]) % count == number]
    elif len(calls) >= FEWEST * count:
        calls = calls[number::count]
    return (*calls, *(cell for cell in cells if cell[0] == CHAIN))


def fuzz(plan: Plan, jobs: int, cluster: str | None, stopped: Callable[[], bool]) -> Iterator[Event]:
    """Start fuzzing, in so many jobs or on the cluster at that address, and yield all their events."""
    if cluster:
        return run_cluster(functools.partial(_loop, "in_slices"), plan, cluster, stopped)
    jobs = min(jobs, plan.max_cases or jobs)

    def share(job: int) -> Plan:
        most = plan.max_cases and (plan.max_cases + job) // jobs
        cells, selection = share_of(plan.cells, job, jobs), replace(plan.selection, job=(job, jobs))
        return replace(plan, seed=plan.seed * 4096 + job, cells=cells, max_cases=most, selection=selection)

    return run_jobs([functools.partial(_loop, "fuzz", share(job)) for job in range(jobs)], plan, stopped)


def _loop(name: str, plan: Plan) -> Any:
    """Call a function of `campaign.fuzz`, which is imported only here, inside the job."""
    return pkgutil.resolve_name(f"difffuzz.campaign.fuzz:{name}")(plan)


def run_jobs(work: Sequence[Callable[[], Iterator[Event]]], plan: Plan, stopped: Callable[[], bool]) -> Iterator[Event]:
    """Run each piece of work in a job of its own, until it ends or the budget and its grace are spent."""
    return gather(work, lambda: stopped() or not plan.has_time(GRACE))
