"""Keeps the reference in a process in which the kernel never runs, so that no setting or constant leaks into it.

That process is a fork of the worker, made after the user's file is imported. Both then have the same constants, even
random ones. Where there can be no such fork, the client starts a second worker: see `subjects/pair/reference.py`.
"""

from __future__ import annotations

import contextlib
import functools
import os
from collections.abc import Callable
from multiprocessing import Pipe
from typing import NoReturn

from difffuzz.backends import wire
from difffuzz.case.measured import Measured, Spoilt
from difffuzz.case.model import Case

Measure = Callable[[Case, int], "list[Measured] | str | Spoilt"]


def can_fork() -> bool:
    """Say whether this process is known to have one thread. JAX and CUDA hang in a fork once they have started more."""
    with contextlib.suppress(OSError):
        return len(os.listdir("/proc/self/task")) == 1
    return False


class ReferenceFork:
    """A copy of this process as it is, which measures the reference. It is killed with the worker's process group."""

    def __init__(self, measuring: Callable[[], Measure]) -> None:
        ours, theirs = Pipe()
        self.pid = os.fork()
        self._connection, unused = (ours, theirs) if self.pid else (theirs, ours)
        unused.close()
        if not self.pid:
            self._serve(functools.cache(measuring))

    def _serve(self, measuring: Callable[[], Measure]) -> NoReturn:
        try:
            while True:
                case, samples = self._connection.recv()
                wire.send(self._connection, measuring()(case, samples))
        finally:
            os._exit(1)

    def measure(self, case: Case, samples: int) -> list[Measured] | str | Spoilt:
        """Measure as `Measurer` does. If the fork dies, so does the worker, as only a fresh one can make another."""
        try:
            wire.send(self._connection, (case, samples))
            measured: list[Measured] | str | Spoilt = self._connection.recv()
        except (EOFError, OSError):
            os._exit(1)
        return measured
