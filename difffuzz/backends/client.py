"""The client's side of a worker: start it, ask it, and tell a crash or a hang from a slow machine."""

from __future__ import annotations

import contextlib
import os
import select
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from difffuzz.backends import wire
from difffuzz.backends.adapter import Traits
from difffuzz.backends.listing import Listing
from difffuzz.backends.spec import Spec
from difffuzz.backends.worker import PRELOAD, TRANSFORMS
from difffuzz.case.model import Case, Data, Outcome
from difffuzz.case.operator import Catalogue
from difffuzz.errors import InputError
from difffuzz.subject import subject_named, subject_of

PATIENCE = 2.0  # Seconds of its own time that a worker may take over a case, before anything is compiled.
PATIENCE_FOR_A_ROW = 0.01  # Of the calls that come before it.
PATIENCE_TO_CONFIRM = 3 * PATIENCE  # So that what is merely slow is not shrunk as a hang.
HANG_SECONDS = 10  # A hang is reported only after as long as its script waits. A loop of 2**31 steps may end in half.
START_PATIENCE = 120.0
TICK = 0.05
MOST_SLOWDOWN = 10  # Past this the wall clock counts after all, as macOS shows a deadlocked process as running.
MOST_GROWTH = 500 * 2**20  # JAX never frees what it compiles.

# Loads this package from its folder, so that the interpreter needs no difffuzz and sees none of our site-packages.
BOOTSTRAP = """
import importlib.util, sys
sys.path[:] = filter(None, sys.path)
init, descriptor, source, subject, *options = sys.argv[1:]
found = importlib.util.spec_from_file_location("difffuzz", init)
sys.modules["difffuzz"] = importlib.util.module_from_spec(found)
found.loader.exec_module(sys.modules["difffuzz"])
from difffuzz.backends.worker import Spec, supervise
names = tuple(tuple(each.split("=", 1)) for each in options if "=" in each)
options = tuple(each for each in options if "=" not in each)
supervise(int(descriptor), Spec(source, options, None, subject, names))
"""
# It holds machine code, so it must not lie in a corpus, which may arrive in a pull request.
COMPILED = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "difffuzz", "jax")
MOST_COMPILED = 50_000
DEFAULT_ENVIRONMENT = {
    **dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "PJRT_NPROC"), "1"),
    "TORCHINDUCTOR_COMPILE_THREADS": "1",
    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
    "JAX_COMPILATION_CACHE_DIR": str(COMPILED),
    "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
}


def trim_the_compile_cache() -> None:
    with contextlib.suppress(OSError):
        if len(os.listdir(COMPILED)) > MOST_COMPILED:
            shutil.rmtree(COMPILED)


class Unavailable(InputError):
    """A backend cannot start, or its adapter is at fault."""


class Lost(Exception):
    """The worker gave no answer. The arguments are an outcome's status and message."""


