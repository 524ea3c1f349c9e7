"""Finds the innermost submodule at which a model goes wrong, by running those of one name alone on the same input."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from difffuzz.backends.process import START_PATIENCE, Lost
from difffuzz.case.dtypes import FLOATS
from difffuzz.case.edit import with_params
from difffuzz.case.model import Case
from difffuzz.oracle.discrepancy import FATAL, WRONG_VALUE, Discrepancy
from difffuzz.subjects.pair.domain import Domain, can_be_mended, domain_of, with_gradient, with_mended
from difffuzz.subjects.pair.record import pair_of
from difffuzz.subjects.pair.smaller import within
from difffuzz.triage.trial import Trial

WRONG_RESULT = (*WRONG_VALUE, "shape", "dtype")  # One of these in a submodule may lead to any failure of its caller.


def located(trial: Trial, has_time: Callable[[], bool]) -> Trial:
    """Return the failure of the innermost submodule that fails alone. A new bug comes before a known one."""
    if not pair_of(trial.case).module or trial.failure.kind in FATAL or trial.case.earlier:
        return trial
    known = []
    with contextlib.suppress(Lost):  # The kernel crashed in an experiment.
        for each in _places(trial, has_time):
            if not each.failure.known:
                domain_of(trial.backend.traits).others.pop(pair_of(each.case), None)  # This case is its new example.
                return each
            known.append(each)
    return known[0] if known else trial


def _places(trial: Trial, has_time: Callable[[], bool]) -> Iterator[Trial]:
    """Yield the innermost failures, the likeliest first. If no child fails, the fault is in the module's own code.

    Two children may both differ and make up for each other, as when a scale has moved from one to the next. So one
    whose mending mends the module comes first.
    """
    others, has_a_failing_child = [], False
    for child in _failing_children(trial, has_time):
        has_a_failing_child, name = True, _name_within(trial.case, pair_of(child.case).part)
        if not can_be_mended(pair_of(trial.case), name):
            yield from _places(child, has_time)
        elif _passes(trial, with_mended(trial.case, [name])):
            yield from _places(child, has_time)
            return
        else:
            others.append(child)
    for child in others:
        yield from _places(child, has_time)
    if not has_a_failing_child:
        yield trial


def _passes(trial: Trial, case: Case) -> bool:
    verdict = trial.lab.examine(trial.backend, case).verdict
    return bool(verdict.cases) and not verdict.discrepancies


def _failing_children(trial: Trial, has_time: Callable[[], bool]) -> Iterator[Trial]:
    whole, kinds = domain_of(trial.backend.traits), (*WRONG_RESULT, trial.failure.kind)
    for child in trial.backend.ask(("children", trial.case), START_PATIENCE):
        if pair_of(trial.case).on and not has_time():  # Each costs a compile.
            return
        case = _case_of(within(whole, child), trial.case)
        failures = (each for each in trial.probe(case) if each.kind in kinds and _may_follow(trial.failure, each))
        if found := next(failures, None):
            yield replace(trial, case=case, failure=found, unshrunk=case)


def _may_follow(of_caller: Discrepancy, of_child: Discrepancy) -> bool:
    """A child's other dtype, which its caller may cast back, is no cause of a wrong value."""
    return of_child.kind != "dtype" or of_caller.kind not in WRONG_VALUE


def _name_within(case: Case, part: str) -> str:
    return part.removeprefix(f"{pair_of(case).part}.") if pair_of(case).part else part


def _case_of(child: Domain, parent: Case) -> Case:
    """Make a case of a child's example, with the same state and gradients as its caller's case."""
    prefix, params = f"{_name_within(parent, child.pair.part)}.", parent.call.params
    inherited = {
        name: tuple(
            (ours.removeprefix(prefix), theirs.removeprefix(prefix), *rest)
            for ours, theirs, *rest in params[name]
            if ours.startswith(prefix) and theirs.startswith(prefix)
        )
        for name in ("perturbed", "trained")
    }
    mended = tuple(each.removeprefix(prefix) for each in params["mended"] if f"{each}.".startswith(prefix))
    mended = ("",) if prefix[:-1] in params["mended"] else mended
    kept = {name: params[name] for name in ("twice", "example")}
    case = child.case(child.example, perturbed=inherited["perturbed"], mended=mended, **kept)
    floats = [i for i, arg in enumerate(child.args) if arg.dtype in FLOATS and not arg.scalar]
    wrt = [i for i in floats if i not in child.pair.written][:1]  # Others are mostly masks and tables.
    if not parent.gradient or not (wrt or inherited["trained"]):
        return case
    pattern = np.asarray(parent.read(parent.seeds[0]))
    return with_params(with_gradient(case, wrt, pattern, params["cotangent"]), trained=inherited["trained"])
