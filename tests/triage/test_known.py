"""An accepted bug excuses only itself."""

from dataclasses import replace
from unittest import mock

import numpy as np
import pytest

from difffuzz.backends.spec import parse
from difffuzz.config.settings import Project
from difffuzz.findings.corpus import shipped
from difffuzz.findings.stored import restore
from difffuzz.operators.operands import build_case
from difffuzz.oracle.discrepancy import Discrepancy
from difffuzz.oracle.elements import element_of
from difffuzz.scopes.fit import Sample, fit
from difffuzz.triage.investigate import Investigator
from difffuzz.triage.known import Known
from difffuzz.triage.replay import replay_on
from difffuzz.triage.scoping.measure import measured_scope
from difffuzz.triage.suspect import Suspect
from difffuzz.triage.trial import Trial

ADAPTER = """
import itertools, difffuzz, numpy as np
calls = itertools.count()
def mine(x): return {result}
def slope(function, args, positions, cotangent): return [{slope}]
adapter = difffuzz.Adapter(
    name="mine", version="2", load="{{data}}", calls={{"{op}": "mine({{0}})"}},
    dtypes=("float16", "float32", "float64"), derivatives=("slope",),
)
"""
ONE = np.ones(1, "float32")


@pytest.fixture
def lab():
    with Project().lab() as started:
        yield started


@pytest.fixture
def mine(lab, tmp_path):
    """Start a backend that gives this `result` for `x`, and this gradient."""

    def start(result, op="exp", slope="None"):
        path = tmp_path / f"mine{len(list(tmp_path.iterdir()))}.py"
        path.write_text(ADAPTER.format(op=op, result=result, slope=slope))
        return lab.get(parse(str(path)))

    return start


def found(lab, backend, x=ONE, op="exp", **options):
    case = build_case(op, [x], {}, **options)
    failure, *_ = lab.examine(backend, case).verdict.discrepancies
    return Investigator(lab, [backend]).investigate(Suspect(backend, case, failure))


def accept(lab, entry):
    lab.known = Known(lab.catalogue, [replace(entry, status="accepted")])


def test_an_intermittent_bug_is_not_filed_as_the_accepted_one_beside_it(lab, mine):
    accept(lab, found(lab, mine("np.exp(x) * 1.05")))
    entry = found(lab, mine("np.exp(x) * (1.05 if next(calls) % 1000 else -100)"))
    assert entry.status == "open" and entry.discrepancy.got.startswith("-")


@pytest.mark.parametrize("factor, status", [(1.0002, "accepted"), (-3, "open")])
def test_a_known_bug_of_a_call_excuses_only_a_gradient_that_is_about_as_wrong(lab, mine, factor, status):
    backend = mine("np.exp(x) * 1.0001", slope=f"np.exp(args[0]) * cotangent * {factor}")
    accept(lab, found(lab, backend))
    assert found(lab, backend, gradient=1).status == status


@pytest.mark.parametrize(
    "result, kinds, cases",
    [
        ("np.exp(x).astype('float64')", ["dtype"], 1),
        ("np.cos(x).astype('float64')", ["dtype", "value"], 1),
        ("np.exp(x).astype('float16')", ["dtype"], 1),
        ("np.cos(x).astype('float16')", ["dtype", "value"], 1),
        ("np.exp(x).astype('int32')", ["dtype"], 0),
        ("np.exp(x)[None]", ["shape"], 0),
    ],
)
def test_a_wrong_dtype_hides_no_value_and_only_judged_values_make_a_case(lab, mine, result, kinds, cases):
    verdict = lab.examine(mine(result), build_case("exp", [ONE], {})).verdict
    assert ([each.kind for each in verdict.discrepancies], verdict.cases, verdict.values) == (kinds, cases, cases)


def test_a_librarys_bug_excuses_no_kernel(lab, tmp_path):
    (tmp_path / "k.py").write_text(
        "import difffuzz\ndef mine(a, b): return a / b\nadapter = difffuzz.kernels('numpy', divide=mine)"
    )
    entry = shipped()["divide-complex-12f4ea"]
    known, case = Known(lab.catalogue, shipped=[entry]), restore(entry.case, lab.catalogue)
    assert [len(known.about(lab.get(parse(name)), case)) for name in ("numpy", str(tmp_path / "k.py"))] == [1, 0]


def test_a_replay_fails_on_the_version_that_should_have_the_fix(lab, mine):
    entry = replace(found(lab, backend := mine("np.cos(x)")), status="accepted")
    results = [replay_on(lab, replace(entry, fixed_in=version), backend) for version in ("", "3", "2")]
    assert [each.fails(strict=False) for each in results] == [False, False, True]


@pytest.mark.parametrize(
    "op, result, x, milder",
    [
        ("log1p", "np.log(1 + x)", [1e-9], [1e-3]),
        ("vector_norm", "np.sqrt(np.sum(x * x) + x.dtype.type(1e-4))", [4e-5], [0.6]),
    ],
)
def test_a_scope_without_a_ceiling_ends_where_only_digits_are_lost(lab, mine, op, result, x, milder):
    accept(lab, entry := found(lab, mine(result, op), np.float32(x), op))
    assert entry.scope.ceiling == np.inf
    (failure,) = lab.examine(mine(f"-{result}", op), build_case(op, [np.float32(milder)], {})).verdict.discrepancies
    assert not failure.known


