"""What a reproducer script needs from a worker: the case's program, and the part of the adapter that it uses."""

from __future__ import annotations

import ast
import functools
import tokenize
from typing import NamedTuple

from difffuzz.backends.adapter import Adapter
from difffuzz.backends.program import Program, spell, transport
from difffuzz.case.model import Case


class Listing(NamedTuple):
    programs: tuple[Program, ...]  # The earlier cases, then the case itself.
    load: str
    unload: str
    files: tuple[tuple[str, bool], ...]  # The adapter's source, and whether each part's annotations may mean something.

    @property
    def prelude(self) -> str:
        """For the programs as they ran."""
        used = [text for program in self.programs for text in (program.definitions, *program.lines)]
        used += [each.format(array="result") for each in (self.unload, *(f.unload for f in self.programs[-1].feeds))]
        return prelude(self, "\n".join(["np", *used]))


def listing(adapter: Adapter, case: Case, result_dtype: str) -> Listing:
    programs = tuple(spell(adapter, each) for each in (*case.earlier, case))
    # A user's annotations may mean something, as Triton's `tl.constexpr` does.
    files = [(_text(scope["__file__"]), not scope["__name__"].startswith("difffuzz.")) for scope in adapter.scopes]
    head = f"import numpy as np\n{adapter.imports}", True
    return Listing(programs, adapter.load, transport(adapter, result_dtype)[1], (head, *files))


def _text(path: str) -> str:
    with tokenize.open(path) as file:
        return file.read()


def prelude(listing: Listing, source: str) -> str:
    """The top-level statements of the adapter's files that `source` depends on, and those that configure."""
    statements = [each for file in listing.files for each in _statements(*file)]
    needed, kept = {"annotations", *_uses(ast.parse(source))}, {}
    while fresh := {text: node for text, node in statements if text not in kept and _is_needed(node, needed)}:
        kept.update(fresh)
        needed.update(*map(_uses, fresh.values()))
    ordered = list(dict.fromkeys(text for text, _ in statements if text in kept))
    imports = sorted(text for text in ordered if isinstance(kept[text], (ast.Import, ast.ImportFrom)))
    others = [text for text in ordered if text not in imports]
    rest_of_it = "\n".join([source, *others])
    submodules = [text for text in imports if "." in text and " as " not in text and text.partition(".")[0] in imports]
    imports = [text for text in imports if text not in submodules or text.removeprefix("import ") in rest_of_it]
    imports.sort(key=lambda text: "__future__" not in text)
    rest = "".join(f"\n{text}\n" if "\n" in text else f"{text}\n" for text in others)
    return "\n\n".join(["\n".join(imports), rest.replace("\n\n\n", "\n\n").strip()]).strip()


@functools.cache
def _statements(source: str, annotated: bool = True) -> tuple[tuple[str, ast.stmt], ...]:
    """Each with its text. Docstrings are left out."""
    tree = ast.parse(source) if annotated else _without_annotations(ast.parse(source))
    kept = (node for node in tree.body if not (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)))
    return tuple((ast.unparse(node), node) for node in kept)


def _without_annotations(tree: ast.Module) -> ast.Module:
    tree.body = [node for node in tree.body if getattr(node, "module", "") != "__future__"]
    for node in ast.walk(tree):
        if isinstance(node, ast.arg):
            node.annotation = None
        elif isinstance(node, ast.FunctionDef):
            node.returns = None
    return tree


def _uses(node: ast.AST) -> set[str]:
    names = [each for each in ast.walk(node) if isinstance(each, ast.Name)]
    local = {each.id for each in names if isinstance(each.ctx, ast.Store)} | {
        a.arg for a in ast.walk(node) if isinstance(a, ast.arg)
    }
    return {each.id for each in names if isinstance(each.ctx, ast.Load)} - (
        local if isinstance(node, ast.FunctionDef) else set()
    )


def _is_needed(node: ast.stmt, needed: set[str]) -> bool:
    if isinstance(node, (ast.Import, ast.ImportFrom)):
        return any((alias.asname or alias.name.partition(".")[0]) in needed for alias in node.names)
    if isinstance(node, (ast.FunctionDef, ast.ClassDef)):
        return node.name in needed
    if isinstance(node, ast.If) and "__name__" in _uses(node.test):
        return False
    targets = node.targets if isinstance(node, ast.Assign) else [getattr(node, "target", node)]
    names = (each for target in targets for each in ast.walk(target) if isinstance(each, ast.Name))
    stored = {each.id for each in names if isinstance(each.ctx, ast.Store)}
    return bool(stored & needed) or not stored
