"""Shrinks a failing case, needing only a way to ask how a candidate fails.

Simpler means, in this order: fewer calls and fewer transforms; the function form; contiguous operands; a
cotangent of ones; fewer elements; fewer axes; default parameters; and plainer values.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from difffuzz.case.dtypes import CLASSES, COMPLEX, FORMATS, INTEGERS, NARROW, Array, bits, cast, limits
from difffuzz.case.edit import as_function, contiguous, equal_rows, retyped, with_values
from difffuzz.case.model import Case, View
from difffuzz.case.patterns import PATTERNS, pattern_of
from difffuzz.operators.evaluate import InvalidCall, result_of
from difffuzz.oracle.classify import wildness
from difffuzz.oracle.discrepancy import FATAL, TRIGGERS, WRONG_VALUE, Discrepancy
from difffuzz.shrink.sameness import preserved, preserves
from difffuzz.subjects.catalogue.shrink import cuts, programs, transforms

LENGTHS = (2, 4, 8, 16, 17, 32, 33, 64, 65, 128, 129, 256, 257)  # Where vector loops begin.
MOST_SHARES = 16
FEW = 30  # Values, which a script can list.
PLAIN_NUMBERS = (1, 2, 3, 0, -1)
PROMOTION = ("bool", "integer", "float8", "half", "float", "complex")


class Shrinker:
    def __init__(
        self,
        case: Case,
        failure: Discrepancy,
        probe: Callable[[Case], list[Discrepancy]],
        may_probe: Callable[[bool], bool],  # Is told whether the candidate differs only in its values.
        whole_programs: bool,  # A compiler may go wrong on a chain though each of its calls is right.
    ) -> None:
        self.case = case
        self.failure = failure
        self._goal = failure
        self._probe = probe
        self._may_probe = may_probe
        self._whole_programs = whole_programs
        self._tried = {_fingerprint(case)}

    def attempt(self, candidate: Case | None, loosely: bool = False) -> bool:
        """Adopt the candidate if it fails in the same way."""
        if candidate is None or (key := _fingerprint(candidate)) in self._tried:
            return False
        if not self._may_probe(candidate.calls is self.case.calls):
            return False
        self._tried.add(key)
        if not cuts.is_no_larger(candidate, self.case):
            return False
        found = self._probe(candidate)
        if loosely and (self._whole_programs or len(self.case.calls) == 1):
            # A zero's sign is too slight to stand for a failure, unless nothing but that can have led to it.
            found = [each for each in found if each.trigger != "signed-zero" or preserves(self._goal, each)]
        failure = preserved(self._goal, candidate, found, loosely)
        if not failure or _is_invalid(candidate, failure) or self._breaks_the_call(candidate):
            return False
        self.case, self.failure = candidate, failure
        self._goal = failure if loosely or failure.kind != "precision" else replace(failure, ulps=self._goal.ulps)
        return True

    def _breaks_the_call(self, candidate: Case) -> bool:
        """A derivative's own bug must not turn into a bug of the call, as it may once all its terms are equal."""
        same_order = candidate.gradient == self.case.gradient > 0 and len(self.case.calls) == 1
        if not same_order or candidate.elementwise or self._whole_programs or self._goal.kind not in WRONG_VALUE:
            return False
        return any(not each.policy for each in self._probe(transforms.without_derivatives(candidate)))

    def first(self, candidates: Iterable[Case | None], loosely: bool = False) -> bool:
        return any(self.attempt(candidate, loosely) for candidate in candidates)

    def exhaust(self, candidates: Callable[[Case], Iterable[Case | None]], loosely: bool = False) -> None:
        while self._may_probe(False) and self.first(candidates(self.case), loosely):
            pass

    def find_essentials(self) -> None:
        """The few steps that settle a failure's identity, so that a known one costs no more."""
        self.attempt(replace(self.case, earlier=()))
        self.exhaust(transforms.members)
        if not self._goal.policy:  # A chain or a gradient that fails because a part of it does is that part's finding.
            self.exhaust(_lower_orders, loosely=True)
            self._cut_calls()
        if not self.attempt(contiguous(as_function(self.case))):
            self.first([as_function(self.case), contiguous(self.case)])
        if self.case.dtype not in FORMATS:
            self._promote()
        if self._goal.kind in WRONG_VALUE and not self._goal.policy:
            self.first(cuts.arithmetic_on_the_layouts(self.case), loosely=True)
            if self.failure.trigger in ("extreme", "special") and not self.case.elementwise:
                self.first(tamed(self.case, trigger) for trigger in range(TRIGGERS.index(self.failure.trigger)))

    def _cut_calls(self) -> None:
        """Without a compiler one call is nearly always to blame, and it may only do what its library documents."""
        if not self._whole_programs or self.case.needs_transforms:
            self.first(programs.lone_calls(self.case, self.failure), loosely=True)
        self.exhaust(lambda case: programs.shorter(case, self.failure), loosely=True)
        self.exhaust(cuts.parts_of_chain, loosely=True)
        self.exhaust(programs.plainer, loosely=True)
        for lone in () if self._whole_programs else programs.lone_calls(self.case, self.failure):
            if documented := next((each for each in self._probe(lone) if each.policy), None):
                self.case, self.failure, self._goal = lone, documented, documented
                return

    def shorten_the_past(self) -> None:
        self.exhaust(_fewer_earlier_calls)

    def finish(self) -> None:
        self.shorten_the_past()
        self.exhaust(cuts.one_view_contiguous)
        self.exhaust(transforms.narrower)
        for seed in self.case.seeds:
            self.attempt(with_values(self.case, seed, np.array(1)))
        if self._cut_to_the_element():
            self.exhaust(cuts.default_parameters)
        else:
            for _ in range(2):  # Plainer values often let more elements go.
                self._cut_axes()
                self._flatten_values()
            self._simplify_layouts()
        self._widen_dtype()
        self._simplify_values()
        self.find_essentials()

    def _cut_to_the_element(self) -> bool:
        case, failure = self.case, self.failure
        if not cuts.has_own_element(case, failure):
            return False
        longest = max(view.size for view in case.views)
        lengths = [1, *(n for n in (*LENGTHS, longest) if n <= longest)]
        return (
            self.first(cuts.one_element(case, failure.index, n) for n in lengths) and self.case.elements <= LENGTHS[-1]
        )

    def _cut_axes(self) -> None:
        self.exhaust(cuts.smaller_counts)
        longest = [(view, axis) for view in self.case.inputs for axis, size in enumerate(view.shape) if size > 2]
        self.attempt(cuts.narrowed(self.case, dict.fromkeys(longest, (0, 2))))
        self.exhaust(self._narrowings)
        self.exhaust(cuts.default_parameters)
        self.exhaust(cuts.without_unit_axes)

    def _narrowings(self, case: Case) -> Iterator[Case | None]:
        """For each set of axes, bold cuts first."""
        for axes in cuts.tied_axes(case):
            view, axis = axes[0]
            size, index = view.shape[axis], self.failure.index
            back = len(view.shape) - axis
            at = min(index[-back], size - 1) if back <= len(index) and self.failure.kind in WRONG_VALUE else 0
            half = 1 << (size - 1).bit_length() - 1
            windows = [
                (at, 1),
                (min(at, size - 2), 2),
                (0, half),
                (size - half, half),
                (0, half + 1),
                (size - half - 1, half + 1),
            ]
            windows += [(0, size - 1), (1, size - 1)] if size <= 8 else []
            for window in dict.fromkeys(each for each in windows if each[1] < size):
                if (candidate := cuts.narrowed(case, dict.fromkeys(axes, window))) is None and window == (0, size - 1):
                    break
                yield candidate

    def _flatten_values(self) -> None:
        """Make each large operand constant, a formula, or mostly one value."""
        for position in range(len(self.case.views)):
            view = self.case.views[min(position, len(self.case.views) - 1)]
            values = self.case.read(view)
            if view.size < 2 or _distinct(values) == 1:
                continue
            known = self.case.elementwise and self.failure.kind in WRONG_VALUE
            typical = cuts.element_at(self.case, view, self.failure.index if known else None)
            has_one = view.size > FEW and pattern_of(values.ravel(), self.case.dtype_of(view))
            formulas = [] if has_one else PATTERNS.values()
            patterns = [make(view.size).reshape(view.shape) for make in formulas][: None if view.size > FEW else 1]
            if not self.first(with_values(self.case, view, each) for each in (1, typical, *patterns)) and patterns:
                self._blank_stretches(view)
                self.attempt(with_values(self.case, view, np.where(self.case.read(view) == 1, 1, 2)))

    def _blank_stretches(self, view: View) -> None:
        """Set ever smaller shares of the other values to 1."""
        shares = 2
        while shares <= MOST_SHARES and len(others := np.flatnonzero(self.case.read(view) != 1)) >= shares:
            blanked = False
            for share in np.array_split(others, shares):
                values = self.case.read(view).reshape(-1).copy()
                values[share] = 1
                blanked |= self.attempt(with_values(self.case, view, values.reshape(view.shape)))
            shares *= 1 if blanked else 2

    def _simplify_layouts(self) -> None:
        self.exhaust(cuts.one_view_contiguous)
        for position, view in enumerate(self.case.views):
            if not view.packed:
                view = self.case.views[position]
                self.first(
                    cuts.tightened(self.case, view, offset, gaps) for gaps in (False, True) for offset in (False, True)
                )
        self.exhaust(cuts.without_unit_axes)

    def _promote(self) -> None:
        """An operand that is converted first runs the result's kernel, and is that kernel's finding."""
        case, result = self.case, self.failure.dtype
        wider = result in CLASSES and PROMOTION.index(CLASSES[result]) > PROMOTION.index(CLASSES[case.dtype])
        if wider and not case.call.params.get("dtype"):
            self.attempt(retyped(case, case.dtype, result))

    def _widen_dtype(self) -> None:
        """What goes wrong in float32 too is not about the dtype, and should not be reported once for each."""
        self._promote()
        case = self.case
        structural = case.needs and case.dtype not in (*COMPLEX, "float64")
        if (case.dtype in NARROW or structural) and self.failure.kind != "precision":
            self.attempt(retyped(case, case.dtype, "float32"))

    def _simplify_values(self) -> None:
        if self.failure.trigger == "extreme" and self.case.dtype in INTEGERS:  # No one operand may be tamed alone.
            self.first(_all_operands(self.case, value) for value in (100, -100))
        for view in [view for view in self.case.views if view in self.case.inputs or view != self.case.call.out]:
            dtype, values = self.case.dtype_of(view), self.case.read(view)
            if dtype == "bool" or _distinct(values) > 8:
                continue
            for word in np.unique(bits(np.ascontiguousarray(values))):
                places = bits(np.ascontiguousarray(values)) == word
                now = self.case.read(view)
                plainer = _plainer(values[places][0], dtype)
                self.first(with_values(self.case, view, np.where(places, each, now)) for each in plainer)


