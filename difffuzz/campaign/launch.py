"""Divides a run among local processes, which are called jobs, or hands it to a cluster.

The fuzzing loop is imported only inside the jobs. It brings Hypothesis, whose import would delay their start.
"""

import contextlib
import functools
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

from difffuzz.backends.pool import lacks_a_driver
from difffuzz.backends.process import is_building_an_extension
from difffuzz.backends.spec import DEFAULT, Spec, parse
from difffuzz.campaign.events import Event, Plan, Ready
from difffuzz.campaign.parallel.cluster import Resume, run_cluster
from difffuzz.campaign.parallel.jobs import GRACE, MOST_JOBS, gather
from difffuzz.campaign.shares import role_of

Work = Callable[[], Iterator[Event]]


def fuzz(plan: Plan, jobs: int, cluster: str | None, stopped: Callable[[], bool]) -> Iterator[Event]:
    """Start fuzzing, in `jobs` processes or on the cluster at that address, and yield all their events."""
    if cluster:
        return run_cluster(_start_on_cluster, plan, cluster, stopped)
    jobs = min(jobs, plan.max_cases or jobs)
    specs = [each for each in plan.backends or map(parse, DEFAULT) if not lacks_a_driver(each)]
    named = frozenset(each for each in specs if each.device)
    # Only a worker can tell whether a user's file is on a device, so the jobs that may not have one wait for that.
    first = jobs if all(each.documented for each in specs) else min(jobs, plan.device_jobs)

    def work(numbers: Iterable[int], on_devices: frozenset[Spec], plan: Plan) -> list[Work]:
        plans = (replace(plan, seed=plan.seed * MOST_JOBS + n, job=(n, jobs), on_devices=on_devices) for n in numbers)
        kinds = [each in on_devices for each in specs] or [False]
        return [functools.partial(_job, each) for each in plans if role_of(each, kinds).on_a_device]

    def others(ready: Ready) -> list[Work]:
        found = (ready.specs[label] for label, traits in ready.backends.items() if traits.on_a_device)
        return work(range(first, jobs), named.union(found), plan.after_building(ready.backends.values()))

    return run_jobs(work(range(first), named, plan), plan, stopped, others)


def _job(plan: Plan) -> Iterator[Event]:
    from difffuzz.campaign import fuzz as loop

    return loop.fuzz(plan)


def _start_on_cluster(plan: Plan) -> contextlib.AbstractContextManager[Resume]:
    from difffuzz.campaign import fuzz as loop

    return loop.in_slices(plan)


def run_jobs(
    work: Sequence[Work], plan: Plan, stopped: Callable[[], bool], later: Callable[[Ready], list[Work]] | None = None
) -> Iterator[Event]:
    """Run each piece of work in a job of its own, until it ends or is `GRACE` seconds over the budget.

    `later` gives more work once a job is ready. A job that builds a user's kernel as it starts is waited for.
    """
    waiting, starting = deque(work), len(work)
    may_build = any(each.subject == "pair" for each in plan.backends)

    def is_over() -> bool:
        nonlocal may_build
        if plan.has_time(grace=GRACE):
            return False
        may_build = may_build or (starting > 0 and is_building_an_extension())
        return not (may_build and starting > 0)

    for event in gather(waiting, lambda: stopped() or is_over()):
        if isinstance(event, Ready):
            plan, starting = plan.after_building(event.backends.values()), starting - 1
            waiting += later(event) if later else []
            later = None
        yield event
