"""The process in which a backend runs.

A supervisor imports the framework once, and forks a fresh child whenever the client hands it a socket. A crash then
costs milliseconds, not another import. The supervisor never computes, since JAX and CUDA hang in a fork once they
have started, and it takes the child with it when the client goes away.
"""

from __future__ import annotations

import contextlib
import functools
import gc
import importlib
import os
import resource
import signal
import socket
import sys
import time
import traceback
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from multiprocessing.connection import Connection
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from difffuzz.backends import progress, wire
from difffuzz.backends.loader import ignore_stale_bytecode, import_leading_frameworks, run_file
from difffuzz.backends.spec import Spec
from difffuzz.errors import InputError, Mistake
from difffuzz.subject import SUBJECTS

# The bits of the byte that comes with a socket: import before forking, and import what transforms need too.
PRELOAD, TRANSFORMS = 1, 2
UNLOCKING = 5  # Seconds that an interrupted build gets to clean up.
COLLECT_AFTER = 20_000  # New objects. At Python's 700, the garbage collector takes half of an import of torch.
MOST_ALLOCATED = 2**31  # Bytes, in a worker that limits its memory.

Requests = Mapping[str, Callable[..., Any]]  # By name. Every worker answers "traits", "start" and "run".


class Worker(ABC):
    """A subject's half of the worker process. Making one may import, but must not compute."""

    @abstractmethod
    def __init__(self, spec: Spec, file: ModuleType | None) -> None:
        """`file` is the user's, if it had to be imported to see whose it is."""

    @staticmethod
    def claims(file: ModuleType) -> bool:
        """Say whether a user's file is this subject's. One that none claims is taken for an adapter."""
        return False

    def preload(self, transforms: bool, before_fork: bool) -> None:  # noqa: B027
        """Import what is too slow to import in each fresh process."""

    @abstractmethod
    def requests(self) -> Requests:
        """Get ready to run cases, in the forked process. One that forks again answers "loaded" with the new ids."""


def _worker_class(subject: str) -> type[Worker]:
    found: type[Worker] = importlib.import_module(f"difffuzz.subjects.{subject}.worker").WORKER
    return found


def _load(spec: Spec) -> Worker:
    if isinstance(worker := _first_load(spec), Exception):
        raise worker
    return worker


@functools.cache
def _first_load(spec: Spec) -> Worker | Exception:
    """Keep an error too. A second import may seem to work, on what the failed one left behind."""
    try:
        return _new_worker(spec)
    except Exception as error:
        return error


def _new_worker(spec: Spec) -> Worker:
    if spec.subject:
        return _worker_class(spec.subject)(spec, None)
    file = run_file(spec.source) if os.path.isabs(spec.source) else None
    claiming = (name for name in SUBJECTS if file and _worker_class(name).claims(file))
    return _worker_class(next(claiming, SUBJECTS[0]))(spec, file)


def supervise(descriptor: int, spec: Spec) -> None:
    """Fork a worker for each socket that the client sends, and tell the client how it ended."""
    control = socket.socket(fileno=descriptor)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    warnings.simplefilter("ignore")
    np.seterr(all="ignore")
    gc.set_threshold(COLLECT_AFTER)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    ignore_stale_bytecode()
    with collector_paused():
        _preload(spec, PRELOAD if spec.built_in else 0)
        if os.path.isabs(spec.source) and sys.platform == "linux":
            with contextlib.suppress(Exception):
                import_leading_frameworks(spec.source)
    while (message := socket.recv_fds(control, 1, 1))[1]:
        (order,), descriptors = message[:2]
        _preload(spec, order)
        child = os.fork()
        if not child:
            os.setpgid(0, 0)
            control.close()
            os.set_inheritable(descriptors[0], False)
            _serve(Connection(descriptors[0]), spec, order)
        os.close(descriptors[0])
        with contextlib.suppress(OSError):
            control.recv(1)  # The client has finished with this child, or is gone.
        _interrupt_a_build(child)
        for kill in (os.kill, os.killpg):
            with contextlib.suppress(OSError):
                kill(child, signal.SIGKILL)
        with contextlib.suppress(OSError):
            control.send(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]).to_bytes(2, "big", signed=True))
    os._exit(0)


def _interrupt_a_build(child: int) -> None:
    """Let a worker give up the lock on a torch extension. Any later build would wait for ever on one that is left."""

    def holds_a_lock() -> bool:
        return any(os.path.basename(os.path.realpath(each)) == "lock" for each in Path(f"/proc/{child}/fd").iterdir())

    with contextlib.suppress(OSError):
        if holds_a_lock():
            os.killpg(child, signal.SIGINT)
            end = time.monotonic() + UNLOCKING
            while time.monotonic() < end and any(Path(f"/proc/{child}/fd").iterdir()):  # Until it has ended.
                time.sleep(0.05)


def _preload(spec: Spec, order: int) -> None:
    if order & PRELOAD and sys.platform == "linux":
        with contextlib.suppress(Exception):  # The child meets the same error, and reports it.
            worker = _load(spec)
            with collector_paused():
                worker.preload(bool(order & TRANSFORMS), before_fork=True)


@contextlib.contextmanager
def collector_paused() -> Iterator[None]:
    """Make objects that last, as imports do, and keep the garbage collector from searching them, now and later.

    In a fork such a search would also copy every page that holds one.
    """
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def _serve(connection: Connection[Any, Any], spec: Spec, order: int) -> None:
    """Answer requests until the client leaves. An exception is sent as the last answer."""
    try:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        answering = progress.Answering(functools.partial(wire.send, connection))
        wire.send(connection, os.getpid())
        _load(spec).preload(bool(order & TRANSFORMS), before_fork=False)
        requests: Requests = {"loaded": list, **_load(spec).requests()}
        while True:
            name, *arguments = connection.recv()
            answering.before(name)
            wire.send(connection, requests[name](*arguments))
    except Mistake as error:
        wire.send(connection, InputError(str(error)))
    except BaseException as error:
        with contextlib.suppress(OSError):
            wire.send(connection, RuntimeError(_blame(error, spec)))
    os._exit(0)


def _blame(error: BaseException, spec: Spec) -> str:
    """Describe an error, with the line of the user's adapter that led to it."""
    lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == spec.source]
    return f"{type(error).__name__}: {error}" + (f" (line {lines[-1]} of the adapter)" if lines else "")


def limit_memory() -> None:
    """Make an allocation fail at once if it would take this process far past its size. CUDA could not start then."""
    with contextlib.suppress(OSError, ValueError):  # It is not Linux, or the limit is lower already.
        size = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (size + MOST_ALLOCATED, resource.getrlimit(resource.RLIMIT_AS)[1]))
