"""Makes a pair's example and its modules, at their own size or small enough to search with."""

from __future__ import annotations

import contextlib
import importlib
import json
import math
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from difffuzz.backends.loader import seed_generators
from difffuzz.errors import Mistake
from difffuzz.subjects.pair.domain import Scaled
from difffuzz.subjects.pair.worker import frameworks, state, trees
from difffuzz.subjects.pair.worker.definitions import Definitions, blaming, place
from difffuzz.subjects.pair.worker.scaling import Scale, smaller

MOST_ELEMENTS = 2**21  # Of an example.
SCALED_ELEMENTS = 2**18  # What a larger one is scaled down to, with its module's weights, if it can be.
MOST_WEIGHTS = 2**28  # Of a module that difffuzz builds.


@dataclass
class Maker:
    names: dict[str, str]
    reference: Any
    kernel: Any
    example: Callable[[], Any]
    get_init: Callable[[], Any]
    with_kernel: bool

    def at_full_size(self) -> Definitions:
        return self._made(Scale(), math.inf, math.inf)

    def to_search_with(self) -> Definitions:
        """Return the user's own example if it is small enough, and otherwise the largest scaled-down one that is."""
        with contextlib.suppress(MemoryError):
            return self._made(scale := Scale(), MOST_ELEMENTS, MOST_WEIGHTS)
        scales: list[Scale] = []
        for each in self._ever_smaller(scale):
            scales.append(each)
            with contextlib.suppress(MemoryError):
                return self._made(each, SCALED_ELEMENTS, 0)
        for each in scales:
            with contextlib.suppress(MemoryError):
                return self._made(each, MOST_ELEMENTS, MOST_WEIGHTS)
        where = place(self.example, self.names)
        raise Mistake(f"{where}: the example cannot be scaled down to {MOST_ELEMENTS:,} elements; give a smaller one")

    def with_init(self, made: Definitions, text: str) -> Definitions:
        """Build the modules anew, with the numbers in this JSON among their arguments."""
        init = trees.rebuilt(self.get_init(), iter(trees.leaves(json.loads(text))))
        reference = self._built(self.reference, init, MOST_WEIGHTS)
        return self._with_the_kernel(made._replace(reference=reference, init=text), init)

    def _with_the_kernel(self, made: Definitions, init: Any) -> Definitions:
        kernel = made.reference if self.kernel is self.reference else self.kernel
        if self.with_kernel:  # Its size has no say in the scale, which must be the same in the reference's process.
            kernel = self._built(kernel, init, math.inf)
        return made._replace(kernel=kernel, learned=state.freeze(made.reference, kernel if self.with_kernel else None))

    def _ever_smaller(self, scale: Scale) -> Iterator[Scale]:
        can_ask = isinstance(self.reference, type) and self._is_valid(scale)
        of_the_module = [each for each in trees.leaves(self.get_init()) if type(each) is int]
        while following := smaller(scale, of_the_module, self._is_valid if can_ask else lambda _: True):
            yield (scale := following)

    def _is_valid(self, scale: Scale) -> bool:
        """Say whether the reference takes these sizes. It runs on tensors that have no memory."""
        with contextlib.suppress(Exception):
            fake = importlib.import_module("torch._subclasses.fake_tensor").FakeTensorMode(allow_non_fake_inputs=True)
            with fake:
                init, made = self._inputs(scale, math.inf)
                args, kwargs = trees.arguments(made, module := self.reference(*init))
                module(*args, **kwargs)
            return True
        return False

    def _inputs(self, scale: Scale, most: float) -> tuple[Any, Any]:
        """Return the arguments of the modules' classes, and the example."""
        with blaming(self.names, "the example cannot be made: {}"), _seeded_and_limited(most, scale):
            init = self.get_init()
            init = trees.rebuilt(init, map(scale, trees.leaves(init)))
            seed_generators()
            return init, self.example()

    def _made(self, scale: Scale, most: float, most_weights: float) -> Definitions:
        """Raise MemoryError if there are too many elements. With 0 for `most_weights`, the weights count among them."""
        init, made = self._inputs(scale, most)
        given = trees.leaves(made)
        if not any(hasattr(each, "shape") for each in given):
            where = place(self.example, self.names)
            raise Mistake(f"{where}: the example holds no array; return the arguments, as in `return x, w`")
        # torch's factories have made their tensors smaller already. Other arrays are cut.
        own = dict(scale.sizes)
        cut = [_cut(each, scale, {*own.values()} - own.keys()) for each in given]
        elements = sum(int(np.prod(np.shape(each))) for each in cut)
        if elements > most or not scale.keeps_them_apart:
            raise MemoryError
        reference = self._built(self.reference, init, most_weights or most)
        weights = sum(x.numel() for x in state.state(reference).values()) if isinstance(self.reference, type) else 0
        if weights > (most_weights or most - elements):
            raise MemoryError
        args, kwargs = trees.arguments(trees.rebuilt(made, iter(cut)), reference)
        text = json.dumps(init if scale.changes or not init else None, default=repr)
        text = text if isinstance(self.kernel, type) else ""
        scaled = Scaled(scale.changes, _growth(scale, cut)) if scale.changes else None
        return self._with_the_kernel(
            Definitions(self.names, reference, None, self.example, args, kwargs, text, scaled), init
        )

    def _built(self, function: Any, init: Any, most: float) -> Any:
        with blaming(self.names, "the module cannot be built: {}"), _seeded_and_limited(most):
            return function(*init) if isinstance(function, type) else function


def _seeded_and_limited(*rule: Any) -> Any:
    seed_generators()
    return frameworks.named("torch").SizeLimit(*rule) if "torch" in sys.modules else contextlib.nullcontext()


def _cut(array: Any, scale: Scale, scaled: set[int]) -> Any:
    lengths = tuple(n if n in scaled else scale(int(n)) for n in np.shape(array))
    return array if lengths == tuple(np.shape(array)) else array[tuple(map(slice, lengths))]


def _growth(scale: Scale, arrays: list[Any]) -> float:
    """Estimate how many times as large the user's own example is."""
    own = {new: old for old, new in scale.sizes.items()}
    return max(math.prod(own.get(n, n) / n for n in np.shape(each) if n) for each in arrays)
