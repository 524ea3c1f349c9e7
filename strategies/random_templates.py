"""Has Hypothesis draw random calls and chains of calls, as templates: cases that have no values yet."""

from collections.abc import Sequence

import hypothesis
from hypothesis import strategies as st

from difffuzz.case.operator import Catalogue
from difffuzz.operators.catalogue import CHAIN
from difffuzz.strategies.calls import CallSupport, choose_form_and_layouts, plain_call
from difffuzz.strategies.programs.generate import chain
from difffuzz.strategies.template import Template, picker

Cell = tuple[str, str]  # An operator, or "chain", and a dtype.


@st.composite
def templates(draw: st.DrawFn, cells: Sequence[Cell], support: CallSupport, catalogue: Catalogue) -> list[Template]:
    """Draw a template for each operator and dtype."""
    pick = picker(draw)
    drawn = (chain(pick, dtype) if name == CHAIN else plain_call(pick, catalogue[name], dtype) for name, dtype in cells)
    return [choose_form_and_layouts(pick, template, support) for template in drawn]


def draw_templates(cells: Sequence[Cell], support: CallSupport, seed: int, catalogue: Catalogue) -> list[Template]:
    """Have Hypothesis draw a template for each operator and dtype, all in a single example.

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
    @hypothesis.given(st.none() | templates(cells, support, catalogue))
    def collect(batch: list[Template] | None) -> None:
        drawn.extend(batch or ())

    collect()
    return drawn
