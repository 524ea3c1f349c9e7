"""The catalogue's half of a worker: it runs cases through an adapter."""

from __future__ import annotations

import functools
import importlib
from types import ModuleType

from difffuzz.backends.adapter import traits_of
from difffuzz.backends.listing import listing
from difffuzz.backends.loader import load_adapter
from difffuzz.backends.rearranger import Rearranger
from difffuzz.backends.runner import Runner
from difffuzz.backends.spec import Spec
from difffuzz.backends.worker import Requests, Worker


class AdapterWorker(Worker):
    def __init__(self, spec: Spec, file: ModuleType | None) -> None:
        self._adapter = load_adapter(spec, file)

    def preload(self, transforms: bool, before_fork: bool) -> None:
        if transforms:
            for name in self._adapter.lazy_imports:
                importlib.import_module(name)

    def requests(self) -> Requests:
        runner, traits = Runner(self._adapter), functools.partial(traits_of, self._adapter)
        return {
            "traits": traits,
            "start": traits,
            "run": runner.run,
            "run_to": runner.run_to,
            "run_rearranged": Rearranger(runner).run,
            "run_together": runner.run_together,
            "listing": functools.partial(listing, self._adapter),
        }


WORKER = AdapterWorker
