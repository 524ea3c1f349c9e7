"""Cases from OpInfo's samples: with other values, lengths, layouts, call forms and transforms."""

import random
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from difffuzz.case.dtypes import COMPLEX, FORMATS, Array, cast
from difffuzz.case.edit import contiguous, substitute, with_params, with_values
from difffuzz.case.layouts import COTANGENT_LAYOUTS, lay_out
from difffuzz.case.model import Case, Data, Transform, View
from difffuzz.subjects.measured.values import FLOAT_VALUES, LAYOUTS, SPECIALS, Recipe, magnitude
from difffuzz.subjects.opinfo.modules import FORMS, is_an_optimiser
from difffuzz.subjects.opinfo.record import (
    IN_PLACE_FORMS,
    OpInfoEntry,
    Sample,
    case_for,
    data_of,
    indices_of,
    places_of,
    taken,
    with_operands,
    written,
)

LENGTHS = (1, 2, 8, 9, 16, 17, 33, 64, 67, 130, 259)  # Past the widths of vectors and of small blocks.
MOST_ELEMENTS, MOST_DIFFERENTIATED = 2**14, 2**10
MOST_IN_A_GRID = 2**25  # Operands in a list may each span an axis of the result, as those of `meshgrid` do.
PERIOD = 13  # Of a seed. Its values are eighths, which every dtype holds.
# The sizes stay those that programs meet. The ends of the range are for the catalogue, which has exact references.
VALUES: dict[str, Recipe] = {
    **{name: FLOAT_VALUES[name] for name in ("both signs", "small", "positive", "zeros", "ties", "constant")},
    "larger": lambda rng, x, size: x * 4,
    "around one": lambda rng, x, size: rng.normal(0, 1, x.shape),
    "whole": lambda rng, x, size: rng.integers(-2, 3, x.shape).astype(float),
    "one zero": lambda rng, x, size: x * (np.arange(x.size) != rng.integers(x.size)).reshape(x.shape),
}


class Variation(NamedTuple):
    """What a case is sure to have. Chance adds more."""

    nest: tuple[str, ...] = ()
    form: str = "function"
    strided: bool = False
    long: bool = False


def variations(op: OpInfoEntry, dtype: str, compiles: bool) -> list[Variation]:
    """List the variations that suit an operator in a dtype. The likelier ones are repeated."""
    nests = op.nests if dtype in op.differentiable else ()
    found = [Variation(), Variation(strided=True), Variation(long=True), *(Variation(form=each) for each in op.forms)]
    found += [Variation(form=each, strided=True) for each in op.forms if each in FORMS]
    if is_an_optimiser(op.name):
        return found
    if compiles:
        return found + [Variation(each) for each in nests if each == ("vjp",)] * 3
    found += [Variation(strided=True, long=True), Variation(("vmap",)), Variation(("vmap",)), *map(Variation, nests)]
    for first in (each for each in nests if len(each) == 1):
        found += [Variation(first), Variation(first, strided=True)]
        found += [Variation((*first, "vmap")), Variation(("vmap", *first))]
        found += [Variation(first, each) for each in op.forms if each in IN_PLACE_FORMS]
    return [each for each in found if op.movable or not (each.strided or "vmap" in each.nest)]


def _takes(form: str, case: Case, sample: Sample) -> bool:
    """Say whether a sample can be called in place, or in this form of a module's."""
    if form in IN_PLACE_FORMS:
        return bool(written(case)) and "inplace=" not in sample.arguments
    return form in (FORMS if sample.forms is None else sample.forms)


