"""Policies of normalisation, softmax, attention and activations."""

from difffuzz.oracle.comparison import Comparison, Masks
from difffuzz.oracle.policies.record import Policy

SOFTPLUS_THRESHOLD = 20


def _softplus_is_linear(c: Comparison) -> Masks:
    case = c.case
    x = c.operand(case.inputs[0])
    slope = c.operand(case.upstream) if case.upstream else 1
    # At the threshold itself, either side's derivative is right.
    return [(x * case.call.params["beta"] >= SOFTPLUS_THRESHOLD) & (c.got[0] == (x, slope, 0)[case.gradient])]


POLICIES = [
    Policy(
        "softplus-threshold",
        "torch",
        "softplus is the identity where its input times beta is above 20.",
        "the docstring of torch.nn.functional.softplus",
        _softplus_is_linear,
        ops=("softplus",),
    ),
]
