"""A set of running backends."""

import os
import shutil
from collections.abc import Iterable, Sequence
from typing import Self

from difffuzz.backends.client import Backend
from difffuzz.backends.process import Unavailable
from difffuzz.backends.spec import DEFAULT, Spec, parse
from difffuzz.case.operator import Catalogue


class Pool:
    """Starts each backend when it is first needed, and keeps it."""

    def __init__(self, catalogue: Catalogue) -> None:
        self.catalogue = catalogue
        self._started: dict[Spec, Backend] = {}
        self._absent_defaults: dict[str, str] = {}  # With the reasons. To try one again would cost an import each time.

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        while self._started:
            self._started.popitem()[1].close()

    def get(self, spec: Spec) -> Backend:
        if spec not in self._started:
            self._started[spec] = Backend(spec, self.catalogue)
        return self._started[spec]

    def probe(self, specs: Iterable[Spec]) -> tuple[list[Backend], dict[str, str]]:
        """Return the backends that start, and for each of the others the reason."""
        absent = {str(spec): "no GPU driver is installed" for spec in specs if spec.on_gpu and not _has_gpu_driver()}
        ready = []
        for backend in [self.get(spec) for spec in specs if str(spec) not in absent]:
            try:
                if backend.traits:  # This waits for it to start.
                    ready.append(backend)
            except Unavailable as error:
                absent[str(backend.spec)] = str(error).removeprefix(f"backend {backend.spec}: ")
                if not backend.spec.subject:  # A subject asks again for each entry, which must not cost an import.
                    self._started.pop(backend.spec).close()
        labels = [backend.label for backend in ready]
        if twice := next((label for label in labels if labels.count(label) > 1), None):
            raise Unavailable(f"two backends are both called {twice!r}; give one adapter another name")
        return ready, absent

    def open(self, asked: Sequence[Spec]) -> tuple[list[Backend], dict[str, str]]:
        """Start these backends, or raise. If none is asked for, start as many of the defaults as can be."""
        if asked:
            ready, absent = self.probe(list(dict.fromkeys(asked)))
        else:
            ready, absent = self.probe([parse(name) for name in DEFAULT if name not in self._absent_defaults])
            self._absent_defaults |= absent
            absent = dict(self._absent_defaults)
        if absent and (asked or not ready):
            raise Unavailable("\n".join(f"backend {name} cannot start: {why}" for name, why in absent.items()))
        return ready, absent


def _has_gpu_driver() -> bool:
    """Look for a driver. That is cheap, where asking a framework costs its import."""
    return bool(shutil.which("nvidia-smi")) or any(map(os.path.exists, ("/dev/nvidiactl", "/dev/kfd", "/dev/dxg")))
