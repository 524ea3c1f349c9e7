"""Finds a pair's domain, by asking its reference which changes to the example it accepts."""

from __future__ import annotations

import contextlib
import math
import os
import sys
from dataclasses import replace
from typing import Any

import numpy as np

from difffuzz.backends.adapter import Traits
from difffuzz.case.dtypes import ALL, FLOATS, Array
from difffuzz.case.model import Data
from difffuzz.errors import Mistake
from difffuzz.subjects.pair.domain import IN_PLACE_OF_ZERO, Argument, Domain
from difffuzz.subjects.pair.worker import frameworks, interpreter
from difffuzz.subjects.pair.worker.axes import free_axes, small_example
from difffuzz.subjects.pair.worker.definitions import blaming
from difffuzz.subjects.pair.worker.example import as_it_is, with_relations, with_results
from difffuzz.subjects.pair.worker.runner import PairRunner
from difffuzz.subjects.pair.worker.spoiling import Tripped, on_the_cpu, takes

FULL_SIZE_COPIES = 10


def discover(runner: PairRunner, isolated: bool, tied: bool, tripping: frozenset[Any] = frozenset()) -> Traits:
    """Find the pair's domain, and return it in the `details` of the worker's traits. `Domain` explains the arguments.

    If the reference spoils the process, the domain has no arguments, and a fresh worker must be asked again.
    """
    domain = replace(with_results(runner, as_it_is(runner)), isolated=isolated, tripping=tripping)
    try:
        domain = domain if domain.drawn else varying(runner, domain, tied)
        advice = "the reference cannot be run in float64: {}. Write it with the framework's own operators"
        with blaming(runner.defined.names, advice):
            small_answer(runner, domain)
    except Tripped as trip:
        return traits_of_a_pair(replace(domain, args=(), tripping=tripping | {trip.args[0]}), 0)
    if interpreter.is_on():
        domain = replace(domain, broken={"bfloat16": "Triton's interpreter computes it wrongly; use float16, or a GPU"})
    if domain.scaled and domain.reference == "torch" and not domain.drawn:
        domain = replace(domain, scaled=domain.scaled._replace(may_fit=_fits_at_full_size(runner, domain)))
    may_compile = domain.pair.device != "cpu" or not {"torch._dynamo", "jax"}.isdisjoint(sys.modules)
    return traits_of_a_pair(domain, float(may_compile or bool(domain.pair.on)))


def _fits_at_full_size(runner: PairRunner, domain: Domain) -> bool:
    """Estimate whether the user's own example fits in memory, with its shadow in float64 and what its steps make."""
    assert domain.scaled
    arrays = [*runner.defined.given, *runner.called(domain.case(domain.example), "reference")]
    needed = FULL_SIZE_COPIES * domain.scaled.growth * sum(getattr(each, "nbytes", 0) for each in arrays)
    return bool(needed < frameworks.helper("devices").free_bytes(runner.defined.device))


def varying(runner: PairRunner, domain: Domain, tied: bool) -> Domain:
    """Widen a domain that holds only its example, as far as the reference allows."""
    domain = with_relations(domain, runner.defined.reference)
    asked = on_the_cpu(runner) or runner  # There a refusal spoils nothing.
    domain = replace(domain, axes=free_axes(asked, domain, tied))
    small = small_example(asked, domain)
    domain = replace(domain, args=tuple(_with_its_range(asked, domain, small, i) for i in range(len(domain.args))))
    return replace(domain, args=tuple(_fixed_if_needed(asked, domain, i) for i in range(len(domain.args))))


def small_answer(runner: PairRunner, domain: Domain) -> list[Array]:
    """Return the reference's true results for a small part of the example."""
    runner = on_the_cpu(runner) or runner
    return runner.truth(domain.case(small_example(runner, domain)))


def traits_of_a_pair(domain: Domain, compile_seconds: float) -> Traits:
    pair = domain.pair
    name = os.path.basename(pair.file)
    if pair.on:
        name += f":on={os.path.basename(pair.on)}"
    elif pair.kernel not in ("kernel", "ModelNew"):
        name += f":{pair.kernel}"
    sides = {pair.framework, domain.reference}
    device = frameworks.named("jax").device_in_use() if "jax" in sides and pair.device == "cpu" else pair.device
    return Traits(
        name, frameworks.version(pair.framework), device, ALL, (), (), (),
        views=sides <= {"numpy", "torch"} and pair.on != "onnxruntime", negative_strides=False,
        derivatives=int("numpy" not in sides and pair.on != "onnxruntime"), wraps=False,
        compile_seconds=compile_seconds, specializes=False, partial=True, chains=False, forks=False,
        subject="pair", details=domain,
    )  # fmt: skip


def _fixed_if_needed(runner: PairRunner, domain: Domain, number: int) -> Argument:
    """Fix a flag or a 0.0 if another value makes the reference random, or changes which results it has."""
    arg = domain.args[number]
    if not (arg.is_zero or (arg.scalar and arg.dtype == "bool")):
        return arg
    other = np.array(max(IN_PLACE_OF_ZERO) if arg.is_zero else not arg.example, arg.example.dtype)
    args = (*domain.args[:number], arg._replace(example=other), *domain.args[number + 1 :])
    with contextlib.suppress(Mistake):
        return arg._replace(fixed=with_results(runner, replace(domain, args=args)).pair != domain.pair)
    return arg._replace(fixed=True)


def _with_its_range(runner: PairRunner, domain: Domain, small: list[Data], number: int) -> Argument:
    """Keep an array of floats from 0 up, or from 0 to 1, if its example is and the reference refuses anything else."""
    arg, (dtype, values) = domain.args[number], small[number]

    def refuses(value: float) -> bool:
        other = Data(dtype, np.full_like(values, value))
        return not takes(runner, domain, (number, value), lambda: [*small[:number], other, *small[number + 1 :]])

    is_plain = dtype in FLOATS and values.size and not (arg.scalar or arg.fixed or arg.kind_names)
    if not (is_plain and arg.example.min() >= 0 and refuses(-0.5)) or refuses(0.5):
        return arg
    return arg._replace(needs=(0, 1 if arg.example.max() <= 1 and refuses(1.5) else math.inf))
