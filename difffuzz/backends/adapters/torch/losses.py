"""How torch spells losses and distances."""

from __future__ import annotations

from typing import Any

from difffuzz.backends.adapter import Arg, Informed, Spelling
from difffuzz.backends.adapters import layers

KEYWORDS = {"axis": "dim", "keepdims": "keepdim", "use_product": "compute_mode"}
WORDS = {
    "inf": "torch.inf",
    "neg_inf": "-torch.inf",
    "always": "'use_mm_for_euclid_dist'",
    "never": "'donot_use_mm_for_euclid_dist'",
}
THREE_INPUTS = ("gaussian_nll_loss", "margin_ranking_loss", "cosine_embedding_loss", "triplet_margin_loss")


def _spelt(function: str, inputs: int = 2) -> Spelling:
    """Defaults are left out, as old releases lack some of the parameters."""

    def spelling(defaults: dict[str, Any], /, *args: Arg | None, **params: Any) -> str:
        words = [*map(str, args[:inputs])]
        words += [f"{key}={arg}" for key, arg in zip(("weight", "pos_weight"), args[inputs:]) if arg]
        given = {KEYWORDS.get(key, key): value for key, value in params.items() if value != defaults[key]}
        return f"{function}({', '.join(words + [f'{k}={WORDS.get(v, repr(v))}' for k, v in given.items()])})"

    return Informed(spelling)


CALLS: dict[str, Spelling | None] = {
    **{name: _spelt(f"F.{name}", 3 if name in THREE_INPUTS else 2) for name in layers.LOSSES},
    "soft_cross_entropy": _spelt("F.cross_entropy"),
    "dist": _spelt("torch.dist"),
    "cdist": _spelt("torch.cdist"),
}
