"""What the oracle has to say."""

from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from difffuzz.case.dtypes import FORMATS, Array
from difffuzz.case.model import Case, Outcome, Shape
from difffuzz.case.text import number

Kind = Literal["crash", "hang", "memory", "value", "shape", "dtype", "error", "overflow", "special-value", "precision"]
Trigger = Literal["ordinary", "extreme", "special", "signed-zero"]
Severity = Literal["high", "medium", "low"]

TRIGGERS: tuple[Trigger, ...] = ("ordinary", "extreme", "special", "signed-zero")
ORDINARY = (2.0**-14, 2.0**15)  # The sizes that even float16 handles at full precision.
FATAL = ("crash", "hang")
WRONG_VALUE = ("value", "overflow", "special-value", "precision")
# What is wanted of a call that raised. Corpora hold these words.
USABLE_PROCESS = "a result, or an error that leaves the process usable"
ON_THE_EXAMPLE = "a result, as the input is the example"
AS_BEFORE = "a result, as the baseline gives one"


@dataclass(frozen=True)
class Discrepancy:
    """One way in which a backend departs from the reference, shown at its worst element. Numbers are text."""

    kind: Kind
    trigger: Trigger = "ordinary"  # The least usual class of value that went into that element.
    policy: str = ""  # The documented policy that predicts it, if one does.
    row: int = 0
    output: int = 0  # For a stray write, the buffer.
    index: Shape = ()
    dtype: str = ""  # Of the result.
    got: str = ""
    want: str = ""
    exact: str = ""  # Before rounding or wrapping.
    low: str = ""  # The ends of the range of right answers. For a complex result, `high` is the radius.
    high: str = ""
    ulps: float = 0.0
    bound: float = 0.0  # In ULP.
    rms: float = 0.0  # The RMS error of the whole output, relative to the RMS of its reference.
    wrong: int = 0
    total: int = 0
    of_complex: bool = False  # An operand is complex.
    inconsistent: bool = False  # There is no exact value, and `want` is what the same element gave in a long array.
    poisons: bool = False  # After this error, every later call in the process fails too.
    on_example: bool = False  # This error came on the user's own example.
    side_effect: str = ""  # Which one a "memory" failure is, unless it is a stray write. `got` has it in words.
    # These are not saved.
    # For a regression: the baseline's version, what it gave, and the verdict on that.
    baseline: tuple[str, str, Literal["right", "wrong", "skipped"]] | None = field(default=None, compare=False)
    known: str = field(default="", compare=False)  # Names the entry in whose scope it lies.
    scale: float = field(default=0.0, compare=False)  # The RMS of the answers, unless each element is computed apart.

    @property
    def is_lost(self) -> bool:
        """Whether finite inputs gave an infinity, a NaN or a zero for the answer, as when a step leaves the range."""
        vanished = self.kind == "value" and self.dtype in FORMATS and complex(self.got) == 0
        lost = vanished or self.kind in ("overflow", "special-value")
        return lost and self.trigger in ("ordinary", "extreme") and not self.inconsistent


@dataclass
class Verdict:
    """`cases` and `values` count what was judged. A `nontrivial` case has a decided, finite, non-zero element."""

    discrepancies: list[Discrepancy] = field(default_factory=list)
    cases: int = 0
    values: int = 0
    nontrivial: int = 0
    undecided: int = 0
    undefined: int = 0
    wrong: int = 0
    unmended: int = 0  # The wrong elements that a baseline gets about as wrong, in other bits.
    excused: list[Array] = field(default_factory=list)  # For each output, the elements that a policy predicts.
    by_row: Array = None  # A row for each of the five counts from `cases` on, and a column for each case.

    def count_rows(self, values: Array, nontrivial: Array, undecided: Array, undefined: Array) -> None:
        """Set the counts from those of each case."""
        self.by_row = np.array([np.ones_like(values), values, nontrivial, undecided, undefined])
        self.cases, self.values, self.nontrivial, self.undecided, self.undefined = self.by_row.sum(1).tolist()


def has_own_element(case: Case, failure: Discrepancy) -> bool:
    """Say whether one element of each operand makes the wrong value, with no layout that cutting to it would lose."""
    return case.elementwise and failure.kind in WRONG_VALUE and not case.strided


def ended_badly(case: Case, outcome: Outcome, trigger: Trigger = "ordinary") -> Discrepancy | None:
    """Return the failure of a call that crashed, hung or poisoned its process. No subject allows those."""
    if outcome.status == "crash" or outcome.status == "hang":
        return Discrepancy(outcome.status, trigger, row=outcome.rows[0], got=outcome.message)
    return raised(case, outcome, USABLE_PROCESS, poisons=True) if outcome.status == "poisoned" else None


def raised(case: Case, outcome: Outcome, want: str = "a result", **facts: Any) -> Discrepancy:
    """Return the failure of a call that raised, and should not have."""
    return Discrepancy("error", row=outcome.rows[0], dtype=case.dtype, got=outcome.message, want=want, **facts)


def wrong_element(kind: Kind, dtype: str, got: Array, want: Array, wrong: Array, **facts: Any) -> Discrepancy:
    """Return the failure of an element that is `got` in place of `want`. `wrong` is the mask of its row's output."""
    count = int(wrong.sum())
    got, want = number(got, dtype), number(want, dtype)
    return Discrepancy(kind, dtype=dtype, got=got, want=want, wrong=count, total=wrong.size, **facts)
