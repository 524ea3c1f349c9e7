"""Derivatives by another route: a loop for `vmap`, one mode for the other, and finite differences as the arbiter."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch

from difffuzz.case.model import Case, Transform, View
from difffuzz.subjects.opinfo.worker.calls import filled, part

STEP = 2.0**-18  # About the cube root of float64's rounding, where a central difference errs least.
UNIT = 2.0**-53
CLEARLY = 1000  # A mode is overruled if it is so many times as far from the difference as that is in doubt.
MOST_PLACES = 32  # Elements of a derivative that are taken one by one.


class Refused(Exception):
    """torch lacks the other mode, or refuses the operands nearby."""


@contextlib.contextmanager
def _calling_torch() -> Iterator[None]:
    """Mark where an exception is torch's refusal. Anywhere else it is a fault of difffuzz."""
    try:
        yield
    except Exception as error:
        raise Refused from error


def loop(f: Any, axes: tuple[int | None, ...]) -> Any:
    """Do what `vmap` does, with a loop over contiguous copies."""

    def g(*xs: Any) -> Any:
        (length,) = {x.shape[axis] for x, axis in zip(xs, axes) if axis is not None}
        members = ([x if at is None else x.select(at, i) for x, at in zip(xs, axes)] for i in range(length))
        results = (f(*(x.clone(memory_format=torch.contiguous_format) for x in each)) for each in members)
        return tuple(map(torch.stack, zip(*results)))

    return g


def flat(arrays: Sequence[Any]) -> Any:
    """Put all the arrays' real numbers in one vector. In those terms both modes are products with one real matrix."""
    reals = (torch.view_as_real(each.resolve_conj()) if each.is_complex() else each for each in arrays)
    return torch.cat([each.reshape(-1).double() for each in reals])


def unflat(vector: Any, like: Sequence[Any]) -> list[Any]:
    parts = vector.split([each.numel() * (2 if each.is_complex() else 1) for each in like])
    return [
        (torch.complex(some[::2], some[1::2]) if each.is_complex() else some.clone()).reshape(each.shape)
        for some, each in zip(parts, like)
    ]


def difference(f: Callable[[Any], Any], at: Any, direction: Any) -> tuple[Any, Any]:
    """Return a slope, and how far it may be off. Near a kink or a jump the four one-sided slopes differ."""
    step = STEP * float(at.abs().max().clamp(2.0**-10, 1))
    nearby = [f(at + k * step * direction) for k in (-2, -1, 0, 1, 2)]
    if len({each.shape for each in nearby}) > 1:  # The result's shape depends on values.
        raise Refused
    values = torch.stack(nearby).detach()
    slopes = values.diff(dim=0) / step
    slope = (slopes[1] + slopes[2]) / 2
    return slope, slopes.amax(0) - slopes.amin(0) + 8 * UNIT * values.abs().amax(0) / step + STEP**2


