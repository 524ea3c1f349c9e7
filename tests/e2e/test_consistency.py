"""An element must get the same result alone as in a long array."""

RELU = """
import os
import numpy as np
from difffuzz import Adapter

def gradients(f, args, positions, cotangent):
    (x,) = args
    slope = np.where(x > 0, cotangent, 0)
    if x.size < 8 and os.environ["FAULTS"]:  # A scalar loop of its own.
        slope = np.where(x <= 0, 0, cotangent)
    return [np.where(x == 0, 0, slope).astype(x.dtype)]

CALLS = {"relu": "np.maximum({0}, 0)"}
adapter = Adapter(name="mine", version="1", load="{data}", calls=CALLS, derivatives=("gradients",))
"""


def test_a_gradient_that_is_left_open_must_not_depend_on_its_place(cli, tmp_path):
    (tmp_path / "mine.py").write_text(RELU)
    words = ("run", "-b", "mine.py", "--op", "relu", "--dtype", "float32", "--max-cases", 800, "-j", 1, "--seed", 1)
    assert cli.report(*words)[1]["findings"] == []
    code, report = cli.report(*words, faults="sloppy")
    (finding,) = report["findings"]
    assert (code, finding["cause"], finding["gradient"], finding["elements"]) == (1, "inconsistent", 1, 1)
    script = cli("show", finding["id"], "--script", "-b", "mine.py").stdout
    for faults, result in ("sloppy", "reproduces"), ("", "fixed"):
        assert cli.report("replay", "-b", "mine.py", faults=faults)[1]["entries"][0]["result"] == result
        assert ("in a long array" in cli.python(script, faults=faults).stderr) == bool(faults)


NO_EMPTY_OUT = """
import numpy as np
import difffuzz

def square(x, **out):
    if out and not np.size(x):
        raise RuntimeError("no empty out")
    return np.square(x, **out)

adapter = difffuzz.kernels("numpy", square=square)
"""


def test_an_error_that_needs_a_call_form_is_found_on_an_empty_array_too(cli, tmp_path):
    (tmp_path / "mine.py").write_text(NO_EMPTY_OUT)
    words = ("-b", "mine.py", "--op", "square", "--dtype", "float32", "--max-cases", 800, "-j", 1, "--seed", 1)
    assert {(each["kind"], each["cause"]) for each in cli.report("run", *words)[1]["findings"]} == {
        ("error", "out-argument")
    }
