"""Derivatives by another route: a loop for `vmap`, one mode for the other, and finite differences as the arbiter."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch

from difffuzz.backends.adapters.opinfo.calls import filled, part
from difffuzz.case.dtypes import Array

STEP = 2.0**-18  # About the cube root of float64's rounding, where a central difference errs least.
UNIT = 2.0**-53
CLEARLY = 1000  # A mode is overruled if it is so many times as far from the difference as that is in doubt.
MOST_PLACES = 48  # Elements of a gradient that are taken one by one.


def loop(f: Any, axes: tuple[int | None, ...]) -> Any:
    def g(*xs: Any) -> Any:
        (length,) = {x.shape[axis] for x, axis in zip(xs, axes) if axis is not None}
        members = (
            [
                (x if at is None else x.select(at, i)).clone(memory_format=torch.contiguous_format)
                for x, at in zip(xs, axes)
            ]
            for i in range(length)
        )
        return tuple(map(torch.stack, zip(*(f(*each) for each in members))))

    return g


def jvp_in_reverse(f: Any, over: list[int], seeds: list[int], layout: str = "packed") -> Any:
    """A pullback is linear in its cotangent, so its own pullback is the forward derivative."""

    def g(*xs: Any) -> Any:
        results, pull = torch.func.vjp(part(f, xs, over), *[xs[i] for i in over])
        push = torch.func.vjp(pull, tuple(map(torch.ones_like, results)))[1]
        return push(tuple(filled(xs[i], xs[seed], layout) for i, seed in zip(over, seeds)))[0]

    return g


def flat(arrays: Sequence[Any]) -> Any:
    """All their real numbers in one vector. In those terms both modes are products with one real matrix."""
    reals = (torch.view_as_real(each.resolve_conj()) if each.is_complex() else each for each in arrays)
    return torch.cat([each.reshape(-1).double() for each in reals])


def unflat(vector: Any, like: Sequence[Any]) -> list[Any]:
    parts = vector.split([each.numel() * (1 + each.is_complex()) for each in like])
    return [
        (torch.complex(some[::2], some[1::2]) if each.is_complex() else some.clone()).reshape(each.shape)
        for some, each in zip(parts, like)
    ]


def difference(f: Callable[[Any], Any], at: Any, direction: Any) -> tuple[Any, Any]:
    """The slope, and how far it may be off. Near a kink or a jump the four one-sided slopes differ, which says so."""
    step = STEP * float(at.abs().max().clamp(2.0**-10, 1))
    values = torch.stack([f(at + k * step * direction) for k in (-2, -1, 0, 1, 2)]).detach()
    slopes = values.diff(dim=0) / step
    slope = (slopes[1] + slopes[2]) / 2
    return slope, slopes.amax(0) - slopes.amin(0) + 8 * UNIT * values.abs().amax(0) / step + STEP**2


def overruled(own: Any, slope: Any, doubt: Any, other: Callable[[], Any]) -> Any:
    """The other mode's value where the difference sides with it. Where the two modes agree, that is a convention."""
    off = slope.isfinite() & doubt.isfinite() & ~((own - slope).abs() <= CLEARLY * doubt)
    if not off.any():
        return own
    theirs = other()
    # Where a part has no derivative, either mode may spread a NaN over the rest.
    return torch.where(off & ((theirs - slope).abs() <= doubt) & theirs.isfinite().all(), theirs, own)


def forward_settled(f: Any, some: Sequence[Any], tangents: Sequence[Any], own: Any, other: Callable[[], Any]) -> Any:
    return overruled(own, *difference(lambda z: flat(f(*unflat(z, some))), flat(some), flat(tangents)), other)


def reverse_settled(f: Any, some: Sequence[Any], cotangent: Any, own: Any, other: Callable[[], Any] | None) -> Any:
    """One direction shows whether anything is amiss. Only then is each element taken on its own."""
    at = flat(some)

    def weighted(z: Any) -> Any:
        return flat(f(*unflat(z, some))) * cotangent

    direction = torch.from_numpy(np.random.default_rng(0).uniform(0.5, 1, len(at)) * _signs(len(at)))
    slope, doubt = difference(weighted, at, direction)
    if (slope.sum() - own @ direction).abs() <= doubt.sum() < STEP**0.5 * (1 + own.abs().sum()):
        return own
    places = np.unique(np.linspace(0, len(at) - 1, MOST_PLACES).round().astype(int)).tolist()
    units = [torch.zeros_like(at).index_fill(0, torch.tensor(place), 1) for place in places]
    slopes, doubts = (torch.stack(each).sum(1) for each in zip(*(difference(weighted, at, unit) for unit in units)))

    def theirs() -> Any:
        if other:
            return other()[places]
        return torch.stack([torch.func.jvp(weighted, (at,), (unit,))[1].sum() for unit in units])

    return own.index_put((torch.tensor(places),), overruled(own[places], slopes, doubts, theirs))


def _signs(count: int) -> Array:
    return np.random.default_rng(1).choice([-1, 1], count)
