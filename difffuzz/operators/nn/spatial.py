"""Resampling and rearranging images."""

from difffuzz.case.operator import Operator

OPERATORS: list[Operator] = []
