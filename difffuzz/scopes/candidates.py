"""Which facts a case's scope may be about, and the narrow scope of a failure on which no experiment was made."""

import itertools
from collections.abc import Sequence

import numpy as np

from difffuzz.case.dtypes import COMPLEX, Array
from difffuzz.case.model import Case, View
from difffuzz.oracle.elements import Elements
from difffuzz.scopes.facts import BLOCKS, DEFAULT, LAYOUT_FACTS, SAME, Key, operands, read
from difffuzz.scopes.fit import Sample, fit
from difffuzz.scopes.scope import Condition, Scope
from difffuzz.subject import subject_of

# The facts that stay as they were seen, if there was no experiment on sizes or on values.
OF_SIZE: tuple[Key, ...] = (("size", ""),)
OF_VALUES: tuple[Key, ...] = (("nan", ""), ("infinite", ""), ("largest", ""), ("smallest", ""))
PLAIN = {"setting": DEFAULT, "kind": "an array", "operand dtype": SAME, "strided": False}
CLASSES_OF_VALUE = ("nan", "infinite", "minimum", "imaginary", "zero", "negative", "not positive")
MOST_NAMED = 8  # Operands that get facts of their own.
FEW = 15  # Elements. Shrinking may leave so many, whether the failure needs them or not. 16 bytes fill a vector.


def keys_of_the_call(tried: Sequence[Elements]) -> list[Key]:
    """Return the facts on how the first case is called, with the settings that any of the others has."""
    own, cases = tried[0], [each.case for each in tried]
    settings = dict.fromkeys(name for case in cases for name in subject_of(case).settings(case))
    names = list(_named(own))
    keys = [("setting", name) for name in settings]
    if len(own.case.calls) == 1 and own.case.subject == "catalogue":  # Other subjects name theirs as settings.
        keys += [("parameter", f"`{name}`") for name, value in own.case.call.params.items() if is_a_number(value)]
    keys += [(fact, name) for fact in ("kind", "operand dtype") for name in names if name.startswith("operand")]
    keys += [("operands", "")] if names else []
    # A layout that is needed is one operand's. That all must be contiguous is a fact of the whole call.
    owners = [*names, ""] if own.case.strided else [""]
    layouts = LAYOUT_FACTS if own.case.strided else ("gaps", "reordered")
    return keys + [(fact, of) for fact in layouts for of in owners]


def without_default_floats(keys: Sequence[Key], own: Elements) -> list[Key]:
    """Drop the exact value of each float parameter that is at its default. Among drawn calls it separates by chance."""
    call = own.case.call
    floats = (name for name, value in call.params.items() if type(value) is float)
    dropped = {("parameter", f"`{name}`") for name in floats if call.params[name] == call.operator.params[name]}
    return [key for key in keys if key not in dropped]


def is_a_number(value: object) -> bool:
    return type(value) in (int, float)


def _named(own: Elements) -> dict[str, View]:
    return dict(list(operands(own.case).items())[:MOST_NAMED])


def keys_of_numbers(own: Elements, data: Sequence[View]) -> list[Key]:
    """Return a fact for each Python number that acts as a parameter, and is no part of the `data`."""
    return [("number", name) for name, view in operands(own.case).items() if view.scalar and view not in data]


def keys_of_sizes(own: Elements, with_axes: bool, with_multiples: bool) -> list[Key]:
    """Return the facts on sizes, the plainest first."""
    arrays = {name: view for name, view in _named(own).items() if view.shape and view in own.case.inputs}
    axes = [f"axis {-back} of {name}" for name, view in arrays.items() for back in range(1, len(view.shape) + 1)]
    sizes = [*arrays, "", *axes] if with_axes else [*arrays, ""]
    keys = [("empty", ""), *(("size", of) for of in sizes)]
    if with_multiples:
        divided = dict.fromkeys([*sizes, *(each for each in axes if each.startswith("axis -1 "))])
        keys += [("longest axis", name) for name in arrays]
        keys += [(f"multiple of {block}", of) for of in divided for block in BLOCKS]
    return keys


