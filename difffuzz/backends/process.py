"""A worker process as its client sees it: start it, ask it, and tell a crash or a hang from a slow machine."""

import contextlib
import os
import select
import shutil
import signal
import socket
import subprocess
import sys
import time
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import psutil

from difffuzz.backends import wire
from difffuzz.backends.adapters.shared import NO_TF32_IN_JAX
from difffuzz.backends.output import OutputTail
from difffuzz.backends.progress import ASKING, Busy
from difffuzz.backends.spec import Spec
from difffuzz.backends.worker import PRELOAD, TRANSFORMS
from difffuzz.errors import InputError

START_PATIENCE = 120.0  # Seconds.
TICK = 0.05  # Seconds between two looks at a worker that has not answered.
MOST_SLOWDOWN = 10  # Past this the wall clock counts after all, as macOS shows a deadlocked process as running.
MOST_GROWTH = 500 * 2**20  # Of a worker's memory, in bytes. JAX never frees what it compiles.
MOST_GROWTH_ON_A_DEVICE = 2 * 2**30  # CUDA's libraries load their kernels as they are first called.
MOST_BUSY = 1800  # Seconds for which a worker may build or interpret a kernel.
SHORTEST_BUILD = 0.5  # Seconds that a worker sleeps before we look for a compiler that it waits for.
KILLED = "the worker was killed, as for lack of memory"

# Loads this package from its folder, so that the interpreter needs no difffuzz and sees none of our site-packages.
BOOTSTRAP = """
import importlib.util, os, sys
last = [os.path.abspath(each) for each in os.environ.pop("DIFFFUZZ_LAST", "").split(os.pathsep) if each]
sys.path[:] = sorted(filter(None, sys.path), key=last.__contains__)
init, descriptor, source, subject, *options = sys.argv[1:]
found = importlib.util.spec_from_file_location("difffuzz", init)
sys.modules["difffuzz"] = importlib.util.module_from_spec(found)
found.loader.exec_module(sys.modules["difffuzz"])
from difffuzz.backends.worker import Spec, supervise
names = tuple(tuple(each.split("=", 1)) for each in options if "=" in each)
options = tuple(each for each in options if "=" not in each)
supervise(int(descriptor), Spec(source, options, None, subject, names))
"""
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "difffuzz")
COMPILED = CACHE / "jax"  # It holds machine code, so it must not lie in a corpus, which may arrive in a pull request.
MOST_COMPILED = 50_000  # Files.
DEFAULT_ENVIRONMENT = {
    **dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "PJRT_NPROC"), "1"),
    "OMP_WAIT_POLICY": "PASSIVE",  # After a call on several threads, they would spin on the cores of other jobs.
    "NUMPY_MADVISE_HUGEPAGE": "0",  # The unused room after an `out` array would cost a system call and 2 MB of zeros.
    "TORCHINDUCTOR_COMPILE_THREADS": "1",
    "PYTORCH_NVML_BASED_CUDA_CHECK": "1",  # Otherwise asking whether there is a GPU spoils a fork.
    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
    "JAX_COMPILATION_CACHE_DIR": str(COMPILED),
    "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
}


def _environment(spec: Spec) -> dict[str, str]:
    if not spec.built_in:
        return {**DEFAULT_ENVIRONMENT, **NO_TF32_IN_JAX, **os.environ}
    hidden = {} if spec.device else {"CUDA_VISIBLE_DEVICES": ""}  # Dynamo would start any GPU that it sees.
    return {**DEFAULT_ENVIRONMENT, **os.environ, **hidden, **spec.environment}


def is_building_an_extension() -> bool:
    return any(each.info["name"] == "ninja" for each in psutil.process_iter(["name"]))


def trim_the_compile_cache() -> None:
    """Delete JAX's cache if it has too many files."""
    with contextlib.suppress(OSError):
        if len(os.listdir(COMPILED)) > MOST_COMPILED:
            shutil.rmtree(COMPILED)


class Unavailable(InputError):
    """A backend cannot start, or its adapter is at fault."""


class Lost(Exception):
    """The worker gave no answer. The arguments are an outcome's status and message."""


