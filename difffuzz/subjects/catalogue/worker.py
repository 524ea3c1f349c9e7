"""The catalogue's half of a worker: it runs cases through an adapter."""

from __future__ import annotations

import functools
import importlib
from types import ModuleType

from difffuzz.backends.adapter import Traits, traits_of
from difffuzz.backends.listing import listing, setup
from difffuzz.backends.loader import libraries_in, libraries_named_in, load_adapter
from difffuzz.backends.rearranger import Rearranger
from difffuzz.backends.runner import Runner
from difffuzz.backends.spec import Spec
from difffuzz.backends.worker import Requests, Worker
from difffuzz.errors import Mistake, sentence

ADVICE = 'An adapter file can say how, as in `adapter = difffuzz.extend(BACKEND, unload="{array}.to_numpy()")`'


class AdapterWorker(Worker):
    def __init__(self, spec: Spec, file: ModuleType | None) -> None:
        self._adapter = load_adapter(spec, file)
        self._warm_up = self._adapter.warm_up if spec.built_in else None

    def preload(self, transforms: bool, before_fork: bool) -> None:
        if before_fork and transforms and (warm_up := self._warm_up):
            self._warm_up = None
            warm_up()
        if transforms:
            for name in self._adapter.lazy_imports:
                importlib.import_module(name)

    def requests(self) -> Requests:
        runner = Runner(self._adapter)
        return {
            "traits": functools.partial(self._traits, runner),
            "start": functools.partial(traits_of, self._adapter),
            "lacking": runner.lacking,
            "setup": functools.partial(setup, self._adapter),
            "run": runner.run,
            "run_rearranged": Rearranger(runner).run,
            "run_together": runner.run_together,
            "listing": functools.partial(listing, self._adapter),
        }

    def _traits(self, runner: Runner) -> Traits:
        """Describe the adapter. Of a device or an array API module, nobody has said which dtypes it can hold."""
        libraries, named = libraries_in(runner.scope), libraries_named_in(runner.scope["__file__"])
        traits = traits_of(self._adapter)._replace(libraries=libraries, named_libraries=named)
        if self._adapter.device == "cpu" and not traits.name.startswith("array-api:"):
            return traits
        if not (dtypes := tuple(filter(runner.can_load, traits.dtypes))):
            raise Mistake(f"{traits.name} cannot load an array of any dtype. {ADVICE}")
        if why := runner.cannot_unload("float32" if "float32" in dtypes else dtypes[0]):
            raise Mistake(f"the arrays of {traits.name} cannot be read by numpy: {sentence(why)} {ADVICE}")
        return traits._replace(dtypes=dtypes)


WORKER = AdapterWorker
