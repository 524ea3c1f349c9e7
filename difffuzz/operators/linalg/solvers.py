"""Solutions, inverses and functions of matrices."""

from difffuzz.case.operator import Operator

OPERATORS: list[Operator] = []
