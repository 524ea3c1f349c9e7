"""torch's OpInfo as a subject."""

import ast
import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import replace

from difffuzz.backends.client import HANG_SECONDS, PATIENCE, Backend
from difffuzz.backends.process import Lost
from difffuzz.backends.spec import DEFAULT, Spec
from difffuzz.campaign.source import Search, Source
from difffuzz.case.model import Case, Outcome
from difffuzz.case.notation import operand
from difffuzz.errors import InputError
from difffuzz.findings.entry import Entry
from difffuzz.findings.identity import Identity, identify
from difffuzz.oracle.comparison import References
from difffuzz.oracle.discrepancy import Discrepancy, Verdict, raised
from difffuzz.oracle.judge import stray_writes
from difffuzz.oracle.measured import Measure, Rules, judge_measured
from difffuzz.oracle.refusals import is_a_refusal, must_compile
from difffuzz.shrink.shrinker import Passes
from difffuzz.subject import CannotReplay, Purpose
from difffuzz.subjects.measured.subject import MeasuredSubject
from difffuzz.subjects.opinfo import causes, modules, passes, script, storage, summary, variations
from difffuzz.subjects.opinfo.names import may_be_an_operator
from difffuzz.subjects.opinfo.record import (
    ASSERTION,
    IN_PLACE_FORMS,
    OPINFO,
    OWN_FAULT,
    arguments_of,
    in_dtype,
    is_its_own_baseline,
    text_of,
)
from difffuzz.triage.causes import COMPILED, Cause
from difffuzz.triage.lab import Examined, Lab
from difffuzz.triage.scoping.variations import Variations
from difffuzz.triage.trial import Trial

# The dtype in which a call that raises is shown to be valid, where that is not float64.
OTHER_DTYPE = {"float64": "float32", "complex64": "complex128", "complex128": "complex64"}


