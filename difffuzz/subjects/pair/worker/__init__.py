"""A pair's half of a worker: it runs the kernel as it is, and the reference with a measured noise."""

from __future__ import annotations

import functools
from types import ModuleType

from difffuzz.backends.spec import Spec
from difffuzz.backends.worker import Requests, Worker
from difffuzz.subjects.pair.worker import definitions
from difffuzz.subjects.pair.worker.discovery import discover, small_answer, try_kernel
from difffuzz.subjects.pair.worker.isolation import ReferenceFork, can_fork
from difffuzz.subjects.pair.worker.runner import PairRunner


class PairWorker(Worker):
    def __init__(self, spec: Spec, file: ModuleType | None) -> None:
        self._file, self._names = file or definitions.imported(spec.source), dict(spec.names)

    @staticmethod
    def claims(file: ModuleType) -> bool:
        return not hasattr(file, "adapter") and any(hasattr(file, each) for each in definitions.SIGNS)

    def requests(self) -> Requests:
        fork = ReferenceFork(functools.partial(self._runner, with_kernel=False)) if self._wants_a_fork() else None
        runner = self._runner(with_kernel=True)
        return {
            "loaded": lambda: [fork.pid] if fork else [],
            "traits": functools.partial(discover, runner, isolated=bool(fork)),
            "small_answer": functools.partial(small_answer, runner),
            "start": lambda: None,  # Making the example has started its device.
            "try_kernel": functools.partial(try_kernel, runner),
            "run": runner.run,
            "measure": (fork or runner).measure,
        }

    def _runner(self, with_kernel: bool) -> PairRunner:
        return PairRunner(definitions.read(self._file, self._names, with_kernel))

    def _wants_a_fork(self) -> bool:
        """Say whether a fork would protect the reference. A kernel with its own file has been imported already."""
        names = self._names
        is_only_the_reference = "kernel" in names and names["kernel"] == names.get("reference")
        return can_fork() and not (is_only_the_reference or "problem" in names)


WORKER = PairWorker
