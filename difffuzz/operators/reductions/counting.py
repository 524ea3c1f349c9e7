"""Sets, counts and histograms."""

from difffuzz.case.operator import Operator

OPERATORS: list[Operator] = []
