"""Runs a call from the table as its case has it, and measures its twin.

The twin is the plainest way to the same numbers: eager, on the CPU, packed, as a function, with a loop for `vmap`,
and in float64.
"""

from __future__ import annotations

import contextlib
import functools
import importlib
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from difffuzz.backends.adapter import Adapter, Traits, traits_of
from difffuzz.backends.adapters.opinfo import calls, modes, table, unspecified
from difffuzz.backends.adapters.opinfo.table import unloaded
from difffuzz.backends.adapters.pairs import on_torch
from difffuzz.backends.adapters.pairs.noise import SINGLE, Noise
from difffuzz.backends.adapters.pairs.runs import Runs
from difffuzz.backends.opinfo import definition
from difffuzz.case.domain import with_params
from difffuzz.case.dtypes import FORMATS, HALVES, Array
from difffuzz.case.model import Case, Data, Outcome
from difffuzz.case.opinfo import IN_PLACE, Outline, Sample, written
from difffuzz.case.pair import Measured
from difffuzz.errors import described

importlib.import_module("torch._decomp.decompositions_for_jvp")  # Or each fresh worker would.
SCOPE = {**vars(calls), "inf": math.inf, "nan": math.nan, "__name__": __name__}


class TableRunner:
    def __init__(self, adapter: Adapter, options: Sequence[str]) -> None:
        self._adapter, self._compiles = adapter, "compile" in options
        self._device = "cuda" if "cuda" in options else "cpu"
        self._compiled: tuple[object, Any] = None, None
        self._twin: _Twin | None = None
        with getattr(torch.backends, "__allow_nonbracketed_mutation")():  # The table freezes these flags.
            exec(adapter.imports, {"torch": torch})

    @property
    def requests(self) -> dict[str, Any]:
        return {
            "traits": self.traits,
            "operators": functools.partial(table.listing, self._device),
            "function": self.function,
            "samples": self.samples,
            "run": self.run,
            "refusal": self.refusal,
            "measure": self.measure,
            "outline": _outline,
        }

    def traits(self) -> Traits:
        return traits_of(self._adapter)._replace(imports_lazily=False, stages=())

    def function(self, name: str, variant: str) -> tuple[str, str]:
        """Its source, or else why there is none."""
        try:
            return table.function_of(name, variant), ""
        except table.Unspellable as reason:
            return "", str(reason)

    def samples(self, *request: Any) -> tuple[list[Sample], int] | str:
        try:
            return table.samples(*request)
        except Exception as error:
            return str(error) if isinstance(error, table.Unspellable) else f"its samples raise {described(error)}"

    def run(self, case: Case) -> list[Outcome]:
        for earlier in case.earlier:
            self.run(earlier)
        if why := self.function(case.op, case.call.params["variant"])[1]:
            return [Outcome(tuple(range(case.rows)), "skipped", why)]
        outcomes = []
        for row in range(case.rows):
            try:
                arrays = [
                    on_torch.load(case.buffers[v.buffer].values[row], case.dtype_of(v), v, self._device)[1]
                    for v in case.views
                ]
                outputs = (Data(dtype, values[None]) for dtype, values in map(unloaded, self._kernel(case)(*arrays)))
                outcomes.append(Outcome((row,), "returned", "", tuple(outputs)))
            except Exception as error:  # The other rows would mostly fare alike, and might each cost a compile.
                return [
                    *outcomes,
                    Outcome(
                        tuple(range(row, case.rows)), "raised" if self._is_usable() else "poisoned", described(error)
                    ),
                ]
        return outcomes

    def _is_usable(self) -> bool:
        """After an illegal memory access, CUDA fails every later call in the process."""
        with contextlib.suppress(Exception):
            return bool(torch.ones((), device=self._device))
        return False

    def _kernel(self, case: Case) -> Any:
        if not self._compiles:
            return _defined(case, device=self._device)
        key = case.op, repr(case.call.params), case.transforms, [(view, case.dtype_of(view)) for view in case.views]
        if self._compiled[0] != key:
            torch._dynamo.reset()  # So that what is compiled does not depend on earlier cases.
            self._compiled = key, _defined(case, compiled=True, device=self._device)
        return self._compiled[1]

    def refusal(self, case: Case) -> str:
        """Why the operator refuses these operands, without any derivative. Empty if it takes them."""
        try:
            _bare(case)
        except Exception as error:
            return described(error)
        return ""

    def measure(self, case: Case, samples: int) -> list[Measured] | str:
        """For a case of one row, or why the twin refuses it."""
        try:
            if not self._twin or self._twin.key != _key(case):
                self._twin = _Twin(case)
            return self._twin.measured(samples)
        except Exception as error:
            return described(error)


