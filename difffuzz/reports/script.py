"""A standalone reproducer: the very program that the worker ran, with its values written out, and a check."""

import cmath
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from difffuzz.backends.client import HANG_SECONDS, Backend
from difffuzz.backends.listing import Listing
from difffuzz.backends.pool import Pool
from difffuzz.backends.program import Feed, Program
from difffuzz.backends.spec import BUILT_IN, Spec, parse
from difffuzz.case.dtypes import COMPLEX, FLOATS, FORMATS, STORAGE, Array
from difffuzz.case.model import Data
from difffuzz.case.operator import Catalogue
from difffuzz.case.text import number, runs
from difffuzz.errors import InputError
from difffuzz.findings.entry import Entry
from difffuzz.findings.stored import restore
from difffuzz.operators.evaluate import result_of
from difffuzz.oracle.discrepancy import FATAL, TWIN, Discrepancy
from difffuzz.oracle.twins import in_whole_vectors
from difffuzz.reports.finding import subject, symptom
from difffuzz.triage.unsteady import tries_for


def speller(pool: Pool, entry: Entry, configured: Sequence[Spec]) -> Backend:
    """The backend whose adapter spells an entry. A built-in one can do that without its device."""
    if entry.backend in BUILT_IN:
        return pool.get(parse(entry.backend))
    for backend in (pool.get(spec) for spec in configured if not spec.built_in):
        for candidate in (backend, *map(pool.get, backend.spec.plainer())):
            if candidate.name == entry.backend:
                return candidate
    raise InputError(f"{entry.id} is about {entry.backend!r}; name that backend with -b, or in the settings")


def script(entry: Entry, backend: Backend, catalogue: Catalogue) -> str:
    """It exits non-zero while the bug is there. Of the entry's own text, only numbers and escaped strings get in."""
    try:
        case = restore(entry.case, catalogue)
        if entry.discrepancy.exact == TWIN:
            case = replace(case, earlier=(in_whole_vectors(case),))
        listing = backend.listing(case, entry.discrepancy.dtype)
        several = bool(case.gradient) or result_of(case, thorough=True)[2] > 1
        return _script(entry, listing, backend.spec.environment, several)
    except (ValueError, LookupError, ArithmeticError) as error:
        raise InputError(f"cannot write a script for {entry.id}: {error}") from None


def _script(entry: Entry, listing: Listing, environment: dict[str, str], several: bool) -> str:
    version = entry.answers[0].version if entry.answers else ""
    processor = entry.machine.get("processor", "unknown processor")  # Kernels are picked by it.
    title = f"{entry.id}: {subject(entry)} on {entry.backend} {version} ({processor}); {symptom(entry)}"
    head = [f"# {ascii(title)[1:-1]}"]
    if environment:
        head += ["import os", f"os.environ.update({environment!r})"]
    definitions = dict.fromkeys(program.definitions for program in listing.programs if program.definitions)
    *earlier, program = listing.programs
    if entry.discrepancy.exact == TWIN:
        body = _beside_its_twin(entry.discrepancy, program, earlier[0], listing.unload)
    else:
        body = ["from contextlib import suppress"] * bool(earlier)
        for each in earlier:
            body += _repeated(
                each.case.rows, ["with suppress(Exception):  # An earlier call.", *_indented(_lines(each))]
            )
        tries = tries_for(entry.rate) if entry.repeats == "flaky" else 1
        body += _repeated(tries, _checked(entry.discrepancy, program, listing.unload, several))
    return "\n\n".join(["\n".join([*head, listing.prelude]), *definitions, "\n".join(body)]) + "\n"


def _repeated(times: int, lines: list[str]) -> list[str]:
    return [f"for _ in range({times}):", *_indented(lines)] if times > 1 else lines