class Backend:
    """Starting one returns at once, so that several can import their frameworks side by side."""

    def __init__(self, spec: Spec, catalogue: Catalogue) -> None:
        self.spec = spec
        self.catalogue = catalogue
        self._log = tempfile.TemporaryFile("a+", errors="replace")  # noqa: SIM115
        self._control, theirs = socket.socketpair()
        self._connection: Connection[Any, Any] | None = None
        self._preload = False  # For an adapter from outside, safe only where the import starts no thread.
        self._transforms = False  # Whether workers start with what those need.
        self._requests = self._memory_at_start = 0
        self.calls = 0  # Those that the present worker has been given.
        package = str(Path(__file__).parents[1] / "__init__.py")
        words = spec.source, spec.subject, *spec.options, *map("=".join, spec.names)
        with theirs:
            self._supervisor = subprocess.Popen(
                [spec.python or sys.executable, "-c", BOOTSTRAP, package, str(theirs.fileno()), *words],
                env={**DEFAULT_ENVIRONMENT, **os.environ, **spec.environment},
                stdin=subprocess.DEVNULL,
                stdout=self._log,
                stderr=self._log,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )

    @cached_property
    def traits(self) -> Traits:
        traits: Traits = self.ask_or_fail("traits")
        self._preload = self._preload or traits.forks
        return subject_named(traits.subject).connected(self, traits)

    @cached_property
    def name(self) -> str:
        """The same on every machine: no path is in it."""
        return ":".join((self.traits.name, *self.spec.options))

    @cached_property
    def label(self) -> str:
        """Tells the backends of one run apart."""
        return self.name + (f"@{self.spec.python}" if self.spec.python else "")

    def run(self, case: Case, patience: float | None = None, stage: str = "") -> list[Outcome]:
        """A crash or a hang is the outcome of every row, since the worker cannot say which it was on.

        A `patience` that is given is for the computation alone: the case is compiled first, on harmless values.
        A `stage` is one of the traits', after which the compiler stops.
        """
        self._prepare_for([case])
        if patience is None:
            patience = PATIENCE + 100 * self.traits.compile_seconds * (1 + len(case.earlier))
            patience += PATIENCE_FOR_A_ROW * sum(each.rows for each in case.earlier)
            if subject_of(case).costly:
                patience += PATIENCE * min(case.rows, 4)
        elif self.traits.compile_seconds:
            harmless = tuple(Data(dtype, np.ones_like(values)) for dtype, values in case.buffers)
            compiling = max(patience, PATIENCE) * (1 + 50 * self.traits.compile_seconds)
            with contextlib.suppress(Lost):
                self.ask(("run", replace(case, buffers=harmless)), compiling)
            patience = compiling if self._connection is None or any(v.scalar for v in case.views) else patience
        try:
            self.calls += case.rows
            outcomes: list[Outcome] = self.ask(("run_to", stage, case) if stage else ("run", case), patience)
        except Lost as lost:
            return [Outcome(tuple(range(case.rows)), *lost.args)]
        self._tidy(outcomes, every=16)
        return outcomes

    def run_together(self, cases: Sequence[Case]) -> list[list[Outcome]]:
        """In one message, or one compiled graph. If a graph fails, halve it until the case to blame stands alone."""
        if len(cases) < 2 or (self.traits.compile_seconds and not self.traits.specializes):
            return [self.run(case) for case in cases]
        if not self.traits.specializes:
            return self._run_each(cases)
        with contextlib.suppress(Lost):
            outcomes: list[list[Outcome]] | None = self.ask(("run_together", cases), 200 * self.traits.compile_seconds)
            if outcomes is not None:
                self._tidy([outcome for each in outcomes for outcome in each], every=1)
                return outcomes
        return self.run_together(cases[: len(cases) // 2]) + self.run_together(cases[len(cases) // 2 :])

    def _prepare_for(self, cases: Sequence[Case]) -> None:
        """Most runs of one call, and the start of any run, can do without seconds of imports."""
        if self.traits.imports_lazily and not self._transforms and any(case.needs_transforms for case in cases):
            self._transforms = True
            self.refresh()

    def _run_each(self, cases: Sequence[Case]) -> list[list[Outcome]]:
        self._prepare_for(cases)
        try:
            self.calls += sum(case.rows for case in cases)
            outcomes: list[list[Outcome]] = self.ask(("run_each", cases), PATIENCE)
        except Lost as lost:
            outcomes = [self.run(case) for case in cases]
            if lost.args[0] == "crash" and not any(each[0].status == "crash" for each in outcomes):
                outcomes[-1] = [Outcome(tuple(range(cases[-1].rows)), *lost.args)]  # It was seen, so it is a suspect.
            return outcomes
        self._tidy(outcomes[-1], every=4)
        return outcomes + self.run_together(cases[len(outcomes) :])

    def _tidy(self, outcomes: list[Outcome], every: int) -> None:
        self._requests += 1
        if any(each.spoils_the_process for each in outcomes) or (self._requests % every == 0 and self._is_bloated()):
            self.refresh()

    def listing(self, case: Case, result_dtype: str) -> Listing:
        listing: Listing = self.ask_or_fail("listing", case, result_dtype)
        return listing

    def refresh(self) -> int:
        """End the worker, so that the next request goes to a fresh one. Gives its exit code."""
        if self._connection is None:
            return 0
        status = b""
        with contextlib.suppress(OSError):
            self._control.send(b"!")
            status = self._control.recv(2)
        self._connection.close()
        self._connection, self.calls = None, 0
        return int.from_bytes(status, signed=True) if status else self._supervisor.wait()

    def close(self) -> None:
        self._control.close()
        if self._connection is None:  # It may be in the middle of an import, and has no child to look after.
            self._supervisor.kill()
        else:
            self._connection.close()
        self._supervisor.wait()
        self._log.close()

    def _is_bloated(self) -> bool:
        with contextlib.suppress(psutil.Error):
            return self._worker.memory_info().rss > self._memory_at_start + MOST_GROWTH
        return False

    def ask_or_fail(self, *request: Any) -> Any:
        """Like `ask`, for a request that only a broken backend would not answer."""
        try:
            return self.ask(request, START_PATIENCE)
        except Lost as lost:
            raise Unavailable(f"backend {self.spec}: its worker gave out while starting, {lost.args[1]}") from None

    def ask(self, request: tuple[Any, ...], patience: float) -> Any:
        """Send the worker a request's name and arguments, and return its answer. Raises `Lost` if it gives none."""
        try:
            connection = self._connection or self._fork()
            with contextlib.suppress(BrokenPipeError):  # It may have left its reason behind.
                wire.send(connection, request)
            self._wait(connection, patience)
            answer = connection.recv()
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
                self._memory_at_start = max(self._memory_at_start, self._worker.memory_info().rss)
        return answer

    def _fork(self) -> Connection[Any, Any]:
        self._log.seek(0)  # Workers share this position.
        self._log.truncate()
        ours, theirs = socket.socketpair()
        for end in ours, theirs:  # A batch that fits goes over without the two processes taking turns.
            end.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 2**22)
        self._connection = connection = Connection(ours.detach())
        with theirs:
            socket.send_fds(
                self._control, [bytes([PRELOAD * self._preload | TRANSFORMS * self._transforms])], [theirs.fileno()]
            )
        self._worker = psutil.Process(connection.recv())
        self.ask_or_fail("loaded")
        with contextlib.suppress(psutil.Error):
            self._preload = self._preload or self._worker.num_threads() == 1
        if "traits" in vars(self):  # Wait for the device here, so that its start is not taken for a hang.
            self.ask_or_fail("start")
        return connection

    def _wait(self, connection: Connection[Any, Any], patience: float) -> None:
        """Only the worker's own time counts: what it computes or sleeps, not what it waits for a core or a disk."""
        poll = select.poll()
        poll.register(connection, select.POLLIN)
        spent, computed = 0.0, None
        while not poll.poll(TICK * 1000):
            with contextlib.suppress(psutil.Error):
                before, computed = computed, sum(self._worker.cpu_times()[:2])
                asleep = self._worker.status() == psutil.STATUS_SLEEPING
                waited = TICK if asleep else TICK / MOST_SLOWDOWN
                spent += max(waited, computed - (computed if before is None else before))
            if spent > patience:
                self.refresh()
                raise Lost("hang", f"no answer in {patience:g} s")

    def _death(self) -> Lost:
        code = self.refresh()
        self._log.seek(0)
        said = [line for line in self._log.read().splitlines() if line[:1].strip("* \t")]  # Not a stack trace's frames.
        last_words = "".join(said[-1:])[:300]
        if code == -signal.SIGKILL or "bad_alloc" in last_words:
            return Lost("skipped", "the worker was killed, as for lack of memory")
        how = f"killed by {signal.Signals(-code).name}" if code < 0 else f"exited with status {code}"
        return Lost("crash", f"{how}: {last_words}" if last_words else how)
