"""Measures a pair's reference on its device for as long as that can be done, and otherwise on the CPU."""

from __future__ import annotations

import functools

from difffuzz.case.measured import Measured, Spoilt
from difffuzz.case.model import Case
from difffuzz.errors import described
from difffuzz.subjects.pair.record import pair_of
from difffuzz.subjects.pair.worker import frameworks
from difffuzz.subjects.pair.worker.parts import Runners
from difffuzz.subjects.pair.worker.spoiling import example_of, is_spoilt, on_the_cpu


class Measurer:
    def __init__(self, runners: Runners) -> None:
        self._runners, device = runners, runners.whole.defined.device
        self._spare = on_the_cpu(runners.whole)  # While the device works.
        if device != "cpu" and not frameworks.helper("devices").has_float64(device):
            self._go_to_the_cpu()

    @functools.cached_property
    def _valid(self) -> Case:
        """The smallest case so far that the reference has taken."""
        return example_of(self._runners.whole)

    def measure(self, case: Case, samples: int) -> list[Measured] | str | Spoilt:
        """Measure the reference on a case of one row, or say why it refuses the case."""
        try:
            answer: list[Measured] | str = self._runners.of(pair_of(case)).measured(case, samples)
        except Exception as error:
            answer = described(error)
        # Noisy runs may have raised unseen.
        if (samples or isinstance(answer, str)) and is_spoilt(self._runners.of(pair_of(self._valid)), self._valid):
            return self.measure(case, samples) if self._go_to_the_cpu() else Spoilt(answer)
        if not (isinstance(answer, str) or pair_of(case).full_size) and case.elements < self._valid.elements:
            self._valid = case
        return answer

    def _go_to_the_cpu(self) -> bool:
        spare, self._spare = self._spare, None
        if spare:
            self._runners = self._runners.with_whole(spare)
        return bool(spare)
