"""A case as Python source in one adapter's spelling. The worker runs this text, and the reproducer prints it."""

from __future__ import annotations

import ast
import cmath
import functools
import itertools
import re
import string
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from difffuzz.backends.adapter import Adapter, Arg, Informed, Unsupported
from difffuzz.case.batching import member_shape
from difffuzz.case.contexts import float_parameters, left_to_autocast
from difffuzz.case.dtypes import FLOAT8
from difffuzz.case.edit import contiguous
from difffuzz.case.model import Call, Case, View
from difffuzz.case.nesting import later_seeds


class Feed(NamedTuple):
    """One buffer's way into a program: the text `data_N` stands for its values, and `holder` keeps them."""

    holder: str
    view: View | None  # The operand that is the whole buffer. Otherwise the values arrive flat.
    unload: str
    views: tuple[tuple[str, View, str], ...] = ()  # Or else each view's name, and its source.


class Program(NamedTuple):
    """The source that runs a case."""

    case: Case  # As it is run: contiguous, for an adapter without views.
    feeds: tuple[Feed, ...]
    definitions: str  # Run once for any number of cases, so that what is compiled is reused.
    lines: tuple[str, ...]  # These leave their answer in `result`.
    promotion: str | None
    function: str  # The name that `definitions` gives to the program.
    threads: str = ""  # The context manager that the call runs in, if it has several threads.
    call: str = ""  # For gradients, the call of `function`,
    varied: tuple[str, ...] = ()  # and the operands that they are taken for.

    @property
    def statements(self) -> tuple[str, ...]:
        """The lines after those that make the operands."""
        return self.lines[sum(1 + len(feed.views) for feed in self.feeds) :]

    def on_its_threads(self, lines: Sequence[str]) -> list[str]:
        """Put the lines that make the call into the block that gives it its threads."""
        return [f"with {self.threads}:", *(f"    {line}" for line in lines)] if self.threads else list(lines)


def operand_names(case: Case) -> dict[View, str]:
    """Name each view as the source does: x, y, out, cotangent and so on."""
    names = {view: "xyzw"[i] if len(case.inputs) <= 4 else f"x{i}" for i, view in enumerate(case.inputs)}
    if case.call.out:
        names.setdefault(case.call.out, "out")
    for each in case.transforms:
        for number, seed in enumerate(each.seeds):
            name = "cotangent" if each.kind == "vjp" else f"d{names[each.over[number]]}"
            names.setdefault(seed, f"{name}2" if name in names.values() else name)
    return names


def spell(adapter: Adapter, case: Case, literal: bool = True) -> Program:
    """Write a case as source. Unless it is `literal`, it reads its layouts from `case_views`, so cases can share it."""
    _require_expressible(adapter, case)
    if adapter.view is None:
        case = contiguous(case)
    names = {view: _unused(adapter, name) for view, name in operand_names(case).items()}
    f = _unused(adapter, "f")
    feeds, lines = _operands(adapter, case, names, literal)
    if case.constants:
        names |= {view: _constant(case.read(view).item(0)) for view in case.inputs if view.scalar == "python"}
    definitions, calling, call = _function(adapter, case, names, f)
    threads = adapter.threads.format(count=case.threads) if case.threads > 1 else ""
    program = Program(case, feeds, definitions, (*lines, *calling), _promotion(adapter, case, names), f, threads)
    if not cotangent_of(case):
        return program
    return program._replace(call=call, varied=tuple(names[view] for view in case.transforms[0].over))


def _constant(number: complex) -> str:
    if not cmath.isfinite(number):
        return f"{type(number).__name__}({str(number)!r})"
    return f"({number!r})" if repr(number)[0] == "-" else repr(number)


class _Passed(float):
    """A parameter that is an argument of the program. It is written as its name."""

    name = ""

    def __repr__(self) -> str:
        return self.name

    def __format__(self, _: str) -> str:
        return self.name


def _passed_parameters(adapter: Adapter, case: Case) -> dict[tuple[int, str], _Passed]:
    if not (case.contexts and "parameters" in adapter.contexts_for(case)):
        return {}
    passed = {place: _Passed(value) for place, value in float_parameters(case).items()}
    for (number, name), each in passed.items():
        each.name = _unused(adapter, f"{name}{number}")
    return passed


