"""OpInfo's half of a worker. Importing OpInfo changes torch, so it never shares a process with the catalogue."""

from __future__ import annotations

import importlib
from types import ModuleType

from difffuzz.backends.loader import load_adapter
from difffuzz.backends.spec import Spec
from difffuzz.backends.worker import Requests, Worker, limit_memory

RUNNER = "difffuzz.subjects.opinfo.worker.runner"  # It takes seconds to import.


class OpInfoWorker(Worker):
    def __init__(self, spec: Spec, file: ModuleType | None) -> None:
        self._spec, self._adapter = spec, load_adapter(spec)

    def preload(self, transforms: bool, before_fork: bool) -> None:
        if not (self._spec.on_gpu and before_fork):  # OpInfo asks for the GPUs, after which a fork cannot use them.
            importlib.import_module(RUNNER)

    def requests(self) -> Requests:
        if not self._spec.on_gpu:  # An entry's arguments may ask for a result of any size.
            limit_memory()
        return dict(importlib.import_module(RUNNER).OpInfoRunner(self._adapter, self._spec.options).requests)


WORKER = OpInfoWorker
