"""Sorts wrong elements by kind of error and by the class of value that triggered it, and describes the worst."""

import functools
from collections.abc import Iterator

import numpy as np

from difffuzz.case.dtypes import COMPLEX, FINITE, FLOAT8, FORMATS, HALVES, INTEGERS, Array, cast, limits, ulp
from difffuzz.case.model import Case
from difffuzz.case.text import number
from difffuzz.oracle.bounds import ends, radii_of, radius, rejected
from difffuzz.oracle.comparison import Comparison, Masks, Places
from difffuzz.oracle.discrepancy import ORDINARY, TRIGGERS, Discrepancy, Kind, Trigger, wrong_element
from difffuzz.oracle.elements import SYMPTOMS, Elements, Recogniser, relative_errors, symptom_named, symptoms
from difffuzz.oracle.models import BEHAVIOURS, nothing

KINDS: tuple[Kind, ...] = ("value", "overflow", "special-value", "precision")
LARGEST_ORDINARY_INTEGER = 2**24
LARGEST_IMPRECISION = 2.0**-6  # A larger relative error is a wrong value. The narrow types go by ULP.
IMPRECISE_ULPS = dict.fromkeys(HALVES, 64) | dict.fromkeys(FLOAT8, 2)
MOST_ULPS = 1e300


def trigger_levels(values: Array, dtype: str, working: str = "") -> Array:
    """Return each element's place in `TRIGGERS`: 0 if it is ordinary, 1 if extreme, and 2 if special."""
    if dtype in COMPLEX:
        return np.maximum(trigger_levels(values.real, "float64"), trigger_levels(values.imag, "float64"))
    if dtype in FORMATS:
        size = np.abs(values).astype(np.float64)
        special = ~np.isfinite(size) | ((size == 0) & np.signbit(values))
        return np.where(special, 2, (size > ORDINARY[1]) | ((size < ORDINARY[0]) & (size > 0)))
    low, high = limits(working if working in INTEGERS else dtype)
    size = values.astype(np.float64)
    return ((np.abs(size) > LARGEST_ORDINARY_INTEGER) | (size > high) | (size < low + (low < 0))).astype(int)


def case_trigger(case: Case, row: int, working: str = "") -> Trigger:
    """Return the least usual class of value among one row's inputs. An integer outside `working` is extreme."""
    classes = [trigger_levels(case.read(v)[row], case.dtype_of(v), working).max(initial=0) for v in case.inputs]
    return TRIGGERS[int(max(classes))]


def classify(
    comparison: Comparison, output: int, wrong: Array, policy: str, recognise: Recogniser | None = None
) -> Iterator[Discrepancy]:
    """Yield a discrepancy for each kind and trigger among the wrong elements, and for each known bug among those."""
    dtype, expected = comparison.outcome.outputs[output].dtype, comparison.expected()[output]
    places = np.nonzero(wrong)
    got, mid = comparison.got[output][places], expected.mid[places]
    triggers = _triggers(comparison, wrong, places)
    if dtype in FORMATS:
        kinds, errors, triggers = _float_errors(got, mid, dtype, triggers, comparison.case.elementwise)
        kinds, rank = _ranked(comparison, output, places, kinds, errors)
    else:
        low, high = limits(dtype)
        kinds = np.asarray(((mid < low) | (mid > high)) & (dtype != "bool"), int)
        errors = rank = np.zeros(len(got))
    classes, scales = kinds * len(TRIGGERS) + triggers, _scales(comparison, expected.mid)[places[0]]
    known = np.full(len(got), "", object)
    if recognise and not policy:
        for members, elements in _by_symptom(comparison, output, places, classes, scales):
            known[members] = recognise(elements)
        numbers = {key: number for number, key in enumerate(dict.fromkeys(known.tolist()))}
        classes = classes * len(numbers) + np.array([numbers[key] for key in known.tolist()])
    of_complex = any(buffer.dtype in COMPLEX for buffer in comparison.case.buffers)
    for each in np.unique(classes).tolist():
        worst = np.argmax(np.where(classes == each, rank, -1))
        place = tuple(int(axis[worst]) for axis in places)
        facts = {"row": comparison.outcome.rows[place[0]], "output": output, "index": place[1:], "policy": policy}
        facts |= {"trigger": TRIGGERS[triggers[worst]], "of_complex": of_complex, "known": known[worst]}
        facts |= {"ulps": float(errors[worst]), "scale": float(scales[worst]), **_measures(comparison, output, place)}
        yield wrong_element(KINDS[kinds[worst]], dtype, got[worst], cast(mid[worst], dtype), wrong[place[0]], **facts)
        if policy:  # One example of it is enough.
            return


def _scales(comparison: Comparison, mid: Array) -> Array:
    """Return the RMS of each row's finite answers, beside which an error is measured. 0 for an elementwise call."""
    if comparison.case.elementwise or mid.dtype.kind not in "fc":
        return np.zeros(len(mid))
    sizes = np.abs(mid).astype(np.float64).reshape(len(mid), -1)
    return np.hypot.reduce(np.where(np.isfinite(sizes), sizes, 0) / np.sqrt(sizes.shape[1]), axis=1, initial=0)