class Derivative:
    """The outermost derivative of a case, as a product with the Jacobian of a function of one real vector.

    `layers` has the case's function without its last transform, and then without the one before, if that is a `jvp`.
    """

    def __init__(self, case: Case, xs: Sequence[Any], layers: Sequence[Any]) -> None:
        self._case, self._xs, self._layers = case, xs, layers
        self._over = self._numbers(case.transforms[-1].over)
        self._some = [xs[i] for i in self._over]
        self._at = flat(self._some)

    def checked(self, own: Any) -> Any:
        """Take the other mode's value where a finite difference sides with it. What both modes say is a convention."""
        if not (len(own) and len(self._at)):
            return own
        forward = self._case.nest[-1] == "jvp"
        places, slope, doubt = self._forward_differences() if forward else self._reverse_differences(own)
        off = _is_smooth(slope, doubt) & ~((own[places] - slope).abs() <= CLEARLY * doubt)
        # Where a part has no derivative, either mode may spread a NaN over the rest.
        if not off.any() or not (own.isfinite().all() or self._is_differentiable()):
            return own
        chosen = off.nonzero()[:, 0]
        places, slope, doubt = (each[chosen[_spread(len(chosen))]] for each in (places, slope, doubt))
        if forward:
            tangent = self._tangent(self._case.transforms[-1])
            theirs = torch.stack([self._pulled(_unit(own, place)) @ tangent for place in places])
        elif len(self._layers) > 1:
            theirs = self._pulled(self._cotangent)[places]
        else:
            theirs = torch.stack([self._pushed(_unit(own, place)) @ self._cotangent for place in places])
        # Under a convention it may agree here and there by chance.
        return own.index_put((places,), theirs) if ((theirs - slope).abs() <= doubt).all() else own

    @functools.cached_property
    def _direction(self) -> Any:
        rng, count = np.random.default_rng(0), len(self._at)
        return torch.from_numpy(rng.uniform(0.5, 1, count) * rng.choice([-1, 1], count))

    def _is_differentiable(self) -> bool:
        return bool(self._at.isfinite().all() and _is_smooth(*difference(self._f, self._at, self._direction)).all())

    def _numbers(self, views: Sequence[View]) -> list[int]:
        return [self._case.views.index(view) for view in views]

    def _moved(self, z: Any) -> list[Any]:
        """Return the operands at the point `z`, as copies, since an operator may write to them."""
        some = dict(zip(self._over, unflat(z, self._some)))
        return [some[i] if i in some else x.clone() for i, x in enumerate(self._xs)]

    def _results(self, z: Any) -> Any:
        xs = self._moved(z)
        with _calling_torch():
            return part(self._layers[0], xs, [])()

    def _f(self, z: Any) -> Any:
        return flat(self._results(z))

    def _filled(self, like: Sequence[Any], seeds: Sequence[View]) -> Any:
        layout = self._case.call.params["cotangent"]
        return flat([filled(x, self._xs[seed], layout) for x, seed in zip(like, self._numbers(seeds))])

    def _tangent(self, transform: Transform) -> Any:
        return self._filled([self._xs[i] for i in self._numbers(transform.over)], transform.seeds)

    @functools.cached_property
    def _cotangent(self) -> Any:
        results = self._results(self._at)
        return self._filled(results, self._case.transforms[-1].seeds * len(results))

    def _pulled(self, cotangent: Any) -> Any:
        """Pull a cotangent back in reverse mode alone. An inner `jvp` is turned round, as ⟨v, Ju⟩ = ⟨Jᵀv, u⟩."""

        def paired(z: Any) -> Any:
            if len(self._layers) == 1:
                return self._f(z) @ cotangent
            inner, xs = self._case.transforms[-2], self._moved(z)
            over = self._numbers(inner.over)
            results, pull = torch.func.vjp(part(self._layers[1], xs, over), *[xs[i] for i in over])
            return flat(pull(tuple(unflat(cotangent, results)))) @ self._tangent(inner)

        with _calling_torch():
            return torch.func.grad(paired)(self._at)

    def _pushed(self, tangent: Any) -> Any:
        with _calling_torch():
            return torch.func.jvp(self._f, (self._at,), (tangent,))[1]

    def _forward_differences(self) -> tuple[Any, Any, Any]:
        slope, doubt = difference(self._f, self._at, self._tangent(self._case.transforms[-1]))
        return torch.arange(len(slope)), slope, doubt

    def _reverse_differences(self, own: Any) -> tuple[Any, Any, Any]:
        """Look for an error along one direction. Only if there is one, halve it, and then take each element alone."""

        def along(direction: Any) -> Any:
            slope, doubt = difference(self._f, self._at, direction)
            return torch.stack([slope @ self._cotangent, doubt @ self._cotangent.abs()])

        def is_amiss(among: Any) -> bool:
            direction = torch.zeros_like(own).index_put((among,), self._direction[among])
            slope, doubt = along(direction)
            return bool(doubt.isfinite() and not (slope - own[among] @ direction[among]).abs() <= doubt)

        places = torch.arange(len(own))
        if not is_amiss(places):
            return places[:0], own[:0], own[:0]
        while len(places) > MOST_PLACES and (half := next(filter(is_amiss, places.chunk(2)), None)) is not None:
            places = half
        places = places[_spread(len(places))]
        slopes, doubts = torch.stack([along(_unit(own, place)) for place in places]).T
        return places, slopes, doubts


def _is_smooth(slope: Any, doubt: Any) -> Any:
    return CLEARLY * doubt < 1 + slope.abs()


def _unit(like: Any, place: Any) -> Any:
    return torch.zeros_like(like).index_fill(0, place, 1)


def _spread(count: int) -> Any:
    """Choose places among so many, evenly from the first to the last."""
    return torch.linspace(0, count - 1, min(count, MOST_PLACES), dtype=torch.float64).round().long()
