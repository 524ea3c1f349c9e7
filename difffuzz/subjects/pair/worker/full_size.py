"""Runs a pair on an example that is too large to send. Each process makes it, and only a digest of a result travels."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from difffuzz.backends.noise.runs import Runs
from difffuzz.case.measured import Measured
from difffuzz.case.model import Case, Data, View
from difffuzz.subjects.measured.worker.tensors import load
from difffuzz.subjects.pair.record import pair_of
from difffuzz.subjects.pair.worker.black_box import wide
from difffuzz.subjects.pair.worker.digest import digest
from difffuzz.subjects.pair.worker.runner import PairRunner, Program
from difffuzz.subjects.pair.worker.state import state


class FullSizeRunner(PairRunner):
    _plain: Sequence[Data] = ()
    _noisy: Runs | None = None

    def loaded(self, case: Case, role: str) -> tuple[list[Any], list[Any]]:
        pair, own = pair_of(case), state(self.defined.reference)
        operands = [*self.defined.given, *(own[name] for name in pair.held_names)]
        device = pair.device if role == "kernel" else self.defined.device
        arrays = (x.detach().to(device, copy=n in pair.written) for n, x in enumerate(operands) if hasattr(x, "shape"))
        patterns = (load(case.buffers[x.buffer].values[0], "float32", x, device)[1] for x in case.seeds)
        return [], [*arrays, *patterns]

    def number(self, case: Case, view: View) -> Any:
        return self.defined.given[view.buffer]

    def program(self, case: Case, role: str, cotangents: list[Any] | None = None) -> Program:
        whole = super().program(case, role, cotangents)
        return lambda arrays: [*map(digest, whole(arrays))]

    def measured(self, case: Case, samples: int) -> list[Measured]:
        """Each run takes long, so none is made twice, or on other values.

        The plain run stands for the truth at first, since a kernel that is within a rounding of it needs no other.
        """
        self._plain = self._plain or self._unloaded(case)
        if samples:
            self._noisy = self._noisy or Runs(lambda sample: self._stepwise(case, sample))
            runs = self._noisy.up_to(samples)
        else:
            runs = Runs(lambda _: [wide(values) for _, values in self._plain])
        return [Measured(*plain, *x.summary(runs.samples, 0), True) for plain, x in zip(self._plain, runs.spreads)]
