"""A reproducer for a pair's finding. It needs the user's file, and spells out the rest."""

import builtins
import functools
import json
import keyword
import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path, PurePath

import numpy as np

from difffuzz.backends.listing import SourceFile
from difffuzz.backends.pool import Pool
from difffuzz.backends.spec import Spec
from difffuzz.case.dtypes import FLOATS, STORAGE
from difffuzz.case.model import Case, Data, View, packed_strides
from difffuzz.config import settings
from difffuzz.errors import InputError
from difffuzz.findings.entry import Entry
from difffuzz.oracle.discrepancy import Discrepancy
from difffuzz.reports import source
from difffuzz.reports.prelude import names_in
from difffuzz.reports.script import ScriptParts, needs_only_the_call
from difffuzz.subjects.measured.script import TENSORS, earlier_calls, library_of, tensor
from difffuzz.subjects.pair.domain import operands_of, seeded, varied
from difffuzz.subjects.pair.record import Pair, pair_of
from difffuzz.subjects.pair.worker.trees import leaves

WORKER = Path(__file__).with_name("worker")
OWN_VARIABLES = """
    sys importlib spec suppress faulthandler error pair problem kernel result results found cotangents overran got
    before pattern each arrays
"""
WATCHED = ("out-of-bounds", "reads-out-of-bounds", "never-written")


def parts(entry: Entry, case: Case, pool: Pool, specs: Sequence[Spec], asked: Spec | None) -> ScriptParts:
    """Write the script's parts. It may load a file that the user has named in `specs`, wherever that is."""
    named = [file for spec in specs for file in (spec.source, dict(spec.names).get("problem")) if file]
    failure, pair = entry.discrepancy, pair_of(case)
    for file in filter(None, (pair.file, pair.problem)):
        _require_own_file(entry, file, named)
    setup, call = [*_operands(case)], _call(case)
    if case.gradient and "pattern" not in "".join(call) and failure.kind != "memory":
        setup.pop()
    if {entry.cause, failure.side_effect} & set(WATCHED) and pair.framework == "torch":
        arrays = ", ".join(name for name, view in zip(_variables(pair), case.inputs) if not view.scalar)
        comment = "# It fills `torch.empty` with NaN, and puts a guard after each array."
        call = [f"with watching([{arrays}], 'nan') as overran:  {comment}", *source.indented(call)]
    check: list[str] = []
    if failure.kind == "memory":
        before, check = _check_side_effect(failure, case, call)
        setup += before
    elif not needs_only_the_call(failure):
        check = _check_result(failure, pair)
    return ScriptParts(
        first=[*_imports(pair)],  # The user's file may set what a framework reads on import.
        library=_library(pair.framework),
        definitions=[*_kernel(pair)],
        earlier=[(1, [*_operands(each), *_call(each)]) for each in earlier_calls(case)],
        setup=setup,
        call=call,
        check=check,
        result="results",
    )


def _require_own_file(entry: Entry, file: str, named: Collection[str]) -> None:
    """Refuse a file that is not the project's own. Entries arrive in pull requests, and the script runs the file."""
    path, project = Path(file).resolve(), settings.load().folder.resolve()
    if path in (Path(each).resolve() for each in named):
        return
    installed = "site-packages" in path.parts
    if installed or path.suffix.lower() != ".py" or not path.is_relative_to(project) or not path.is_file():
        raise InputError(
            f"cannot write a script for {entry.id}: {file[:200]!r} is no Python file of the project in {project}. "
            "Run this where the pair was compared, or name its files with -b FILE, or -b FILE:problem=FILE"
        )


def _imports(pair: Pair) -> Iterator[str]:
    """Load each file by its path. By its name, `os.py` would be the standard library's module."""
    files = {"pair": pair.file, **({"problem": pair.problem} if pair.problem else {})}
    yield "import importlib.util, sys"
    yield f"sys.path += {list(dict.fromkeys(str(PurePath(each).parent) for each in files.values()))!a}"
    for name, file in files.items():
        where = f"'{name}_under_test', {file!a}"
        if not file.endswith(".py"):  # Python knows no loader for `.PY`.
            yield "import importlib.machinery"
            where += f", loader=importlib.machinery.SourceFileLoader({where})"
        yield f"spec = importlib.util.spec_from_file_location({where})"
        yield f"{name} = sys.modules[spec.name] = importlib.util.module_from_spec(spec)"
        yield f"spec.loader.exec_module({name})"


def _is_a_name(text: str) -> bool:
    return text.isascii() and text.isidentifier() and not keyword.iskeyword(text)


def _member(module: str, name: str) -> str:
    return f"{module}.{name}" if _is_a_name(name) else f"getattr({module}, {name!a})"


def _problem_module(pair: Pair) -> str:
    """Name the script's module that has the reference and the example."""
    return "problem" if pair.problem else "pair"


def _kernel(pair: Pair) -> Iterator[str]:
    """Build a kernel that is a class. Only the numbers among its arguments come from the entry, and no text does."""
    if not pair.init:
        return
    init, own = json.loads(pair.init), f"{_problem_module(pair)}.get_init_inputs()"
    if init is None:
        given = f"*{own}"
    elif all(isinstance(each, int | float) for each in init):
        given = ", ".join(source.literal(str(each)) for each in init)
    else:
        given = f"*rebuilt({own}, iter([{', '.join(source.literal(str(each)) for each in leaves(init))}]))"
    yield f"kernel = {_member('pair', pair.kernel)}({given})"


