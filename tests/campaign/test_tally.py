"""What a run counts."""

import numpy as np

from difffuzz.campaign.tally import Tally
from difffuzz.case.model import Outcome
from difffuzz.operators.operands import build_case
from difffuzz.oracle.discrepancy import Verdict


def test_only_a_plain_call_that_raises_counts_against_its_operator():
    tally = Tally()
    for gradient in 0, 1, 1:
        case = build_case("exp", [np.ones(2)], {}, gradient=gradient)
        tally.count("jax", case, Outcome((0,), "raised", "ValueError: unexpected"), Verdict())
    assert [tally.counts["jax", "exp", "float64", measure] for measure in ("failed", "refused")] == [1, 2]
