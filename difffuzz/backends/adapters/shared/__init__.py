"""Spellings that several frameworks share, in a file for each family. `xp` names a namespace that follows numpy's."""

from __future__ import annotations

from difffuzz.backends.adapter import Arg, Spelling, Unsupported

# For torch on a device. Scripts print it too, so it is kept where torch need not be imported.
FULL_PRECISION = """
torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False
torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction = False
"""
NO_TF32_IN_JAX = {"JAX_DEFAULT_MATMUL_PRECISION": "highest"}  # As an environment.


def only_with(template: str, complaint: str, **required: object) -> Spelling:
    """Spell a call whose parameters have the `required` values, and skip any other. Both texts may name parameters."""

    def spelling(*operands: Arg, **params: object) -> str:
        if any(params[name] != value for name, value in required.items()):
            raise Unsupported(complaint.format(**params))
        return template.format(*operands, **params)

    return spelling