def _variables(pair: Pair) -> list[str]:
    """Name a variable after each argument, so that it hides nothing that the script uses."""
    taken, names = {*OWN_VARIABLES.split(), *dir(builtins), *names_in(_library(pair.framework))}, list[str]()
    for name in (re.sub(r"\W+", "_", each, flags=re.ASCII).strip("_") for each in pair.names):
        name = name if _is_a_name(name) else f"arg_{len(names)}"
        while name in taken or name in names:
            name += "_"
        names.append(name)
    return names


def _operands(case: Case) -> Iterator[str]:
    pair = pair_of(case)
    for name, view, operand in zip(_variables(pair), case.inputs, operands_of(case)):
        yield f"{name} = {_array(case, view, operand)}"
    for seed in case.seeds:
        yield f"pattern = {_array(case, seed, Data('float32', case.read(seed)[0]))}"


def _array(case: Case, view: View, operand: Data) -> str:
    """Write an operand in the kernel's framework."""
    pair, (dtype, values) = pair_of(case), operand
    if view.scalar:
        return source.literal(str(values.item()))
    if pair.framework == "jax":
        return f"jnp.asarray({_values(view, operand)}, {dtype!r})"
    data = _values(view, operand) if view.packed else source.array(case.buffers[view.buffer], None)
    if pair.framework == "torch":
        made = tensor(data, dtype, view, "" if pair.device == "cpu" else ascii(pair.device))
        return f"{made}.requires_grad_()" if view.buffer in varied(case) else made
    strides = tuple(each * values.itemsize for each in view.strides)
    return data if view.packed else f"np.lib.stride_tricks.as_strided({data}[{view.offset}:], {view.shape}, {strides})"


def _values(view: View, operand: Data) -> str:
    """Write an operand as a contiguous numpy array, from a seed if shrinking has left it such values."""
    dtype, values = operand
    scale, ordinary = seeded(view.buffer, operand) if dtype in FLOATS else (0, ())
    if values.size > 2 and np.array_equal(values, ordinary):
        drawn = f"np.random.default_rng({view.buffer}).normal(0, {scale:g}, {view.shape})"
        return f"{drawn}.astype({STORAGE[dtype].name!r})"
    return source.array(Data(dtype, values.reshape(1, -1)), View(0, view.shape, packed_strides(view.shape)))


def _expression(pair: Pair) -> str:
    """Write the kernel's call, on variables that are named after its arguments."""
    names, function = _variables(pair), "kernel" if pair.init else _member("pair", pair.kernel)
    given, held = names[: len(names) - len(pair.held)], names[len(names) - len(pair.held) :]
    if pair.keywords is None:
        example = f"arguments({_member(_problem_module(pair), pair.example)}(), {function})"
        args, kwargs = (f"rebuilt({example}, iter([{', '.join(given)}]))[{i}]" for i in (0, 1))
        passed = f"*{args}, **{kwargs}"
    else:
        places, named = given[: len(given) - len(pair.keywords)], dict(zip(pair.keywords[::-1], given[::-1]))
        args, kwargs = f"[{', '.join(places)}]", _dict(named)
        passed = ", ".join(
            [*places, *(f"{k}={v}" if _is_a_name(k) else f"**{_dict({k: v})}" for k, v in named.items())]
        )
    if weights := {key: name for key, name in zip(pair.held, held) if key}:
        return f"torch.func.functional_call({function}, {_dict(weights)}, tuple({args}), {kwargs})"
    return f"{function}({passed})"


def _dict(names: dict[str, str]) -> str:
    return f"{{{', '.join(f'{key!a}: {name}' for key, name in names.items())}}}"


def _call(case: Case) -> list[str]:
    """Write the lines that leave the case's outputs in `results`."""
    pair, params = pair_of(case), case.call.params
    names, call = _variables(pair), _expression(pair)
    if params["example"] and pair.keys:
        call = f"with_keys({call}, {pair.keys!a})"
    own = f"[{call}]" if pair.bare else f"result_leaves({call})"
    written = [f"results += [{', '.join(names[i] for i in pair.written)}]"] if pair.written else []
    if not case.gradient:
        return [f"results = {own}", *written]
    wrt, layout = ", ".join(names[i] for i in varied(case)), repr(params["cotangent"])
    if pair.framework == "torch" and pair.bare and not pair.written:
        ones = params["cotangent"] == "packed" and (case.buffers[-1].values == 1).all()
        return [
            f"result = {call}",
            f"cotangents = [{'torch.ones_like(result)' if ones else f'tiled(result, pattern, {layout})'}]",
            f"results = [result.clone(), *torch.autograd.grad(result, [{wrt}], cotangents, materialize_grads=True)]",
        ]
    function, places = f"lambda arrays: (lambda {wrt}: {own})(*arrays)", list(range(len(varied(case))))
    taken = f"results, found, cotangents = gradients({function}, [{wrt}], {places}, pattern, {layout})"
    return [taken, *written, "results += found"]


def _check_result(failure: Discrepancy, pair: Pair) -> list[str]:
    result = f"results[{failure.output}]"
    if pair.framework == "torch":
        values = f"{result}.detach().cpu(){'.float()' if failure.dtype == 'bfloat16' else ''}.numpy()"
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
    return library_of(WORKER / "trees.py", TENSORS, WORKER / f"on_{framework}.py")
