"""A run on the terminal: progress while it lasts, and a summary that fits a screen or two."""

import contextlib
import shlex
import textwrap
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from rich.console import Console
from rich.live import Live
from rich.text import Text

from difffuzz.campaign.run import Run, RunFinding
from difffuzz.campaign.verdict import RunVerdict
from difffuzz.config.settings import SOURCE
from difffuzz.errors import counted, first_few
from difffuzz.findings.entry import Entry
from difffuzz.operators.catalogue import CHAIN
from difffuzz.reports.changes import baselines_json, changes
from difffuzz.reports.finding import clipped, explain, grouped, headline, measure, printable, table
from difffuzz.subject import all_subjects
from difffuzz.triage.entries import is_unshrunk, why_it_stays_unshrunk
from difffuzz.triage.replay import Replayed

EXPLAINED = 3
LISTED = 12
REASONS = 3
BAR = 30
PLAIN_EVERY = 15.0


def status(run: Run, inputs: int) -> str:
    """Write the progress line. `inputs` is the size of a sweep, or 0."""
    findings = run.findings
    found = f"{counted(len(findings), 'finding')}, {sum(each.new for each in findings)} new"
    if inputs:
        done = sum(each.inputs + each.skipped for each in run.accuracy.values()) / max(len(run.backends), 1)
        bar = ("━" * int(BAR * done / inputs)).ljust(BAR, "·")
        return f"{bar} {done / inputs:.0%} of {inputs:,} inputs · {done / run.seconds:,.0f} a second · {found}"
    cases = sum(count for (_, measure), count in run.tally.totals().items() if measure == "cases")
    left = "" if run.plan.deadline is None else f"{max(run.plan.deadline - time.monotonic(), 0):.0f} s left · "
    return f"{left}{cases:,} cases · {cases / run.seconds:,.0f} a second · {found}"


@contextlib.contextmanager
def progress(run: Run, inputs: int = 0) -> Iterator[Callable[[RunFinding | None], None]]:
    """Show progress on standard error. Yield a function to call at each step of a run, or of a sweep of `inputs`."""
    console = Console(stderr=True, soft_wrap=True, highlight=False, markup=False, emoji=False)
    groups: set[str] = set()
    noticed: set[str] = set()
    line, shown_at = "starting the backends", 0.0
    if not inputs:
        console.print(f"seed {run.plan.seed}")

    def update(finding: RunFinding | None) -> None:
        nonlocal line, shown_at
        for notice in sorted(run.notices - noticed):
            noticed.add(notice)
            console.print(printable(notice))
        if (seen := run.first_seen) and seen.id not in noticed:
            noticed.add(seen.id)
            console.print(printable(f"{run.seconds:5.0f} s  Seen, and being narrowed down: {_at_first_sight(seen)}"))
        if finding and finding.new and run.is_open(finding) and finding.entry.group not in groups:
            groups.add(finding.entry.group)
            console.print(printable(f"{finding.found_after_s:5.0f} s  {headline(finding.entry)}"))
        if run.seconds - shown_at > (0.5 if console.is_terminal else max(PLAIN_EVERY, shown_at / 10)):
            line, shown_at = status(run, inputs), run.seconds
            if not console.is_terminal:
                console.print(line)

    live = Live(get_renderable=lambda: Text(line, "bold"), console=console, transient=True, refresh_per_second=2)
    with live if console.is_terminal else contextlib.nullcontext():
        yield update


def _at_first_sight(entry: Entry) -> str:
    return ", ".join(filter(None, (entry.kind, measure(entry.discrepancy) or clipped(entry.discrepancy.got, 80))))


def summary(run: Run, verdict: RunVerdict) -> str:
    """Sum up a run: its verdict, its findings and its counts. The verdict comes again in the last line."""
    counts = _backends(run), _coverage(run), *_subjects(run), _skips(run), _policies(run), _gaps(run)
    return _joined(
        _lead(run, verdict), *_findings(run), *_changes(run), *_upgrades(run), *counts, _last_line(run, verdict)
    )


def brief_summary(run: Run, verdict: RunVerdict) -> str:
    """Sum up a run that saves nothing. A counted one ends at its first finding, and so has no whole tally."""
    findings = [explain(each.entry, ()) for each in run.findings]
    if findings and run.plan.max_cases:
        return _joined(*findings)
    return _joined(str(verdict), *findings, _backends(run), *_subjects(run), _skips(run))


