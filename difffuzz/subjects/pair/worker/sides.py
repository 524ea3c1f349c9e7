"""Calls either side of a pair on a case's operands: with the state that the case asks for, and on its target."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

from difffuzz.backends.loader import seed_generators
from difffuzz.case.model import Case
from difffuzz.subjects.pair.record import Step, pair_of
from difffuzz.subjects.pair.worker import frameworks, trees
from difffuzz.subjects.pair.worker.definitions import Definitions
from difffuzz.subjects.pair.worker.state import state

Call = Callable[[Sequence[Any]], "tuple[Any, list[Any]]"]  # From the operands to the result, and the case's `layers`.


class Sides:
    def __init__(self, defined: Definitions, whole: Sides | None) -> None:
        self._defined = defined
        self._on_target: dict[str, Any] = whole._on_target if whole else {}  # The kernel, and each part of it.
        self.steps: list[Step] = []  # Of the graph that was last cut.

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
                if pair.seeds_each_call:
                    seed_generators()
                if defined.mode and not is_kernel:
                    stack.enter_context(defined.mode)
                if weights:
                    return frameworks.named("torch").call(function, weights, args, kwargs), layers()
                return function(*args, **kwargs), layers()

        return call, [own[each[is_kernel]] for each in params["trained"]]

    def _kernel(self, operators: Sequence[int] | None) -> Any:
        kernel, part, target = self._defined.kernel, self._defined.part, self._defined.target
        if not target:
            return kernel
        if operators is not None and target.takes_graphs:
            self.steps = []
            return frameworks.helper("graph_cut").partly(kernel, target, operators, self.steps)
        if part not in self._on_target:
            self._on_target[part] = target.wrap(kernel)
        return self._on_target[part]