class SampleGenerator:
    def __init__(self, seed: int) -> None:
        self._random, self._rng = random.Random(seed), np.random.default_rng(seed)

    def case(self, op: OpInfoEntry, sample: Sample, variation: Variation, rows: int) -> Case:
        """Make a case of so many rows from a sample, with this variation and perhaps others."""
        chance, case = self._random.random, case_for(op, sample)
        keeps_its_layout = op.movable and not (variation.nest and any(0 in view.strides for view in case.views))
        case = case if keeps_its_layout else contiguous(case)
        nest = tuple(kind for kind in variation.nest if kind == "vmap" or sample.differentiable)
        if variation.long or chance() < 0.1:
            case = self._resized(case, MOST_DIFFERENTIATED if nest else MOST_ELEMENTS)
        case = case.take([0] * rows)
        for row in range(rows):
            case = (
                self._with_other_values(case, row, specials=not (nest or op.finite)) if row or chance() < 0.6 else case
            )
        if variation.form == "out":
            case = with_params(case, form="out", out=self._random.choice(("packed", "transposed", "stepped")))
        elif _takes(variation.form, case, sample):
            case = with_params(case, form=variation.form)
        elif sample.forms and not nest and chance() < 0.5:  # Inference has paths of its own, whatever else is varied.
            case = with_params(case, form=self._random.choice(sample.forms))
        for kind in nest:
            case = self._mapped(case) if kind == "vmap" else self._differentiated(case, kind, sample.differentiable)
        return self._with_other_layouts(case) if op.movable and (variation.strided or chance() < 0.15) else case

    def _some(self, views: list[View]) -> list[View]:
        if not views:
            return []
        count = self._random.choice((len(views), 1, self._random.randint(1, len(views))))
        return sorted(self._random.sample(views, count), key=lambda view: view.buffer)

    def _resized(self, case: Case, most: int) -> Case:
        """Change all axes of one length together. If the operator refuses that, its baseline will say so."""
        pick, lengths = self._random.choice, sorted({n for view in case.inputs for n in view.shape if n})
        places = places_of(case, old := pick(lengths)) if lengths else {}
        if len(case.inputs) == 1 and self._random.random() < 0.7:
            places = {view: [pick(axes)] for view, axes in places.items()}
        if not places:
            return case
        least = old if indices_of(case) else 0
        listed = len(places) if "[x" in case.call.params["arguments"] else 0
        fitting = [
            new
            for new in LENGTHS
            if new >= least
            and new**listed <= MOST_IN_A_GRID
            and all(v.size * (new / old) ** len(a) <= most for v, a in places.items())
        ]
        if not fitting:
            return case
        picks, arrays = np.arange(pick(fitting)) % old, {}
        for view, axes in places.items():
            dtype, values = case.dtype_of(view), taken(case.read(view), axes, picks)
            if dtype in FORMATS:  # Or every value would be tied.
                values = cast(values * self._rng.uniform(0.5, 1, values.shape), dtype)
            arrays[view] = Data(dtype, values)
        return substitute(case, arrays)

    def _with_other_values(self, case: Case, row: int, specials: bool) -> Case:
        views = [view for view in data_of(case) if view.size]
        recipes = VALUES | (SPECIALS if specials and case.dtype not in COMPLEX else {})
        recipe = recipes[self._random.choice(list(recipes))]
        for view in self._some(views):
            dtype, values = case.dtype_of(view), case.read(view).copy()
            own = values[row, ...]
            if dtype in FORMATS:
                size = magnitude(own) or 1
                real = recipe(self._rng, own.real.astype(float), size)
                own[...] = cast(real + 1j * recipe(self._rng, own.imag, size) if dtype in COMPLEX else real, dtype)
            else:
                some = self._rng.choice(own.ravel(), self._random.choice((2, own.size)))
                own[...] = self._rng.choice(some, own.shape)
            case = with_values(case, view, values)
        return case

    def _differentiated(self, case: Case, kind: str, differentiable: tuple[int, ...]) -> Case:
        over = self._some([case.inputs[i] for i in differentiable])
        seeds = [View(len(case.buffers) + i, (PERIOD,), (1,)) for i in range(len(over) if kind == "jvp" else 1)]
        values = self._rng.integers(1, 17, (len(seeds), case.rows, PERIOD)) / 8 * self._rng.choice([-1, 1], PERIOD)
        buffers = (*case.buffers, *(Data("float32", each.astype("float32")) for each in values))
        transform = Transform("jvp" if kind == "jvp" else "vjp", tuple(over), tuple(seeds))
        return replace(case, buffers=buffers, transforms=(*case.transforms, transform))

    def _mapped(self, case: Case) -> Case:
        """Add a `vmap` of scaled or shuffled copies. A batch as long as another axis hides no mix-up of the two."""
        pick, first = self._random.choice, case.inputs[0]
        length = pick((1, 2, 2, 3, 3, *(n for n in first.shape if 0 < n < 6)))
        over = self._some(case.views)
        if case.call.params["form"] in IN_PLACE_FORMS:
            over = list(dict.fromkeys(filter(None, (written(case), *over))))
        axes, arrays = [pick((0, self._random.randint(0, len(view.shape)))) for view in over], {}
        for view, axis in zip(over, axes):
            members = [self._member(case, view, number) for number in range(length)]
            arrays[view] = Data(case.dtype_of(view), np.stack(members, axis + 1))
        case = substitute(case, arrays)
        transform = Transform("vmap", tuple(case.views[view.buffer] for view in over), (), tuple(axes))
        return replace(case, transforms=(*case.transforms, transform))

    def _member(self, case: Case, view: View, number: int) -> Array:
        dtype, values = case.dtype_of(view), case.read(view)
        if not number or (view in case.inputs and view not in data_of(case)):
            return values
        if dtype in FORMATS and (view.size < 2 or self._random.random() < 0.5):
            return cast(values * 0.5**number, dtype)
        return self._rng.permutation(values.reshape(case.rows, view.size), 1).reshape(values.shape)

    def _with_other_layouts(self, case: Case) -> Case:
        pick, views = self._random.choice, [view for view in case.inputs if view.size > 1]
        if case.gradient and (not views or self._random.random() < 0.35):
            return with_params(case, cotangent=pick(COTANGENT_LAYOUTS[1:]))
        if case.dtype in COMPLEX and case.call.params["form"] not in IN_PLACE_FORMS and self._random.random() < 0.4:
            return with_params(case, conjugated=True)
        operands = {}
        for view in self._some(views):
            rank, shared = len(view.shape), view in data_of(case) and case.call.params["form"] not in IN_PLACE_FORMS
            # Elements that share memory may share their gradient in any way.
            shared &= not any(view in each.over for each in case.transforms if each.seeds)
            fits = {"transposed": rank > 1, "padded": rank > 1, "channels-last": rank > 2, "expanded": shared}
            options = [each for each in LAYOUTS if fits.get(each, True)]
            if rank > 3:
                options += ["channels-last", "channels-last"]
            operands[view] = lay_out(pick, pick(options), view.shape), Data(case.dtype_of(view), case.read(view))
        return with_operands(case, operands)
