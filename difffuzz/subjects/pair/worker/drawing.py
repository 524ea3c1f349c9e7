"""Draws a pair's arguments from the user's own strategy, and lets Hypothesis shrink them, so that they stay valid."""

from __future__ import annotations

import contextlib
import pickle
import queue
import random
import sys
import threading
from collections.abc import Callable, Sequence
from typing import Any

import hypothesis
from hypothesis import strategies as st

from difffuzz.subjects.measured.worker import unloaded
from difffuzz.subjects.pair.worker import trees

DRAWS = 30  # With one seed. Hypothesis starts each with its simplest example.
SETTINGS = hypothesis.settings(
    max_examples=DRAWS, database=None, deadline=None, suppress_health_check=list(hypothesis.HealthCheck),
    phases=(hypothesis.Phase.generate, hypothesis.Phase.shrink), report_multiple_bugs=False,
)  # fmt: skip


def draws(inputs: Any, seed: int) -> list[Any]:
    """Return the same examples for each seed."""
    drawn: list[Any] = []
    _search(inputs, seed, lambda each: bool(drawn.append(each)))  # type: ignore[func-returns-value]
    return drawn


def draw(inputs: Any, seed: int, number: int) -> Any:
    """Return one of those examples, or the last if there are fewer."""
    return draws(inputs, seed)[: number + 1][-1]


def _search(inputs: Any, seed: int, fails: Callable[[Any], bool]) -> None:
    @st.composite
    def seeded(draw: st.DrawFn) -> Any:
        if torch := sys.modules.get("torch"):  # Hypothesis seeds only Python's and numpy's generators.
            torch.manual_seed(seed)
        return draw(inputs)

    with contextlib.suppress(hypothesis.errors.NoSuchExample):
        hypothesis.find(seeded(), fails, settings=SETTINGS, random=random.Random(seed))


class Shrinking:
    """Shrinks one draw in a thread. Only the client can judge a candidate, so each waits there for its verdict."""

    def __init__(self, inputs: Any, seed: int, number: int) -> None:
        self.drawn, self.verdicts = (seed, number), list[bool]()
        self._candidates, self._answers = queue.SimpleQueue[Any](), queue.SimpleQueue[bool]()
        self._known = {_fingerprint(draw(inputs, seed, number)): True}
        self._has_failed = False
        threading.Thread(target=self._run, args=(inputs, seed), daemon=True).start()
        self._candidate = self._candidates.get()

    def after(self, verdicts: Sequence[bool]) -> Any:
        """Return the next candidate, given whether each so far has failed. None once there is no simpler one."""
        for verdict in verdicts[len(self.verdicts) :]:
            if self._candidate is not None:
                self.verdicts.append(verdict)
                self._answers.put(verdict)
                self._candidate = self._candidates.get()
        return self._candidate

    def _run(self, inputs: Any, seed: int) -> None:
        with contextlib.suppress(Exception):  # A strategy that draws otherwise each time is not shrunk.
            _search(inputs, seed, self._fails)
        self._candidates.put(None)

    def _fails(self, example: Any) -> bool:
        key = _fingerprint(example)
        if self._has_failed and key not in self._known:
            self._candidates.put(example)
            self._known[key] = self._answers.get()
        self._has_failed |= key in self._known
        return self._known.get(key, False)


def _fingerprint(example: Any) -> int:
    values = [(dtype, each.shape, each.tobytes()) for dtype, each in map(unloaded, trees.leaves(example))]
    return hash((repr(trees.skeleton(example)), pickle.dumps(values)))
