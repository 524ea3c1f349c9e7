"""Whether a changed case, or another run of it, still fails in the same way."""

from collections.abc import Iterable

from difffuzz.case.model import Case
from difffuzz.oracle.discrepancy import TRIGGERS, TWIN, WRONG_VALUE, Discrepancy


def preserves(old: Discrepancy, new: Discrepancy, loosely: bool = False) -> bool:
    """A wrong value may become a plainer wrong value, but never a milder one. `loosely`, it may become any."""
    if (old.policy, old.exact == TWIN) != (new.policy, new.exact == TWIN):
        return False
    if old.policy or (loosely and {old.kind, new.kind} <= set(WRONG_VALUE)):
        return True
    if old.familiar != new.familiar:  # Or a new bug would shrink into the known one beside it.
        return False
    if TRIGGERS.index(new.trigger) > TRIGGERS.index(old.trigger) and old.kind in WRONG_VALUE:
        return False
    if old.kind == new.kind == "precision":
        return new.ulps >= old.ulps / 2
    if old.kind == new.kind == "error":
        return (old.got.partition(":")[0], old.want) == (new.got.partition(":")[0], new.want)
    tamer = new.trigger != old.trigger and new.kind in WRONG_VALUE and new.kind != "precision"
    return new.kind == old.kind or (old.kind in WRONG_VALUE and (new.kind == "value" or tamer))


def preserved(old: Discrepancy, case: Case, found: Iterable[Discrepancy], loosely: bool = False) -> Discrepancy | None:
    """Elements that are computed apart fail apart, so one element's failure must not give way to another's."""

    def distance(new: Discrepancy) -> tuple[bool, bool]:
        return not preserves(old, new), case.elementwise and (new.kind, new.trigger) != (old.kind, old.trigger)

    return min((new for new in found if preserves(old, new, loosely)), key=distance, default=None)
