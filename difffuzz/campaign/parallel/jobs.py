"""Runs generators in processes of their own, and gathers what they yield."""

import contextlib
import ctypes
import gc
import itertools
import multiprocessing
import os
import platform
import signal
import threading
import traceback
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from multiprocessing import resource_tracker
from multiprocessing.connection import Connection, wait
from typing import Any, TypeVar

import psutil

from difffuzz.backends.worker import COLLECT_AFTER, collector_paused
from difffuzz.errors import InputError

GRACE = 1.0  # After the budget, the time that a job has to confirm the finding in hand.
TICK = 0.2  # Seconds between looks at whether to stop.
MOST_JOBS = 4096  # A run's seed is multiplied by this, so that no two jobs of any two runs have the same seed.
SIGNALS = (signal.SIGINT, signal.SIGTERM)
MALLOPT = {"MALLOC_TRIM_THRESHOLD_": -1, "MALLOC_MMAP_THRESHOLD_": -3}  # glibc's number for each of its variables.


class JobFailed(Exception):
    """difffuzz itself went wrong."""


News = TypeVar("News")
_to_the_parent: list["Connection[Any, Any]"] = []  # In a job, its pipe.


def send_ahead(event: object) -> bool:
    """Send an event from a job that may be ended before it next yields. Say whether this process is a job."""
    for pipe in _to_the_parent:
        pipe.send(event)
    return bool(_to_the_parent)


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def gather(work: deque[Callable[[], Iterator[News]]], stopped: Callable[[], bool]) -> Iterator[News]:
    """Run each piece of work in a process, and yield what they yield as it comes, until all end or `stopped()`.

    The caller may add more work meanwhile. Closing the pipes ends the jobs, and with them their workers, so nothing
    outlives this process.
    """
    with contextlib.ExitStack() as stack:
        pipes: list[Any] = []
        while (work or pipes) and not stopped():
            for _ in work:
                pipes.append(_start_a_job(stack, pipes))
            for pipe in pipes[len(pipes) - len(work) :]:
                with contextlib.suppress(OSError):  # Receiving will say that it is gone.
                    pipe.send(work.popleft())
            for pipe in wait(pipes, TICK):
                if (event := _receive(pipe)) is None:
                    pipes.remove(pipe)
                else:
                    yield event


def _start_a_job(stack: contextlib.ExitStack, other_pipes: Sequence[Any]) -> Any:
    """Start a process that waits for its work, and return the pipe to it. The stack ends it."""
    ours, theirs = multiprocessing.Pipe()
    process: multiprocessing.process.BaseProcess
    if platform.libc_ver()[0] == "glibc" and psutil.Process().num_threads() == 1:  # A fork need not import us again.
        inherited = [ours, *other_pipes]
        process = multiprocessing.get_context("fork").Process(target=_forked_job, args=(theirs, inherited), daemon=True)
    else:
        process = multiprocessing.get_context("spawn").Process(target=_job, args=(theirs,), daemon=True)
        resource_tracker.ensure_running()  # Starting it would unblock the signals.
    # A signal to the whole group is for this process, which ends the jobs itself. They inherit the mask.
    signal.pthread_sigmask(signal.SIG_BLOCK, SIGNALS)
    process.start()
    signal.pthread_sigmask(signal.SIG_UNBLOCK, SIGNALS)
    theirs.close()
    stack.callback(process.join)
    stack.callback(process.kill)
    return stack.enter_context(ours)


def _receive(pipe: Any) -> Any:
    """Return a job's next event, or None at its end. An exception that it sends is raised here."""
    try:
        message = pipe.recv()
    except (EOFError, OSError):
        raise JobFailed("a job was killed") from None
    if isinstance(message, Exception):
        raise message
    return message


def _forked_job(pipe: "Connection[Any, Any]", inherited: Sequence[Any]) -> None:
    """Make a fork like a new process, and run it as a job."""
    for each in inherited:  # While they are open, no job can tell that the parent has gone.
        each.close()
    for name in MALLOPT.keys() & os.environ:  # glibc reads them only as a program starts.
        ctypes.CDLL(None).mallopt(MALLOPT[name], int(os.environ[name], 0))
    _job(pipe)


def _job(pipe: "Connection[Any, Any]") -> None:
    """The main function of a job: receive the work, and send back what it yields."""
    work = pipe.recv()
    _to_the_parent.append(pipe)
    gc.set_threshold(COLLECT_AFTER)
    threading.Thread(target=_exit_with_parent, args=(pipe,), daemon=True).start()
    try:
        with collector_paused():  # Until its first event a job imports, and sets up what it keeps.
            events = work()
            first = list(itertools.islice(events, 1))
        for event in itertools.chain(first, events):
            pipe.send(event)
        pipe.send(None)
    except InputError as error:
        pipe.send(error)
    except Exception:
        pipe.send(JobFailed(traceback.format_exc()))


def _exit_with_parent(pipe: "Connection[Any, Any]") -> None:
    pipe.poll(None)  # The parent sends nothing more, so this returns only once it has gone.
    os._exit(0)
