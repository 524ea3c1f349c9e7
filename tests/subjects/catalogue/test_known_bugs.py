"""A known bug excuses what it explains, and not another bug beside it."""

from types import SimpleNamespace

import numpy as np
import pytest

from difffuzz.backends.spec import parse
from difffuzz.case.dtypes import FORMATS, cast
from difffuzz.case.model import Data, Outcome
from difffuzz.findings.stored import restore
from difffuzz.operators.catalogue import BUILT_IN
from difffuzz.operators.evaluate import Reading, call_dtypes, evaluate
from difffuzz.subjects.catalogue.experiments import CatalogueTrial
from difffuzz.subjects.catalogue.recognise import id_for, relative
from tests.conftest import shipped_for


def corrupted(case, patience=None):
    """Wrong in every element of every call."""
    working, dtype = call_dtypes(case)[-1]
    outputs = []
    with np.errstate(all="ignore"):
        for number, each in enumerate(evaluate(case, Reading(working))):
            own = case.dtype_of(case.variables[number % len(case.variables)]) if case.gradient else dtype
            right = np.nan_to_num(cast(each.mid, own).astype(each.mid.dtype), posinf=0, neginf=0)
            wrong = np.where(np.abs(right) < 1e4, -3 * right - 7, -7) if own in FORMATS else ~cast(each.mid, own)
            outputs.append(Data(own, cast(wrong, own)))
    return [Outcome((0,), "returned", outputs=tuple(outputs))]


def absorbed(lab, entry, entries):
    traits = SimpleNamespace(name=entry.backend.split(":")[0], version="0", specializes=True, partial=False)
    backend = SimpleNamespace(name=entry.backend, spec=parse(entry.backend), traits=traits, run=corrupted)
    case = restore(entry.case, BUILT_IN)
    outcome, verdict = lab.examine(backend, case)
    trials = [CatalogueTrial(lab, backend, case, each, outcome) for each in verdict.discrepancies if not each.policy]
    return [each.failure for each in trials if id_for(each, {}, entries) in entries or relative(each, entries.values())]


def test_no_known_group_absorbs_a_bug_that_is_wrong_everywhere(pool):
    entries = shipped_for("catalogue")
    groups = {entry.group: entry for entry in sorted(entries.values(), key=lambda each: -each.elements)}
    assert [entry.id for entry in groups.values() if absorbed(pool, entry, entries)] == []


NDTR = """
import difffuzz, scipy.special
adapter = difffuzz.Adapter(name="torch", version="1", load="{data}", calls={"ndtr": %r})
"""


@pytest.mark.parametrize(
    "spelling, x, status",
    [
        ("(1 + scipy.special.erf({0} / 2**0.5)) / 2", -7, "accepted"),  # The known bug itself.
        ("scipy.special.ndtr({0}) * (1 + 1e-9)", 0.5, "open"),  # As many ULP, somewhere else.
        ("scipy.special.ndtr({0}) * -3", -3, "open"),  # In the same place, and far worse.
    ],
)
def test_a_known_bug_covers_its_own_inputs_and_size_of_error(tmp_path, cli, spelling, x, status):
    (tmp_path / "mine.py").write_text(NDTR % spelling)
    _, report = cli.report("check", "ndtr", f"f64:[{x}]", "-b", "mine.py")
    assert [each["status"] for each in report["findings"]] == [status]


TAKE = """
import difffuzz, numpy as np
def take(x, indices):
    return np.take(x, indices.astype("int32").clip(-len(x), len(x) - 1)) + %d
adapter = difffuzz.Adapter(name="jax", version="1", load="{data}", calls={"take_along_axis": "take({0}, {1})"})
"""


@pytest.mark.parametrize("shift, status", [(0, "accepted"), (5, "open")])
def test_a_known_bug_of_huge_indices_is_known_unless_small_ones_fail_too(tmp_path, cli, shift, status):
    (tmp_path / "mine.py").write_text(TAKE % shift)
    _, report = cli.report("check", "take_along_axis", "f32:[1, 2]", f"i64:[{2**33}]", "mode=clip", "-b", "mine.py")
    assert [each["status"] for each in report["findings"]] == [status]
