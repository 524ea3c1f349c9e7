"""How numpy spells reductions, scans, sorting and searching."""

from __future__ import annotations

from difffuzz.backends.adapter import Arg, Spelling, Unsupported
from difffuzz.backends.adapters import shared


def _sort(name: str) -> Spelling:
    def spelling(x: Arg, axis: int, descending: bool, stable: bool) -> str:
        if descending:
            raise Unsupported("no descending sort")
        return f"np.{name}({x}, axis={axis}, kind={'stable' if stable else None!r})"

    return spelling


CALLS = shared.reductions("np") | {name: _sort(name) for name in ("sort", "argsort")}
