"""One outcome held against the reference, under any reading of its case."""

import functools
import itertools
from collections.abc import Iterator

import numpy as np

from difffuzz.case.batching import unbatched
from difffuzz.case.dtypes import COMPLEX, FORMATS, INTEGERS, NARROW, UNFLUSHED, Array, cast, holds, limits
from difffuzz.case.measured import Measured
from difffuzz.case.model import Case, Data, Outcome, Shape, View
from difffuzz.case.quick import cached_property, replace
from difffuzz.operators.evaluate import Expected, Reading, call_dtypes, evaluate, flushed, laws_of, refusing
from difffuzz.oracle.bounds import part_of, rejected
from difffuzz.oracle.laws import with_laws
from difffuzz.oracle.summation_orders import sharpened

Masks = list[Array]  # One for each output.
Places = tuple[Array, ...]  # Of some elements of one output, as `np.nonzero` gives them.
MOST_READINGS = 16


class References:
    """The references of one case, each computed once however many backends need it."""

    def __init__(self, case: Case, precise: bool = False) -> None:
        self.case = case
        self.precise = precise
        self.broadcast = False  # They are of a batch's members, which share an operand.
        self._known: dict[Reading, list[Expected]] = {}
        self.measured: dict[tuple[int, int], list[Measured] | str] = {}  # By row and count of noisy runs.

    @cached_property
    def of_members(self) -> tuple["References", Shape]:
        """The references of the calls that `vmap` stands for, with the lengths of its batches."""
        with refusing():
            case, lengths = unbatched(self.case)
        members = References(case, self.precise)
        maps = [each.over for each in self.case.transforms if each.kind == "vmap"]
        members.broadcast = any(view not in over for over in maps for view in self.case.inputs)
        return members, lengths

    def under(self, reading: Reading) -> list[Expected]:
        """Return the reference of each output under a reading, for all of the case's rows."""
        if reading not in self._known:
            precise, approximate = self.precise and not reading.summation_order, reading.approximate or self.broadcast
            self._known[reading] = evaluate(self.case, replace(reading, precise=precise, approximate=approximate))
        return self._known[reading]

    def defined_elements(self) -> Array:
        """Mark the elements of one row that have an answer. A library may refuse a whole call for one without."""
        if self.case.dtype in FORMATS:  # There a NaN is an answer.
            return np.ones(self.case.elements, bool)
        expected = self.under(Reading(call_dtypes(self.case)[-1][0]))[0]
        return np.ones(self.case.elements, bool) if expected.undefined is None else ~expected.undefined[0]


