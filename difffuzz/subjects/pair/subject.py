"""A pair as a subject."""

import re
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from difffuzz.backends.adapter import Traits
from difffuzz.backends.client import PATIENCE, Backend
from difffuzz.backends.process import KILLED, START_PATIENCE, Lost
from difffuzz.campaign.source import Search, Source
from difffuzz.case.measured import Measured
from difffuzz.case.model import Case, Outcome
from difffuzz.case.notation import operand
from difffuzz.findings.entry import Entry
from difffuzz.findings.identity import Identity, identify
from difffuzz.oracle.comparison import References
from difffuzz.oracle.discrepancy import ON_THE_EXAMPLE, Discrepancy, Verdict, raised
from difffuzz.oracle.measured import Measure, judge_measured
from difffuzz.shrink.shrinker import Passes
from difffuzz.subject import CannotReplay, Description, Purpose
from difffuzz.subjects.measured.subject import MeasuredSubject, still_fails
from difffuzz.subjects.pair import locating, passes, script, storage, summary, variations
from difffuzz.subjects.pair.causes import PairExperiments, rules_for
from difffuzz.subjects.pair.domain import Domain, domain_of, output_names
from difffuzz.subjects.pair.drawn import SimplerDraws
from difffuzz.subjects.pair.limits import narrowed
from difffuzz.subjects.pair.placing import placed
from difffuzz.subjects.pair.record import SIDE_EFFECTS, pair_of
from difffuzz.subjects.pair.reference import start_reference_worker
from difffuzz.subjects.pair.replaying import replayable
from difffuzz.subjects.pair.smaller import domain_for
from difffuzz.triage.budget import shrinker_for
from difffuzz.triage.causes import Cause
from difffuzz.triage.lab import Examined, Lab
from difffuzz.triage.scoping.variations import Variations
from difffuzz.triage.trial import Trial

OUT_OF_MEMORY = re.compile("out of memory|can't allocate|^MemoryError")


