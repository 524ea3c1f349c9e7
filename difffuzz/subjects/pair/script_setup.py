"""The lines of a pair's script that load the user's files and make the kernel."""

import json
import keyword
from collections.abc import Collection, Iterator
from pathlib import Path, PurePath

from difffuzz.backends.adapters.shared import FULL_PRECISION
from difffuzz.backends.loader import GENERATORS
from difffuzz.config import settings
from difffuzz.errors import InputError
from difffuzz.findings.entry import Entry
from difffuzz.reports import source
from difffuzz.subjects.pair.record import Pair
from difffuzz.subjects.pair.worker.trees import leaves

# By the last word of a built-in target.
ON_TARGET = {
    "compile": "torch.compile(module)",
    "autocast": "under_autocast(module)",
    "onnxruntime": "in_onnxruntime(module)",
}
ON_AN_ADAPTER = "torch.compile(module, backend=backend.adapter.compiler) if backend.adapter.compiler else module"


def files_of(pair: Pair) -> dict[str, str]:
    """Return the user's files, by the names that the script gives their modules."""
    files = {"pair": pair.file, "problem": pair.problem, "backend": pair.on if _is_on_an_adapter(pair) else ""}
    return {name: file for name, file in files.items() if file}


def _is_on_an_adapter(pair: Pair) -> bool:
    return pair.on.lower().endswith(".py")


def require_own_file(entry: Entry, file: str, named: Collection[str]) -> None:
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


def imports(pair: Pair) -> Iterator[str]:
    """Load each file by its path. By its name, `os.py` would be the standard library's module."""
    files = files_of(pair)
    yield "import importlib.util, sys"
    yield f"sys.path += {list(dict.fromkeys(str(PurePath(each).parent) for each in files.values()))!a}"
    if pair.device != "cpu":
        yield from ("import torch", *FULL_PRECISION.strip().splitlines())
    if pair.seeded:
        seeds = ", ".join(f"{name}.{GENERATORS[name][0]}(0)" for name in pair.seeded)
        yield f"import {', '.join(pair.seeded)}"
        yield f"def seed(): {seeds}  # For the same random weights."
    for name, file in files.items():
        where = f"'{name}_under_test', {file!a}"
        if not file.endswith(".py"):  # Python knows no loader for `.PY`.
            yield "import importlib.machinery"
            where += f", loader=importlib.machinery.SourceFileLoader({where})"
        yield f"spec = importlib.util.spec_from_file_location({where})"
        yield f"{name} = sys.modules[spec.name] = importlib.util.module_from_spec(spec)"
        yield f"{seeding(pair)}spec.loader.exec_module({name})"


def seeding(pair: Pair) -> str:
    return "seed(); " if pair.seeded else ""


def is_a_name(text: str) -> bool:
    return text.isascii() and text.isidentifier() and not keyword.iskeyword(text)


def member(module: str, name: str) -> str:
    return f"{module}.{name}" if is_a_name(name) else f"getattr({module}, {name!a})"


def of_the_problem(pair: Pair, name: str) -> str:
    """Write a member of the script's module that has the reference and the example."""
    return member("problem" if pair.problem else "pair", name)


def kernel_name(pair: Pair) -> str:
    """Write the function that the script calls."""
    return "kernel" if pair.init or pair.module or pair.on else member("pair", pair.kernel)


def definitions(pair: Pair, needs_the_reference: bool) -> Iterator[str]:
    """Make the `kernel` if it is more than a function of the file. The `module` holds its state."""
    if kernel_name(pair) != "kernel":
        return
    own = of_the_problem(pair, pair.kernel) if pair.on else member("pair", pair.kernel)
    part = f".get_submodule({pair.part!a})" if pair.part else ""
    if needs_the_reference:
        reference = of_the_problem(pair, pair.reference)
        built = f"{reference}({_init(pair)}) if isinstance({reference}, type) else {reference}"
        yield f"{seeding(pair)}reference = {built}" if pair.init else f"reference = {reference}"
        if pair.moved and not pair.part:  # A part's arguments come from the example, which is where the file put it.
            yield f"reference.to({pair.device!a})"
    lines = [f"{seeding(pair)}module = {own}({_init(pair)}){part}" if pair.init else f"module = {own}{part}"]
    if pair.module:
        lines.append("for each in module.parameters(): each.requires_grad_(False)")
    if pair.module and pair.moved:
        lines.append(f"module.to({pair.device!a})")
    on_target = ON_AN_ADAPTER if _is_on_an_adapter(pair) else ON_TARGET.get(pair.on.rpartition(":")[2], "module")
    yield "\n".join([*lines, f"kernel = {on_target}"])


def _init(pair: Pair) -> str:
    """Write the arguments of a class. Only the numbers among them come from the entry, and no text does."""
    init, own = json.loads(pair.init or "[]"), f"{of_the_problem(pair, 'get_init_inputs')}()"
    if init is None:
        return f"*{own}"
    if all(isinstance(each, int | float) for each in init):
        return ", ".join(source.literal(str(each)) for each in init)
    return f"*rebuilt({own}, iter([{', '.join(source.literal(str(each)) for each in leaves(init))}]))"
