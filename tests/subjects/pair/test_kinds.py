"""What an example shows of its values is kept in every case, and in every step of shrinking."""

import numpy as np
import pytest

from difffuzz.backends.spec import Limits, Spec
from difffuzz.subjects.pair.domain import operands_of
from difffuzz.subjects.pair.generator import PairGenerator
from difffuzz.subjects.pair.limits import narrowed
from difffuzz.subjects.pair.worker import PairWorker

HEAD = """
import numpy as np
rng = np.random.default_rng(0)
square = rng.normal(size=(6, 6))
def reference(*args):
    return {result}
kernel = reference
def example():
    return {example}
"""


@pytest.fixture
def cases(tmp_path):
    def cases(example, result="args[0] * 1.0", **limits):
        (tmp_path / "pair.py").write_text(HEAD.format(example=example, result=result))
        names = ("kernel", "reference"), ("reference", "reference")
        spec = Spec(str(tmp_path / "pair.py"), names=names, limits=Limits(**limits))
        domain = narrowed(PairWorker(spec, None).requests()["traits"]().details, spec.limits)
        generator, rng, made = PairGenerator(domain, True, False, 1), np.random.default_rng(1), []
        for _ in range(40):
            case = generator.case([axis.nearest(int(rng.integers(1, 20))) for axis in domain.axes], 2).case.take([1])
            made += [case, domain.with_length(case, 0, 2), domain.with_operand(case, len(domain.args) - 1, np.array(1))]
        return [[values for _, values in operands_of(each)] for each in made]

    return cases


@pytest.mark.parametrize(
    ("example", "holds"),
    [
        ("rng.permutation(9)", lambda x: sorted(x) == list(range(len(x)))),
        ("np.sort(rng.normal(size=9))", lambda x: (np.diff(x) >= 0).all()),
        ("square / np.linalg.norm(square, axis=1, keepdims=True)", lambda x: np.allclose((x * x).sum(1), 1, 1e-4)),
        ("rng.dirichlet(np.ones(5), 4)", lambda x: np.allclose(x.sum(1), 1, 1e-4) and x.min() >= 0),
        ("np.eye(5)[[1, 3, 3, 0]]", lambda x: ((x == 1).sum(1) == 1).all() and np.isin(x, [0, 1]).all()),
        ("np.tril(square)", lambda x: x.shape[0] == x.shape[1] and (x == np.tril(x)).all()),
        ("np.triu(np.full((6, 6), -np.inf), 1)", lambda x: (x == np.triu(np.full(x.shape, -np.inf), 1)).all()),
        ("square + square.T", lambda x: np.allclose(x, x.T)),
        ("square @ square.T", lambda x: np.allclose(x, x.T) and np.linalg.eigvalsh(x).min() > 0),
        ("(np.arange(7) < [[7], [4]]).astype(int)", lambda x: np.isin(x, [0, 1]).all() and x.any(1).all()),
        ("np.where(np.arange(7) < [[7], [4]], 0, -np.inf)", lambda x: np.isin(x, [0, -np.inf]).all()),
    ],
)
def test_a_kind_of_value_is_kept_and_still_varied(cases, example, holds):
    made = [x for (x,) in cases(example)]
    assert all(map(holds, made)) and len({x.tobytes() for x in made}) > 10


def test_offsets_rise_from_0_to_the_rows_and_a_number_follows_their_longest_step(cases):
    made = cases("rng.normal(size=(37, 3)), 17, np.array([0, 5, 20, 37])")
    for x, longest, offsets in made:
        steps = np.diff(offsets)
        assert (offsets[0], offsets[-1], longest) == (0, len(x), steps.max()) and steps.min() > 0
    assert len({offsets.tobytes() for *_, offsets in made}) > 10


def test_a_mask_hides_any_place(cases):
    made = [x for (x,) in cases("(np.arange(7) < [[7], [4]]).astype(int)")]
    assert any((np.diff(x) > 0).any() for x in made)


@pytest.mark.parametrize(
    ("result", "limits", "untied"),
    [("args[0] - args[0].mean(0)", {}, True), ("args[0] @ args[0]", {}, False), ("args[0] + 1", {"tied": True}, False)],
)
def test_equal_axes_of_one_array_are_untied_where_the_reference_allows_it(cases, result, limits, untied):
    assert any(x.shape[0] != x.shape[1] for (x,) in cases("square", result, **limits)) == untied


def test_axes_of_different_arrays_stay_tied(cases):
    assert all(x.shape == y.shape for x, y in cases("square, square * 2", "args[0].sum() + args[1].sum()"))


def test_indices_in_their_order_are_shuffled(cases):
    assert any((np.diff(index) < 0).any() for _, index in cases("square[:, :4], np.arange(6)", "args[0][args[1]]"))
