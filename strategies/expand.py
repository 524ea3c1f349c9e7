"""Turns a template, which has no values, into a case: lays each operand out in a buffer, and fills it.

A case has several rows. Each is one set of values for all operands, made by a recipe from `values.py`.
"""

import contextlib
import itertools
import math
import random
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from difffuzz.case.dtypes import FLOATS, INTEGERS, Array, cast
from difffuzz.case.edit import (
    buffer_for,
    guard_for,
    rebuffer,
    repoint,
    stale_value,
    with_call,
    with_fixed_scalars,
    with_out,
)
from difffuzz.case.layouts import lay_out
from difffuzz.case.model import Call, Case, Data, Shape, View
from difffuzz.case.nesting import Seeds, with_gradient
from difffuzz.operators.evaluate import InvalidCall, Reading, call_dtypes, evaluate, result_of
from difffuzz.strategies import values
from difffuzz.strategies.calls import common_dtype, promoted_slots
from difffuzz.strategies.template import Slot, Template, one_in
from difffuzz.strategies.transforms import transformed
from difffuzz.strategies.tuning import FEW_ROWS

SUMMED_EVERY = 4  # One row in so many has a cotangent of ones, as if the result had been summed.
RECIPES = 4  # Among which random rows are shared out.
Block = tuple[int, values.Recipe]  # A number of rows, and the recipe that fills them.


