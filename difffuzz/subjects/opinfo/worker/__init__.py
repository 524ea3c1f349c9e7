"""OpInfo's half of a worker. Importing OpInfo changes torch, so it never shares a process with the catalogue."""

from __future__ import annotations

import importlib
from types import ModuleType

from difffuzz.backends.loader import load_adapter
from difffuzz.backends.spec import Spec
from difffuzz.backends.worker import Requests, Worker

RUNNER = "difffuzz.subjects.opinfo.worker.runner"  # It takes seconds to import.
ITS_SLOW_IMPORTS = ("torch._dynamo", "torch._decomp.decompositions_for_jvp", "scipy.stats")


class OpInfoWorker(Worker):
    def __init__(self, spec: Spec, file: ModuleType | None) -> None:
        self._is_built_in, self._adapter = spec.built_in, load_adapter(spec)

    def preload(self, transforms: bool, before_fork: bool) -> None:
        # OpInfo asks for the devices, after which a fork cannot use them. Built-in backends on the CPU see none.
        is_safe = not before_fork or (self._is_built_in and self._adapter.device == "cpu")
        for name in [RUNNER] if is_safe else ITS_SLOW_IMPORTS:
            importlib.import_module(name)

    def requests(self) -> Requests:
        return dict(importlib.import_module(RUNNER).OpInfoRunner(self._adapter).requests)


WORKER = OpInfoWorker
