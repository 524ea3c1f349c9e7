"""Which backends a pool starts, and how often."""

import pytest

from difffuzz.backends import pool as pools
from difffuzz.backends.process import Unavailable
from difffuzz.backends.spec import parse
from difffuzz.operators.catalogue import BUILT_IN

ADAPTER = """
import dataclasses, gc
from difffuzz.backends.adapters.numpy import adapter as base
assert gc.isenabled()
adapter = dataclasses.replace(base() if callable(base) else base, name="mine")
"""


def test_a_default_backend_that_cannot_start_is_tried_again_only_by_name(tmp_path, monkeypatch):
    file, imports = tmp_path / "mine.py", tmp_path / "imports"
    file.write_text(f"open({str(imports)!r}, 'a').write('.')\nraise ImportError('not installed')")
    monkeypatch.setattr(pools, "DEFAULT", ("numpy", str(file)))
    with pools.Pool(BUILT_IN) as pool:
        first, second = pool.open(()), pool.open(())
        assert first == second and "not installed" in first[1][str(file)] and imports.read_text() == "."
        with pytest.raises(Unavailable, match="not installed"):
            pool.open([parse(str(file))])
        file.write_text(ADAPTER)
        assert [each.name for each in pool.open([parse(str(file))])[0]] == ["mine"]