class WorkerProcess:
    """A supervisor with its current worker. Making one returns at once, so that several can import side by side."""

    def __init__(self, spec: Spec) -> None:
        self.spec = spec
        self._connection: Connection[Any, Any] | None = None
        self._preload = False  # For an adapter from outside, safe only where the import starts no thread.
        self._transforms = False  # Whether workers start with the imports that transforms need, and a warm compiler.
        self._has_started = False  # Whether an earlier worker has come up and said what it is.
        self._on_a_device = False
        self._may_preload = True  # Until a file's import has started a device, which its forks then cannot use.
        self._memory_at_start = 0
        self.building = 0.0  # The seconds that its workers have been seen to build kernels.
        self._forks: list[int] = []  # The ids of processes that compute for the present worker.
        self.calls = 0  # Those that all its workers have been given.
        self.calls_of_past_workers = 0
        self._launch()

    def _launch(self) -> None:
        self._log, spec = OutputTail(), self.spec
        self._control, theirs = socket.socketpair()
        package = str(Path(__file__).parents[1] / "__init__.py")
        words = spec.source, spec.subject, *spec.options, *map("=".join, spec.names)
        # A Python that is named has its own packages first. Our PYTHONPATH might give two builds the same code.
        last = {"DIFFFUZZ_LAST": os.environ.get("PYTHONPATH", "")} if spec.python else {}
        with theirs, open(self._log.writer, "wb") as output:
            self._supervisor = subprocess.Popen(
                [spec.python or sys.executable, "-c", BOOTSTRAP, package, str(theirs.fileno()), *words],
                env=_environment(spec) | last,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )

    def refresh(self) -> int:
        """End the worker, so that the next request goes to a fresh one. Return its exit code."""
        if self._connection is None:
            return 0
        status = b""
        with contextlib.suppress(OSError):
            self._control.send(b"!")
            status = self._control.recv(2)
        self._connection.close()
        self._connection, self.calls_of_past_workers = None, self.calls
        return int.from_bytes(status, signed=True) if status else self._supervisor.wait()

    def close(self) -> None:
        self._control.close()
        if self._connection is None:  # It may be in the middle of an import, and has no child to look after.
            self._supervisor.kill()
        else:
            self._connection.close()
        self._supervisor.wait()

    def _is_bloated(self) -> bool:
        with contextlib.suppress(psutil.Error):
            return self._memory() > self._memory_at_start + (
                MOST_GROWTH_ON_A_DEVICE if self._on_a_device else MOST_GROWTH
            )
        return False

    def _memory(self) -> int:
        """Return the bytes that the worker holds, or the largest of its forks."""
        return max(int(each.memory_info().rss) for each in (self._worker, *map(psutil.Process, self._forks)))

    def ask_or_fail(self, *request: Any) -> Any:
        """Send a request that only a broken backend would not answer, and return the answer."""
        try:
            return self.ask(request, START_PATIENCE)
        except Lost as lost:
            raise Unavailable(f"backend {self.spec}: its worker gave out while starting, {lost.args[1]}") from None

    def ask(self, request: tuple[Any, ...], patience: float) -> Any:
        """Send the worker a request's name and arguments, and return its answer. Raises `Lost` if it gives none."""
        try:
            connection = self._connection or self._fresh_worker()
            with contextlib.suppress(BrokenPipeError):  # It may have left its reason behind.
                wire.send(connection, request)
            answer = self._answer(connection, patience)
        except (EOFError, OSError):
            raise self._death() from None
        if isinstance(answer, InputError):
            self.refresh()
            raise answer
        if isinstance(answer, RuntimeError):
            self.refresh()
            raise Unavailable(f"backend {self.spec}: {answer}")
        if request[0] in ("traits", "start"):
            with contextlib.suppress(psutil.Error):
                self._memory_at_start = max(self._memory_at_start, self._memory())
        return answer

    def _fresh_worker(self) -> "Connection[Any, Any]":
        was_preloaded = self._preload and self._on_a_device and not self.spec.built_in
        try:
            return self._fork()
        except InputError:
            if not was_preloaded:
                raise
        self.close()
        self._preload = self._may_preload = False
        self._launch()
        return self._fork()

    def _fork(self) -> "Connection[Any, Any]":
        self._log.take()  # What an earlier worker printed.
        ours, theirs = socket.socketpair()
        for end in ours, theirs:  # A batch that fits goes over without the two processes taking turns.
            end.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 2**22)
        self._connection = connection = Connection(ours.detach())
        order = (PRELOAD if self._preload else 0) | (TRANSFORMS if self._transforms else 0)
        with theirs:
            socket.send_fds(self._control, [bytes([order])], [theirs.fileno()])
        self._worker = psutil.Process(connection.recv())
        self._forks = self.ask_or_fail("loaded")
        with contextlib.suppress(psutil.Error):
            self._preload = self._preload or (self._worker.num_threads() == 1 and self._may_preload)
        if self._has_started:  # Wait for the device here, so that its start is not taken for a hang.
            self.ask_or_fail("start")
        return connection

    def _answer(self, connection: "Connection[Any, Any]", patience: float) -> Any:
        """Wait for an answer. The time starts again whenever the worker says that it is busy."""
        start = last = time.monotonic()
        while True:
            self._wait(connection, patience, may_be_busy=not self.spec.built_in and last - start < MOST_BUSY)
            if not isinstance(answer := connection.recv(), Busy):
                return answer
            now = time.monotonic()
            if answer is Busy.BUILDING:
                self.building += now - last
            last = now

    def _wait(self, connection: "Connection[Any, Any]", patience: float, may_be_busy: bool) -> None:
        """Wait for a message. Only time that the worker computes or sleeps counts, not a wait for a core or a disk."""
        poll = select.poll()
        poll.register(connection, select.POLLIN)
        spent, computed = 0.0, None
        while not poll.poll(TICK * 1000):
            with contextlib.suppress(psutil.Error):
                before, computed = computed, sum(self._worker.cpu_times()[:2])
                asleep = self._worker.status() == psutil.STATUS_SLEEPING
                waited = TICK if asleep else TICK / MOST_SLOWDOWN
                spent += max(waited, computed - (computed if before is None else before))
                # A signal would wake a kernel that is blocked for good. Looking for a build is too slow for every wait.
                if may_be_busy and (not asleep or (spent > SHORTEST_BUILD and self._waits_for_a_build())):
                    self._worker.send_signal(ASKING)
            if spent > patience:
                self.refresh()
                raise Lost("hang", f"no answer in {patience:g} s")

    def _waits_for_a_build(self) -> bool:
        """Say whether a compiler runs for the worker, or for another job that holds the lock on the same extension."""
        return any(each.pid not in self._forks for each in self._worker.children()) or is_building_an_extension()

    def _death(self) -> Lost:
        """Say how a worker ended, with the last line that it printed."""
        code = self.refresh()
        said = [line for line in self._log.take().splitlines() if line[:1].strip("* \t")]  # Not a stack trace's frames.
        last_words = said[-1][:300] if said else ""
        if code == -signal.SIGKILL or "bad_alloc" in last_words:
            return Lost("skipped", KILLED)
        how = f"killed by {signal.Signals(-code).name}" if code < 0 else f"exited with status {code}"
        return Lost("crash", f"{how}: {last_words}" if last_words else how)
