"""The half that the engine calls."""

from dataclasses import replace

import numpy as np

from difffuzz.campaign.source import Batch, Source
from difffuzz.case.model import Call, Case, Data, View
from difffuzz.case.operator import Operator
from difffuzz.findings.identity import identify
from difffuzz.findings.stored import without_values
from difffuzz.operators.validate import require
from difffuzz.oracle.discrepancy import Verdict, ended_badly, wrong_element
from difffuzz.reports.script import ScriptParts
from difffuzz.shrink.sameness import preserved
from difffuzz.shrink.shrinker import Pass, Passes
from difffuzz.subject import CannotReplay, Description, Subject
from difffuzz.triage.answers import wrong_answer
from difffuzz.triage.lab import Examined
from difffuzz.triage.suspect import Likeness

NAME = "roundtrip"
OPERATOR = Operator("add_and_subtract", NAME, "", NotImplementedError, subject=NAME)


def case_of(x, y):
    views = View(0, x.shape, (1,)), View(1, y.shape, (1,))
    return Case((Data("int8", x[None]), Data("int8", y[None])), (Call(OPERATOR, views),))


def operands(case):
    return [case.read(view)[0] for view in case.inputs]


def halves(case, _):
    x, y = operands(case)
    if middle := len(x) // 2:
        yield case_of(x[:middle], y[:middle])
        yield case_of(x[middle:], y[middle:])


class RandomVectors(Source):
    def __init__(self, backend, seed):
        super().__init__([backend])
        self._rng = np.random.default_rng(seed)

    def batches(self):
        while True:
            yield [Batch(case_of(*self._rng.integers(-128, 128, (2, 20), "int8")))]


class RoundTrip(Subject):
    name = NAME
    requirement = "the numpy backend"

    def lists_operators_on(self, spec):
        return spec.source == "numpy"

    def _worker_beside(self, lab, backend):
        return lab.get(replace(backend.spec, subject=NAME))

    def sources(self, search):
        if NAME not in search.plan.selection.names:
            return []
        backends = [each for each in search.backends if self.lists_operators_on(each.spec)]
        return [RandomVectors(self._worker_beside(search.lab, each), search.plan.seed) for each in backends]

    def judge(self, lab, backend, references, outcome, purpose):
        case = references.case
        if outcome.status != "returned":
            failure = ended_badly(case, outcome)
            return Examined(outcome, Verdict([failure] if failure else []))
        got, want = outcome.outputs[0].values[0], operands(case)[0]
        wrong = got != want
        first = [int(at) for at in np.flatnonzero(wrong)[:1]]
        failures = [wrong_element("value", "int8", got[at], want[at], wrong, index=(at,)) for at in first]
        return Examined(outcome, Verdict(failures, cases=1, values=want.size))

    def identity(self, backend, case, failure):
        return identify(backend, case, failure)

    def likeness(self, suspect):
        return Likeness((NAME, suspect.failure.kind))

    def passes(self, trial):
        def still_fails(attempt, probe):
            return preserved(attempt.goal, attempt.candidate, probe(attempt.candidate))

        return Passes([], [Pass(halves, repeat=True)], still_fails)

    def severity(self, case, failure):
        return "high"

    def answer(self, backend, case, failure, examined):
        return wrong_answer(backend, failure.got)

    def encode(self, case, stored):
        stored.pair = {"file": NAME}
        return stored

    def decode(self, stored, catalogue):
        return without_values(stored, {OPERATOR.name: OPERATOR})

    def validate(self, case):
        require([dtype for dtype, _ in case.buffers] == ["int8", "int8"], "it needs two vectors of int8")

    def for_replay(self, lab, backend, entry, case):
        if not self.lists_operators_on(backend.spec):
            raise CannotReplay("it is a case for numpy")
        return self._worker_beside(lab, backend), case

    def reproduces(self, entry, failure):
        return failure.kind == entry.kind

    def notation(self, case):
        x, y = (each.tolist() for each in operands(case))
        return f"{x} + {y} - {y}"

    def describe(self, entry):
        return Description(entry.op, NAME, ())

    def script(self, entry, case, pool, specs, asked):
        setup = [f"{name} = np.int8({values.tolist()})" for name, values in zip("xy", operands(case))]
        return ScriptParts(setup=setup, call=["result = np.add(x, y) - y"], check=["assert (result == x).all()"])


SUBJECT = RoundTrip()
