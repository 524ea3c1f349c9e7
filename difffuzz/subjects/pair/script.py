"""A reproducer for a pair's finding. It needs the user's file, and spells out the rest."""

import ast
import builtins
import functools
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from difffuzz.backends.adapters.shared import NO_TF32_IN_JAX
from difffuzz.backends.listing import SourceFile
from difffuzz.backends.pool import Pool
from difffuzz.backends.spec import Spec
from difffuzz.case.dtypes import FLOATS, STORAGE
from difffuzz.case.model import Case, Data, View, packed_strides
from difffuzz.findings.entry import Entry
from difffuzz.oracle.discrepancy import Discrepancy
from difffuzz.reports import source
from difffuzz.reports.prelude import names_in
from difffuzz.reports.script import ScriptParts, needs_only_the_call
from difffuzz.subjects.measured.script import TENSORS, earlier_calls, library_of, tensor
from difffuzz.subjects.pair import script_setup
from difffuzz.subjects.pair.domain import operands_of, seeded, varied
from difffuzz.subjects.pair.record import Pair, pair_of
from difffuzz.subjects.pair.script_setup import is_a_name, of_the_problem
from difffuzz.subjects.pair.worker.trees import rebuilt

WORKER = Path(__file__).with_name("worker")
OWN_VARIABLES = """
    sys importlib spec suppress faulthandler error pair problem kernel result results found cotangents overran got
    before pattern each arrays module reference backend seed state random numpy args kwargs calls example
"""
WATCHED = ("out-of-bounds", "reads-out-of-bounds", "never-written")


def parts(entry: Entry, case: Case, pool: Pool, specs: Sequence[Spec], asked: Spec | None) -> ScriptParts:
    """Write the script's parts. It may load a file that the user has named in `specs`, wherever that is."""
    named = [file for spec in specs for file in (spec.source, *dict(spec.names).values())]
    failure, pair = entry.discrepancy, pair_of(case)
    for file in script_setup.files_of(pair).values():
        script_setup.require_own_file(entry, file, named)
    setup, call = [*_operands(case)], _call(case)
    call += ["results = [*map(digest, results)]"] * pair.full_size
    if case.gradient and "pattern" not in "".join(call) and failure.kind != "memory":
        setup.pop()
    needs_the_reference = bool(case.call.params["mended"] or (pair.part and not pair.skeleton))
    if {entry.cause, failure.side_effect} & set(WATCHED) and pair.framework == "torch":
        arrays = ", ".join(name for name, view in zip(_variables(pair), case.inputs) if not view.scalar)
        comment = "# It fills `torch.empty` with NaN, and puts a guard after each array."
        call = [f"with watching([{arrays}], 'nan') as overran:  {comment}", *source.indented(call)]
    if number := case.call.params["configuration"]:
        call = [f"with tuned_to({number}):", *source.indented(call)]
    if case.call.params["opcheck"]:
        call = ["with noting_operators() as calls:", *source.indented(call), "opcheck(calls)"]
    check: list[str] = []
    if failure.kind == "memory":
        before, check = _check_side_effect(failure, case, call)
        setup += before
    elif not needs_only_the_call(failure):
        check = _check_result(failure, pair)
    return ScriptParts(
        NO_TF32_IN_JAX if pair.framework == "jax" and entry.machine.get("device", "cpu") != "cpu" else {},
        first=[*script_setup.imports(pair)],  # The user's file may set what a framework reads on import.
        library=_library(pair.framework),
        definitions=[*script_setup.definitions(pair, needs_the_reference)],
        earlier=[(1, [*_operands(each), *_call(each)]) for each in earlier_calls(case)],
        setup=setup,
        call=call,
        check=check,
        result="results",
    )


def _variables(pair: Pair) -> list[str]:
    """Name a variable after each argument, so that it hides nothing that the script uses."""
    taken, names = {*OWN_VARIABLES.split(), *dir(builtins), *names_in(_library(pair.framework))}, list[str]()
    for name in (re.sub(r"\W+", "_", each, flags=re.ASCII).strip("_") for each in pair.names):
        name = name if is_a_name(name) else f"arg_{len(names)}"
        while name in taken or name in names:
            name += "_"
        names.append(name)
    return names


def _parameters(case: Case) -> list[str]:
    """Name a variable for each parameter whose gradient is judged."""
    return [f"parameter_{number}_" for number in range(len(case.call.params["trained"]))]


