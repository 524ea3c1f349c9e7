"""The verdict on a run, a replay or a call: pass, fail or inconclusive. Exit codes and all reports read it.

A pass is earned. Whatever was to be judged and was not is a doubt, and a doubt makes the verdict inconclusive.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import Literal, NamedTuple

from difffuzz.backends.adapter import Traits
from difffuzz.backends.pool import lacks_a_driver
from difffuzz.backends.process import KILLED
from difffuzz.backends.spec import DEFAULT, FRAMEWORKS, parse
from difffuzz.campaign.check import Result
from difffuzz.campaign.run import Run
from difffuzz.campaign.tally import UNFINISHED
from difffuzz.errors import counted, first_few, sentence
from difffuzz.oracle.discrepancy import Severity
from difffuzz.subject import all_subjects
from difffuzz.triage.confirm import KILLED_ONCE
from difffuzz.triage.replay import Replayed

Ending = Literal["fail", "inconclusive", "pass"]
FAILING = {
    "regression": "Entries that are worse than on the baseline",
    "reproduces": "Open entries that reproduce",
    "changed": "Entries that fail in a new way",
}


class RunVerdict(NamedTuple):
    """What there is against a pass, in sentences."""

    failures: Sequence[str] = ()
    doubts: Sequence[str] = ()

    @property
    def ending(self) -> Ending:
        if self.failures:
            return "fail"
        return "inconclusive" if self.doubts else "pass"

    @property
    def reasons(self) -> list[str]:
        return [*self.failures, *self.doubts]

    @property
    def exit_code(self) -> int:
        return {"pass": 0, "fail": 1, "inconclusive": 3}[self.ending]

    def as_json(self) -> dict[str, object]:
        parts = {"failures": list(self.failures), "doubts": list(self.doubts)}
        return {"verdict": self.ending, "reasons": self.reasons, **parts}

    def __str__(self) -> str:
        return "\n  ".join([self.ending.upper(), *self.reasons])


def combined(verdicts: Sequence[RunVerdict]) -> RunVerdict:
    """Join the verdicts on the parts of a whole, which passes only if each of them does."""
    failures = dict.fromkeys(each for verdict in verdicts for each in verdict.failures)
    doubts = dict.fromkeys(each for verdict in verdicts for each in verdict.doubts)
    return RunVerdict(list(failures), list(doubts))


def of_run(run: Run) -> RunVerdict:
    """Give the verdict on a run, a sweep or a comparison."""
    doubts = [*_losses(run), *_unstarted(run), *_unjudged_targets(run), *_unjudged_operators(run), *_uncompared(run)]
    doubts += [each for subject in all_subjects() for each in subject.doubts(run)]
    return RunVerdict(list(_failures(run)), doubts)


def of_replay(results: Sequence[Replayed], strict: bool, fail_on: Severity) -> RunVerdict:
    """Give the verdict on a replay. Each open entry must have been judged on some target."""
    results, doubts = [each for each in results if each.counts], []
    by_reason = defaultdict(list)
    for each in (each for each in results if each.fails(strict, fail_on)):
        by_reason[FAILING["regression" if each.regression else each.result]].append(each.entry.id)
    failures = [f"{words}: {first_few(by_reason[words])}." for words in FAILING.values() if words in by_reason]
    judged = {each.entry.id for each in results if each.result != "skipped"}
    needed = (each for each in results if each.damaged or each.entry.is_open(strict, fail_on))
    if skipped := [each for each in needed if each.entry.id not in judged]:
        names = first_few(each.entry.id for each in skipped)
        doubts.append(sentence(f"Entries that could not be replayed: {names}. For the first: {skipped[0].detail}"))
    return RunVerdict(failures, doubts)


def of_check(result: Result, named: Collection[str], strict: bool) -> RunVerdict:
    """Give the verdict on one call. Some backend must have been judged, and so must each of those `named`."""
    failures = [f"{each.backend} is wrong: {each.id}." for each in result.findings if each.status == "open"]
    if strict:
        failures += [f"{each.backend} relies on the policy {each.name}." for each in result.policies]
    unjudged = result.unjudged(named)
    reasons = {label: result.skipped.get(label, "the reference decides none of its values") for label in unjudged}
    return RunVerdict(
        failures, [sentence(f"The call was not judged on {label}: {why}") for label, why in sorted(reasons.items())]
    )


def none_on_a_target(results: Sequence[Replayed]) -> list[str]:
    """Return the doubt about a replay on named backends that had entries, and judged none of them there."""
    if not results or any(each.counts and each.result != "skipped" for each in results):
        return []
    why = next((each.detail for each in results if each.counts), "each is of another backend")
    return [sentence(f"No entry could be judged on any target: {why}")]


def unreadable(damaged: Sequence[str]) -> list[str]:
    """Return the doubt that a corpus's damaged files raise, as one of them may be an open finding."""
    return [f"{counted(len(damaged), 'file')} of the corpus could not be read."] if damaged else []


