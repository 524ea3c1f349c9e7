"""Gives a baseline the cases of its backend, and has only the results that differ judged."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from difffuzz.backends.client import Backend
from difffuzz.backends.rearranger import bits_of
from difffuzz.campaign.source import Batch, Source
from difffuzz.campaign.tally import KNOWN_HANG, cell_of
from difffuzz.case.model import Case, Outcome
from difffuzz.case.rearrangements import Rearranged, Rearrangement, Rearrangements
from difffuzz.oracle.comparison import References
from difffuzz.oracle.discrepancy import WRONG_VALUE, Discrepancy, Verdict
from difffuzz.scopes.facts import LAYOUT_FACTS
from difffuzz.subject import subject_of
from difffuzz.triage.confirm import STEADY, is_steady
from difffuzz.triage.lab import Examined, Lab
from difffuzz.triage.regression import candidates, is_a_regression
from difffuzz.triage.suspect import Suspect
from difffuzz.triage.trial import Trial

OF_A_REARRANGEMENT = {*LAYOUT_FACTS, "layout", "setting"}  # The call form and the threads are settings.
ROWS_AFTER_A_CRASH = 8  # Each may cost two fresh workers.
Outcomes = Sequence[Outcome]  # Of all rows of a case.


class Builds:
    """A backend and its baseline, as one source searches them."""

    def __init__(self, lab: Lab, source: Source, backend: Backend, baseline: Backend) -> None:
        self._lab, self._source = lab, source
        self._backend, self._baseline = backend, baseline
        self._fixed: set[tuple[str, str]] = set()
        self._improved: Counter[tuple[str, str]] = Counter()  # By operator and dtype, the balance of elements.
        self._worst: dict[tuple[str, str], float] = {}  # The most ULP that the baseline has lost there.

    def run_the_baseline(self, ran: Mapping[Case, Outcomes]) -> dict[Case, Outcomes]:
        """Run on the baseline the rows that the backend has run."""
        theirs, whole = dict[Case, Outcomes](), []
        for case, outcomes in ran.items():
            rows = sorted(row for each in outcomes if each.message != KNOWN_HANG for row in each.rows)
            if len(rows) < case.rows:
                theirs[case] = self._baseline.run_rows(case, rows)
            elif (rearranged := outcomes[0].rearranged) and self._may_differ(case, rearranged):
                theirs[case] = self._baseline.run_rearranged(case, rearranged.request)
            else:
                whole.append(case)
        return theirs | dict(zip(whole, self._baseline.run_together(whole)))

    def _may_differ(self, case: Case, ours: Rearranged) -> bool:
        """Say whether to rearrange the baseline too: that has changed the backend's result, or a known bug needs it."""
        known = (each.fact for _, scope in self._lab.known.about(self._baseline, case) for each in scope.conditions)
        return any(each.status != "raised" for *_, each in ours.different) or not OF_A_REARRANGEMENT.isdisjoint(known)

    def judge(self, batch: Batch, references: References, ours: Outcomes, theirs: Outcomes) -> list[Examined]:
        """Judge the backend's outcomes. The only failures that are left in their verdicts are regressions."""
        examined = [Examined(each, Verdict()) for each in ours if each.message == KNOWN_HANG]
        for outcome, before in _row_for_row(ours, theirs):
            if before.status == "hang":
                self._avoid(batch.case, before)
            is_the_same = _are_the_same(outcome, before)
            examined.append(_unchanged(outcome) if is_the_same else self._changed(batch, references, outcome, before))
        return examined

    def judge_variants(self, case: Case, ours: Outcomes, theirs: Outcomes) -> Iterator[tuple[Case, Examined]]:
        """Yield the case's rearrangements. A crash ends a whole batch, so after one in both, yield some rows alone."""
        if case.rows > 1 and all(each.status == "crash" for each in (*ours, *theirs)):
            for row in (case.take([row]) for row in range(0, case.rows, math.ceil(case.rows / ROWS_AFTER_A_CRASH))):
                yield from self._judge_alone(row, self._backend.run(row), self._baseline.run(row))
        yield from self._judge_rearrangements(case, ours[0], theirs)

    def _judge_alone(self, case: Case, ours: Outcomes, theirs: Outcomes) -> list[tuple[Case, Examined]]:
        return [(case, each) for each in self.judge(Batch(case), References(case), ours, theirs)]

    def _judge_rearrangements(self, case: Case, ours: Outcome, theirs: Outcomes) -> Iterator[tuple[Case, Examined]]:
        """Judge those that change the result of only one of the builds, or of each in another way."""
        if not ours.rearranged:
            return
        ways = Rearrangements(case, ours.outputs, ours.rearranged.request.seed)
        own, other = _by_rearrangement(ours.rearranged), _by_rearrangement(theirs[0].rearranged if theirs else None)
        for key in own | other:
            if key in own and key in other and _are_the_same(own[key], other[key]):
                if own[key].status == "returned":
                    yield case, _unchanged(own[key])
                continue
            rearranged = ways.apply(*key)
            outcomes = [own[key]] if key in own else self._backend.run(rearranged)
            before = [other[key]] if key in other else self._baseline.run(rearranged)
            yield from self._judge_alone(rearranged, outcomes, before)

    def _changed(self, batch: Batch, references: References, outcome: Outcome, before: Outcome) -> Examined:
        lab, case = self._lab, batch.case
        examined = self._source.judge(lab, self._backend, batch, references, outcome.held_against(before))
        found, verdict = candidates(case, outcome, examined.verdict), examined.verdict
        theirs = lab.judge(self._baseline, references, before.held_against(outcome)).verdict
        failures = self._without_chance(case, found, verdict, theirs)
        verdict.discrepancies = lab.regressions(self._backend, case, failures)
        if all(each.policy for each in verdict.discrepancies):
            self._note_the_change(case, examined, found, Examined(before, theirs))
        return examined

    def _without_chance(
        self, case: Case, found: list[Discrepancy], ours: Verdict, theirs: Verdict
    ) -> list[Discrepancy]:
        """Drop lost digits while a kernel has regained more, and is no further off than the baseline has been.

        One that is less inexact is still worse at some inputs.
        """
        cell, errors = (case.op, case.dtype), [each.ulps for each in theirs.discrepancies if each.kind == "precision"]
        self._improved[cell] += (theirs.wrong if errors else 0) - ours.wrong
        self._worst[cell] = max([self._worst.get(cell, 0.0), *errors])
        excused = self._worst[cell] if self._improved[cell] > 0 else 0.0
        return [each for each in found if each.kind != "precision" or each.ulps > excused]

    def _note_the_change(self, case: Case, ours: Examined, failures: Sequence[Discrepancy], theirs: Examined) -> None:
        """Say in which way results differ that show no regression."""
        their_failures = [each for each in theirs.verdict.discrepancies if not each.policy]
        fixed = [each for each in their_failures if self._is_fixed(case.take([each.row]), each)]
        is_judged = ours.verdict.cases or ours.verdict.undecided
        if not ours.outcome.status == theirs.outcome.status == "returned":
            if their_failures and not fixed:
                self._note(case, "still_wrong")
        elif not is_judged or self._references_disagree(case, ours.outcome, their_failures):
            self._note(case, "undecided")
        elif ours.verdict.unmended or any(not each.policy for each in failures):
            self._note(case, "still_wrong")
        elif not fixed:
            self._note(case, "changed")

    def _references_disagree(self, case: Case, outcome: Outcome, theirs: Sequence[Discrepancy]) -> bool:
        """Say whether each build is right only by its own float64, as they are where a change reaches that too."""
        if subject_of(case).exact or theirs:
            return False
        return bool(self._lab.judge(self._baseline, References(case), outcome).verdict.discrepancies)

    def _is_fixed(self, row: Case, failure: Discrepancy) -> bool:
        """Note a failure of the baseline as fixed, if it comes every time there and never on the backend."""
        lab, failure = self._lab, self._lab.known.recognised(self._baseline, row, replace(failure, row=0))
        if (key := (row.op, failure.known)) in self._fixed:
            return True
        references = References(row)
        for _ in range(STEADY):
            outcome, verdict = lab.judge_alone(self._backend, references, self._backend.run(row)[0])
            is_wrong_instead = failure.kind not in WRONG_VALUE and any(not x.policy for x in verdict.discrepancies)
            if outcome.status != "returned" or is_wrong_instead or not is_a_regression(failure, outcome, verdict):
                return False
        if not is_steady(Trial(lab, self._baseline, row, failure)):
            return False
        self._fixed.add(key)
        self._note(row, "fixed", failure.known and lab.known[failure.known].id)
        return True

    def _note(self, case: Case, change: str, known_id: str = "") -> None:
        label, op, _ = cell_of(self._backend.label, case)
        self._source.tally.changes.add((label, change, op, known_id))

    def _avoid(self, case: Case, hang: Outcome) -> None:
        """Have the source leave out what hangs the baseline, as each such call costs seconds."""
        for failure in self._lab.judge(self._baseline, References(case), hang).verdict.discrepancies:
            suspect = Suspect(self._backend, case, failure)
            self._source.explained(suspect, suspect.unstudied().entry())


