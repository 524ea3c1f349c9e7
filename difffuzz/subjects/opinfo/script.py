"""A reproducer for an OpInfo finding. It needs only numpy and torch."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from difffuzz.backends.adapters.shared import FULL_PRECISION
from difffuzz.backends.client import PATIENCE, Backend
from difffuzz.backends.listing import Setup, SourceFile
from difffuzz.backends.pool import Pool
from difffuzz.backends.process import Lost
from difffuzz.backends.spec import STAGES, Spec, is_built_in, parse
from difffuzz.case.model import Case
from difffuzz.errors import InputError
from difffuzz.findings.entry import Entry
from difffuzz.oracle.discrepancy import Discrepancy
from difffuzz.reports import source
from difffuzz.reports.idioms import TORCH
from difffuzz.reports.script import ScriptParts, needs_only_the_call
from difffuzz.subjects.measured.script import TENSORS, earlier_calls, library_of, tensor
from difffuzz.subjects.opinfo.idioms import NoIdiom, idiomatic
from difffuzz.subjects.opinfo.modules import is_a_module
from difffuzz.subjects.opinfo.record import OPINFO, ResultTypes
from difffuzz.subjects.opinfo.spelling import INDUCTOR, definition, names_of

CALLS = Path(__file__).with_name("worker") / "calls.py"


def parts(entry: Entry, case: Case, pool: Pool, specs: Sequence[Spec], asked: Spec | None) -> ScriptParts:
    """Write the script's parts. The function that it calls is looked up in OpInfo, so an entry cannot name another."""
    own = _setup(entry, pool, specs)
    python = next((each.python for each in specs if each.source == "torch"), None)
    worker = pool.get(Spec("torch", (), python, OPINFO))
    failure, function = entry.discrepancy, _function(worker, case)
    try:
        if is_a_module(case.op):
            raise NoIdiom
        xp = TORCH if own.device == "cpu" else TORCH._replace(device=".to(device)")
        call, (_, several), setup = idiomatic(case, function, _result_types(worker, case), xp, own.compiler_source)
    except NoIdiom:
        several, (*setup, call) = True, _as_the_worker_runs_it(case, worker, own)
    names = ["import torch", "from math import inf", "from math import nan", f"device = {own.device!r}"]
    script = ScriptParts(
        parse(entry.backend).environment if is_built_in(entry.backend) else {},
        library=[*own.files, SourceFile("\n".join(names)), *library_of(TENSORS, CALLS)],
        earlier=[(1, [*_as_the_worker_runs_it(each, worker, own)]) for each in earlier_calls(case)],
        setup=setup,
        call=[f"result = {call}"],
    )
    if failure.kind == "memory":
        script.check = _check_memory(failure, case)
    elif not needs_only_the_call(failure):
        shapes = "[tuple(each.shape) for each in result]" if several else "[tuple(result.shape)]"
        script.check = source.assertion(failure, f"result[{failure.output}]" if several else "result", "", shapes)
    return script


def _setup(entry: Entry, pool: Pool, specs: Sequence[Spec]) -> Setup:
    """Find the device and the compiler of an entry's backend, and the user's file if it has one."""
    if not entry.backend.startswith("torch"):
        raise InputError(f"{entry.id} is about {entry.backend!r}, which has no OpInfo")
    if not is_built_in(entry.backend):
        own: Setup = pool.named(entry.backend, specs, entry.id).ask_or_fail("setup")
        return own._replace(files=(own.files[0], own.files[-1]))
    spec = parse(entry.backend)
    files = (SourceFile(FULL_PRECISION),) if spec.device else ()
    compilers = {"compile": INDUCTOR, **{mode: repr(name) for mode, name in STAGES.items()}}
    return Setup(files, spec.device or "cpu", compilers.get(entry.backend.rpartition(":")[2], ""))


def _check_memory(failure: Discrepancy, case: Case) -> list[str]:
    """Write the check that an element of an operand's storage still has its value."""
    name = next(name for name, view in zip(names_of(case), case.views) if view.buffer == failure.output)
    test = "got != got" if "nan" in failure.want else f"got == {source.literal(failure.want)}"
    return [
        f"got = {name}.as_strided((), (), {int(failure.index[0])}).item()",
        f"assert {test}, f'a stray write left {{got}} in the storage of {name}'",
    ]


def _function(worker: Backend, case: Case) -> str:
    """Return the source for what the case's OpInfo entry calls."""
    function, why_not = worker.ask_or_fail("function", case.op, case.call.params["variant"])
    if why_not:
        raise InputError(why_not)
    return str(function)


def _result_types(worker: Backend, case: Case) -> ResultTypes | None:
    with contextlib.suppress(Lost):
        found: ResultTypes | None = worker.ask(("result_types", replace(case, earlier=())), PATIENCE)
        return found
    return None


def _as_the_worker_runs_it(case: Case, worker: Backend, own: Setup) -> Iterator[str]:
    """Yield the worker's own definition of `f`, then its operands, and last the call."""
    yield from definition(case, _function(worker, case), own.compiler_source)
    for name, view in zip(names_of(case), case.views):
        values = source.array(case.buffers[view.buffer], view if view.packed else None)
        yield f"{name} = {tensor(values, case.dtype_of(view), view, '' if own.device == 'cpu' else 'device')}"
    yield f"f({', '.join(names_of(case))})"
