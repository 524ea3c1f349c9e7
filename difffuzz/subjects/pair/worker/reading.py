"""Reads a pair from the user's file: finds its functions, makes its example and its modules, and places them."""

from __future__ import annotations

import ast
import contextlib
import functools
import inspect
import os
import sys
from collections.abc import Mapping
from types import ModuleType
from typing import Any

from difffuzz.backends.loader import DREW_FROM, GENERATORS
from difffuzz.errors import Mistake
from difffuzz.subjects.pair.record import DRAWN_EXAMPLE
from difffuzz.subjects.pair.worker import frameworks, state, trees
from difffuzz.subjects.pair.worker.definitions import KERNELBENCH, Definitions, blaming, imported
from difffuzz.subjects.pair.worker.making import Maker

MOST_HELD = 2**18  # Elements of a buffer that a call writes.
_imported = functools.cache(imported)


def read(
    module: ModuleType, given: Mapping[str, str], with_kernel: bool = True, full_size: bool = False, init: str = ""
) -> Definitions:
    """Find the pair's three functions, and make its example: at `full_size`, or scaled down if it is too large.

    Without `with_kernel`, a kernel that is a class is not built, so none of its code runs. `init` is a saved case's.
    """
    first = _imported(given["problem"]) if given.get("problem") else module
    names = _names(module, first, given)
    inputs = _strategy(first)
    has_only_inputs = inputs is not None and (names["example"] == "inputs" or not hasattr(first, names["example"]))
    reference, kernel = _defined(first, "reference", names), _defined(first if names["on"] else module, "kernel", names)
    example = functools.partial(_drawn_example, inputs) if has_only_inputs else _defined(first, "example", names)
    names["example"] = "inputs" if has_only_inputs else names["example"]
    maker = Maker(names, reference, kernel, example, getattr(first, "get_init_inputs", list), with_kernel)
    made = maker.at_full_size() if full_size else maker.to_search_with()
    made = maker.with_init(made, init) if init.startswith("[") and not full_size else made
    is_random = (made.learned and made.init) or made.scaled or full_size or names["example"] == KERNELBENCH["example"]
    drawn = {
        *getattr(module, DREW_FROM),
        *getattr(first, DREW_FROM),
        *(filter(sys.modules.get, GENERATORS) if is_random else ()),
    }
    skeleton = written_skeleton(made.args, made.kwargs) if has_only_inputs else ""
    made = _placed(made._replace(inputs=inputs, skeleton=skeleton, seeded=tuple(sorted(drawn))), with_kernel)
    return _with_state(made) if with_kernel else made


def _names(module: ModuleType, first: ModuleType, given: Mapping[str, str]) -> dict[str, str]:
    is_kernelbench = given.get("problem") or (hasattr(first, "Model") and not hasattr(first, "reference"))
    usual = KERNELBENCH if is_kernelbench else {}
    names = {"file": str(module.__file__), **{role: given.get(role, "") for role in ("problem", "on", "device")}}
    names |= {role: given.get(role) or usual.get(role, role) for role in KERNELBENCH}
    if names["on"]:
        names["kernel"] = names["reference"]
    if os.path.isabs(names["on"]):
        names["on"] = os.path.relpath(names["on"])
    return names


def _placed(defined: Definitions, with_kernel: bool) -> Definitions:
    """Move both sides to the device that the user has named, or the kernel to its target's."""
    names, device = defined.names, defined.names["device"]
    is_in_torch = any(frameworks.framework_of(each) == "torch" for each in defined.given)
    if names["on"] and not is_in_torch:
        raise defined.mistake(defined.example, f"only torch's tensors can run on {names['on']}")
    target = frameworks.helper("targets").target(names["on"]) if names["on"] and with_kernel else None
    if target and target.device != "cpu":
        kernel = frameworks.helper("devices").copy_on(defined.kernel, target.device)
        ours, theirs = state.state(defined.reference), state.state(kernel)
        learned = defined.learned | {id(theirs[name]) for name, x in ours.items() if id(x) in defined.learned}
        return defined._replace(kernel=kernel, target=target, learned=learned, moved=True)
    is_kernelbench = names["example"] == KERNELBENCH["example"] and is_in_torch
    if is_kernelbench and not device and sys.modules["torch"].cuda.is_available():
        device = "cuda"  # As its harness does.
    if device and not is_in_torch and "jax" not in sys.modules:
        raise defined.mistake(defined.example, f"only the arrays of torch and JAX can be moved to {device}")
    with blaming(names, f"nothing can be moved to {device}: {{}}"):
        if device and "jax" in sys.modules:
            frameworks.named("jax").use(device)
        if not (device and is_in_torch):
            return defined._replace(target=target)
        for each in filter(state.is_module, (defined.reference, defined.kernel)):
            each.to(device)
        args, kwargs = frameworks.helper("devices").moved((defined.args, defined.kwargs), device)
    return defined._replace(args=args, kwargs=kwargs, target=target, moved=True)


def _strategy(module: ModuleType) -> Any:
    """Return a file's `inputs` if that is a Hypothesis strategy. Many files have a list of that name."""
    inputs, strategies = getattr(module, "inputs", None), sys.modules.get("hypothesis.strategies")
    if strategies and inspect.isfunction(inputs):  # As `composite` leaves it.
        with blaming({"file": str(module.__file__)}, "`inputs()` must give a strategy: {}"):
            inputs = inputs()
    return inputs if strategies and isinstance(inputs, strategies.SearchStrategy) else None


def _drawn_example(inputs: Any) -> Any:
    return frameworks.helper("drawing").draw(inputs, *DRAWN_EXAMPLE)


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
