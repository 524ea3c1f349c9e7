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