def _is_invalid(case: Case, failure: Discrepancy) -> bool:
    """A call that gave no result has not met the reference yet."""
    try:
        if failure.kind in (*FATAL, "error") and not case.pair:
            result_of(case, thorough=True)
    except InvalidCall:
        return True
    return False


def _fewer_earlier_calls(case: Case) -> Iterator[Case]:
    """Ever smaller stretches of them are left out, and then ever fewer of each one's rows."""
    earlier = case.earlier
    for length in _halvings(len(earlier)):
        for start in range(0, len(earlier), length):
            yield replace(case, earlier=earlier[:start] + earlier[start + length :])
    for number, each in enumerate(earlier):
        for kept in _fewer_rows(each):
            yield replace(case, earlier=(*earlier[:number], kept, *earlier[number + 1 :]))


def _fewer_rows(case: Case) -> Iterator[Case]:
    if len(equal_rows(case)) > 1:
        yield case.take([0] * case.rows)
        yield case.take(range(case.rows // 2, case.rows))
    if case.rows > 1 and case.elementwise and case.elements > 1:
        yield cuts.one_element(as_function(case.take([0])), None).take([0] * case.rows)
    yield from (case.take(range(case.rows - fewer)) for fewer in _halvings(case.rows) if fewer < case.rows)


def _halvings(count: int) -> list[int]:
    return [count >> shift for shift in range(count.bit_length())]


def _lower_orders(case: Case) -> Iterator[Case]:
    if case.gradient:
        yield transforms.without_derivatives(case)
        yield from [replace(case, transforms=case.transforms[:1])] if case.cotangent else transforms.simpler(case)


def _all_operands(case: Case, value: int) -> Case:
    for view in case.inputs:
        case = with_values(case, view, np.array(value))
    return case


def tamed(case: Case, most: int) -> Case:
    """With 1 in place of each value that is wilder than this class of trigger."""
    for view in case.inputs:
        values = case.read(view)
        case = with_values(case, view, np.where(wildness(values, case.dtype_of(view)) > most, 1, values))
    return case


def _distinct(values: Array) -> int:
    return len(np.unique(bits(np.ascontiguousarray(values))))


def _plainer(value: Any, dtype: str) -> Iterator[Array]:
    """Numbers that read more easily than `value`, the plainest first."""
    options: list[Any] = list(PLAIN_NUMBERS)
    if dtype in COMPLEX:
        options += [1j, complex(value.real, 0), complex(1, value.imag), complex(value.real, 1)]
        for z in (value + 0j, value):  # A negative zero that plays no part would pass for the failure's trigger.
            options += [*(complex(float(f"{z.real:.{n}g}"), float(f"{z.imag:.{n}g}")) for n in (1, 2, 4)), z]
    elif dtype not in FORMATS:
        low, high = limits(dtype)
        options = [n for n in (*options, *(int(float(f"{value:.{n}g}")) for n in (1, 2))) if low <= n <= high]
    elif math.isfinite(value):
        digits = math.log10(abs(value) or 1)
        options += [
            math.copysign(10 ** math.copysign(n, digits), value) for n in (3, 10, 20, 30, 100) if n < abs(digits)
        ]
        options += [float(f"{float(value):.{n}g}") for n in (1, 2, 3, 5)]
    for option in options:
        number = cast(np.array(option, object if isinstance(option, int) and dtype not in FORMATS else None), dtype)
        if number.tobytes() == value.tobytes():
            return
        yield number


def _fingerprint(case: Case) -> int:
    buffers = tuple((dtype, values.shape, values.tobytes()) for dtype, values in case.buffers)
    derivatives = case.transforms, case.returns, case.constants, case.outside
    return hash((repr(case.calls), derivatives, tuple(map(_fingerprint, case.earlier)), buffers))
