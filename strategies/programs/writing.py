"""The links of a program that write in place. A link adds a few calls, which use the program's latest value.

They keep to what all libraries agree on: no write through a result that only some libraries make a view, and none from
an operand that shares memory with its target. `WRITING` lists them by kind.
"""

from collections.abc import Sequence
from dataclasses import replace

from difffuzz.operators.catalogue import BUILT_IN
from difffuzz.strategies import shapes
from difffuzz.strategies.programs.builder import LENGTHS, DeadEnd, Link, ProgramBuilder, Source, Value, number
from difffuzz.strategies.programs.reading import one_of, pointwise, reinterpret
from difffuzz.strategies.template import Slot, Step, Template, maybe_reversed, one_in


def _owner(steps: Sequence[Step], source: Source | None) -> Source | None:
    """Return the input or the result whose memory this value may be in."""
    step = steps[source] if isinstance(source, int) else None
    return _owner(steps, step.args[0]) if step and (step.in_place or step.operator.aliases_input) else source


def _has_sure_owner(b: ProgramBuilder, source: Source | None) -> bool:
    """Return whether all libraries agree on whose memory this value is in."""
    step = b.steps[source] if isinstance(source, int) else None
    if not step or not (step.in_place or step.operator.aliases_input):
        return True
    return step.operator.aliases_input != "maybe" and _has_sure_owner(b, step.args[0])


def _writable(b: ProgramBuilder) -> list[Value]:
    return [each for each in b.values if each.shape and each.dtype != "bool" and _has_sure_owner(b, each.source)]


def _choose_target(b: ProgramBuilder, among: list[Value]) -> Value:
    """Choose a value to write to, mostly an input. A compiler removes writes to any other value."""
    inputs = [each for each in among if isinstance(each.source, Slot)]
    return b.pick(inputs if inputs and not one_in(b.pick, 4) else among)


def _latest_apart_from(b: ProgramBuilder, target: Value) -> Source:
    """Return the latest value, or a copy if it may share memory with the target."""
    if _owner(b.steps, b.latest.source) == _owner(b.steps, target.source):
        b.add("copy", b.latest.source)
    return b.latest.source


def _update(b: ProgramBuilder, target: Value, operand: Source | None = None) -> None:
    """Assign the operand to the target, or combine the two in place. The default is a number or a new input."""
    if operand is None:
        operand = b.pick((number(target.dtype), target.fresh()))
    b.write(b.pick(("setitem", "setitem", "add", "multiply", "subtract")), target, operand)


def _overwrite(b: ProgramBuilder) -> None:
    """Write to an earlier value, often from the latest. Results computed from the target before must not change."""
    x, writable = b.latest, _writable(b)
    if not writable:
        raise DeadEnd
    target = _choose_target(b, writable)
    if (target.shape, target.dtype) == (x.shape, x.dtype) and not one_in(b.pick, 3):
        _update(b, target, _latest_apart_from(b, target))
    else:
        _update(b, target)
    is_unchanged = _owner(b.steps, x.source) != _owner(b.steps, target.source)
    b.values.append(b.pick((b.latest, x)) if is_unchanged else b.latest)


def _in_place(b: ProgramBuilder) -> None:
    """Write to the latest value."""
    if b.latest not in _writable(b):
        raise DeadEnd
    if one_in(b.pick, 3):
        b.write(b.pick(("negative", "abs", "square")), b.latest)
    else:
        _update(b, b.latest)


def _through_a_view(b: ProgramBuilder) -> None:
    """Write to a view of the latest value or of the input, and go on with the view or with the earlier value."""
    x = b.latest
    b.values.append(b.pick((x, b.values[0])))
    b.pick((one_of("slice"), one_of("slice"), one_of("permute_dims"), reinterpret))(b)
    _in_place(b)
    b.values.append(b.pick((x, b.latest)))


def _shift(b: ProgramBuilder) -> None:
    """Write to a slice from one that overlaps it, as in `x[1:] = x[:-1].copy()`."""
    x = _choose_target(b, [b.values[0], b.latest] if b.latest in _writable(b) else [b.values[0]])
    if not (axes := [axis for axis, size in enumerate(x.shape) if size > 1]):
        raise DeadEnd
    axis = b.pick(axes)
    distance = b.pick((1, 1, x.shape[axis] // 2))
    shape = shapes.resized(x.shape, axis, x.shape[axis] - distance)
    for start, stop in maybe_reversed(b.pick, ((distance, None), (None, -distance)), 2):
        b.add("slice", x.source, gives=shape, of=x.dtype, axis=axis, start=start, stop=stop)
    target = b.values[-2]
    if one_in(b.pick, 2):
        pointwise(b)
    _update(b, target, _latest_apart_from(b, target))
    b.values.append(x)


def _foreach(b: ProgramBuilder) -> None:
    """Add one of torch's `_foreach` calls, mostly in place, and sometimes with a second pair of arrays."""
    x, op = b.latest, b.pick(("foreach_add", "foreach_sub", "foreach_mul"))
    if op not in b.support.ops or x.dtype == "bool":
        raise DeadEnd
    targets = [each for each in _writable(b) if (each.shape, each.dtype) == (x.shape, x.dtype)]
    if not targets or one_in(b.pick, 6):
        b.add(op, x.source, b.pick(b.like(x)))
        return
    target, shape = _choose_target(b, targets), b.pick((x.shape, (b.pick(LENGTHS),)))
    b.write(op, target, _latest_apart_from(b, target), *(Slot(shape, x.dtype) for _ in range(b.pick((0, 2)))))


WRITING: dict[str, Link] = {
    "overwrite": _overwrite,
    "in place": _in_place,
    "through a view": _through_a_view,
    "shift": _shift,
    "foreach": _foreach,
}


def on_copies(template: Template) -> Template:
    """Copy each input that a program writes, and write the copy. Autograd lets nothing write to a leaf."""
    targets = (step.args[0] for step in template.steps if step.in_place)
    written = list(dict.fromkeys(root for each in targets if isinstance(root := _owner(template.steps, each), Slot)))

    def moved(arg: Source | None) -> Source | None:
        return arg + len(written) if isinstance(arg, int) else written.index(arg) if arg in written else arg

    copies = (Step(BUILT_IN["copy"], (each,)) for each in written)
    steps = (replace(step, args=tuple(map(moved, step.args))) for step in template.steps)
    return replace(template, steps=(*copies, *steps), returns=(), overlapping=False)
