"""How a catalogue case is varied to measure its scope. The reference says which variations are valid calls."""

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from difffuzz.case.batching import unbatched
from difffuzz.case.contexts import CONTEXTS
from difffuzz.case.dtypes import INTEGERS, KNOWN, SIGNED, cast, limits
from difffuzz.case.edit import as_function, buffer_for, rebuffer, relaid, retyped, substitute, with_call, with_params
from difffuzz.case.model import Case, Data, Shape, View, packed_strides
from difffuzz.case.nesting import with_transforms
from difffuzz.case.operator import FREE_TEXT
from difffuzz.operators.evaluate import InvalidCall, result_of
from difffuzz.oracle.elements import element_of
from difffuzz.scopes.candidates import is_a_number
from difffuzz.scopes.facts import GIVEN, dtype_of_the_call
from difffuzz.scopes.fit import Sample
from difffuzz.subjects.catalogue.causes import CAUSES
from difffuzz.subjects.catalogue.control import control, indices_of
from difffuzz.subjects.catalogue.experiments import CatalogueTrial
from difffuzz.subjects.catalogue.shrink.cuts import Axis, default_parameters, refit
from difffuzz.subjects.catalogue.shrink.transforms import if_valid, refitted, without_views
from difffuzz.triage.scoping.variations import Variations, like_dtypes

MOST_PARTNERS = 12  # Sets of axes that are tried with one that cannot change alone.


def settings(case: Case) -> dict[str, str]:
    """Return what a call sets beyond its operands. A mode or a switch has its value, and any other "given"."""
    flags = {"writing in place": case.writes, "returning several results": case.returns}
    flags |= {"writing numbers into the source": case.constants, "transforming from outside": case.outside}
    flags |= {"running on several threads": case.threads > 1}
    flags |= {CONTEXTS[each]: True for each in case.contexts}
    found = {name: "used" for name, is_set in flags.items() if is_set}
    if len(case.calls) > 1:
        return found
    call = case.call
    if call.form != "function":
        found["the call form"] = call.form
    if case.nest == ("vjp",) and not case.cotangent:
        found["leaving an operand without a derivative"] = "used"
    member = (unbatched(case)[0] if "vmap" in case.nest else case).call
    if (shortcuts := call.operator.shortcuts) and isinstance(first := member.args[0], View):
        found |= {f"the shortcut `{name}`": "used" for name in shortcuts(first.shape, **call.params)}
    for name, value in call.params.items():
        if value != call.operator.params[name] and not (call.operator.creates and name == "dtype"):
            found[f"`{name}`"] = str(value) if isinstance(value, str | bool) and name not in FREE_TEXT else GIVEN
    return found


def output_name(case: Case, output: int) -> str:
    """Name a lone call's result if it has several, or the operand whose first gradient an output is."""
    call, results = case.call, case.call.operator.results
    if len(case.calls) > 1:
        return ""
    if case.nest == ("vjp",) and len(call.args) > 1:
        over = case.transforms[0].over
        return f"the gradient of operand {call.args.index(over[output % len(over)]) + 1}"
    return "" if case.gradient or len(results) == 1 else (*results, "a law")[min(output, len(results))]


