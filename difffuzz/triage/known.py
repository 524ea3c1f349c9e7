"""The entries that a job knows of. A failure is a known bug if it lies in the scope of one of them."""

import contextlib
import fnmatch
import functools
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from difffuzz.backends.client import Backend
from difffuzz.backends.spec import is_or_extends
from difffuzz.case.dtypes import Array
from difffuzz.case.model import Case
from difffuzz.case.operator import Catalogue
from difffuzz.findings.entry import Entry
from difffuzz.findings.sameness import scope_of, under_a_free_id
from difffuzz.oracle.discrepancy import FATAL, Discrepancy
from difffuzz.oracle.elements import Elements, Recogniser, element_of
from difffuzz.scopes.scope import Scope

MOST_UNMET = 2  # A new failure is said to be like a known bug if it misses no more of its conditions.


class Known:
    """The findings that are on record, so that a failure met again is not reported as new."""

    def __init__(self, catalogue: Catalogue, own: Iterable[Entry] = (), shipped: Iterable[Entry] = ()) -> None:
        self._catalogue = catalogue
        self._forgotten: set[str] = set()
        self._by_id: dict[str, Entry] = {}
        self._keys: dict[str, Entry] = {}  # As `Discrepancy.known` names them. A corpus may use a shipped id otherwise.
        self._about: dict[tuple[str, str, str, str], list[tuple[str, Scope]]] = {}
        for entry in (*own, *shipped):
            self.add(entry)

    def __getitem__(self, key: str) -> Entry:
        return self._keys[key]

    def get(self, id: str) -> Entry | None:
        return self._by_id.get(id)

    def add(self, entry: Entry) -> Entry:
        """Know an entry from here on."""
        if self._by_id.setdefault(entry.id, entry) is entry or self._by_id[entry.id] != entry:
            self._keys[entry.id if self._by_id[entry.id] is entry else f"{entry.id} {len(self._keys)}"] = entry
            self._about.clear()
        return entry

    def add_new(self, entry: Entry) -> Entry:
        """Add an entry that no known one covers, under an id that no other has."""
        return self.add(under_a_free_id(entry, self._by_id))

    def about(self, backend: Backend, case: Case) -> list[tuple[str, Scope]]:
        """Return the keys and the scopes of the entries of this backend and operator, the accepted ones first."""
        name, version = backend.name, backend.traits.version
        if (asked := (name, version, case.subject, case.op)) not in self._about:
            of_the_operator = {key: each for key, each in self._keys.items() if _is_about(each, case)}
            entries = [
                (key, each)
                for key, each in of_the_operator.items()
                if is_or_extends(name, each.backend)
                and not (each.discrepancy.policy or each.is_fixed_in(version) or key in self._forgotten)
            ]
            entries.sort(key=lambda pair: (pair[1].status != "accepted", pair[1].op != case.op, not pair[1].scope))
            scopes = [(key, scope) for key, each in entries if (scope := scope_of(each, self._catalogue))]
            if len(case.calls) > 1:  # Few programs come twice.
                return scopes
            self._about[asked] = scopes
        return self._about[asked]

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
        elements = element_of(case, failure)
        if failure.kind in FATAL:  # It does not say which row it was on.
            elements = replace(elements, rows=np.arange(case.rows))
        return replace(failure, known=next(filter(None, self._covering(backend, elements)), ""))

    def nearest(self, backend: Backend, case: Case, failure: Discrepancy) -> str:
        """Say in a sentence which known bug a new failure is like, and what keeps it out of that scope."""
        element = element_of(case, failure)
        alike = [
            (scope.unmet(element), self[key].id)
            for key, scope in self.about(backend, case)
            if self[key].status == "accepted" and scope.conditions[0].allows(element.symptom)
        ]
        with contextlib.suppress(ValueError):
            unmet, id = min(alike, key=lambda each: len(each[0]))
            if 0 < len(unmet) <= MOST_UNMET:
                return f"It is like {id}, but that is known only where {' and '.join(unmet)}."
        return ""


def _is_about(entry: Entry, case: Case) -> bool:
    """Say whether a case calls an entry's operator. A program may have other calls between those of an entry."""
    if entry.op == case.op or "+" in entry.op:
        calls = iter(call.op for call in case.calls)
        is_called = entry.op == case.op or all(op in calls for op in entry.op.split("+"))
    else:
        is_called = len(case.calls) == 1 and any(fnmatch.fnmatchcase(case.op, each) for each in entry.also_in)
    return is_called and entry.case.subject == case.subject
