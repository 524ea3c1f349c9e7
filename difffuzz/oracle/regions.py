"""Where a framework's elementwise function is known to be wrong, and by how much. Any other error is news."""

import csv
import functools
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from difffuzz.case.dtypes import COMPLEX, FORMATS, Array, cast, ulp
from difffuzz.case.model import View
from difffuzz.oracle.comparison import Comparison
from difffuzz.oracle.discrepancy import ORDINARY

SYMPTOMS = ("nan", "infinite", "zero", "far", "near", "finite")  # A far result is off by more than the answer.
SPECIAL = ("inf", "nan")
WILD = (*SPECIAL, "min", "max")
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
    """Of some wrong elements."""

    inputs: list[Array]
    symptoms: Array  # Places in SYMPTOMS.
    ulps: Array
    sizes: Array  # 0 unless the answer is below 1.


def symptoms(got: Array, want: Array) -> Array:
    """The last is a number where an infinity or a NaN is due."""
    with np.errstate(all="ignore"):
        signs = [np.isnan(got), np.isinf(got), got == 0, np.abs(got - want) > np.abs(want), np.isfinite(want)]
    return np.where(np.isfinite(got) & ~np.isfinite(want), 5, np.select(signs, range(5)))


def errors_at(c: Comparison, output: int, places: tuple[Array, ...]) -> Errors:
    dtype, got, mid = c.outcome.outputs[output].dtype, c.got[output], c.expected()[output].mid[places]
    shape, got, want = got.shape, got[places].astype(complex), cast(mid, dtype).astype(complex)
    sizes = np.nan_to_num(np.abs(got - want), posinf=0)
    ulps = np.nan_to_num(sizes / ulp(want, dtype)) if dtype in FORMATS else sizes
    small = np.where(np.abs(want) < 1, sizes, 0)
    return Errors([np.broadcast_to(x, shape)[places] for x in _inputs(c)], symptoms(got, want), ulps, small)


def _inputs(c: Comparison) -> Iterator[Array]:
    for view in (*c.case.call.args, *c.case.seeds[:1]):
        values = c.operand(view).astype(complex) if isinstance(view, View) else np.complex128(0)
        yield from (values.real, values.imag)[: 1 + (c.reading.dtype in COMPLEX)]


def inside(regions: Sequence[Region], c: Comparison, output: int, places: tuple[Array, ...]) -> Array:
    errors, found = errors_at(c, output, places), np.zeros(len(places[0]), bool)
    for region in regions:
        if region.dtype in ("", c.reading.dtype) and len(region.inputs) == len(errors.inputs):
            alike = np.isin(errors.symptoms, [*map(SYMPTOMS.index, region.symptoms)]) & (errors.ulps <= region.ulps)
            alike |= (errors.sizes > 0) & (errors.sizes <= region.error)
            for spans, values in zip(region.inputs, errors.inputs) if alike.any() else ():
                alike &= np.any([np.isnan(values) if a != a else (a <= values) & (values <= b) for a, b in spans], 0)
            found |= alike
    return found


@functools.cache
def read(path: Path) -> Regions:
    regions = defaultdict(list)
    with path.open(encoding="utf-8") as file:
        for framework, op, order, *measured in csv.reader(file, delimiter="\t"):
            regions[framework, op, int(order)].append(_with_margins(bool(int(order)), *measured))
    return dict(regions)


def _with_margins(gradient: bool, dtype: str, symptom: str, ulps: str, error: str, *inputs: str) -> Region:
    """A sample misses corners. So a region is tight among ordinary numbers, and loose where a wild one is its cause.

    Digits are lost by degrees, so a region also covers errors that are milder than its own.
    """
    special, wild = (any(word in each for word in words for each in inputs) for words in (SPECIAL, WILD))
    special |= "0" in inputs  # That zero may be a negative one.
    wild |= dtype not in FORMATS  # An integer's limits look like any other number.
    spans = [_spans(each, wild or (gradient and i == len(inputs) - 1)) for i, each in enumerate(inputs)]
    symptoms = {symptom, "near", *("nan", "infinite") * (wild and symptom in ("nan", "infinite"))}
    graded = symptom == "near" or (symptom == "far" and not wild)
    most = GROWTH ** (1 + wild) * float(ulps) if graded else np.inf
    return Region("" if special else dtype, symptoms, most, GROWTH * float(error) * graded, spans)


def _spans(text: str, loose: bool) -> list[Span]:
    """From words such as "-inf 0 nan -80..-2.5 1..max". If `loose`, any ordinary number stands for all."""
    words = text.replace("min", "5e-324").replace("max", repr(FORMATS["float64"].largest)).split()
    spans = [(float(word.partition("..")[0]), float(word.rpartition("..")[2])) for word in words]
    sizes = [sorted(map(abs, span)) for span in spans]
    if loose and any(low <= ORDINARY[1] and (high >= ORDINARY[0] or not high) for low, high in sizes):
        return [*spans, (-ORDINARY[1], ORDINARY[1])]
    least = max((low for low, _ in sizes if 0 < low < NEXT_TO_ZERO), default=None)
    return spans if least is None else [*spans, (-least, least)]
