"""Spellings that several frameworks share, in a file for each family. `xp` names a namespace that follows numpy's."""

# For torch on a GPU. Scripts print it too, so it is kept where torch need not be imported.
FULL_PRECISION = """
torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False
torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction = False
"""