def keys_of_the_form(own: Elements) -> list[Key]:
    """Return the facts that only calls drawn afresh can show: ranks, equal shapes, and signs in a list."""
    arrays = [name for name, view in _named(own).items() if view in own.case.inputs and not view.scalar]
    lists = [name for name, value in own.case.call.params.items() if isinstance(value, tuple)]
    return [
        *(("negative parameter", f"`{name}`") for name in lists),
        *(("one shape", f"{one} and {other}") for one, other in itertools.combinations(arrays, 2)),
        *(("axes", name) for name in arrays),
    ]


def keys_of_values(own: Elements, by_operand: bool, only_its_own: bool) -> list[Key]:
    """Return the facts on whole arrays' values. With `only_its_own`, not that the case lacks some class of value."""
    given = own.case.seeds + (own.case.inputs if by_operand else [])
    owners = ["", *(name for name, view in _named(own).items() if view in given)]
    keys = [(fact, of) for fact in (*CLASSES_OF_VALUE, "largest", "smallest", "total") for of in owners]
    keys += [("class", ""), ("ties", "")]
    keys += [("falls", name) for name, view in _named(own).items() if len(view.shape) == 1 and view in own.case.inputs]
    return [key for key in keys if not only_its_own or _is_unusual(key[0], read(own, key))]


def _is_unusual(fact: str, value: Array) -> bool:
    return bool(np.all(value < 1 if fact == "smallest" else value))


def keys_of_an_element(own: Elements) -> list[Key]:
    """Return the facts on the values that go into one element. Among unusual ones, only the class counts."""
    of_all = [(fact, "") for fact in (*CLASSES_OF_VALUE, "largest", "smallest")]
    if np.all(read(own, ("class", "")) == 0):
        ranges = [(fact, name) for name in _named(own) for fact in ("value", "imaginary part")]
        return [*ranges, ("class", ""), *of_all, *((fact, "") for fact in ("ties", "answer"))]
    return [*of_all, ("class", ""), *((fact, of) for of in _named(own) for fact in ("class", "negative"))]


def unusual_in_the_call(own: Elements) -> list[Key]:
    """Return the facts by which a call is not the plainest. Shrinking removes those that a failure can do without."""
    return [key for key in keys_of_the_call([own]) if key[0] in PLAIN and read(own, key) != PLAIN[key[0]]]


def is_constant(key: Key, elements: Sequence[Elements]) -> bool:
    return len({read(each, key) for each in elements}) == 1


def untried_settings(tried: Sequence[Elements]) -> list[Key]:
    """Return the settings that shrinking has left, and that no experiment could change. The failure may need them."""
    return [key for key in unusual_in_the_call(tried[0]) if key[0] == "setting" and is_constant(key, tried)]


def sizes_never_judged(unjudged: Sequence[Elements], tried: Sequence[Elements]) -> list[Key]:
    """Return the operands' sizes that experiments changed only in calls that could not be judged."""
    sizes = [("size", name) for name in _named(tried[0]) if name.startswith("operand")]
    return [key for key in sizes if is_constant(key, tried) and not is_constant(key, [*tried, *unjudged])]


def with_least_size(scope: Scope, failing: Sequence[Case]) -> Scope:
    """Add that a failure needs a large case, if no small one has failed. Cutting a case may lose the value at fault."""
    least = min(each.elements for each in failing)
    if least <= FEW or any(each.fact == "size" for each in scope.conditions):
        return scope
    return Scope((*scope.conditions, Condition("size", within=f"{least}..inf")), scope.error)


def narrow_scope(seen: Sequence[Elements]) -> Scope:
    """Return a scope that holds little but these failures: the same call, about as large, on values of like size."""
    own = seen[0]
    settled = [key for key in keys_of_the_call(seen) if key[0] in (*PLAIN, "parameter") and is_constant(key, seen)]
    if subject_of(own.case).is_a_stand_in(own.case):
        return fit([Sample(each, True) for each in seen], (), [key for key in settled if key[0] == "setting"])
    is_one_element = own.case.elementwise and own.index is not None
    parts = ("value", "imaginary part") if own.case.dtype in COMPLEX else ("value",)
    of_values = [(fact, name) for name in _named(own) for fact in parts if is_one_element]
    return fit(
        [Sample(each, True) for each in seen],
        (),
        [*settled, *OF_SIZE, *(of_values or [*OF_VALUES, *keys_of_numbers(own, ())])],
    )
