"""The catalogue as a subject."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from difffuzz.backends.adapter import Traits
from difffuzz.backends.client import Backend
from difffuzz.backends.pool import Pool
from difffuzz.backends.spec import Spec
from difffuzz.campaign.run import Run
from difffuzz.campaign.source import Search, Source
from difffuzz.campaign.tally import STAGE
from difffuzz.case.dtypes import FLOATS
from difffuzz.case.model import Case, Outcome
from difffuzz.case.nesting import with_gradient
from difffuzz.case.notation import notation
from difffuzz.case.operator import Catalogue
from difffuzz.errors import choose
from difffuzz.findings.entry import ANY_PROGRAM, Entry
from difffuzz.findings.identity import Identity, identify
from difffuzz.findings.schema import StoredCase
from difffuzz.findings.stored import upstream_of, with_upstream, without_values
from difffuzz.operators.catalogue import family_of
from difffuzz.operators.evaluate import result_of
from difffuzz.operators.modes import function_of
from difffuzz.operators.validate import require, validate_call
from difffuzz.oracle.comparison import References
from difffuzz.oracle.discrepancy import FATAL, Discrepancy
from difffuzz.oracle.elements import GROWTH, element_of
from difffuzz.oracle.models import NARROWED
from difffuzz.oracle.severity import severity
from difffuzz.reports.script import ScriptParts
from difffuzz.shrink.shrinker import Passes
from difffuzz.subject import CannotReplay, Description, Purpose, Subject
from difffuzz.subjects.catalogue import answers, extent, judge, script, variations
from difffuzz.subjects.catalogue.causes import diagnose, diagnosis_named
from difffuzz.subjects.catalogue.experiments import CatalogueTrial
from difffuzz.subjects.catalogue.shrink import passes
from difffuzz.triage.causes import Cause
from difffuzz.triage.lab import Examined, Lab
from difffuzz.triage.scoping.variations import Variations
from difffuzz.triage.suspect import Likeness, Suspect
from difffuzz.triage.trial import Trial

OFTEN = 1.5  # A backoff.


class CatalogueSubject(Subject):
    name = "catalogue"
    exact = portable = True
    severity = staticmethod(severity)
    answer = staticmethod(answers.answer)
    output_name = staticmethod(variations.output_name)
    settings = staticmethod(variations.settings)
    notation = staticmethod(notation)

    def connected(self, backend: Backend, traits: Traits) -> Traits:
        if backend.spec.built_in:
            return traits
        for op in (*(traits.ops or ()), *traits.kernels):
            choose(op, backend.catalogue, f"operator in the adapter {backend.spec}:")
        if traits.ops is not None:
            return traits
        # A library may have an operator only as Python's syntax, as in `x + y`.
        functions = [name for name, op in backend.catalogue.items() if not (op.symbol or op.statement)]
        return traits._replace(lacks=(*traits.lacks, *backend.ask_or_fail("lacking", functions)))

    def sources(self, search: Search) -> Sequence[Source]:
        from difffuzz.subjects.catalogue.search import schedule  # It imports Hypothesis, which only a run needs.

        return schedule.backend_groups(search.backends_of(self.name), search.plan)

    def judge(self, lab: Lab, backend: Backend, references: References, outcome: Outcome, purpose: Purpose) -> Examined:
        if purpose == "search":
            return judge.judge_quickly(lab, backend, references, outcome)
        return judge.judge_closely(lab, backend, references, outcome)

    def identity(self, backend: str, case: Case, failure: Discrepancy) -> Identity:
        return identify(backend, case, failure)

    def likeness(self, suspect: Suspect) -> Likeness:
        traits, case, failure = suspect.backend.traits, suspect.case, suspect.failure
        if _is_a_compilers_error(traits, case, failure):
            return Likeness((suspect.backend.label, re.sub(r"\d+", "", failure.got)))
        identity = identify(suspect.backend.label, case, failure)
        # A much larger error is looked into at once, unless each look costs seconds of compiling.
        graded = failure.kind == "precision" and not traits.specializes
        key = identity, int(math.log(failure.ulps + 1, GROWTH)) if graded else 0, failure.inconsistent
        is_cheap = not traits.compile_seconds and failure.kind not in FATAL and case.gradient < 2
        return Likeness(key, OFTEN) if is_cheap else Likeness(key)

    def passes(self, trial: Trial) -> Passes:
        return passes.passes(trial.backend.traits.wraps, trial.backend.traits.stages)

    def causes(self, trial: Trial) -> Sequence[Cause]:
        cause = diagnose(CatalogueTrial.on(trial))
        return [Cause(cause.name, cause.words)]

    def filed(self, draft: Entry, trial: Trial, causes: Sequence[Cause]) -> Entry:
        cause, identity = diagnosis_named(draft.cause), identify(draft.backend, trial.case, trial.failure)
        if _is_a_compilers_error(trial.backend.traits, trial.case, trial.failure):
            group = identity.group(element_of(trial.case, trial.failure).symptom)
            return replace(draft, why=(), group=group, also_in=("*", ANY_PROGRAM))
        # Each cause has fixed words, which `describe` looks up. So format 1 can hold the entry.
        group = identity.group(cause.name if cause.shared else "")
        return replace(draft, why=(), group=group, also_in=("*",) if cause.name == NARROWED else ())

    def variations(self, trial: Trial) -> Variations:
        return variations.CatalogueVariations(trial)

    def with_extent(self, entry: Entry, trial: Trial) -> Entry:
        return extent.measured(entry, CatalogueTrial.on(trial))

    def encode(self, case: Case, stored: StoredCase) -> StoredCase:
        return with_upstream(stored) if case.cotangent else stored

    def decode(self, stored: StoredCase, catalogue: Catalogue) -> Case:
        require(stored.pair is None, "a case of the catalogue describes no pair")
        case, cotangent = without_values(stored, catalogue), upstream_of(stored)
        return with_gradient(case, cotangent, stored.gradient) if cotangent else case

    def validate(self, case: Case) -> None:
        for number, call in enumerate(case.calls):
            validate_call(call, number)
        if case.needs_transforms:
            varied = (view for each in case.transforms if each.seeds for view in each.over)
            require(all(case.dtype_of(view) in FLOATS for view in varied), "its gradient is no float")

    def for_replay(self, lab: Lab, backend: Backend, entry: Entry, case: Case) -> tuple[Backend, Case]:
        if backend.traits.subject != self.name:
            raise CannotReplay(f"it is a case of {case.op}")
        for each in (*case.earlier, case):
            result_of(each)  # Refuses a call that makes no sense, or is too large, before a worker sees it.
        return backend, case

    def reproduces(self, entry: Entry, failure: Discrepancy) -> bool:
        old = entry.discrepancy
        if old.policy or failure.policy:
            return old.policy == failure.policy
        return failure.kind == old.kind and not (old.kind == "precision" and failure.ulps > GROWTH * old.ulps)

    def may_give_any_value(self, entry: Entry, trial: Trial) -> bool:
        cause = diagnosis_named(entry.cause)
        is_predicted = cause.model is not None and cause.exact and CatalogueTrial.on(trial).fits(cause.model)
        return super().may_give_any_value(entry, trial) or is_predicted

    def describe(self, entry: Entry) -> Description:
        words = diagnosis_named(entry.cause).words
        return Description(function_of(entry.op), family_of(entry.op), [words] if words else [])

    def doubts(self, run: Run) -> Iterator[str]:
        """Cases that stop at an early stage say nothing of the rest of a compiler."""
        judged = {(label, stage) for (label, topic, stage, _), n in run.tally.tried.items() if topic == STAGE and n}
        for label in sorted({label for label, _ in judged if (label, "") not in judged and label in run.counted}):
            yield f"Only the early stages of {label} were judged. Give the run more time or more cases."

    def script(self, entry: Entry, case: Case, pool: Pool, specs: Sequence[Spec], asked: Spec | None) -> ScriptParts:
        return script.parts(entry, case, pool.get(asked) if asked else pool.named(entry.backend, specs, entry.id))


def _is_a_compilers_error(traits: Traits, case: Case, failure: Discrepancy) -> bool:
    """Say whether a compiler has raised for a program. Its message then tells the bug better than the calls do."""
    return traits.wraps and failure.kind == "error" and bool(len(case.calls) > 1 or case.contexts)


SUBJECT = CatalogueSubject()
