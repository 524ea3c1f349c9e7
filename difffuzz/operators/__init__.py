"""The catalogue of operators, one file for each family."""

import fnmatch
from collections.abc import Iterable

from difffuzz.errors import InputError, choose
from difffuzz.operators import elementwise, layers, linalg, norms, numeric, reductions
from difffuzz.operators.record import Operator

CATALOGUE = {
    op.name: op for family in (elementwise, reductions, linalg, layers, norms, numeric) for op in family.OPERATORS
}
CHAIN = "chain"  # Stands for programs of several operators, wherever operators are chosen or counted.


def _names() -> dict[str, Operator]:
    return {name: op for op in CATALOGUE.values() for name in (*op.aliases, op.name)}


def named(typed: str) -> Operator:
    """The operator that a user means by `subtract`, `Sub` or `torch.sub`."""
    names = _names()
    return names[choose(typed.rpartition(".")[2], names, "operator")]


def select(patterns: Iterable[str]) -> list[str]:
    """The operators that match any of these names, families or globs; all, and chains, if there are none."""
    groups = {
        "elementwise": [op.name for op in CATALOGUE.values() if op.elementwise],
        CHAIN: [CHAIN],
        "chains": [CHAIN],
    }
    for op in CATALOGUE.values():
        groups.setdefault(op.family, []).append(op.name)
        if op.elementwise and op.signature not in ("astype", "where", "clip"):
            groups.setdefault("binary" if op.signature in ("binary", "ldexp") else "unary", []).append(op.name)
    groups |= {name: [op.name] for name, op in _names().items() if name not in groups}
    chosen: list[str] = []
    for pattern in patterns:
        if not set("*?[") & set(pattern):
            chosen += groups[choose(pattern.rpartition(".")[2], groups, "operator")]
        elif matches := fnmatch.filter(CATALOGUE, pattern.strip().lower()):
            chosen += matches
        else:
            raise InputError(f"no operator matches {pattern!r}")
    return list(dict.fromkeys(chosen or (*CATALOGUE, CHAIN)))
