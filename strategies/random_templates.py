"""Has Hypothesis draw calls freely, as templates: the operator, its dtype, shapes, strides and scalar positions."""

from collections.abc import Mapping, Sequence

import hypothesis
from hypothesis import strategies as st

from difffuzz.case.operator import Catalogue
from difffuzz.operators.catalogue import CHAIN
from difffuzz.strategies.calls import CallSupport, choose_form_and_layouts, plain_call
from difffuzz.strategies.programs.generate import chain
from difffuzz.strategies.template import Template, picker

AT_ONCE = 50  # Each call of Hypothesis has a price, and it refuses a much larger example.


@st.composite
def templates(
    draw: st.DrawFn, ops: Sequence[str], dtypes: Mapping[str, Sequence[str]], support: CallSupport, catalogue: Catalogue
) -> list[Template]:
    """Draw templates of these operators, or of "chain", each in one of its dtypes. Repeat the likelier ones."""
    pick, drawn = picker(draw), []
    for _ in range(AT_ONCE):
        name = pick(ops)
        dtype = pick(dtypes[name])
        template = chain(pick, dtype) if name == CHAIN else plain_call(pick, catalogue[name], dtype)
        drawn.append(choose_form_and_layouts(pick, template, support))
    return drawn


def one_example(strategy: st.SearchStrategy[list[Template]], seed: int) -> list[Template]:
    """Have Hypothesis draw a single random example.

    Hypothesis follows each example with several near copies, which would spend most of a run on a few shapes. So it
    may make only two examples. Its first is always the simplest, here None, and the second is the random one.
    """
    drawn: list[Template] = []

    @hypothesis.seed(seed)
    @hypothesis.settings(
        max_examples=2,
        database=None,
        deadline=None,
        derandomize=False,
        phases=[hypothesis.Phase.generate],
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    @hypothesis.given(st.none() | strategy)
    def collect(batch: list[Template] | None) -> None:
        drawn.extend(batch or ())

    collect()
    return drawn