class Comparison:
    """Holds an outcome against the reference. Its masks and arrays have the outcome's rows as their first axis."""

    def __init__(self, references: References, outcome: Outcome) -> None:
        self.references = references
        self.case = references.case
        self.outcome = outcome
        self.operator = self.case.call.operator
        self.rows = slice(None) if len(outcome.rows) == self.case.rows else list(outcome.rows)
        # The framework's rule for a pair of operands is beside the point if one is a mask, an index or an exponent.
        last_two = range(len(self.case.call.args))[-2:]
        self.promoted = None if any(each in self.operator.unpromoted for each in last_two) else outcome.promoted
        self.result_dtype = outcome.outputs[0].dtype
        self.dtype = self._working_dtype()
        self.reading = Reading(self.dtype)
        self._sharpened: dict[Reading, list[Expected]] = {}
        self.laws = len(laws_of(self.case))  # So many outputs are the values of laws, once the shapes are right.
        if self.laws and [got.shape[1:] for _, got in outcome.outputs] == self.shapes():
            self.outcome = with_laws(self.case, outcome)

    def against(self, case: Case) -> "Comparison":
        """Compare the same outcome with the reference of another case."""
        return Comparison(References(case), self.outcome)

    def shapes(self) -> list[Shape]:
        """Return the shapes that the results should have."""
        expected = self.expected()
        return [each.mid.shape[1:] for each in expected[: len(expected) - self.laws]]

    @property
    def must_give_floats(self) -> bool:
        """Whether no framework's rule makes the first result an integer or a boolean."""
        case, op = self.case, self.operator
        if op.result in ("float", "real", "complex"):
            return True
        operands = {case.dtype_of(view) for view in case.inputs if view not in case.call.unpromoted}
        if op.result in ("bool", "index") or call_dtypes(case)[-1][1] not in FORMATS or len(case.calls) > 1:
            return False
        return bool(operands) and operands <= FORMATS.keys()

    def _working_dtype(self) -> str:
        """Return the dtype that the backend chose to work in. Values are judged in that."""
        case, result = self.case, self.result_dtype
        if case.gradient:
            return case.dtype_of(case.seeds[0])
        if result not in FORMATS and self.must_give_floats:  # That is a wrong dtype, and no arithmetic to judge in.
            return call_dtypes(case)[-1][0]
        gives_a_part = case.dtype in COMPLEX and result not in COMPLEX and not case.call.params.get("dtype")
        if self.operator.result not in ("bool", "index") and not gives_a_part:
            return result
        if self.promoted:
            return self.promoted
        dtypes = {case.dtype_of(view) for view in case.inputs}
        # A Python number takes the array's dtype, unless it is of a higher kind.
        typed = {case.dtype_of(view) for view in case.inputs if view.scalar != "python"}
        if len(case.calls) > 1 or len(dtypes) == 1 or (len(typed) == 1 and _widest(typed) == _widest(dtypes)):
            return call_dtypes(case)[-1][0]
        return _widest(dtypes)

    def expected(self, reading: Reading | None = None) -> list[Expected]:
        """Return the reference of each output for the outcome's rows, by default under the standard reading."""
        outputs = self.references.under(reading or self.reading)
        if self.operator.result == "bool" and self.result_dtype in FORMATS:  # Written into a float array.
            outputs = [replace(each, mid=each.mid.astype(np.float64)) for each in outputs]
        return outputs if isinstance(self.rows, slice) else [part_of(each, self.rows) for each in outputs]

    def sharpened(self, reading: Reading | None = None) -> list[Expected]:
        """Return what is expected, with bounds that real orders of summation have narrowed."""
        reading = reading or self.reading
        if reading.dtype not in FORMATS or self.case.elementwise or reading.narrow:
            return self.expected(reading)

        def in_order(output: int, number: int) -> Expected:
            return self.expected(replace(reading, summation_order=number))[output]

        if reading not in self._sharpened:
            self._sharpened[reading] = [
                sharpened(got, expected, _coarser(dtype, reading.dtype), functools.partial(in_order, output))
                for output, ((dtype, got), expected) in enumerate(zip(self.outcome.outputs, self.expected(reading)))
            ]
        return self._sharpened[reading]

    def operand(self, view: View) -> Array:
        """Return an input's values, with axes added so that it broadcasts against an elementwise result."""
        values = self.case.read(view)[self.rows]
        return values.reshape(len(values), *(1,) * (self.got[0].ndim - values.ndim), *view.shape)

    @property
    def first_operand(self) -> Array:
        return self.operand(self.case.inputs[0])

    @cached_property
    def got(self) -> list[Array]:
        return self._untied(self.reading)

    def _untied(self, reading: Reading) -> list[Array]:
        """Return the results, with ties broken as the reference breaks them. Flushed subnormals tie with zero."""
        got = [values for _, values in self.outcome.outputs]
        if self.operator.untie and len(self.case.calls) == 1 and not self.case.nest:
            inputs = [self.case.read(view)[self.rows] for view in self.case.call.args if isinstance(view, View)]
            if reading.flush and any(reading.flush):
                inputs = [flushed(each, self.case.dtype) for each in inputs]
            got[0] = np.stack([self.operator.untie(*row, **self.case.call.params) for row in zip(got[0], *inputs)])
        return got

    @cached_property
    def wrong(self) -> Masks:
        return self._wrong_under(self.reading)

    @property
    def right(self) -> Masks:
        return [~mask for mask in self.wrong]

    def explained_by(self, *readings: Reading) -> Masks:
        """Mark the wrong elements that one of these readings predicts. Each is tried only on the rows still left."""
        left = [np.array(mask) for mask in self.wrong]
        for reading in readings:
            rows = np.flatnonzero(np.any([mask.any(tuple(range(1, mask.ndim))) for mask in left], 0))
            if not rows.size:
                break
            for mask, still in zip(left, self._of_rows(rows)._wrong_under(reading)):
                mask[rows] &= still
        return [before & ~after for before, after in zip(self.wrong, left)]

    def _of_rows(self, rows: Array) -> "Comparison":
        if len(rows) == len(self.outcome.rows):
            return self
        references = References(self.case.take([self.outcome.rows[row] for row in rows]), self.references.precise)
        outputs = tuple(Data(dtype, values[rows]) for dtype, values in self.outcome.outputs)
        outcome = replace(self.outcome, rows=tuple(range(len(rows))), outputs=outputs, side_effects=())
        return Comparison(references, outcome)

    def _wrong_under(self, reading: Reading) -> Masks:
        """Mark the elements that no valid variant of this reading gives."""
        masks = self._rejected(reading)
        variants = itertools.islice(self._variants(reading), MOST_READINGS)
        while any_of(masks) and (variant := next(variants, None)):
            masks = [mask & other for mask, other in zip(masks, self._rejected(variant))]
        if reading.dtype in INTEGERS and not reading.wrap and self.operator.result != "bool" and any_of(masks):
            # Where the true answer does not fit, a scalar that does not fit may as well be wrapped first.
            (low, high), mid = limits(reading.dtype), self.expected(reading)[0].mid
            masks[0] &= ((low <= mid) & (mid <= high)) | self._rejected(replace(reading, wrap=True))[0]
        return masks

    def _rejected(self, reading: Reading) -> Masks:
        masks = []
        results = self._untied(reading) if reading.flush else self.got
        for (dtype, _), got, expected in zip(self.outcome.outputs, results, self.sharpened(reading)):
            slack = 2 * FORMATS["float32"].unit if reading.via and dtype in NARROW else 0.0
            if reading.dtype in FORMATS and dtype in FORMATS and reading.dtype != dtype:
                slack += FORMATS[reading.dtype].unit
            elif reading.dtype != self.dtype and reading.dtype not in FORMATS:
                expected = replace(expected, mid=cast(expected.mid, reading.dtype))
            masks.append(rejected(got, expected, dtype, slack))
            if reading.flush is not None and dtype in FORMATS and dtype not in UNFLUSHED:
                masks[-1] &= ~_same_once_flushed(got, expected, dtype)
        if self.operator.chooses and len(self.case.calls) > 1 and not self.case.writes:
            masks[0] = masks[0] | ~_is_among(results[0], self.expected(replace(reading, choices=True))[0].mid)
        return masks

    def _variants(self, reading: Reading) -> Iterator[Reading]:
        """Yield the other valid readings: an operand is rounded to the working dtype, a wider float, or not at all."""
        case = self.case
        # A call with a destination may work in its own dtype.
        if case.call.destination and not case.writes and self.operator.result not in ("bool", "index"):
            own = self.promoted or call_dtypes(case)[-1][0]
            if own != reading.dtype:
                yield replace(reading, dtype=own)
        if reading.dtype not in FORMATS or len(case.calls) > 1:
            return
        wider = [each for each in ("float32", "float64") if each != reading.dtype and holds(each, reading.dtype)]
        choices = []
        for dtype in map(case.dtype_of, case.views):
            others = [] if holds(reading.dtype, dtype) else [*(w for w in wider if not holds(w, dtype)), None]
            choices.append([*others, reading.dtype])
        if any(len(each) > 1 for each in choices):
            yield from (replace(reading, via=via) for via in itertools.product(*choices))
        if reading.dtype not in ("float64", *COMPLEX) and {"int64", "uint64"} & {*map(case.dtype_of, case.inputs)}:
            # Only a long double holds all their digits, and the last one decides the sign of a power.
            yield replace(reading, dtype="float64", via=(None,) * len(case.views))


def _is_among(indices: Array, choices: Array) -> Array:
    return np.any((np.arange(choices.shape[-1]) == indices[..., None]) & (choices > 0), -1)


def _coarser(result: str, working: str) -> str:
    return working if result in FORMATS and FORMATS[working].digits < FORMATS[result].digits else result


def _widest(dtypes: set[str]) -> str:
    kinds = {"complex128": COMPLEX, "float64": FORMATS, "int64": INTEGERS}
    return next((widest for widest, kind in kinds.items() if not dtypes.isdisjoint(kind)), "bool")


def _same_once_flushed(got: Array, expected: Expected, dtype: str) -> Array:
    """Mark where both count as zero, and at least one of them only because it is subnormal."""
    normal, size = FORMATS[dtype].normal, np.abs(expected.mid)
    return (np.abs(got) < normal) & (size - expected.rad <= normal) & ((got != 0) | (size > 0))


def any_of(masks: Masks) -> bool:
    return any(mask.any() for mask in masks)
