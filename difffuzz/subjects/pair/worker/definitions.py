"""What a user's file defines, and what to tell them if it does not."""

from __future__ import annotations

import contextlib
import inspect
import json
import math
import os
import random
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from difffuzz.backends.loader import run_file
from difffuzz.errors import Mistake, described
from difffuzz.subjects.pair.worker import frameworks, trees

MOST_ELEMENTS = 2**21  # Elements of an example, with a module's parameters.
CAPS = (2**62, 4096, 1024, 256, 128, 64, 32, 16, 8)  # For its lengths, each tried until it fits.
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
    scaled: bool  # The example was too large, and this is a smaller one.

    @property
    def given(self) -> list[Any]:
        """The arrays and numbers in the example."""
        return trees.leaves((self.args, self.kwargs))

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


def read(module: ModuleType, given: Mapping[str, str], with_kernel: bool = True) -> Definitions:
    """Find the pair's three functions, and make its example, scaled down if it is too large.

    Without `with_kernel`, a kernel that is a class is not built, so none of its code runs.
    """
    first = imported(given["problem"]) if given.get("problem") else module
    is_kernelbench = given.get("problem") or (hasattr(first, "Model") and not hasattr(first, "reference"))
    usual = KERNELBENCH if is_kernelbench else {}
    names = {"file": str(module.__file__), "problem": given.get("problem", "")}
    names |= {role: given.get(role) or usual.get(role, role) for role in KERNELBENCH}
    found = [_defined(module if role == "kernel" else first, role, names) for role in KERNELBENCH]
    for cap in CAPS:
        with contextlib.suppress(MemoryError):
            return _made(names, found, getattr(first, "get_init_inputs", list), cap, with_kernel)
    where = place(found[2], names)
    raise Mistake(f"{where}: the example cannot be scaled down to {MOST_ELEMENTS:,} elements; give a smaller one")


def _defined(module: ModuleType, role: str, names: Mapping[str, str]) -> Any:
    if not callable(found := getattr(module, names[role], None)):
        own = [name for name, value in vars(module).items() if getattr(value, "__module__", "") == module.__name__]
        hint = f": the file has {', '.join(own[:12])}" if own else ""
        raise Mistake(
            f"{os.path.relpath(str(module.__file__))} defines no function `{names[role]}`. Define it, or name the "
            f"{role} with --{role} NAME, or with -b FILE:{role}=NAME{hint}"
        )
    return found


def _made(
    names: dict[str, str], functions: list[Any], get_init: Callable[[], Any], cap: int, with_kernel: bool
) -> Definitions:
    """Make the example and the modules with no length above the cap. Raise MemoryError if that is still too large."""
    reference, kernel, example = functions
    scaled = cap != CAPS[0]

    def smaller(length: Any) -> Any:
        return smaller(-(-length // 2)) if type(length) is int and length > cap else length

    def seeded_and_limited(*rule: Any) -> Any:
        for generator in random, np.random:
            generator.seed(0)
        return frameworks.named("torch").SizeLimit(*rule) if "torch" in sys.modules else contextlib.nullcontext()

    with blaming(names, "the example cannot be made: {}"), seeded_and_limited(MOST_ELEMENTS, smaller):
        init, made = get_init(), example()
    init = trees.rebuilt(init, map(smaller, trees.leaves(init)))

    def built(function: Any, most: float) -> Any:
        with blaming(names, "the module cannot be built: {}"), seeded_and_limited(most):
            return function(*init) if isinstance(function, type) else function

    reference = built(reference, MOST_ELEMENTS)
    args, kwargs = trees.arguments(made, reference)
    whole = trees.leaves((args, kwargs))
    cut = [x[tuple(slice(smaller(n)) for n in x.shape)] if scaled and np.ndim(x) else x for x in whole]
    if sum(int(np.prod(np.shape(each))) for each in (*cut, *state(reference).values())) > MOST_ELEMENTS:
        raise MemoryError
    if not any(hasattr(each, "shape") for each in cut):
        raise Mistake(f"{place(example, names)}: the example holds no array; return the arguments, as in `return x, w`")
    args, kwargs = trees.rebuilt((args, kwargs), iter(cut))
    given = json.dumps(init if scaled or not init else None, default=repr) if isinstance(kernel, type) else ""
    if with_kernel:  # Its size has no say in the cap, which must be the same in the reference's process.
        kernel = built(kernel, math.inf)
    return Definitions(names, reference, kernel, example, args, kwargs, given, scaled)


def state(function: Any) -> dict[str, Any]:
    """Return a module's parameters and buffers, by name."""
    is_module = hasattr(function, "named_parameters")
    return dict([*function.named_parameters(), *function.named_buffers()]) if is_module else {}


def counterparts(defined: Definitions) -> tuple[str, ...]:
    """Return the kernel's name for each parameter and buffer of the reference: the same, or the next of that shape."""
    theirs, ours = state(defined.kernel), state(defined.reference)
    left, found = [name for name in theirs if name not in ours], list[str]()
    for name, value in ours.items():
        match = next((each for each in (name, *left) if each in theirs and theirs[each].shape == value.shape), "")
        if not match and value.is_floating_point():
            message = f"the kernel has no parameter or buffer like the reference's `{name}` {tuple(value.shape)}"
            raise defined.mistake(defined.kernel, f"{message}; give it one of that name or shape")
        left, found = [each for each in left if each != match], [*found, match]
    return tuple(found)
