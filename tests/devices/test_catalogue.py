"""The catalogue and OpInfo on the simulated device, and on a compile backend of the user's."""

import pytest

from difffuzz.backends.spec import is_built_in, parse
from difffuzz.errors import InputError
from tests.devices.conftest import script_fails

COUNTED = ("--seed", 1, "-j", 1, "--max-cases")
# Each fault, with the operator that shows it and its kind.
PLANTED = {
    "linspace": ("linspace", "value"),
    "abs": ("abs", "overflow"),
    "cumsum": ("cumulative_sum", "value"),
    "sin": ("sin", "value"),
    "mm": ("matmul", "precision"),
    "maximum": ("maximum", "special-value"),
    "floor": ("floor", "memory"),
    "tanh_backward": ("tanh", "value"),
    "atan": ("atan", "error"),
    "flip": ("flip", "crash"),
}
COMPILER = """
import difffuzz, torch
def mine(graph, inputs):
    for node in graph.graph.find_nodes(op="call_function", target=torch.cos):
        node.target = torch.sin
    graph.recompile()
    return graph.forward
adapter = difffuzz.extend("torch", compiler=mine)
"""


def opened(report):
    return [each for each in report["findings"] if each["status"] == "open"]


@pytest.mark.parametrize(
    "typed, spec",
    [
        ("torch:MPS", "torch:mps"),
        ("torch:cuda:1:compile", "torch:cuda:1:compile"),
        ("torch:npu:autocast", "torch:npu:autocast"),
        ("torch:cpu:compile", "torch:compile"),
        ("jax:cuda:jit", "jax:gpu:jit"),
        ("jax:tpu", "jax:tpu"),
    ],
)
def test_any_device_can_be_named(typed, spec):
    assert str(parse(typed)) == spec


@pytest.mark.parametrize("typed, meant", [("torch:compil", "torch:compile"), ("torch:cdua", "torch:cuda")])
def test_a_slip_of_the_finger_is_no_device(typed, meant):
    with pytest.raises(InputError, match=f"did you mean '{meant}'"):
        parse(typed)


def test_an_entry_of_a_users_kernel_is_of_no_device():
    assert is_built_in("torch:mps:compile") and not is_built_in("torch:kernels")


def test_a_device_that_is_not_there_is_an_error(cli):
    done = cli("run", "-b", "torch:mtia", "--budget", "60s")
    assert done.returncode == 2 and "finds no mtia device" in done.stderr


def test_the_honest_device_passes(cli, sim):
    ops = "add,matmul,conv2d,index_add,gather,take_along_axis,softmax,arange"
    code, report = cli.report("run", "-b", "sim.py", "--op", ops, *COUNTED, 800)
    assert (code, report["backends"][0]["device"]) == (0, "a simulated device")
    assert report["backends"][0]["cases"] > 800


def test_a_device_that_torch_loads_itself_needs_no_adapter(cli, sim, tmp_path):
    (tmp_path / "sim-1.dist-info").mkdir()
    (tmp_path / "sim-1.dist-info/METADATA").write_text("Name: sim\nVersion: 1\n")
    (tmp_path / "sim-1.dist-info/entry_points.txt").write_text("[torch.backends]\nsim = loading:load\n")
    (tmp_path / "loading.py").write_text("def load():\n    import faults\n")
    cli.paths.append(tmp_path)
    sim("abs")
    _, report = cli.report("run", "-b", "torch:sim", "--op", "abs", "--dtype", "int8", *COUNTED, 50)
    assert {each["backend"] for each in opened(report)} == {"torch:sim"}
    assert script_fails(cli, opened(report)[0], "-b", "torch:sim")


@pytest.mark.slow
def test_planted_faults_are_found_and_replay_and_have_scripts(cli, sim):
    sim(*PLANTED)
    ops = ",".join(op for op, _ in PLANTED.values())
    _, report = cli.report("run", "-b", "sim.py", "--op", ops, "--dtype", "float32,int8", *COUNTED, 4000)
    assert {each["backend"] for each in opened(report)} == {"torch:sim"}
    found = {(each["op"], each["kind"]): each["id"] for each in reversed(opened(report))}
    assert set(PLANTED.values()) <= set(found)
    ids = [found[each] for each in PLANTED.values()]
    _, replayed = cli.report("replay", *ids, "-b", "sim.py")
    assert [each["result"] for each in replayed["entries"]] == ["reproduces"] * len(ids)
    scripts = [cli("show", each, "--script", "-b", "sim.py").stdout for each in ids]
    assert all(cli.python(each).returncode for each in scripts)
    sim()
    assert cli.python(f"for each in {scripts!r}: exec(each, {{'__name__': '__main__'}})").returncode == 0