def sweep_summary(run: Run, verdict: RunVerdict, accuracy: str) -> str:
    """Sum up a sweep, whose counts are in the table of its `accuracy`."""
    return _joined(str(verdict), accuracy, *_findings(run), _policies(run), _last_line(run, verdict))


def _joined(*sections: str) -> str:
    return printable("\n\n".join(filter(None, sections)))


def _lead(run: Run, verdict: RunVerdict) -> str:
    """Give the verdict with its reasons, say what was tested, and say what to do next."""
    targets, totals = [label for label in run.backends if label in run.counted], run.tally.totals()
    selected = {op for label in targets for op in run.operators(label)} - {CHAIN}
    judged = selected & run.judged_operators()
    operators = f"{len(judged):,} of {counted(len(selected), 'operator')} on " if selected else ""
    cases = counted(sum(totals[label, "cases"] for label in targets), "case")
    lines = [str(verdict), f"Tested {operators}{', '.join(targets) or 'nothing'}: {cases} in {run.seconds:.0f} s."]
    if run.plan.baselines:
        lines.append("Only results that differ from the baseline's were judged, so old bugs are not shown.")
    elif any(run.is_open(each) and each.entry.status != "accepted" for each in run.findings):
        lines.append("Next: mend what is below, or mark it as known with `difffuzz accept ID --reason WHY`.")
    elif verdict.ending == "pass" and judged != selected:
        lines.append("Next: give it more time to reach the others, or see under Skipped why they were not judged.")
    return "\n".join(lines)


def replay_line(each: Replayed) -> str:
    line = f"{each.result:<10}  {each.entry.status:<8}  {each.entry.id}  {each.backend}  {each.detail}"
    return printable(line).rstrip()


def replay_counts(results: Sequence[Replayed], folder: Path) -> str:
    counts = ", ".join(f"{count} {result}" for result, count in Counter(each.result for each in results).items())
    return f"Replayed: {counts}." if results else f"Nothing was replayed, as there are no entries in {folder}."


def _command(run: Run, name: str) -> str:
    """Write a command that works on this run's corpus."""
    folder = str(run.corpus.folder)
    return f"difffuzz {name}" + (f" --corpus {shlex.quote(folder)}" if folder != "corpus" else "")


def _naming_backends(run: Run, findings: Iterable[RunFinding]) -> str:
    specs = dict.fromkeys(run.specs[each.seen_on[0]] for each in findings)
    return "".join(f" -b {shlex.quote(str(each.relative()))}" for each in specs if not each.built_in)


def _script_command(run: Run, finding: RunFinding) -> str:
    return f"{_command(run, 'show')} {finding.entry.id} --script{_naming_backends(run, [finding])}"


def _worst_of_each_group(findings: Iterable[RunFinding]) -> list[RunFinding]:
    groups = grouped(findings, lambda each: each.entry.group)
    return [min(group, key=lambda each: is_unshrunk(each.entry)) for group in groups]


def _findings(run: Run) -> Iterator[str]:
    worst = _worst_of_each_group(failing := list(filter(run.is_open, run.findings)))
    for each in worst[:EXPLAINED]:
        others = [x.entry.id for x in failing if x.entry.group == each.entry.group and x is not each]
        also = f"\n  Also open in its group: {first_few(others)}." if others else ""
        yield explain(each.entry, run.plan.project.policies, _script_command(run, each)) + also
    rest = [(clipped(headline(each.entry), 90), each.entry.id, "new" if each.new else "") for each in worst[EXPLAINED:]]
    more = f"\n… and {len(rest) - LISTED} more groups: {_command(run, 'show')}" if len(rest) > LISTED else ""
    yield table(rest[:LISTED]) + more
    if unshrunk := [each for each in failing if is_unshrunk(each.entry) and not why_it_stays_unshrunk(each.entry)]:
        command = _command(run, "shrink") + _naming_backends(run, unshrunk)
        yield f"The run had no time to shrink {counted(len(unshrunk), 'finding')}. To do that now: {command}"


def _changes(run: Run) -> Iterator[str]:
    for title, lines in changes(baselines_json(run)):
        yield "\n".join(
            [title, *(textwrap.fill(each, 120, initial_indent="  ", subsequent_indent="    ") for each in lines)]
        )


