"""One finding in plain text, complete enough to act on without opening a file."""

import re
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, TypeVar

from difffuzz.errors import counted
from difffuzz.findings.entry import Entry
from difffuzz.oracle.classify import MOST_ULPS
from difffuzz.oracle.discrepancy import FATAL, Discrepancy
from difffuzz.oracle.policies.record import Policy
from difffuzz.subject import subject_of

T = TypeVar("T")
Json = dict[str, Any]
LONGEST_TITLE = 50  # Characters of a call.
JSON_FIELDS = (
    "id", "group", "status", "op", "backend", "dtype", "gradient", "transforms", "kind", "cause", "severity",
    "elements", "rate", "extent", "where",
)  # fmt: skip


def finding_json(entry: Entry, **more: Any) -> Json:
    fields = {name: getattr(entry, name) for name in JSON_FIELDS}
    fields |= {"op": entry.description.function, "operator": entry.op, "why": entry.description.why}
    fields["scope"] = scope_sentences(entry)
    if entry.stage:
        fields["stage"] = entry.stage
    return fields | more


def printable(text: str) -> str:
    """Escape control characters, as text from entries and backends must not steer the terminal."""
    if text.replace("\n", "").isprintable():
        return text
    return "".join(each if each.isprintable() or each == "\n" else ascii(each)[1:-1] for each in text)


