"""What an OpInfo call is judged against.

The baseline is the plainest way to the same numbers: eager, on the CPU, packed, as a function, with a loop for `vmap`,
and in float64.
"""

from __future__ import annotations

import contextlib
import functools
import math
import traceback
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from difffuzz.backends.noise import torch_steps
from difffuzz.backends.noise.model import Noise
from difffuzz.backends.noise.runs import Runs
from difffuzz.case.dtypes import Array
from difffuzz.case.edit import with_params
from difffuzz.case.measured import Measured
from difffuzz.case.model import Case, Data
from difffuzz.subjects.measured.worker import unloaded
from difffuzz.subjects.opinfo.modules import is_a_module
from difffuzz.subjects.opinfo.record import IN_PLACE_FORMS, data_of, is_its_own_baseline, written
from difffuzz.subjects.opinfo.spelling import definition
from difffuzz.subjects.opinfo.worker import calls, entries, modes, modules, unspecified
from difffuzz.subjects.opinfo.worker.own_error import with_own_error

MODERATE = 4  # Its seventh power, and that of its reciprocal, are normal numbers in float16.
NUDGES = 8  # Nearby operands that are tried. Whether a variance of equal values comes out as 0 is luck at each.
SCOPE = {**vars(calls), "inf": math.inf, "nan": math.nan, "__name__": __name__}


def table_of(name: str) -> Any:
    """Return the file that reads the table which has this entry."""
    return modules if is_a_module(name) else entries


def defined(case: Case, compiled_by: str = "", depth: int | None = None, **names: Any) -> Any:
    """Define the case's function. `names` replace those in its source. A `depth` of -1 omits the last transform."""
    scope = {**SCOPE, "device": "cpu", **names}
    function = table_of(case.op).function_of(case.op, case.call.params["variant"])
    exec("\n".join(definition(case, function, compiled_by)[:depth]), scope)
    return scope["f"]


def _packed(case: Case) -> list[Any]:
    return [torch.from_numpy(case.read(v)[0, ...].copy()).to(getattr(torch, case.dtype_of(v))) for v in case.views]


def without_derivatives(case: Case, **names: Any) -> Any:
    """Return the operator's own results."""
    names = {**dict.fromkeys(("gradient", "vjp", "jvp"), lambda f, *_: f), "vmap": modes.loop, **names}
    return defined(with_params(case, form="function"), **names)(*_packed(case))


def key_of(case: Case) -> object:
    """Return all that a case's baseline depends on."""
    buffers = [(dtype, values.tobytes()) for dtype, values in case.buffers]
    return case.op, repr(case.call.params), case.views, case.transforms, buffers


def _wide(array: Any) -> Any:
    return array.to(torch_steps.wide_dtype(array.dtype))


def _nudged(array: Any, steps: int) -> Any:
    """Move floats towards zero by so many roundings. Equal ones stay equal."""
    return array * (1 - steps * torch.finfo(array.dtype).eps) if array.dtype.is_floating_point else array


class OwnFault(Exception):
    """difffuzz failed, and not torch. The message is the traceback."""


class _Noise(Noise):
    def of_input(self, dtype: str) -> float:
        """Give a half type its own rounding, as torch does not promise float32 inside a step, and often has none."""
        return self.of_rounding(dtype)