def _indented(lines: Iterable[str]) -> list[str]:
    return [f"    {line}" for line in lines]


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
        guard = ["import faulthandler", f"faulthandler.dump_traceback_later({HANG_SECONDS}, exit=True)"]
        tried = ["try:", *_indented([*call, "print(result)"]), "except Exception as error:"]
        return [
            *setup,
            *guard * (failure.kind == "hang"),
            *tried,
            f"    print(error)  # An exception is no {failure.kind}.",
        ]
    if failure.kind == "error":
        return [*lines, "print(result)"]
    if failure.kind == "memory":
        feed = program.feeds[failure.output]
        got = f"{feed.unload.format(array=feed.holder)}.ravel()[{failure.index[0]}]"
        test = "np.isnan(got)" if failure.want == "nan" else f"got == {_literal(failure.want)}"
        return [*lines, f"got = {got}", f"assert {test}, f'a stray write left {{got}} in {feed.holder}'"]
    if failure.kind == "shape":
        shapes = [tuple(map(int, re.findall(r"\d+", each))) for each in re.findall(r"\((.*?)\)", failure.want)]
        got = "[tuple(each.shape) for each in result]" if several else "[tuple(result.shape)]"
        return [*lines, f"got = {got}", f"assert got == {shapes}, f'got shape {{got}}, expected {shapes}'"]
    if failure.kind == "dtype":
        want = re.sub(r"\W", "", failure.want.split()[-1].replace("index", "int"))
        test = f"{want!r} in got" if " " in failure.want else f"got == {want!r}"
        got = f"str({result}.dtype).split('.')[-1].lower()"
        return [*lines, f"got = {got}", f"assert {test}, f'got {{got}}, expected {want}'"]
    place = ", ".join(map(str, failure.index)) or "()"
    shown = re.sub(r"[^\w.+-]", "", failure.want)
    return [*lines, f"got = {got}[{place}]", f"assert {_is_right(failure)}, f'got {{got!s}}, expected {shown}'"]


def _is_right(failure: Discrepancy) -> str:
    want = _literal(failure.want)
    if failure.dtype in COMPLEX:
        return _complex_is_right(complex(failure.want), complex(failure.got), _literal(failure.high))
    if failure.want == "nan":
        return "np.isnan(got)"
    if failure.trigger == "signed-zero":
        return f"got == 0 and {'' if want[0] == '-' else 'not '}np.signbit(got)"
    typed = f"np.{STORAGE[failure.dtype]}({{}})" if failure.dtype in FORMATS and failure.dtype != "float64" else "{}"
    if failure.low == failure.high:
        return f"got == {typed.format(want)}"
    return f"{typed.format(_literal(failure.low))} <= got <= {typed.format(_literal(failure.high))}"


def _complex_is_right(want: complex, got: complex, radius: str) -> str:
    if cmath.isfinite(want) and want != got:
        return f"abs(complex(got) - {_literal(number(want, 'complex128'))}) <= {radius}"
    tests = []
    for name, right, given in (("got.real", want.real, got.real), ("got.imag", want.imag, got.imag)):
        if right != right:
            tests.append(f"np.isnan({name})")
        elif right == given == 0 and np.signbit(right) != np.signbit(given):
            tests.append(f"{'' if np.signbit(right) else 'not '}np.signbit({name})")
        else:
            tests.append(f"np.isclose({name}, {_literal(repr(right))}, rtol=0, atol={radius})")
    return " and ".join(tests)


def _literal(text: str) -> str:
    """Source for a number. Anything else raises ValueError."""
    if text in ("True", "False"):
        return text
    if text.endswith("j"):
        value = complex(text)
        return f"complex({_literal(repr(value.real))}, {_literal(repr(value.imag))})"
    return str(int(text)) if text.lstrip("-").isdigit() else re.sub(r"nan|inf", r"np.\g<0>", repr(float(text)))


def _lines(program: Program) -> list[str]:
    sources = [_data(buffer, feed) for buffer, feed in zip(program.case.buffers, program.feeds)]
    return [re.sub(r"\bdata_(\d+)\b", lambda name: sources[int(name[1])], line) for line in program.lines]


def _data(buffer: Data, feed: Feed) -> str:
    dtype, values, view = buffer.dtype, buffer.values[0], feed.view
    shape, storage = view.shape if view else values.shape, STORAGE[dtype].name

    def word(value: Array) -> str:
        negative_nan = dtype in FLOATS and value != value and np.signbit(value)
        return "-" * bool(negative_nan) + _literal(number(value, storage))

    if view and not shape:
        forms = {
            "python": "{}",
            "numpy": f"np.{storage}({{}})".replace("bool", "bool_"),
            "": f"np.array({{}}, {storage!r})",
        }
        return forms[view.scalar].format(word(values[0]))
    stretches = runs(values)
    if not stretches or (len(stretches) == 1 and values.size > 2):
        return f"np.full({shape[0] if len(shape) == 1 else shape}, {word(values[0]) if stretches else 0}, {storage!r})"
    reshape = f".reshape{shape}" * (len(shape) > 1)
    period = next((n for n in range(2, 9) if values.size > 2 * n and values[n:].tobytes() == values[:-n].tobytes()), 0)
    if period:
        return f"np.resize(np.array([{', '.join(map(word, values[:period]))}], {storage!r}), {shape})"
    if len(stretches) * 3 < values.size:
        words, counts = ", ".join(word(value) for value, _ in stretches), [count for _, count in stretches]
        return f"np.array([{words}], {storage!r}).repeat({counts}){reshape}"
    return f"np.array([{', '.join(map(word, values))}], {storage!r}){reshape}"