def _upgrades(run: Run) -> Iterator[str]:
    for old, new, *findings in run.upgrades():
        for verb, worst in zip(("Fixed", "Broken"), map(_worst_of_each_group, findings)):
            rows = [(clipped(headline(each.entry), 90), each.entry.id) for each in worst[:LISTED]]
            if len(worst) > LISTED:
                rows.append((f"… and {len(worst) - LISTED} more groups, listed by --json", ""))
            versions = f"{run.backends[old].name} {run.backends[old].version} and {run.backends[new].version}"
            yield f"{verb} between {versions}:" + (f"\n{table(rows, indent='  ')}" if rows else " nothing was found")


def _backends(run: Run) -> str:
    totals = run.tally.totals()
    measures = ("cases", "values", "undecided", "undefined", "skipped")
    rows = [
        (label, traits.version + f" on {traits.device}" * traits.on_a_device, *(totals[label, m] for m in measures))
        for label, traits in run.backends.items()
    ]
    heading = ("backend", "version", "cases", "values", "undecided values", "undefined values", "skipped cases")
    return table([heading, *rows], right=range(2, 7))


def _subjects(run: Run) -> list[str]:
    return [subject.summary(run).text for subject in all_subjects()]


def _coverage(run: Run) -> str:
    rows = []
    for label in run.backends:
        goals, left, items, untried = run.covered(label)
        if goals:
            most = f"most left in {', '.join(op for op, _ in left.most_common(REASONS))}" if left else "none left"
            rest = f"{untried:,} of {items:,} operators in a dtype untried; {most}"
            rows.append((label, f"{(goals - left.total()) * 100 // goals}%", f"of {goals:,} coverage goals;", rest))
    return f"Covered so far\n{table(rows, right=[1, 2], indent='  ')}" if rows else ""


def _skips(run: Run) -> str:
    rows: list[tuple[str, int | str, str]] = [(name, "all", why) for name, why in run.absent.items()]
    for label, lacking in run.lacking().items():
        if lacking:
            rows.append((label, "all", clipped(f"of {len(lacking)} operators that it lacks: {', '.join(lacking)}", 90)))
        reasons = Counter({reason: count for (backend, reason), count in run.tally.skips.items() if backend == label})
        common = reasons.most_common(REASONS)
        rows += [(label, count, reason) for reason, count in common]
        if others := reasons.total() - sum(count for _, count in common):
            rows.append((label, others, f"{len(reasons) - REASONS} other reasons, listed by --json"))
    rows += [("", count, reason) for reason, count in run.tally.dismissed.items() if count]
    return f"Skipped\n{table(rows, right=[1], indent='  ')}" if rows else ""


def _policies(run: Run) -> str:
    met = [f"{name} on {backend} ({count:,})" for (name, backend), count in run.tally.policies.most_common()]
    names = {name for name, _ in run.tally.policies}
    own = [each for each in run.plan.project.policies if each.source == SOURCE]
    unmet = [f"{each.name} on {each.backend}" for each in own if each.name not in names]
    lines = {"Documented policies met": met, f"Policies of {SOURCE} that were never met": unmet}
    return "\n".join(
        textwrap.fill(f"{title}: {', '.join(items)}", 120, break_on_hyphens=False)
        for title, items in lines.items()
        if items
    )


def _gaps(run: Run) -> str:
    return "\n".join(
        f"Largest gap between right answers of {one} and {other}: {ulps:,.3g} ULP" + (f", in {op}" if ulps else "")
        for (one, other), (ulps, op) in run.tally.gaps.items()
    )


def _last_line(run: Run, verdict: RunVerdict) -> str:
    failing = sum(map(run.is_open, run.findings))
    known = sum(each.entry.status == "accepted" and not run.is_open(each) for each in run.findings)
    milder = sum(each.entry.is_open(run.strict) and not each.entry.is_at_least(run.fail_on) for each in run.findings)
    counts = (
        f"Regressions in results: {failing}." if run.plan.baselines else f"Open findings: {failing}. Known: {known}."
    )
    parts = [f"{verdict.ending.upper()}. {counts}"]
    if milder:
        parts.append(f"Open, but milder than {run.fail_on}: {milder}.")
    if elsewhere := len(run.findings) - failing - known - milder:
        parts.append(f"Others, which fail no target: {elsewhere}.")
    return " ".join([*parts, f"Saved in {run.corpus.folder}. Seed {run.plan.seed}."])
