"""A run on the terminal: progress while it lasts, and a summary that fits a screen or two."""

import contextlib
import shlex
from collections import Counter
from collections.abc import Callable, Iterator

from rich.console import Console
from rich.live import Live
from rich.text import Text

from difffuzz.campaign.run import Finding, Run
from difffuzz.reports.finding import clipped, explain, headline, printable, table

EXPLAINED = 3
LISTED = 12
REASONS = 3
PLAIN_EVERY = 15.0


def status(run: Run) -> str:
    cases = sum(count for (_, measure), count in run.tally.totals().items() if measure == "cases")
    left = "" if run.plan.seconds is None else f"{max(run.plan.seconds - run.seconds, 0):.0f} s left · "
    findings = run.findings
    new = sum(each.new for each in findings)
    return f"{left}{cases:,} cases · {cases / run.seconds:,.0f} a second · {len(findings)} findings, {new} new"


@contextlib.contextmanager
def progress(run: Run) -> Iterator[Callable[[Finding | None], None]]:
    """Gives a function to call with each step of the run. It writes to standard error."""
    console = Console(stderr=True, soft_wrap=True, highlight=False, markup=False, emoji=False)
    console.print(f"seed {run.plan.seed}")
    groups: set[str] = set()
    line, shown_at = "starting the backends", 0.0

    def update(finding: Finding | None) -> None:
        nonlocal line, shown_at
        if finding and finding.new and run.is_open(finding) and finding.entry.group not in groups:
            groups.add(finding.entry.group)
            console.print(printable(f"{finding.found_after_s:5.0f} s  {headline(finding.entry)}"))
        if run.seconds - shown_at > (0.5 if console.is_terminal else PLAIN_EVERY):
            line, shown_at = status(run), run.seconds
            if not console.is_terminal:
                console.print(line)

    live = Live(get_renderable=lambda: Text(line, "bold"), console=console, transient=True, refresh_per_second=2)
    with live if console.is_terminal else contextlib.nullcontext():
        yield update


def summary(run: Run) -> str:
    sections = [*_findings(run), _backends(run), _skips(run), _policies(run), _gaps(run), _verdict(run)]
    return printable("\n\n".join(filter(None, sections)))


def show_command(run: Run) -> str:
    folder = str(run.corpus.folder)
    return "difffuzz show" + (f" --corpus {shlex.quote(folder)}" if folder != "corpus" else "")


def _findings(run: Run) -> list[str]:
    groups: dict[str, Finding] = {}
    for finding in filter(run.is_open, run.findings):
        groups.setdefault(finding.entry.group, finding)
    worst = list(groups.values())
    sections = [explain(each.entry, f"{show_command(run)} {each.entry.id} --script") for each in worst[:EXPLAINED]]
    rest = [(clipped(headline(each.entry), 90), each.entry.id, "new" * each.new) for each in worst[EXPLAINED:]]
    more = f"\n… and {len(rest) - LISTED} more groups: {show_command(run)}" if len(rest) > LISTED else ""
    return [*sections, table(rest[:LISTED]) + more]


def _backends(run: Run) -> str:
    totals = run.tally.totals()
    measures = ("cases", "values", "undecided", "undefined", "skipped")
    rows = [(label, traits.version, *(totals[label, m] for m in measures)) for label, traits in run.backends.items()]
    heading = ("backend", "version", "cases", "values", "undecided values", "undefined values", "skipped cases")
    return table([heading, *rows], right=range(2, 7))


def _skips(run: Run) -> str:
    rows: list[tuple[str, int | str, str]] = [(name, "all", why) for name, why in run.absent.items()]
    for label in run.backends:
        reasons = Counter({reason: count for (backend, reason), count in run.tally.skips.items() if backend == label})
        common = reasons.most_common(REASONS)
        rows += [(label, count, reason) for reason, count in common]
        if others := reasons.total() - sum(count for _, count in common):
            rows.append((label, others, f"{len(reasons) - REASONS} other reasons, listed by --json"))
    rows += [("", count, reason) for reason, count in run.tally.dismissed.items() if count]
    return f"Skipped\n{table(rows, right=[1], indent='  ')}" if rows else ""


def _policies(run: Run) -> str:
    met = [f"{name} on {backend} ({count:,})" for (name, backend), count in run.tally.policies.most_common()]
    return f"Documented policies met: {', '.join(met)}" if met else ""


def _gaps(run: Run) -> str:
    return "\n".join(
        f"Largest gap between right answers of {one} and {other}: {ulps:,.3g} ULP" + f", in {op}" * bool(ulps)
        for (one, other), (ulps, op) in run.tally.gaps.items()
    )


def _verdict(run: Run) -> str:
    still_open = [each for each in run.findings if run.is_open(each)]
    groups, new = len({each.entry.group for each in still_open}), sum(each.new for each in still_open)
    return (
        f"{len(still_open)} open findings in {groups} groups, {new} of them new; "
        f"{len(run.findings) - len(still_open)} known. Saved in {run.corpus.folder}. "
        f"Seed {run.plan.seed}, {run.seconds:.0f} s."
    )
