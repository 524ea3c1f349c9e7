"""Whether a known bug explains a failure. An equal id is not enough, and an unequal one does not rule it out."""

import fnmatch
from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np

from difffuzz.case.batching import unbatched
from difffuzz.case.dtypes import CLASSES, FORMATS, HALVES, NARROW, SIGNED, limits
from difffuzz.case.edit import element_at, without_unused_buffers
from difffuzz.case.model import Case, View
from difffuzz.findings.entry import Entry
from difffuzz.findings.identity import identify, policy_id
from difffuzz.findings.stored import restore
from difffuzz.oracle.discrepancy import FATAL, TRIGGERS, WRONG_VALUE, Discrepancy
from difffuzz.subjects.catalogue.causes import cause_named
from difffuzz.subjects.catalogue.control import indices_of
from difffuzz.subjects.catalogue.experiments import CatalogueTrial
from difffuzz.subjects.catalogue.judge import known_regions
from difffuzz.subjects.catalogue.shrink import cuts
from difffuzz.triage.answers import has_moved, symptom_of
from difffuzz.triage.known import Known, is_much_worse
from difffuzz.triage.trial import Trial

NEAREST = 2  # Of a region's entries, those that are tried.
SIZE_SPREAD = 4  # A size at which a compiler changes its ways moves with the dtype and the other axes.
NOT_OF_THE_FORMULA = ("layout", "out-argument", "in-place", "inconsistent")  # Causes.
GARBAGE = {"value", "overflow", "special-value"}  # The kinds that reading the wrong memory may give.


def by_region(trial: Trial, known: Known) -> Entry | None:
    """Return the shipped entry behind a failure in a known region, which then needs no shrinking."""
    if not (trial.failure.known and known.copies_shipped) or trial.backend.spec.options:
        return None
    for entry in _behind_the_region(trial, _shipped(trial, known).values())[:NEAREST]:
        if entry.id in known.entries or _fails_here(entry, trial):
            return known.meet(entry)
    return None


def by_id(trial: CatalogueTrial, known: Known) -> Entry | None:
    """Return the known entry that has a shrunk failure's id, and covers it."""
    shipped, backend = _shipped(trial, known), trial.backend
    key = id_for(trial, known.entries, shipped)
    if known.copies_shipped and key not in known.entries:
        if trial.failure.known and key not in shipped:
            # On the release whose regions were measured, another example of the same bug is nothing new.
            same_release = (each for each in shipped.values() if each.failed_on(backend.name, backend.traits.version))
            if related := relative(trial, same_release):
                key = related.id
        if key in shipped and key not in known.entries and _fails_here(shipped[key], trial):
            known.meet(shipped[key])
    return None if known.is_outdone(key, trial.failure) else known.entries.get(key)


def filed(draft: Entry, trial: CatalogueTrial, known: Known) -> Entry:
    """Give a new entry its id and its group. If a shipped bug explains it, it starts as accepted."""
    shipped, cause = _shipped(trial, known), cause_named(draft.cause)
    entry = replace(draft, id=id_for(trial, known.entries, shipped))
    upstream = shipped.get(entry.id)
    if not upstream and not trial.failure.policy:
        upstream = relative(trial, shipped.values())
    if upstream:
        return replace(entry, status="accepted", note=upstream.note, group=upstream.group)
    if trial.failure.policy:
        return replace(entry, group=entry.id)
    if cause.shared:
        return replace(entry, group=identify(entry.backend, trial.case, trial.failure).group(cause.name))
    return entry


def _shipped(trial: Trial, known: Known) -> dict[str, Entry]:
    return known.shipped_for(trial.case.subject)


def _fails_here(entry: Entry, trial: Trial) -> bool:
    """Say whether a shipped entry's own case fails on this backend. Only then may it stand for another."""
    case = restore(entry.case, trial.lab.catalogue)
    return any(covers(entry, each) for each in Trial(trial.lab, trial.backend, case, entry.discrepancy).probe(case))


def covers(entry: Entry, failure: Discrepancy, trial: CatalogueTrial | None = None) -> bool:
    """Say whether a failure is the entry's bug.

    With no trial it must have the entry's case or id, and the symptom decides. A trial may be of any case, and the
    experiment that named the entry's cause must then come out the same.
    """
    if trial:
        return _could_show_as(entry, trial) and _has_cause_of(entry, trial)
    if entry.discrepancy.policy or failure.policy:
        return entry.discrepancy.policy == failure.policy
    return failure.kind == entry.kind and not is_much_worse(failure, entry)


