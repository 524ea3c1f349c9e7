"""A measured failure that comes every time is studied as such."""

from dataclasses import replace

from difffuzz.backends.spec import parse
from difffuzz.config.settings import Project
from difffuzz.subjects.pair.domain import domain_of
from difffuzz.triage.investigate import Investigator
from difffuzz.triage.suspect import Suspect

PAIR = """
import numpy as np
reference, kernel = np.exp, lambda x: np.exp(x) * np.float32(1.001)
def example(): return np.ones(8, "float32")
"""


def test_a_failure_whose_worst_element_has_changed_is_not_taken_for_a_rare_one(tmp_path):
    (tmp_path / "pair.py").write_text(PAIR)
    with Project().lab() as lab:
        (backend,), _ = lab.open([parse(str(tmp_path / "pair.py"))])
        domain = domain_of(backend.traits)
        case = domain.case(domain.example)
        (failure,) = lab.examine(backend, case).verdict.discrepancies
        seen = replace(failure, ulps=10 * failure.ulps, bound=10 * failure.bound)
        entry = Investigator(lab, [backend]).investigate(Suspect(backend, case, seen))
    assert (entry.kind, entry.repeats, entry.elements) == ("precision", "always", 1)
