"""Shrinks a pair's case within its domain: axes that go together are cut together, and indices stay valid."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from difffuzz.case.dtypes import FLOATS, Array
from difffuzz.case.model import Case
from difffuzz.oracle.discrepancy import WRONG_VALUE, Discrepancy
from difffuzz.subjects.catalogue.shrink.passes import Shrinker
from difffuzz.subjects.pair.domain import (
    Domain,
    operands_of,
    pair_of,
    seeded,
    varied,
    with_gradient,
    with_params,
    with_varied,
    without_gradient,
)

CLEAR = 4  # Times its bound. An error is not shrunk below this, or it might pass the next time.
FEW = 16  # Values that a script can list.
NOT_FINITE = ("overflow", "special-value")
PATTERNS = ((1,), (1, 2), (1, -2, 3), (1, -2, 3, 0.5, -1, 2, -0.25))


def is_alike(old: Discrepancy, new: Discrepancy) -> bool:
    if old.kind in WRONG_VALUE:
        return new.kind in WRONG_VALUE and (old.kind in NOT_FINITE) == (new.kind in NOT_FINITE)
    return new.kind == old.kind and (new.want == old.want or old.kind != "memory")


def excess(failure: Discrepancy) -> float:
    return min(failure.ulps / failure.bound, CLEAR) if failure.bound else CLEAR


class PairShrinker(Shrinker):
    def __init__(
        self,
        domain: Domain,
        case: Case,
        failure: Discrepancy,
        probe: Callable[[Case], list[Discrepancy]],
        may_probe: Callable[[bool], bool],
    ) -> None:
        def clearly(candidate: Case) -> list[Discrepancy]:
            found = (each for each in probe(candidate) if is_alike(failure, each))
            return [each for each in found if excess(each) >= (1 + excess(failure)) / 2]

        super().__init__(case, failure, clearly, may_probe, whole_programs=True)
        self._domain = domain

    def attempt(self, candidate: Case | None, loosely: bool = True) -> bool:
        return super().attempt(candidate, loosely=True)

    def find_essentials(self) -> None:
        self.attempt(replace(self.case, earlier=()))
        if self.failure.kind != "error":  # Only the example may not be refused.
            self.case = with_params(self.case, example=False)
        if self.failure.want not in ("reuses-its-result", "unrepeatable"):
            self.attempt(with_params(self.case, twice=False))
        self.attempt(without_gradient(self.case))
        self.attempt(with_params(self.case, cotangent="packed"))
        self.attempt(self._domain.changed(self.case, operands_of(self.case), range(len(self.case.inputs))))

    def finish(self) -> None:
        self.shorten_the_past()
        for number in range(len(self.case.inputs)):
            self.attempt(self._domain.changed(self.case, operands_of(self.case), [number]))
        self._keep_one_gradient()
        for _ in range(2):  # Plainer values often let more elements go.
            if not self.case.call.params["example"]:
                self._cut_axes()
            self._flatten_values()
        self.find_essentials()

    def _keep_one_gradient(self) -> None:
        wrt = varied(self.case)
        failing = max(self.failure.output - len(pair_of(self.case).outputs(())), 0)
        self.first(with_varied(self.case, [each]) for each in (*wrt[failing : failing + 1], *wrt))

    def _lengths(self) -> list[int]:
        return self._domain.lengths(operands_of(self.case))

    def _cut_axes(self) -> None:
        """First each to its least, which makes the other probes cheap."""
        axes = self._domain.axes
        order = sorted((n for n, axis in enumerate(axes) if axis.places), key=lambda n: -self._lengths()[n])
        for n in order:
            self.first(self._windows(n, axes[n].least))
        for n in order:
            rungs = dict.fromkeys(axes[n].nearest(2**e + more) for e in range(1, 18) for more in (0, 1))
            self.first(candidate for rung in rungs for candidate in self._windows(n, rung))
            while self.first(self._ends(n)):
                pass

    def _windows(self, n: int, length: int) -> Iterator[Case]:
        """Around the wrong element, if the result may have this axis, and at the start."""
        now = self._lengths()[n]
        around = [min(at, now - length) for at in self.failure.index if at < now and self.failure.kind in WRONG_VALUE]
        for start in dict.fromkeys([0, *around[:3]] if length <= 2 else [0]) if length < now else ():
            yield self._domain.with_length(self.case, n, length, start)

    def _ends(self, n: int) -> Iterator[Case]:
        now, axis = self._lengths()[n], self._domain.axes[n]
        for length in (axis.nearest(each) for each in ((now + 1) // 2, *[now - axis.step] * (now <= FEW))):
            for start in (0, now - length) if length < now else ():
                yield self._domain.with_length(self.case, n, length, start)

    def _flatten_values(self) -> None:
        for number, leaf in enumerate(self._domain.leaves):
            plainer = self._plainer(number) if not leaf.scalar else [leaf.example]
            self.first(self._domain.with_operand(self.case, number, each) for each in plainer)
        case = self.case
        for pattern in map(np.array, PATTERNS) if case.gradient else ():
            params = case.call.params
            if case.views[-1].size <= pattern.size or self.attempt(
                with_gradient(case, varied(case), pattern, params["cotangent"])
            ):
                break

    def _plainer(self, number: int) -> Iterator[Array]:
        """The plainest first, and none that is less plain than what the operand has."""
        operand = operands_of(self.case)[number]
        dtype, values = operand
        options = [np.array(int(not self._domain.leaves[number].indexes))]
        if dtype in FLOATS and values.size:
            with np.errstate(all="ignore"):
                unit = 10.0 ** np.floor(np.log10(np.abs(values, dtype=float)))
                rounded = [
                    np.where(np.isfinite(unit) & (unit > 0), np.round(values / unit, n) * unit, values)
                    for n in (0, 1, 3)
                ]
            options += [rounded[0].flat[0], (np.arange(values.size) % 5 + 1).reshape(values.shape)]
            options += [seeded(number, operand)[1]] * (values.size > FEW) + rounded
        for each in options:
            if (np.asarray(each, values.dtype) == values).all():
                return
            yield each
