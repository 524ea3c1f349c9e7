"""Starts a worker with torch's table beside each torch backend, and picks a job's share of its operators."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from difffuzz.backends.client import Backend, Unavailable
from difffuzz.backends.pool import Pool
from difffuzz.config.selection import TableChoice
from difffuzz.errors import InputError
from difffuzz.subjects.opinfo.record import Listed
from difffuzz.subjects.pair.record import OPINFO

FEWEST = 8  # Operators in a share. With fewer, each job takes all.


class Table(NamedTuple):
    backend: Backend
    chosen: dict[str, str]  # The shard's operators, each with the reason if it is left out.
    ops: list[Listed]  # This job's.


def tables(pool: Pool, backends: Sequence[Backend], choice: TableChoice) -> tuple[list[Table], dict[str, str]]:
    """And for each table that cannot be read, the reason."""
    found, unread = [], {}
    for own, backend in [
        (each, pool.get(replace(each.spec, table=True))) for each in backends if choice and each.spec.has_a_table
    ]:
        try:
            listed = choice.among(backend.operators())
        except Unavailable as error:
            why = f"torch's table cannot be read: {str(error).removeprefix(f'backend {backend.spec}: ')}"
            why += "; install expecttest, or difffuzz with its `opinfo` extra" * ("expecttest" in why)
            if choice.names:
                raise InputError(f"{choice.complaint or own.label}\n{why}") from None
            unread[f"{OPINFO} on {own.label}"] = f"{why}. The run goes on with the catalogue"
            continue
        shard = _share(listed, *choice.shard)
        usable = [each for each in shard if not each.left_out]
        chosen = {each.name: each.left_out for each in (*shard, *usable)}
        found.append(Table(backend, chosen, _share(usable, *choice.job)))
    return found, unread


def _share(ops: list[Listed], number: int, count: int) -> list[Listed]:
    names = list(dict.fromkeys(each.name for each in ops))
    own = set(names[number::count] if len(names) >= FEWEST * count else names)
    return [each for each in ops if each.name in own]
