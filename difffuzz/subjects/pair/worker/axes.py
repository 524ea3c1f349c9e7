"""Asks a pair's reference which lengths it accepts, and which axes must go together."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import Any

from difffuzz.subjects.pair.domain import VALUE, Axis, Domain
from difffuzz.subjects.pair.kinds import KINDS
from difffuzz.subjects.pair.worker.runner import PairRunner
from difffuzz.subjects.pair.worker.spoiling import takes

STEPS = (1, 2, 4, 8, 3, 16, 6, 12, 32, 64, 128)
SMALL = 2**14  # Elements, for a first call of the kernel.
MOST_GROUPS = 32  # That are tried when the equal axes of an array are taken apart.

Place = tuple[int, int, int]  # See `Axis.places`.


def _accepts(runner: PairRunner, domain: Domain, lengths: Sequence[int]) -> bool:
    return takes(runner, domain, tuple(domain.shapes(lengths)), lambda: domain.resized(domain.example, lengths))


def free_axes(runner: PairRunner, domain: Domain, tied: bool) -> tuple[Axis, ...]:
    """Find each axis's lengths, and then join or split those that cannot vary as they are.

    The longest is tried first, and each is then left short so that the next is cheap to try.
    """
    axes, lengths = list(domain.axes), [axis.length for axis in domain.axes]
    for n in sorted((n for n, axis in enumerate(axes) if axis.varies), key=lambda n: -lengths[n]):
        axes[n] = _allowed_lengths(runner, domain, lengths, n)
        if (short := axes[n].nearest(9)) < lengths[n] and _accepts(runner, domain, _with(lengths, n, short)):
            lengths[n] = short
    stuck = [n for n, axis in enumerate(axes) if domain.axes[n].varies and not axis.varies]
    for n, other in itertools.permutations(stuck, 2):
        times, rest = divmod(axes[other].length, axes[n].length)
        if not rest and not axes[other].varies and axes[n].places and axes[other].places:
            places = (*axes[n].places, *((arg, number, k * times) for arg, number, k in axes[other].places))
            joined = [*axes]
            joined[n], joined[other] = Axis(places, axes[n].length), axes[other]._replace(places=())
            if (free := _allowed_lengths(runner, replace(domain, axes=tuple(joined)), lengths, n)).varies:
                axes = [*joined[:n], free, *joined[n + 1 :]]
    for n in (n for n in stuck if not axes[n].varies and len(axes[n].places) > 1):
        if parts := _split(runner, replace(domain, axes=tuple(axes)), lengths, n):
            axes[n], axes[len(axes) :], lengths = parts[0], parts[1:], [*lengths, axes[n].length]
    for n in () if tied else range(len(axes)):
        while parts := _untied(runner, replace(domain, axes=tuple(axes)), lengths, n):
            axes[n], axes[len(axes) :], lengths = parts[0], parts[1:], [*lengths, lengths[n]]
    return tuple(axes)


def _untied(runner: PairRunner, domain: Domain, lengths: Sequence[int], n: int) -> list[Axis]:
    """Split an axis that one array has twice, if the reference takes the two apart."""
    axis = domain.axes[n]
    for group in itertools.islice(_groups(domain, n), MOST_GROUPS) if axis.varies else ():
        parts = [
            axis._replace(places=tuple(p for p in axis.places if (p in group) == is_in)) for is_in in (False, True)
        ]
        apart = replace(domain, axes=(*domain.axes[:n], parts[0], *domain.axes[n + 1 :], parts[1]))
        other = axis.nearest(lengths[n] + axis.step) if lengths[n] < axis.most else lengths[n] - axis.step
        both_ways = [*lengths, other], [*_with(lengths, n, other), lengths[n]]
        if all(_accepts(runner, apart, each) for each in both_ways):
            return parts
    return []


def _groups(domain: Domain, n: int) -> Iterator[Collection[Place]]:
    """Yield the places of an axis that might go their own way. Those of the most arrays stay together first."""
    by_array: dict[int, list[Place]] = {}
    for place in domain.axes[n].places:
        by_array.setdefault(place[0], []).append(place)
    # Nothing tells which of the parts an index points into, and a triangular matrix must stay square.
    is_indexed = any(n in (*arg.indexes, arg.ends) for arg in domain.args)
    is_square = any(KINDS[kind].square for i in by_array for kind in domain.args[i].kinds)
    first = next((places for places in by_array.values() if len(places) > 1), None)
    if not first or is_indexed or is_square:
        return
    others = [places for places in by_array.values() if places is not first]
    for count in range(len(others), -1, -1):
        for chosen in itertools.combinations(others, count):
            yield from itertools.product(*(places[::-1] for places in (first, *chosen)))


def _split(runner: PairRunner, domain: Domain, lengths: Sequence[int], n: int) -> list[Axis]:
    """Split an axis into the places that must stay, and those that only have their length by chance."""
    axis = domain.axes[n]

    def without(places: Collection[tuple[int, int, int]]) -> list[Axis]:
        rest, taken = (tuple(each for each in axis.places if (each in places) == inside) for inside in (False, True))
        axes = (*domain.axes[:n], axis._replace(places=rest), *domain.axes[n + 1 :], Axis(taken, axis.length))
        return [axes[n], _allowed_lengths(runner, replace(domain, axes=axes), [*lengths, axis.length], len(axes) - 1)]

    numbers = {number for _, number, _ in axis.places} - {VALUE}
    groups = ([each for each in axis.places if each[1] == number] for number in numbers)
    parts = without(free) if (free := [each for group in groups if without(group)[1].varies for each in group]) else []
    return parts if parts and parts[1].varies else []


def _with(lengths: Sequence[int], n: int, length: int) -> list[int]:
    return [*lengths[:n], length, *lengths[n + 1 :]]


def _allowed_lengths(runner: PairRunner, domain: Domain, lengths: Sequence[int], n: int) -> Axis:
    """Find the step and the least length at which the reference accepts axis `n`."""

    def accepts(length: int) -> bool:
        return length > 0 and _accepts(runner, domain, _with(lengths, n, length))

    axis = domain.axes[n]
    for step in (each for each in STEPS if axis.length % each == 0):
        if (grows := accepts(axis.length + step)) or accepts(axis.length - step):
            shorter = (step * k for k in (1, 2, 3, 4, 5, *(2**e for e in range(3, 17))) if step * k < axis.length)
            least = next(filter(accepts, shorter), axis.length if grows else axis.length - step)
            return axis._replace(step=step, least=least, most=max(axis.most, axis.length) if grows else axis.length)
    return axis.fixed()


def small_example(runner: PairRunner, domain: Domain) -> list[Any]:
    """Return the example with its longest axes halved, which keeps the multiples that a kernel may ask for."""
    lengths = [axis.length for axis in domain.axes]
    while domain.size(lengths) > SMALL:
        halves = [(n, a.nearest(lengths[n] // 2)) for n, a in enumerate(domain.axes)]
        if not (halves := [(n, half) for n, half in halves if half < lengths[n]]):
            break
        lengths = _with(lengths, *max(halves, key=lambda each: each[1]))
    return domain.resized(domain.example, lengths) if _accepts(runner, domain, lengths) else domain.example
