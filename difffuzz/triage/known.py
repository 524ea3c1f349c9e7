"""The entries that a job knows of. A failure is a known bug if it lies in the scope of one of them."""

import copy
import fnmatch
import functools
import math
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from difffuzz.backends.client import Backend
from difffuzz.backends.spec import is_built_in, is_or_extends
from difffuzz.case.dtypes import Array
from difffuzz.case.model import Case
from difffuzz.case.operator import Catalogue
from difffuzz.findings.entry import ANY_PROGRAM, Entry
from difffuzz.findings.sameness import scope_of, under_a_free_id
from difffuzz.oracle.discrepancy import FATAL, Discrepancy
from difffuzz.oracle.elements import GROWTH, NUMBER, Elements, Recogniser, element_of
from difffuzz.scopes.scope import AFTER_EARLIER_CALLS, Scope

MOST_UNMET = 2  # A new failure is said to be like a known bug if it misses no more of its conditions.


class Known:
    """The findings that are on record, so that a failure met again is not reported as new."""

    def __init__(self, catalogue: Catalogue, own: Iterable[Entry] = (), shipped: Iterable[Entry] = ()) -> None:
        self._catalogue = catalogue
        self._entries: dict[str, Entry] = {}  # By the key that `Discrepancy.known` gives, which is mostly the id.
        self._forgotten: set[str] = set()
        self._by_operator: dict[str, tuple[str, ...]] = {}  # The keys of each operator's entries.
        self._with_also_in: tuple[str, ...] = ()  # The keys of those that reach other operators too.
        self._about: dict[tuple[str, str, bool, str, str], list[tuple[str, Scope]]] = {}
        for entry in (*own, *shipped):
            self.add(entry)

    def __getitem__(self, key: str) -> Entry:
        return self._entries[key]

    def get(self, key: str) -> Entry | None:
        return self._entries.get(key)

    def copy(self) -> "Known":
        """Return a copy, which may learn and forget entries apart from this one."""
        other = copy.copy(self)
        other._entries, other._by_operator = dict(self._entries), dict(self._by_operator)
        other._forgotten, other._about = set(self._forgotten), {}
        return other

    def add(self, entry: Entry) -> Entry:
        """Know an entry from here on. A corpus may hold a shipped bug's id with another scope, and then both count."""
        is_taken = entry.id in self._entries and self._entries[entry.id] != entry
        key = f"{entry.id} {hash(entry.scope)}" if is_taken else entry.id
        if key not in self._entries:
            self._by_operator[entry.op] = (*self._by_operator.get(entry.op, ()), key)
            if entry.also_in:
                self._with_also_in += (key,)
        self._entries[key] = entry
        self._about.clear()
        return entry

    def add_new(self, entry: Entry) -> Entry:
        """Add an entry that no known one covers, under an id that no other has."""
        return self.add(under_a_free_id(entry, self._entries))

    def about(self, backend: Backend, case: Case) -> list[tuple[str, Scope]]:
        """Return the keys and the scopes of the entries of this backend and operator, the accepted ones first."""
        op = case.op if len(case.calls) == 1 or case.op in self._by_operator else ANY_PROGRAM  # Few come twice.
        asked = backend.name, backend.traits.version, bool(backend.start_baseline), case.subject, op
        if (scopes := self._about.get(asked)) is None:
            candidates = dict.fromkeys((*self._by_operator.get(case.op, ()), *self._with_also_in))
            of_the_call = (key for key in candidates if _is_of_the_call(self[key], case))
            keys = [key for key in of_the_call if _is_of_the_backend(self[key], backend, case.op)]
            keys.sort(key=lambda key: (self[key].status != "accepted", self[key].op != case.op, not self[key].scope))
            found = ((key, scope_of(self[key], self._catalogue)) for key in keys if key not in self._forgotten)
            scopes = self._about[asked] = [(key, scope) for key, scope in found if scope]
        return scopes

    def needs_earlier_calls(self, key: str) -> bool:
        """Say whether an entry's bug shows only after earlier calls."""
        scope = self[key].scope
        return bool(scope and AFTER_EARLIER_CALLS in scope.conditions)

    def without_a_scope(self, backend: Backend, case: Case) -> list[Entry]:
        """Return this operator's entries from older releases, but for copies of shipped ones."""
        entries = [self[key] for key, _ in self.about(backend, case)]
        return [
            e for e in entries if not any(each.scope and (each.id, each.case) == (e.id, e.case) for each in entries)
        ]

    def forget(self, key: str) -> None:
        """Let an entry cover nothing from here on. Its id stays taken."""
        self._forgotten.add(key)
        self._about.clear()

    def recogniser(self, backend: Backend) -> Recogniser:
        return functools.partial(self._covering, backend)

    def _covering(self, backend: Backend, elements: Elements) -> Array:
        keys, left = np.full(len(elements.rows), "", object), np.ones(len(elements.rows), bool)
        for key, scope in self.about(backend, elements.case):
            if (inside := left & scope.covers(elements)).any():
                keys[inside], left = key, left & ~inside
                if not left.any():
                    break
        return keys

    def recognised(self, backend: Backend, case: Case, failure: Discrepancy) -> Discrepancy:
        """Return the failure, marked with the entry that covers it if one does."""
        if failure.known or failure.policy or not self.about(backend, case):
            return failure
        return replace(failure, known=next(filter(None, self._covering(backend, _places(case, failure))), ""))

    def could_explain(self, part: Case, known: Discrepancy, whole: Case, failure: Discrepancy) -> bool:
        """Say whether a known failure of a `part` may have led to a failure of what is computed from it."""
        cause, effect = element_of(part, known), element_of(whole, failure)
        scope = scope_of(self[known.known], self._catalogue)
        if cause.symptom != NUMBER or not scope or scope.ceiling == math.inf:
            return True
        # Where later steps magnify an error, they widen the bound alike.
        is_magnified = 0 < failure.ulps * known.bound <= GROWTH * known.ulps * failure.bound
        return effect.symptom == NUMBER and (bool(effect.errors <= scope.ceiling) or is_magnified)

    def rows_left_open(self, backend: Backend, case: Case, crash: Discrepancy) -> list[int]:
        """Return the rows of a batch that no known crash or hang explains."""
        return [row for row, key in enumerate(self._covering(backend, _places(case, crash))) if not key]

    def nearest(self, backend: Backend, case: Case, failure: Discrepancy) -> str:
        """Say in a sentence which known bug a new failure is like, and what keeps it out of that scope."""
        element = element_of(case, failure)
        alike = [
            (scope.unmet(element), self[key].id)
            for key, scope in self.about(backend, case)
            if self[key].status == "accepted" and scope.has_the_symptom(element)
        ]
        unmet, name = min(alike, key=lambda each: len(each[0]), default=([], ""))
        is_near = 0 < len(unmet) <= MOST_UNMET
        return f"It is like {name}, but that is known only where {' and '.join(unmet)}." if is_near else ""