class CatalogueVariations(Variations):
    def data(self) -> Sequence[View]:
        return [*self.case.inputs, *self.case.seeds]

    def without_indices(self, views: Sequence[View]) -> list[View]:
        return [view for view in views if view not in indices_of(self.case)]

    def checked(self, case: Case) -> Case | None:
        """Refuse values that are no valid call, or for which a result of their own shape would not fit."""
        operator = case.call.operator
        if operator.ragged and (operator.creates or case.call.destination or case.seeds):
            return None
        return if_valid(case, thorough=True) if indices_of(case) or operator.ragged else case

    def model(self) -> str:
        trial = CatalogueTrial.on(self.trial)
        return next((c.name for c in CAUSES.values() if c.model and c.exact and c.holds and c.holds(trial)), "")

    def sweep(self) -> Iterator[list[Sample]]:
        from difffuzz.subjects.catalogue.sweep import sweep  # It imports Hypothesis, which few commands need.

        return sweep(self.trial)

    @cached_property
    def _axes(self) -> list[tuple[Axis, ...]]:
        """The sets of axes that change together. Those of an elementwise call are the result's."""
        case = self.case
        axes = [(view, axis) for view in case.inputs for axis in range(len(view.shape))]
        found: list[tuple[Axis, ...]] = []
        for view, axis in axes:
            if not any((view, axis) in each for each in found):
                alike = [each for each in axes if each[0].shape[each[1]] == view.shape[axis] and each != (view, axis)]
                options = (((view, axis), *others) for others in _partners((view, axis), alike))
                valid = (each for each in options if self._with_lengths(dict.fromkeys(each, view.shape[axis] + 2)))
                found += itertools.islice(valid, 1)
        return found

    def lengths(self) -> list[int]:
        return [view.shape[axis] for (view, axis), *_ in self._axes]

    def resized(self, lengths: Sequence[int]) -> Case | None:
        changed = [(axes, new) for axes, new, old in zip(self._axes, lengths, self.lengths()) if new != old]
        return self._with_lengths({axis: length for axes, length in changed for axis in axes})

    def _with_lengths(self, lengths: dict[Axis, int]) -> Case | None:
        shapes = {v: tuple(lengths.get((v, axis), n) for axis, n in enumerate(v.shape)) for v, _ in lengths}
        return _with_shapes(self.case, shapes) if self.has_room_for(shapes.values()) else None

    def dtypes(self) -> Iterator[Case | None]:
        case, dtype = self.case, self.case.dtype
        takes = self.trial.backend.traits.dtypes
        # Code that handles layouts is mostly shared by all dtypes.
        of_any_class = case.strided and not case.gradient and not self.trial.backend.traits.compile_seconds
        for other in [each for each in KNOWN if each != dtype] if of_any_class else like_dtypes(dtype):
            if other in takes and all(other in call.operator.takes for call in case.calls):
                yield if_valid(_retyped_data(case, other))

    def plainer_calls(self) -> Iterator[Case | None]:
        case = self.case
        if len(case.calls) > 1:
            return
        if case.call.form != "function":
            yield as_function(case)
        if case.threads > 1:
            yield replace(case, threads=1)
        yield from default_parameters(case)
        yield from with_fewer_operands(case)
        for view in (each for each in case.inputs if not each.shape and not case.call.operator.creates):
            dtype = case.dtype if view.scalar == "python" else case.dtype_of(view)
            if np.array_equal(values := cast(case.read(view), dtype), case.read(view), equal_nan=True):
                yield refit(substitute(as_function(case), {view: Data(dtype, values[:, None])}))
        yield from self._other_operand_dtypes()

    def _other_operand_dtypes(self) -> Iterator[Case | None]:
        """Give each operand that has a dtype of its own the call's, and an index other integer dtypes."""
        case = self.case
        own = dtype_of_the_call(element_of(case, self.trial.failure))
        for view in (each for each in case.inputs if each.scalar != "python"):
            dtype = case.dtype_of(view)
            is_index = view in case.call.unpromoted
            others = {"int64", "int32", "int16"} if dtype in INTEGERS and (is_index or dtype != own) else set()
            for other in sorted((others if is_index else {*others, own}) - {dtype}):
                if (values := cast(case.read(view), other)).size == 0 or np.all(values == case.read(view)):
                    yield if_valid(rebuffer(case, {view: (view, buffer_for(view, Data(other, values)))}))

    def control(self) -> Case | None:
        return if_valid(control(self.case), thorough=True) if len(self.case.calls) == 1 else None

    def other_modes(self) -> Iterator[Case | None]:
        from difffuzz.strategies.traits import modes  # It imports Hypothesis, which few commands need.

        case = self.case
        if len(case.calls) > 1:
            return
        for name, value in modes(case.call.operator):
            is_the_calls_dtype = case.call.operator.creates and name == "dtype"
            if not (is_the_calls_dtype or value == case.call.params[name]):
                yield _if_taken(with_params(case, **{name: value}))
        for name, value in case.call.params.items():
            if is_a_number(value):
                yield from (_if_taken(with_params(case, **{name: each})) for each in (value - 1, value + 1, value + 2))
        if type(case.call.params.get("axis")) is int and not case.rearranged:  # A vector has no other axis to try.
            yield from (_if_taken(_with_a_unit_axis(case, first)) for first in (True, False))

    def other_calls(self) -> Iterator[Case | None]:
        """Draw calls afresh, as ranks, optional operands and most parameters cannot be changed alone."""
        from difffuzz.subjects.catalogue.other_calls import other_calls  # It imports Hypothesis.

        case = self.case
        if len(case.calls) == 1 and not (case.elementwise or case.needs_transforms):
            yield from (if_valid(each, thorough=True) for each in other_calls(case))