def id_for(trial: CatalogueTrial, known: Mapping[str, Entry], shipped: Mapping[str, Entry]) -> str:
    """Return a failure's plain id, or a variant if that belongs to an accepted entry which does not cover it."""
    failure, identity = trial.failure, identify(trial.backend.name, trial.case, trial.failure)
    if failure.policy:
        return policy_id(failure.policy, identity.backend)
    while (entry := known.get(identity.id) or shipped.get(identity.id)) and entry.status == "accepted":
        if entry.is_fixed_in(trial.backend.traits.version):
            difference = "regressed"
        elif not covers(entry, failure):
            difference = "worse"
        # A baseline is accepted unread, so its causes may be accidents of shrinking. The shipped ones are read.
        elif entry.id in shipped and not _has_cause_of(shipped[entry.id], trial):
            difference = "another cause"
        else:
            break
        identity = identity._replace(variant=f"{identity.variant} {difference}")
    return identity.id


def relative(trial: CatalogueTrial, entries: Iterable[Entry]) -> Entry | None:
    """Return an entry whose bug this is too, met in another dtype, on less usual values or with another symptom."""
    ops, backend = {call.op for call in trial.case.calls}, trial.backend

    def distance(entry: Entry) -> tuple[int, ...]:
        is_one_call, is_inexact = "+" not in entry.op, not cause_named(entry.cause).exact
        return is_one_call, entry.op not in ops, is_inexact, -entry.gradient, entry.kind != trial.failure.kind

    own = (each for each in entries if each.backend == backend.name and not each.is_fixed_in(backend.traits.version))
    return next((each for each in sorted(own, key=distance) if covers(each, trial.failure, trial)), None)


def _behind_the_region(trial: Trial, shipped: Iterable[Entry]) -> list[Entry]:
    """Return the entries behind a failure's known region, the nearest first. They must have failed on this release."""
    backend, case, failure = trial.backend, trial.case, trial.failure
    wanted = CLASSES[case.dtype], failure.kind, failure.trigger, case.dtype

    def is_behind_it(entry: Entry) -> bool:
        if (entry.op, entry.gradient, entry.backend) != (case.op, case.gradient, backend.traits.name):
            return False
        is_plain = not entry.case.transforms and entry.cause not in NOT_OF_THE_FORMULA
        return is_plain and entry.kind in WRONG_VALUE and entry.failed_on(backend.name, backend.traits.version)

    def distance(entry: Entry) -> list[bool]:
        own = CLASSES[entry.dtype], entry.kind, entry.discrepancy.trigger, entry.dtype
        return [ours != theirs for ours, theirs in zip(wanted, own)]

    return sorted(filter(is_behind_it, shipped), key=distance)


def needs_a_region(entry: Entry, case: Case) -> bool:
    """Say whether it is one elementwise call, and no experiment says which of its wrong values are this bug's."""
    own_element = case.elementwise and len(case.calls) == 1 and entry.kind in WRONG_VALUE and not case.needs
    return own_element and not cause_named(entry.cause).exact and not entry.discrepancy.inconsistent


def _has_cause_of(entry: Entry, trial: CatalogueTrial) -> bool:
    """Say whether the failure has the entry's cause, and is no worse than that bug would make it."""
    if entry.discrepancy.inconsistent != trial.failure.inconsistent:
        return False
    known, cause = restore(entry.case, trial.lab.catalogue), cause_named(entry.cause)
    if known.op == trial.case.op and _modes(known) != _modes(trial.case) and not cause.exact:
        return False
    if known.nest and not cause.exact and trial.failure.kind in WRONG_VALUE and _fails_untransformed(trial):
        return False
    if not (cause.exact or known.rearranged or _is_no_worse(entry, known, trial)):
        return False
    if not (cause.recurs(trial, known) if cause.recurs else _has_what_it_needs(entry, known, trial)):
        return False
    if trial.failure.kind not in WRONG_VALUE:
        return True
    if _needs_nothing_unusual(known) and not trial.failure.known:
        return len(known.calls) == 1 or _gives_the_same(entry, known, trial)
    # The known bug needs something unusual, so a call that is wrong without that has another bug.
    of_the_control = trial.failures_of_the_control
    may_stall = cause.name == "narrow-accumulator"  # That may happen within the few terms of a control.
    if of_the_control is None or (of_the_control and may_stall):
        return _gives_the_same(entry, known, trial)
    # A chain is slow to shrink, so its entry may keep a size or a value that its bug does not need.
    return all("+" in entry.op and each.got == entry.discrepancy.got for each in of_the_control)