def _wrapping(adapter: Adapter, case: Case, f: str) -> str:
    """Write the lines that follow the definition of `f`: they compile it, and put it in its contexts."""
    if not adapter.wrap:
        return ""
    contexts, compiling = adapter.contexts_for(case).values(), adapter.stages.get(case.stage, adapter.wrap)
    templates = *(each.inside for each in contexts), compiling, *(each.outside for each in contexts)
    return "".join(f"\n{f} = {each.format(function=f)}" for each in templates if each != "{function}")


def _function(adapter: Adapter, case: Case, names: dict[View, str], f: str) -> tuple[str, list[str], str]:
    """Return what has to be defined, the lines that leave the answer in `result`, and the plain call of `f`."""
    cotangent = cotangent_of(case)
    inside = bool(case.transforms) and not (cotangent or case.outside)
    passed = [v for v in names if (inside or v in case.inputs or v == case.call.out) and names[v].isidentifier()]
    numbers = _passed_parameters(adapter, case)
    head = ", ".join([*(names[view] for view in passed), *map(repr, numbers.values())])
    arguments = ", ".join([*(names[view] for view in passed), *(repr(float(each)) for each in numbers.values())])
    lines, result = _body(adapter, case, names, numbers)
    if inside and lines:
        own = ", ".join(names[view] for view in passed if view in case.inputs)
        lines, result = _defined(f"{f}0({own})", lines, result).splitlines(), f"{f}0({own})"
    result = _transformed(adapter.transforms, case, names, result) if inside else result
    definitions = ""
    if adapter.wrap or cotangent or case.outside:
        definitions = _defined(f"{f}({head})", lines, result) + _wrapping(adapter, case, f)
        lines, result = [], f"{f}({arguments})"
    if cotangent:
        positions = [passed.index(view) for view in case.transforms[0].over]
        result = f"{adapter.derivatives[case.gradient - 1]}({f}, [{arguments}], {positions}, {names[cotangent]})"
    elif case.outside and adapter.tangent:
        positions, seeds = [*map(passed.index, case.transforms[0].over)], ", ".join(map(names.__getitem__, case.seeds))
        result = f"{adapter.tangent}({f}, [{arguments}], {positions}, [{seeds}])"
    elif case.outside:
        result = _transformed(adapter.transforms, case, names, result)
    if case.written:  # They are read after the call, as the caller would find them.
        result = f"{'*' if case.returns else ''}{result}, {', '.join(names[view] for view in case.written)}"
    return definitions, [*lines, f"result = {result}"], f"{f}({arguments})"


def _defined(head: str, lines: list[str], result: str) -> str:
    return "\n    ".join([f"def {head}:", *lines, f"return {result}"])


def cotangent_of(case: Case) -> View | None:
    """Return the cotangent of a gradient. A lone vjp is spelt as one too."""
    # torch.func would keep a graph, and so miss the usual kernels.
    return case.cotangent or (case.seeds[0] if case.nest == ("vjp",) else None)


def _transformed(module: str, case: Case, names: dict[View, str], source: str) -> str:
    """Put a case's transforms round an expression, from the inside out."""
    several = len(case.call.operator.results) > 1
    for at, (kind, over, seeds, axes) in enumerate(case.transforms):
        mapped = {view: axis for view, axis in zip(over, axes) if view not in later_seeds(case.transforms, at)}
        args, given = (", ".join(names[view] for view in views) for views in (mapped or over, seeds))
        function = f"lambda {args}: {source}[0]" if several and kind != "vmap" else f"lambda {args}: {source}"
        if kind == "vmap":
            in_axes = f", {tuple(mapped.values())}" if any(mapped.values()) else ""
            source = f"{module}.vmap({function}{in_axes})({args})"
        elif kind == "jvp":
            comma = "," if len(over) == 1 else ""
            source, several = f"{module}.jvp({function}, ({args}{comma}), ({given}{comma}))[1]", False
        else:
            source, several = f"{module}.vjp({function}, {args})[1]({given})", True
    return source