def _operands(case: Case) -> Iterator[str]:
    pair, params = pair_of(case), case.call.params
    for name in params["mended"]:
        theirs = ".".join(filter(None, (pair.part, name)))
        yield f"module.get_submodule({name!a}).forward = reference.get_submodule({theirs!a}).forward  # A known fault."
    if params["perturbed"]:
        state = {name: f"perturbed(module, {name!a}, {seed})" for _, name, seed in params["perturbed"]}
        yield f"state = {_dict(state)}"
    for name, (_, own) in zip(_parameters(case), params["trained"]):
        is_perturbed = any(own == each[1] for each in params["perturbed"])
        yield f"{name} = {f'state[{own!a}]' if is_perturbed else f'module.get_parameter({own!a})'}.requires_grad_()"
    if pair.full_size:
        yield f"{script_setup.seeding(pair)}example = leaves(moved({_example(pair)}, {pair.device!a}))"
    for name, array in zip(_variables(pair), _arrays(case)):
        yield f"{name} = lowered({array}, {pair.cast!a})" if pair.cast else f"{name} = {array}"
    for seed in case.seeds:
        yield f"pattern = {_array(case, seed, Data('float32', case.read(seed)[0]))}"
    if pair.seeds_each_call and pair.seeded:
        yield "seed()"


def _arrays(case: Case) -> list[str]:
    """Write each operand. An example at full size is made as the user's file makes it."""
    pair = pair_of(case)
    if not pair.full_size:
        return [_array(case, view, operand) for view, operand in zip(case.inputs, operands_of(case))]
    given = [f"example[{number}]" for number in range(len(pair.names) - len(pair.held))]
    given = [f"{each}.requires_grad_()" if number in varied(case) else each for number, each in enumerate(given)]
    return [*given, *(f"module.get_buffer({name!a}).clone()" for name in pair.held)]


def _array(case: Case, view: View, operand: Data) -> str:
    """Write an operand in the kernel's framework."""
    pair, (dtype, values) = pair_of(case), operand
    if view.scalar:
        return source.literal(str(values.item()))
    if pair.framework == "jax":
        return f"jnp.asarray({_values(view, operand)}, {dtype!r})"
    if pair.framework == "mlx":
        return f"mx.array({_values(view, operand)}, mx.{'bool_' if dtype == 'bool' else dtype})"
    data = _values(view, operand) if view.packed else source.array(case.buffers[view.buffer], None)
    if pair.framework == "torch":
        made = tensor(data, dtype, view, "" if pair.device == "cpu" else ascii(pair.device))
        if strides := dict(case.call.params["strides"]).get(view.buffer):
            made = f"spread_out({made}, {strides})"
        return f"{made}.requires_grad_()" if view.buffer in varied(case) else made
    steps = tuple(each * values.itemsize for each in view.strides)
    return data if view.packed else f"np.lib.stride_tricks.as_strided({data}[{view.offset}:], {view.shape}, {steps})"


def _values(view: View, operand: Data) -> str:
    """Write an operand as a contiguous numpy array, from a seed if shrinking has left it such values."""
    dtype, values = operand
    scale, ordinary = seeded(view.buffer, operand) if dtype in FLOATS else (0, ())
    if values.size > 2 and np.array_equal(values, ordinary):
        drawn = f"np.random.default_rng({view.buffer}).normal(0, {scale:g}, {view.shape})"
        return f"{drawn}.astype({STORAGE[dtype].name!r})"
    return source.array(Data(dtype, values.reshape(1, -1)), View(0, view.shape, packed_strides(view.shape)))


def _expression(case: Case) -> str:
    """Write the kernel's call, on variables that are named after its arguments."""
    pair, function = pair_of(case), script_setup.kernel_name(pair_of(case))
    names = _variables(pair)
    given, held = names[: len(names) - len(pair.held)], names[len(names) - len(pair.held) :]
    if pair.skeleton:
        places, named = rebuilt(ast.literal_eval(pair.skeleton), map(_Source, given))
        args, kwargs, passed = _spelt([*map(ascii, places)], {key: ascii(each) for key, each in named.items()})
    elif pair.keywords is None or pair.part:
        tree = f"rebuilt({_example(pair)}, iter([{', '.join(given)}]))"
        args, kwargs = f"{tree}[0]", f"{tree}[1]"
        passed = f"*{args}, **{kwargs}"
    else:
        count = len(given) - len(pair.keywords)
        args, kwargs, passed = _spelt(given[:count], dict(zip(pair.keywords, given[count:])))
    weights = {key: name for key, name in zip(pair.held, held) if key}
    state = ["state"] if case.call.params["perturbed"] else []
    if state := [*state, *([_dict(weights)] if weights else [])]:
        return f"call({function}, {' | '.join(state)}, {args}, {kwargs})"
    return f"{function}({passed})"


class _Source(str):
    """Source text, which stays as it is inside a literal."""

    __slots__ = ()

    def __repr__(self) -> str:
        return str(self)


