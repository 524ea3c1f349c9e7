"""Judges saved cases again."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

from difffuzz.backends.client import PATIENCE_TO_CONFIRM, Backend, Unavailable
from difffuzz.backends.pool import Pool
from difffuzz.backends.spec import BUILT_IN, Spec, parse
from difffuzz.campaign.answers import machine
from difffuzz.campaign.cuts import INVALID
from difffuzz.campaign.events import Plan
from difffuzz.campaign.examine import examine_fully
from difffuzz.campaign.investigate import RETRIES
from difffuzz.campaign.jobs import gather
from difffuzz.campaign.settings import Project, install
from difffuzz.campaign.targets import Focus
from difffuzz.findings.entry import Entry
from difffuzz.findings.known import is_much_worse
from difffuzz.findings.stored import restore
from difffuzz.operators.evaluate import result_of
from difffuzz.oracle.discrepancy import FATAL, Discrepancy

Result = Literal["reproduces", "fixed", "changed", "skipped"]
ENTRIES_PER_JOB = 50  # Fewer would not repay importing the frameworks again.


@dataclass(frozen=True)
class Replayed:
    entry: Entry
    backend: str
    result: Result
    detail: str = ""
    damaged: bool = False  # The entry holds no valid call.
    counts: bool = True  # Its backend is a target.

    def fails(self, strict: bool) -> bool:
        """An accepted entry excuses its own failure, and not another."""
        return self.counts and (
            self.result == "changed" or (self.result == "reproduces" and self.entry.is_open(strict))
        )


def replay(
    pool: Pool, entries: Sequence[Entry], asked: Sequence[Spec], configured: Sequence[Spec], focus: Focus
) -> Iterator[Replayed]:
    """On each backend that was asked for, or else on each entry's own, if that is built in or in the settings."""
    backends = pool.open(asked)[0] if asked else []
    own, absent = ({}, {}) if asked else own_backends(pool, entries, (*configured, *focus.specs))
    counted = focus.labels({each.label: each.spec for each in backends or own.values()}) if entries else set()
    for entry in entries:
        if not asked and entry.backend not in own:
            yield Replayed(entry, entry.backend, "skipped", absent.get(entry.backend, "name its backend with -b"))
            continue
        for backend in backends or [own[entry.backend]]:
            yield replace(replay_on(pool, entry, backend), counts=backend.label in counted)


def replay_in_jobs(
    project: Project,
    entries: Sequence[Entry],
    asked: Sequence[Spec],
    configured: Sequence[Spec],
    focus: Focus,
    most: int,
) -> Iterator[Replayed]:
    """Like `replay`, with backends of its own. Several jobs' results come in the order in which they are ready."""
    count = max(1, min(most, len(entries) // ENTRIES_PER_JOB))
    work = [partial(_replay_job, project, entries[number::count], asked, configured, focus) for number in range(count)]
    return gather(work, lambda: False) if count > 1 else work[0]()


def _replay_job(
    project: Project, entries: Sequence[Entry], asked: Sequence[Spec], configured: Sequence[Spec], focus: Focus
) -> Iterator[Replayed]:
    install(project)
    with Pool() as pool:
        yield from replay(pool, entries, asked, configured, focus)


def replay_share(pool: Pool, plan: Plan, focus: Focus, shard: tuple[int, int]) -> list[Replayed]:
    """A shard's share of the corpus, open entries first, in at most half of the budget."""
    entries = sorted(plan.known.values(), key=lambda entry: (entry.status != "open", entry.id))[
        shard[0] - 1 :: shard[1]
    ]
    results = []
    for result in replay(pool, entries, (), plan.backends, focus):
        results.append(result)
        if not plan.has_time(-(plan.seconds or 0) / 2):
            break
    return results + [Replayed(e, e.backend, "skipped", "half the budget was spent") for e in entries[len(results) :]]


def own_backends(
    pool: Pool, entries: Sequence[Entry], configured: Sequence[Spec]
) -> tuple[dict[str, Backend], dict[str, str]]:
    """By name. An entry only picks among these, so it never chooses what code or interpreter runs."""
    names = {entry.backend for entry in entries}
    # A built-in backend in another interpreter stands in for the plain one only if the plain one is not listed.
    elsewhere = {
        str(replace(spec, python=None)): spec for spec in configured if replace(spec, python=None) not in configured
    }
    ready, absent = pool.probe([elsewhere.get(name) or parse(name) for name in BUILT_IN if name in names])
    outside = [spec for spec in configured if not spec.built_in]
    ready += pool.open(outside)[0] if outside and entries else []
    return {backend.name: backend for backend in ready}, absent


def replay_on(pool: Pool, entry: Entry, backend: Backend) -> Replayed:
    patience = PATIENCE_TO_CONFIRM if entry.kind == "hang" else None
    for _ in range(RETRIES if entry.repeats == "flaky" else 1):
        if entry.case.earlier:
            backend.refresh()
        try:
            case = restore(entry.case)
            for each in (*case.earlier, case):
                result_of(each)  # Refuses a call that makes no sense, or is too large, before a worker sees it.
            outcome, verdict = examine_fully(pool, backend, case, True, patience)
        except Unavailable:
            raise
        except (*INVALID, ArithmeticError, AttributeError, MemoryError) as error:
            return Replayed(entry, backend.label, "skipped", f"it holds no valid call: {error}", damaged=True)
        if any(_is_the_same(entry, each) for each in verdict.discrepancies):
            return Replayed(entry, backend.label, "reproduces")
    if other := next((each for each in verdict.discrepancies if not each.policy), None):
        return Replayed(entry, backend.label, "changed", f"now {other.kind}: {other.got}")
    if outcome.status == "skipped" or (outcome.status == "raised" and entry.kind not in FATAL):
        return Replayed(entry, backend.label, "skipped", outcome.message)
    excused = ", ".join(f"covered by the policy {each.policy}" for each in verdict.discrepancies)
    return Replayed(entry, backend.label, "fixed", outcome.message or excused or _other_hardware(entry, backend))


def _other_hardware(entry: Entry, backend: Backend) -> str:
    """Kernels are picked by processor, so the very release that failed may pass here with nothing mended."""
    same_release = entry.backend == backend.name and entry.failed_on(backend.name, backend.traits.version)
    if same_release and entry.machine and entry.machine != machine(backend):
        return f"perhaps only on this hardware: the same version failed on {', '.join(entry.machine.values())}"
    return ""


def _is_the_same(entry: Entry, found: Discrepancy) -> bool:
    saved = entry.discrepancy
    if saved.policy or found.policy:
        return saved.policy == found.policy
    return found.kind == saved.kind and not is_much_worse(found, entry)
