"""Order statistics."""

from difffuzz.case.operator import Operator

OPERATORS: list[Operator] = []
