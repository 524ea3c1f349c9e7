"""The built-in operators, and choosing among those of a catalogue by name."""

import fnmatch
from collections.abc import Iterable
from types import MappingProxyType

from difffuzz.case.operator import Catalogue, Operator
from difffuzz.errors import InputError, choose
from difffuzz.operators import creation, fft
from difffuzz.operators.elementwise import elementary, gamma, special, standard
from difffuzz.operators.indexing import gather, movement, padding, scatter, shape, writes
from difffuzz.operators.linalg import blas, covariance, factors, norms, polynomials, products, solvers
from difffuzz.operators.modes import FUNCTIONS
from difffuzz.operators.nn import activations, attention, classes, convolution, distances, losses, normalization

# isort: split
from difffuzz.operators.nn import pooling, resizing, sampling, softmax, spatial
from difffuzz.operators.reductions import counting, histograms, order, quantiles, samples, statistics
from difffuzz.operators.reductions import standard as reductions

# A record's `family` is a part of one of these.
FAMILIES = {
    "elementwise": (standard, elementary, special, gamma),
    "reductions": (reductions, statistics, order, quantiles, samples, counting, histograms),
    "linalg": (products, blas, norms, factors, solvers, polynomials, covariance),
    "nn": (
        *(activations, softmax, normalization, attention, convolution, pooling),
        *(losses, classes, distances, resizing, sampling, spatial),
    ),
    "indexing": (movement, gather, scatter, shape, padding, writes),
    "creation": (creation,),
    "fft": (fft,),
}
BUILT_IN: Catalogue = MappingProxyType(
    {op.name: op for modules in FAMILIES.values() for module in modules for op in module.OPERATORS}
)
CHAIN = "chain"  # Stands for programs of several operators, wherever operators are chosen or counted.


def _names(catalogue: Catalogue) -> dict[str, Operator]:
    return {name: op for op in catalogue.values() for name in (*op.aliases, op.name)}


def named(typed: str, catalogue: Catalogue) -> Operator:
    """Return the operator that a user means by `subtract`, `Sub` or `torch.sub`."""
    if typed in catalogue:
        return catalogue[typed]
    names = _names(catalogue)
    return names[choose(typed.rpartition(".")[2], names, "operator")]


def select(patterns: Iterable[str], catalogue: Catalogue) -> list[str]:
    """Return the operators that match any of these names, families or globs; all, and chains, if there are none."""
    groups = {CHAIN: [CHAIN], "programs": [CHAIN]}
    for op in catalogue.values():
        groups.setdefault(op.family, []).append(op.name)
        if op.elementwise:
            groups.setdefault("elementwise", []).append(op.name)
        if op.elementwise and op.arity:
            groups.setdefault("unary" if op.arity == 1 else "binary", []).append(op.name)
    groups = {name: [op.name] for name, op in _names(catalogue).items()} | groups
    groups = {name: [op.name for m in modules for op in m.OPERATORS] for name, modules in FAMILIES.items()} | groups
    groups |= {name: [*modes.values()] for name, (_, modes) in FUNCTIONS.items()}
    chosen: list[str] = []
    for pattern in patterns:
        if not set("*?[") & set(pattern):
            chosen += groups[choose(pattern.rpartition(".")[2], groups, "operator")]
        elif matches := fnmatch.filter(catalogue, pattern.strip().lower()):
            chosen += matches
        else:
            raise InputError(f"no operator matches {pattern!r}")
    return list(dict.fromkeys(chosen or (*catalogue, CHAIN)))


_FAMILY_OF = {op.name: family for family, modules in FAMILIES.items() for each in modules for op in each.OPERATORS}


def family_of(op: str) -> str:
    """Return the broad family under which reports list an operator."""
    return "programs" if "+" in op or op == CHAIN else _FAMILY_OF.get(op, "other")
