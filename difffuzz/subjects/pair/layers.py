"""Compares a model layer by layer in one run: to show how its error grows, and to find where a port leaves it."""

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from difffuzz.backends.client import Backend
from difffuzz.backends.process import START_PATIENCE, Lost
from difffuzz.case.dtypes import Array
from difffuzz.case.edit import with_params
from difffuzz.case.measured import Measured
from difffuzz.case.model import Case, Data
from difffuzz.oracle.measured import ComparedOutput, compare_output, rms
from difffuzz.subjects.measured.subject import measure_reference
from difffuzz.subjects.pair.causes import rules_for
from difffuzz.subjects.pair.domain import domain_of, without_gradient
from difffuzz.subjects.pair.record import Layer, pair_of

SAMPLES = 6  # Noisy runs.
MOST_AXES = 5  # An array with more is not tried in each transposition.


class LayerError(NamedTuple):
    """How far the kernel is from the reference at one layer or result. Both sizes are relative root mean squares."""

    name: str
    is_a_layer: bool
    error: float
    noise: float
    times: float  # The root mean square of the errors, each in units of its noise.
    wrong: bool


def errors_by_layer(backend: Backend, case: Case) -> list[LayerError]:
    """Measure the error after each submodule that both sides have, and in the results. Empty if a side fails."""
    pair, case = pair_of(case), with_params(without_gradient(case), twice=False)
    with contextlib.suppress(Lost):
        names = [each.name for each in _layers(backend, case) if each.shared] if pair.module else []
        case = with_params(case, layers=tuple(names), thinned=True)
        (outcome,), measured = backend.run(case), measure_reference(backend, case, SAMPLES, START_PATIENCE)
        if not isinstance(measured, str) and [x.values.shape[1:] for x in outcome.outputs] == _shapes(measured):
            titles = [*pair.results, *names, *pair.outputs(())[len(pair.results) :]]
            errors = [
                _error(title, title in names, _compared(backend, case, got, each))
                for title, got, each in zip(titles, outcome.outputs, measured)
                if each.truth.size
            ]
            return sorted(errors, key=lambda each: not each.is_a_layer)
    return []


def _layers(backend: Backend, case: Case) -> list[Layer]:
    layers: list[Layer] = backend.ask(("layers", case), START_PATIENCE)
    return layers


def _shapes(measured: Sequence[Measured]) -> list[tuple[int, ...]]:
    return [each.truth.shape for each in measured]


def _compared(backend: Backend, case: Case, got: Data, measured: Measured) -> ComparedOutput:
    with np.errstate(all="ignore"):
        return compare_output(case, 0, got, measured, rules_for(domain_of(backend.traits), case))


def _error(name: str, is_a_layer: bool, compared: ComparedOutput) -> LayerError:
    times, noise = (np.nan_to_num(np.asarray(each, float), posinf=0) for each in (compared.times, compared.noise))
    error, usual = (rms(each) / (compared.scale or 1) for each in (times * noise, noise))
    return LayerError(name, is_a_layer, error, usual, rms(times), bool(compared.wrong.any()))


def first_without_a_counterpart(backend: Backend, case: Case) -> str:
    """Name the reference's first submodule whose result is not among the arrays that the kernel computes."""
    case, results = without_gradient(case), len(pair_of(case).results)
    with contextlib.suppress(Lost):
        if not (layers := _layers(backend, case)):
            return ""
        recording = with_params(case, layers=tuple(each.name for each in layers))
        if isinstance(measured := measure_reference(backend, recording, SAMPLES, START_PATIENCE), str):
            return ""
        wanted = dict(zip(layers, measured[results:]))
        arrays = backend.ask(("intermediates", case, {each.truth.size for each in wanted.values()}), START_PATIENCE)
        found = {layer.name for layer, each in wanted.items() if _has_a_counterpart(backend, case, each, arrays)}
        for layer in reversed(layers):  # A result that the kernel has fused away is right if what is made of it is.
            if found & {*layer.users, *_callers(layer.name)}:
                found.add(layer.name)
        first = next((each for each in layers if each.name not in found), None)
        # One that the kernel has too was right when it ran alone, so it is given something else.
        return first.name if arrays and first and not first.lined_up else ""
    return ""


def _callers(name: str) -> Iterator[str]:
    while name := name.rpartition(".")[0]:
        yield name


def _has_a_counterpart(backend: Backend, case: Case, measured: Measured, arrays: Sequence[Data]) -> bool:
    """Say whether one of the arrays is within the noise, up to a reshape or a transposition."""
    size = rms(np.nan_to_num(measured.truth, posinf=0, neginf=0))
    for dtype, values in arrays:
        if values.size == measured.truth.size and np.isclose(rms(np.nan_to_num(values, posinf=0, neginf=0)), size, 0.1):
            for flat in _flattened(values.squeeze()):
                if not _compared(backend, case, Data(dtype, flat[None]), measured).wrong.any():
                    return True
    return False


def _flattened(values: Array) -> Iterator[Array]:
    orders = itertools.permutations(range(values.ndim)) if values.ndim <= MOST_AXES else [range(values.ndim)]
    return (values.transpose(tuple(order)).ravel() for order in orders)
