"""Draw functions for Fourier transforms."""

import functools
import math

from difffuzz.case.operator import Operator
from difffuzz.case.picks import Pick
from difffuzz.operators.fft import NORMS
from difffuzz.strategies import shapes
from difffuzz.strategies.template import Slot, Step, one_in

POWERS_OF_TWO = (1, 2, 4, 8, 16, 32, 64, 128, 256, 1024)
SMOOTH = (6, 9, 10, 12, 15, 25, 49, 60, 100, 121, 360, 1000)  # Products of small primes.
PRIMES = (3, 5, 7, 11, 13, 17, 31, 97, 127, 257, 1009)
FFT_LENGTHS = (*(*POWERS_OF_TWO, *SMOOTH, *PRIMES, 2 * 101) * 2, 4096, 4099, 16384)
LONG_LENGTHS = (4099, 4374, 8192, 32771, 44100, 65536, 65537)  # Each of the three kinds.


@functools.lru_cache(64)
def _lengths(wanted: int | None) -> tuple[int, ...]:
    """Return the lengths of a transform that suit a request. A large one gets a long transform or many short ones."""
    if wanted is None or shapes.FEW < wanted <= shapes.MANY:
        return FFT_LENGTHS
    fitting = tuple(each for each in FFT_LENGTHS if each <= max(wanted, 8))
    return fitting + tuple(each for each in LONG_LENGTHS if wanted // 2 < each < 2 * wanted) * 10


def fft(pick: Pick, op: Operator, dtype: str, from_half: bool = False) -> Step:
    """Draw a transform as long as its axis, or with an `n` that cuts or pads it. `from_half` takes half a spectrum."""
    length, n = pick(_lengths(shapes.requested(pick))), None
    size = length // 2 + 1 if from_half else length
    if one_in(pick, 3) or (from_half and length % 2):
        n, size = length, pick((size, size, size + 1, max(size - 1, 1), 2 * size, size // 2 + 1))
    batch = tuple(pick((1, 2, 3, 4, 5, 8, 17) if length < 40 else (1, 2, 4)) for _ in range(pick((0, 0, 1, 1, 2))))
    if shapes.wants_many(pick) and size <= (shapes.requested(pick) or 0) // 2:
        (batch,) = shapes.fitted(pick, batch or (1,), size=lambda batch: size * math.prod(batch))
    elif shapes.wants_many(pick):
        batch = (1,) * len(batch)
    else:
        (batch,) = shapes.fitted(pick, shapes.leading(pick, batch, 1), size=lambda batch: size * math.prod(batch))
    axis = pick((len(batch), *range(len(batch) + 1)))
    params = {"n": n, "axis": pick((axis - len(batch) - 1, axis)), "norm": pick(("backward", *NORMS))}
    return Step(op, (Slot((*batch[:axis], size, *batch[axis:]), dtype),), params)


irfft = functools.partial(fft, from_half=True)