def table(rows: Iterable[Sequence[object]], right: Sequence[int] = (), indent: str = "") -> str:
    """Align rows in columns. Those in `right` are flush right."""
    cells = [[f"{cell:,}" if isinstance(cell, int) else str(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells)]
    return "\n".join(
        indent
        + "  ".join(c.rjust(w) if i in right else c.ljust(w) for i, (c, w) in enumerate(zip(row, widths))).rstrip()
        for row in cells
    )


def clipped(text: str, width: int) -> str:
    return text if len(text) <= width else text[: width - 1] + "…"


def grouped(items: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    """Group items, keeping their order. If the worst come first, each group starts with its worst."""
    groups: dict[Hashable, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return list(groups.values())


def symptom(entry: Entry) -> str:
    """Say what kind of failure it is, and what it needs."""
    explanation = "; ".join(entry.description.why)
    if entry.stage:
        explanation += f", from {entry.stage} on"
    size = f" {entry.discrepancy.ulps:,.0f} ULP" if entry.kind == "precision" and subject_of(entry.case).exact else ""
    return f"{entry.kind}{size}" + (f": {explanation}" if explanation else "")


def what_failed(entry: Entry) -> str:
    """Name the operator, with the derivative or the transforms under which it failed."""
    if entry.case.transforms:
        return " of ".join((*reversed(entry.transforms), entry.op))
    if entry.gradient > 1:
        return f"second gradient of {entry.op}"
    return f"gradient of {entry.op}" if entry.gradient == 1 else entry.op


def headline(entry: Entry) -> str:
    level = "POLICY" if entry.status == "policy" else entry.severity.upper()
    what = f"regression in {what_failed(entry)}" if entry.is_a_regression else what_failed(entry)
    return f"{level}  {what} · {entry.dtype} · {entry.backend} · {symptom(entry)}"


def title(entry: Entry) -> str:
    """Say what is wrong as a bug tracker's title would, as in "sign(nan) returns 0.0 in float32, not nan"."""
    failure, call = entry.discrepancy, re.sub(r"array\(\[?([^],×]+)\]?, \w+\)", r"\1", entry.call)
    what = call if len(call) <= LONGEST_TITLE else what_failed(entry)
    wrong = {"crash": "crashes", "hang": "hangs", "memory": "touches memory that it must not"}.get(entry.kind)
    if entry.kind == "error":
        wrong = f"raises {failure.got.partition(':')[0]}"
    said = f"{wrong} in {entry.dtype}" if wrong else f"returns {failure.got} in {entry.dtype}, not {failure.want}"
    why = f" ({'; '.join(entry.description.why)})" if what != call and entry.description.why else ""
    return f"{entry.backend}: {what} {said}{why}"


def reference_text(failure: Discrepancy) -> tuple[str, str]:
    """Return what should have happened, and a remark on it."""
    if failure.kind in FATAL:
        return "a result or an exception", ""
    if failure.side_effect:
        return "does not", ""
    if failure.kind == "memory":
        return failure.want, f"left alone, at position {failure.index[0] if failure.index else '?'} of the buffer"
    if failure.inconsistent:
        return failure.want, "(none is prescribed; this backend gives this for the same element in a long array)"
    if failure.low != failure.high and failure.low:
        return failure.want, f"(from {failure.low} to {failure.high} is right)"
    wrapped = failure.kind == "overflow" and failure.exact.lstrip("-").isdigit()
    return failure.want, f"({clipped(failure.exact, 40)}, wrapped)" if wrapped else ""


def measure(failure: Discrepancy, outputs: Sequence[str] = ()) -> str:
    """Say how wrong a result is. `outputs` are the names of the outputs, if they have any."""
    is_named = len(outputs) > max(failure.output, 1) and failure.dtype and failure.kind != "shape"
    parts = [f"in {outputs[failure.output]}"] if is_named else []
    if failure.total > 1:
        parts.append(f"{failure.wrong:,} of {failure.total:,} elements are wrong; shown is {list(failure.index)}")
    if failure.output and failure.kind != "memory" and not outputs:
        parts.append(f"output {failure.output}")
    if failure.ulps and re.fullmatch(r"[-+0.j]+", failure.want):  # Beside 0, any error is a vast count of ULP.
        parts.append(f"{failure.got}, where 0 is right")
    elif failure.ulps:
        parts.append(f"off by {failure.ulps:,.4g} ULP against a bound of {failure.bound:,.3g}")
    if 0 < failure.rms < MOST_ULPS and failure.total > 1:  # It has no meaning if every answer is 0.
        parts.append(f"relative RMS error {failure.rms:.2g}")
    return "; ".join(parts)


def _repetition(entry: Entry) -> str:
    if entry.repeats == "after-earlier-calls":
        count = sum(each.times for each in entry.case.earlier)
        return f"It needs {counted(count, 'earlier call')} in the same process."
    if entry.repeats == "always":
        return ""
    if entry.cause == "seen-once":
        return f"It was seen once in {1 / entry.rate:,.0f} calls."
    return f"It fails in about {100 * entry.rate:.2g}% of calls." if entry.rate < 1 else "It does not fail every time."


def scope_sentences(entry: Entry) -> list[str]:
    """Say each condition of an entry's scope, with its operands' names if they have any."""
    names = {f"operand {place + 1}": f"`{name}`" for place, name in enumerate(entry.description.operands)}
    sentences = entry.scope.sentences() if entry.scope else []
    return [re.sub(r"operand \d+", lambda found: names.get(found[0], found[0]), each) for each in sentences]


def scope_text(entry: Entry) -> str:
    return f"Scope: {' · '.join(scope_sentences(entry))}" if entry.scope else ""


def releases_text(entry: Entry) -> str:
    """Say which releases have an entry's bug, if they have been bisected."""
    if not (found := entry.releases):
        return ""
    came = f"right in {found.last_good}, wrong from {found.first_bad} on" if found.last_good else ""
    went = f"fixed in {entry.fixed_in}" if entry.is_fixed_in(found.newest) else f"still wrong in {found.newest}"
    return f"Releases: {came or f'wrong in {found.first_bad}, the oldest that was judged'}, and {went}."


def explain(entry: Entry, policies: Iterable[Policy], footer: str = "") -> str:
    """Write an entry out: its call, what each backend gave, and notes."""
    names = [answer.name for answer in entry.answers]
    rows = [("reference", *reference_text(entry.discrepancy))]
    for answer in entry.answers:
        name = f"{answer.name} {answer.version}" if names.count(answer.name) > 1 else answer.name
        if answer.verdict == "skipped":
            rows.append((name, "-", f"{answer.remark or 'skipped'}: {clipped(answer.gave, 70)}"))
        else:
            verdict = "" if answer.verdict == "right" else answer.verdict
            rows.append((name, clipped(answer.gave, 100), ": ".join(filter(None, (verdict, answer.remark)))))
    lines = [f"{headline(entry)}    {entry.id}", "", f"  {entry.call}", table(rows, indent="  ")]
    return printable("\n".join([*lines, *(f"  {note}" for note in (*notes(entry, policies), footer) if note)]))


def notes(entry: Entry, policies: Iterable[Policy]) -> list[str]:
    """Return all that there is to say of an entry beyond its call and its answers."""
    policy = next((each for each in policies if each.name == entry.discrepancy.policy), None)
    said = [
        measure(entry.discrepancy, entry.description.outputs),
        _repetition(entry),
        *entry.extent,
        scope_text(entry),
        releases_text(entry),
        policy and f"{policy.behaviour} Source: {policy.source}",
        entry.note and f"{entry.status}: {entry.note}",
    ]
    return [each for each in said if each]


def listing(entries: Iterable[Entry]) -> str:
    """List each group once, by its worst entry."""
    rows = [
        (e.status, e.severity, e.id, e.backend, symptom(e) + (f" (+{len(rest)} in {e.group})" if rest else ""))
        for e, *rest in grouped(entries, lambda entry: (entry.group, entry.status))
    ]
    return printable(table(rows))
