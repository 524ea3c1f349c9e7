"""One finding in plain text, complete enough to act on without opening a file."""

from collections.abc import Iterable, Sequence
from typing import Any

from difffuzz.findings.entry import Entry
from difffuzz.findings.stored import pair_in
from difffuzz.oracle.discrepancy import FATAL, TWIN, Discrepancy
from difffuzz.oracle.policies.record import Policy
from difffuzz.subjects.catalogue.causes import cause_named
from difffuzz.subjects.pair.record import MISDEEDS


def finding_json(entry: Entry, **more: Any) -> dict[str, Any]:
    fields = (
        "id",
        "group",
        "status",
        "op",
        "backend",
        "dtype",
        "gradient",
        "transforms",
        "kind",
        "cause",
        "severity",
        "elements",
        "rate",
        "extent",
    )
    names = {"op": entry.function, "operator": entry.op}
    why = {"why": entry.why} if entry.case.pair else {"stage": entry.stage} if entry.stage else {}
    return {name: getattr(entry, name) for name in fields} | names | why | more


def printable(text: str) -> str:
    """Text from entries and backends must not steer the terminal."""
    if text.replace("\n", "").isprintable():
        return text
    return "".join(each if each.isprintable() or each == "\n" else ascii(each)[1:-1] for each in text)


def table(rows: Iterable[Sequence[object]], right: Sequence[int] = (), indent: str = "") -> str:
    """Aligned columns. Those in `right` are flush right."""
    cells = [[f"{cell:,}" if isinstance(cell, int) else str(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells)]
    return "\n".join(
        indent
        + "  ".join(c.rjust(w) if i in right else c.ljust(w) for i, (c, w) in enumerate(zip(row, widths))).rstrip()
        for row in cells
    )


def clipped(text: str, width: int) -> str:
    return text if len(text) <= width else text[: width - 1] + "…"


def symptom(entry: Entry) -> str:
    explanation = "; ".join(entry.why) or cause_named(entry.cause).words
    explanation += f", from {entry.stage} on" * bool(entry.stage)
    size = f" {entry.discrepancy.ulps:,.0f} ULP" if entry.kind == "precision" and not entry.case.pair else ""
    return f"{entry.kind}{size}" + (f": {explanation}" if explanation else "")


def subject(entry: Entry) -> str:
    if entry.case.transforms:
        return " of ".join((*reversed(entry.transforms), entry.op))
    return ("", "gradient of ", "second gradient of ")[min(max(entry.gradient, 0), 2)] + entry.op


def headline(entry: Entry) -> str:
    level = "POLICY" if entry.status == "policy" else entry.severity.upper()
    return f"{level}  {subject(entry)} · {entry.dtype} · {entry.backend} · {symptom(entry)}"


def reference_text(failure: Discrepancy) -> tuple[str, str]:
    """What should have happened, and a remark on it."""
    if failure.kind in FATAL:
        return "a result or an exception", ""
    if failure.want in MISDEEDS:
        return "does not", ""
    if failure.kind == "memory":
        return failure.want, f"left alone, at position {failure.index[0] if failure.index else '?'} of the buffer"
    if failure.exact == TWIN:
        return failure.want, "(none is prescribed; this backend gives this for the same element in a long array)"
    if failure.low != failure.high and failure.low:
        return failure.want, f"(from {failure.low} to {failure.high} is right)"
    wrapped = failure.kind == "overflow" and failure.exact.lstrip("-").isdigit()
    return failure.want, f"({clipped(failure.exact, 40)}, wrapped)" if wrapped else ""


def measure(failure: Discrepancy, outputs: Sequence[str] = ()) -> str:
    """`outputs` has the names of a pair's."""
    parts = [f"in {name}" for name in outputs[failure.output :][:1] if len(outputs) > 1 and failure.dtype]
    if failure.total > 1:
        parts.append(f"{failure.wrong:,} of {failure.total:,} elements are wrong; shown is {list(failure.index)}")
    if failure.output and failure.kind != "memory" and not outputs:
        parts.append(f"output {failure.output}")
    if failure.ulps:
        parts.append(f"off by {failure.ulps:,.4g} ULP against a bound of {failure.bound:,.3g}")
    if failure.rms and failure.total > 1:
        parts.append(f"relative RMS error {failure.rms:.2g}")
    return "; ".join(parts)


def _outputs(entry: Entry) -> list[str]:
    pair = pair_in(entry.case)
    return pair.outputs(entry.case.calls[0].params["wrt"]) if pair else []


def _repetition(entry: Entry) -> str:
    if entry.repeats == "after-earlier-calls":
        count = sum(each.times for each in entry.case.earlier)
        return f"It needs {count:,} earlier call{'s' * (count != 1)} in the same process."
    if entry.repeats == "always":
        return ""
    if entry.cause == "seen-once":
        return f"It was seen once in {1 / entry.rate:,.0f} calls."
    return f"It fails in about {100 * entry.rate:.2g}% of calls." if entry.rate < 1 else "It does not fail every time."


def explain(entry: Entry, policies: Iterable[Policy], footer: str = "") -> str:
    names = [answer.backend for answer in entry.answers]
    rows = [("reference", *reference_text(entry.discrepancy))]
    for answer in entry.answers:
        name = f"{answer.backend} {answer.version}" if names.count(answer.backend) > 1 else answer.backend
        remarks = filter(None, (answer.verdict * (answer.verdict != "right"), answer.remark))
        if answer.verdict == "skipped":
            rows.append((name, "-", f"{answer.remark or 'skipped'}: {clipped(answer.gave, 70)}"))
        else:
            rows.append((name, clipped(answer.gave, 100), ": ".join(remarks)))
    policy = next((each for each in policies if each.name == entry.discrepancy.policy), None)
    notes = [
        measure(entry.discrepancy, _outputs(entry)),
        _repetition(entry),
        *entry.extent,
        policy and f"{policy.behaviour} Source: {policy.source}",
        entry.note and f"{entry.status}: {entry.note}",
        footer,
    ]
    lines = [f"{headline(entry)}    {entry.id}", "", f"  {entry.call}", table(rows, indent="  ")]
    return printable("\n".join([*lines, *(f"  {note}" for note in notes if note)]))


def listing(entries: Iterable[Entry]) -> str:
    """Each group once, by its worst entry."""
    groups: dict[tuple[str, str], list[Entry]] = {}
    for entry in entries:
        groups.setdefault((entry.group, entry.status), []).append(entry)
    rows = [
        (e.status, e.severity, e.id, e.backend, symptom(e) + (f" (+{len(rest)} in {e.group})" if rest else ""))
        for e, *rest in groups.values()
    ]
    return printable(table(rows))


def refusal(row: dict[str, Any]) -> str:
    """From a row of a run's `refusing`."""
    calls = f"calls of {row['op']}" if row["op"] else "calls"
    return f"{row['backend']} does not pass: {row['raised']:,} {calls} raised, and {row['answered']:,} gave a result."
