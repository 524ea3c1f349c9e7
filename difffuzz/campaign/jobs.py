"""Spreads a campaign over processes, and gathers their events."""

import contextlib
import multiprocessing
import os
import signal
import tempfile
import threading
import time
import traceback
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from multiprocessing.connection import Connection, wait
from typing import Any

from difffuzz.campaign.events import Event, Plan
from difffuzz.errors import InputError
from difffuzz.operators import CHAIN

GRACE = 1.0  # After the budget, the time that a job has to confirm the finding in hand.
TICK = 0.2


class JobFailed(Exception):
    """difffuzz itself went wrong."""


def split(plan: Plan, count: int) -> list[Plan]:
    """Give each job its own operators, if there are enough, so that no two shrink the same finding."""
    by_op = defaultdict(list)
    for target in plan.targets:
        by_op[target[0]].append(target)
    chains = by_op.pop(CHAIN, [])
    shares = list(by_op.values())
    return [
        replace(
            plan,
            seed=plan.seed * 4096 + number,
            targets=tuple(t for share in (*shares[number::count], chains) for t in share)
            if len(shares) >= 16 * count
            else plan.targets,
            max_cases=None if plan.max_cases is None else (plan.max_cases + number) // count,
        )
        for number in range(count)
    ]


def run_jobs(plan: Plan, count: int, stopped: Callable[[], bool]) -> Iterator[Event]:
    """Closing the pipes ends the jobs, and with them their workers, so nothing outlives this process."""
    context = multiprocessing.get_context("spawn")
    with contextlib.ExitStack() as stack:
        home = stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
        pipes: list[Any] = []
        for _ in range(count):
            ours, theirs = context.Pipe()
            process = context.Process(target=_job, args=(theirs, home), daemon=True)
            process.start()
            theirs.close()
            stack.callback(process.join)
            stack.callback(process.kill)
            pipes.append(stack.enter_context(ours))
        for pipe, share in zip(pipes, split(plan, count)):
            pipe.send(share)
        while (
            pipes and not stopped() and (plan.seconds is None or time.monotonic() < plan.start + plan.seconds + GRACE)
        ):
            for pipe in wait(pipes, TICK):
                if (event := _receive(pipe, stopped)) is None:
                    pipes.remove(pipe)
                else:
                    yield event


def _receive(pipe: Any, stopped: Callable[[], bool]) -> Event | None:
    try:
        message: Event | Exception | None = pipe.recv()
    except (EOFError, OSError):
        if stopped():  # The signal went to the whole process group.
            return None
        raise JobFailed("a job was killed") from None
    if isinstance(message, Exception):
        raise message
    return message


def _job(pipe: "Connection[Any, Any]", home: str) -> None:
    for each in (signal.SIGINT, signal.SIGTERM):
        signal.signal(each, signal.SIG_IGN)
    os.environ["HYPOTHESIS_STORAGE_DIRECTORY"] = home  # Leave nothing in the user's folder.
    plan = pipe.recv()
    threading.Thread(target=_exit_with_parent, args=(pipe,), daemon=True).start()
    from difffuzz.campaign.fuzz import fuzz  # Only jobs pay for importing Hypothesis.

    try:
        for event in fuzz(plan):
            pipe.send(event)
        pipe.send(None)
    except InputError as error:
        pipe.send(error)
    except Exception:
        pipe.send(JobFailed(traceback.format_exc()))


def _exit_with_parent(pipe: "Connection[Any, Any]") -> None:
    pipe.poll(None)
    os._exit(0)
