"""The name of a backend as users type it: `NAME[:OPTION...][@PYTHON]`."""

from __future__ import annotations

import importlib
from dataclasses import dataclass, replace

from difffuzz.backends.adapter import Adapter
from difffuzz.errors import choose

BUILT_IN = ("numpy", "torch", "torch:cuda", "jax", "jax:jit", "jax:gpu", "jax:gpu:jit")
DEFAULT = ("numpy", "torch", "jax", "torch:cuda", "jax:gpu")
GPU_OPTIONS = ("cuda", "gpu")


@dataclass(frozen=True)
class Spec:
    source: str
    options: tuple[str, ...] = ()
    python: str | None = None

    def __str__(self) -> str:
        return ":".join((self.source, *self.options)) + (f"@{self.python}" if self.python else "")

    @property
    def built_in(self) -> bool:
        return self.source in BUILT_IN

    @property
    def on_gpu(self) -> bool:
        return any(option in GPU_OPTIONS for option in self.options)

    @property
    def environment(self) -> dict[str, str]:
        """What must be set before the framework is imported, in a reproducer script too."""
        return {"JAX_PLATFORMS": "cpu"} if self.source == "jax" and not self.on_gpu else {}

    def plainer(self) -> list[Spec]:
        """The same framework with fewer options, the plainest first."""
        return [replace(self, options=self.options[:count]) for count in range(len(self.options))]


def parse(typed: str) -> Spec:
    source, *options = choose(":".join(part.strip() for part in typed.split(":")), BUILT_IN, "backend").split(":")
    return Spec(source, tuple(options))


def load_adapter(spec: Spec) -> Adapter:
    """Import the framework. Only a worker calls this."""
    scope = vars(importlib.import_module(f"difffuzz.backends.adapters.{spec.source}"))
    adapter: Adapter = scope["adapter"](*spec.options)
    return replace(adapter, scopes=(*adapter.scopes, scope))
