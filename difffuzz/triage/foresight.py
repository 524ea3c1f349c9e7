"""Has the next few candidates of a shrinker, or experiments, built together, where a build takes a second or more."""

import itertools
from collections.abc import Iterable, Iterator

from difffuzz.case.model import Case
from difffuzz.oracle.discrepancy import FATAL
from difffuzz.shrink.shrinker import fingerprint
from difffuzz.triage.trial import Trial

AT_ONCE = 4  # Those after the first that fails are built in vain.
EXPERIMENTS_AT_ONCE = 10  # All of them run, unless the time is up.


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

    def built_together(self, cases: Iterable[Case | None]) -> Iterator[Case | None]:
        """Yield cases that will all be run, each few after one build."""
        left = iter(cases)
        while some := list(itertools.islice(left, EXPERIMENTS_AT_ONCE if self._pays else 1)):
            if len(whole := [each for each in some if each and not (each.stage or each.earlier)]) > 1:
                self._backend.build_ahead(whole)
            yield from some
