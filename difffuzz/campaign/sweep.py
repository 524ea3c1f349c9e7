"""`difffuzz sweep`: measures a function's error on every input, or on a stratified sample where there are too many."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from difffuzz.campaign.events import Accuracy, Event, Plan
from difffuzz.campaign.startup import started
from difffuzz.campaign.suspects import Suspects
from difffuzz.case.dtypes import FLOAT8, FORMATS, NUMBERS, SIGNED, Array, cast, ulp
from difffuzz.case.model import Call, Case, Data, View
from difffuzz.case.native import numpy_dtype
from difffuzz.case.operator import Operator
from difffuzz.errors import InputError
from difffuzz.oracle.comparison import Comparison, References
from difffuzz.subject import subject_named
from difffuzz.triage.lab import Examined
from difffuzz.triage.suspect import Suspect

CHUNK = 2**16  # Inputs in one call.
CURVE_POINTS = 128  # For the plot, the range is divided into so many parts, and each keeps its worst error.


@dataclass(frozen=True)
class Space:
    """The inputs of one sweep. A dtype's values are numbered in their order, with NaNs at both ends."""

    op: str
    arity: int
    dtype: str
    first: int  # The number of the first value in the range,
    count: int  # and how many values that has.
    samples: int | None  # None where every input is tried.
    to: str | None = None  # The dtype of a cast.

    @property
    def inputs(self) -> int:
        return self.samples or int(self.count**self.arity)

    @property
    def chunks(self) -> int:
        return -(-self.inputs // CHUNK)

    def ordinals(self, chunk: int) -> list[Array]:
        """Return a chunk's inputs: for each operand, its values' numbers less `first`. The first operand's ascend."""
        places = np.arange(chunk * CHUNK, min((chunk + 1) * CHUNK, self.inputs), dtype=np.uint64)
        binary = self.arity == 2
        if self.samples is None:
            return [*np.divmod(places, np.uint64(self.count))] if binary else [places]
        rng = np.random.default_rng(chunk)
        others = []
        if binary:  # In each chunk, the second operand covers the whole range in a random order.
            others.append(self._stratified(rng, rng.permutation(len(places)).astype(np.uint64), len(places)))
        return [self._stratified(rng, places, self.inputs), *others]

    def _stratified(self, rng: np.random.Generator, strata: Array, total: int) -> Array:
        """Divide the range into `total` equal parts, and draw a number from each of the parts `strata`."""
        width, rest = divmod(self.count, total)
        starts = strata * np.uint64(width % 2**64) + (strata * (rest / total)).astype(np.uint64)
        return starts + rng.integers(max(width, 1), size=len(strata), dtype=np.uint64)

    def values(self, ordinals: Array) -> Array:
        """Return the values that have these numbers, less `first`. A number is a value's bits, put in order."""
        width = _width(self.dtype)
        words, sign = (ordinals + np.uint64(self.first)).astype(f"u{width // 8}"), 1 << width - 1
        if self.dtype not in FORMATS:
            return (words ^ sign if self.dtype in SIGNED else words).view(self.dtype)
        words = np.where(words >= sign, words ^ sign, ~words)
        return cast(words.view(numpy_dtype(self.dtype)), self.dtype)


def _width(dtype: str) -> int:
    return 8 * numpy_dtype(dtype).itemsize


def space(op: Operator, dtype: str, bounds: tuple[float, float] | None, samples: int | None) -> Space:
    """Return the inputs within `bounds`. Without `samples`, all of them if that is at most 2^32, or 2^16 pairs."""
    first, count = 0, 2 ** _width(dtype)
    if bounds:
        whole = Space(op.name, op.arity, dtype, 0, count, None)
        first, stop = (_search(whole, bound, inclusive) for bound, inclusive in zip(bounds, (False, True)))
        if (count := stop - first) <= 0:
            raise InputError(f"no {dtype} lies between {bounds[0]} and {bounds[1]}")
    inputs = count**op.arity
    most = samples or (2**32 if op.arity == 1 else 2**16)
    return Space(op.name, op.arity, dtype, first, count, None if inputs <= most else samples or min(2**22, inputs))


def _search(whole: Space, bound: float, inclusive: bool) -> int:
    """Count by bisection the values that lie below the bound, or if `inclusive`, not above it."""
    low, high = 0, whole.count
    while low < high:
        middle = (low + high) // 2
        value = whole.values(np.array([middle], np.uint64)).item()
        is_first_nan = value != value and middle < whole.count // 2  # NaNs lie at both ends.
        below = is_first_nan or value < bound or (inclusive and value == bound)
        low, high = (middle + 1, high) if below else (low, middle)
    return low


def spaces(plan: Plan, bounds: tuple[float, float] | None, samples: int | None, to: str | None) -> list[Space]:
    """Return a space for each of the plan's operators and dtypes that can be swept. `to` is the dtype of a cast."""
    if to and {name for name, _ in plan.cells} != {"astype"}:
        raise InputError("--to goes with the operator astype alone")
    found = [
        replace(space(replace(op, arity=op.arity or 1), dtype, bounds, samples), to=to)
        for name, dtype in plan.cells
        if (op := plan.project.catalogue.get(name))
        and op.elementwise
        and (op.arity or to)
        and not op.unpromoted
        and dtype in NUMBERS + FLOAT8
    ]
    if not found:
        raise InputError("a sweep needs elementwise operators of one or two operands, and a real dtype that they take")
    return found


def sweep(plan: Plan, work: list[Space], job: int, jobs: int) -> Iterator[Event]:
    """Run this job's share of the chunks on each backend. Yield their accuracy, and findings as a run does."""
    with started(plan) as (suspects, ready):
        for label, traits in ready.backends.items():
            if not subject_named(traits.subject).portable:
                raise InputError(f"{label} has none of difffuzz's operators, so it cannot be swept. Use -b")
        yield ready
        for number, each in enumerate(work):
            for chunk in range((job - number) % jobs, each.chunks, jobs):
                yield from _sweep_a_chunk(suspects, plan.project.catalogue[each.op], each, each.ordinals(chunk))
        yield suspects.take_tally()


def _sweep_a_chunk(suspects: Suspects, op: Operator, each: Space, ordinals: list[Array]) -> Iterator[Event]:
    references, found = References(_case(op, each, ordinals)), []
    defined, left_out = references.defined_elements(), 0
    if defined.any() and not defined.all():
        ordinals, left_out = [column[defined] for column in ordinals], int(np.count_nonzero(~defined))
        references = References(_case(op, each, ordinals))
    for backend in suspects.investigator.backends:
        examined = suspects.lab.judge(backend, references, backend.run(case := references.case)[0])
        suspects.tally.count(backend.label, case, *examined)
        found += [Suspect(backend, case, failure) for failure in examined.verdict.discrepancies]
        with np.errstate(all="ignore"):
            measured = _measure(each, ordinals[0], references, examined)
        accuracy = Accuracy(each.op, each.dtype, backend.label, each.samples is None, **measured)
        yield replace(accuracy, skipped=accuracy.skipped + left_out)
    yield from suspects.follow(found)


def _case(op: Operator, each: Space, ordinals: list[Array]) -> Case:
    views = tuple(View(number, (len(ordinals[0]),), (1,)) for number in range(len(ordinals)))
    buffers = tuple(Data(each.dtype, each.values(column)[None]) for column in ordinals)
    return Case(buffers, (Call(op, views, {"dtype": each.to} if each.to else dict(op.params)),))


def _measure(each: Space, ordinals: Array, references: References, examined: Examined) -> dict[str, Array]:
    """Return a chunk's fields of `Accuracy`. What a policy predicts, and what is undecided, counts as skipped."""
    (outcome, verdict), size = examined, len(ordinals)
    if not verdict.values:
        return {"skipped": size, "reason": outcome.message or "no result could be judged"}
    dtype, got = outcome.outputs[0].dtype, outcome.outputs[0].values[0]
    comparison = Comparison(references, outcome)
    expected = comparison.expected(replace(comparison.reading, via=(None,)) if each.to else None)[0]
    mid, nearest = expected.mid[0], cast(expected.mid[0], dtype)
    judged = np.broadcast_to(np.isfinite(expected.rad), (1, size))[0] & ~verdict.excused[0][0]
    errors = np.abs(got - mid) / ulp(mid, dtype) if dtype in FORMATS else np.abs(got.astype(float) - nearest)
    errors = np.where(judged & np.isfinite(errors), errors, 0).astype(np.float64)
    part = max(size * each.chunks // CURVE_POINTS, 1)
    peaks = [start + int(np.argmax(errors[start : start + part])) for start in range(0, size, part)]
    inputs = [buffer.values[0] for buffer in references.case.buffers]
    worst = max(peaks, key=errors.__getitem__)
    return {
        "inputs": int(np.count_nonzero(judged)),
        "skipped": size - int(np.count_nonzero(judged)),
        "correct": int(np.count_nonzero(judged & ((got == nearest) | ((got != got) & (nearest != nearest))))),
        "wrong": verdict.wrong,
        "max_ulp": min(float(errors[worst]), 1e300),
        "at": tuple(column[worst].item() for column in inputs),
        "curve": {
            int(ordinals[peak]) * CURVE_POINTS // each.count: (min(float(errors[peak]), 1e300), float(inputs[0][peak]))
            for peak in sorted(peaks, key=errors.__getitem__)
            if math.isfinite(inputs[0][peak])
        },
    }
