"""Replays a corpus: which entries, on which backends, and in how many jobs."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from difffuzz.backends.client import Backend
from difffuzz.backends.spec import Spec, is_built_in, parse
from difffuzz.campaign.events import Plan
from difffuzz.campaign.parallel.jobs import gather
from difffuzz.config.selection import Focus
from difffuzz.config.settings import Project
from difffuzz.findings.entry import Entry
from difffuzz.triage.lab import Lab
from difffuzz.triage.replay import Replayed, replay_on

ENTRIES_PER_JOB = 50  # Fewer would not repay importing the frameworks again.
NAME_ITS_BACKEND = "name its backend with -b, or in `backends`"


def replay(
    lab: Lab, entries: Sequence[Entry], asked: Sequence[Spec], configured: Sequence[Spec], focus: Focus
) -> Iterator[Replayed]:
    """Replay entries on each backend that was `asked` for, or else on their own, if built in or `configured`."""
    backends = lab.open(asked)[0] if asked else []
    own, absent = ({}, {}) if asked else own_backends(lab, entries, (*configured, *focus.specs))
    counted = focus.labels({each.label: each.spec for each in backends or own.values()}) if entries else set()
    for entry in entries:
        if not asked and entry.backend not in own:
            why = absent.get(entry.backend, NAME_ITS_BACKEND)
            # Each target that is the user's own file is running, so this entry's backend is none of those.
            yield Replayed(entry, entry.backend, "skipped", why, counts=not focus or _is_a_target(entry, focus))
            continue
        for backend in backends or [own[entry.backend]]:
            counts = backend.label in counted and not _still_fails_upstream(lab, entry, backend)
            yield replace(replay_on(lab, entry, backend), counts=counts)


def against_baselines(plan: Plan, results: Iterable[Replayed]) -> Iterator[Replayed]:
    """Say of each result whether it is a regression. Entries of backends that have no baseline do not count."""
    with plan.project.lab() as paired:  # Here only a regression is a failure.
        backends = {each.label: each for each in paired.open(plan.backends)[0]}
        paired.hold_against(plan.baselines, [*backends.values()])
        for each in results:
            if not ((backend := backends.get(each.backend)) and (baseline := backend.baseline)):
                yield replace(each, counts=False)
            elif each.result in ("fixed", "not there"):
                yield replace(each, regression=False)
            else:
                is_worse = replay_on(paired, each.entry, backend).result in ("reproduces", "changed")
                if is_worse and each.entry.repeats == "flaky":
                    is_worse = replay_on(paired, each.entry, baseline).result != "reproduces"
                if is_worse:
                    yield replace(each, regression=True)
                elif each.result == "skipped":  # Neither build was judged.
                    yield each
                else:
                    yield replace(each, regression=False, counts=False, detail="it is no better on the baseline")


def _still_fails_upstream(lab: Lab, entry: Entry, backend: Backend) -> bool:
    """Say whether an entry is of a backend under this one, which has the bug to this day."""
    plainer = lab.running(each for each in backend.upstream if each.name == entry.backend)
    return any(replay_on(lab, entry, each).result == "reproduces" for each in plainer)


def replay_in_jobs(
    project: Project,
    entries: Sequence[Entry],
    asked: Sequence[Spec],
    configured: Sequence[Spec],
    focus: Focus,
    most: int,
) -> Iterator[Replayed]:
    """Like `replay`, in up to `most` jobs with backends of their own. Results come as they are ready."""
    count = max(1, min(most, len(entries) // ENTRIES_PER_JOB))
    work = [partial(_replay_job, project, entries[number::count], asked, configured, focus) for number in range(count)]
    return gather(deque(work), lambda: False) if count > 1 else work[0]()


def _replay_job(
    project: Project, entries: Sequence[Entry], asked: Sequence[Spec], configured: Sequence[Spec], focus: Focus
) -> Iterator[Replayed]:
    with project.lab() as lab:
        yield from replay(lab, entries, asked, configured, focus)


def share_of_corpus(plan: Plan, shard: tuple[int, int]) -> list[Entry]:
    """Return a shard's share of the corpus, open entries first. If `--op` names operators, only theirs."""
    (number, count), chosen = shard, plan.selection
    entries = [each for each in plan.known.values() if chosen.has(each.op, each.dtype, each.case.subject)]
    return sorted(entries, key=lambda entry: (entry.status != "open", entry.id))[number - 1 :: count]


def not_replayed(entry: Entry, focus: Focus, why: str) -> Replayed:
    """Return the result for an entry that was not reached. It counts unless it is known to be of no target."""
    counts = not focus or not is_built_in(entry.backend) or _is_a_target(entry, focus)
    return Replayed(entry, entry.backend, "skipped", why, counts=counts)


def _is_a_target(entry: Entry, focus: Focus) -> bool:
    """Say whether an entry is of a built-in backend that `--target` names, in any interpreter."""
    return any(entry.backend == spec.name for spec in focus.specs)


def own_backends(
    lab: Lab, entries: Sequence[Entry], configured: Sequence[Spec]
) -> tuple[dict[str, Backend], dict[str, str]]:
    """Start the backends that entries name. Returns those that run, by name, and why the others do not.

    An entry only picks among the built-in and the configured ones, so it never chooses what code or interpreter runs.
    """
    names = {entry.backend for entry in entries}
    # A built-in backend in another interpreter stands in for the plain one only if the plain one is not listed.
    listed = sorted((spec for spec in configured if spec.built_in), key=lambda spec: not spec.python)
    specs = {name: parse(name) for name in sorted(filter(is_built_in, names))}
    specs |= {name: spec for spec in listed if (name := spec.name) in names}
    ready, absent = lab.probe(list(specs.values()))
    outside = [spec for spec in configured if not spec.built_in]
    for backend in lab.open(outside)[0] if outside and entries else ():
        extended = [each for each in backend.plainer if each.name in names - specs.keys()]
        ready += [*lab.running(extended), backend]
    return {backend.name: backend for backend in ready}, absent
