"""A pretrained model against a copy with fused attention. It needs transformers, and downloads 90 MB.

To see a finding, give one layer another activation:

    kernel.encoder.layer[3].intermediate.intermediate_act_fn = torch.nn.GELU("tanh")
"""

from transformers import AutoModel, AutoTokenizer

NAME = "sentence-transformers/all-MiniLM-L6-v2"

reference = AutoModel.from_pretrained(NAME, attn_implementation="eager")
kernel = AutoModel.from_pretrained(NAME, attn_implementation="sdpa")
tokens = AutoTokenizer.from_pretrained(NAME)(
    ["Is this difference rounding, or is it a bug?", "And where?"], padding=True, return_tensors="pt"
)


def example():
    return dict(tokens)
