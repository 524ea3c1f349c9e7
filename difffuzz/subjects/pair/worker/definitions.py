"""What a user's file defines, and what to tell them if it does not."""

from __future__ import annotations

import contextlib
import inspect
import os
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from difffuzz.backends.loader import run_file
from difffuzz.errors import Mistake, described
from difffuzz.subjects.pair.domain import Scaled
from difffuzz.subjects.pair.worker import frameworks, trees

KERNELBENCH = {"reference": "Model", "kernel": "ModelNew", "example": "get_inputs"}
SIGNS = (*KERNELBENCH, *KERNELBENCH.values())  # A file that defines one of these, and no adapter, is a pair.


class Definitions(NamedTuple):
    """A pair's functions, and the arguments that its example gives."""

    names: dict[str, str]  # Of the reference, the kernel and the example, and of the files.
    reference: Any
    kernel: Any
    example: Callable[[], Any]
    args: list[Any]
    kwargs: dict[str, Any]
    init: str  # See `Pair.init`.
    scaled: Scaled | None = None
    shared: Mapping[str, str] = {}  # The kernel's name for each array of the reference's that both hold alike.
    held: Mapping[str, str] = {}  # Those that a call writes. They are operands, so that each call starts afresh.
    unjudged: tuple[str, ...] = ()  # Those that a call writes, and that cannot be operands.
    learned: frozenset[int] = frozenset()  # The ids of the parameters that asked for gradients.
    cast: str = ""  # These four are as in `Pair`.
    seeded: tuple[str, ...] = ()
    part: str = ""
    skeleton: str = ""
    inputs: Any = None  # The user's strategy for the arguments.
    moved: bool = False  # As in `Pair`.
    target: Any = None  # Where `--on` runs the kernel.
    mode: Any = None  # What a reference runs under that has been taken off its device.

    @property
    def given(self) -> list[Any]:
        """The arrays and numbers in the example."""
        return trees.leaves((self.args, self.kwargs))

    @property
    def device(self) -> str:
        """The device of the example, and so of the reference."""
        return next((str(x.device) for x in self.given if frameworks.framework_of(x) == "torch"), "cpu")

    def mistake(self, about: Any, message: str) -> Mistake:
        """Make an error that points at the line that raised, or that defines a function."""
        return Mistake(f"{place(about, self.names)}: {message}")


def place(about: Any, names: Mapping[str, str]) -> str:
    """Name the innermost of the user's own lines, as opposed to those of a library."""
    if isinstance(about, SyntaxError):
        lines = [(about.filename or "", about.lineno)]
    elif isinstance(about, BaseException):
        lines = [(frame.filename, frame.lineno) for frame in traceback.extract_tb(about.__traceback__)]
    else:
        code = getattr(inspect.unwrap(getattr(about, "forward", about)), "__code__", None)
        lines = [(code.co_filename, code.co_firstlineno)] if code else []
    libraries = (sys.prefix, sys.base_prefix, str(Path(__file__).parents[3]), "<frozen")
    own = [f"{os.path.relpath(file)}, line {line}" for file, line in lines if not file.startswith(libraries)]
    return own[-1] if own else os.path.relpath(names["file"])


def short_path(file: str) -> str:
    """Write a path as it is on any machine: from its package if it is installed, and otherwise from here."""
    return file.rpartition("site-packages/")[2] if "site-packages/" in file else os.path.relpath(file)


@contextlib.contextmanager
def blaming(names: Mapping[str, str], what: str) -> Iterator[None]:
    """Turn an exception into a `Mistake` at the user's line. `what` has a `{}` for the exception."""
    try:
        yield
    except (Mistake, MemoryError):
        raise
    except (Exception, SystemExit) as error:
        raise Mistake(f"{place(error, names)}: {what.format(described(error))}") from None


def imported(path: str) -> ModuleType:
    with blaming({"file": path}, "the file does not import: {}. Run it with Python, and mend that first"):
        return run_file(path)
