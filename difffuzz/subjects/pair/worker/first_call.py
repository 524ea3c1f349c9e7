"""Calls a pair's kernel for the first time, to see what kind it is and to have it built. Results are judged later."""

from __future__ import annotations

import contextlib
import sys
import time
from dataclasses import replace
from typing import Any

import numpy as np

from difffuzz.backends.adapter import Traits
from difffuzz.case.edit import with_params
from difffuzz.case.model import Case
from difffuzz.subjects.pair.domain import WRAPS_AT, Domain, State, with_gradient
from difffuzz.subjects.pair.worker import autotuning, frameworks, interpreter
from difffuzz.subjects.pair.worker.axes import small_example
from difffuzz.subjects.pair.worker.definitions import KERNELBENCH
from difffuzz.subjects.pair.worker.discovery import traits_of_a_pair
from difffuzz.subjects.pair.worker.runner import PairRunner
from difffuzz.subjects.pair.worker.spoiling import on_the_cpu
from difffuzz.subjects.pair.worker.state import Reads, shared_state, state

QUICK_CALL = 0.1  # Seconds. A first call that takes so much longer than the second has compiled something.
UNCOMPILED = (
    "torch.compile captured no graph of {}, so eager code was compared with itself. "
    "Set TORCH_LOGS=graph_breaks to see why, or compare a submodule."
)
UNWATCHED = "{} raised while its calls were watched, so any `torch.library` operator in it did not get opcheck."


def try_kernel(runner: PairRunner, domain: Domain) -> Traits:
    """Find whose arrays the kernel takes, whether it compiles, and what state it shares."""
    operands = small_example(on_the_cpu(runner) or runner, domain)
    domain, seconds = _with_its_framework(runner, domain, operands)
    if not seconds:
        interpreter.refuse_if_it_needs_a_gpu(runner, domain.case(operands))
    if frameworks.named(domain.pair.framework).has_compiled() or domain.pair.on:
        domain = replace(domain, params={**domain.params, "empty": "anything"})  # It would trace our `torch.empty`.
    start = time.monotonic()
    runner.run(case := domain.case(operands))
    again = time.monotonic() - start
    extra = max(seconds) - again if seconds else again  # A compile that fails is tried again at each call.
    domain = replace(domain, state=_state(runner, domain, case))
    if domain.pair.framework == "torch":
        domain = _as_a_torch_kernel(runner, domain, case)
    if (target := runner.defined.target) and target.takes_graphs:
        _compile_for_any_length(runner, domain)
    if target and target.compiles and not frameworks.named("torch").has_a_compiled_graph():
        domain = replace(domain, doubts=(*domain.doubts, UNCOMPILED))
    return traits_of_a_pair(domain, extra / 10 if extra > QUICK_CALL else 0.0)


def _with_its_framework(runner: PairRunner, domain: Domain, operands: list[Any]) -> tuple[Domain, list[float]]:
    """Give the kernel each library's arrays, until it returns the same kind. Also return how long the calls took."""
    chosen, seconds = domain.pair, list[float]()
    candidates: list[Any] = [domain.reference, *([] if domain.pair.on else [*frameworks.in_use(), "numpy"])]
    for framework in dict.fromkeys(candidates):
        trial = replace(domain, pair=replace(domain.pair, framework=framework))
        with contextlib.suppress(Exception):
            start = time.monotonic()
            results = runner.called(trial.case(operands), "kernel")
            seconds.append(time.monotonic() - start)
            if len(seconds) == 1 or frameworks.framework_of(results[0]) == framework:
                chosen = trial.pair
            if frameworks.framework_of(results[0]) == framework:
                break
    return replace(domain, pair=replace(chosen, bare=runner.was_bare)), seconds


def _as_a_torch_kernel(runner: PairRunner, domain: Domain, case: Case) -> Domain:
    """Find the kernel's autotuners and operators, and whether it can be given huge strides."""
    widest = max(arg.example.itemsize for arg in domain.args if not arg.scalar)
    has_room = frameworks.helper("devices").can_spread_out(domain.pair.device, WRAPS_AT * widest)
    domain = replace(domain, has_huge_strides=has_room and domain.reference == "torch")
    if hasattr(sys.modules["torch"].library, "opcheck") and not domain.pair.on:  # From 2.4 on.
        domain = _with_its_operators(runner, domain, case)
    return _with_every_configuration(runner, domain, case) if autotuning.is_in_use() else domain


def _with_its_operators(runner: PairRunner, domain: Domain, small: Case) -> Domain:
    """See whether the kernel calls `torch.library` operators. It may refuse the small case, and take its example."""
    for case in small, domain.case(domain.example):
        with contextlib.suppress(Exception):
            return replace(domain, has_operators=bool(runner.operator_calls(case)))
    return replace(domain, doubts=(*domain.doubts, UNWATCHED))


def _with_every_configuration(runner: PairRunner, domain: Domain, case: Case) -> Domain:
    """Count the autotuners' configurations, and have each built for the example, its backward pass too."""
    is_built = not interpreter.is_on()
    case = domain.case(domain.example) if is_built else case
    wrt, trained = [n for n, arg in enumerate(domain.args) if arg.gradient], domain.state.trainable
    if (wrt or trained) and not domain.pair.on:
        case = with_params(with_gradient(case, wrt, np.ones((1, 1))), trained=trained)
        runner.run(case)
    count = max((len(each.configs) for each in (*runner.tuners, *autotuning.of_the_users_own())), default=0)
    for number in range(1, count + 1) if is_built else ():
        runner.run(with_params(case, configuration=number))
    return replace(domain, configurations=count, params={**domain.params, "configuration": min(count, 1)})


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
            runner.called(case, role)
        return set(reads.ids)

    with contextlib.suppress(Exception):
        if not frameworks.modules().is_scripted(runner.defined.kernel):
            return read_by("reference"), read_by("kernel")
    return None


def _has_a_graph(runner: PairRunner, case: Case, shared: State) -> bool:
    """Say whether the kernel's result depends on its parameters, as far as autograd knows."""
    own = state(runner.defined.kernel)
    with contextlib.suppress(Exception), frameworks.modules().learning([own[name] for _, name in shared.trainable]):
        results = runner.called(case, "kernel")
        return any(getattr(each, "requires_grad", False) for each in results)
    return True  # It refuses this case, which says nothing of the others.
