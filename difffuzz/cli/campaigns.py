"""What `run`, `nightly`, `sweep` and `compare` share: from flags to a run, and from a run to an exit code."""

import contextlib
import random
import signal
import sys
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from difffuzz.backends.process import trim_the_compile_cache
from difffuzz.campaign import launch, ledger
from difffuzz.campaign.events import Event, Plan
from difffuzz.campaign.parallel.jobs import SIGNALS, usable_cores
from difffuzz.campaign.replay import against_baselines, not_replayed, replay, share_of_corpus
from difffuzz.campaign.run import Run
from difffuzz.campaign.shares import share_of
from difffuzz.campaign.verdict import RunVerdict, of_run
from difffuzz.cli.flags import Flags, complain
from difffuzz.config import selection, settings
from difffuzz.reports import data, terminal
from difffuzz.triage.lab import Lab
from difffuzz.triage.replay import Replayed

DEFAULT_BUDGET = "60s"
STOPPED = "The run was stopped before its end."
CLOSING_SECONDS = 0.4  # Kept back for starting Python, and for the last confirmation and the reports.


def budget_seconds(flags: Flags) -> float | None:
    """Return how long the search may take, or None if only `--max-cases` ends it."""
    if flags.budget is None and flags.max_cases:
        return None
    budget = str(flags.project.settings.budget or DEFAULT_BUDGET) if flags.budget is None else flags.budget
    return max(settings.seconds(budget) - CLOSING_SECONDS, 0.001)


def prepare(flags: Flags) -> Run:
    """Check all input, and set up a run over what `--op` selects."""
    seconds, baselines = budget_seconds(flags), flags.project.baselines(flags.baseline)
    backends = flags.focus.including(flags.specs) or tuple(replace(each, python=None) for each in baselines)
    given = flags.project.settings
    ops, dtypes = flags.ops or settings.listed(given.operators), flags.dtypes or settings.listed(given.dtypes)
    cells, others = selection.split(ops, dtypes, flags.project.catalogue, backends)
    fields = {"backends": backends, "baselines": baselines, "selection": others}
    return new_run(flags, cells, seconds, knows_shipped=True, **fields)


def new_run(flags: Flags, cells: Sequence[tuple[str, str]] = (), seconds: float | None = None, **fields: Any) -> Run:
    """Open the corpus, and set up this shard's run. `fields` are more of its `Plan`."""
    backends, corpus = flags.focus.including(flags.specs), flags.corpus
    corpus.prepare()
    complain(corpus.damaged)
    number, count = flags.shard or (1, 1)
    # Loading the user's definitions has seeded the global generator.
    seed = random.Random().randrange(10**6) if flags.seed is None else flags.seed
    share = share_of(cells, number - 1, count)
    plan = replace(Plan(backends, share, seed, flags.start, seconds, flags.max_cases, dict(corpus.entries)), **fields)
    plan = replace(plan, project=flags.project, selection=replace(plan.selection, shard=(number - 1, count)))
    return Run(plan, corpus, flags.is_strict, flags.focus, flags.shard, flags.mildest_failing)


def fuzz(run: Run, flags: Flags) -> None:
    """Fuzz until the run ends. It goes on from the ledger, if it keeps one."""
    number, count = flags.shard or (1, 1)
    remembers, jobs = run.plan.keeps_a_ledger, flags.jobs or usable_cores()
    covered = ledger.load(run.corpus.folder) if remembers else {}
    plan = replace(run.plan, seed=run.plan.seed * count + number - 1, ledger=covered)
    plan = replace(plan, device_jobs=flags.jobs or plan.device_jobs)
    trim_the_compile_cache()
    try:
        follow(run, flags, launch.fuzz(plan, jobs, flags.cluster, lambda: bool(flags.signals)))
    finally:
        ledger.save(run.corpus.folder, run.tally.ledger if remembers else {})


def run_and_report(run: Run, flags: Flags) -> None:
    """Fuzz, report and exit. What was found is reported even if the run breaks down."""
    try:
        fuzz(run, flags)
    finally:
        verdict = of_run(run)
        if run.hits or not sys.exception():
            report = data.run_json(run, verdict)
            flags.emit("\n" + terminal.summary(run, verdict), report)
            flags.write_junit({key: hit.entry for key, hit in run.hits.items()}, report)
    sys.exit(exit_code(run, flags, verdict))


def follow(run: Run, flags: Flags, events: Iterable[Event], inputs: int = 0) -> None:
    """Feed a run its events, and show its progress. From here on a signal ends the run in good order."""
    _note_signals(flags)
    try:
        with terminal.progress(run, inputs) as update:
            for finding in run.follow(events):
                update(finding)
    except BaseException:
        run.tally.lost.add("The run broke down before its end.")
        raise
    finally:
        if flags.signals:
            run.tally.lost.add(STOPPED)
        run.save_unstudied()


def _note_signals(flags: Flags) -> None:
    for each in SIGNALS:
        signal.signal(each, lambda number, _: flags.signals.append(number))


def replay_before(night: Run, flags: Flags, lab: Lab) -> list[Replayed]:
    """Replay a night's share of the corpus, until half the budget is spent or a signal comes. The rest is skipped."""

    def interrupt(number: int, _frame: object) -> None:
        flags.signals.append(number)
        _note_signals(flags)  # A second one must not cost the reports.
        raise KeyboardInterrupt

    entries, results = share_of_corpus(night.plan, flags.shard or (1, 1)), list[Replayed]()
    with contextlib.suppress(KeyboardInterrupt):
        for each in SIGNALS:
            signal.signal(each, interrupt)
        replayed = replay(lab, entries, (), night.plan.backends, night.focus)
        for result in against_baselines(night.plan, replayed) if night.plan.baselines else replayed:
            results.append(result)
            if not night.plan.has_time(-(night.plan.seconds or 0) / 2):
                break
        _note_signals(flags)
    if flags.signals:
        lab.close()  # A worker may be in the middle of an answer.
        night.tally.lost.add(STOPPED)
    why = "the run was stopped" if flags.signals else "half the budget was spent"
    return results + [not_replayed(entry, night.focus, why) for entry in entries[len(results) :]]


def exit_code(run: Run, flags: Flags, verdict: RunVerdict) -> int:
    """Return the verdict's exit code, unless a signal, a fault of difffuzz or the corpus has a code of its own."""
    complain(run.corpus.unsaved)
    if flags.signals:
        return 128 + flags.signals[0]
    if faults := run.tally.faults:
        complain(f"difffuzz itself failed in {n} batches:\n{trace}" for trace, n in faults.most_common(3))
        return 3
    return 2 if run.corpus.damaged or run.corpus.unsaved else verdict.exit_code
