"""Gathers and scatters."""

from difffuzz.case.operator import Operator

OPERATORS: list[Operator] = []
