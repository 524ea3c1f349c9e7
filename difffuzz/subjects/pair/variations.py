"""How a pair's case is varied to measure its scope, within the relations of the user's example."""

from collections.abc import Iterator, Sequence

from difffuzz.case.edit import with_params
from difffuzz.case.model import Case, View
from difffuzz.subjects.pair.domain import operands_of
from difffuzz.subjects.pair.record import pair_of
from difffuzz.subjects.pair.smaller import domain_for
from difffuzz.triage.scoping.variations import Variations
from difffuzz.triage.trial import Trial


def settings(case: Case) -> dict[str, str]:
    layout, state = case.call.params["cotangent"], "varied" if case.call.params["perturbed"] else ""
    named = {"the cotangent's layout": "" if layout == "packed" else layout, "the shared state": state}
    named["the largest offset"] = "past 2³¹" if case.call.params["strides"] else ""
    named["the autotuner's configuration"] = str(case.call.params["configuration"] or "")
    named["the check"] = "opcheck" if case.call.params["opcheck"] else ""
    named["the example"] = "at its own size" if pair_of(case).full_size else ""
    return {name: value for name, value in named.items() if value}


class PairVariations(Variations):
    has_fixed_axes = True

    def __init__(self, trial: Trial) -> None:
        super().__init__(trial)
        self._domain = domain_for(trial.backend, trial.case)
        self._axes = [number for number, axis in enumerate(self._domain.axes) if axis.varies and axis.places]

    def data(self) -> Sequence[View]:
        return [view for view, arg in zip(self.case.inputs, self._domain.args) if not (arg.fixed or arg.scalar)]

    def checked(self, case: Case) -> Case:
        domain = self._domain
        return domain.changed(case, domain.fitted(operands_of(case), domain.lengths(case)))

    def lengths(self) -> list[int]:
        """Return each length in steps, as an axis may have to be a multiple of something."""
        lengths = self._domain.lengths(self.case)
        return [lengths[number] // self._domain.axes[number].step for number in self._axes]

    def resized(self, lengths: Sequence[int]) -> Case | None:
        domain, wanted = self._domain, self._domain.lengths(self.case)
        for number, steps in zip(self._axes, lengths):
            wanted[number] = steps * domain.axes[number].step
            if domain.axes[number].nearest(wanted[number]) != wanted[number]:
                return None
        if not self.has_room_for(domain.shapes(wanted)):
            return None
        return domain.changed(self.case, domain.resized(operands_of(self.case), wanted))

    def with_strides(self) -> Iterator[Case | None]:
        return iter(()) if self._domain.packed or self.case.call.params["strides"] else super().with_strides()

    def with_layouts(self, views: dict[View, View]) -> Case | None:
        """Refuse a stride of 0 in an array that is written, and leave the cotangent's pattern alone."""
        written = [self.case.inputs[number] for number in self._domain.pair.written]
        return None if any(0 in views[old].strides for old in written if old in views) else super().with_layouts(views)

    def plainer_calls(self) -> Iterator[Case | None]:
        """Try the cotangent's other layouts, and each Python number as the example has it and otherwise."""
        from difffuzz.case.layouts import COTANGENT_LAYOUTS  # It imports Hypothesis, which few commands need.

        case, own = self.case, self.case.call.params["cotangent"]
        if own != "packed":
            yield from (with_params(case, cotangent=each) for each in COTANGENT_LAYOUTS if each != own)
        others = set(range(1, self._domain.configurations + 1)) - {case.call.params["configuration"]}
        yield from (with_params(case, configuration=each) for each in sorted(others))
        for view, arg in zip(case.inputs, self._domain.args):
            if arg.scalar and not arg.fixed:
                value = case.read(view)
                values = [~value] if arg.dtype == "bool" else [arg.example, 2 * value, value + 1]
                yield from (self.with_values({view: each}) for each in values if each != value)

    def control(self) -> Case | None:
        domain = self._domain
        return domain.changed(self.case, domain.example, contiguous=range(len(domain.args)))
