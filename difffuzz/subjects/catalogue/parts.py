"""Which operators a composite is built on."""

from collections.abc import Iterator
from dataclasses import replace

from difffuzz.case.edit import repoint
from difffuzz.case.model import Call, Case, View
from difffuzz.operators.catalogue import BUILT_IN

# Operators, the positions of their operands, and the composites that are built on them.
PARTS = (
    ("matmul", (0, 1), ("linear", "inner", "dot")),
    ("matmul", (1, 2), ("addmm", "addmv", "addbmm", "baddbmm")),
    ("sum", (0,), ("mean", "nansum")),
    ("mean", (0,), ("var", "average")),
    ("var", (0,), ("std",)),
    ("max", (0,), ("softmax", "log_softmax", "logsumexp", "ptp", "aminmax", "nanmax")),
    ("quantile", (0,), ("nanquantile", "median")),
    ("percentile", (0,), ("nanpercentile",)),
    ("vector_norm", (0,), ("normalize", "cosine_similarity")),
    ("svd", (0,), ("pinv", "svdvals", "matrix_rank", "cond")),
    ("det", (0,), ("slogdet", "logdet")),
    ("log_softmax", (0,), ("cross_entropy",)),
    ("gcd", (0, 1), ("lcm",)),
)


def parts(case: Case) -> Iterator[Case]:
    """The simpler operators that a composite is built on, called on its own operands."""
    call = case.call
    for name, positions in (each[:2] for each in PARTS if case.op in each[2] and not case.nest):
        op, args = BUILT_IN[name], [call.args[each] for each in positions]
        if case.op in ("linear", "inner") and isinstance(weight := args[1], View):
            args[1] = replace(weight, shape=weight.shape[::-1], strides=weight.strides[::-1])
        params = {key: call.params.get(key, default) for key, default in op.params.items()}
        yield repoint(Case(case.buffers, (Call(op, tuple(args), params),)), {})
