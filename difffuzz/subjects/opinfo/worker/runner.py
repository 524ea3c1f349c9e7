"""Runs an OpInfo call as its case has it, and measures its baseline."""

from __future__ import annotations

import contextlib
import functools
import importlib
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from difffuzz.backends.adapter import Adapter, Traits, traits_of
from difffuzz.backends.rows import run_rows
from difffuzz.backends.worker import limit_memory
from difffuzz.case.measured import Measured
from difffuzz.case.model import Case, Data, Outcome, SideEffect, View
from difffuzz.errors import described
from difffuzz.subjects.measured.worker import unloaded
from difffuzz.subjects.measured.worker.tensors import load
from difffuzz.subjects.opinfo.record import ASSERTION, IN_PLACE_FORMS, OPINFO, OWN_FAULT, ResultTypes, Sample, written
from difffuzz.subjects.opinfo.worker import entries, modules, unspecified
from difffuzz.subjects.opinfo.worker.baseline import Baseline, OwnFault, defined, key_of, table_of, without_derivatives

importlib.import_module("torch._decomp.decompositions_for_jvp")  # Or each fresh worker would.


class OpInfoRunner:
    def __init__(self, adapter: Adapter) -> None:
        self._adapter, self._compiles, self._device = adapter, bool(adapter.compiler), adapter.device
        if self._device == "cpu" and not torch.cuda.is_available():  # An entry may ask for a result of any size.
            limit_memory()
        self._compiled: tuple[object, Any] = None, None
        self._baseline: Baseline | None = None
        with getattr(torch.backends, "__allow_nonbracketed_mutation")():  # OpInfo freezes these flags.
            exec(adapter.imports, {"torch": torch})

    @property
    def requests(self) -> dict[str, Any]:
        return {
            "traits": self.traits,
            "start": self.traits,
            "operators": functools.partial(entries.listing, self._device),
            "modules": lambda: modules.listing(entries.held_by(self._device), self._compiles),
            "function": self.function,
            "samples": self.samples,
            "run": self.run,
            "refusal": self.refusal,
            "refuses_every_sample": entries.refuses_every_sample,
            "measure": self.measure,
            "result_types": _result_types,
        }

    def traits(self) -> Traits:
        return traits_of(replace(self._adapter, lazy_imports=(), stages={}, together=None))._replace(subject=OPINFO)

    def function(self, name: str, variant: str) -> tuple[str, str]:
        """Return the source for what an entry calls, or else why there is none."""
        try:
            return table_of(name).function_of(name, variant), ""
        except entries.Unusable as reason:
            return "", str(reason)

    def samples(self, name: str, *request: Any) -> tuple[list[Sample], int] | str:
        try:
            drawn: tuple[list[Sample], int] = table_of(name).samples(name, *request)
            return drawn
        except Exception as error:
            return str(error) if isinstance(error, entries.Unusable) else f"its samples raise {described(error)}"

    def run(self, case: Case) -> list[Outcome]:
        for earlier in case.earlier:
            self.run(earlier)
        if why := self.function(case.op, case.call.params["variant"])[1]:
            return [Outcome.skipped(case, why)]
        returned: list[Outcome] = []

        def run(row: int) -> None:
            loaded = [load(case.buffers[v.buffer].values[row], case.dtype_of(v), v, self._device) for v in case.views]
            results = map(unloaded, self._kernel(case)(*(array for _, array in loaded)))
            outputs = tuple(Data(dtype, each[None]) for dtype, each in results)
            holders = {view: holder for view, (holder, _) in zip(case.views, loaded)}
            returned.append(Outcome((row,), "returned", "", outputs, None, tuple(_stray_writes(case, row, holders))))

        # If the first row raises, the others would mostly fare alike, and might each cost a compile.
        failed = run_rows(case.rows, run, lambda: bool(torch.ones((), device=self._device)), patience=1)
        return returned + failed

    def _kernel(self, case: Case) -> Any:
        if not self._compiles:
            return defined(case, device=self._device)
        key = case.op, repr(case.call.params), case.transforms, [(view, case.dtype_of(view)) for view in case.views]
        if self._compiled[0] != key:
            torch._dynamo.reset()  # So that what is compiled does not depend on earlier cases.
            self._compiled = key, defined(case, "compiler", compiler=self._adapter.compiler, device=self._device)
        return self._compiled[1]

    def refusal(self, case: Case) -> str:
        """Say why the operator refuses these operands, without any derivative. Return "" if it takes them."""
        try:
            without_derivatives(case)
        except Exception as error:
            return "" if ASSERTION in str(error) else described(error)
        return ""

    def measure(self, case: Case, samples: int) -> list[Measured] | str:
        """Measure the baseline of a case of one row, or say why it refuses the case."""
        try:
            if self._device != "cpu" and (why := unspecified.differs_by_device(case)):
                return why
            if not self._baseline or self._baseline.key != key_of(case):
                self._baseline = Baseline(case)
            if not self._compiles and self._device == "cpu" and self._baseline.repeats_the_case:
                return "its derivative has nothing to be held against"
            return self._baseline.measured(samples)
        except OwnFault as fault:
            return f"{OWN_FAULT}{fault}"
        except Exception as error:
            return described(error)


def _stray_writes(case: Case, row: int, holders: Mapping[View, Any]) -> Iterator[SideEffect]:
    """Yield for each operand's buffer the first element that has changed, outside what the call may write."""
    for view in case.inputs:
        before, after = case.buffers[view.buffer].values[row], unloaded(holders[view]).values
        changed = (before != after) & ((before == before) | (after == after))
        if changed.any() and _may_write(case, view):
            view.over(changed[None])[...] = False
        for position in np.flatnonzero(changed)[:1].tolist():
            yield SideEffect(row, view.buffer, position, before[position].item(), after[position].item())


def _may_write(case: Case, view: View) -> bool:
    is_in_place = case.call.params["form"] in IN_PLACE_FORMS or re.search("[^_]_$", case.op) is not None
    return (is_in_place and view == written(case)) or unspecified.is_among(case.op, unspecified.WRITING)


def _result_types(case: Case) -> ResultTypes | None:
    """Describe the operator's results. Return None unless it gives a dense tensor, or a sequence of them."""

    def first_member(f: Any, axes: Any) -> Any:
        return lambda *xs: f(*(x if at is None else x.select(at, 0) for x, at in zip(xs, axes)))

    with contextlib.suppress(Exception):
        given = without_derivatives(case, vmap=first_member, tensors=lambda result: result)
        results = given if (several := isinstance(given, (tuple, list))) else [given]
        if all(map(torch.is_tensor, results)):
            return ResultTypes([(dtype, values.shape) for dtype, values in map(unloaded, results)], several)
    return None
