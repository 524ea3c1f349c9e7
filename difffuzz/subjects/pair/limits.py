"""How users narrow a pair's domain. Flags, settings and Python keywords all have these names and this text."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from difffuzz.backends.spec import Limits
from difffuzz.case.dtypes import FLOATS, FORMATS, named
from difffuzz.errors import InputError, choose
from difffuzz.subjects.pair.domain import VALUE, Argument, Axis, Domain, Span
from difffuzz.subjects.pair.record import OVERWRITABLE, PRECISIONS


def narrowed(domain: Domain, limits: Limits) -> Domain:
    """Apply the user's limits to a domain. Raise InputError for one that cannot be read or met."""
    if domain.drawn and any((limits.size, limits.multiple_of, limits.range, limits.fixed, limits.dtype)):
        raise InputError(f"{domain.pair.file} has `inputs`, so narrow the lengths, values and dtypes in that strategy")
    args = _limited_args(domain.args, limits)
    dtypes = tuple(choose(named(each), FLOATS, "float dtype") for each in limits.dtype)
    for dtype in set(dtypes or (each.dtype for each in args)) & domain.broken.keys():
        raise InputError(f"{domain.pair.file} cannot be tested in {dtype}: {domain.broken[dtype]}")
    others = {name for name in map(str.lower, map(str.strip, limits.overwrite)) if name in OVERWRITABLE}
    named_here = [each for each in limits.overwrite if each.strip().lower() not in others]
    overwritten = {args[i].name for each in named_here for i in _named(each, args)}
    precision = limits.precision or ("bfloat16" if domain.pair.on.endswith(":autocast") else "")
    params = {
        "overwrite": tuple(sorted(overwritten | others)),
        "precision": precision and choose(_precision(precision), PRECISIONS, "precision"),
        "deterministic": limits.deterministic,
    }
    domain = replace(domain, args=args, params={**domain.params, **params}, dtypes=dtypes)
    domain = replace(domain, axes=_axes(domain, limits), packed=limits.packed, specials=limits.specials)
    if domain.scaled and is_limited_to_its_scale(domain, limits):
        return replace(domain, scaled=domain.scaled._replace(may_fit=False))
    return domain


def is_limited_to_its_scale(domain: Domain, limits: Limits) -> bool:
    """Say whether the user has asked for no length above those of a scaled-down example, and so not for their own."""
    asked = [high for _, (_, high) in _spans(limits.size, "x.1=64..4096", whole=True)]
    free = [axis.most for axis in domain.axes if axis.places and axis.varies]
    return bool(asked) and max(*asked, *free, 0) <= domain.longest


def _precision(typed: str) -> str:
    return typed if typed.strip().lower() in PRECISIONS else named(typed)


def _limited_args(given: Sequence[Argument], limits: Limits) -> tuple[Argument, ...]:
    args = list(given)
    for name, span in _spans(limits.range, "x=-1..1"):
        floats = [i for i, arg in enumerate(args) if arg.dtype in FORMATS and not arg.scalar]
        for i in _named(name, args) if name else floats:
            args[i] = args[i]._replace(span=span)
    for i in (i for name in limits.fixed for i in _named(name, args)):
        args[i] = args[i]._replace(fixed=True)
    for i in (i for name in limits.gradient for i in _named(name, args)):
        if args[i].dtype not in FLOATS or args[i].scalar:
            raise InputError(f"{args[i].name} is no array of floats, so it has no gradient")
        args[i] = args[i]._replace(gradient=True)
    return tuple(args)


def _axes(domain: Domain, limits: Limits) -> tuple[Axis, ...]:
    pinned = {each for arg in domain.args if arg.fixed for each in (*arg.indexes, arg.ends)}
    axes = [
        axis.fixed() if n in pinned or any(domain.args[arg].fixed for arg, _, _ in axis.places) else axis
        for n, axis in enumerate(domain.axes)
    ]
    for name, (step, _) in _spans(limits.multiple_of, "x.1=64", whole=True):
        for n, times in _axes_named(name, domain, axes):
            axes[n] = axes[n]._replace(step=math.lcm(axes[n].step, int(step) // math.gcd(int(step), times)))
    for name, (low, high) in _spans(limits.size, "x.1=64..4096", whole=True):
        for n, times in _axes_named(name, domain, axes):
            least, most = max(axes[n].least, math.ceil(low / times)), min(axes[n].most, int(high) // times)
            axes[n] = axes[n]._replace(least=least, most=most)
    for n, axis in enumerate(axes):
        axes[n] = axis._replace(least=-(-axis.least // axis.step) * axis.step, most=axis.most // axis.step * axis.step)
        if axes[n].least > axes[n].most:
            raise InputError(f"the reference accepts no length of {domain.name(axis)} within these limits")
    return tuple(axes)


def _axes_named(name: str, domain: Domain, axes: Sequence[Axis]) -> list[tuple[int, int]]:
    """Return the axes that a name stands for, each with how many times its length the named one is."""
    if not name:
        return [(n, 1) for n, axis in enumerate(axes) if axis.varies]
    parts = re.fullmatch(r"(.+?)\.(?:shape\[)?(-?\d{1,2})\]?", name)
    if not parts:
        raise InputError(f"{name!r} names no axis; write it like x.1 for x.shape[1]")
    arg, number = _named(parts[1], domain.args)[0], int(parts[2])
    if number < 0:
        number += domain.args[arg].example.ndim
    found = [(n, t) for n, axis in enumerate(axes) for i, k, t in axis.places if (i, k) == (arg, number) and k > VALUE]
    if not found:
        raise InputError(f"{name!r} names no axis that is longer than 1 in the example")
    return found


def _named(typed: str, args: Sequence[Argument]) -> list[int]:
    """Return the numbers of the arguments with this name, and of all that is nested in them."""
    names = [arg.name if typed.strip() in (each.name for each in args) else arg.name.lower() for arg in args]
    wanted = typed.strip() if typed.strip() in names else typed.strip().lower()
    found = [i for i, name in enumerate(names) if name == wanted or name.startswith((f"{wanted}.", f"{wanted}["))]
    if not found:
        raise InputError(f"unknown argument {typed[:100]!r}; there are {', '.join(each.name for each in args[:20])}")
    return found


def _spans(texts: Sequence[str], example: str, whole: bool = False) -> Iterator[tuple[str, Span]]:
    """Parse limits such as `x=-1..1` into a name, which may be empty, and two ends."""
    for text in texts:
        name, _, numbers = text.rpartition("=")
        try:
            low, high = float(numbers.partition("..")[0]), float(numbers.rpartition("..")[2])
        except ValueError:
            low = high = math.nan
        if not low <= high or (whole and not (low >= 1 and low % 1 == high % 1 == 0)):
            raise InputError(f"cannot read {text[:60]!r}; write it like {example}")
        yield name.strip(), (low, high)
