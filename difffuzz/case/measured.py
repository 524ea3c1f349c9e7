"""What a worker reports of a reference whose tolerance is measured."""

from typing import NamedTuple

from difffuzz.case.dtypes import Array


class Measured(NamedTuple):
    """What the reference makes of one output."""

    dtype: str  # Empty for a Python number.
    plain: Array  # As it runs.
    truth: Array  # In float64.
    spread: Array  # The standard deviation of runs with the noise of rounding. Infinite where most are not finite.
    low: Array  # The extremes of those runs, whose noise is amplified.
    high: Array
    aliases: bool  # It shares memory with an input.


class Spoilt(NamedTuple):
    """What a worker has measured, or why it could not, after which its process is of no use."""

    answer: list[Measured] | str
