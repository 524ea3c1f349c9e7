"""Compiles several candidates of a shrinker in one graph, where each compile takes a second or more."""

import itertools
from collections.abc import Iterator

from difffuzz.case.model import Case, Outcome
from difffuzz.oracle.comparison import References
from difffuzz.oracle.discrepancy import FATAL
from difffuzz.shrink.shrinker import fingerprint
from difffuzz.triage.trial import Trial

AT_ONCE = 6
SLOW_COMPILE = 0.5  # Seconds.


class Foresight:
    """Rules candidates out. One that fails among the others is then run alone, as only that counts."""

    def __init__(self, trial: Trial) -> None:
        self._trial, traits = trial, trial.backend.traits
        is_slow = traits.specializes and traits.compile_seconds > SLOW_COMPILE
        self._pays = is_slow and traits.subject == "catalogue" and trial.failure.kind not in (*FATAL, "error")
        self._outcomes: dict[int, Outcome] = {}

    def run_ahead(self, candidate: Case, following: Iterator[Case]) -> None:
        if not self._pays or candidate.stage or not _can_share(candidate, candidate):
            return
        if fingerprint(candidate) not in self._outcomes:
            others = (each for each in itertools.islice(following, 2 * AT_ONCE) if _can_share(candidate, each))
            cases = dict(itertools.islice(((fingerprint(x), x) for x in itertools.chain([candidate], others)), AT_ONCE))
            outcomes = self._trial.backend.run_in_one_graph([*cases.values()]) if len(cases) > 1 else None
            self._outcomes |= {key: outcome for key, (outcome,) in zip(cases, outcomes or ())}

    def has_passed(self, candidate: Case) -> bool:
        outcome, trial = self._outcomes.get(fingerprint(candidate)), self._trial
        if not outcome or outcome.status != "returned":
            return False
        return not trial.lab.judge_closely(trial.backend, References(candidate), outcome).verdict.discrepancies


def _can_share(one: Case, other: Case) -> bool:
    is_plain = not (other.earlier or other.needs_transforms)
    return is_plain and (one.stage, one.contexts, one.nest) == (other.stage, other.contexts, other.nest)
