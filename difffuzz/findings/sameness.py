"""When two entries are one bug, and how two bugs that would have one id are told apart."""

import contextlib
import hashlib
from collections.abc import Container, Iterable
from dataclasses import replace

import msgspec
import numpy as np

from difffuzz.case.operator import Catalogue
from difffuzz.findings.entry import Entry
from difffuzz.findings.stored import restore
from difffuzz.oracle.elements import Elements, element_of
from difffuzz.scopes.candidates import narrow_scope
from difffuzz.scopes.fit import ALWAYS
from difffuzz.scopes.scope import Scope

SUFFIX = 4  # Hex digits.


def _own_failure(entry: Entry, catalogue: Catalogue) -> Elements:
    """Return the failure that an entry shows. Its case has only the row that failed."""
    elements = element_of(restore(entry.case, catalogue), replace(entry.discrepancy, row=0))
    models = [each.of for each in entry.scope.conditions if each.fact == "model"] if entry.scope else []
    # The size of the other answers is not stored, and without it an error may look larger than it was measured.
    errors = np.fmin(elements.errors, entry.scope.error) if entry.scope else elements.errors
    return replace(elements, errors=errors, predicted=lambda name: name in models)


def scope_of(entry: Entry, catalogue: Catalogue) -> Scope | None:
    """Return an entry's scope, or a narrow one if it has none. None if its stored values make no sense."""
    with contextlib.suppress(ValueError, IndexError):
        return entry.scope or narrow_scope([_own_failure(entry, catalogue)])
    return None


def has_in_its_scope(entry: Entry, other: Entry, catalogue: Catalogue) -> bool:
    """Say whether the failure that `other` shows lies in an entry's scope."""
    with contextlib.suppress(ValueError, IndexError):
        scope = scope_of(entry, catalogue)
        return bool(scope and scope.covers(_own_failure(other, catalogue)).all())
    return False


def is_the_same_bug(kept: Entry, other: Entry, catalogue: Catalogue) -> bool:
    """Say whether an entry adds nothing to one of the same id that is kept."""
    if other.discrepancy.policy or (kept.case, kept.discrepancy.got) == (other.case, other.discrepancy.got):
        return True
    return not kept.fixed_in and has_in_its_scope(kept, other, catalogue)


def can_be_merged(kept: Entry, other: Entry, catalogue: Catalogue) -> bool:
    """Say whether two entries may become one. An accepted one replaces an open one only if their reach is the same."""
    if (kept.status, other.status) == ("open", "accepted"):
        if kept.scope and other.scope:
            return kept.scope == other.scope
        if not is_the_same_bug(other, kept, catalogue):
            return False
    return is_the_same_bug(kept, other, catalogue)


def with_suffix(entry: Entry) -> Entry:
    """Give an entry the id that it has if another bug holds its own: that, with a suffix made from its scope."""
    digest = hashlib.sha256(msgspec.json.encode([entry.id, entry.scope or entry.case])).hexdigest()
    return replace(entry, id=f"{entry.id[:140]}-{digest[:SUFFIX]}")


def under_a_free_id(entry: Entry, taken: Container[str]) -> Entry:
    while entry.id in taken:
        entry = with_suffix(entry)
    return entry


def in_its_group(entry: Entry, others: Iterable[Entry]) -> Entry:
    """Put an open entry in the group of one whose scope differs only in the operator.

    Operators that are wrong on any input have no condition in common, and so stay apart.
    """
    if not entry.scope or entry.status != "open" or all(each.key in ALWAYS for each in entry.scope.conditions):
        return entry
    own = entry.backend, entry.status, entry.scope.conditions
    alike = (each for each in others if each.scope and (each.backend, each.status, each.scope.conditions) == own)
    return next((replace(entry, group=each.group) for each in alike if each.op != entry.op), entry)
