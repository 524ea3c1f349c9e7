"""Arrays that are made from numbers."""

from difffuzz.case.operator import Operator

OPERATORS: list[Operator] = []
