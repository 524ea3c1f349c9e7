"""A pair's half of a worker: it runs the kernel as it is, and the reference with a measured noise."""

from __future__ import annotations

import functools
from types import ModuleType

from difffuzz.backends.spec import Spec
from difffuzz.backends.worker import Requests, Worker
from difffuzz.subjects.pair.worker import definitions
from difffuzz.subjects.pair.worker.discovery import discover, try_kernel
from difffuzz.subjects.pair.worker.runner import PairRunner


class PairWorker(Worker):
    def __init__(self, spec: Spec, file: ModuleType | None) -> None:
        self._file, self._names = file or definitions.imported(spec.source), dict(spec.names)

    @staticmethod
    def claims(file: ModuleType) -> bool:
        return not hasattr(file, "adapter") and any(hasattr(file, each) for each in definitions.SIGNS)

    def requests(self) -> Requests:
        runner = PairRunner(definitions.read(self._file, self._names))
        return {
            "traits": functools.partial(discover, runner),
            "start": lambda: None,  # Making the example has started its device.
            "try_kernel": functools.partial(try_kernel, runner),
            "run": runner.run,
            "measure": runner.measure,
        }


WORKER = PairWorker
