"""`sweep` tries every input of a small dtype."""

TWICE_ROUNDED = """
import difffuzz, ml_dtypes, numpy as np
def to(x, dtype):
    return x.astype("float8_e4m3fn").astype(dtype)
adapter = difffuzz.Adapter(
    name="mine", version="1", load="{data}", calls={"astype": "to({0}, {dtype})"}, dtypes=("float16", "float8_e5m2"),
    float8=("{data}.astype({dtype})", "{array}.astype('float32')"),
)
"""


def test_a_sweep_of_every_input_finds_a_cast_that_rounds_twice(cli, tmp_path):
    (tmp_path / "mine.py").write_text(TWICE_ROUNDED)
    code, report = cli.report("sweep", "astype", "--to", "E5M2", "--range", 1, 2, "-b", "mine.py", "-j1")
    (row,) = report["results"]
    assert (code, row["inputs"]) == (1, 1025) and 0.5 < row["max_ulp"] <= 0.75


def test_inputs_without_an_answer_are_left_out_so_that_torch_takes_the_rest(cli):
    code, report = cli.report("sweep", "floor_divide", "--dtype", "uint8", "-b", "torch")
    assert code == 0 and [(each["inputs"], each["skipped"]) for each in report["results"]] == [(255 * 256, 256)]


def test_a_backend_that_takes_no_input_is_named_with_its_reason(cli):
    done = cli("sweep", "astype", "--to", "float8_e4m3fn", "-b", "numpy")
    assert done.returncode == 3 and "skipped as: no float8_e4m3fn" in done.stdout
