"""Spreads a campaign over processes, and gathers their events."""

import contextlib
import functools
import multiprocessing
import os
import signal
import threading
import traceback
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from multiprocessing import resource_tracker
from multiprocessing.connection import Connection, wait
from typing import Any, TypeVar

from difffuzz.campaign.events import Event, Plan
from difffuzz.errors import InputError
from difffuzz.operators import CHAIN

GRACE = 1.0  # After the budget, the time that a job has to confirm the finding in hand.
TICK = 0.2
SIGNALS = (signal.SIGINT, signal.SIGTERM)
FEWEST_OPERATORS = 8  # For each share.


class JobFailed(Exception):
    """difffuzz itself went wrong."""


Work = Callable[[], Iterator[Event]]
News = TypeVar("News")


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def share_of(targets: tuple[tuple[str, str], ...], number: int, count: int) -> tuple[tuple[str, str], ...]:
    """One of `count` shares: its own operators if there are enough, so that no two shrink the same finding."""
    ops = list(dict.fromkeys(op for op, _ in targets if op != CHAIN))
    own = {*ops[number::count], CHAIN} if len(ops) >= FEWEST_OPERATORS * count else {*ops, CHAIN}
    return tuple(target for target in targets if target[0] in own)


def fuzzing_work(plan: Plan, count: int) -> list[Work]:
    count = min(count, plan.max_cases or count)
    return [
        functools.partial(
            _fuzz,
            replace(
                plan,
                seed=plan.seed * 4096 + number,
                targets=share_of(plan.targets, number, count),
                max_cases=plan.max_cases and (plan.max_cases + number) // count,
            ),
        )
        for number in range(count)
    ]


def _fuzz(plan: Plan) -> Iterator[Event]:
    from difffuzz.campaign.fuzz import fuzz  # Only jobs pay for importing Hypothesis.

    return fuzz(plan)


def run_jobs(work: Sequence[Work], plan: Plan, stopped: Callable[[], bool]) -> Iterator[Event]:
    return gather(work, lambda: stopped() or not plan.has_time(GRACE))


def gather(work: Sequence[Callable[[], Iterator[News]]], stopped: Callable[[], bool]) -> Iterator[News]:
    """Closing the pipes ends the jobs, and with them their workers, so nothing outlives this process."""
    context = multiprocessing.get_context("spawn")
    with contextlib.ExitStack() as stack:
        pipes: list[Any] = []
        for _ in work:
            ours, theirs = context.Pipe()
            process = context.Process(target=_job, args=(theirs,), daemon=True)
            # A signal to the whole group is for this process, which ends the jobs itself. They inherit the mask.
            resource_tracker.ensure_running()
            signal.pthread_sigmask(signal.SIG_BLOCK, SIGNALS)
            process.start()
            signal.pthread_sigmask(signal.SIG_UNBLOCK, SIGNALS)
            theirs.close()
            stack.callback(process.join)
            stack.callback(process.kill)
            pipes.append(stack.enter_context(ours))
        for pipe, share in zip(pipes, work):
            with contextlib.suppress(OSError):  # Receiving will say that it is gone.
                pipe.send(share)
        while pipes and not stopped():
            for pipe in wait(pipes, TICK):
                if (event := _receive(pipe)) is None:
                    pipes.remove(pipe)
                else:
                    yield event


def _receive(pipe: Any) -> Any:
    try:
        message = pipe.recv()
    except (EOFError, OSError):
        raise JobFailed("a job was killed") from None
    if isinstance(message, Exception):
        raise message
    return message


def _job(pipe: "Connection[Any, Any]") -> None:
    work = pipe.recv()
    threading.Thread(target=_exit_with_parent, args=(pipe,), daemon=True).start()
    try:
        for event in work():
            pipe.send(event)
        pipe.send(None)
    except InputError as error:
        pipe.send(error)
    except Exception:
        pipe.send(JobFailed(traceback.format_exc()))


def _exit_with_parent(pipe: "Connection[Any, Any]") -> None:
    pipe.poll(None)
    os._exit(0)