def _unused(adapter: Adapter, name: str) -> str:
    """Change a name until it hides none of the user's."""
    return _unused(adapter, f"{name}_") if adapter.scopes and name in adapter.scopes[-1] else name


def _require_expressible(adapter: Adapter, case: Case) -> None:
    of_arrays = [case.dtype_of(view) for view in case.views if not view.scalar]
    for dtype in {*of_arrays, *(call.params.get("dtype") for call in case.calls)}:
        if dtype and not adapter.takes(dtype):
            raise Unsupported(f"no {dtype}")
    if case.gradient > len(adapter.derivatives):
        raise Unsupported("no such gradients")
    if case.needs_transforms and not adapter.transforms:
        raise Unsupported("no transforms")
    if case.threads > 1 and not adapter.threads:
        raise Unsupported("no setting for threads")
    op = case.call.operator
    if op.ragged and adapter.wrap and not (op.creates and adapter.specializes):
        raise Unsupported("the result's shape depends on values")
    if len(case.calls) > 1 and not adapter.chains:
        raise Unsupported("no chains")
    if case.outside and adapter.tangent and case.nest != ("jvp",):
        raise Unsupported("only forward and reverse mode go round a compiled function")
    if case.writes and not adapter.view:
        raise Unsupported("no programs that write")
    if not adapter.view and (case.call.out or (case.call.destination and not adapter.in_place)):
        raise Unsupported("no out= form" if case.call.out else "no in-place form")
    if adapter.view and not adapter.negative_strides and case.runs_backwards:
        raise Unsupported("no negative strides")


def transport(adapter: Adapter, dtype: str) -> tuple[str, str]:
    """Return the `load` and `unload` templates for a dtype."""
    special = adapter.bfloat16 if dtype == "bfloat16" else adapter.float8 if dtype in FLOAT8 else None
    return special or (adapter.load, adapter.unload)


def _operands(
    adapter: Adapter, case: Case, names: dict[View, str], literal: bool
) -> tuple[tuple[Feed, ...], list[str]]:
    """Return each buffer's feed, and the lines that make the operands."""
    feeds, lines = [], []
    for number, (dtype, values) in enumerate(case.buffers):
        views = [view for view in names if view.buffer == number]
        load, unload = transport(adapter, dtype)
        first = views[0]
        whole = len(views) == 1 and first.packed and first.size == values.shape[1]
        holder = names[first] if whole else f"{names[first]}_base"
        data = f"data_{number}"
        lines.append(f"{holder} = {data if first.scalar else load.format(data=data, dtype=adapter.spell_dtype(dtype))}")
        if whole:
            feeds.append(Feed(holder, first, unload))
            continue
        spelt = tuple((names[view], view, _view(adapter, case, view, holder, literal)) for view in views)
        lines += [f"{name} = {source}" for name, _, source in spelt]
        feeds.append(Feed(holder, None, unload, spelt))
    return tuple(feeds), lines


def _view(adapter: Adapter, case: Case, view: View, base: str, literal: bool) -> str:
    place, keys = case.views.index(view), ("shape", "strides", "offset")
    layout = {key: getattr(view, key) if literal else f"case_views[{place}].{key}" for key in keys}
    return str(adapter.view).format(base=base, **layout)


def _body(
    adapter: Adapter, case: Case, names: dict[View, str], numbers: dict[tuple[int, str], _Passed]
) -> tuple[list[str], str]:
    """Return the statements of a case's calls, and the expression that they lead to."""
    implicit = left_to_autocast(case) if case.contexts and "autocast" in adapter.contexts_for(case) else ()

    def arg(operand: View | int | None) -> Arg | None:
        if isinstance(operand, View):
            return Arg(names[operand], case.dtype_of(operand), member_shape(case, operand), bool(operand.scalar))
        if operand is not None and (case.calls[operand].targets or operand in implicit):
            return arg(case.calls[operand].first)
        return None if operand is None else Arg(f"t{operand}")

    lines: list[str] = []
    for number, call in enumerate(case.calls):
        if number in implicit:
            continue
        if numbers:
            call = replace(call, params={name: numbers.get((number, name), x) for name, x in call.params.items()})
        source = _call(adapter, call, [*map(arg, call.args)])
        if call.out:
            return [*lines, with_keyword(source, f"out={names[call.out]}")], names[call.out]
        lines.append(source if call.targets else f"t{number} = {source}")
    last = len(case.calls) - 1
    result = str(arg(last)) if case.call.targets else lines.pop().partition(" = ")[2]
    return lines, f"({', '.join([result, *(str(arg(each)) for each in case.returns)])})" if case.returns else result


