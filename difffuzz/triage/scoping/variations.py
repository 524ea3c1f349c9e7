"""The changes to a failing case by which its scope is measured. Each subject says how its own cases stay valid."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from difffuzz.case.dtypes import CLASSES, COMPLEX, FLOATS, FORMATS, SIGNED, Array, limits
from difffuzz.case.edit import buffer_for, rebuffer, with_values
from difffuzz.case.model import Case, Data, Shape, View, packed_strides
from difffuzz.scopes.fit import Sample
from difffuzz.triage.trial import Trial

MOST_ELEMENTS = 2**13  # In an array of a variation, unless the case itself is near that.
MODEST = (2.0**-6, 2.0**4)  # Magnitudes whose products and sums fit every float dtype.


class Variations(ABC):
    """Each method varies the trial's case. None stands for a change that gives no valid case."""

    is_slow = False  # Each takes so long that only a few are tried.
    has_fixed_axes = False  # Each axis means the same in every case, so a condition may name one.

    def __init__(self, trial: Trial) -> None:
        self.trial, self.case = trial, trial.case

    @abstractmethod
    def data(self) -> Sequence[View]:
        """Return the operands whose values may be changed."""

    def without_indices(self, views: Sequence[View]) -> list[View]:
        """Return those of some integer operands that may hold any values."""
        return list(views[:1])

    @abstractmethod
    def lengths(self) -> list[int]:
        """Return the length of each set of axes that must change together."""

    @abstractmethod
    def resized(self, lengths: Sequence[int]) -> Case | None:
        """Cut those axes to other lengths, or fill them up with the values that they have."""

    def has_room_for(self, shapes: Iterable[Shape]) -> bool:
        return max(map(math.prod, shapes), default=0) <= max(MOST_ELEMENTS, 3 * self.case.elements)

    def plainer_calls(self) -> Iterable[Case | None]:
        """Yield the case with one thing taken out of how it is called, such as a parameter."""
        return ()

    def control(self) -> Case | None:
        """Return the call with nothing unusual in it. If that passes, no scope may hold it."""
        return None

    def other_modes(self) -> Iterable[Case | None]:
        """Yield the case with one mode or switch set otherwise."""
        return ()

    def other_calls(self) -> Iterable[Case | None]:
        """Yield unrelated small calls of the operator, arranged as the case is, on ordinary values."""
        return ()

    def dtypes(self) -> Iterable[Case | None]:
        """Yield the case in each of the `like_dtypes`."""
        return ()

    def model(self) -> str:
        """Name the known way to go wrong that predicts the wrong value, if there is one."""
        return ""

    def sweep(self) -> Iterator[list[Sample]]:
        """Try many values at once, in a few rounds, if the call is elementwise."""
        return iter(())

    def checked(self, case: Case) -> Case | None:
        """Return the case, unless its new values make it a call that must not be run."""
        return case

    def with_values(self, changes: dict[View, Array]) -> Case | None:
        case = self.case
        for view, values in changes.items():
            case = with_values(case, view, values)
        return self.checked(case)

    def with_layouts(self, views: dict[View, View]) -> Case | None:
        case = self.case
        data = {old: Data(case.dtype_of(old), case.read(old)) for old in views}
        return rebuffer(case, {old: (new, buffer_for(new, data[old])) for old, new in views.items()})

    def other_layouts(self) -> Iterator[Case | None]:
        """Give each strided array each other layout, the contiguous one too."""
        case = self.case
        for view in (each for each in case.views if not each.packed):
            others = _layouts(view.shape, writable=view == case.call.destination or case.writes)
            yield from (self.with_layouts({view: other}) for other in dict.fromkeys(others.values()))

    def with_strides(self) -> Iterator[Case | None]:
        """If all arrays are contiguous, give them gaps, and reorder their axes."""
        if self.trial.backend.traits.views and not self.case.strided:
            for name in "stepped", "transposed":
                views = {view: _layouts(view.shape)[name] for view in self.case.inputs if view.size > 1}
                yield None if all(each.packed for each in views.values()) else self.with_layouts(views)


def _layouts(shape: Shape, writable: bool = False) -> dict[str, View]:
    packed = packed_strides(shape)
    strides = {
        "packed": packed,
        "stepped": tuple(2 * each for each in packed),
        "padded": packed_strides((*shape[:-1], *(length + 1 for length in shape[-1:]))),
        "transposed": packed_strides(shape[::-1])[::-1],
    }
    if len(shape) > 2:
        batch, *spatial, channel = packed_strides((shape[0], *shape[2:], shape[1]))
        strides["channels-last"] = (batch, channel, *spatial)
    if not writable:
        strides["expanded"] = tuple(0 if axis == np.argmax(shape) else each for axis, each in enumerate(packed))
    return {name: View(0, shape, each) for name, each in strides.items()} | {"offset": View(0, shape, packed, 1)}


def like_dtypes(dtype: str) -> list[str]:
    """Return the other dtypes that may share this one's code."""
    family = FLOATS if dtype in FLOATS else [each for each in CLASSES if CLASSES[each] == CLASSES[dtype]]
    return [each for each in family if each != dtype]


def scaled(values: Array, dtype: str, exponent: int) -> Array:
    """Multiply values by a power of two, as far as the dtype's range allows."""
    if dtype in COMPLEX:
        parts = [scaled(part, "float32" if dtype == "complex64" else "float64", exponent) for part in _parts(values)]
        return np.stack(parts, -1).view(complex)[..., 0]
    product = np.ldexp(values.astype(np.float64), exponent)
    if dtype in FORMATS:
        sizes = np.clip(np.abs(product), FORMATS[dtype].tiny, FORMATS[dtype].largest)
        return np.where(np.isfinite(values) & (values != 0), np.copysign(sizes, product), values)
    low, high = limits(dtype)
    return np.clip(np.trunc(product), low, np.nextafter(float(high + 1), 0))


def _parts(values: Array) -> tuple[Array, Array]:
    return values.real, values.imag


def plainer_values(values: Array, dtype: str) -> Iterator[Array]:
    """Yield the values without one class of value at a time, such as NaNs or negative numbers."""
    yield np.where(values != values, 1, values)
    yield np.where(np.isinf(values), 1, values)
    yield np.where(values == 0, 1, values)
    yield np.where(values.real < 0, -values, values)
    size = np.abs(values.astype(complex))
    yield np.where(np.isfinite(size) & (size > MODEST[1]), 1, values)
    yield np.where((size > 0) & (size < MODEST[0]), 1, values)
    if dtype in COMPLEX:
        yield values.real
    if dtype in SIGNED:
        yield np.where(values == limits(dtype)[0], values + 1, values)


def unusual_values(values: Array, dtype: str) -> Iterator[Array]:
    """Yield the values with NaNs, infinities or the largest number in some places."""
    if dtype in FORMATS:
        places = np.arange(values.size).reshape(values.shape)
        for unusual in np.nan, np.inf, FORMATS[dtype].largest:
            yield from (np.where(marked, unusual, values) for marked in (places == 0, places == values.size - 1))


def ordinary_values(rng: np.random.Generator, values: Array, dtype: str, like_probabilities: bool) -> Array:
    """Return random numbers of modest size in place of these: of either sign, or between 0 and 1."""
    if dtype not in FORMATS:
        return rng.integers(0 if like_probabilities else max(limits(dtype)[0], -4), 5, values.shape)
    parts = rng.uniform(0.1, 0.9, (2, *values.shape))
    real, imaginary = parts if like_probabilities else parts * rng.choice([-3, 3], parts.shape)
    return real + 1j * imaginary if dtype in COMPLEX else real
