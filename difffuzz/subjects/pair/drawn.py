"""Cases from a pair's own strategy. The worker draws them and shrinks them, as only it has the user's file."""

from collections.abc import Iterator

from difffuzz.backends.client import Backend
from difffuzz.backends.process import START_PATIENCE
from difffuzz.case.edit import with_params
from difffuzz.case.model import Case
from difffuzz.oracle.discrepancy import Discrepancy
from difffuzz.subjects.pair.domain import Domain, domain_of, varied, with_gradient
from difffuzz.subjects.pair.generator import Generated, PairGenerator
from difffuzz.subjects.pair.record import DRAWN
from difffuzz.subjects.pair.smaller import within

MOST_CANDIDATES = 500


def drawn(backend: Backend, seed: int) -> Iterator[Generated]:
    """Yield the cases that the strategy gives for one seed."""
    whole, gradients = domain_of(backend.traits), bool(backend.traits.derivatives)
    for number, domain in enumerate(backend.ask(("draws", seed), START_PATIENCE)):
        case, lengths, features = PairGenerator(within(whole, domain), False, gradients, seed).example(own=False)
        yield Generated(
            with_params(case, drawn=(seed, number), twice=whole.params["deterministic"]), lengths, features | {DRAWN}
        )


class SimplerDraws:
    """The candidates of a pass that repeats. It learns that one has failed by being given it as the case."""

    def __init__(self, backend: Backend) -> None:
        self._backend, self._verdicts = backend, list[bool]()
        self._last: Case | None = None

    def __call__(self, case: Case, _: Discrepancy) -> Iterator[Case]:
        if case is self._last:
            self._verdicts[-1] = True
        while len(self._verdicts) < MOST_CANDIDATES and (domain := self._next(case)):
            self._verdicts.append(False)
            self._last = _like(case, within(domain_of(self._backend.traits), domain))
            yield self._last

    def _next(self, case: Case) -> Domain | None:
        found: Domain | None = self._backend.ask(("simpler", case.call.params["drawn"], self._verdicts), START_PATIENCE)
        return found


def _like(case: Case, domain: Domain) -> Case:
    """Make a case of a domain's example, with the settings and the gradients of another case."""
    made = domain.case(domain.example, **case.call.params)
    wrt = [i for i, arg in enumerate(domain.args) if arg.gradient] if varied(case) else []
    if not (wrt or case.call.params["trained"]):
        return made
    return with_gradient(made, wrt, case.read(case.seeds[0]), case.call.params["cotangent"])
