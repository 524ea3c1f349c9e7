"""Arguments and results, nested in tuples, lists and dicts. Scripts print these functions."""

from __future__ import annotations

import dataclasses
import enum
import inspect
import itertools
from collections.abc import Iterator, Mapping
from typing import Any


def is_leaf(value: Any) -> bool:
    return isinstance(value, (int, float)) or (hasattr(value, "shape") and hasattr(value, "dtype"))


def leaves(tree: Any) -> list[Any]:
    """Return the arrays and numbers in a tree, with a dict's in the order of its keys."""
    if isinstance(tree, dict):
        return leaves([tree[key] for key in sorted(tree, key=str)])
    if isinstance(tree, (tuple, list)):
        return [leaf for branch in tree for leaf in leaves(branch)]
    return [tree] if is_leaf(tree) else []


def result_leaves(result: Any, within: tuple[int, ...] = ()) -> list[Any]:
    """Return a result's leaves, and those in its objects' public fields. `within` has the ids of those around it."""
    if is_leaf(result):
        return [result]
    return [leaf for branch in result_branches(result, within) for leaf in result_leaves(branch, (*within, id(result)))]


def result_branches(result: Any, within: tuple[int, ...]) -> list[Any]:
    """Return the items or the public fields of a part of a result."""
    if id(result) in within or callable(result) or inspect.ismodule(result) or isinstance(result, enum.Enum):
        return []
    if isinstance(result, Mapping):
        return [result[key] for key in sorted(result, key=str)]
    if isinstance(result, (tuple, list)):
        return list(result)
    return [getattr(result, name, None) for name in field_names(result) if not name.startswith("_")]


def result_keys(result: Any, within: tuple[int, ...] = ()) -> tuple[tuple[str, ...], ...]:
    """Return for each dict in a result those of its keys that hold arrays or numbers."""
    if is_leaf(result) or not result_leaves(result, within):
        return ()
    inside = (*within, id(result))
    deeper = tuple(keys for branch in result_branches(result, within) for keys in result_keys(branch, inside))
    if not isinstance(result, Mapping):
        return deeper
    return tuple(sorted(str(key) for key in result if result_leaves(result[key], inside))), *deeper


def with_keys(result: Any, wanted: tuple[tuple[str, ...], ...]) -> Any:
    """Return a result, or raise if its dicts have other keys. A tuple or an object may stand for a dict."""
    found = result_keys(result)
    if len(found) == len(wanted):
        for own, keys in zip(found, wanted):
            if own != keys:
                raise ValueError(f"the kernel's result has the keys {list(own)}, and the reference's {list(keys)}")
    return result


def field_names(value: Any) -> list[str]:
    """Return a dataclass's fields in their order, as a tuple would have them, and any other object's by name."""
    if dataclasses.is_dataclass(value):
        return [each.name for each in dataclasses.fields(value)]
    slots = [name for each in type(value).__mro__ for name in getattr(each, "__slots__", ())]
    return sorted({*getattr(value, "__dict__", ()), *slots})


def rebuilt(tree: Any, new: Iterator[Any]) -> Any:
    """Copy a tree, with the next of `new` in place of each array and number."""
    if isinstance(tree, dict):
        made = {key: rebuilt(tree[key], new) for key in sorted(tree, key=str)}
        return {key: made[key] for key in tree}
    if isinstance(tree, (tuple, list)):
        return getattr(tree, "_make", type(tree))([rebuilt(branch, new) for branch in tree])
    return next(new) if is_leaf(tree) else tree


def skeleton(tree: Any) -> Any:
    """Copy a tree, with 0 in place of each array and number."""
    return rebuilt(tree, itertools.repeat(0))


def arguments(example: Any, reference: Any) -> tuple[list[Any], dict[str, Any]]:
    """Split an example into arguments and keywords. A dict at its end holds keywords, if the reference takes them."""
    args = list(example) if type(example) in (tuple, list) else [example]
    if not args or not isinstance(args[-1], dict):
        return args, {}
    try:
        inspect.signature(getattr(reference, "forward", reference)).bind(*args[:-1], **args[-1])
    except TypeError:
        return args, {}
    except ValueError:  # A native function has no signature, and takes no dict.
        pass
    return args[:-1], args[-1]


def names(tree: Any, name: str) -> list[str]:
    if isinstance(tree, dict):
        return [each for key in sorted(tree, key=str) for each in names(tree[key], f"{name}.{key}")]
    if isinstance(tree, (tuple, list)):
        return [each for i, branch in enumerate(tree) for each in names(branch, f"{name}[{i}]")]
    return [name] if is_leaf(tree) else []