class OpInfoSubject(MeasuredSubject):
    name = OPINFO
    requirement = "a torch backend or an adapter that extends one, without autocast or onednn"
    reference_patience = HANG_SECONDS
    distinctions = ("cotangent", "form", "variant")

    settings = staticmethod(variations.settings)
    filed = staticmethod(causes.filed)
    encode = staticmethod(storage.encode)
    decode = staticmethod(storage.decode)
    validate = staticmethod(storage.validate)
    script = staticmethod(script.parts)
    doubts = staticmethod(summary.doubts)
    summary = staticmethod(summary.section)

    def lists_operators_on(self, spec: Spec) -> bool:
        """Accept torch, but not autocast or oneDNN's tensors, which are meant to differ from a plain call."""
        return spec.source == "torch" and not {"autocast", "onednn"} & set(spec.options)

    def words(self) -> Mapping[str, Sequence[str]]:
        return {modules.MODULES: modules.GLOBS}

    def may_list(self, name: str, spec: Spec) -> bool:
        return bool(spec.python) or may_be_an_operator(name)

    def sources(self, search: Search) -> Sequence[Source]:
        from difffuzz.subjects.opinfo.search import sources  # It imports Hypothesis, which only a run needs.

        selection = search.plan.selection
        if self.name not in selection.names:
            return []
        backends = [each for each in search.backends if self.lists_operators_on(each.base)]
        is_for_other_jobs = len(search.backends) < len(search.plan.backends or DEFAULT)
        if not (backends or selection.everything or is_for_other_jobs):
            raise InputError(selection.complaint or f"--op {self.name} needs {self.requirement}")
        return sources(search, backends)

    def judge(self, lab: Lab, backend: Backend, references: References, outcome: Outcome, purpose: Purpose) -> Examined:
        examined, case = super().judge(lab, backend, references, outcome, purpose), references.case
        may_be_a_refusal = examined.outcome.status == "raised" and not examined.verdict.discrepancies
        if may_be_a_refusal and _must_work(backend, case.take(outcome.rows[:1]), outcome.message):
            examined.verdict.discrepancies.append(raised(case, outcome))
        return examined

    def is_invalid(self, backend: Backend, case: Case, outcome: Outcome, measure: Measure) -> bool:
        if outcome.status == "returned":
            measured = measure(outcome.rows[0], 0)
            if isinstance(measured, str) and measured.startswith(OWN_FAULT):
                raise AssertionError(measured)
            return isinstance(measured, str)
        if outcome.status in ("skipped", "raised") and ASSERTION not in outcome.message:
            return False  # Its own reason says more.
        with contextlib.suppress(Lost):  # The baseline shares its code with the call, so it may crash too.
            return _is_refused(backend, case.take(outcome.rows[:1]))
        return False

    def judge_error(self, case: Case, outcome: Outcome) -> Discrepancy | None:
        return raised(case, outcome) if ASSERTION in outcome.message else None

    def judge_result(
        self, backend: Backend, case: Case, outcome: Outcome, measure: Measure, purpose: Purpose
    ) -> Verdict:
        # OpInfo has known bugs, which are met too often to spend many noisy runs on each.
        rules = Rules(results=0, hasty=True) if case.gradient else Rules(hasty=True)
        verdict = judge_measured(case, outcome, measure, purpose, rules)
        verdict.discrepancies[:0] = stray_writes(outcome)
        is_eager = not (backend.traits.wraps or backend.traits.on_a_device)
        if purpose == "search" and is_eager and is_its_own_baseline(case) and not verdict.discrepancies:
            return Verdict(undecided=verdict.values + verdict.undecided, undefined=verdict.undefined)
        return verdict

    def identity(self, backend: str, case: Case, failure: Discrepancy) -> Identity:
        """Name a failure. Even a plain gradient counts as a transform."""
        identity = identify(backend, case, failure)
        return identity._replace(needs=(*identity.needs, *case.nest)) if case.cotangent else identity

    def output_name(self, case: Case, output: int) -> str:
        return "" if case.gradient or modules.is_an_optimiser(case.op) else f"result {output}"

    def variations(self, trial: Trial) -> Variations:
        return variations.OpInfoVariations(trial)

    def passes(self, trial: Trial) -> Passes:
        return passes.passes(compiles=trial.backend.traits.wraps)

    def causes(self, trial: Trial) -> Sequence[Cause]:
        found = causes.causes(trial)
        return [COMPILED] if trial.backend.traits.wraps and not found else found

    def for_replay(self, lab: Lab, backend: Backend, entry: Entry, case: Case) -> tuple[Backend, Case]:
        if not self.lists_operators_on(backend.base):
            raise CannotReplay("it is a case of torch's OpInfo")
        ready, absent = lab.probe([replace(backend.spec, subject=self.name)])
        if not ready:
            raise CannotReplay(f"torch's OpInfo cannot be read: {min(absent.values())}")
        return ready[0], case

    def notation(self, case: Case) -> str:
        params, call = case.call.params, arguments_of(case)
        names = {view: f"x{i}" for i, view in enumerate(case.inputs)}
        text = f"{case.op}({text_of(call)}{', out=…' if params['form'] == 'out' else ''})"
        text = modules.notation(case) if modules.is_a_module(case.op) else text
        if params["form"] in IN_PLACE_FORMS:
            text += " in place"
        for kind, over, seeds, axes in case.transforms:
            if kind == "vmap":
                details = [f"axis {axis} of {names.get(view, 'a seed')}" for view, axis in zip(over, axes)]
            else:
                details = [*(names[view] for view in over), *(f"seed {operand(case, each)}" for each in seeds)]
            text = f"{kind}({text}; {', '.join(details)})"
        used = {each.id for each in ast.walk(call) if isinstance(each, ast.Name)}
        given = [f"{name}={operand(case, view)}" for view, name in names.items() if name in used]
        layouts = {"out": params["out"], "seeds": params["cotangent"]}
        given += [f"{layout} {what}" for what, layout in layouts.items() if layout != "packed"]
        return f"{text} with {', '.join(given)}" if given else text


def _is_refused(backend: Backend, case: Case) -> bool:
    """Say whether the operator raises on these operands in its plainest form."""
    return bool(backend.ask(("refusal", replace(case, earlier=())), PATIENCE))


def _must_work(backend: Backend, case: Case, message: str) -> bool:
    """Say whether an exception is no refusal: only the compiler raises it, or a dtype that OpInfo lists never works."""
    params = case.call.params
    with contextlib.suppress(Lost):
        blames_the_compiler = must_compile(backend, case) and not is_a_refusal(backend, case, message)
        if blames_the_compiler and params["form"] == "function" and not _is_refused(backend, case):
            return True
        if backend.ask(("refuses_every_sample", case.op, params["variant"], case.dtype), HANG_SECONDS):
            return not _is_refused(backend, in_dtype(case, OTHER_DTYPE.get(case.dtype, "float64")))
    return False


SUBJECT = OpInfoSubject()
