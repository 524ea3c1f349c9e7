"""Where a framework's elementwise function is known to be wrong, and by how much. Any other error is a new bug."""

import csv
import functools
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from difffuzz.case.dtypes import COMPLEX, FORMATS, Array, cast, ulp
from difffuzz.case.model import View
from difffuzz.oracle.comparison import Comparison, Places
from difffuzz.oracle.discrepancy import ORDINARY

SYMPTOMS = ("nan", "infinite", "zero", "far", "near", "finite")  # A far result is off by more than the answer.
SPECIAL = ("inf", "nan")
EXTREME = ("min", "max")
NEXT_TO_ZERO = 0.1
GROWTH = 8  # A region covers errors of up to so many times the worst that was measured.


Span = tuple[float, float]  # From, to. NaN stands for itself.


class Region(NamedTuple):
    dtype: str  # Empty for any.
    symptoms: set[str]
    ulps: float
    error: float  # The worst among results below 1. Next to a function's zero, it bounds what the ULP cannot.
    inputs: list[list[Span]]  # For each operand, or part of a complex one.


Regions = Mapping[tuple[str, str, int], Sequence[Region]]  # By framework, operator and order of derivative.


class Errors(NamedTuple):
    """The inputs and the errors of some wrong elements."""

    inputs: list[Array]
    symptoms: Array  # Places in SYMPTOMS.
    ulps: Array
    sizes: Array  # 0 unless the answer is below 1.


def symptoms(got: Array, want: Array) -> Array:
    """Return each result's place in `SYMPTOMS`. The last is a number where an infinity or a NaN is due."""
    with np.errstate(all="ignore"):
        signs = [np.isnan(got), np.isinf(got), got == 0, np.abs(got - want) > np.abs(want), np.isfinite(want)]
    return np.where(np.isfinite(got) & ~np.isfinite(want), 5, np.select(signs, range(5)))


def errors_at(comparison: Comparison, output: int, places: Places) -> Errors:
    dtype, shape = comparison.outcome.outputs[output].dtype, comparison.got[output].shape
    got = comparison.got[output][places].astype(complex)
    want = cast(comparison.expected()[output].mid[places], dtype).astype(complex)
    sizes = np.nan_to_num(np.abs(got - want), posinf=0)
    ulps = np.nan_to_num(sizes / ulp(want, dtype)) if dtype in FORMATS else sizes
    small = np.where(np.abs(want) < 1, sizes, 0)
    inputs = [np.broadcast_to(values, shape)[places] for values in _inputs(comparison)]
    return Errors(inputs, symptoms(got, want), ulps, small)


def _inputs(comparison: Comparison) -> Iterator[Array]:
    for view in (*comparison.case.call.args, *comparison.case.seeds[:1]):
        values = comparison.operand(view).astype(complex) if isinstance(view, View) else np.complex128(0)
        yield from (values.real, values.imag) if comparison.dtype in COMPLEX else (values.real,)


def inside(regions: Sequence[Region], comparison: Comparison, output: int, places: Places) -> Array:
    """Mark the wrong elements whose inputs and errors lie in one of these regions."""
    errors, found = errors_at(comparison, output, places), np.zeros(len(places[0]), bool)
    for region in regions:
        if region.dtype in ("", comparison.dtype) and len(region.inputs) == len(errors.inputs):
            alike = np.isin(errors.symptoms, [*map(SYMPTOMS.index, region.symptoms)]) & (errors.ulps <= region.ulps)
            alike |= (errors.sizes > 0) & (errors.sizes <= region.error)
            if not alike.any():
                continue
            for spans, values in zip(region.inputs, errors.inputs):
                alike &= np.any([np.isnan(values) if a != a else (a <= values) & (values <= b) for a, b in spans], 0)
            found |= alike
    return found


@functools.cache
def read(path: Path) -> Regions:
    """Read a file of measured regions."""
    regions = defaultdict(list)
    with path.open(encoding="utf-8") as file:
        for framework, op, order, *measured in csv.reader(file, delimiter="\t"):
            regions[framework, op, int(order)].append(_with_margins(bool(int(order)), *measured))
    return dict(regions)


def _with_margins(gradient: bool, dtype: str, symptom: str, ulps: str, error: str, *inputs: str) -> Region:
    """Make a region of one measured line, with margins, since a sample misses corners.

    It is tight among ordinary numbers, and loose where a special or extreme one is its cause. Digits are lost by
    degrees, so it also covers errors that are milder than its own.
    """
    text = " ".join(inputs)
    special = any(word in text for word in SPECIAL) or "0" in inputs  # That zero may be a negative one.
    # An integer's limits look like any other number.
    loose = any(word in text for word in (*SPECIAL, *EXTREME)) or dtype not in FORMATS
    spans = [_spans(each, loose or (gradient and i == len(inputs) - 1)) for i, each in enumerate(inputs)]
    symptoms = {symptom, "near"}
    if loose and symptom in ("nan", "infinite"):
        symptoms |= {"nan", "infinite"}
    most_ulps, most_error = np.inf, 0.0
    if symptom == "near" or (symptom == "far" and not loose):
        most_ulps, most_error = (GROWTH**2 if loose else GROWTH) * float(ulps), GROWTH * float(error)
    return Region("" if special else dtype, symptoms, most_ulps, most_error, spans)


def _spans(text: str, loose: bool) -> list[Span]:
    """Parse words such as "-inf 0 nan -80..-2.5 1..max". If `loose`, any ordinary number stands for all."""
    words = text.replace("min", "5e-324").replace("max", repr(FORMATS["float64"].largest)).split()
    spans = [(float(word.partition("..")[0]), float(word.rpartition("..")[2])) for word in words]
    sizes = [sorted(map(abs, span)) for span in spans]
    if loose and any(low <= ORDINARY[1] and (high >= ORDINARY[0] or not high) for low, high in sizes):
        return [*spans, (-ORDINARY[1], ORDINARY[1])]
    least = max((low for low, _ in sizes if 0 < low < NEXT_TO_ZERO), default=None)
    return spans if least is None else [*spans, (-least, least)]
