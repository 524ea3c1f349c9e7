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

SYMPTOMS = ("nan", "infinite", "zero", "far", "near", "finite")  # A far result is off by more than the answer.
GROWTH = 8  # A region covers errors of up to so many times the worst that was measured.


class Region(NamedTuple):
    dtype: str
    symptom: str
    ulps: float
    error: float  # The worst among results below 1. Next to a function's zero, it bounds what the ULP cannot.
    inputs: tuple[str, ...]  # For each operand, or part of a complex one, its values: "-inf 0 nan -80..-2.5 1..max".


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
    for view in (*c.case.call.args, *filter(None, [c.case.cotangent])):
        values = c.operand(view).astype(complex) if isinstance(view, View) else np.complex128(0)
        yield from (values.real, values.imag)[: 1 + (c.reading.dtype in COMPLEX)]


def inside(regions: Sequence[Region], c: Comparison, output: int, places: tuple[Array, ...]) -> Array:
    errors, found = errors_at(c, output, places), np.zeros(len(places[0]), bool)
    for region in regions:
        if region.dtype == c.reading.dtype and len(region.inputs) == len(errors.inputs):
            alike = errors.symptoms == SYMPTOMS.index(region.symptom)
            if region.symptom in ("far", "near"):
                as_small = (errors.sizes > 0) & (errors.sizes <= GROWTH * region.error)
                alike = (alike & (errors.ulps <= GROWTH * region.ulps)) | as_small
            for spans, values in zip(region.inputs, errors.inputs) if alike.any() else ():
                alike &= _among(values, spans)
            found |= alike
    return found


def _among(values: Array, spans: str) -> Array:
    found = np.isnan(values) & ("nan" in spans)
    for span in spans.replace("min", "5e-324").replace("max", repr(FORMATS["float64"].largest)).split():
        low, _, high = span.partition("..")
        found |= (float(low) <= values) & (values <= float(high or low))
    return found


@functools.cache
def read(path: Path) -> Regions:
    regions = defaultdict(list)
    with path.open(encoding="utf-8") as file:
        for framework, op, order, dtype, symptom, ulps, error, *inputs in csv.reader(file, delimiter="\t"):
            regions[framework, op, int(order)].append(Region(dtype, symptom, float(ulps), float(error), tuple(inputs)))
    return dict(regions)