def _call(adapter: Adapter, call: Call, args: list[Arg | None]) -> str:
    spelling = adapter.calls.get(call.op, f"{adapter.namespace}.{call.op}" if adapter.namespace else None)
    if spelling is None:
        raise Unsupported(f"no {call.op}")
    symbol = call.operator.symbol
    if call.form == "inplace" and call.operator.statement:
        return call.operator.statement.format(*args)
    if call.form == "operator" or (call.form == "inplace" and symbol and len(args) == 2 and symbol not in "<=>=!=="):
        if not adapter.operators:
            raise Unsupported("no Python operators")
        if len(args) == 1:
            return f"abs({args[0]})" if symbol == "abs" else f"{symbol}{args[0]}"
        return f"{args[0]} {symbol}{'=' if call.form == 'inplace' else ''} {args[1]}"
    params, sources = dict(call.params), {key: repr(value) for key, value in call.params.items()}
    if params.get("dtype"):
        params["dtype"] = sources["dtype"] = adapter.spell_dtype(params["dtype"])
    if isinstance(spelling, Informed):
        source = spelling.spell(call.operator.params, *args, **params)
    elif callable(spelling):
        source = spelling(*args, **params)
    elif "{" in spelling:
        if not adapter.terse or call.op in adapter.own_calls:
            _require_placeholders(spelling, call)
        source = spelling.format(*map(str, args), **sources)
    else:
        source = f"{spelling}({', '.join([*map(str, args), *(f'{key}={text}' for key, text in sources.items())])})"
    if call.operator.creates and adapter.placing and call.op not in adapter.own_calls:
        source = with_keyword(source, adapter.placing)
    if call.form != "inplace":
        return source
    if adapter.in_place is None:
        raise Unsupported("no in-place form")
    source = adapter.in_place(source, str(args[0]))
    if "out=" in source and not call.operator.elementwise:  # Only there may `out` safely be an input.
        raise Unsupported("no in-place form")
    return source


def _require_placeholders(template: str, call: Call) -> None:
    """Skip a call that has an operand, or a parameter other than the default, which its template would drop."""
    named = _placeholders(template)
    for number, operand in enumerate(call.args):
        if operand is not None and str(number) not in named:
            raise Unsupported(f"the template for {call.op} has no {{{number}}}")
    for name, value in call.params.items():
        if name not in named and value != call.operator.params.get(name):
            raise Unsupported(f"the template for {call.op} has no {{{name}}}")


@functools.cache
def _placeholders(template: str) -> frozenset[str]:
    fields = [field for _, field, _, _ in string.Formatter().parse(template) if field is not None]
    unnumbered = map(str, itertools.count())
    return frozenset(re.split(r"[.[]", field)[0] or next(unnumbered) for field in fields)


@functools.lru_cache(4096)
def with_keyword(source: str, keyword: str) -> str:
    """Give one more argument to the call that `source` consists of."""
    if not isinstance(ast.parse(source, mode="eval").body, ast.Call):
        raise Unsupported(f"no {keyword.partition('=')[0]}= form")
    return f"{source[:-1]}{'' if source[-2] == '(' else ', '}{keyword})"


def _promotion(adapter: Adapter, case: Case, names: dict[View, str]) -> str | None:
    """Return source for the common dtype of two mixed operands, by the framework's own rule."""
    mixed = len({(case.dtype_of(view), view.scalar) for view in case.inputs}) > 1
    pair = [names[arg] for arg in case.call.args[-2:] if isinstance(arg, View)]
    binary = len(case.calls) == 1 and len(pair) == 2 and (len(case.call.args) == 2 or case.call.operator.selects)
    return adapter.promote.format(*pair) if adapter.promote and mixed and binary else None
