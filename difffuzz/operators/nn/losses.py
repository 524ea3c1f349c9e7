"""Losses and distances."""

from difffuzz.case.operator import Operator

OPERATORS: list[Operator] = []
