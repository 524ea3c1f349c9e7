"""Calls under vjp, jvp and vmap: right ones pass, planted faults are found, and their entries keep and replay."""

import json
from dataclasses import replace

import numpy as np
import pytest

import difffuzz
from difffuzz.errors import InputError
from difffuzz.findings.codec import decode
from difffuzz.findings.stored import restore, store, validate
from difffuzz.operators.catalogue import BUILT_IN
from difffuzz.operators.evaluate import Reading, evaluate
from difffuzz.operators.operands import build_case
from difffuzz.oracle.comparison import References
from difffuzz.strategies.expand import Expander
from difffuzz.strategies.template import Slot, Step, Template
from difffuzz.strategies.transforms import LONE, NESTED
from tests.conftest import FIXTURE, examine, judge

FORMAT_4 = FIXTURE.with_name("corpus-format-4")
# exp's forward formula is off for negative operands, and multiply's batching rule mixes up a batch that is not first.
FAULTY = """
from dataclasses import replace
import torch
from difffuzz.backends.adapters import torch as built_in

class Exp(torch.autograd.Function):
    generate_vmap_rule = True
    forward = staticmethod(lambda x: x.exp())
    @staticmethod
    def setup_context(ctx, inputs, y):
        ctx.save_for_backward(y), ctx.save_for_forward(y)
    @staticmethod
    def backward(ctx, g):
        return g * ctx.saved_tensors[0]
    @staticmethod
    def jvp(ctx, t):
        return t * torch.where(ctx.saved_tensors[0] < 0.5, 1.001, 1).to(t.dtype) * ctx.saved_tensors[0]

class Negative(torch.autograd.Function):
    forward = staticmethod(lambda x: -x)
    setup_context = staticmethod(lambda *_: None)
    backward = jvp = staticmethod(lambda _, g: -g)
    @staticmethod
    def vmap(info, axes, x):
        return (-x).flip(axes[0]) if axes[0] else -x, axes[0]

def gradients(*_):
    raise NotImplementedError

plain = built_in.adapter()
calls = {"exp": "Exp.apply({0})", "negative": "Negative.apply({0})"}
adapter = replace(plain, name="mine", namespace="", calls=calls, operators=False, forks=True, view=None, threads="")
"""


@pytest.mark.parametrize("nest", LONE + NESTED, ids="-".join)
@pytest.mark.parametrize("name", ["torch", "jax"])
def test_right_results_pass_and_others_do_not(backend, name, nest):
    operands = Slot((2, 3), "float64"), Slot((3, 4), "float64")
    template = Template((Step(BUILT_IN["matmul"], operands),), nest=nest, varied=None if nest[1:] else 1)
    case = Expander(len(str(nest))).cover(template, 2)
    validate(store(case), BUILT_IN)
    assert restore(store(case), BUILT_IN).transforms == case.transforms and case.nest == nest
    ((outcome, verdict),) = examine(backend(name), References(case))
    assert verdict.values and not verdict.discrepancies
    corrupted = replace(outcome, outputs=tuple(each._replace(values=each.values + 1e-6) for each in outcome.outputs))
    assert judge(References(case), corrupted, name).discrepancies


def test_a_campaign_finds_a_fault_in_forward_mode_and_one_under_vmap(cli, tmp_path):
    (tmp_path / "mine.py").write_text(FAULTY)
    words = "run", "-b", "mine.py", "--dtype", "float32", "--op", "exp,negative", "--seed", 1, "-j1"
    _, report = cli.report(*words, "--max-cases", 4000)
    found = {(each["op"], tuple(each["transforms"]), each["cause"]): each for each in report["findings"][::-1]}
    found = {key: each for key, each in found.items() if each["gradient"] < 2}  # No such Function can be nested.
    assert found.keys() == {("exp", ("jvp",), "forward-mode"), ("negative", ("vmap",), "vmap")}
    assert [each["elements"] <= 2 for each in found.values()] == [True, True]
    script = cli("show", found["exp", ("jvp",), "forward-mode"]["id"], "--script", "-b", "mine.py").stdout
    assert "torch.func.jvp(lambda x: Exp.apply(x), (x,), (dx,))[1]" in script
    assert "AssertionError: got " in cli.python(script).stderr


def test_check_takes_transforms():
    x = np.array([[0.5, 1], [2, 3]])
    result = difffuzz.check("sin", x, transforms=["vjp", "JVP", "vmap"], backends=["torch"])
    assert not result.findings
    np.testing.assert_allclose(result.outputs["torch"], -np.sin(x))
    with pytest.raises(InputError, match="each vmap needs an axis"):
        difffuzz.check("sin", x[0], transforms="vmap,vmap")


@pytest.mark.parametrize(
    "change, complaint",
    [
        ({}, None),
        ({"axes": [5]}, "a mapped axis does not exist"),
        ({"over": []}, "must be over some of its arrays"),
        ({"kind": "jvp"}, "not that of its transforms"),
    ],
)
def test_format_4_opens_and_a_malformed_transform_is_refused(change, complaint):
    (path,) = FORMAT_4.glob("negative-*.json")
    stored = json.loads(path.read_text())
    stored["case"]["transforms"][0] |= change
    if complaint:
        with pytest.raises(ValueError, match=complaint):
            decode(json.dumps(stored))
    else:
        assert (stored["format"], decode(json.dumps(stored)).transforms) == (4, ("vmap",))


@pytest.mark.parametrize("op", ["prod", "cumulative_prod"])
def test_a_second_derivative_of_a_product_beside_a_zero_is_not_taken_for_zero(op):
    case = build_case(op, [np.array([0.0, 2.0])], {}, transforms=["jvp", "jvp"])
    (second,) = evaluate(case, Reading("float64"))
    assert not abs(second.mid.ravel()[-1] - 2) > second.rad.ravel()[-1]
