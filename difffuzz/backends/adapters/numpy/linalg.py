"""How numpy spells products and norms."""

from difffuzz.backends.adapters import shared

CALLS = shared.linalg("np")
COMPOSED = set(shared.affine_calls("np"))
