"""An entry to and from its JSON text.

One schema reads every format, since each format only added fields. An entry is written in the oldest format that holds
it, because an older reader refuses a newer format, but would ignore an unknown field and misjudge the case.
"""

import re
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import msgspec

from difffuzz.case.operator import Catalogue
from difffuzz.findings.entry import Answer, Entry
from difffuzz.findings.schema import StoredCase
from difffuzz.findings.stored import validate
from difffuzz.operators.catalogue import BUILT_IN
from difffuzz.oracle.discrepancy import ON_THE_EXAMPLE, USABLE_PROCESS, Discrepancy

NEWEST = 6
# The format that added each field of an entry or of a case. Format 1 has the others.
ADDED_IN = {"rate": 2, "times": 2, "why": 3, "pair": 3, "transforms": 4, "returns": 5, "constants": 5, "outside": 5}
ADDED_IN |= {"threads": 6, "model": 6, "kernel": 6, "stage": 6, "contexts": 6}
IN_ANY_FORMAT = ("extent", "scope", "where", "releases")  # A reader that ignores these still replays the same case.
MOST_EARLIER_IN_FORMAT_1 = 64
# The formats keep these facts as tags in text, where an `Entry` has fields.
TAGGED = ("inconsistent", "poisons", "on_example", "side_effect")
INCONSISTENT = "twin"  # In place of a discrepancy's exact value.
UP_TO = " up to "  # In an answer's backend, before its stage.

_DEFAULT_CASE = StoredCase((), ())
Decoded = TypeVar("Decoded")


@dataclass
class _Header:
    format: int = 1


def decode(text: str, catalogue: Catalogue = BUILT_IN) -> Entry:
    """Read and check an entry. Raises ValueError, with the reason."""
    if not 1 <= (version := _from_json(text, _Header).format) <= NEWEST:
        raise ValueError(f"it has format {version}, and this difffuzz reads formats up to {NEWEST}")
    entry = decode_unchecked(text)
    if not re.fullmatch(r"[\w+-]{1,151}", entry.id):
        raise ValueError("its id is not a plain name")
    if not 0 < entry.rate <= 1:
        raise ValueError("its rate is no share")
    validate(entry.case, catalogue)
    if format_for(entry) > version:  # An older reader would ignore the newer fields, and so replay another case.
        raise ValueError(f"it says format {version}, but has fields of format {format_for(entry)}")
    return entry


def decode_unchecked(text: str) -> Entry:
    """Read an entry without checking that its case is safe to run. Only difffuzz's own files may be read so."""
    entry = _from_json(text, Entry)
    return replace(entry, discrepancy=_untagged(entry.discrepancy), answers=tuple(map(_with_stage, entry.answers)))


def _from_json(text: str, kind: type[Decoded]) -> Decoded:
    try:
        return msgspec.json.decode(text, type=kind)
    except (msgspec.MsgspecError, RecursionError) as error:
        raise ValueError(error) from None


def encode(entry: Entry) -> str:
    """Write an entry in the oldest format that holds it."""
    version = format_for(entry)
    fields = _in_format(version, msgspec.to_builtins(replace(entry, discrepancy=_tagged(entry.discrepancy))))
    fields["case"] = _in_format(version, fields["case"])
    for name in (*TAGGED, "known", "scale", "baseline"):
        del fields["discrepancy"][name]
    for answer in fields["answers"]:
        if stage := answer.pop("stage"):
            answer["backend"] += UP_TO + stage
    for name in IN_ANY_FORMAT:
        if not fields[name]:
            del fields[name]
    text = msgspec.json.format(msgspec.json.encode({"format": version, **fields}), indent=1).decode()
    return re.sub(r"\[\n([-\d,\s]*)\]", lambda numbers: f"[{' '.join(numbers[1].split())}]", text) + "\n"


def format_for(entry: Entry) -> int:
    """Return the oldest format that holds an entry."""
    needed = [_format_of_case(case) for case in (entry.case, *entry.case.earlier)]
    if entry.rate < 1 or len(entry.case.earlier) > MOST_EARLIER_IN_FORMAT_1:
        needed.append(ADDED_IN["rate"])
    return max(needed)


def _format_of_case(case: StoredCase) -> int:
    used = [name for name in case.__struct_fields__ if getattr(case, name) != getattr(_DEFAULT_CASE, name)]
    writes = any(call.form == "inplace" for call in case.calls)
    if len(case.calls) > 1 and (case.transforms or writes):
        used.append("returns")  # Before its format, several calls could neither write nor be transformed,
    if len(case.calls) > 1 and case.gradient and writes:
        used.append("contexts")  # and before this one's they could not do both.
    return max(ADDED_IN.get(name, 1) for name in used)


def _in_format(version: int, fields: dict[str, Any]) -> dict[str, Any]:
    """Drop the fields of an entry or a case that this format lacks."""
    kept = {name: value for name, value in fields.items() if ADDED_IN.get(name, 1) <= version}
    if "earlier" in kept:
        kept["earlier"] = [_in_format(version, each) for each in kept["earlier"]]
    return kept


def _tagged(failure: Discrepancy) -> Discrepancy:
    exact = INCONSISTENT if failure.inconsistent else failure.exact
    return replace(failure, exact=exact, want=failure.side_effect or failure.want)


def _untagged(stored: Discrepancy) -> Discrepancy:
    inconsistent = stored.exact == INCONSISTENT
    is_side_effect = stored.kind == "memory" and not stored.dtype  # A stray write has the dtype of what it changed.
    return replace(
        stored,
        exact="" if inconsistent else stored.exact,
        want="" if is_side_effect else stored.want,
        inconsistent=inconsistent,
        poisons=stored.want == USABLE_PROCESS,
        on_example=stored.want == ON_THE_EXAMPLE,
        side_effect=stored.want if is_side_effect else "",
        known="",
        scale=0.0,
        baseline=None,
    )


def _with_stage(stored: Answer) -> Answer:
    backend, _, stage = stored.backend.partition(UP_TO)
    return replace(stored, backend=backend, stage=stage)
