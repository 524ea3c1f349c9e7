"""How people write arrays, views and gradients in the built-in frameworks."""

import math
import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from difffuzz.backends.program import Program
from difffuzz.case.dtypes import HELD, Array
from difffuzz.case.model import Data, View, packed_strides
from difffuzz.case.patterns import pattern_of
from difffuzz.case.text import runs
from difffuzz.reports import source

MOST_EXCEPTIONS = 2  # Elements that are assigned one by one.
MOST_LISTED = 12
COPIED = r"\bcopied\((\w+)\)"


class Idioms(NamedTuple):
    module: str
    array: str  # Its function from a list to an array,
    convert: str  # and from a numpy array.
    permute: str
    gradient: Callable[[Program, str, int], tuple[list[str], str]] | None = None
    helpers: tuple[tuple[str, str], ...] = ()  # Patterns of the adapter's own functions, and what stands for each.
    device: str = ""


def _torch_gradient(program: Program, call: str, output: int) -> tuple[list[str], str]:
    """Return the lines that take gradients, and the expression for the one that is wrong."""
    varied, (first, second) = f"[{', '.join(program.varied)}]", divmod(output, len(program.varied))
    unused = ", allow_unused=True" if len(program.varied) > 1 else ""
    if program.case.writes:  # An input may have been overwritten, or a compiler may have lost its gradient.
        unused = ", materialize_grads=True"
    if program.case.gradient == 1:
        return [f"result = torch.autograd.grad({call}, {varied}, cotangent{unused})"], f"result[{output}]"
    return [
        f"first = torch.autograd.grad({call}, {varied}, cotangent, create_graph=True)[{first}]",
        f"result = torch.autograd.grad(first, {varied}, torch.ones_like(first){unused})",
    ], f"result[{second}]"


def _jax_gradient(program: Program, call: str, output: int) -> tuple[list[str], str]:
    case, varied, (first, second) = program.case, ", ".join(program.varied), divmod(output, len(program.varied))
    if len(program.varied) == 1 and np.all(case.read(case.seeds[0]) == 1):
        for _ in range(case.gradient):
            call = f"jax.grad(lambda {varied}: {call if call[-1] in ')]' else f'({call})'}.sum())({varied})"
        return [f"result = {call}"], "result"
    pulled = f"jax.vjp(lambda {varied}: {call}, {varied})[1](cotangent)"
    if case.gradient == 1:
        return [f"result = {pulled}"], f"result[{output}]"
    ones = f"jnp.ones_like({program.varied[first]})"
    return [f"result = jax.vjp(lambda {varied}: {pulled}[{first}], {varied})[1]({ones})"], f"result[{second}]"


TORCH = Idioms(
    "torch", "torch.tensor", "torch.from_numpy({0}).to(torch.{1})", "permute", _torch_gradient,
    (
        (r"\bcompiled\((\w+)\)", r"torch.compile(\1, fullgraph=True)"),
        (r"\bcompiled\((\w+), ('\w+')\)", r"torch.compile(\1, backend=\2, fullgraph=True)"),
        (COPIED, r"\1.clone()"),
    ),
)  # fmt: skip
# By the adapter's `load`, so that they serve a user's adapter on the same arrays too.
IDIOMS = {
    "{data}": Idioms("np", "np.array", "{0}.astype(np.{1})", "transpose", helpers=((COPIED, r"\1.copy()"),)),
    "torch.from_numpy({data})": TORCH,
    "jax.device_put({data})": Idioms("jnp", "jnp.array", "jnp.asarray({0}, jnp.{1})", "", _jax_gradient),
}


def idioms_for(load: str) -> Idioms | None:
    """Return the idioms that go with an adapter's `load`, which may end in a move to a device."""
    plain, move = re.fullmatch(r"(.*?)(\.to\('[\w:]+'\))?", load, re.DOTALL).groups("")  # type: ignore[union-attr]
    return IDIOMS[plain]._replace(device=move) if plain in IDIOMS else None


