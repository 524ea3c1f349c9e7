"""A known bug excuses what it explains, and not another bug beside it."""

from types import SimpleNamespace

import numpy as np
import pytest

from difffuzz.backends.pool import lacks_a_driver
from difffuzz.backends.spec import parse
from difffuzz.case.dtypes import FORMATS, cast
from difffuzz.case.model import Data, Outcome
from difffuzz.config.settings import Project
from difffuzz.findings.stored import restore
from difffuzz.operators.catalogue import BUILT_IN
from difffuzz.operators.evaluate import Reading, call_dtypes, evaluate
from difffuzz.oracle.comparison import References
from difffuzz.oracle.discrepancy import Discrepancy
from difffuzz.subjects.catalogue.ablations import without_ties
from difffuzz.subjects.catalogue.control import control
from difffuzz.subjects.catalogue.judge import judge_quickly
from difffuzz.triage.known import Known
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


def absorbed(lab, entry):
    """Whether a known bug covers all that a backend gets wrong in a plain call, which the real one gets right."""
    traits = SimpleNamespace(name=entry.backend.split(":")[0], version="0", specializes=True, partial=False, kernels=())
    spec, traits.on_a_device, traits.stages = parse(entry.backend), False, ()
    backend = SimpleNamespace(
        name=entry.backend, spec=spec, base=spec, traits=traits, run=corrupted, start_baseline=None
    )
    case = control(restore(entry.case, BUILT_IN))
    case = without_ties(case, Discrepancy("value")) or case
    failures = judge_quickly(lab, backend, References(case), *corrupted(case)).verdict.discrepancies
    if not (failures and all(lab.known.recognised(backend, case, each).known for each in failures)):
        return False
    if lacks_a_driver(spec):
        return True
    real = lab.get(spec)
    return not entry.is_fixed_in(real.traits.version) and not lab.examine(real, case).verdict.discrepancies


def test_no_known_bug_covers_a_plain_call_that_is_always_wrong():
    entries = shipped_for("catalogue").values()
    plain = {(e.backend, e.op, e.dtype): e for e in entries if not e.transforms and "+" not in e.op and e.rate == 1}
    with Project().lab() as lab:
        lab.known = Known(BUILT_IN, entries)
        assert [entry.id for entry in plain.values() if absorbed(lab, entry)] == []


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
def take(x, indices, mode):
    return np.take(x, indices.astype("int32").clip(-len(x), len(x) - 1)) + %d
adapter = difffuzz.Adapter(name="jax", version="1", load="{data}", calls={"take_along_axis": "take({0}, {1}, {mode})"})
"""


@pytest.mark.parametrize("index, shift, status", [(2**33, 0, "accepted"), (0, 5, "open")])
def test_a_known_bug_of_huge_indices_covers_no_small_ones(tmp_path, cli, index, shift, status):
    (tmp_path / "mine.py").write_text(TAKE % shift)
    _, report = cli.report("check", "take_along_axis", "f32:[1, 2]", f"i64:[{index}]", "mode=clip", "-b", "mine.py")
    assert [each["status"] for each in report["findings"]] == [status]
