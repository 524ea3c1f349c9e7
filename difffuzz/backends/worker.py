"""The process in which a backend runs.

A supervisor imports the framework once, and forks a fresh child whenever the client hands it a socket. A crash then
costs milliseconds, not another import. The supervisor never computes, since JAX and CUDA hang in a fork once they
have started, and it takes the child with it when the client goes away.
"""

from __future__ import annotations

import contextlib
import functools
import importlib
import os
import resource
import signal
import socket
import sys
import traceback
import warnings
from multiprocessing.connection import Connection
from types import ModuleType
from typing import Any

import numpy as np

from difffuzz.backends import wire
from difffuzz.backends.adapter import Adapter, traits_of
from difffuzz.backends.listing import listing
from difffuzz.backends.loader import load_adapter, run_file
from difffuzz.backends.runner import Runner
from difffuzz.backends.spec import Spec
from difffuzz.errors import InputError
from difffuzz.subjects.pair.worker import source
from difffuzz.subjects.pair.worker.runner import PairRunner
from difffuzz.subjects.pair.worker.survey import survey, try_kernel

# The bits of the byte that comes with a socket: import before forking, and import what transforms need too.
PRELOAD, TRANSFORMS = 1, 2
SUPERVISING = 4
TABLE = "difffuzz.subjects.opinfo.worker.runner"


@functools.cache
def _load(spec: Spec) -> Adapter | ModuleType:
    """An adapter, or the file of a pair."""
    if not os.path.isabs(spec.source):
        return load_adapter(spec)
    file = source.imported(spec.source) if spec.is_pair else run_file(spec.source)
    looks_like_one = not hasattr(file, "adapter") and any(hasattr(file, each) for each in source.SIGNS)
    return file if spec.is_pair or looks_like_one else load_adapter(spec, file)


def _ready(spec: Spec, order: int) -> Adapter | ModuleType:
    loaded = _load(spec)
    if spec.table and not (spec.on_gpu and order & SUPERVISING):  # The table asks for the GPUs, which spoils a fork.
        importlib.import_module(TABLE)
    for name in loaded.lazy_imports if isinstance(loaded, Adapter) and order & TRANSFORMS else ():
        importlib.import_module(name)
    return loaded


def supervise(descriptor: int, spec: Spec) -> None:
    control = socket.socket(fileno=descriptor)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    warnings.simplefilter("ignore")
    np.seterr(all="ignore")
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    _preload(spec, PRELOAD * spec.built_in)
    if os.path.isabs(spec.source) and sys.platform == "linux":
        with contextlib.suppress(Exception):
            source.import_leading_frameworks(spec.source)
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
        for kill in (os.kill, os.killpg):
            with contextlib.suppress(OSError):
                kill(child, signal.SIGKILL)
        with contextlib.suppress(OSError):
            control.send(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]).to_bytes(2, "big", signed=True))
    os._exit(0)


def _preload(spec: Spec, order: int) -> None:
    if order & PRELOAD and sys.platform == "linux":
        with contextlib.suppress(Exception):  # The child meets the same error, and reports it.
            _ready(spec, order | SUPERVISING)


def _serve(connection: Connection[Any, Any], spec: Spec, order: int) -> None:
    try:
        wire.send(connection, os.getpid())
        requests = {"loaded": lambda: None, **_requests(_ready(spec, order), spec)}
        while True:
            name, *arguments = connection.recv()
            wire.send(connection, requests[name](*arguments))
    except source.Mistake as error:
        wire.send(connection, InputError(str(error)))
    except BaseException as error:
        with contextlib.suppress(OSError):
            wire.send(connection, RuntimeError(_blame(error, spec)))
    os._exit(0)


def _requests(loaded: Adapter | ModuleType, spec: Spec) -> dict[str, Any]:
    if spec.table:
        return dict(importlib.import_module(TABLE).TableRunner(loaded, spec.options).requests)
    if isinstance(loaded, Adapter):
        runner = Runner(loaded)
        return {
            "traits": functools.partial(traits_of, loaded),
            "run": runner.run,
            "run_to": runner.run_to,
            "run_each": runner.run_each,
            "run_together": runner.run_together,
            "listing": functools.partial(listing, loaded),
        }
    pair = PairRunner(source.read(loaded, dict(spec.names)))
    return {
        "traits": functools.partial(survey, pair),
        "try_kernel": functools.partial(try_kernel, pair),
        "run": pair.run,
        "measure": pair.measure,
    }


def _blame(error: BaseException, spec: Spec) -> str:
    """The error, and the line of the user's adapter that led to it."""
    lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == spec.source]
    return f"{type(error).__name__}: {error}" + (f" (line {lines[-1]} of the adapter)" if lines else "")
