"""How far a failure reaches: which inputs, dtypes and sizes fail, and what share of ordinary results."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from difffuzz.case.dtypes import COMPLEX, FLOATS, FORMATS, INTEGERS, Array, cast, limits
from difffuzz.case.edit import element_at, lone_call, map_values, one_element, retyped, substitute
from difffuzz.case.model import Call, Case, Data, View
from difffuzz.findings.entry import Entry
from difffuzz.findings.identity import identify
from difffuzz.operators.catalogue import BUILT_IN
from difffuzz.operators.evaluate import InvalidCall, result_of
from difffuzz.oracle.classify import LARGEST_IMPRECISION
from difffuzz.oracle.comparison import Comparison, References
from difffuzz.oracle.discrepancy import FATAL, WRONG_VALUE, has_own_element
from difffuzz.oracle.severity import PLAINLY, severity
from difffuzz.subjects.catalogue.experiments import CatalogueTrial
from difffuzz.subjects.catalogue.shrink import cuts
from difffuzz.triage.scoping.variations import like_dtypes

ORDINARY_VALUES = 400  # In all rows together,
MOST_ROWS = 24  # of which there are at most so many, or ten times that for an elementwise call.
MOST_ELEMENTS = 100_000
SCALES = (1, 1, 0.1, 4)
STEPS_IN_AN_OCTAVE, MOST_STEPS = 8, 2200
GAP = 4  # So many right inputs in a row end a range.
SHORT = 16  # Elements.


def measured(entry: Entry, trial: CatalogueTrial) -> Entry:
    """Add an entry's extent, the severity that follows from that, and the group of a part of it that fails too.

    Each experiment on a hang would take seconds, and a failure after other calls has no extent of its own.
    """
    if trial.failure.kind == "hang" or trial.case.earlier or trial.failure.policy:
        return entry
    words: list[str] = []
    plainly_wrong = 0.0
    with np.errstate(all="ignore"):
        for experiment in _inputs, _dtypes, _sizes:
            with contextlib.suppress(InvalidCall):
                words += experiment(trial)
        with contextlib.suppress(InvalidCall):
            said, plainly_wrong = _on_ordinary_inputs(trial)
            words.append(said)
    if part := next(filter(trial.shows_in, _parts(trial.case)), None):
        words.append(f"{part.op} fails on the same operands.")
        if entry.group == identify(entry.backend, trial.case, trial.failure).group():
            entry = replace(entry, group=identify(entry.backend, part, trial.failure).group())
    ranked = severity(trial.case, trial.failure, plainly_wrong)
    return replace(entry, extent=tuple(filter(None, words)), severity=ranked)


def _wrong(trial: CatalogueTrial, case: Case) -> Iterator[tuple[Array, Array, Array]]:
    """Run a case, and yield flat masks of the output in question: what is judged, what is wrong, and what by far."""
    references = References(case)
    for outcome in (each for each in trial.backend.run(case) if each.status == "returned"):
        verdict = trial.lab.judge(trial.backend, references, outcome).verdict
        if verdict.excused:
            comparison, output = Comparison(references, outcome), trial.failure.output
            want, got = comparison.sharpened()[output], comparison.got[output]
            wrong = comparison.wrong[output] & ~verdict.excused[output]
            exact = want.mid.astype(complex)
            sizes = np.abs(exact)
            finite = sizes[np.isfinite(sizes)]
            typical = np.median(finite) if finite.size else 0  # Near 0 any error is large.
            near = np.abs(got - exact) <= PLAINLY * np.fmax(sizes, typical)
            yield np.broadcast_to(np.isfinite(want.rad), wrong.shape).ravel(), wrong.ravel(), (wrong & ~near).ravel()


def _on_ordinary_inputs(trial: CatalogueTrial) -> tuple[str, float]:
    """Run the same call on random ordinary values. Return how it fares in words, and the share that is far off.

    Its shapes, indices, masks and Python numbers stay.
    """
    case, rng = trial.case, np.random.default_rng(0)
    kept = [arg for call in case.calls for arg in call.unpromoted]
    given = [*case.inputs, *case.seeds]
    varied = [v for v in given if v not in kept and v.size and not v.scalar and case.dtype_of(v) != "bool"]
    if not varied or case.call.operator.ragged:
        return "", 0.0
    by_value = trial.failure.kind in WRONG_VALUE and "vmap" not in case.nest
    most = min(10 * MOST_ROWS if case.elementwise else MOST_ROWS, MOST_ELEMENTS // case.elements)
    rows = max(min(ORDINARY_VALUES // max(trial.failure.total, 1), most), 1) if by_value else 1
    case = map_values(case.take([0] * rows), varied, lambda values, dtype: _ordinary(rng, values.shape, dtype))
    result_of(case, thorough=True)
    if not by_value:
        fails = trial.shows_in(case)
        said = {True: "It fails on ordinary values too.", False: "It is right on ordinary values.", None: ""}[fails]
        return said, bool(fails)
    counts = [[int(mask.sum()) for mask in masks] for masks in _wrong(trial, case)]
    judged, wrong, far = map(sum, zip((0, 0, 0), *counts))
    if not judged:
        return "", 0.0
    share = f"{100 * wrong / judged:.3g}%" if wrong else "None"
    return f"{share} of {judged:,} results on ordinary inputs {'are' if wrong else 'is'} wrong.", far / judged


def _ordinary(rng: np.random.Generator, shape: tuple[int, ...], dtype: str) -> Array:
    if dtype in INTEGERS:
        return rng.integers(max(limits(dtype)[0], -9), 10, shape)
    scales = np.resize(SCALES, shape[0]).reshape(-1, *[1] * (len(shape) - 1))
    return scales * (rng.standard_normal(shape) + (1j * rng.standard_normal(shape) if dtype in COMPLEX else 0))


def _inputs(trial: CatalogueTrial) -> Iterator[str]:
    """Take each real operand of an elementwise call through its whole range, while the others keep their values."""
    case, failure = trial.case, trial.failure
    if not has_own_element(case, failure) or len(case.calls) > 1 or failure.trigger == "signed-zero":
        return
    for name, view in zip("xyz", case.inputs):
        dtype, own = case.dtype_of(view), element_at(case, view, failure.index)
        if dtype in FLOATS and view.shape and np.isfinite(own):
            grid = np.unique(np.append(_grid(dtype), own))
            long = one_element(case, failure.index, len(grid))
            swept = substitute(long, {long.inputs[case.inputs.index(view)]: Data(dtype, grid[None])})
            for judged, wrong, _ in _wrong(trial, swept):
                yield from _range(name, grid[judged], wrong[judged], own)


def _grid(dtype: str) -> Array:
    low, high = np.log2([FORMATS[dtype].tiny, FORMATS[dtype].largest])
    near = np.arange(-8, 12, 1 / (4 * STEPS_IN_AN_OCTAVE))
    octaves = np.append(np.linspace(low, high - 1e-3, min(int((high - low) * STEPS_IN_AN_OCTAVE), MOST_STEPS)), near)
    return cast(np.concatenate([-(2.0**octaves), [0], 2.0**octaves]), dtype)


def _range(name: str, grid: Array, wrong: Array, own: Array) -> Iterator[str]:
    """Describe the stretch of wrong inputs in which the case's `own` value lies."""
    places = np.flatnonzero(wrong)
    for stretch in np.split(places, np.flatnonzero(np.diff(places) > GAP) + 1):
        if own in grid[stretch]:
            first, last = stretch[0], stretch[-1]
            tried = last - first + 1
            share = "every" if len(stretch) == tried else f"{int(100 * (len(stretch) / tried))}% of the"
            ends = {(True, True): "", (True, False): " up to {1:.3g}", (False, True): " from {0:.3g} on"}
            span = ends.get((first == 0, last == len(grid) - 1), " from {:.3g} to {:.3g}").format(*grid[[first, last]])
            where = f"{name} = {own!s}" if first == last else f"{share} tried {name}{span}"
            if others := len(places) - len(stretch):
                where += f", and for {others:,} of {len(grid) - tried:,} others"
            yield f"It is wrong for {where}."