class Expander:
    """Fills templates with values. All its choices follow from the seed."""

    def __init__(self, seed: int, writes: bool = True, repeats: bool = False) -> None:
        self.writes = writes  # Whether the backends can write a result into an operand.
        self.repeats = repeats  # Whether some cases get a last row that a rearrangement can give a stride of 0.
        self._random = random.Random(seed)
        self.pick = self._random.choice
        self.rng = np.random.default_rng(seed)

    def expand(self, template: Template, rows: int, recipes: int = 1) -> Case:
        """Fill the template with `rows` random rows, shared out evenly among `recipes` randomly chosen recipes."""
        return self._case(template, self._random_blocks(template, rows, recipes))

    def _random_blocks(self, template: Template, rows: int, recipes: int) -> list[Block]:
        count = min(rows, recipes)
        options = values.FOR_ELEMENTWISE if template.suits_unusual_values else values.FOR_COMPOSITE
        chosen = self._random.sample(options, count)
        if template.is_one_elementwise_call and not template.gradient and count >= RECIPES:
            chosen[0] = values.special
        return [((rows + block) // count, recipe) for block, recipe in enumerate(chosen)]

    def cover(self, template: Template, rows: int | None = None, shortcuts: bool = False, more: int = 0) -> Case:
        """Fill the template with a row for each class of value, or with exactly `rows` rows, and `more` random ones.

        `shortcuts` asks for the extra rows that a call with an operand of one element, or with two dtypes, needs.
        """
        classes = values.EVERY if template.is_one_elementwise_call else values.CLASSES
        if rows and rows < len(classes):
            classes = (*classes[: rows - 1], self.pick(classes[rows - 1 :]))
        blocks = [(1, recipe) for recipe in classes]
        blocks += [(1, values.special)] * ((rows or 0) - len(blocks))
        blocks += self._random_blocks(template, more, RECIPES)
        if not shortcuts:
            return self._case(template, blocks)
        count = len(values.FAST_PATHS) if template.is_one_elementwise_call else FEW_ROWS
        return self._case(template, blocks, self._shortcuts(template, count))

    def small_case(self, template: Template, few_values: bool, ample: bool) -> Case:
        """Fill a small call with a row for each class of value, or for `few_values` with a few moderate rows.

        `ample` asks for more rows, for a backend where a call costs more than its rows do.
        """
        is_derivative = template.gradient or set(template.nest) - {"vmap"}
        if few_values and not ample:
            count = 1 if is_derivative and "vmap" not in template.nest else 2
            recipes = [self.pick(values.MODERATE) for _ in range(count)]
        elif is_derivative:  # These references are slower, and only finite values have derivatives.
            recipes = [*(values.FINITE if ample else self._random.sample(values.FINITE, 6)), self.pick(values.EXTREME)]
        else:
            recipes = [*values.FINITE, *values.EXTREME] * (2 if ample else 1)
        shortcuts = () if few_values or is_derivative else self._shortcuts(template, FEW_ROWS)
        return self._case(template, [(1, each) for each in (values.ordinary, *recipes)], shortcuts)

    def _shortcuts(self, template: Template, count: int) -> list[Block]:
        """Return up to `count` rows that try fast paths, and as many around the limits of dtypes that are mixed."""
        blocks: list[Block] = [(count, values.fast_paths_and_specials)] if template.has_lone_operand else []
        dtypes = {slot.dtype for slot in promoted_slots(template.steps[-1])}
        if len(dtypes) > 1:
            edges = sorted({edge for dtype in dtypes for edge in values.edges(dtype)})
            blocks += [(1, values.around(each)) for each in self._random.sample(edges, min(count, len(edges)))]
        return blocks

    def _case(self, template: Template, blocks: list[Block], shortcuts: Sequence[Block] = ()) -> Case:
        """Build the case from these blocks of rows. In the `shortcuts`, all operands keep to the block's recipe."""
        with np.errstate(all="ignore"):
            case = self._inputs(replace(template, layouts=()) if template.nest else template, blocks, shortcuts)
            if case.call.operator.ragged:  # Its result's shape depends on the values, so rows could disagree on it.
                case = case.take([self.pick(range(case.rows))])
            if template.constants:
                case = replace(with_fixed_scalars(case), constants=True)
            if (template.writes or template.returns) and not template.gradient:
                return self._overlapping(case) if template.overlapping else case
            return self._transformed(template, case) if template.nest else self._finish(template, case)

    def _overlapping(self, case: Case) -> Case:
        """Move one input into another's buffer, a few elements further along, if the program stays valid."""
        arrays = [view for view in case.inputs if view.size > 1]
        for one, other in itertools.combinations(arrays, 2):
            if (one.shape, case.dtype_of(one)) == (other.shape, case.dtype_of(other)) and one.shape:
                shift, (dtype, elements) = self.pick((1, abs(one.strides[0]) or 1)), case.buffers[one.buffer]
                longer = Data(dtype, np.concatenate([elements, elements[:, np.arange(shift) % elements.shape[1]]], 1))
                buffers = (*case.buffers[: one.buffer], longer, *case.buffers[one.buffer + 1 :])
                shared = repoint(replace(case, buffers=buffers), {other: replace(one, offset=one.offset + shift)})
                with contextlib.suppress(InvalidCall):
                    # Every row is tried, as only some may leave an index out of range.
                    evaluate(shared, Reading(call_dtypes(shared)[-1][0]))
                    return shared
        return case

    def _transformed(self, template: Template, plain: Case) -> Case:
        """Wrap a packed case in the template's transforms, and then give its arrays their layouts."""

        def seeds(dtype: str) -> Seeds:
            return lambda shape: self._seed(shape, dtype, plain.rows).values

        case = transformed(self.pick, plain, template.nest, template.varied, seeds)
        new_arrays = {}
        for number, old in enumerate(case.views):
            if not old.scalar:  # The seeds come after the operands, and all share the last of the template's layouts.
                view = self._view(template, min(number, len(template.slots)), old.shape, old in case.call.state)
                new_arrays[old] = view, buffer_for(view, Data(case.dtype_of(old), case.read(old)))
        outside = template.outside and bool(case.transforms) and case.nest != ("vjp",)
        return replace(rebuffer(case, new_arrays), outside=outside)

    def _seed(self, shape: Shape, dtype: str, rows: int) -> Data:
        """Return values for a cotangent or a tangent."""
        made = self._values(self.pick(values.MODERATE), Slot(shape, dtype), rows)
        ones = np.arange(rows)[::-1] % SUMMED_EVERY == self.pick((0, *range(SUMMED_EVERY)))
        return Data(dtype, np.where(ones.reshape(-1, *(1,) * len(shape)), 1, made))

    def _inputs(self, template: Template, blocks: list[Block], shortcuts: Sequence[Block]) -> Case:
        """Return the template's calls on filled buffers, still without a call form or derivatives."""
        last = template.steps[-1]
        written = [last.into, *(last.args[i] for i in last.operator.updates)]
        if template.form == "inplace":
            written.append(last.args[0])
        views: dict[Slot | int | None, View] = {}
        buffers = []
        repeats = self.repeats and len(template.steps) == 1 and template.size > 1 and one_in(self.pick, 2)
        for number, slot in enumerate(template.slots):
            view = View(0, (), ()) if slot.scalar else self._view(template, number, slot.shape, slot in written)
            data = self._operand(template, number, slot, blocks, shortcuts)
            if repeats:
                data = Data(slot.dtype, np.concatenate([data.values, self._repeating(data.values, slot.ordered)]))
            views[slot] = replace(view, buffer=number, scalar=slot.scalar)
            buffers.append(buffer_for(view, data, guard_for(view) if slot in written else 0))
        calls = []
        for step in template.steps:
            args = tuple(views[arg] if isinstance(arg, Slot) else arg for arg in step.args)
            params = {**step.operator.params, **step.params}
            calls.append(Call(step.operator, args, params, "inplace" if step.in_place else "function"))
        if last.into and self.writes and not (template.gradient or template.nest):
            calls[-1] = replace(calls[-1], form="out", out=views[last.into])
        return Case(tuple(buffers), tuple(calls), returns=template.returns)

    def _repeating(self, rows: Array, ordered: bool) -> Array:
        """Return one of the rows, repeated along one of its axes, unless its values are `ordered`."""
        row = rows[self.pick(range(len(rows)))][None]
        axes = [axis for axis, length in enumerate(row.shape) if length > 1]
        if ordered or not axes:
            return row
        axis = self.pick(axes)
        return row.take([0], axis).repeat(row.shape[axis], axis)

    def _operand(
        self, template: Template, number: int, slot: Slot, blocks: list[Block], shortcuts: Sequence[Block]
    ) -> Data:
        """Return all rows of one operand. After the first operand, a block sometimes gets another recipe."""
        points, parts = template.steps[0].operator.points, []
        for block, (rows, recipe) in enumerate(blocks):
            if slot.scalar and one_in(self.pick, 2):
                recipe = values.scalar
            elif number and (block or not template.is_one_elementwise_call) and one_in(self.pick, 3):
                recipe = self.pick(values.FOR_ELEMENTWISE if template.suits_unusual_values else values.MODERATE)
            parts.append(self._values(recipe, slot, rows, points, may_divide=number > 0, no_zeros=block == 0))
        parts += [self._values(recipe, slot, rows) for rows, recipe in shortcuts]
        return Data(slot.dtype, np.concatenate(parts) if len(parts) > 1 else parts[0])

    def _view(self, template: Template, number: int, shape: Shape, written: bool) -> View:
        """Lay out operand `number`. If it is written or `ordered`, it is not "expanded", which repeats elements."""
        layout = template.layouts[number] if number < len(template.layouts) else "packed"
        if layout == "expanded" and (written or any(slot.ordered for slot in template.slots[number : number + 1])):
            layout = "padded"
        return lay_out(self.pick, layout, shape)

    def _values(
        self, recipe: values.Recipe, slot: Slot, rows: int, points: tuple[float, ...] = (), may_divide: bool = False,
        no_zeros: bool = False,
    ) -> Array:  # fmt: skip
        """Return rows of valid values for the slot.

        One zero divisor or negative exponent makes a framework refuse the whole call. So in an integer operand that
        `may_divide`, zeros are often made positive, and at times negatives too. With `no_zeros`, zeros always are.
        """
        request = values.ValueRequest(self.rng, self.pick, slot.dtype, rows, math.prod(slot.shape), points)
        made = values.make(recipe, request)
        if may_divide and slot.dtype in INTEGERS and (no_zeros or one_in(self.pick, 2)):
            made = np.where(made == 0 if no_zeros or one_in(self.pick, 2) else made <= 0, 1 - made, made)
        made = made.reshape(rows, *slot.shape)
        return cast(slot.domain(made), slot.dtype) if slot.domain else made

    def _with_cotangent(self, template: Template, case: Case) -> Case:
        """Return the case's gradient, or the case itself if its result is not surely a float."""
        shape, result_dtype, _ = result_of(case)
        is_one_dtype = len(case.calls) == 1 and not case.call.operator.mixed_precision
        dtype = common_dtype(template.steps[-1]) if is_one_dtype else result_dtype
        if dtype not in FLOATS:
            return case
        data = self._seed(shape, dtype, case.rows)
        view = replace(self._view(template, len(template.slots), shape, written=False), buffer=len(case.buffers))
        return with_gradient(replace(case, buffers=(*case.buffers, buffer_for(view, data))), view, template.gradient)

    def _with_destination(self, template: Template, case: Case) -> Case:
        """Return the case writing in place or to `out`, or the case itself if no array can take its result."""
        dtype = common_dtype(template.steps[-1]) if len(case.calls) == 1 else None
        shape, _, results = result_of(case)
        if results > 1 or dtype is None:
            return case
        writable = [view for view in case.inputs if not view.scalar and 0 not in view.strides]
        fitting = [view for view in writable if (view.shape, case.dtype_of(view)) == (shape, dtype)]
        if template.form == "inplace":
            return with_call(case, form="inplace") if case.call.args[0] in fitting else case
        if fitting and case.call.operator.elementwise and template.overwrites:
            return with_call(case, form="out", out=self.pick(fitting))
        view = self._view(template, len(template.slots), shape, written=True)
        return with_out(case, view, stale_value(dtype, one_in(self.pick, 2)))

    def _finish(self, template: Template, case: Case) -> Case:
        """Add the template's call form or its gradient."""
        if case.call.out:
            return case
        if not template.writes:
            case = with_call(case, form="operator" if template.form == "operator" else "function")
        if template.gradient:
            return self._with_cotangent(template, case)
        return self._with_destination(template, case) if template.form in ("inplace", "out") else case