def with_fewer_operands(case: Case) -> Iterator[Case | None]:
    """Leave out optional operands, such as a bias, in each way in which the operator's drawn calls do."""
    from difffuzz.strategies.traits import survey  # It imports Hypothesis, which few commands need.

    own = case.call.args
    for drawn in (each for each in survey(case.call.operator).operands if _places(each) < _places(own)):
        args = tuple(None if other is None else arg for arg, other in zip(own, drawn))
        transforms = [without_views(each, set(own) - set(args)) for each in case.transforms]
        if all(each.over for each in transforms):
            yield _if_taken(with_transforms(with_call(case, args=args), transforms))


def _places(args: Sequence[object]) -> set[int]:
    return {place for place, arg in enumerate(args) if arg is not None}


def _if_taken(case: Case) -> Case | None:
    """Return a case whose call has changed, with its seeds resized, if the reference takes it."""
    fitted = _with_shapes(case, {})
    return fitted and if_valid(fitted, thorough=True)


def _with_a_unit_axis(case: Case, first: bool) -> Case:
    """Give each array one more axis, as its first or its last, and keep `axis` on the same data."""
    place, axis = 1 if first else -1, case.call.params["axis"]
    arrays = {v: Data(case.dtype_of(v), np.expand_dims(case.read(v), place)) for v in case.views if v.shape}
    if first == (axis >= 0):
        axis += place
    return with_params(substitute(case, arrays), axis=axis)


def _retyped_data(case: Case, dtype: str) -> Case:
    """Cast the operands that have the call's dtype, but not indices. An integer dtype's minimum stays the minimum."""
    new = retyped(case, case.dtype, dtype)
    if case.dtype not in INTEGERS:
        return new
    indices, buffers = {view.buffer for view in indices_of(case)}, list(new.buffers)
    for number, old in enumerate(case.buffers):
        if number in indices:
            buffers[number] = old
        elif old.dtype != buffers[number].dtype and old.dtype in SIGNED and dtype in INTEGERS:
            is_least = old.values == limits(old.dtype)[0]
            buffers[number] = Data(dtype, np.where(is_least, cast(limits(dtype)[0], dtype), buffers[number].values))
    return replace(new, buffers=tuple(buffers))


def _partners(own: Axis, alike: Sequence[Axis]) -> Iterator[tuple[Axis, ...]]:
    """Yield sets of axes that one might be tied to: those in its place from the right or the left, and then any."""
    view, axis = own
    others = [(each, place) for each, place in alike if each != view]
    yield tuple((each, place) for each, place in others if len(each.shape) - place == len(view.shape) - axis)
    yield ()
    yield tuple((each, place) for each, place in others if place == axis)
    yield from itertools.islice(((each,) for each in (*others, *(a for a in alike if a not in others))), MOST_PARTNERS)
    yield tuple(alike)


def _with_shapes(case: Case, shapes: dict[View, Shape]) -> Case | None:
    """Give inputs other shapes, in the same sort of layout. `out` and the seeds follow. None if that is not valid."""
    case = _reshaped(case, shapes)
    if case.needs_transforms:
        return refitted(case)
    with contextlib.suppress(InvalidCall):
        shape, view = result_of(case)[0], case.call.destination or case.cotangent
        if view is None or view.shape == shape:
            return case
        if view not in case.inputs and len(shape) == len(view.shape):
            return _reshaped(case, {view: shape})
    return None


def _reshaped(case: Case, shapes: dict[View, Shape]) -> Case:
    """Cut arrays, or repeat them along their axes. An empty one is filled with ones."""
    operands = {}
    for view, shape in shapes.items():
        dtype, values = case.dtype_of(view), case.read(view)
        places = np.ix_(np.arange(1), *(np.arange(new) % max(old, 1) for new, old in zip(shape, view.shape)))
        values = values[places] if view.size else cast(np.ones((1, *shape)), dtype)
        new = View(0, shape, packed_strides(shape)) if view.packed else _relaid(view, shape)
        operands[view] = new, buffer_for(new, Data(dtype, values))
    return rebuffer(case, operands)


def _relaid(view: View, shape: Shape) -> View:
    """Return a view of another shape in the same sort of layout, also where an axis runs backwards."""
    forwards = relaid(replace(view, strides=tuple(map(abs, view.strides)), offset=0), shape)
    strides = tuple(-new if old < 0 else new for new, old in zip(forwards.strides, view.strides))
    signed = replace(forwards, strides=strides)
    return replace(signed, offset=min(view.span()[0], 1) - signed.span()[0])
