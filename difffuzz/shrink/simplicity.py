"""What "simpler" means, for every subject."""

from typing import NamedTuple

from difffuzz.case.model import Case


class Complexity(NamedTuple):
    """Of two cases, the simpler has less of the first of these in which they differ.

    Shrinking never adopts a more complex case. Among values and dtypes, each pass offers the plainest first.
    """

    earlier_calls: int
    threads: int
    vmaps: int
    derivatives: int
    calls: int
    results: int
    writes: int
    forward_derivatives: int
    other_call_forms: int
    strided_arrays: int
    elements: int  # Of the largest operand.
    axes: int
    parameters: int  # Those that are not the default.


def complexity(case: Case) -> Complexity:
    defaults = case.call.operator.params
    return Complexity(
        earlier_calls=sum(each.rows for each in case.earlier),
        threads=case.threads,
        vmaps=case.nest.count("vmap"),
        derivatives=case.gradient,
        calls=len(case.calls),
        results=len(case.returns),
        writes=sum(len(call.targets) for call in case.calls),
        forward_derivatives=case.nest.count("jvp"),
        other_call_forms=sum(call.form != "function" for call in case.calls),
        strided_arrays=sum(not view.packed for view in case.views),
        elements=case.elements,
        axes=sum(len(view.shape) for view in case.inputs),
        parameters=sum(value != defaults.get(name) for name, value in case.call.params.items()),
    )