def _gives_the_same(entry: Entry, known: Case, trial: CatalogueTrial) -> bool:
    """Say whether the entry's own case gives its wrong value still. A backend with another bug gives another."""
    if entry.kind not in WRONG_VALUE:
        return False
    found = trial.lab.examine(trial.backend, known).verdict.discrepancies
    return any(each.kind in WRONG_VALUE and not has_moved(entry.discrepancy, each.got) for each in found)


def _fails_untransformed(trial: CatalogueTrial) -> bool:
    """Say whether the call is wrong without its transforms. No bug of a derivative or of `vmap` explains that."""
    members = replace(unbatched(trial.case)[0].take([0]), transforms=())
    return not trial.failure.known and bool(trial.shows_in(without_unused_buffers(members)))


def _modes(case: Case) -> list[object]:
    """Return the parameters that select other code. A bug that modes share is recognised once they are shrunk away."""
    return [case.call.params.get(name) for name in ("mode", "reduce")]


def _shortcuts(case: Case) -> set[str]:
    call = (unbatched(case)[0] if "vmap" in case.nest else case).call
    first, shortcuts = call.args[0], call.operator.shortcuts
    return shortcuts(first.shape, **call.params) if shortcuts and isinstance(first, View) else set()


def _has_what_it_needs(entry: Entry, known: Case, trial: CatalogueTrial) -> bool:
    """Say whether the case has the shortcuts, special values and parameters that the known case needs."""
    if not _shortcuts(known) <= _shortcuts(trial.case):
        return False
    if not _special_values(known, entry.discrepancy) <= _special_values(trial.case, trial.failure):
        return False
    plainly_wrong = entry.discrepancy.trigger == "ordinary" and entry.kind != "precision"
    return not plainly_wrong or _needed_parameters(known) <= _given_parameters(trial.case)


def _is_no_worse(entry: Entry, known: Case, trial: CatalogueTrial) -> bool:
    """Say whether the known bug gives such an error on such inputs."""
    case, failure = trial.case, trial.failure
    if failure.kind not in WRONG_VALUE or entry.kind not in WRONG_VALUE:
        return True
    if failure.inconsistent:  # One path lets the cotangent through, and another stops it or gives NaN.
        passed = abs(float(element_at(case, case.views[-1], failure.index)))
        return all(not abs(float(each)) > 1.1 * passed for each in (failure.got, failure.want))
    measured = needs_a_region(entry, known) and entry.backend == trial.backend.traits.name
    if measured and case.elementwise and known_regions(trial.backend, case):
        return failure.known
    return failure.trigger != "ordinary" or not _is_far(failure) or _is_far(entry.discrepancy)


def _needs_nothing_unusual(shrunk: Case) -> bool:
    """Say whether shrinking has left no size, parameter or value that a control would lack."""
    indices = {view.buffer for view in indices_of(shrunk)}
    allowed = [(0, 1, 2, 3) if number in indices else (1, 2, 3) for number in range(len(shrunk.buffers))]
    plain = all(np.isin(values, numbers).all() for (_, values), numbers in zip(shrunk.buffers, allowed))
    if len(shrunk.calls) > 1:  # Its parameters only say which parts of its arrays meet.
        return plain and all(length <= 3 for view in shrunk.views for length in view.shape)
    return plain and shrunk.elements <= 3 and not _needed_parameters(shrunk)


def _is_far(failure: Discrepancy) -> bool:
    return symptom_of(failure.got, failure.want) == "far"


def _special_values(case: Case, failure: Discrepancy) -> set[str]:
    """Name the values with code of their own that go into a real element. Shrinking keeps only needed ones."""
    if not case.elementwise or failure.of_complex:
        return set()
    found = set()
    for view in case.inputs:
        dtype = case.dtype_of(view)
        values = element_at(case, view, failure.index) if failure.kind in WRONG_VALUE else case.read(view)
        marks = {"nan": np.isnan(values), "infinity": np.isinf(values)}
        marks["minimum"] = dtype in SIGNED and values == limits(dtype)[0]
        found |= {name for name, where in marks.items() if np.any(where)}
    return found


