"""Calls either side of a pair on a case's operands: with the state that the case asks for, and on its target."""

from __future__ import annotations

import contextlib
import importlib
import os
from collections.abc import Callable, Sequence
from typing import Any

from difffuzz.backends.spec import TARGETS
from difffuzz.case.model import Case
from difffuzz.subjects.pair.record import Step, pair_of
from difffuzz.subjects.pair.worker import frameworks, trees
from difffuzz.subjects.pair.worker.definitions import Definitions
from difffuzz.subjects.pair.worker.state import state

Call = Callable[[Sequence[Any]], "tuple[Any, list[Any]]"]  # From the operands to the result, and the case's `layers`.


class Sides:
    def __init__(self, defined: Definitions, framework: str, whole: Sides | None) -> None:
        self._defined, self._framework = defined, framework
        self._on_target: dict[str, Any] = whole._on_target if whole else {}  # The kernel, and each part of it.
        self._target: Any = whole._target if whole else None
        self.steps: list[Step] = []  # Of the graph that was last cut.

    def start_target(self) -> None:
        """Raise Mistake if the user has named a target that cannot be used."""
        if (on := self._defined.names["on"]) and not self._target:
            if self._framework != "torch":
                raise self._defined.mistake(self._defined.example, f"only torch's tensors can run on {on}")
            self._target = _imported("targets").target(on if on in TARGETS else os.path.abspath(on))

    def prepared(self, case: Case, role: str) -> tuple[Call, list[Any]]:
        """Return a call of the "kernel" or the "reference", and the parameters whose gradients are judged."""
        defined, pair, params, is_kernel = self._defined, pair_of(case), case.call.params, role == "kernel"
        module = getattr(defined, role)
        function = self._kernel(params["operators"]) if is_kernel else module
        new = {
            each[is_kernel]: frameworks.modules().perturbed(module, each[is_kernel], each[2])
            for each in params["perturbed"]
        }
        own = state(module) | new if params["trained"] else {}

        def call(operands: Sequence[Any]) -> tuple[Any, list[Any]]:
            rebuilt = frameworks.modules().with_fresh_objects if pair.part and not pair.skeleton else trees.rebuilt
            with contextlib.ExitStack() as stack:
                if is_kernel and pair.cast:
                    operands = stack.enter_context(frameworks.modules().lowering(operands, pair.cast))
                args, kwargs = rebuilt((defined.args, defined.kwargs), given := iter(operands))
                weights = new | {name: x for name, x in zip(pair.held if is_kernel else pair.held_names, given) if name}
                layers: Callable[[], list[Any]] = list
                if is_kernel and params["mended"]:
                    stack.enter_context(frameworks.modules().mended(module, defined.reference, params["mended"]))
                if names := params["layers"]:
                    layers = stack.enter_context(frameworks.modules().recording(module, names, params["thinned"]))
                if weights:
                    return frameworks.named("torch").call(function, weights, args, kwargs), layers()
                return function(*args, **kwargs), layers()

        return call, [own[each[is_kernel]] for each in params["trained"]]

    def _kernel(self, operators: Sequence[int] | None) -> Any:
        kernel, part = self._defined.kernel, self._defined.part
        if not self._defined.names["on"]:
            return kernel
        self.start_target()
        if operators is not None:
            self.steps = []
            return _imported("graph_cut").partly(kernel, self._target, operators, self.steps)
        if part not in self._on_target:
            self._on_target[part] = self._target(kernel)
        return self._on_target[part]


def _imported(name: str) -> Any:
    return importlib.import_module(f"difffuzz.subjects.pair.worker.{name}")  # It imports torch.