def _defined(case: Case, compiled: bool = False, depth: int | None = None, **names: Any) -> Any:
    """`names` stand in for those that the source uses. A `depth` of -1 leaves the last transform off."""
    scope = {**SCOPE, "device": "cpu", **names}
    exec("\n".join(definition(case, table.function_of(case.op, case.call.params["variant"]), compiled)[:depth]), scope)
    return scope["f"]


def _packed(case: Case) -> list[Any]:
    return [torch.from_numpy(case.read(v)[0, ...].copy()).to(getattr(torch, case.dtype_of(v))) for v in case.views]


def _bare(case: Case, **names: Any) -> Any:
    """The operator's own results."""
    names = {**dict.fromkeys(("gradient", "vjp", "jvp"), lambda f, *_: f), "vmap": modes.loop, **names}
    return _defined(with_params(case, form="function"), **names)(*_packed(case))


def _outline(case: Case) -> Outline | None:
    """None unless it gives a dense tensor, or a sequence of them."""

    def first_member(f: Any, axes: Any) -> Any:
        return lambda *xs: f(*(x if at is None else x.select(at, 0) for x, at in zip(xs, axes)))

    with contextlib.suppress(Exception):
        given = _bare(case, vmap=first_member, tensors=lambda result: result)
        results = given if (several := isinstance(given, (tuple, list))) else [given]
        return Outline([(dtype, values.shape) for dtype, values in map(unloaded, results)], several)
    return None


def _key(case: Case) -> object:
    buffers = [(dtype, values.tobytes()) for dtype, values in case.buffers]
    return case.op, repr(case.call.params), case.views, case.transforms, buffers


def _wide(array: Any) -> Any:
    return array.to(
        torch.complex128 if array.is_complex() else torch.float64 if array.is_floating_point() else array.dtype
    )


class _Noise(Noise):
    def of_input(self, dtype: str) -> float:
        """torch does not promise to compute in float32 inside a step on half types, and many of its kernels do not."""
        return self.of_rounding(dtype)


