"""The domains of a pair's smaller pairs: its submodules, what its strategy draws, and cases that hold saved weights."""

from dataclasses import replace

from difffuzz.backends.client import Backend
from difffuzz.backends.process import START_PATIENCE
from difffuzz.case.model import Case
from difffuzz.subjects.pair.domain import Domain, domain_of
from difffuzz.subjects.pair.record import pair_of


def domain_for(backend: Backend, case: Case) -> Domain:
    """Return the domain that a case belongs to. A smaller pair's has the first case that was asked about as example."""
    whole, pair = domain_of(backend.traits), pair_of(case)
    if pair == whole.pair and not whole.drawn:
        return whole
    if pair not in whole.others or whole.others[pair].drawn:
        found: Domain = backend.ask(("domain", replace(case, earlier=())), START_PATIENCE)
        if found.tripping:
            backend.refresh()
        whole.others[pair] = within(whole, found)
    return whole.others[pair]


def within(whole: Domain, smaller: Domain) -> Domain:
    """Give a smaller pair's domain what is known of the whole, and what the user has asked of that."""
    smaller = replace(smaller, params=whole.params, packed=whole.packed, configurations=whole.configurations)
    if smaller.pair.part:
        return smaller
    wanted = {arg.name for arg in whole.args if arg.gradient}
    args = tuple(arg._replace(gradient=arg.gradient or arg.name in wanted) for arg in smaller.args)
    pair = replace(smaller.pair, framework=whole.pair.framework, bare=False if whole.drawn else smaller.pair.bare)
    return replace(smaller, pair=pair, args=args, state=whole.state)
