"""Spreads a campaign over a Dask cluster, in short slices of the same loop. No disk is shared."""

import contextlib
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from difffuzz.campaign.events import Event, Hit, Plan
from difffuzz.campaign.parallel.jobs import GRACE, TICK
from difffuzz.errors import InputError
from difffuzz.findings.entry import Entry

SLICE_SECONDS = 5.0
CONNECT_SECONDS = 10.0
IDLE_SECONDS = 60.0  # A loop that gets no slice for so long has lost its client.

Resume = Callable[[dict[str, Entry], float], list[Event]]  # Given what is known, carries on until this time.
Start = Callable[[Plan], contextlib.AbstractContextManager[Resume]]

# On a Dask worker: by run and thread, the loop that the next slice carries on, and what closes its backends.
_loops: dict[tuple[str, int], tuple[Resume, contextlib.ExitStack, threading.Timer]] = {}


def run_cluster(start: Start, plan: Plan, address: str, stopped: Callable[[], bool]) -> Iterator[Event]:
    """Keeps one slice going on each thread of the cluster. Dask runs a lost worker's slice elsewhere."""
    try:
        import distributed
    except ImportError:
        raise InputError("--cluster needs Dask: install difffuzz with its `cluster` extra") from None
    if plan.seconds is None or plan.max_cases is not None:
        raise InputError("--cluster takes a --budget, not --max-cases")
    try:
        client: Any = distributed.Client(address.strip(), timeout=min(CONNECT_SECONDS, plan.seconds))
    except (OSError, ValueError) as error:
        raise InputError(f"cannot reach the cluster at {address}: {error}") from None
    run, known, slices = f"difffuzz-{uuid.uuid4().hex}", dict(plan.known), 0
    pending: list[Any] = []
    with client:
        while not stopped() and (left := plan.start + plan.seconds - time.monotonic()) > -GRACE * bool(pending):
            threads = max(sum(client.nthreads().values()), 1)  # An adaptive cluster grows only for a waiting task.
            for _ in range(threads - len(pending) if left > TICK else 0):
                slices += 1
                share = replace(plan, seed=plan.seed * 4096 + slices, known=dict(known))
                pending.append(client.submit(_slice, run, start, share, plan.seconds - left, key=f"{run}-{slices}"))
            time.sleep(TICK)
            for future in [each for each in pending if each.done()]:
                pending.remove(future)
                with contextlib.suppress(distributed.KilledWorker):
                    for event in future.result() if future.status in ("finished", "error") else ():
                        known |= {event.entry.id: event.entry} if isinstance(event, Hit) else {}
                        yield event
        client.cancel(pending)
        client.run(_finish, run, on_error="ignore")


def _slice(run: str, start: Start, plan: Plan, elapsed: float) -> list[Event]:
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
    for key in [key for key in _loops if key[0] == run]:
        _close(key)