class _Twin:
    def __init__(self, case: Case) -> None:
        self.key, self._case = _key(case), case
        layout = "expanded" if case.call.params["cotangent"] == "expanded" else "packed"  # That one has other values.
        self._plain_case = with_params(case, form="function", conjugated=False, cotangent=layout)
        self._f = _defined(self._plain_case, vmap=modes.loop)
        before = torch.get_rng_state()
        self._plain = [*map(unloaded, self._f(*_packed(self._case)))]
        if not torch.equal(before, torch.get_rng_state()):
            raise ValueError("it is random with these arguments")
        if case.call.params["form"] in IN_PLACE and (view := written(case)):
            results = [(unloaded(each).dtype, sorted(each.shape)) for each in _bare(case)]
            if results != [(case.dtype_of(view), sorted(view.shape))]:
                raise TypeError("its result does not fit its first operand")
        if unspecified.is_among(case.op, unspecified.WITH_A_STATUS) and _bare(case)[-1].any():
            raise ValueError("it reports that it failed")

    @functools.cached_property
    def _in_doubles(self) -> list[Any] | None:
        with contextlib.suppress(Exception):  # An argument may name the narrow dtype.
            results = [_wide(each.detach()) for each in self._f(*map(_wide, _packed(self._case)))]
            if [each.shape for each in results] == [values.shape for _, values in self._plain]:
                return results
        return None

    @functools.cached_property
    def _settled(self) -> list[Any] | None:
        """Those, with the other mode's values where it is right and the case's own is not."""
        own, case = self._in_doubles, self._plain_case
        if not own or case.nest[-1:] in ((), ("vmap",)) or unspecified.has_a_convention(case):
            return own
        depths = [-1, -2] if case.nest[-2:-1] == ("jvp",) else [-1]
        layers = [_defined(case, depth=depth, vmap=modes.loop) for depth in depths]
        with contextlib.suppress(Exception):  # It may lack the other mode, or refuse the operands nearby.
            derivative = modes.Derivative(case, [*map(_wide, _packed(case))], layers)
            return modes.unflat(derivative.settled(modes.flat(own)), own)
        return own

    @functools.cached_property
    def _runs(self) -> Runs:
        def widened(sample: int) -> list[Array]:
            noise = _Noise(sample, [self._case.dtype_of(view) for view in self._case.inputs], "")
            return on_torch.widened(lambda arrays: self._f(*arrays), _packed(self._case), None, noise)

        return Runs(widened)

    def measured(self, samples: int) -> list[Measured]:
        """Noisy runs are slow, so the first answer is a plain run in float64. It can only pass a result."""
        own, settled = ([on_torch.unload(x) for x in each or ()] for each in (self._in_doubles, self._settled))
        if settled and not samples:
            summaries = [(each, np.zeros(each.shape), each, each) for each in settled]
        else:
            summaries = [each.summary(self._runs.samples, 0) for each in self._runs.up_to(samples).spreads]
            summaries = [*map(_corrected, summaries, own, settled)] if own else summaries
        if unspecified.is_among(self._case.op, unspecified.FINITE):  # Whether a matrix is singular rests on a rounding.
            summaries = [(_without_infinities(x), spread, low, high) for x, spread, low, high in summaries]
        # A derivative may be infinite at a tie that only the narrow dtype has. That excuses no overruled mode.
        tied = [*map(np.equal, own, settled)] if self._case.gradient and own else [np.False_] * len(summaries)
        tied = tied if table.is_in_its_domain(self._case) else [np.True_] * len(summaries)
        return [_measured(plain, excused, *summary) for plain, excused, summary in zip(self._plain, tied, summaries)]


def _without_infinities(truth: Array) -> Array:
    return np.where(np.isinf(truth), np.nan, truth) if truth.dtype.kind in "fc" else truth


def _corrected(summary: tuple[Array, ...], own: Array, settled: Array) -> tuple[Array, Array, Array, Array]:
    """Where a mode is overruled. Its noise stands in for the other's, whose formula has the same operands."""
    truth, spread, low, high = summary
    kept = (own == settled) | (settled != settled)
    truth, low, high = (np.where(kept, each, settled) for each in (truth, low, high))
    return truth, np.where(kept | np.isfinite(spread), spread, 0), low, high


def _measured(plain: Data, excused: Array, truth: Array, spread: Array, low: Array, high: Array) -> Measured:
    """One step of torch hides a formula, which may cancel against 1 or lose half of its digits in honest ways.

    So the twin's own error in the narrow dtype counts as noise, up to that size. A larger one is a finding. Half of a
    half type's digits go in a few roundings, so there any finite error is noise.
    """
    dtype, values = plain
    if dtype not in FORMATS or truth.dtype.kind not in "fc":
        return Measured(dtype, values, truth, spread, low, high, False)
    form, finite = FORMATS[dtype], np.abs(truth[np.isfinite(truth)])
    sizes = np.abs(truth) + (finite.mean() if finite.size else 0)
    near = (np.abs(values - truth) <= math.sqrt(form.unit) * (sizes + 1)) | (dtype in HALVES)
    # A square would overflow, as it does in float16 for ordinary numbers, or a pole is within reach of the noise.
    wild = (finite.max(initial=0) > math.sqrt(form.largest)) | (np.abs(high - low) > sizes / 2)
    honest = np.where(np.isfinite(values), near, wild | excused | (dtype == "float16"))
    values = np.where(honest | ~np.isfinite(truth), values, truth)
    return Measured(dtype, values, truth, np.hypot(spread, min(form.unit, SINGLE) / 2), low, high, False)
