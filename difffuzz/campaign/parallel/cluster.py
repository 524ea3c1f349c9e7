"""Spreads a run over a Dask cluster. No disk is shared.

A Dask task can report only when it ends. So each task is a slice of a few seconds, and the fuzzing loop with its
backends stays alive on the Dask worker from one slice to the next.
"""

import contextlib
import itertools
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from difffuzz.campaign.events import Event, Hit, Plan
from difffuzz.campaign.parallel.jobs import MOST_JOBS, TICK
from difffuzz.campaign.tally import Tally
from difffuzz.errors import InputError
from difffuzz.findings.entry import Entry

SLICE_SECONDS = 5.0
GRACE_SECONDS = 10.0  # Past the budget. A slice that is given up loses all its events, so it gets longer than a job.
CONNECT_SECONDS = 10.0
IDLE_SECONDS = 60.0  # A loop that gets no slice for so long has lost its client.
LOST = "Some work on the cluster never came back, as when a Dask worker dies. What it found is lost."

Resume = Callable[[dict[str, Entry], float], list[Event]]  # Given what is known, carries on until this time.
Start = Callable[[Plan], contextlib.AbstractContextManager[Resume]]

# On a Dask worker: by run and thread, the loop that the next slice carries on, and what closes its backends.
_loops: dict[tuple[str, int], tuple[Resume, contextlib.ExitStack, threading.Timer]] = {}


def run_cluster(start: Start, plan: Plan, address: str, stopped: Callable[[], bool]) -> Iterator[Event]:
    """Keep a slice going on each thread of the cluster, and yield the events. Dask reruns a lost worker's slice."""
    if plan.seconds is None or plan.max_cases is not None:
        raise InputError("--cluster takes a --budget, not --max-cases")
    run, known = f"difffuzz-{uuid.uuid4().hex}", dict(plan.known)
    seeds = itertools.count(plan.seed * MOST_JOBS + 1)
    pending: list[Any] = []
    with _connect(address, min(CONNECT_SECONDS, plan.seconds)) as client:
        while not stopped() and plan.has_time(GRACE_SECONDS if pending else 0):
            threads = max(sum(client.nthreads().values()), 1)  # An adaptive cluster grows only for a waiting task.
            while len(pending) < threads and plan.has_time(-TICK):
                share, elapsed = replace(plan, seed=next(seeds), known=dict(known)), time.monotonic() - plan.start
                pending.append(client.submit(_slice, run, start, share, elapsed, key=f"{run}-{share.seed}"))
            time.sleep(TICK)
            for future in [each for each in pending if each.done()]:
                pending.remove(future)
                for event in _events_of(future):
                    if isinstance(event, Hit):
                        known[event.entry.id] = event.entry
                    yield event
        if pending:
            yield Tally(lost={LOST})
        client.cancel(pending)
        client.run(_finish, run, on_error="ignore")


def _connect(address: str, seconds: float) -> Any:
    try:
        import distributed
    except ImportError:
        raise InputError("--cluster needs Dask: install difffuzz with its `cluster` extra") from None
    try:
        return distributed.Client(address.strip(), timeout=seconds)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot reach the cluster at {address}: {error}") from None


def _events_of(future: Any) -> list[Event]:
    """Return the events of a slice that has ended. One that was cancelled, or killed its workers, is lost."""
    from distributed import KilledWorker

    with contextlib.suppress(KilledWorker):
        if future.status in ("finished", "error"):
            return list(future.result())
    return [Tally(lost={LOST})]


def _slice(run: str, start: Start, plan: Plan, elapsed: float) -> list[Event]:
    """On a Dask worker: carry on this thread's loop for one slice, or start one `elapsed` seconds into the run."""
    key = run, threading.get_ident()
    if waiting := _loops.pop(key, None):  # Taken out, so that its timer cannot close it while it runs.
        resume, stack, timer = waiting
        timer.cancel()
    else:
        stack = contextlib.ExitStack()
        resume = stack.enter_context(start(replace(plan, start=time.monotonic() - elapsed)))  # No clock is shared.
    try:
        return resume(plan.known, time.monotonic() + SLICE_SECONDS)
    finally:
        timer = threading.Timer(IDLE_SECONDS, _close, [key])
        timer.daemon, _loops[key] = True, (resume, stack, timer)
        timer.start()


def _close(key: tuple[str, int]) -> None:
    if waiting := _loops.pop(key, None):
        waiting[2].cancel()
        waiting[1].close()


def _finish(run: str) -> None:
    """On a Dask worker: close all loops of a run."""
    for key in [key for key in _loops if key[0] == run]:
        _close(key)
