"""The result of `check` as text and as JSON."""

from dataclasses import asdict

import numpy as np

from difffuzz.campaign.check import Result
from difffuzz.case.dtypes import HELD, Array
from difffuzz.case.text import number
from difffuzz.reports.finding import Json, clipped, explain, finding_json, printable, table

MOST_SHOWN = 8


def _words(array: Array) -> list[str]:
    dtype = array.dtype.name
    return [number(value, dtype) for value in np.ravel(array.astype("float32") if dtype in HELD else array)]


def _shown(output: Array) -> str:
    if isinstance(output, tuple):
        return "; ".join(map(_shown, output))
    if not output.ndim:
        return f"array({_words(output)[0]}, {output.dtype.name})"
    words = _words(output.ravel()[:MOST_SHOWN])
    if output.size > MOST_SHOWN:
        words.append("…")
    shape = f", shape={output.shape}" if output.ndim > 1 else ""
    return f"array([{', '.join(words)}], {output.dtype.name}{shape})"


def check_text(result: Result) -> str:
    remarks = {policy.backend: f"policy: {policy.name}" for policy in result.policies}
    remarks |= {finding.backend: "wrong" for finding in result.findings}
    references = result.reference if isinstance(result.reference, tuple) else [result.reference]
    undefined = "undefined" if result.undefined == sum(each.size for each in references) > 0 else ""
    rows = [("reference", undefined or _shown(result.reference), "")]
    rows += [(name, _shown(output), remarks.get(name, undefined)) for name, output in result.outputs.items()]
    rows += [(name, "-", f"{remarks.get(name, 'skipped')}: {clipped(why, 90)}") for name, why in result.skipped.items()]
    notes = [f"{policy.name}: {policy.behaviour} Source: {policy.source}" for policy in result.policies]
    if result.undefined:
        notes.append(f"{result.undefined} elements are undefined, and were not judged.")
    if result.undecided:
        notes.append(f"{result.undecided} elements are undecided: their bound is too wide.")
    entries = {finding.id: finding._entry for finding in result.findings}
    parts = [table(rows), "\n".join(notes), *(explain(each, ()) for each in entries.values())]
    return printable("\n\n".join(filter(None, parts)))


def _array_json(output: Array) -> object:
    if isinstance(output, tuple):
        return [*map(_array_json, output)]
    return {"dtype": output.dtype.name, "shape": output.shape, "values": _words(output)}


def check_json(result: Result) -> Json:
    return {
        "version": 1,
        "findings": [finding_json(each._entry, backend=each.backend, new=each.new) for each in result.findings],
        "policies": [asdict(policy) for policy in result.policies],
        "reference": _array_json(result.reference),
        "outputs": {name: _array_json(output) for name, output in result.outputs.items()},
        "skipped": result.skipped,
        "undefined": result.undefined,
        "undecided": result.undecided,
    }
