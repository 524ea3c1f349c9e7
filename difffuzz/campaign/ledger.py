"""How far each backend has got through each kernel's aims. It is a cache: losing it costs only time."""

import contextlib
import os
from pathlib import Path

import msgspec

from difffuzz.backends.adapter import Traits

# By backend and kernel: the aims that have been run, and how many there are. After the last come the same again.
Ledger = dict[str, dict[str, tuple[int, int]]]
FILE = Path(".cache", "ledger.json")  # In a corpus.


def owner(label: str, traits: Traits) -> str:
    """Another version, or another device, starts afresh."""
    return f"{label.partition('@')[0]} {traits.version} on {traits.device}"


def merge(ledger: Ledger, other: Ledger) -> Ledger:
    """Into the first. A kernel with another number of aims is of another release of difffuzz."""
    for name, kernels in other.items():
        own = ledger.setdefault(name, {})
        for kernel, (done, total) in kernels.items():
            before, aims = own.get(kernel, (0, 0))
            own[kernel] = max(done, before * (aims == total)), total
    return ledger


def load(folder: Path) -> Ledger:
    with contextlib.suppress(OSError, msgspec.MsgspecError, UnicodeError, RecursionError):
        ledger = msgspec.json.decode((folder / FILE).read_bytes(), type=Ledger)
        if all(0 <= done < 2**40 for kernels in ledger.values() for done, _ in kernels.values()):
            return ledger
    return {}


def save(folder: Path, ledger: Ledger) -> None:
    """Together with what is there, which another run may have written meanwhile."""
    path = folder / FILE
    with contextlib.suppress(OSError):
        if ledger:
            path.parent.mkdir(exist_ok=True)
            path.with_name(".gitignore").write_text("*\n")
            draft = path.with_suffix(f".{os.getpid()}")
            draft.write_bytes(msgspec.json.encode(merge(load(folder), ledger)))
            draft.replace(path)
