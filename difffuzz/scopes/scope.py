"""A scope is a list of conditions, and a largest error. These fields are stored data."""

import functools
import math
import re
from typing import Any

import msgspec
import numpy as np

from difffuzz.case.dtypes import Array
from difffuzz.oracle.discrepancy import TRIGGERS
from difffuzz.oracle.elements import GROWTH, NO_DIGIT_RIGHT, UNUSUAL, Elements
from difffuzz.scopes.facts import FACTS, OF_THE_ARRANGEMENT, Key, read

Span = tuple[float, float]  # Both ends are inside. NaN stands for itself.
SYMPTOM_WORDS = {
    "number": "gives a wrong number",
    "sign of zero": "gives a zero the wrong sign",
    "nan": "gives NaN",
    "infinite": "gives an infinity",
    "finite": "gives a number for a NaN or an infinity",
    "inconsistent": "gives another result than in a long array",
    "crash": "crashes",
    "hang": "hangs",
    "memory": "writes where it must not",
    "shape": "gives the wrong shape",
}


class Condition(msgspec.Struct, frozen=True, omit_defaults=True):
    """What one fact must be. One of the last three fields says so."""

    fact: str
    of: str = ""
    one_of: tuple[str | bool, ...] = ()
    none_of: tuple[str | bool, ...] = ()
    within: str = ""  # Numbers and ranges, as in "-inf..-2.5 0 nan".

    def __post_init__(self) -> None:
        spans_in(self.within)  # Refuses an entry with any other text.

    @property
    def key(self) -> Key:
        return self.fact, self.of

    def allows(self, value: Any) -> Array:
        """Say whether a fact's value meets the condition, or mark those in an array that do."""
        if value is None:
            return False
        if self.within:
            return False if isinstance(value, str) else is_within(value, spans_in(self.within))
        if isinstance(value, np.ndarray):
            return np.isin(value, self.none_of, invert=True) if self.none_of else np.isin(value, self.one_of)
        return value not in self.none_of if self.none_of else value in self.one_of


class Scope(msgspec.Struct, frozen=True, omit_defaults=True):
    conditions: tuple[Condition, ...]  # The cheapest to read come first.
    error: float = 0.0  # The largest relative error that was seen, up to `NO_DIGIT_RIGHT`.

    @property
    def ceiling(self) -> float:
        return math.inf if self.error >= NO_DIGIT_RIGHT else GROWTH * self.error

    @property
    def holds_in_any_arrangement(self) -> bool:
        return not any(each.fact in OF_THE_ARRANGEMENT for each in self.conditions)

    def covers(self, elements: Elements) -> Array:
        """Mark the elements that are this bug. This is the one rule by which a failure is known."""
        inside = np.ones(len(elements.rows), bool)
        for each in self.conditions:
            allowed = each.allows(read(elements, each.key))
            if allowed is False or not (inside := inside & allowed).any():
                return np.zeros(len(inside), bool)
        return inside & (elements.errors <= self.ceiling)

    def has_the_symptom(self, element: Elements) -> bool:
        """Say whether an element is wrong in this bug's way, which a model may tell in place of a symptom."""
        telling = (each for each in self.conditions if each.fact in ("symptom", "model"))
        return all(np.all(each.allows(read(element, each.key))) for each in telling)

    def unmet(self, element: Elements) -> list[str]:
        """Return in words what keeps one element out of the scope."""
        words = [sentence(each) for each in self.conditions if not np.all(each.allows(read(element, each.key)))]
        return words if np.all(element.errors <= self.ceiling) else [*words, self._error_words()]

    def sentences(self) -> list[str]:
        """Say each condition in words."""
        words = [sentence(each) for each in self.conditions if each.one_of != ("none",) or each.fact != "transforms"]
        return [*words, self._error_words()] if 0 < self.error < NO_DIGIT_RIGHT else words

    def _error_words(self) -> str:
        return f"the relative error is at most {self.ceiling:.2g}"


@functools.cache
def spans_in(text: str) -> tuple[Span, ...]:
    return tuple((float(word.partition("..")[0]), float(word.rpartition("..")[2])) for word in text.split())


AFTER_EARLIER_CALLS = Condition("earlier calls", one_of=(True,))


def is_within(values: Array, spans: tuple[Span, ...] | list[Span]) -> Array:
    marks = (values != values if math.isnan(low) else (low <= values) & (values <= high) for low, high in spans)
    return functools.reduce(np.logical_or, marks, False)


def text_of(spans: list[Span]) -> str:
    """Undo `spans_in`."""
    ends = (dict.fromkeys(repr(float(end)).removesuffix(".0") for end in span) for span in spans)
    return " ".join("..".join(each) for each in ends)


def sentence(condition: Condition) -> str:
    if not (fact := FACTS.get(condition.fact)):
        return f"a condition on `{condition.fact}` holds, which this difffuzz cannot check"
    words = fact.otherwise if condition.one_of == (False,) else fact.words
    if condition.fact == "class":
        values = " or ".join(name for level, name in enumerate(TRIGGERS[:3]) if condition.allows(level))
    elif condition.within:
        values = " or ".join(_span_words(*span) for span in spans_in(condition.within))
    elif condition.none_of:
        values = "not " + " or ".join(map(str, condition.none_of))
    elif condition.fact == "symptom":
        # To give NaN on any inputs is said once.
        shown = (each for each in condition.one_of if not _is_implied(str(each), condition.one_of))
        values = ", or ".join(map(_symptom_words, shown))
    else:
        values = " or ".join(each for each in condition.one_of if isinstance(each, str))
    return f"{words.format(condition.of or fact.whole)} {values}".strip()


def _is_implied(symptom: str, symptoms: tuple[str | bool, ...]) -> bool:
    return symptom.endswith(UNUSUAL) and symptom.removesuffix(UNUSUAL) in symptoms


def _symptom_words(symptom: str | bool) -> str:
    plain, unusual, _ = str(symptom).partition(UNUSUAL)
    words = re.sub("^its result", "gives a result that", plain.removeprefix("it "))
    return SYMPTOM_WORDS.get(plain, words) + unusual


def _span_words(low: float, high: float) -> str:
    first, last = (f"{end:,.0f}" if abs(end) < 1e7 and end % 1 == 0 else f"{end:.3g}" for end in (low, high))
    if first == last:
        return first.replace("nan", "NaN")
    if high >= np.finfo(float).max and low <= np.finfo(float).min:
        return "a number"
    if low == math.ulp(0.0):
        return "above 0" if high >= np.finfo(float).max else f"above 0 and at most {last}"
    if high >= np.finfo(float).max:
        return f"at least {first}"
    return f"at most {last}" if low <= np.finfo(float).min else f"from {first} to {last}"