class PairSubject(MeasuredSubject):
    name = "pair"
    must_answer = True
    reference_patience = START_PATIENCE
    distinctions = ("cotangent",)
    announces_suspects = True
    why_not_shrunk_later = "only `compare` knows the limits of a pair's inputs"

    settings = staticmethod(variations.settings)
    encode = staticmethod(storage.encode)
    decode = staticmethod(storage.decode)
    validate = staticmethod(storage.validate)
    script = staticmethod(script.parts)
    doubts = staticmethod(summary.doubts)
    summary = staticmethod(summary.section)

    def connected(self, backend: Backend, traits: Traits) -> Traits:
        """Apply the user's limits, and call the kernel once to see whose arrays it takes and whether it compiles."""
        while not traits.details.args:  # Asking the reference has tripped an assertion of its device.
            backend.refresh()
            traits = backend.ask_or_fail("traits", traits.details.tripping)
        domain = narrowed(domain_of(traits), backend.spec.limits)
        if not domain.isolated:
            start_reference_worker(backend, domain_of(traits))
        start, built = time.monotonic(), backend.building
        patience = 2 * (START_PATIENCE if traits.compile_seconds or domain.pair.module else PATIENCE)
        try:
            tried: Traits = backend.ask(("try_kernel", domain), patience)
        except Lost:  # The run will meet that crash or hang again, and needs its budget to report it.
            domain = replace(domain, doubts=(*domain.doubts, "The first call of {} gave no answer."))
            return traits._replace(details=domain, building=built + time.monotonic() - start)
        return tried._replace(building=built + time.monotonic() - start) if tried.compile_seconds else tried

    def further_patience(self, case: Case) -> float:
        return START_PATIENCE if pair_of(case).full_size or case.call.params["opcheck"] else 0

    def sources(self, search: Search) -> Sequence[Source]:
        from difffuzz.subjects.pair.search import PairSource  # It imports Hypothesis, which only a run needs.

        return [PairSource(each, search.plan) for each in search.backends_of(self.name)]

    def judge(self, lab: Lab, backend: Backend, references: References, outcome: Outcome, purpose: Purpose) -> Examined:
        """Judge an outcome. Being killed is a crash too, if the reference lives through the same input."""
        if outcome.message == KILLED:
            outcome = replace(outcome, status="crash")
        return super().judge(lab, backend, references, outcome, purpose)

    def is_invalid(self, backend: Backend, case: Case, outcome: Outcome, measure: Measure) -> bool:
        return any(isinstance(measure(row, 0), str) for row in outcome.rows)

    def judge_error(self, case: Case, outcome: Outcome) -> Discrepancy | None:
        if case.call.params["example"] and not (pair_of(case).full_size and OUT_OF_MEMORY.search(outcome.message)):
            return raised(case, outcome, ON_THE_EXAMPLE, on_example=True)
        return None if outcome.refusal else raised(case, outcome)

    def judge_result(
        self, backend: Backend, case: Case, outcome: Outcome, measure: Measure, purpose: Purpose
    ) -> Verdict:
        verdict = judge_measured(case, outcome, measure, purpose, rules_for(domain_of(backend.traits), case))
        measured = measure(outcome.rows[0], 0)
        if not isinstance(measured, str) and (effects := list(_side_effects(case, outcome, measured))):
            return replace(verdict, discrepancies=effects + verdict.discrepancies, cases=1)
        return verdict

    def identity(self, backend: str, case: Case, failure: Discrepancy) -> Identity:
        """Name a failure, whichever operands have gradients."""
        identity = identify(backend, case, failure)
        needs = (*(each for each in identity.needs if each != "vjp"), *case.call.params["mended"])
        return identity._replace(needs=needs)

    def transforms_of(self, case: Case, output: int) -> Sequence[str]:
        """Leave the gradient out for the kernel's own results, which a case with gradients has too."""
        return case.nest if output >= len(pair_of(case).outputs(())) else ()

    def output_name(self, case: Case, output: int) -> str:
        names = output_names(case)
        return names[min(output, len(names) - 1)] if len(names) > 1 else ""

    def located(self, trial: Trial, has_time: Callable[[], bool]) -> Trial:
        """Go down to the submodule that is wrong, on the plainest call that fails."""
        if pair_of(trial.case).full_size:
            trial = _scaled_down(trial)
        if not pair_of(trial.case).module or pair_of(trial.case).full_size:
            return trial
        shrinker = shrinker_for(trial, None)
        shrinker.shrink(passes.plain_call())
        plain = replace(trial, case=shrinker.case, failure=shrinker.failure)
        found = locating.located(plain, has_time)
        return replace(found, of_the_whole=trial.failure) if pair_of(found.case).part else trial

    def passes(self, trial: Trial) -> Passes:
        if pair_of(trial.case).full_size:
            return Passes([], [], still_fails)
        return passes.passes(domain_for(trial.backend, trial.case), SimplerDraws(trial.backend))

    def causes(self, trial: Trial) -> Sequence[Cause]:
        if pair_of(trial.case).full_size:
            return [Cause("full-size", "only at the example's own size")]
        return list(PairExperiments(trial, domain_for(trial.backend, trial.case)).causes())

    def filed(self, draft: Entry, trial: Trial, causes: Sequence[Cause]) -> Entry:
        """Say where a new entry goes wrong, and give it an id that includes the kinds of its causes."""
        entry = placed(draft, trial)
        if trial.of_the_whole and (entry.kind, trial.of_the_whole.kind) == ("precision", "value"):
            entry = replace(entry, kind="value", severity="high")  # A slight error has grown in the later layers.
        variant = [*(each.name for each in causes), *([entry.where] if entry.where else [])]
        identity = self.identity(draft.backend, trial.case, trial.failure)._replace(variant=" ".join(variant))
        return replace(entry, id=identity.id)

    def is_a_stand_in(self, case: Case) -> bool:
        return pair_of(case).full_size

    def variations(self, trial: Trial) -> Variations | None:
        """Nothing says how a draw from the user's strategy may be changed, and an example at full size is not sent."""
        is_fixed = pair_of(trial.case).full_size or domain_for(trial.backend, trial.case).drawn
        return None if is_fixed else variations.PairVariations(trial)

    def for_replay(self, lab: Lab, backend: Backend, entry: Entry, case: Case) -> tuple[Backend, Case]:
        domain = backend.traits.details
        if not isinstance(domain, Domain):
            raise CannotReplay(f"it is a case of {entry.backend}, which -b can name")
        return backend, replayable(backend, domain, case)

    def notation(self, case: Case) -> str:
        pair, layout = pair_of(case), case.call.params["cotangent"]
        arguments = ", ".join(f"{name}={operand(case, view)}" for name, view in zip(pair.names, case.inputs))
        arguments = f"*{pair.example}()" if pair.full_size else arguments
        call = f"{'.'.join(filter(None, (pair.kernel, pair.part)))}({arguments})"
        call += "".join(f", {pair.names[n]} with strides {strides}" for n, strides in case.call.params["strides"])
        if not case.gradient:
            return call
        cotangent = "cotangent" if layout == "packed" else f"{layout} cotangent"
        return f"gradient of {call}, {cotangent} repeating {operand(case, case.seeds[0])}"

    def describe(self, entry: Entry) -> Description:
        pair = storage.stored_pair(entry.case)
        outputs = pair.outputs(entry.case.calls[0].params["wrt"], storage.model_params(entry.case)["trained"])
        return super().describe(entry)._replace(outputs=outputs, operands=pair.names)


def _scaled_down(trial: Trial) -> Trial:
    """Return the same failure on the scaled-down example, if that has it."""
    domain = domain_of(trial.backend.traits)
    found = trial.fails_alike(case := domain.case(domain.example))
    return replace(trial, case=case, failure=found, unshrunk=case) if found else trial


def _side_effects(case: Case, outcome: Outcome, measured: Sequence[Measured]) -> Iterator[Discrepancy]:
    """Yield a failure for each side effect that neither the user has allowed nor the reference has too."""
    params, names = case.call.params, pair_of(case).names
    for row, buffer, position, _, _, name in outcome.side_effects:
        allowed = {
            "aliases-input": name == "aliases-input" and position < len(measured) and measured[position].aliases,
            "changed-cotangent": "cotangent" in params["overwrite"],
            "reuses-its-result": "result" in params["overwrite"],
            "unrepeatable": not params["deterministic"],
        }
        if not allowed.get(name):
            words = SIDE_EFFECTS[name].format(f"`{names[min(buffer, len(names) - 1)]}`")
            yield Discrepancy("memory", row=row, output=buffer, index=(position,), got=words, side_effect=name)


SUBJECT = PairSubject()
