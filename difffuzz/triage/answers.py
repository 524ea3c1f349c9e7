"""Says in a few words what a backend gave, and on what machine."""

import functools
import math
import platform

import numpy as np

from difffuzz.backends.client import Backend
from difffuzz.case.model import Outcome
from difffuzz.case.text import as_number, number
from difffuzz.findings.entry import Answer
from difffuzz.oracle.discrepancy import WRONG_VALUE, Discrepancy
from difffuzz.oracle.elements import GROWTH, symptoms


def wrong_answer(backend: Backend, gave: str) -> Answer:
    """Record that a backend gave a wrong result. Use its name, not its label, which may hold a path."""
    return Answer(backend.name, backend.traits.version, gave, "wrong")


def shown(outcome: Outcome, failure: Discrepancy) -> str:
    """Describe what an outcome holds at the element where a failure was seen, perhaps on another backend."""
    if failure.side_effect:
        return failure.got if failure.side_effect in (each.name for each in outcome.side_effects) else "does not"
    if failure.kind == "memory":
        return f"wrote {outcome.side_effects[0].after}" if outcome.side_effects else "left it alone"
    is_a_value = failure.kind in WRONG_VALUE
    dtype, values = outcome.outputs[min(failure.output, len(outcome.outputs) - 1)]
    index = failure.index if is_a_value else (0,) * (values.ndim - 1)
    has_the_element = len(index) == values.ndim - 1 and all(np.less(index, values.shape[1:]))
    if failure.kind in ("dtype", "shape") or not has_the_element:
        return f"{dtype}, shape {values.shape[1:]}"
    text = number(values[(0, *index)], dtype)
    return text if failure.dtype in ("", dtype) else f"{text} ({dtype})"


def has_moved(old: Discrepancy, new: str) -> bool:
    """Say whether the wrong value `new` differs so much from the one in `old` that it is a different error."""
    was, now, want = map(as_number, (old.got, new, old.want))
    if old.kind == "precision":
        return abs(now - was) > GROWTH * abs(was - want)
    return abs(now - was) > abs(was - want) / 2 or bool(symptoms(was, want) != symptoms(now, want))


def is_as_wrong(failure: Discrepancy, other: str) -> bool:
    """Say whether another backend's value at a failure's element accounts for it: it is the same, or nearly."""
    got, theirs, want = map(as_number, (failure.got, other, failure.want))
    reach = (GROWTH if failure.kind == "precision" else 0.5) * abs(theirs - want)
    return other == failure.got or (math.isfinite(reach) and abs(got - theirs) <= reach)


def machine(backend: Backend) -> dict[str, str]:
    """Describe the machine and the device that the backend runs on."""
    return {"system": platform.system(), "processor": _processor(), "device": backend.traits.device}


@functools.cache
def _processor() -> str:
    vector_units = np.show_config(mode="dicts").get("SIMD Extensions", {}).get("found", [])
    return " ".join([platform.machine(), *vector_units[-1:]])
