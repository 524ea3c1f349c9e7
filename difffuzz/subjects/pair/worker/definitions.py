"""What a user's file defines, and what to tell them if it does not."""

from __future__ import annotations

import ast
import contextlib
import functools
import importlib
import inspect
import json
import math
import os
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from difffuzz.backends.loader import DREW_FROM, GENERATORS, run_file, seed_generators
from difffuzz.errors import Mistake, described
from difffuzz.subjects.pair.record import DRAWN_EXAMPLE
from difffuzz.subjects.pair.worker import frameworks, state, trees

MOST_ELEMENTS = 2**21  # Elements of an example.
MOST_WEIGHTS = 2**27  # Of a module that difffuzz builds. One that has to be scaled down counts as part of the example.
MOST_HELD = 2**18  # Of a buffer that a call writes.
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
    shared: Mapping[str, str] = {}  # The kernel's name for each array of the reference's that both hold alike.
    held: Mapping[str, str] = {}  # Those that a call writes. They are operands, so that each call starts afresh.
    unjudged: tuple[str, ...] = ()  # Those that a call writes, and that cannot be operands.
    learned: frozenset[int] = frozenset()  # The ids of the parameters that asked for gradients.
    cast: str = ""  # These four are as in `Pair`.
    seeded: tuple[str, ...] = ()
    part: str = ""
    skeleton: str = ""
    inputs: Any = None  # The user's strategy for the arguments.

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


def read(module: ModuleType, given: Mapping[str, str], with_kernel: bool = True) -> Definitions:
    """Find the pair's three functions, and make its example, scaled down if it is too large.

    Without `with_kernel`, a kernel that is a class is not built, so none of its code runs.
    """
    first = imported(given["problem"]) if given.get("problem") else module
    is_kernelbench = given.get("problem") or (hasattr(first, "Model") and not hasattr(first, "reference"))
    usual = KERNELBENCH if is_kernelbench else {}
    names = {"file": str(module.__file__), "problem": given.get("problem", ""), "on": given.get("on", "")}
    names |= {role: given.get(role) or usual.get(role, role) for role in KERNELBENCH}
    if names["on"]:
        names["kernel"] = names["reference"]
    if os.path.isabs(names["on"]):
        names["on"] = os.path.relpath(names["on"])
    inputs = _strategy(first)
    has_only_inputs = inputs is not None and (names["example"] == "inputs" or not hasattr(first, names["example"]))
    reference, kernel = _defined(first, "reference", names), _defined(first if names["on"] else module, "kernel", names)
    example = functools.partial(_drawn_example, inputs) if has_only_inputs else _defined(first, "example", names)
    names["example"] = "inputs" if has_only_inputs else names["example"]
    for cap in CAPS:
        with contextlib.suppress(MemoryError):
            made = _made(names, [reference, kernel, example], getattr(first, "get_init_inputs", list), cap, with_kernel)
            skeleton = written_skeleton(made.args, made.kwargs) if has_only_inputs else ""
            drawn = {
                *getattr(module, DREW_FROM),
                *getattr(first, DREW_FROM),
                *(GENERATORS if made.learned and made.init else ()),
            }
            made = made._replace(inputs=inputs, skeleton=skeleton, seeded=tuple(sorted(drawn)))
            return _with_state(made) if with_kernel else made
    where = place(example, names)
    raise Mistake(f"{where}: the example cannot be scaled down to {MOST_ELEMENTS:,} elements; give a smaller one")


def _strategy(module: ModuleType) -> Any:
    """Return a file's `inputs` if that is a Hypothesis strategy. Many files have a list of that name."""
    inputs, strategies = getattr(module, "inputs", None), sys.modules.get("hypothesis.strategies")
    if strategies and inspect.isfunction(inputs):  # As `composite` leaves it.
        with blaming({"file": str(module.__file__)}, "`inputs()` must give a strategy: {}"):
            inputs = inputs()
    return inputs if strategies and isinstance(inputs, strategies.SearchStrategy) else None


def _drawn_example(inputs: Any) -> Any:
    return importlib.import_module("difffuzz.subjects.pair.worker.drawing").draw(inputs, *DRAWN_EXAMPLE)


def written_skeleton(args: list[Any], kwargs: dict[str, Any]) -> str:
    """Write the skeleton of some arguments, if it is plain data. Otherwise return ""."""
    skeleton = trees.skeleton((args, kwargs))
    with contextlib.suppress(ValueError, SyntaxError):
        if ast.literal_eval(text := repr(skeleton)) == skeleton:
            return text
    return ""


def _with_state(defined: Definitions) -> Definitions:
    """Find what the two sides share, before any call has changed it."""
    reference, kernel = defined.reference, defined.kernel
    shared, written = state.alike(reference, kernel), []
    own = state.state(reference)
    if own and state.is_module(kernel):
        written = state.written_buffers(reference, *frameworks.modules().snapshot((defined.args, defined.kwargs)))
    paired = (name for name in written if name in shared and not defined.names["on"])
    held = {name: shared[name] for name in paired if own[name].numel() <= MOST_HELD}
    unjudged = tuple(name for name in written if name not in held)
    return defined._replace(shared=shared, held=held, unjudged=unjudged, cast=state.lower_dtype(reference, kernel))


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
        seed_generators()
        return frameworks.named("torch").SizeLimit(*rule) if "torch" in sys.modules else contextlib.nullcontext()

    with blaming(names, "the example cannot be made: {}"), seeded_and_limited(MOST_ELEMENTS, smaller):
        init, made = get_init(), example()
    init = trees.rebuilt(init, map(smaller, trees.leaves(init)))

    def built(function: Any, most: float) -> Any:
        with blaming(names, "the module cannot be built: {}"), seeded_and_limited(most):
            return function(*init) if isinstance(function, type) else function

    most_weights = MOST_ELEMENTS if scaled else MOST_WEIGHTS
    is_built_here, is_one = isinstance(reference, type), kernel is reference
    reference = built(reference, most_weights)
    weights = sum(each.numel() for each in state.state(reference).values()) if is_built_here else 0
    args, kwargs = trees.arguments(made, reference)
    whole = trees.leaves((args, kwargs))
    cut = [x[tuple(slice(smaller(n)) for n in x.shape)] if scaled and np.ndim(x) else x for x in whole]
    if sum(int(np.prod(np.shape(each))) for each in cut) + scaled * weights > MOST_ELEMENTS or weights > most_weights:
        raise MemoryError
    if not any(hasattr(each, "shape") for each in cut):
        raise Mistake(f"{place(example, names)}: the example holds no array; return the arguments, as in `return x, w`")
    args, kwargs = trees.rebuilt((args, kwargs), iter(cut))
    given = json.dumps(init if scaled or not init else None, default=repr) if isinstance(kernel, type) else ""
    if is_one:
        kernel = reference
    elif with_kernel:  # Its size has no say in the cap, which must be the same in the reference's process.
        kernel = built(kernel, math.inf)
    learned = state.freeze(reference, kernel if with_kernel else None)
    return Definitions(names, reference, kernel, example, args, kwargs, given, scaled, learned=learned)