PAIR = """
import torch
class Exp(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        context.save_for_backward(x)
        return x.exp() * 1.0001
    @staticmethod
    def backward(context, cotangent): return cotangent * context.saved_tensors[0].exp() * {}
def reference(x): return x.exp()
def kernel(x): return Exp.apply(x)
def example(): return torch.linspace(-1, 1, 8).requires_grad_()
"""


def test_a_known_bug_in_a_pairs_result_hides_no_gradient_that_is_far_worse(cli, tmp_path):
    def compare(factor):
        (tmp_path / "pair.py").write_text(PAIR.format(factor))
        return cli.report("compare", "pair.py", "--range", "-2..2", "--max-cases", 10, "--seed", 1, "-j", 1)[0]

    assert compare(1.0001) == 1
    cli("accept", "--all", "--reason", "known")
    assert [compare(1.0001), compare(-3)] == [0, 1]


def test_a_range_of_tiny_magnitudes_does_not_widen_to_ordinary_ones():
    def sample(x, fails):
        failure = Discrepancy("value", dtype="float32", got="9.0", want="1.0")
        return Sample(element_of(build_case("sum", [ONE * x], {}), failure), fails)

    scope = fit([sample(1e-30, True), sample(2, False)], [("largest", "")], ())
    assert [scope.covers(sample(x, True).elements).all() for x in (1e-20, 0.5)] == [True, False]


def test_lost_digits_keep_their_ceiling_whatever_they_were_shrunk_from(lab, mine):
    backend, case = mine("np.exp(x) * 1.0001"), build_case("exp", [ONE], {})
    (failure,) = lab.examine(backend, case).verdict.discrepancies
    seen = element_of(case, replace(failure, got="-5.0"))
    assert measured_scope(Trial(lab, backend, case, failure), [seen], None).ceiling < 1e-3


def test_a_bug_that_needs_a_subnormal_holds_no_ordinary_input(lab):
    entry = shipped()["divide-complex-12f4ea"]
    backend, case = lab.get(parse("numpy")), restore(entry.case, lab.catalogue)
    measured = measured_scope(Trial(lab, backend, case, entry.discrepancy), [], None)
    failure = Discrepancy("value", index=(0,), dtype="complex128", got="-1.0", want="1.0")
    ordinary = element_of(build_case("divide", [np.array([0.5j])] * 2, {}), failure)
    assert not any(scope.covers(ordinary).any() for scope in (entry.scope, measured))


def test_a_suspect_that_has_become_known_while_it_waited_is_that_bug(lab, mine):
    backend = mine("np.cumsum(x, dtype=x.dtype)[-1]", "sum")
    case = build_case("sum", [np.ones(8192, "float16")], {})
    (failure,) = lab.examine(backend, case).verdict.discrepancies
    entry = found(lab, backend, np.ones(4096, "float16"), "sum")
    assert entry.scope.conditions[-1].fact == "model"  # Only judging the result again can tell whether that holds.
    assert Investigator(lab, [backend]).investigate(Suspect(backend, case, failure)) == entry


@pytest.mark.parametrize("mode, is_known", [("aot_eager", True), ("dynamo", False)])
def test_a_compilers_bug_is_known_on_each_backend_that_has_its_stage(lab, mode, is_known):
    entry = shipped()["slice+setitem-float-d18a58"]
    assert (entry.backend, entry.stage) == ("torch:compile", "aot_eager")
    case, backend = restore(entry.case, lab.catalogue), lab.get(parse(f"torch:{mode}"))
    known = Known(lab.catalogue, shipped=[entry]).recognised(backend, case, entry.discrepancy).known
    assert bool(known) == is_known


REFUSING_COMPILER = """
import difffuzz
def refuse(graph, inputs):
    with open("{log}", "a") as log:
        print(file=log)
    raise RuntimeError("cannot lower this")
adapter = difffuzz.extend("torch", compiler=refuse)
"""


@pytest.mark.slow
def test_a_compilers_exception_is_studied_without_trying_other_values(lab, tmp_path):
    (path := tmp_path / "mine.py").write_text(REFUSING_COMPILER.format(log=tmp_path / "log"))
    entry = found(lab, lab.get(parse(str(path))))
    assert entry.kind == "error" and not {"largest", "nan"} & {each.fact for each in entry.scope.conditions}
    assert len((tmp_path / "log").read_text()) < 25


def test_another_library_is_not_given_the_earlier_calls_of_a_finding(lab, mine):
    backend, other = mine("np.exp(x) + (next(calls) > 0)"), lab.get(parse("numpy"))
    case = build_case("exp", [ONE], {})
    backend.run(case)
    failure, *_ = lab.examine(backend, case).verdict.discrepancies
    with mock.patch.object(other, "run", wraps=other.run) as run:
        entry = Investigator(lab, [backend, other]).investigate(Suspect(backend, case, failure))
    assert entry.repeats == "after-earlier-calls" and entry.answers[1].verdict == "right"
    assert not any(each.args[0].earlier for each in run.call_args_list)
