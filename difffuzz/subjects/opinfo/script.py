"""A reproducer for a finding in torch's table. It needs only numpy and torch."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from difffuzz.backends.adapters.shared import FULL_PRECISION
from difffuzz.backends.client import PATIENCE, Backend
from difffuzz.backends.listing import SourceFile, read_source
from difffuzz.backends.pool import Pool
from difffuzz.backends.process import Lost
from difffuzz.backends.spec import BUILT_IN, Spec, parse
from difffuzz.case.model import Case
from difffuzz.errors import InputError
from difffuzz.findings.entry import Entry
from difffuzz.reports import source
from difffuzz.reports.idioms import TORCH
from difffuzz.reports.script import ScriptParts, needs_only_the_call
from difffuzz.subjects.opinfo.idioms import Unusual, spelt
from difffuzz.subjects.opinfo.record import OPINFO, Outline
from difffuzz.subjects.opinfo.spelling import definition, names_of

CALLS = Path(__file__).with_name("worker") / "calls.py"


def parts(entry: Entry, case: Case, pool: Pool, configured: Sequence[Spec]) -> ScriptParts:
    """Write the script's parts. The function that it calls is looked up in OpInfo, so an entry cannot name another."""
    if entry.backend not in BUILT_IN or not entry.backend.startswith("torch"):
        raise InputError(f"{entry.id} is about {entry.backend!r}, which has no OpInfo")
    python = next((each.python for each in configured if each.source == "torch"), None)
    table, spec = pool.get(Spec("torch", (), python, OPINFO)), parse(entry.backend)
    failure, function = entry.discrepancy, _function(table, case)
    try:
        xp = TORCH._replace(device=".cuda()") if spec.on_gpu else TORCH
        call, (_, several), setup = spelt(case, function, _outline(table, case), xp, "compile" in spec.options)
    except Unusual:
        several, (*setup, call) = True, _as_the_worker_runs_it(case, table, spec)
    names = ["import torch", "from math import inf", "from math import nan"]
    names += ["device = 'cuda'", FULL_PRECISION] if spec.on_gpu else ["device = 'cpu'"]
    earlier = (each.take([row]) for each in case.earlier for row in range(each.rows))
    script = ScriptParts(
        spec.environment,
        library=[SourceFile("\n".join(names)), read_source(CALLS)],
        earlier=[(1, [*_as_the_worker_runs_it(each, table, spec)]) for each in earlier],
        setup=setup,
        call=[f"result = {call}"],
    )
    if not needs_only_the_call(failure):
        shapes = "[tuple(each.shape) for each in result]" if several else "[tuple(result.shape)]"
        script.check = source.assertion(failure, f"result[{failure.output}]" if several else "result", "", shapes)
    return script


def _function(worker: Backend, case: Case) -> str:
    """Return the source for what the case's OpInfo entry calls."""
    function, why_not = worker.ask_or_fail("function", case.op, case.call.params["variant"])
    if why_not:
        raise InputError(why_not)
    return str(function)


def _outline(worker: Backend, case: Case) -> Outline | None:
    with contextlib.suppress(Lost):
        found: Outline | None = worker.ask(("outline", replace(case, earlier=())), PATIENCE)
        return found
    return None


def _as_the_worker_runs_it(case: Case, table: Backend, spec: Spec) -> Iterator[str]:
    """The last line is the call."""
    yield from definition(case, _function(table, case), "compile" in spec.options)
    for name, view in zip(names_of(case), case.views):
        dtype, data = case.dtype_of(view), source.array(case.buffers[view.buffer], view if view.packed else None)
        made = (
            f"torch.tensor({data}{', dtype=torch.bfloat16' * (dtype == 'bfloat16')}{', device=device' * spec.on_gpu})"
        )
        yield f"{name} = {made}" + f".as_strided({view.shape}, {view.strides}, {view.offset})" * (not view.packed)
    yield f"f({', '.join(names_of(case))})"