def _by_symptom(
    comparison: Comparison, output: int, places: Places, classes: Array, scales: Array
) -> Iterator[tuple[Array, Elements]]:
    """Split the wrong elements by class and by symptom. Yield each part with its positions among the `places`."""
    dtype = comparison.outcome.outputs[output].dtype
    got = comparison.got[output][places].astype(complex)
    want = cast(comparison.expected()[output].mid[places], dtype).astype(complex)
    errors, rows = relative_errors(got, want, scales, dtype), np.array(comparison.outcome.rows)[places[0]]
    predicted = functools.cache(lambda name: _predicted(comparison, name)[output][places])
    parts = classes * len(SYMPTOMS) + symptoms(got, want)
    for part in np.unique(parts).tolist():
        own = np.flatnonzero(parts == part)
        symptom = symptom_named(part % len(SYMPTOMS), ordinary=part // len(SYMPTOMS) % len(TRIGGERS) == 0)
        index = tuple(axis[own] for axis in places[1:])
        elements = Elements(comparison.case, symptom, dtype, output, rows[own], index, want[own], errors[own])
        elements.predicted = functools.partial(lambda own, name: predicted(name)[own], own)
        yield own, elements


def _predicted(comparison: Comparison, name: str) -> Masks:
    return BEHAVIOURS.get(name, nothing)(comparison)


def _ranked(comparison: Comparison, output: int, places: Places, kinds: Array, errors: Array) -> tuple[Array, Array]:
    """Return the kinds, and how well each element shows the failure.

    What only the summation orders refuse is imprecise, even next to zero.
    """
    sharp, dtype = comparison.sharpened()[output], comparison.outcome.outputs[output].dtype
    if sharp.noise is None:
        return kinds, errors
    in_bound = ~rejected(comparison.got[output], comparison.expected()[output], dtype)[places]
    excess = np.abs(comparison.got[output][places] - sharp.mid[places]) / sharp.rad[places]
    # Elements that are outside the bound as well show the failure better.
    return np.where(in_bound, KINDS.index("precision"), kinds), np.where(in_bound, -1 / (1 + excess), errors)


def _triggers(comparison: Comparison, wrong: Array, places: Places) -> Array:
    case, working = comparison.case, comparison.reading.dtype
    classes = []
    for view in case.inputs:
        if case.elementwise:
            values = np.broadcast_to(comparison.operand(view), wrong.shape)[places]
            classes.append(trigger_levels(values, case.dtype_of(view), working))
        else:
            rows = trigger_levels(case.read(view)[comparison.rows], case.dtype_of(view)).reshape(len(wrong), view.size)
            classes.append(rows.max(1, initial=0)[places[0]])
    return np.maximum.reduce(classes)


def _float_errors(got: Array, mid: Array, dtype: str, triggers: Array, local: bool) -> tuple[Array, Array, Array]:
    """Return each element's place in `KINDS`, its error in ULP, and its place in `TRIGGERS`."""
    form, want = FORMATS[dtype], cast(mid, dtype)
    finite = np.isfinite(got) & np.isfinite(want)
    ulps = np.where(finite, np.fmin(np.abs(got - mid) / ulp(mid, dtype), MOST_ULPS), 0).astype(np.float64)
    imprecise = ulps <= IMPRECISE_ULPS.get(dtype, LARGEST_IMPRECISION / (2 * form.unit))
    overflow = (np.isinf(got) != np.isinf(want)) & ~np.isnan(got) & np.isfinite(mid) & ~((triggers == 2) & local)
    if dtype == FINITE:
        overflow |= np.isnan(want) & (np.abs(got) == form.largest)
    zero_sign = got == want
    if dtype in COMPLEX:  # Few promise how a complex infinity or NaN is written, even where one is due.
        overflow |= np.isinf(want) & np.isnan(got) & np.isfinite(mid) & (triggers < 2)
        triggers = np.where(np.isfinite(want), triggers, 2)
    imprecise &= (got != 0) & (want != 0)
    kinds = np.select([overflow, ~finite | zero_sign, imprecise], [1, 2, 3], 0)
    size = np.abs(mid)
    at_the_edge = np.isfinite(mid) & ((size > form.largest / 4) | ((size < form.normal) & (size > 0)))
    return kinds, ulps, np.where(zero_sign, 3, np.maximum(triggers, at_the_edge))


def _measures(comparison: Comparison, output: int, place: tuple[int, ...]) -> dict[str, Array]:
    """Return the fields of a discrepancy that say what is right at an element, and how large the error is."""
    dtype, expected = comparison.outcome.outputs[output].dtype, comparison.sharpened()[output]
    mid, rad = expected.mid[place], radii_of(expected)[place]
    if dtype not in FORMATS:
        return {"exact": str(int(mid)) if abs(int(mid)) < 2**64 else ""}
    rad = radius(mid, rad, dtype)
    low, high = ("", repr(float(rad))) if dtype in COMPLEX else (number(end, dtype) for end in ends(mid, rad, dtype))
    want, got = expected.mid[place[0], ...], comparison.got[output][place[0], ...]
    finite = np.isfinite(want) & np.isfinite(got)
    rms = np.hypot.reduce(np.abs(got - want)[finite], initial=0) / np.hypot.reduce(np.abs(want)[finite], initial=0)
    return {
        "exact": str(mid),
        "low": low,
        "high": high,
        "bound": float(np.fmin(np.fmax(rad / ulp(mid, dtype), 0.5), MOST_ULPS)),
        "rms": float(np.fmin(rms, MOST_ULPS)) if rms == rms else 0.0,
    }
