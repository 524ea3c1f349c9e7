"""The frame of every reproducer script. A subject supplies the parts, and the script fails while the bug is there."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from difffuzz.backends.client import HANG_SECONDS
from difffuzz.backends.listing import SourceFile
from difffuzz.backends.pool import Pool
from difffuzz.backends.spec import Spec
from difffuzz.errors import InputError
from difffuzz.findings.entry import Entry
from difffuzz.findings.stored import restore
from difffuzz.oracle.discrepancy import FATAL, Discrepancy
from difffuzz.reports.finding import symptom, what_failed
from difffuzz.reports.prelude import prelude
from difffuzz.reports.source import indented
from difffuzz.subject import subject_of
from difffuzz.triage.flaky import tries_for

STANDARD = SourceFile("import numpy as np\nfrom contextlib import suppress")  # What any script may use.
REACHED_THE_END = 77
IN_A_CHILD = f"""import os, sys
if os.fork():  # The call ends its process with status 0, so a child makes it, and gives another status if it returns.
    sys.exit(os.waitstatus_to_exitcode(os.wait()[1]) != {REACHED_THE_END})"""


@dataclass
class ScriptParts:
    """Lines of source, in the order in which a script has them."""

    environment: Mapping[str, str] = field(default_factory=dict)  # Set before anything is imported.
    first: Sequence[str] = ()  # What must come before the imports.
    library: Sequence[SourceFile] = ()  # The script gets the imports and definitions in these that it uses.
    definitions: Sequence[str] = ()
    earlier: Sequence[tuple[int, Sequence[str]]] = ()  # Each earlier call, after the number of times that it is made.
    setup: Sequence[str] = ()  # Makes the operands.
    call: Sequence[str] = ()  # Leaves its answer in the variable that `result` names.
    check: Sequence[str] = ()  # Fails on a wrong answer. A crash, a hang or an exception needs none.
    result: str = "result"
    rewrites: Sequence[tuple[str, str]] = ()  # Regular expressions, each with plainer source for what it matches.


def script_of(entry: Entry, pool: Pool, specs: Sequence[Spec] = (), asked: Spec | None = None) -> str:
    """Write an entry's script. `specs` are the user's backends, and `asked` spells it in place of the entry's own."""
    try:
        parts = subject_of(entry.case).script(entry, restore(entry.case, pool.catalogue), pool, specs, asked)
    except InputError:
        raise
    except (ValueError, LookupError, ArithmeticError, TypeError, RecursionError) as error:
        raise InputError(f"cannot write a script for {entry.id}: {error}") from None
    text = "\n\n".join([*parts.definitions, "\n".join(_body(entry, parts))])
    for pattern, plain in parts.rewrites:
        text = re.sub(pattern, plain, text)
    head = _comments(entry)
    if parts.environment:
        head += ["import os", f"os.environ.update({parts.environment!r})"]
    lines = [*parts.first, prelude([STANDARD, *parts.library], text), "", text]
    if entry.kind == "crash" and entry.discrepancy.got.startswith("exited with status 0"):
        lines = [IN_A_CHILD, *lines, f"sys.exit({REACHED_THE_END})"]
    return "\n".join([*head, *lines]) + "\n"


def _comments(entry: Entry) -> list[str]:
    """Return the title, and what torch asks to be told of a bug in its compiler."""
    version = entry.answers[0].version if entry.answers else ""
    processor = entry.machine.get("processor", "unknown processor")  # Kernels are picked by it.
    lines = [f"{entry.id}: {what_failed(entry)} on {entry.backend} {version} ({processor}); {symptom(entry)}"]
    if stages := [f"{each.stage} is {each.verdict}" for each in entry.answers if each.stage]:
        lines.append(f"{'; '.join(stages)}. Nothing is random, and the expected value is exact.")
    return [f"# {ascii(line)[1:-1]}" for line in lines]  # An entry's text must not end its comment.


def _body(entry: Entry, parts: ScriptParts) -> list[str]:
    lines = []
    for times, call in parts.earlier:
        lines += _repeated(times, ["with suppress(Exception):  # An earlier call.", *indented(call)])
    tries = tries_for(entry.rate) if entry.repeats == "flaky" else 1
    return lines + _repeated(tries, [*parts.setup, *_checked_call(entry.discrepancy, parts)])


def _checked_call(failure: Discrepancy, parts: ScriptParts) -> list[str]:
    if not needs_only_the_call(failure):
        return [*parts.call, *parts.check]
    call = [*parts.call, f"print({parts.result})"]
    if failure.kind == "error":
        return call
    call = ["try:", *indented(call), "except Exception as error:"]
    call.append(f"    print(error)  # An exception is no {failure.kind}.")
    if failure.kind == "hang":
        return ["import faulthandler", f"faulthandler.dump_traceback_later({HANG_SECONDS}, exit=True)", *call]
    return call


def needs_only_the_call(failure: Discrepancy) -> bool:
    """Say whether the call fails by itself, so that its script needs no check."""
    return failure.kind in (*FATAL, "error")


def _repeated(times: int, lines: list[str]) -> list[str]:
    return [f"for _ in range({times}):", *indented(lines)] if times > 1 else lines