class Baseline:
    """The baseline of a case of one row. Making it raises if the operator refuses the case, or is random on it."""

    def __init__(self, case: Case) -> None:
        self.key, self._case = key_of(case), case
        layout = "expanded" if case.call.params["cotangent"] == "expanded" else "packed"  # That one has other values.
        self._plain_case = with_params(case, form="function", conjugated=False, cotangent=layout)
        self._f = defined(self._plain_case, vmap=modes.loop)
        before = torch.get_rng_state()
        self._plain = [*map(unloaded, self._f(*_packed(self._case)))]
        if not torch.equal(before, torch.get_rng_state()):
            raise ValueError("it is random with these arguments")
        if case.call.params["form"] in IN_PLACE_FORMS and (view := written(case)):
            results = [(unloaded(each).dtype, sorted(each.shape)) for each in without_derivatives(case)]
            if results != [(case.dtype_of(view), sorted(view.shape))]:
                raise TypeError("its result does not fit its first operand")
        if unspecified.is_among(case.op, unspecified.WITH_A_STATUS) and without_derivatives(case)[-1].any():
            raise ValueError("it reports that it failed")
        needs_full_rank = case.gradient and unspecified.is_among(case.op, unspecified.OF_FULL_RANK)
        if needs_full_rank and _is_singular(without_derivatives(case)[-1]):
            raise ValueError("its derivative needs a matrix of full rank")

    @functools.cached_property
    def _in_doubles(self) -> list[Any] | None:
        with contextlib.suppress(Exception):  # An argument may name the narrow dtype.
            results = [_wide(each.detach()) for each in self._f(*map(_wide, _packed(self._case)))]
            if [each.shape for each in results] == [values.shape for _, values in self._plain]:
                return results
        return None

    @functools.cached_property
    def _cross_checked(self) -> list[Any] | None:
        """A derivative in float64, with the other mode's values where it is right and the case's own mode is not.

        None if there is no derivative, or no second way to it.
        """
        own, case = self._in_doubles, self._plain_case
        if not own or case.nest[-1:] in ((), ("vmap",)) or unspecified.has_a_convention(case):
            return None
        depths = [-1, -2] if case.nest[-2:-1] == ("jvp",) else [-1]
        try:
            layers = [defined(case, depth=depth, vmap=modes.loop) for depth in depths]
            derivative = modes.Derivative(case, [*map(_wide, _packed(case))], layers)
            return modes.unflat(derivative.checked(modes.flat(own)), own)
        except modes.Refused:
            return None
        except Exception as error:
            raise OwnFault(traceback.format_exc()) from error

    @functools.cached_property
    def _runs(self) -> Runs:
        def widened(sample: int) -> list[Array]:
            noise = _Noise(sample, [self._case.dtype_of(view) for view in self._case.inputs], "")
            return torch_steps.widened(lambda arrays: self._f(*arrays), _packed(self._case), None, noise)

        return Runs(widened)

    @functools.cached_property
    def _plain_at_its_worst(self) -> list[Data]:
        """The plain derivative, with any NaN that it has a few roundings away, as where a variance comes out as 0."""
        worst, data = self._plain, data_of(self._case)
        for steps in range(1, NUDGES + 1):
            operands = zip(self._case.views, _packed(self._case))
            with contextlib.suppress(Exception):  # That may have left its domain.
                nearby = map(unloaded, self._f(*(_nudged(x, steps) if view in data else x for view, x in operands)))
                worst = [Data(x.dtype, np.where(np.isnan(y.values), y.values, x.values)) for x, y in zip(worst, nearby)]
        return worst

    @property
    def repeats_the_case(self) -> bool:
        """Whether a derivative would only be held against itself, if the case runs eagerly on the CPU."""
        case = self._case
        is_varied = "vmap" in case.nest or case.call.params["cotangent"] != self._plain_case.call.params["cotangent"]
        if not case.gradient or is_varied or not is_its_own_baseline(replace(case, transforms=())):
            return False
        return self._cross_checked is None

    def measured(self, samples: int) -> list[Measured]:
        """Measure each output. Noisy runs are slow, so 0 samples give one in float64, which can only pass a result."""
        own = [unloaded(each).values for each in self._in_doubles or ()]
        checked = [unloaded(each).values for each in self._cross_checked] if self._cross_checked else own
        if checked and not samples:
            summaries = [(each, np.zeros(each.shape), each, each) for each in checked]
        else:
            summaries = [each.summary(self._runs.samples, 0) for each in self._runs.up_to(samples).spreads]
            summaries = [*map(_corrected, summaries, own, checked)] if own else summaries
        if unspecified.is_among(self._case.op, unspecified.FINITE):  # Whether a matrix is singular rests on a rounding.
            summaries = [(_without_infinities(x), spread, low, high) for x, spread, low, high in summaries]
        excused = [self._may_lose_its_range()] * len(summaries)
        if self._case.gradient and own and not (entries.is_elementwise(self._case) and _is_moderate(self._case)):
            # A derivative may be infinite at a tie that only the narrow dtype has. That excuses no overruled mode.
            excused = [each | np.equal(*both) for each, both in zip(excused, zip(own, checked))]
        counts = unspecified.is_among(self._case.op, unspecified.COUNTS)
        plains = self._plain_at_its_worst if samples and self._case.gradient else self._plain
        return [
            with_own_error(plain, each, counts, *summary) for plain, each, summary in zip(plains, excused, summaries)
        ]

    def _may_lose_its_range(self) -> bool:
        """Say whether the narrow dtype may give an infinity or a NaN anywhere, where float64 has a number."""
        case = self._case
        is_float16 = "float16" in (case.dtype, *(dtype for dtype, _ in self._plain))
        return not entries.is_in_its_domain(case) or (is_float16 and not _is_moderate(case))


def _is_moderate(case: Case) -> bool:
    """Say whether all data are so near 1 in size that no usual step of a formula leaves float16's range."""
    sizes = (np.abs(case.read(view)) for view in data_of(case))
    return all(((each >= 1 / MODERATE) & (each <= MODERATE)).all() for each in sizes)


def _is_singular(triangles: Any) -> bool:
    """Say whether any of these triangular factors has a diagonal element that is only a rounding of its others."""
    roundings = max(triangles.shape[-2:]) * torch.finfo(triangles.dtype).eps * torch.linalg.matrix_norm(triangles)
    return bool((triangles.diagonal(0, -2, -1).abs() <= roundings[..., None]).any())


def _without_infinities(truth: Array) -> Array:
    return np.where(np.isinf(truth), np.nan, truth) if truth.dtype.kind in "fc" else truth


def _corrected(summary: tuple[Array, ...], own: Array, checked: Array) -> tuple[Array, Array, Array, Array]:
    """Put in the other mode's values where a mode is overruled. Its noise stays, as both have the same operands."""
    truth, spread, low, high = summary
    kept = (own == checked) | (checked != checked)
    truth, low, high = (np.where(kept, each, checked) for each in (truth, low, high))
    return truth, np.where(kept | np.isfinite(spread), spread, 0), low, high
