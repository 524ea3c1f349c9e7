"""Has the next few candidates of a shrinker built together, where each build takes a second or more."""

import itertools
from collections.abc import Iterator

from difffuzz.case.model import Case
from difffuzz.oracle.discrepancy import FATAL
from difffuzz.shrink.shrinker import fingerprint
from difffuzz.triage.trial import Trial

AT_ONCE = 4  # Those after the first that fails are built in vain.


class Foresight:
    def __init__(self, trial: Trial) -> None:
        self._backend = trial.backend
        self._pays = trial.backend.traits.builds_together and trial.failure.kind not in FATAL
        self._built: set[int] = set()

    def build_ahead(self, candidate: Case, following: Iterator[Case]) -> None:
        if self._pays and not candidate.stage and fingerprint(candidate) not in self._built:
            cases = [candidate, *itertools.islice(following, AT_ONCE - 1)]
            self._built.update(map(fingerprint, cases))
            self._backend.build_ahead(cases)