@pytest.mark.slow
def test_opinfo_runs_on_a_device(cli, sim):
    sim("cumsum")
    ops = "opinfo:cumsum,opinfo:addmm,opinfo:linalg.lu,opinfo:fft.fft"
    _, report = cli.report("run", "-b", "sim.py", "--op", ops, *COUNTED, 200)
    assert {(each["op"], each["backend"]) for each in opened(report)} == {("cumsum", "torch:sim")}
    assert script_fails(cli, opened(report)[0], "-b", "sim.py")
    sim()
    assert cli("replay", "-b", "sim.py").returncode == 0


@pytest.mark.slow
def test_a_bug_of_eager_torch_is_not_the_devices(cli, sim, tmp_path):
    (tmp_path / "at_start.py").write_text("import torch\nreal = torch.neg\ntorch.neg = lambda x: real(x) + 1")
    words = "--op", "negative", "--dtype", "float32", *COUNTED, 100
    code, report = cli.report("run", "-b", "sim.py", *words)
    assert (code, report["findings"]) == (0, [])
    assert "torch alone fails in the same way" in report["dismissed"][0]["reason"]
    _, report = cli.report("run", "-b", "sim.py,torch", *words)
    assert {each["backend"] for each in opened(report)} == {"torch"}
    assert cli("replay", "-b", "sim.py,torch", "--target", "torch").returncode == 1
    assert cli("replay", "-b", "sim.py").returncode != 1
    (tmp_path / "worse.py").write_text(
        'import difffuzz\nadapter = difffuzz.extend("torch", calls={"negative": "9 - {0}"})'
    )
    assert cli("run", "-b", "worse.py", "--corpus", "other", *words).returncode == 1


@pytest.mark.slow
@pytest.mark.parametrize("ops", ["cos,tan", "opinfo:cos,opinfo:tan"])
def test_a_compile_backend_is_fuzzed(cli, tmp_path, ops):
    (tmp_path / "backend.py").write_text(COMPILER)
    _, report = cli.report("run", "-b", "backend.py", "--op", ops, "--dtype", "float32", *COUNTED, 60)
    assert {(each["op"], each["backend"]) for each in opened(report)} == {("cos", "torch:mine")}
    assert script_fails(cli, opened(report)[0], "-b", "backend.py")


@pytest.mark.slow
def test_a_device_and_the_cpu_each_have_their_own_jobs(cli, sim):
    words = "--op", "add,exp", "--dtype", "float32", "--seed", 1, "-j", 3, "--max-cases", 600
    _, report = cli.report("run", "-b", "sim.py,numpy", *words)
    assert sorted(each["name"] for each in report["backends"] if each["cases"] >= 100) == ["numpy", "torch:sim"]


@pytest.mark.parametrize("condition, findings", [("True", 0), ("x.isnan().any()", 1)])
def test_a_device_may_lack_a_dtype_but_not_some_of_its_values(cli, sim, tmp_path, condition, findings):
    (tmp_path / "mine.py").write_text(f"""import difffuzz, simulated, torch
def sin(plain, x):
    if x.dtype == torch.float16 and {condition}:
        raise RuntimeError("no engine was found")
    return plain(x)
simulated.kernels["sin"] = sin
adapter = difffuzz.extend("torch", device="sim")""")
    _, report = cli.report("check", "sin", "f16:[nan]", "-b", "mine.py", codes=(1, 3))
    assert len(report["findings"]) == findings


@pytest.mark.slow
def test_what_a_policy_allows_the_cpu_is_not_the_devices_fault(cli, sim):
    code, report = cli.report("run", "-b", "sim.py", "--op", "cosh,kaiser", "--dtype", "float32", *COUNTED, 1500)
    assert code == 0 and any("documented policy" in each["reason"] for each in report["dismissed"])
