"""What torch leaves open, so that twins may differ. Names are the table's, and may be globs."""

from __future__ import annotations

from typing import Any

LEFT_OUT = {
    "it is random": """
        bernoulli cauchy exponential geometric log_normal multinomial normal uniform rand_like randint randint_like
        randn randn_like pca_lowrank svd_lowrank nn.functional.*dropout* nn.functional.rrelu
        nn.functional.fractional_max_pool?d
    """,
    "its result is uninitialised": "empty empty_* new_empty new_empty_strided resize_ resize_as_",
}
OF_THE_STORAGE = "as_strided*"  # Their arguments say where in memory to read.


def without_chance(name: str, kwargs: dict[str, Any]) -> dict[str, Any]:
    return {key: 0.0 if key == "dropout_p" else value for key, value in kwargs.items()}


# From an operator's results to the part of them that is unique, as source.
UNIQUE: dict[str, str] = {}
