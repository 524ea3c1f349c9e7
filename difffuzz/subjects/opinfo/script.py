"""A reproducer for a finding in torch's table. It needs only numpy and torch."""

import ast
from collections.abc import Iterator, Sequence
from pathlib import Path

from difffuzz.backends.adapters.shared import FULL_PRECISION
from difffuzz.backends.client import Backend
from difffuzz.backends.pool import Pool
from difffuzz.backends.spec import BUILT_IN, Spec, parse
from difffuzz.case.model import Case
from difffuzz.errors import InputError
from difffuzz.findings.entry import Entry
from difffuzz.findings.stored import restore
from difffuzz.oracle.discrepancy import FATAL
from difffuzz.reports import source
from difffuzz.reports.idioms import TORCH
from difffuzz.subjects.opinfo.idioms import Unusual, spelt
from difffuzz.subjects.opinfo.spelling import definition, names_of
from difffuzz.subjects.pair.script import functions_in, helpers

CALLS = Path(__file__).with_name("worker") / "calls.py"


def table_script(entry: Entry, pool: Pool, configured: Sequence[Spec]) -> str:
    """The function that it calls is looked up in the table, so an entry cannot name another."""
    if entry.backend not in BUILT_IN or not entry.backend.startswith("torch"):
        raise InputError(f"{entry.id} is about {entry.backend!r}, which has no table")
    python = next((each.python for each in configured if each.source == "torch"), None)
    table, spec = pool.get(Spec("torch", (), python, table=True)), parse(entry.backend)
    try:
        return _script(entry, restore(entry.case, pool.catalogue), table, spec)
    except (ValueError, LookupError, ArithmeticError, TypeError) as error:
        raise InputError(f"cannot write a script for {entry.id}: {error}") from None


def _script(entry: Entry, case: Case, table: Backend, spec: Spec) -> str:
    failure, body, function = entry.discrepancy, [], table.function(case.op, case.call.params["variant"])
    for earlier in (each.take([row]) for each in case.earlier for row in range(each.rows)):
        body += ["with suppress(Exception):  # An earlier call."]
        body += source.indented(_as_the_worker_runs_it(earlier, table, spec))
    try:
        xp = TORCH._replace(device=".cuda()" * spec.on_gpu)
        call, (_, several), setup = spelt(case, function, table.outline(case), xp, "compile" in spec.options)
    except Unusual:
        several, (*setup, call) = True, _as_the_worker_runs_it(case, table, spec)
    check = [f"result = {call}", "print(result)"]
    if failure.kind in FATAL:
        check = source.survived(failure, check)
    elif failure.kind != "error":
        shapes = "[tuple(each.shape) for each in result]" if several else "[tuple(result.shape)]"
        check[1:] = source.assertion(failure, "result" + f"[{failure.output}]" * several, "", shapes)
    text = "\n".join([*body, *source.repeated(source.tries(entry), [*setup, *check])])
    used = {node.id for node in ast.walk(ast.parse(text)) if isinstance(node, ast.Name)}
    optional = {
        "np": "import numpy as np",
        "torch": "import torch",
        "suppress": "from contextlib import suppress",
        **{name: f"from math import {name}" for name in ("inf", "nan")},
        "device": f"device = {'cuda' if spec.on_gpu else 'cpu'!r}",
    }
    head = [source.title(entry), *["import os", f"os.environ.update({spec.environment!r})"] * bool(spec.environment)]
    head += [line for name, line in optional.items() if name in used]
    head += [FULL_PRECISION.strip()] * spec.on_gpu
    return "\n\n".join(["\n".join(head), *helpers(text, functions_in(CALLS)), text]) + "\n"


def _as_the_worker_runs_it(case: Case, table: Backend, spec: Spec) -> Iterator[str]:
    """The last line is the call."""
    yield from definition(case, table.function(case.op, case.call.params["variant"]), "compile" in spec.options)
    for name, view in zip(names_of(case), case.views):
        dtype, data = case.dtype_of(view), source.array(case.buffers[view.buffer], view if view.packed else None)
        made = (
            f"torch.tensor({data}{', dtype=torch.bfloat16' * (dtype == 'bfloat16')}{', device=device' * spec.on_gpu})"
        )
        yield f"{name} = {made}" + f".as_strided({view.shape}, {view.strides}, {view.offset})" * (not view.packed)
    yield f"f({', '.join(names_of(case))})"