def _dtypes(trial: CatalogueTrial) -> Iterator[str]:
    """Try the same values in the other dtypes of their class."""
    case, costly = trial.case, trial.backend.traits.specializes or trial.failure.kind in FATAL
    others = [d for d in like_dtypes(case.dtype) if all(d in call.operator.takes for call in case.calls)]
    alike = [each for each in (retyped(case, case.dtype, dtype) for dtype in others) if _keeps_the_values(each, case)]
    fails = {case.dtype: True} | {each.dtype: trial.shows_in(each) for each in alike[: 1 if costly else 4]}
    wrong, right = (", ".join(d for d, result in fails.items() if result is each) for each in (True, False))
    if right or "," in wrong:
        yield f"On these values it fails in {wrong}" + (f", and is right in {right}." if right else ".")


def _keeps_the_values(case: Case, of: Case) -> bool:
    pairs = ((case.read(view).astype(complex), of.read(view).astype(complex)) for view in of.inputs)
    return all(np.allclose(*each, rtol=LARGEST_IMPRECISION, atol=0, equal_nan=True) for each in pairs)


def _sizes(trial: CatalogueTrial) -> Iterator[str]:
    """Look for a shorter axis with which a large case is right."""
    case = trial.case
    if case.elements > SHORT and (axes := next(cuts.tied_axes(case), None)):
        length = axes[0][0].shape[axes[0][1]]
        for shorter in dict.fromkeys((length - 1, length // 2)):
            cut = cuts.narrowed(case, dict.fromkeys(axes, (length - shorter, shorter)))
            if cut and trial.shows_in(cut) is False:
                yield f"It fails on {case.elements:,} elements, and is right with {shorter:,} in place of {length:,}."
                return


def _parts(case: Case) -> Iterator[Case]:
    """Yield the simpler operators that a lone composite call is built on, each called on its operands."""
    call = case.call
    if len(case.calls) > 1 or case.nest:
        return
    for part in call.operator.built_on:
        op, args = BUILT_IN[part.op], [call.args[position] for position in part.operands]
        if part.transposes_last and isinstance(last := args[-1], View):
            args[-1] = replace(last, shape=last.shape[::-1], strides=last.strides[::-1])
        params = {name: call.params.get(name, default) for name, default in op.params.items()}
        yield lone_call(case, Call(op, tuple(args), params))
