"""Some elements of a result that fail in one way, as arrays, so that known bugs are recognised among many at once."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from difffuzz.case.dtypes import FORMATS, Array
from difffuzz.case.model import Case
from difffuzz.case.text import as_number
from difffuzz.oracle.discrepancy import WRONG_VALUE, Discrepancy

# How a value can be wrong. "finite" is a number where a NaN or an infinity is due.
NUMBER = "number"
SYMPTOMS = (NUMBER, "sign of zero", "nan", "infinite", "finite")
UNUSUAL = " on unusual inputs"  # It follows each of the last three, if an input is extreme or special.
# torch.compile wraps an exception in one of its own.
WRAPPED = re.compile(r"^(BackendCompilerFailed: .*? raised: |(TorchRuntimeError|InductorError|LoweringException): )+")
WORDS_OF_AN_ERROR = 4  # Its type, and the start of its message. The rest tends to name shapes and dtypes.
GROWTH = 4  # An error of up to so many times another's is taken for the same bug.
NO_DIGIT_RIGHT = 0.5  # A relative error. A bug that reaches it has no ceiling.


@dataclass(eq=False)
class Elements:
    """Each array has an item for each element. A failure that has none, such as a crash, has one for each row."""

    case: Case
    symptom: str
    dtype: str  # Of the result.
    output: int
    rows: Array
    index: tuple[Array, ...] | None = None  # An array for each axis of the result.
    want: Array = np.nan
    errors: Array = 0.0  # Relative. Only a wrong number has one.
    # Given the name of one of `models.BEHAVIOURS`, it marks the elements whose wrong values that predicts.
    predicted: Callable[[str], Array] = lambda name: False
    facts: dict[tuple[str, str], Array] = field(default_factory=dict)  # Those that have been read.

    def where(self, kept: Array) -> "Elements":
        """Return the elements that a mask keeps."""
        want, errors = (np.broadcast_to(each, kept.shape)[kept] for each in (self.want, self.errors))
        index = self.index and tuple(axis[kept] for axis in self.index)
        return Elements(self.case, self.symptom, self.dtype, self.output, self.rows[kept], index, want, errors)


Recogniser = Callable[[Elements], Array]  # Gives for each element the id of the entry that covers it, or "".


def symptoms(got: Array, want: Array) -> Array:
    """Return each wrong value's place in `SYMPTOMS`."""
    return np.select([np.isnan(got), np.isinf(got), ~np.isfinite(want), got == want], [2, 3, 4, 1], 0)


def symptom_named(place: int, ordinary: bool) -> str:
    """Name a symptom. A NaN that ordinary inputs give is another matter than one that a NaN or a huge input gives."""
    return SYMPTOMS[place] if ordinary or place < 2 else SYMPTOMS[place] + UNUSUAL


def relative_errors(got: Array, want: Array, scale: Array, dtype: str) -> Array:
    """Return how wrong finite values are, beside their answers or `scale`, whichever is larger."""
    if dtype not in FORMATS:  # An integer has no digits to lose by degrees.
        return np.ones(np.shape(got))
    with np.errstate(all="ignore"):
        got, want = np.asarray(got, complex), np.asarray(want, complex)
        errors = np.nan_to_num(np.abs(got - want) / np.fmax(np.abs(want), scale), nan=0.0)
    return np.where(np.isfinite(got) & np.isfinite(want), errors, 0.0)


def element_of(case: Case, failure: Discrepancy) -> Elements:
    """Return the one element that a discrepancy shows."""
    rows, dtype = np.array([failure.row]), failure.dtype or case.dtype
    if failure.kind not in WRONG_VALUE:
        return Elements(case, _other_symptom(failure), case.dtype, failure.output, rows)
    got, want = np.array([as_number(failure.got)]), np.array([as_number(failure.want)])
    symptom = symptom_named(int(symptoms(got, want)[0]), failure.trigger == "ordinary")
    index, errors = tuple(np.array([at]) for at in failure.index), relative_errors(got, want, failure.scale, dtype)
    if failure.inconsistent:
        symptom, errors = "inconsistent", 0.0
    return Elements(case, symptom, dtype, failure.output, rows, index, want, errors)


def _other_symptom(failure: Discrepancy) -> str:
    if failure.kind == "error":
        return " ".join(["raises", *re.findall(r"[^\W\d]+:?", WRAPPED.sub("", failure.got))[:WORDS_OF_AN_ERROR]])
    if failure.kind == "dtype":
        return f"gives {failure.got}"
    return failure.got if failure.side_effect else failure.kind