def _example(pair: Pair) -> str:
    """Write the example's arguments and keywords, or those that a part gets for it."""
    example = f"{of_the_problem(pair, pair.example)}()"
    if pair.part:
        given = f"inputs_of(reference, {pair.part!a}, *arguments({example}, reference))"
        return f"moved({given}, {pair.device!a})" if pair.moved else given
    return f"arguments({example}, {'module' if pair.on else script_setup.kernel_name(pair)})"


def _spelt(places: Sequence[str], named: dict[str, str]) -> tuple[str, str, str]:
    """Write arguments as a list, keywords as a dict, and both as a call passes them."""
    keywords = (f"{key}={each}" if is_a_name(str(key)) else f"**{_dict({key: each})}" for key, each in named.items())
    return f"[{', '.join(places)}]", _dict(named), ", ".join([*places, *keywords])


def _dict(names: dict[str, str]) -> str:
    return f"{{{', '.join(f'{key!a}: {name}' for key, name in names.items())}}}"


def _call(case: Case) -> list[str]:
    """Write the lines that leave the case's outputs in `results`."""
    pair, params = pair_of(case), case.call.params
    names, call = _variables(pair), _expression(case)
    if params["example"] and pair.keys:
        call = f"with_keys({call}, {pair.keys!a})"
    own = f"[{call}]" if pair.bare else f"result_leaves({call})"
    written = [f"results += [{', '.join(names[i] for i in pair.written)}]"] if pair.written else []
    if not case.gradient:
        return [f"results = {own}", *written]
    variables, layout = [*(names[i] for i in varied(case)), *_parameters(case)], repr(params["cotangent"])
    wrt, first = ", ".join(variables), -len(params["trained"])
    sums = [f"results[{first}:] = map(summed, results[{first}:])"] if first else []
    if pair.framework == "torch" and pair.bare and not pair.written:
        ones = params["cotangent"] == "packed" and (case.buffers[-1].values == 1).all()
        return [
            f"result = {call}",
            f"cotangents = [{'torch.ones_like(result)' if ones else f'tiled(result, pattern, {layout})'}]",
            f"results = [result.clone(), *torch.autograd.grad(result, [{wrt}], cotangents, materialize_grads=True)]",
            *sums,
        ]
    function, places = f"lambda arrays: (lambda {wrt}: {own})(*arrays)", list(range(len(variables)))
    taken = f"results, found, cotangents = gradients({function}, [{wrt}], {places}, pattern, {layout})"
    return [taken, *written, "results += found", *sums]


def _check_result(failure: Discrepancy, pair: Pair) -> list[str]:
    result = f"results[{failure.output}]"
    if pair.framework == "torch":
        values = f"{result}.detach().cpu(){'.float()' if failure.dtype == 'bfloat16' else ''}.numpy()"
    elif pair.framework == "mlx" and failure.dtype == "bfloat16":
        values = f"np.asarray({result}.astype(mx.float32))"
    else:
        values = f"np.asarray({result})"
    return source.assertion(failure, result, values, "[tuple(np.shape(each)) for each in results]")


def _check_side_effect(failure: Discrepancy, case: Case, call: list[str]) -> tuple[list[str], list[str]]:
    """Return the lines before the call, and those after it."""
    pair, layout = pair_of(case), case.call.params["cotangent"]
    name = _variables(pair)[min(failure.output, len(pair.names) - 1)]
    if pair.framework == "torch":
        apart = "{}.untyped_storage().data_ptr() != {}.untyped_storage().data_ptr()".format
        memory, same = f"bytes({name}.cpu().untyped_storage())", "torch.allclose(a, b, 0, 0, True)"
    else:
        apart = "not np.may_share_memory({}, {})".format
        memory = f"({name} if {name}.base is None else {name}.base).tobytes()"
        same = "np.array_equal(a, b, equal_nan=True)"
    again = ["before = results", *_operands(case), *call]
    before, after, test = {
        "changed-input": ([f"before = {memory}"], [], f"{memory} == before"),
        "changed-cotangent": ([], [], f"all(is_cotangent(c, pattern, {layout!r}) for c in cotangents)"),
        "out-of-bounds": ([], [], "not overran()"),
        "aliases-input": ([], [], apart(f"results[{failure.index[0]}]", name)),
        "reuses-its-result": ([], again, f"all({apart('a', 'b')} for a, b in zip(before, results))"),
        "unrepeatable": ([], again, f"all({same} for a, b in zip(before, results))"),
    }[failure.side_effect]
    return before, [*after, f"assert {test}, {failure.got!a}"]


@functools.cache
def _library(framework: str) -> list[SourceFile]:
    """Return the files of the worker whose functions a script may use."""
    of_torch = ("modules", "targets", "devices", "autotuning", "operators", "digest") if framework == "torch" else ()
    return library_of(TENSORS, *(WORKER / f"{name}.py" for name in ("trees", f"on_{framework}", *of_torch)))
