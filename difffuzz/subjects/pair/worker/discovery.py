"""Finds a pair's domain, by asking its reference which changes to the example it accepts, and by calling its kernel."""

from __future__ import annotations

import contextlib
import os
import sys
import time
from dataclasses import replace
from typing import Any

import numpy as np

from difffuzz.backends.adapter import Traits
from difffuzz.case.dtypes import ALL, Array
from difffuzz.case.model import Case
from difffuzz.errors import Mistake
from difffuzz.subjects.pair.domain import IN_PLACE_OF_ZERO, Argument, Domain, State
from difffuzz.subjects.pair.worker import frameworks
from difffuzz.subjects.pair.worker.axes import free_axes, small_example
from difffuzz.subjects.pair.worker.definitions import KERNELBENCH, blaming
from difffuzz.subjects.pair.worker.example import as_it_is, with_relations, with_results
from difffuzz.subjects.pair.worker.runner import PairRunner
from difffuzz.subjects.pair.worker.state import Reads, shared_state, state

QUICK_CALL = 0.1  # Seconds. A first call that takes so much longer than the second has compiled something.


def discover(runner: PairRunner, isolated: bool = False, tied: bool = False) -> Traits:
    """Find the pair's domain, and return it in the `details` of the worker's traits. See `Domain` for `isolated`."""
    defined = runner.defined
    runner.sides.start_target()
    domain = replace(with_results(runner, as_it_is(runner)), isolated=isolated)
    if not domain.drawn:
        domain = varying(runner, domain, tied)
    advice = "the reference cannot be run in float64: {}. Write it with the framework's own operators"
    with blaming(defined.names, advice):
        small_answer(runner, domain)
    interpreted = "triton" in sys.modules and os.environ.get("TRITON_INTERPRET") == "1"
    if interpreted:
        domain = replace(domain, broken={"bfloat16": "Triton's interpreter computes it wrongly; use float16, or a GPU"})
    may_compile = domain.pair.device != "cpu" or not {"torch._dynamo", "jax"}.isdisjoint(sys.modules)
    return _traits(domain, float(may_compile or bool(domain.pair.on)))


def varying(runner: PairRunner, domain: Domain, tied: bool) -> Domain:
    """Widen a domain that holds only its example, as far as the reference allows."""
    domain = with_relations(domain, runner.defined.reference)
    domain = replace(domain, axes=free_axes(runner, domain, tied))
    return replace(domain, args=tuple(_fixed_if_needed(runner, domain, i) for i in range(len(domain.args))))


def small_answer(runner: PairRunner, domain: Domain) -> list[Array]:
    """Return the reference's true results for a small part of the example."""
    return [each.truth for each in runner.measured(domain.case(small_example(runner, domain)), 0)]


def try_kernel(runner: PairRunner, domain: Domain) -> Traits:
    """Find whose arrays the kernel takes, whether it compiles, and what state it shares. Results are judged later."""
    operands, seconds = small_example(runner, domain), []
    chosen: Any = domain.reference
    candidates: list[Any] = [domain.reference, *([] if domain.pair.on else [*frameworks.in_use(), "numpy"])]
    for framework in dict.fromkeys(candidates):
        trial = replace(domain, pair=replace(domain.pair, framework=framework))
        case = trial.case(operands)
        with contextlib.suppress(Exception):
            start = time.monotonic()
            results = runner.program(case, "kernel", framework)(runner.loaded(case, framework)[1])
            seconds.append(time.monotonic() - start)
            if len(seconds) == 1 or frameworks.framework_of(results[0]) == framework:
                chosen = framework
            if frameworks.framework_of(results[0]) == framework:
                break
    domain = replace(domain, pair=replace(domain.pair, framework=chosen, bare=runner.was_bare))
    if frameworks.named(chosen).has_compiled() or domain.pair.on:
        domain = replace(domain, params={**domain.params, "empty": "anything"})  # It would trace our `torch.empty`.
    start = time.monotonic()
    runner.run(case := domain.case(operands))
    again = time.monotonic() - start
    extra = max(seconds) - again if seconds else again  # A compile that fails is tried again at each call.
    domain = replace(domain, state=_state(runner, domain, case))
    if domain.pair.on:
        _compile_for_any_length(runner, domain)
    if domain.pair.on not in ("", "torch:autocast", "onnxruntime"):
        domain = replace(domain, uncompiled=not frameworks.named("torch").has_a_compiled_graph())
    return _traits(domain, extra / 10 if extra > QUICK_CALL else 0.0)


def _compile_for_any_length(runner: PairRunner, domain: Domain) -> None:
    """Call the kernel with another length for each axis, after which torch.compile takes most lengths as they come."""
    lengths = [axis.nearest(axis.length // 2 if axis.length > 3 else axis.length + 1) for axis in domain.axes]
    runner.run(domain.case(domain.resized(domain.example, domain.possible(lengths))))


def _state(runner: PairRunner, domain: Domain, case: Case) -> State:
    """Find which of the state that two modules share may be varied, and which gets gradients."""
    defined = runner.defined
    if not state(defined.reference):
        return State()
    shared = {name: own for name, own in defined.shared.items() if name not in defined.held}
    read = _tensors_read(runner, case) if shared and case.call.params["empty"] != "anything" else None
    found = shared_state(defined.reference, defined.kernel, shared, read, defined.learned)
    is_training = defined.reference.training and bool(defined.learned)
    if any(arg.gradient for arg in domain.args):
        return found._replace(forward_only=is_training and not found.trainable)
    is_kernelbench = defined.names["example"] == KERNELBENCH["example"]
    if is_training and not is_kernelbench and found.trainable and _has_a_graph(runner, case, found):
        return found
    return found._replace(trainable=(), forward_only=is_training)


def _tensors_read(runner: PairRunner, case: Case) -> Reads | None:
    """See which tensors each side reads. None if the kernel is scripted, or refuses the case."""

    def read_by(role: str) -> set[int]:
        with frameworks.modules().Reads() as reads:
            runner.program(case, role, "torch")(runner.loaded(case, "torch")[1])
        return set(reads.ids)

    with contextlib.suppress(Exception):
        if not frameworks.modules().is_scripted(runner.defined.kernel):
            return read_by("reference"), read_by("kernel")
    return None


def _has_a_graph(runner: PairRunner, case: Case, shared: State) -> bool:
    """Say whether the kernel's result depends on its parameters, as far as autograd knows."""
    own = state(runner.defined.kernel)
    with contextlib.suppress(Exception), frameworks.modules().learning([own[name] for _, name in shared.trainable]):
        results = runner.program(case, "kernel", "torch")(runner.loaded(case, "torch")[1])
        return any(getattr(each, "requires_grad", False) for each in results)
    return True  # It refuses this case, which says nothing of the others.


def _traits(domain: Domain, compile_seconds: float) -> Traits:
    pair = domain.pair
    name = os.path.basename(pair.file)
    if pair.on:
        name += f":on={os.path.basename(pair.on)}"
    elif pair.kernel not in ("kernel", "ModelNew"):
        name += f":{pair.kernel}"
    sides = {pair.framework, domain.reference}
    return Traits(
        name, frameworks.version(pair.framework), pair.device, ALL, (), (), (),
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
