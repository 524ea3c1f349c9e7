"""Which id a failure gets, given what has been accepted before."""

import math
import re
from collections.abc import Callable, Mapping

from difffuzz.findings.entry import Entry
from difffuzz.findings.identity import Identity, policy_id
from difffuzz.oracle.discrepancy import Discrepancy

COVERED_GROWTH = 4  # An accepted precision entry covers errors up to so many times its own.


def id_for(
    identity: Identity,
    discrepancy: Discrepancy,
    version: str,
    known: Mapping[str, Entry],
    has_cause_of: Callable[[Entry], bool],
) -> str:
    """Its plain id, unless that belongs to an accepted entry which does not cover this failure."""
    if discrepancy.policy:
        return policy_id(discrepancy.policy, identity.backend)
    while (entry := known.get(identity.id)) and entry.status == "accepted":
        if is_fixed(entry, version):
            difference = "regressed"
        elif is_much_worse(discrepancy, entry):
            difference = "worse"
        elif not has_cause_of(entry):
            difference = "another cause"
        else:
            break
        identity = identity._replace(variant=f"{identity.variant} {difference}")
    return identity.id


def is_fixed(entry: Entry, version: str) -> bool:
    return bool(entry.fixed_in) and release(version) >= release(entry.fixed_in)


def is_much_worse(discrepancy: Discrepancy, entry: Entry) -> bool:
    return entry.kind == "precision" and discrepancy.ulps > COVERED_GROWTH * entry.discrepancy.ulps


def error_band(discrepancy: Discrepancy) -> int:
    """Precision errors in one band are alike enough to be investigated once."""
    return int(math.log(discrepancy.ulps + 1, COVERED_GROWTH)) if discrepancy.kind == "precision" else 0


def release(version: str) -> list[int]:
    numbers = [int(part) for part in re.findall(r"\d+", version.partition("+")[0])[:3]]
    return numbers + [0] * (3 - len(numbers))
