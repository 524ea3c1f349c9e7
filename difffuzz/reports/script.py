"""A standalone reproducer: the very program that the worker ran, with its values written out, and a check."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from difffuzz.backends.client import Backend
from difffuzz.backends.listing import Listing
from difffuzz.backends.pool import Pool
from difffuzz.backends.program import Program
from difffuzz.backends.spec import BUILT_IN, Spec, parse
from difffuzz.case.batching import unbatched
from difffuzz.case.model import Case, Data, View
from difffuzz.case.operator import Catalogue, Law
from difffuzz.errors import InputError
from difffuzz.findings.entry import Entry
from difffuzz.findings.stored import restore
from difffuzz.operators.evaluate import result_of
from difffuzz.oracle.discrepancy import FATAL, TWIN, Discrepancy
from difffuzz.oracle.laws import OPERANDS, law_of, source_of
from difffuzz.oracle.twins import in_whole_vectors
from difffuzz.reports import source
from difffuzz.reports.pair_script import pair_script

WIDE = "wide = lambda a: a * np.longdouble(1) if np.asarray(a).dtype.kind in 'fc' else np.asarray(a)"


def speller(pool: Pool, entry: Entry, configured: Sequence[Spec]) -> Backend | None:
    """The backend whose adapter spells an entry. A built-in one can do that without its device. A pair needs none."""
    if entry.case.pair:
        return None
    if entry.backend in BUILT_IN:
        return pool.get(parse(entry.backend))
    for backend in (pool.get(spec) for spec in configured if not spec.built_in):
        for candidate in (backend, *map(pool.get, backend.spec.plainer())):
            if candidate.name == entry.backend:
                return candidate
    raise InputError(f"{entry.id} is about {entry.backend!r}; name that backend with -b, or in the settings")


def script(entry: Entry, backend: Backend | None, catalogue: Catalogue) -> str:
    """It exits non-zero while the bug is there."""
    try:
        case = restore(entry.case, catalogue)
        if case.pair or not backend:
            return pair_script(entry, case)
        if entry.discrepancy.exact == TWIN:
            case = replace(case, earlier=(in_whole_vectors(case),))
        listing = backend.listing(case, entry.discrepancy.dtype)
        derivatives = [kind for kind in case.nest if kind != "vmap"]
        several = derivatives[-1] == "vjp" if derivatives else result_of(case, thorough=True)[2] > 1
        return _script(entry, listing, backend.spec.environment, several)
    except (ValueError, LookupError, ArithmeticError, TypeError) as error:
        raise InputError(f"cannot write a script for {entry.id}: {error}") from None


def _script(entry: Entry, listing: Listing, environment: dict[str, str], several: bool) -> str:
    head = [source.title(entry)]
    if environment:
        head += ["import os", f"os.environ.update({environment!r})"]
    definitions = dict.fromkeys(program.definitions for program in listing.programs if program.definitions)
    *earlier, program = listing.programs
    if entry.discrepancy.exact == TWIN:
        body = _beside_its_twin(entry.discrepancy, program, earlier[0], listing.unload)
    else:
        body = ["from contextlib import suppress"] * bool(earlier)
        for each in earlier:
            body += source.repeated(
                each.case.rows, ["with suppress(Exception):  # An earlier call.", *source.indented(_lines(each))]
            )
        body += source.repeated(source.tries(entry), _checked(entry.discrepancy, program, listing.unload, several))
    return "\n\n".join(["\n".join([*head, listing.prelude]), *definitions, "\n".join(body)]) + "\n"


def _beside_its_twin(failure: Discrepancy, program: Program, twin: Program, unload: str) -> list[str]:
    """Either result may be the one that is mended."""
    place = int(np.ravel_multi_index(failure.index, program.case.views[0].shape)) if failure.index else 0
    element = f"{unload.format(array=f'result[{failure.output}]')}.ravel()[{place}]"
    test = "assert np.isclose(got, twin, rtol=0.1, equal_nan=True), f'got {got!s} here, and {twin!s} in a long array'"
    return [*_lines(twin), f"twin = {element}", *_lines(program), f"got = {element}", test]


def _checked(failure: Discrepancy, program: Program, unload: str, several: bool) -> list[str]:
    lines = _lines(program)
    result = f"result[{failure.output}]" if several else "result"
    got = unload.format(array=result)
    if failure.kind in FATAL:
        setup, call = lines[: len(program.feeds)], lines[len(program.feeds) :]
        return [*setup, *source.survived(failure, [*call, "print(result)"])]
    if failure.kind == "error":
        return [*lines, "print(result)"]
    if failure.kind == "memory":
        feed = program.feeds[failure.output]
        got = f"{feed.unload.format(array=feed.holder)}.ravel()[{failure.index[0]}]"
        test = "np.isnan(got)" if failure.want == "nan" else f"got == {source.literal(failure.want)}"
        return [*lines, f"got = {got}", f"assert {test}, f'a stray write left {{got}} in {feed.holder}'"]
    if law := law_of(program.case, failure):
        return [*lines, *_by_its_law(law, failure, program.case, unload, several)]
    shapes = "[tuple(each.shape) for each in result]" if several else "[tuple(result.shape)]"
    return [*lines, *source.assertion(failure, result, got, shapes)]


def _by_its_law(law: Law, failure: Discrepancy, case: Case, unload: str, several: bool) -> list[str]:
    inner, lengths = unbatched(case)
    member, index = failure.index[: len(lengths)], failure.index[len(lengths) :]
    row, formula = int(np.ravel_multi_index(member, lengths)) if lengths else 0, source_of(law, case)
    arrays = {
        name: unload.format(array=f"result[{i}]" if several else "result") + f"[{member}]" * bool(member)
        for i, name in enumerate(case.call.operator.results)
    }
    for name, arg in zip(OPERANDS, inner.call.args):
        if isinstance(arg, View):
            arrays[name] = source.array(Data(inner.dtype_of(arg), inner.read(arg)[row].reshape(1, -1)), arg)
    used = [f"{name} = wide({text})" for name, text in arrays.items() if re.search(rf"(?<![.\w]){name}\b", formula)]
    check = source.assertion(replace(failure, index=index), "", f"np.asarray({formula})", "")
    return [WIDE, *used, f"# {law.words}", *check]


def _lines(program: Program) -> list[str]:
    sources = [source.array(buffer, feed.view) for buffer, feed in zip(program.case.buffers, program.feeds)]
    return [re.sub(r"\bdata_(\d+)\b", lambda name: sources[int(name[1])], line) for line in program.lines]
