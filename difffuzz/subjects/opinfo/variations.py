"""How an OpInfo call is varied to measure its scope. Its baseline says which variations are valid."""

import ast
from collections.abc import Iterator, Sequence

import numpy as np

from difffuzz.case.edit import with_params
from difffuzz.case.model import Case, Data, View
from difffuzz.scopes.facts import GIVEN
from difffuzz.subjects.opinfo.passes import cut, fewer_keywords
from difffuzz.subjects.opinfo.record import PARAMS, arguments_of, data_of, in_dtype, places_of, with_operands
from difffuzz.triage.scoping.variations import Variations, like_dtypes

WORDS = {
    "variant": "OpInfo's variant",
    "form": "the call form",
    "out": "the layout of out",
    "cotangent": "the layout of the seeds",
    "conjugated": "lazy conjugation",
}


def settings(case: Case) -> dict[str, str]:
    """Return what a call sets beyond its operands. A mode or a switch has its value, and any other keyword "given"."""
    params, call = case.call.params, arguments_of(case)
    found = {words: str(params[name]) for name, words in WORDS.items() if params[name] != PARAMS[name]}
    found |= {f"argument {place + 1}": mode for place, each in enumerate(call.args) if (mode := _mode(each))}
    return found | {f"`{each.arg}`": _mode(each.value) or GIVEN for each in call.keywords}


def _mode(node: ast.expr) -> str:
    return str(node.value) if isinstance(node, ast.Constant) and isinstance(node.value, str | bool) else ""


class OpInfoVariations(Variations):
    is_slow = True

    def data(self) -> Sequence[View]:
        return data_of(self.case)

    def lengths(self) -> list[int]:
        """Return the lengths that no index has. All axes of one length change together, as OpInfo gives no rule."""
        lengths = {length for view in self.case.inputs for length in view.shape if length}
        return sorted(length for length in lengths if places_of(self.case, length))

    def resized(self, lengths: Sequence[int]) -> Case | None:
        case: Case | None = self.case
        wanted = dict(zip(self.lengths(), lengths))
        if not self.has_room_for(tuple(wanted.get(n, n) for n in view.shape) for view in self.case.inputs):
            return None
        for old, new in wanted.items():
            if case and new != old:
                places = {case.inputs[self.case.inputs.index(v)]: axes for v, axes in places_of(self.case, old).items()}
                case = cut(case, places, np.arange(new) % old)
        return case

    def with_layouts(self, views: dict[View, View]) -> Case:
        case = self.case
        return with_operands(case, {old: (new, Data(case.dtype_of(old), case.read(old))) for old, new in views.items()})

    def dtypes(self) -> Iterator[Case | None]:
        if self.case.dtype in map(self.case.dtype_of, self.data()):
            yield from (in_dtype(self.case, dtype) for dtype in like_dtypes(self.case.dtype))

    def plainer_calls(self) -> Iterator[Case]:
        case = self.case
        for name in "form", "out", "cotangent", "conjugated":
            if case.call.params[name] != PARAMS[name]:
                yield with_params(case, **{name: PARAMS[name]})
        yield from fewer_keywords(case, self.trial.failure)
