"""The ledger notes how many coverage goals each backend has run, so that the next run goes on from there.

It counts them for each work item: an operator in one dtype, as itself or as a derivative. It is a cache, and losing it
costs only time.
"""

import contextlib
import os
from pathlib import Path

import msgspec

from difffuzz.backends.adapter import Traits

# By backend and work item: the goals that have been run, and how many there are. After the last come the same again.
Ledger = dict[str, dict[str, tuple[int, int]]]
FILE = Path(".cache", "ledger.json")  # In a corpus.


def owner(label: str, traits: Traits) -> str:
    """Return a backend's name in the ledger. Another version, or another device, starts afresh."""
    return f"{label.partition('@')[0]} {traits.version} on {traits.device}"


def key(op: str, dtype: str, kind: int = 0) -> str:
    """Return a work item's name in the ledger. `kind` is the order of its gradient, or 3 under transforms."""
    return f"{op} {dtype} {kind}"


def progress(ledger: Ledger, backend: str, item: str, total: int) -> int:
    """Return how many of an item's goals have run. A note with another total is of another release, and counts as 0."""
    done, noted_total = ledger.get(backend, {}).get(item, (0, 0))
    return done if noted_total == total else 0


def merge(ledger: Ledger, other: Ledger) -> Ledger:
    """Add the other ledger's progress to the first, and return that."""
    for backend, items in other.items():
        own = ledger.setdefault(backend, {})
        for item, (done, total) in items.items():
            own[item] = max(done, progress(ledger, backend, item, total)), total
    return ledger


def load(folder: Path) -> Ledger:
    """Read a corpus's ledger. One that is missing or damaged is empty."""
    with contextlib.suppress(OSError, msgspec.MsgspecError, UnicodeError, RecursionError):
        ledger = msgspec.json.decode((folder / FILE).read_bytes(), type=Ledger)
        if all(0 <= done < 2**40 for items in ledger.values() for done, _ in items.values()):
            return ledger
    return {}


def save(folder: Path, ledger: Ledger) -> None:
    """Write the ledger, merged with what is there, which another run may have written meanwhile."""
    path = folder / FILE
    with contextlib.suppress(OSError):
        if ledger:
            path.parent.mkdir(exist_ok=True)
            path.with_name(".gitignore").write_text("*\n")
            draft = path.with_suffix(f".{os.getpid()}")
            draft.write_bytes(msgspec.json.encode(merge(load(folder), ledger)))
            draft.replace(path)
