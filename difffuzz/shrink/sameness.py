"""Decides whether a changed case, or another run of it, still fails in the same way."""

from collections.abc import Iterable

from difffuzz.case.model import Case
from difffuzz.oracle.discrepancy import TRIGGERS, WRONG_VALUE, Discrepancy


def preserves(old: Discrepancy, new: Discrepancy, loosely: bool = False) -> bool:
    """Say whether `new` is still the failure `old`.

    A wrong value may become one on more ordinary inputs, but never a milder one. `loosely`, it may become any.
    """
    if (old.policy, old.inconsistent, old.side_effect) != (new.policy, new.inconsistent, new.side_effect):
        return False
    if old.known != new.known:  # Or a new bug would shrink into the known one beside it.
        return False
    if old.policy or (loosely and {old.kind, new.kind} <= set(WRONG_VALUE)):
        return True
    if TRIGGERS.index(new.trigger) > TRIGGERS.index(old.trigger) and old.kind in WRONG_VALUE:
        return False
    if old.kind == new.kind == "precision":
        return new.ulps >= old.ulps / 2
    if old.kind == new.kind == "error":
        return (old.got.partition(":")[0], old.want) == (new.got.partition(":")[0], new.want)
    more_ordinary = new.trigger != old.trigger and new.kind in WRONG_VALUE and new.kind != "precision"
    return new.kind == old.kind or (old.kind in WRONG_VALUE and (new.kind == "value" or more_ordinary))


def preserved(old: Discrepancy, case: Case, found: Iterable[Discrepancy], loosely: bool = False) -> Discrepancy | None:
    """Return the failure among those `found` that is most like `old`, if any preserves it."""

    def distance(new: Discrepancy) -> tuple[bool, bool]:
        # Elements that are computed apart fail apart, so one element's failure must not give way to another's.
        return not preserves(old, new), case.elementwise and (new.kind, new.trigger) != (old.kind, old.trigger)

    return min((new for new in found if preserves(old, new, loosely)), key=distance, default=None)