def _places(case: Case, failure: Discrepancy) -> Elements:
    """Return where a failure may lie. A crash or a hang does not say which row it was on."""
    element = element_of(case, failure)
    return replace(element, rows=np.arange(case.rows)) if failure.kind in FATAL else element


def _is_of_the_backend(entry: Entry, backend: Backend, op: str) -> bool:
    """Say whether an entry is of a bug that this backend may still have. A policy's example is none."""
    if op in backend.traits.kernels and is_built_in(entry.backend):  # The library does not compute it.
        return False
    if backend.start_baseline and not entry.is_a_regression:  # A known bug that the baseline lacks is news.
        return False
    is_a_bug = not (entry.discrepancy.policy or entry.is_fixed_in(backend.traits.version))
    return is_a_bug and (is_or_extends(backend.name, entry.backend) or _shares_its_stage(entry, backend))


def _shares_its_stage(entry: Entry, backend: Backend) -> bool:
    """Say whether a backend goes through the stage that is wrong, as `torch:compile` and `torch:aot_eager` may."""
    if not (entry.stage and backend.spec.built_in and entry.stage in backend.traits.stages):
        return False
    return entry.backend.rpartition(":")[0] == backend.name.rpartition(":")[0]  # The same framework and device.


def _is_of_the_call(entry: Entry, case: Case) -> bool:
    is_named = any(fnmatch.fnmatchcase(case.op, each) for each in entry.also_in)
    is_named = is_named if len(case.calls) == 1 else ANY_PROGRAM in entry.also_in
    return (entry.op == case.op or is_named) and entry.case.subject == case.subject