def _failures(run: Run) -> Iterator[str]:
    if failing := list(filter(run.is_open, run.findings)):
        groups, new = len({each.entry.group for each in failing}), sum(each.new for each in failing)
        what = "regression" if run.plan.baselines else "open finding"
        yield f"{counted(len(failing), what)} in {counted(groups, 'group')}, {new:,} new."
    for label in sorted(run.counted & run.baselines.keys()):
        if lost := _lost(run, run.backends[label], run.baselines[label]):
            yield f"{label} lacks what its baseline has: {first_few(lost)}."
    for each in run.refusing():
        # If nothing at all was judged, the calls may be at fault, unless the user has vouched for them by an example.
        if run.judged_anything or run.must_answer(each.backend):
            yield str(each)


def _lost(run: Run, now: Traits, before: Traits) -> list[str]:
    """Name what was asked for, and a backend no longer offers. No case is drawn for that."""
    cells = [(op, dtype) for op, dtype in run.plan.cells if before.spells(op) and dtype in before.dtypes]
    lost = [op for op, _ in cells if not now.spells(op)] + [dtype for _, dtype in cells if dtype not in now.dtypes]
    return lost + [name for name in ("derivatives", "transforms") if getattr(now, name) < getattr(before, name)]


def _losses(run: Run) -> Iterator[str]:
    """Yield what was lost or left half done."""
    if faults := run.tally.faults.total():
        yield f"difffuzz itself failed {counted(faults, 'time')}. Please report the traceback."
    if run.tally.dismissed[UNFINISHED] > 0:
        yield "The run ended before it knew whether a slow call hangs. Give it a longer --budget."
    if run.tally.dismissed[KILLED_ONCE]:
        yield "A worker was killed once, and not again on the same input. See that the machine has memory to spare."
    for label in sorted(run.counted):
        # A framework may be asked for more memory than there is. It is no way for a user's own code to refuse a call.
        if (killed := run.tally.skips[label, KILLED]) and not run.specs[label].built_in:
            yield f"The worker of {label} was killed, as for lack of memory, in {counted(killed, 'case')}."
    yield from sorted(run.tally.lost)
    yield from unreadable(run.corpus.damaged)


def _unstarted(run: Run) -> Iterator[str]:
    """Yield the default backends that are installed and do not start. Each counts, unless `--target` names others."""
    for name, why in run.absent.items():
        is_installed = not why.startswith(f"ModuleNotFoundError: No module named {name!r}")
        if name in FRAMEWORKS and is_installed and (not run.focus or name in map(str, run.focus.specs)):
            yield f"{name} is installed, but does not start: {sentence(why)} Mend it, or name the others with -b."


def _unjudged_targets(run: Run) -> Iterator[str]:
    if not run.backends:
        yield "No case was judged, as the run ended before the backends had started."
    elif run.focus and not run.counted:
        yield "No case was judged on the target, as it did not start."
    else:
        started = {*map(str, run.specs.values()), *run.absent}
        expected = run.focus.specs or run.plan.backends or filter(lambda x: not lacks_a_driver(x), map(parse, DEFAULT))
        for name in (each for each in map(str, expected) if each not in started):
            yield f"No case was judged on {name}, as the run ended before it had started."
    totals = run.tally.totals()
    failed = {label for each in filter(run.is_open, run.findings) for label in each.seen_on}
    idle = [label for label in run.backends if label in run.counted - failed and not totals[label, "cases"]]
    for label in idle:
        if not run.operators(label) and run.tests_operators(label):
            # A default backend is there only for the operators that it has. One that the user has named must be judged.
            if run.plan.backends or run.focus or len(idle) == len(run.backends):
                yield f"No case was judged on {label}, which has none of these operators in these dtypes."
        elif skips := [(count, why) for (backend, why), count in run.tally.skips.items() if backend == label]:
            yield sentence(f"No case was judged on {label}. Most were skipped as: {max(skips)[1]}")
        elif totals[label, "answered"]:
            yield f"No case was judged on {label}, as no result had values that could be judged."
        else:
            yield f"No case was judged on {label}, as the run ended first. Give it more time or more cases."


def _unjudged_operators(run: Run) -> Iterator[str]:
    """Yield the names given to `--op` for which no case was judged. A family or a glob needs one of its operators."""
    planned, judged = {op for op, _ in run.plan.cells}, run.judged_operators()
    names = [typed for typed, ops in run.plan.selection.typed.items() if ops & planned and not ops & judged]
    if names and any(judged & run.operators(label) for label in run.counted):
        yield f"No case of {first_few(names)} was judged on any target. See why under Skipped, or give it more time."


def _uncompared(run: Run) -> Iterator[str]:
    """Yield what a run with a baseline could not tell from a regression."""
    if not (run.plan.baselines and run.backends):
        return
    if not run.baselines:
        yield "No backend was held against the baseline."
    for label in sorted(run.counted - run.baselines.keys()):
        yield f"The target {label} has no baseline. Give it one, or drop it from the targets."
    for label in sorted(run.counted):
        if ops := run.changed_operators(label, "undecided"):
            yield f"{label} and its baseline differ where nothing says which is right: {first_few(ops)}."
    on_targets = (each for each in run.findings if run.counted.intersection(each.seen_on))
    if unsure := [each.entry.id for each in on_targets if run.is_a_regression(each) is False]:
        yield f"These failures did not come again, so they may or may not be regressions: {first_few(unsure)}."
