"""What `run`, `nightly` and `sweep` share: from flags and settings to a run, and from a run to an exit code."""

import random
import signal
import sys
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

from difffuzz.backends.process import trim_the_compile_cache
from difffuzz.backends.spec import Spec
from difffuzz.campaign import launch, ledger
from difffuzz.campaign.events import Event, Plan
from difffuzz.campaign.parallel.jobs import SIGNALS, usable_cores
from difffuzz.campaign.run import Run
from difffuzz.cli import options
from difffuzz.config import selection, settings
from difffuzz.findings.corpus import shipped
from difffuzz.oracle.discrepancy import Severity
from difffuzz.reports import data, terminal

DEFAULT_BUDGET = "60s"
CLOSING_SECONDS = 0.4  # Kept back for starting Python, and for the last confirmation and the reports.


@dataclass
class Flags:
    backends: tuple[str, ...]
    ops: tuple[str, ...]
    dtypes: tuple[str, ...]
    folder: Path | None
    jobs: int | None
    strict: bool | None
    target: tuple[str, ...]
    budget: str | None = None
    max_cases: int | None = None
    seed: int | None = None
    shard: tuple[int, int] | None = None
    cluster: str | None = None
    fail_on: Severity | None = None
    signals: list[int] = field(default_factory=list)

    @property
    def cores(self) -> int:
        return self.jobs or usable_cores()


def prepare(flags: Flags, start: float, timed: bool = True, pair: Spec | None = None) -> Run:
    """Checks all input. Flags override settings."""
    project = settings.load()
    given = project.settings
    budget = flags.budget if flags.budget is not None or flags.max_cases else str(given.budget or DEFAULT_BUDGET)
    seconds = max(settings.seconds(budget) - CLOSING_SECONDS, 0.001) if budget is not None and timed else None
    specs = (pair,) if pair else project.specs(flags.backends)
    focus = selection.focus(project, flags.target, specs, bool(flags.backends or pair))
    ops, dtypes = flags.ops or settings.listed(given.operators), flags.dtypes or settings.listed(given.dtypes)
    number, count = flags.shard or (1, 1)
    cells, others = tuple[tuple[str, str], ...](), selection.Selection()
    if timed and not pair:
        cells, others = selection.split(ops, dtypes, project.catalogue, focus.including(specs))
    elif not pair:
        cells = selection.cells(ops, dtypes, project.catalogue)
    corpus = project.open_corpus(flags.folder)
    corpus.prepare()
    options.complain(corpus.damaged)
    seed = random.randrange(10**6) if flags.seed is None else flags.seed
    share = launch.share_of(cells, number - 1, count)
    known = dict(corpus.entries), {} if pair else shipped()
    plan = Plan(focus.including(specs), share, seed, start, seconds, flags.max_cases, *known, project)
    plan = replace(plan, selection=replace(others, shard=(number - 1, count)))
    strict = given.strict if flags.strict is None else flags.strict
    return Run(plan, corpus, strict, focus, flags.shard, flags.fail_on or given.fail_on)


def fuzz(run: Run, flags: Flags) -> None:
    number, count = flags.shard or (1, 1)
    plan = replace(run.plan, seed=run.plan.seed * count + number - 1)
    trim_the_compile_cache()
    remembers = plan.max_cases is None  # A counted run must repeat exactly.
    plan = replace(plan, ledger=ledger.load(run.corpus.folder) if remembers else {})
    try:
        follow(run, flags, launch.fuzz(plan, flags.cores, flags.cluster, lambda: bool(flags.signals)))
    finally:
        ledger.save(run.corpus.folder, run.tally.ledger if remembers else {})


def run_and_report(run: Run, flags: Flags, json_path: str | None, junit_path: str | None) -> None:
    try:
        fuzz(run, flags)
    finally:
        if run.hits or not sys.exception():
            report, entries = data.run_json(run), {key: hit.entry for key, hit in run.hits.items()}
            options.emit("\n" + terminal.summary(run), report, json_path)
            options.write_junit(junit_path, entries, report, run.plan.project.policies)
    sys.exit(exit_code(run, flags))


def follow(run: Run, flags: Flags, events: Iterable[Event], inputs: int = 0) -> None:
    """From here on a signal ends the run in good order."""
    for each in SIGNALS:
        signal.signal(each, lambda number, _: flags.signals.append(number))
    try:
        with terminal.progress(run, inputs) as update:
            for finding in run.follow(events):
                update(finding)
    finally:
        run.save_unstudied()


def exit_code(run: Run, flags: Flags, failed_before: bool = False) -> int:
    if flags.signals:
        return 128 + flags.signals[0]
    if faults := run.tally.faults:
        options.complain(f"difffuzz itself failed in {n} batches:\n{trace}" for trace, n in faults.most_common(3))
        return 3
    if not run.judged_anything and not any(run.must_answer(each.backend) for each in run.refusing()):
        options.complain(["no case was judged: the budget was too short, or the backends refused every call"])
        return 3
    return (
        2 if run.corpus.damaged else int(failed_before or any(map(run.is_open, run.findings)) or bool(run.refusing()))
    )
