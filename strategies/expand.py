"""From a sketch to a batch of cases: lay the operands out, and fill them row by row."""

import contextlib
import itertools
import math
import random
from dataclasses import replace

import numpy as np

from difffuzz.case.dtypes import FLOATS, FORMATS, INTEGERS, cast
from difffuzz.case.edit import CANARY, lay, rebuffer, repoint, with_call, with_fixed_scalars
from difffuzz.case.model import Call, Case, Data, Shape, View
from difffuzz.case.nesting import Seeds, with_gradient
from difffuzz.operators.evaluate import InvalidCall, result_of
from difffuzz.strategies import values
from difffuzz.strategies.calls import common_dtype
from difffuzz.strategies.layouts import lay_out
from difffuzz.strategies.sketch import Sketch, Slot, one_in
from difffuzz.strategies.transforms import transformed

SUMMED_EVERY = 4  # One row in so many has a cotangent of ones, as a sum has.
GUARD = 4  # Canaries after the end of a strided `out`.


class Expander:
    def __init__(self, seed: int, writes: bool = True) -> None:
        self.writes = writes  # Whether the backends can write a result into an operand.
        self._random = random.Random(seed)
        self.pick = self._random.choice
        self.rng = np.random.default_rng(seed)

    def expand(self, sketch: Sketch, rows: int, recipes: int = 1) -> Case:
        """By chance. The rows fall into so many blocks, each with its own recipes for values."""
        count = min(rows, recipes)
        shared = self._random.sample(values.FOR_ELEMENTWISE if sketch.wild else values.FOR_COMPOSITE, count)
        if sketch.simple and not sketch.gradient and count >= 4:
            shared[0] = values.special
        return self._case(sketch, [((rows + block) // count, recipe) for block, recipe in enumerate(shared)])

    def cover(self, sketch: Sketch, rows: int | None = None, shortcuts: bool = False) -> Case:
        """A row for each class of value, and with `shortcuts` a lone operand takes each fast path against specials."""
        blocks = [(1, recipe) for recipe in (values.EVERY if sketch.simple else values.CLASSES)[:rows]]
        blocks += [(1, values.special)] * ((rows or 0) - len(blocks))
        lone = shortcuts and sketch.has_lone_operand
        return self._case(sketch, blocks, (len(values.FAST_PATHS) if sketch.simple else 3) * lone)

    def twin(self, sketch: Sketch, plain: Case) -> Case:
        """The values of a packed call, in the sketch's layouts and call form."""
        laid = {}
        for number, old in enumerate(plain.views):
            view = self._view(sketch, number, old.shape, False)
            laid[old] = view, lay(view, Data(plain.dtype_of(old), plain.read(old)))
        return rebuffer(plain, laid) if plain.gradient else self._finish(sketch, rebuffer(plain, laid))

    def _case(self, sketch: Sketch, blocks: list[tuple[int, values.Recipe]], shortcuts: int = 0) -> Case:
        with np.errstate(all="ignore"):
            case = self._inputs(replace(sketch, layouts=()) if sketch.nest else sketch, blocks, shortcuts)
            if case.call.operator.ragged:  # The rows of a case have results of one shape.
                case = case.take([self.pick(range(case.rows))])
            case = replace(with_fixed_scalars(case), constants=True) if sketch.constants else case
            if sketch.writes or sketch.returns:
                return self._overlapping(case) if sketch.overlapping else case
            return self._transformed(sketch, case) if sketch.nest else self._finish(sketch, case)

    def _overlapping(self, case: Case) -> Case:
        """One input lies a few elements further along in another's buffer, if the program is still valid then."""
        arrays = [view for view in case.inputs if view.size > 1]
        for one, other in itertools.combinations(arrays, 2):
            if (one.shape, case.dtype_of(one)) == (other.shape, case.dtype_of(other)) and one.shape:
                shift, (dtype, rows) = self.pick((1, abs(one.strides[0]) or 1)), case.buffers[one.buffer]
                longer = Data(dtype, np.concatenate([rows, rows[:, np.arange(shift) % rows.shape[1]]], 1))
                buffers = (*case.buffers[: one.buffer], longer, *case.buffers[one.buffer + 1 :])
                shared = repoint(replace(case, buffers=buffers), {other: replace(one, offset=one.offset + shift)})
                with contextlib.suppress(InvalidCall):
                    result_of(shared, thorough=True)
                    return shared
        return case

    def _transformed(self, sketch: Sketch, plain: Case) -> Case:
        def seeds(dtype: str) -> Seeds:
            return lambda shape: self._seed(shape, dtype, plain.rows).values

        case = transformed(self.pick, plain, sketch.nest, sketch.varied, seeds)
        laid = {}
        for number, old in enumerate(case.views):
            if not old.scalar:  # All seeds have the layout that follows the operands'.
                view = self._view(sketch, min(number, len(sketch.slots)), old.shape, old in case.call.state)
                laid[old] = view, lay(view, Data(case.dtype_of(old), case.read(old)))
        return replace(rebuffer(case, laid), outside=sketch.outside and bool(case.transforms) and case.nest != ("vjp",))

    def _seed(self, shape: Shape, dtype: str, rows: int) -> Data:
        data = self._values(self.pick(values.TAME), Slot(shape, dtype), rows, (), 0)
        ones = np.arange(rows) % SUMMED_EVERY == self.rng.integers(SUMMED_EVERY)
        return Data(dtype, np.where(ones.reshape(-1, *(1,) * len(shape)), 1, data.values))

    def _inputs(self, sketch: Sketch, blocks: list[tuple[int, values.Recipe]], shortcuts: int) -> Case:
        ops = [step.operator for step in sketch.steps]
        recipes = values.FOR_ELEMENTWISE if sketch.wild else values.TAME
        last = sketch.steps[-1]
        written = [last.into, *(last.args[i] for i in ops[-1].updates), *last.args[: sketch.form == "inplace"]]
        views: dict[Slot | int | None, View] = {}
        buffers = []
        for number, slot in enumerate(sketch.slots):
            view = self._view(sketch, number, slot.shape, slot in written) if not slot.scalar else View(0, (), ())
            parts = []
            for block, (rows, recipe) in enumerate(blocks):
                if slot.scalar and one_in(self.pick, 2):
                    recipe = values.scalar
                elif number and (block or not sketch.simple) and one_in(self.pick, 3):
                    recipe = self.pick(recipes)
                parts.append(self._values(recipe, slot, rows, ops[0].points, number, not block).values)
            if shortcuts:
                recipe = values.fast_paths if math.prod(slot.shape) == 1 else values.each_special
                parts.append(self._values(recipe, slot, shortcuts, (), 0).values)
            data = Data(slot.dtype, np.concatenate(parts) if len(parts) > 1 else parts[0])
            views[slot] = replace(view, buffer=number, scalar=slot.scalar)
            buffers.append(lay(view, data, GUARD if slot in written and not view.packed else 0))
        calls = [
            Call(op, tuple(views[a] if isinstance(a, Slot) else a for a in step.args), {**op.params, **step.params})
            for step, op in zip(sketch.steps, ops)
        ]
        calls = [replace(call, form="inplace") if step.in_place else call for call, step in zip(calls, sketch.steps)]
        if last.into and self.writes and not (sketch.gradient or sketch.nest):
            calls[-1] = replace(calls[-1], form="out", out=views[last.into])
        return Case(tuple(buffers), tuple(calls), returns=sketch.returns)

    def _view(self, sketch: Sketch, number: int, shape: Shape, written: bool) -> View:
        layout = sketch.layouts[number] if number < len(sketch.layouts) else "packed"
        distinct = written or any(slot.ordered for slot in sketch.slots[number : number + 1])
        return lay_out(self.pick, "padded" if distinct and layout == "expanded" else layout, shape)

    def _values(
        self, recipe: values.Recipe, slot: Slot, rows: int, points: tuple[float, ...], number: int, safe: bool = False
    ) -> Data:
        made = values.make(recipe, values.Order(self.rng, self.pick, slot.dtype, rows, math.prod(slot.shape), points))
        if number and slot.dtype in INTEGERS and (safe or one_in(self.pick, 2)):
            # One zero divisor or negative exponent makes a framework refuse the whole call.
            made = np.where(made == 0 if safe or one_in(self.pick, 2) else made <= 0, 1 - made, made)
        made = made.reshape(rows, *slot.shape)
        return Data(slot.dtype, cast(slot.domain(made), slot.dtype) if slot.domain else made)

    def _finish(self, sketch: Sketch, case: Case) -> Case:
        """Add the call form, with its `out`, or the cotangent."""
        if case.call.out:
            return case
        case = with_call(case, form="operator" if sketch.form == "operator" else "function")
        call = case.call
        if sketch.form in ("function", "operator") and not sketch.gradient:
            return case
        dtype = common_dtype(sketch.steps[-1]) if len(case.calls) == 1 else None
        shape, natural, count = result_of(case)
        if sketch.gradient:
            dtype = dtype if len(case.calls) == 1 and not call.operator.mixed_precision else natural
            if dtype not in FLOATS:
                return case
            data = self._seed(shape, dtype, case.rows)
            view = replace(self._view(sketch, len(sketch.slots), shape, False), buffer=len(case.buffers))
            return with_gradient(replace(case, buffers=(*case.buffers, lay(view, data))), view, sketch.gradient)
        if count > 1 or dtype is None:
            return case
        fitting = [
            v for v in case.inputs if (v.shape, case.dtype_of(v), v.scalar) == (shape, dtype, "") and 0 not in v.strides
        ]
        if sketch.form == "inplace":
            return with_call(case, form="inplace") if call.args[0] in fitting else case
        if fitting and call.operator.elementwise and sketch.overwrites:
            return with_call(case, form="out", out=self.pick(fitting))
        view = self._view(sketch, len(sketch.slots), shape, True)
        stale = (
            np.nan if dtype in FORMATS and one_in(self.pick, 2) else CANARY * (dtype != "bool" or one_in(self.pick, 2))
        )
        return with_out(case, view, dtype, stale)


def with_out(case: Case, view: View, dtype: str, stale: float) -> Case:
    """Writing its result into a new buffer, where the view holds `stale` beforehand."""
    view = replace(view, buffer=len(case.buffers))
    data = Data(dtype, np.broadcast_to(cast(np.asarray(stale), dtype), (case.rows, *view.shape)))
    buffer = lay(view, data, 0 if view.packed else GUARD)
    return with_call(replace(case, buffers=(*case.buffers, buffer)), form="out", out=view)