def _given_parameters(case: Case) -> set[str]:
    return {name for name, default in case.call.operator.params.items() if case.call.params[name] != default}


def _needed_parameters(shrunk: Case) -> set[str]:
    """Name the given parameters that could have been set back to their defaults, but that shrinking has kept."""
    given = _given_parameters(shrunk)
    return {name for plainer in cuts.default_parameters(shrunk) for name in given - _given_parameters(plainer)}


def _is_part_of(entry: Entry, trial: CatalogueTrial) -> bool:
    """Say whether a compiler's bug in a chain shows here, with other calls in between and arrays about as large."""
    case, failure, known = trial.case, trial.failure, entry.discrepancy
    calls = iter(call.op for call in case.calls)
    in_order = all(op in calls for op in entry.op.split("+"))
    alike = (entry.gradient, known.kind, known.trigger) == (case.gradient, failure.kind, failure.trigger)
    return in_order and alike and entry.elements <= SIZE_SPREAD * case.elements


def _could_show_as(entry: Entry, trial: CatalogueTrial) -> bool:
    """Say, without any experiment, whether the entry's bug could show as this failure."""
    known, case, failure = entry.discrepancy, trial.case, trial.failure
    if "+" in entry.op:
        return _is_part_of(entry, trial)
    if not any(fnmatch.fnmatch(call.op, pattern) for call in case.calls for pattern in (entry.op, *entry.also_in)):
        return False
    shrunk = restore(entry.case, trial.lab.catalogue)
    is_rearranged = shrunk.rearranged
    if shrunk.needs_transforms and not (case.needs_transforms and set(shrunk.nest) <= set(case.nest)):
        return False
    if entry.gradient > case.gradient or (known.of_complex != failure.of_complex and not is_rearranged):
        return False
    if cause_named(entry.cause).exact:
        return entry.gradient == case.gradient
    if not is_rearranged and _is_out_of_range(known, entry.cause) and _is_out_of_range(failure):
        # A derivative's formula that leaves the range does so in every way. A kernel is held to its one symptom.
        same_way = known.is_lost and failure.is_lost and (known.kind == "value") == (failure.kind == "value")
        return entry.gradient > 0 or same_way
    same_call = (len(case.calls), case.gradient, case.needs) == (1, entry.gradient, shrunk.needs)
    # Shrinking leaves an entry in a half type only if float32 is right.
    if not same_call or (entry.dtype in NARROW and CLASSES[case.dtype] != CLASSES[entry.dtype]):
        return False
    # What a misread layout gives depends on what happens to be there.
    return bool(is_rearranged and {known.kind, failure.kind} <= GARBAGE) or _has_symptom_of(entry, trial)


def _has_symptom_of(entry: Entry, trial: CatalogueTrial) -> bool:
    """Say whether the failure is of the entry's kind or a milder one, on inputs that are no more ordinary."""
    known, failure = entry.discrepancy, trial.failure
    if failure.kind in FATAL:
        return known.kind == failure.kind and TRIGGERS.index(known.trigger) <= TRIGGERS.index(failure.trigger)
    if known.trigger != failure.trigger and (known.trigger, failure.trigger) != ("ordinary", "extreme"):
        return False
    if failure.kind == "precision":  # Digits are lost by degrees, so a wrong value has imprecise ones around it.
        worse = known.kind == "value" and not known.is_lost
        return worse or (known.kind == "precision" and not is_much_worse(failure, entry))
    only_in_half = trial.case.dtype in HALVES and entry.dtype not in HALVES and failure.trigger == "ordinary"
    return known.kind == failure.kind and not (only_in_half and failure.kind == "value")


def _is_out_of_range(failure: Discrepancy, cause: str = "") -> bool:
    """Say whether a step may have left the range. In float16 even ordinary numbers have squares that overflow."""
    if failure.kind not in WRONG_VALUE or failure.dtype not in FORMATS:
        return False
    near_the_edge = failure.trigger == "extreme" and (failure.is_lost or not cause)
    return near_the_edge or cause == "intermediate-overflow" or (failure.is_lost and failure.dtype == "float16")