def _row_for_row(ours: Outcomes, theirs: Outcomes) -> Iterator[tuple[Outcome, Outcome]]:
    """Cut two builds' outcomes of a case into pairs that have the same rows."""
    for outcome in ours:
        for other in theirs:
            if outcome.rows == other.rows:
                yield outcome, other
            elif rows := sorted({*outcome.rows} & {*other.rows}):
                yield outcome.take(rows), other.take(rows)


def _are_the_same(one: Outcome, other: Outcome) -> bool:
    """Say whether two outcomes have the same bits, or are both no result in the same way."""
    effects = [[(each.row, each.buffer, each.position, each.name) for each in x.side_effects] for x in (one, other)]
    return one.status == other.status and effects[0] == effects[1] and bits_of(one.outputs) == bits_of(other.outputs)


def _unchanged(outcome: Outcome) -> Examined:
    """Count an outcome that the baseline gives too. An exception that both raise is held against neither."""
    verdict, count = Verdict(), len(outcome.rows)
    if outcome.status != "returned":
        return Examined(replace(outcome, status="skipped") if outcome.status == "raised" else outcome, verdict)
    rows = [values.reshape(count, values[0, ...].size) for _, values in outcome.outputs]
    values, none = np.full(count, sum(each.shape[1] for each in rows)), np.zeros(count, int)
    nontrivial = sum(((np.isfinite(each) & (each != 0)).any(1) for each in rows), none) > 0
    verdict.count_rows(values, nontrivial, none, none)
    return Examined(outcome, verdict)


def _by_rearrangement(rearranged: Rearranged | None) -> dict[tuple[Rearrangement, tuple[int, ...]], Outcome]:
    return {(each, rows): outcome for each, rows, outcome in rearranged.different} if rearranged else {}
