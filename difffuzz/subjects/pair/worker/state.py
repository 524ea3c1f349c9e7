"""The parameters and buffers of a pair's modules. Each side keeps its own, and only what both hold alike is shared."""

from __future__ import annotations

import contextlib
import itertools
from collections import Counter
from collections.abc import Collection
from typing import Any

from difffuzz.case.dtypes import HALVES
from difffuzz.subjects.pair.domain import State
from difffuzz.subjects.pair.worker import frameworks

MOST_PERTURBED = 2**16  # Elements. A larger array is trained or random as it is, and dear to vary.

Reads = tuple[Collection[int], Collection[int]]  # The ids of the tensors that the reference reads, and the kernel.


def is_module(function: Any) -> bool:
    return hasattr(function, "named_buffers") and not isinstance(function, type)


def state(function: Any) -> dict[str, Any]:
    """Return a module's parameters and buffers, by name."""
    return dict([*function.named_parameters(), *function.named_buffers()]) if is_module(function) else {}


def freeze(*functions: Any) -> frozenset[int]:
    """Keep calls from building a graph for the parameters, and return the ids of those that asked for one."""
    learned = [
        each for function in functions for each in state(function).values() if each.requires_grad and each.is_leaf
    ]
    return frozenset(id(each.requires_grad_(False)) for each in learned)


def alike(reference: Any, kernel: Any) -> dict[str, str]:
    """Return the kernel's name for each array that both hold: the same name, or else the only one with those values."""
    ours, theirs = state(reference), state(kernel)
    named = {name: name for name in ours if name in theirs and _is_same(ours[name], theirs[name])}
    renamed = itertools.product((x for x in ours if x not in theirs), (x for x in theirs if x not in ours))
    equal = [(a, b) for a, b in renamed if _is_same(ours[a], theirs[b])]
    of_ours, of_theirs = Counter(a for a, _ in equal), Counter(b for _, b in equal)
    return named | {a: b for a, b in equal if of_ours[a] == of_theirs[b] == 1 or ours[a] is theirs[b]}


def _is_same(one: Any, other: Any) -> bool:
    with contextlib.suppress(RuntimeError):  # Some kinds of tensor cannot be compared.
        return one is other or (
            type(one) is type(other) and one.dtype == other.dtype and bool(one.equal(other.to(one.device)))
        )
    return False


def written_buffers(reference: Any, args: list[Any], kwargs: Any) -> list[str]:
    """Name the buffers that a call changes, such as running statistics. The call may change `args`."""
    own = dict(reference.named_buffers())
    copies = {name: value.clone() for name, value in own.items()}
    with contextlib.suppress(Exception):  # That the reference refuses its example is reported later.
        if copies:
            frameworks.named("torch").call(reference, copies, args, kwargs)
    return [name for name, value in copies.items() if not _is_same(value, own[name])]


def shared_state(
    reference: Any, kernel: Any, shared: dict[str, str], read: Reads | None, learned: Collection[int]
) -> State:
    """Say what may be varied and trained. `read` is None if it could not be seen."""
    ours, theirs = state(reference), state(kernel)
    has_its_own = any(name not in shared.values() for name, x in theirs.items() if read and id(x) in read[1])
    our_uses, their_uses = _names_of_each(reference), _names_of_each(kernel)

    def is_used(name: str) -> bool:
        """What one side never reads is a constant. But a parameter of all ones or zeros would hide being forgotten."""
        if read is None or (id(ours[name]) in read[0] and id(theirs[shared[name]]) in read[1]):
            return True
        return id(ours[name]) in read[0] and _is_parameter(ours[name]) and not has_its_own and _levels(ours[name]) == 1

    # A weight that one side ties to another, and the other side copies, would change in different places.
    tied_alike = ((a, b) for a, b in shared.items() if our_uses[id(ours[a])] == their_uses[id(theirs[b])])
    used = [(name, own) for name, own in tied_alike if ours[name].is_floating_point() and is_used(name)]
    return State(
        variable=tuple(each for each in used if read is not None and _may_vary(ours[each[0]])),
        trainable=tuple((a, b) for a, b in used if id(ours[a]) in learned and id(theirs[b]) in learned),
        differing=differing(reference, kernel),
    )


def _names_of_each(module: Any) -> Counter[int]:
    """Count the names under which a module holds each parameter, by its id."""
    return (
        Counter(id(x) for _, x in module.named_parameters(remove_duplicate=False)) if is_module(module) else Counter()
    )


def differing(reference: Any, kernel: Any) -> tuple[str, ...]:
    """Name the arrays whose values differ by more than a cast, if the two modules have the same names for all."""
    ours, theirs = state(reference), state(kernel)
    names = ours if ours.keys() == theirs.keys() else ()
    return tuple(x for x in names if not _is_same(ours[x].detach().to(theirs[x].dtype), theirs[x].detach()))


def lower_dtype(reference: Any, kernel: Any) -> str:
    """Return the half dtype that all of the kernel's parameters have, if the reference's have another."""
    ours, theirs = (
        {str(value.dtype).rpartition(".")[2] for value in state(each).values() if _is_parameter(value)}
        for each in (reference, kernel)
    )
    return min(theirs) if len(theirs) == 1 and theirs <= set(HALVES) - ours and ours else ""


def _is_parameter(value: Any) -> bool:
    return type(value).__name__ == "Parameter"


def _levels(value: Any) -> int:
    return len(value.flatten()[:MOST_PERTURBED].unique())


def _may_vary(value: Any) -> bool:
    """A buffer of two values is a mask, which is part of the algorithm."""
    is_small = 0 < value.numel() <= MOST_PERTURBED
    return is_small and bool(value.isfinite().all()) and (_is_parameter(value) or _levels(value) != 2)