def operands(idioms: Idioms, program: Program) -> list[str]:
    """Return lines to stand for a program's first lines, which make its arrays."""
    lines = []
    for buffer, feed in zip(program.case.buffers, program.feeds):
        if feed.view and feed.view.scalar:
            lines.append(f"{feed.holder} = {source.array(buffer, feed.view)}")
        else:
            lines += array(idioms, feed.holder, buffer, feed.view.shape if feed.view else buffer.values.shape[1:])
        for name, each, spelt in feed.views:
            lines.append(f"{name} = {view(idioms, feed.holder, each, buffer.values.shape[1]) or spelt}")
    if idioms.module != "torch":
        return lines
    for name in program.varied:
        last = max(number for number, line in enumerate(lines) if re.match(rf"{name}\b", line))
        if lines[last].startswith(f"{name} = "):
            lines[last] += ".requires_grad_()"
        else:
            lines.insert(last + 1, f"{name}.requires_grad_()")
    return lines


def array(idioms: Idioms, name: str, buffer: Data, shape: tuple[int, ...]) -> list[str]:
    """Return lines that make an array in the shortest way that the framework has."""
    xp, values = idioms.module, buffer.values[0]
    dtype = "bool_" if buffer.dtype == "bool" and xp != "torch" else buffer.dtype
    typed = "" if dtype == ("float32" if xp == "torch" else "float64") else f", dtype={xp}.{dtype}"

    def word(value: Array) -> str:
        return source.word_for(value, buffer.dtype).replace("np.", f"{xp}.")

    def nested(part: np.ndarray) -> str:
        return f"[{', '.join(map(nested, part))}]" if part.ndim else word(part[()])

    def filled(value: np.generic) -> str:
        plain = {"1": "ones", "1.0": "ones", "0": "zeros", "0.0": "zeros"}.get(word(value))
        return f"{xp}.{plain}({shape}{typed})" if plain else f"{xp}.full({shape}, {word(value)}{typed})"

    if not values.size or (values.size > 2 and len(runs(values)) == 1):
        return [f"{name} = {filled(values[0] if values.size else values.dtype.type(0))}{idioms.device}"]
    if values.size <= MOST_LISTED and len(shape) < 3:
        return [f"{name} = {idioms.array}({nested(values.reshape(shape))}{typed}){idioms.device}"]
    usual = max(runs(values), key=lambda run: run[1])[0]
    others = np.flatnonzero(values.view(f"V{values.itemsize}") != np.array(usual).view(f"V{values.itemsize}"))
    if len(others) <= MOST_EXCEPTIONS:
        places = [(", ".join(map(str, np.unravel_index(each, shape))), word(values[each])) for each in others]
        if xp == "jnp":
            return [f"{name} = {filled(usual)}{''.join(f'.at[{at}].set({value})' for at, value in places)}"]
        return [f"{name} = {filled(usual)}{idioms.device}", *(f"{name}[{at}] = {value}" for at, value in places)]
    if pattern := pattern_of(values, buffer.dtype):
        made = f"({pattern.format(values.size)}){source.reshaping(shape)}"
    elif values.size > MOST_LISTED or buffer.dtype in HELD:
        made = source.array(buffer, View(0, shape, packed_strides(shape)))
    else:
        return [f"{name} = {idioms.array}({nested(values)}{typed}).reshape{shape}{idioms.device}"]
    converted = made if xp == "np" and not pattern else idioms.convert.format(made, dtype)
    return [f"{name} = {converted}{idioms.device}"]


def view(idioms: Idioms, base: str, view: View, length: int) -> str:
    """Write a view as a slice or a transposition. Return an empty text if neither gives these very strides."""
    if len(view.shape) == 1 and view.size > 1 and (step := view.strides[0]):
        stop = view.offset + step * view.size
        end = "" if not 0 <= stop < length else stop
        return f"{base}[{view.offset or '' if step > 0 else view.offset}:{end}{'' if step == 1 else f':{step}'}]"
    order = sorted(range(len(view.shape)), key=lambda axis: (-view.strides[axis], -view.shape[axis]))
    stored = tuple(view.shape[axis] for axis in order)
    dense = packed_strides(stored) == tuple(view.strides[axis] for axis in order)
    if dense and len(order) > 1 and not view.offset and math.prod(stored) == length:
        back = tuple(map(order.index, range(len(order))))
        return f"{base}.reshape{stored}{'.T' if back == (1, 0) else f'.{idioms.permute}{back}'}"
    return ""
