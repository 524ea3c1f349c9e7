"""The two float8 dtypes: our rounding against ml_dtypes, and the frameworks' casts against ours."""

import ml_dtypes
import numpy as np
import pytest

import difffuzz
from difffuzz.case.dtypes import FLOAT8, cast
from difffuzz.strategies.values import every_float8

HALVES = np.arange(2**16, dtype=np.uint16).view(np.float16)


@pytest.mark.parametrize("dtype", FLOAT8)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_rounding_agrees_with_ml_dtypes_on_every_half_and_its_neighbours(dtype):
    wide = HALVES.astype(np.float32)
    values = np.concatenate([wide, np.nextafter(wide, np.inf), np.nextafter(wide, -np.inf)])
    ours, theirs = cast(values, dtype), values.astype(getattr(ml_dtypes, dtype)).astype(np.float32)
    np.testing.assert_array_equal(ours, theirs)
    assert (np.signbit(ours) == np.signbit(theirs))[ours == 0].all()
    assert len(every_float8(dtype)) == {"float8_e4m3fn": 255, "float8_e5m2": 251}[dtype]


def test_torch_saturates_where_jax_gives_nan():
    result = difffuzz.check("astype", np.float32([500, 464]), dtype="e4m3", backends=["torch", "jax"])
    assert not result.findings and [(p.name, p.backend) for p in result.policies] == [("float8-saturates", "torch")]
    np.testing.assert_array_equal(result.outputs["torch"].astype(float), [448, 448])
    np.testing.assert_array_equal(result.outputs["jax"].astype(float), [np.nan, 448])
