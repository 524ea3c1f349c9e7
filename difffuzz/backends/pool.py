"""A set of running backends."""

import functools
import itertools
import os
import shutil
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Self

from difffuzz.backends.client import Backend
from difffuzz.backends.process import Unavailable
from difffuzz.backends.spec import DEFAULT, GPUS, Spec, is_built_in, parse
from difffuzz.case.operator import Catalogue
from difffuzz.errors import InputError


class Pool:
    """Starts each backend when it is first needed, and keeps it."""

    def __init__(self, catalogue: Catalogue) -> None:
        self.catalogue = catalogue
        self._started: dict[Spec, Backend] = {}
        self._absent: dict[str, str] = {}  # With the reasons. To try one again would cost an import each time.
        self._baselines: dict[tuple[str, str | None], Spec] = {}  # By a backend's source and interpreter.

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def started(self) -> list[Backend]:
        return list(self._started.values())

    def close(self) -> None:
        while self._started:
            self._started.popitem()[1].close()

    def get(self, spec: Spec) -> Backend:
        if spec not in self._started:
            self._started[spec] = Backend(spec, self.catalogue)
            self._give_its_baseline(self._started[spec])
        return self._started[spec]

    def hold_against(self, baselines: Sequence[Spec], backends: Sequence[Backend]) -> list[Spec]:
        """Pair each baseline with the other builds of its library, in all their modes. Return those left over."""
        for baseline in baselines:
            name = baseline.source if baseline.built_in else self.open([baseline])[0][0].traits.name
            builds = {(each.spec.source, each.spec.python) for each in backends if each.traits.name == name}
            builds -= {(baseline.source, baseline.python), *self._baselines}
            self._baselines |= dict.fromkeys(builds, baseline)
        for each in self._started.values():
            self._give_its_baseline(each)
        used = {(each.source, each.python) for each in self._baselines.values()}
        return [each for each in baselines if (each.source, each.python) not in used]

    def _give_its_baseline(self, backend: Backend) -> None:
        own = backend.spec
        if baseline := self._baselines.get((own.source, own.python)):
            backend.start_baseline = functools.partial(self.get, _in_the_mode_of(own, baseline))

    def probe(self, specs: Iterable[Spec]) -> tuple[list[Backend], dict[str, str]]:
        """Return the backends that start, and for each of the others the reason."""
        absent = {str(spec): "no GPU driver is installed" for spec in specs if lacks_a_driver(spec)}
        ready = []
        for backend in [self.get(spec) for spec in specs if str(spec) not in absent]:
            try:
                if backend.traits:  # This waits for it to start.
                    ready.append(backend)
            except Unavailable as error:
                absent[str(backend.spec)] = str(error).removeprefix(f"backend {backend.spec}: ")
                if not backend.spec.subject:  # A subject asks again for each entry, which must not cost an import.
                    self.stop(backend)
        labels = [backend.label for backend in ready]
        if twice := next((label for label in labels if labels.count(label) > 1), None):
            raise Unavailable(f"two backends are both called {twice!r}; give one adapter another name")
        return ready, absent

    def running(self, specs: Iterable[Spec]) -> Iterator[Backend]:
        """Start these backends as they are asked for, and leave out those that cannot start."""
        for spec in specs:
            if str(spec) not in self._absent:
                try:
                    ready, absent = self.probe([spec])
                except InputError as error:
                    ready, absent = [], {str(spec): str(error)}
                self._absent |= absent
                yield from ready

    def named(self, name: str, configured: Sequence[Spec], entry: str) -> Backend:
        """Return the backend that an entry names. A built-in one is not started: it can spell without its device."""
        if is_built_in(name):
            return self.get(parse(name))
        for backend in (self.get(spec) for spec in configured if not spec.built_in or spec.name == name):
            for candidate in itertools.chain([backend], self.running(backend.plainer)):
                if candidate.name == name:
                    return candidate
        raise InputError(f"{entry} is about {name!r}; name that backend with -b, or in the settings")

    def stop(self, backend: Backend) -> None:
        self._started.pop(backend.spec).close()

    def open(self, asked: Sequence[Spec], without: Collection[Spec] = ()) -> tuple[list[Backend], dict[str, str]]:
        """Start these backends, or raise. If none is asked for, start as many of the defaults as can be."""
        specs = [each for each in dict.fromkeys(asked or map(parse, DEFAULT)) if each not in without]
        if asked:
            ready, absent = self.probe(specs)
        else:
            ready, absent = self.probe([each for each in specs if str(each) not in self._absent])
            self._absent |= absent
            absent = {name: self._absent[name] for name in map(str, specs) if name in self._absent}
        if absent and (asked or not ready):
            raise Unavailable("\n".join(f"backend {name} cannot start: {why}" for name, why in absent.items()))
        return ready, absent


def _in_the_mode_of(own: Spec, baseline: Spec) -> Spec:
    return replace(
        baseline, options=own.options if baseline.source == own.source else baseline.options, subject=own.subject
    )


def lacks_a_driver(spec: Spec) -> bool:
    """Say whether a backend needs a GPU, and there is no driver. That is cheap, where a framework costs its import."""
    if spec.device.partition(":")[0] not in GPUS:
        return False
    return not (shutil.which("nvidia-smi") or any(map(os.path.exists, ("/dev/nvidiactl", "/dev/kfd", "/dev/dxg"))))
