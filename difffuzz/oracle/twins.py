"""Twins are the same elements in another place, layout or call form. They must give the same, up to rounding."""

from dataclasses import dataclass

import numpy as np

from difffuzz.case.dtypes import Array, bits
from difffuzz.case.edit import as_function, substitute
from difffuzz.case.model import Case, Data, Outcome
from difffuzz.case.text import number
from difffuzz.exact.ball import ZERO
from difffuzz.operators.evaluate import Expected
from difffuzz.oracle.bounds import rejected
from difffuzz.oracle.classify import wildness
from difffuzz.oracle.comparison import Comparison, Masks, References
from difffuzz.oracle.discrepancy import Discrepancy, Verdict

WHOLE_VECTORS = 128
APART = 1 / 8  # Of the larger of two gradients and their cotangent. No rounding comes near it.


@dataclass
class Plain:
    """What one backend gave for a flat elementwise call, which has been judged. Its twins need no new reference."""

    outputs: tuple[Data, ...]
    expected: list[Expected]
    decided: Masks
    telling: Array

    def same(self, outcome: Outcome, index: Array) -> Masks | None:
        """Which results have the very bits of the plain call's. `index` has each element's place in that call."""
        if [(dtype, got.shape) for dtype, got in outcome.outputs] != [(d, index.shape) for d, _ in self.outputs]:
            return None
        return [bits(got) == bits(own[0])[index] for (_, got), (_, own) in zip(outcome.outputs, self.outputs)]

    def vouch(self, case: Case, outcome: Outcome, index: Array, same: Masks) -> Verdict | None:
        """The verdict, unless a result differs from the plain call's and is outside the bound as well."""
        verdict = Verdict(
            cases=case.rows,
            nontrivial=int(self.telling[index].reshape(case.rows, -1 if index.size else 0).any(1).sum()),
        )
        for output, ((dtype, got), expected) in enumerate(zip(outcome.outputs, self.expected)):
            if not same[output].all():
                places = index[~same[output]]
                rad = ZERO if expected.rad is ZERO else expected.rad[0][places]
                with np.errstate(all="ignore"):
                    if rejected(
                        got[~same[output]], Expected(expected.mid[0][places], rad, expected.signed, None), dtype
                    ).any():
                        return None
                if case.gradient:
                    radii = np.broadcast_to(expected.rad, expected.mid.shape)[0][index]
                    verdict.discrepancies += disagreements(
                        case, outcome, output, self.outputs[output].values[0][index], radii
                    )
            decided = index.size if expected.rad is ZERO else int(np.count_nonzero(self.decided[output][index]))
            undefined = 0 if expected.undefined is None else int(np.count_nonzero(expected.undefined[0][index]))
            verdict.values += decided
            verdict.undefined += undefined
            verdict.undecided += index.size - decided - undefined
        return verdict


def plain_of(references: References, outcome: Outcome) -> Plain:
    expected = Comparison(references, outcome).expected()
    decided = [np.isfinite(np.broadcast_to(each.rad, each.mid.shape)[0]) for each in expected]
    with np.errstate(all="ignore"):
        size = np.abs(expected[0].mid[0])
        telling = (size > np.broadcast_to(expected[0].rad, (1, len(size)))[0]) & (size < np.inf)
    return Plain(outcome.outputs, expected, decided, np.asarray(telling, bool))


def left_open(case: Case, radii: Array) -> Array:
    """The elements of an elementwise gradient that the reference leaves open: at a NaN, an infinity or a kink.

    Not where an operand is extreme, since two honest orders of the same steps may then overflow differently.
    """
    assert case.cotangent
    operands = [(case.read(view), case.dtype_of(view)) for view in case.inputs]
    weights = case.read(case.cotangent)
    tame = wildness(weights, case.dtype_of(case.cotangent)) == 0
    special = np.zeros(weights.shape, bool)
    for values, dtype in operands:
        tame, special = tame & (wildness(values, dtype) != 1), special | ~np.isfinite(values)
    kink = np.isfinite(radii) & (radii > APART * np.abs(weights)) & (case.gradient == 1)
    return tame & (kink | (special & ~np.isfinite(radii)))


def disagreements(case: Case, outcome: Outcome, output: int, twin: Array, radii: Array) -> list[Discrepancy]:
    """The first element that is left open, and that is plainly not its twin's result."""
    assert case.cotangent
    dtype, got = outcome.outputs[output]
    with np.errstate(all="ignore"):
        size = np.maximum(np.maximum(np.abs(got), np.abs(twin)), np.abs(case.read(case.cotangent)))
        close = (
            (got == twin) | (np.isnan(got) & np.isnan(twin)) | (np.abs(got - twin) <= APART * size) & np.isfinite(size)
        )
        wrong = ~close if close.all() else ~close & left_open(case, radii)
    return [
        Discrepancy(
            "value",
            "ordinary" if np.isfinite(radii[*place]) else "special",
            row=place[0],
            output=output,
            index=tuple(place[1:]),
            dtype=dtype,
            got=number(got[*place], dtype),
            want=number(twin[*place], dtype),
            inconsistent=True,
            wrong=int(np.count_nonzero(wrong[place[0]])),
            total=wrong[0].size,
        )
        for place in np.argwhere(wrong)[:1].tolist()
    ]


def has_twin(case: Case) -> bool:
    alike = len({(view.shape, view.scalar) for view in case.views}) == 1
    return bool(case.cotangent and case.elementwise and len(case.calls) == 1 and alike and case.elements)


def in_whole_vectors(case: Case) -> Case:
    """The same elements, flat and packed, and repeated until none is in a vector loop's tail."""
    length = -(-case.elements // WHOLE_VECTORS) * WHOLE_VECTORS
    flat = {view: Data(case.dtype_of(view), np.resize(case.read(view), (1, length))) for view in case.views}
    return substitute(as_function(case), flat)
