"""Judges saved cases again."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from difffuzz.backends.client import Backend, Unavailable
from difffuzz.backends.pool import Pool
from difffuzz.backends.spec import BUILT_IN, parse
from difffuzz.campaign.cuts import INVALID
from difffuzz.campaign.examine import examine_fully
from difffuzz.campaign.investigate import RETRIES
from difffuzz.findings.entry import Entry
from difffuzz.findings.known import COVERED_GROWTH
from difffuzz.findings.stored import restore
from difffuzz.oracle.discrepancy import FATAL, Discrepancy

Result = Literal["reproduces", "fixed", "changed", "skipped"]


@dataclass(frozen=True)
class Replayed:
    entry: Entry
    backend: str
    result: Result
    detail: str = ""
    damaged: bool = False  # The entry holds no valid call.

    def fails(self, strict: bool) -> bool:
        """An accepted entry excuses its own failure, and not another."""
        return self.result == "changed" or (self.result == "reproduces" and self.entry.is_open(strict))


def replay(pool: Pool, entries: Sequence[Entry], backends: Sequence[Backend]) -> Iterator[Replayed]:
    """On each of `backends`, or without any, on each entry's own. An entry can name only a built-in one."""
    names = sorted({entry.backend for entry in entries} & set(BUILT_IN)) if not backends else []
    ready, absent = pool.probe([parse(name) for name in names])
    own = {backend.name: backend for backend in ready}
    for entry in entries:
        if not backends and entry.backend not in own:
            yield Replayed(entry, entry.backend, "skipped", absent.get(entry.backend, "name its backend with -b"))
        for backend in backends or [own[entry.backend]] if backends or entry.backend in own else []:
            yield replay_on(pool, entry, backend)


def replay_on(pool: Pool, entry: Entry, backend: Backend) -> Replayed:
    for _ in range(RETRIES if entry.repeats == "flaky" else 1):
        if entry.case.earlier:
            backend.refresh()
        try:
            outcome, verdict = examine_fully(pool, backend, restore(entry.case), precise=True)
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
    return Replayed(entry, backend.label, "fixed", outcome.message)


def _is_the_same(entry: Entry, found: Discrepancy) -> bool:
    saved = entry.discrepancy
    if saved.policy or found.policy:
        return saved.policy == found.policy
    return found.kind == saved.kind and (saved.kind != "precision" or found.ulps <= COVERED_GROWTH * saved.ulps)
