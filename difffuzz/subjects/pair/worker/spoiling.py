"""Takes a pair's reference off its device, and tells when it has spoilt its process.

A device may lack float64. And an input that the reference does not take may trip an assertion there, after which every
call in that process fails.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Hashable

from difffuzz.backends.rows import works
from difffuzz.case.model import Case, Data
from difffuzz.subjects.measured.worker import unloaded
from difffuzz.subjects.pair.domain import Domain
from difffuzz.subjects.pair.worker import frameworks
from difffuzz.subjects.pair.worker.example import as_it_is
from difffuzz.subjects.pair.worker.runner import PairRunner
from difffuzz.subjects.pair.worker.spread import about_equal

ALIKE = 2**-4  # Of the largest value. Rounding in any dtype stays below this, and another dropout does not.


def example_of(runner: PairRunner) -> Case:
    domain = as_it_is(runner)
    return domain.case(domain.example)


@functools.lru_cache(4)
def on_the_cpu(runner: PairRunner) -> PairRunner | None:
    """Return a runner with a copy of a device's reference on the CPU, if that gives the same for the example."""
    defined = runner.defined
    if defined.device == "cpu":
        return None
    with contextlib.suppress(Exception):
        devices = frameworks.helper("devices")
        args, kwargs = devices.moved((defined.args, defined.kwargs), "cpu")
        reference, mode = devices.copy_on(defined.reference, "cpu"), devices.OnTheCpu(defined.device)
        copy = PairRunner(defined._replace(reference=reference, args=args, kwargs=kwargs, mode=mode))
        ours, theirs = ([*map(unloaded, each.plain(example_of(runner))[0])] for each in (runner, copy))
        if all(a.dtype == b.dtype and about_equal(a.values, b.values, ALIKE) for a, b in zip(ours, theirs)):
            return copy
    return None


def is_spoilt(runner: PairRunner, valid: Case) -> bool:
    """Say whether the reference now fails on a case that it takes."""
    return not works(lambda: [*map(unloaded, runner.plain(valid)[0])])


class Tripped(BaseException):
    """The reference has spoilt its process. The argument is the question that it was asked."""


def takes(runner: PairRunner, domain: Domain, question: Hashable, operands: Callable[[], list[Data]]) -> bool:
    """Say whether the reference takes some operands. Raise `Tripped`, unless an earlier worker did on this question."""
    if question in domain.tripping:
        return False
    try:
        case = domain.case(operands())
        side, program = runner.side(case, "reference"), runner.program(case, "reference")
        results = side.dry_run(program, runner.loaded(case, "reference")[1])
        if runner.defined.device != "cpu":  # An assertion shows only once the host waits for the device.
            unloaded(results[0])
    except Exception:
        if is_spoilt(runner, domain.case(domain.example)):
            raise Tripped(question) from None
        return False
    return len(results) == len(domain.pair.outputs(()))
