"""Picks from source files the imports and definitions that a script uses."""

import ast
import functools
from collections.abc import Sequence

from difffuzz.backends.listing import SourceFile


def prelude(files: Sequence[SourceFile], source: str) -> str:
    """Return the top-level statements of these files that `source` depends on, and those that configure."""
    statements = [each for file in files for each in _statements_of(file)]
    needed, kept = {"annotations", *_uses(ast.parse(source)), *_plugins(files)}, {}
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


def _plugins(files: Sequence[SourceFile]) -> set[str]:
    """Return the names that are imported for what importing them does."""
    nodes = (node for file in files if file.keeps_imports for _, node in _statements_of(file))
    imports = (node for node in nodes if isinstance(node, (ast.Import, ast.ImportFrom)))
    return {name for node in imports if "difffuzz" not in ast.unparse(node) for name in _defined_by(node)}


def _statements_of(file: SourceFile) -> tuple[tuple[str, ast.stmt], ...]:
    return _statements(file.text, file.keeps_annotations)


@functools.cache
def _statements(source: str, annotated: bool = True) -> tuple[tuple[str, ast.stmt], ...]:
    """Return a file's top-level statements, each with its text. Docstrings are left out."""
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
    read = {each.id for each in names if isinstance(each.ctx, ast.Load)}
    if not isinstance(node, ast.FunctionDef):
        return read
    assigned = {each.id for each in names if isinstance(each.ctx, ast.Store)}
    return read - assigned - {each.arg for each in ast.walk(node) if isinstance(each, ast.arg)}


def _defined_by(node: ast.stmt) -> set[str]:
    if isinstance(node, (ast.Import, ast.ImportFrom)):
        return {alias.asname or alias.name.partition(".")[0] for alias in node.names}
    if isinstance(node, (ast.FunctionDef, ast.ClassDef)):
        return {node.name}
    targets = node.targets if isinstance(node, ast.Assign) else [getattr(node, "target", node)]
    names = (each for target in targets for each in ast.walk(target) if isinstance(each, ast.Name))
    return {each.id for each in names if isinstance(each.ctx, ast.Store)}


def _is_needed(node: ast.stmt, needed: set[str]) -> bool:
    """Say whether a statement defines a needed name, or defines none and so must be there to configure something."""
    if isinstance(node, ast.If) and "__name__" in _uses(node.test):
        return False
    defined = _defined_by(node)
    return bool(defined & needed) or not defined


def names_in(files: Sequence[SourceFile]) -> set[str]:
    """Return the names that these files import or define. A script's own variables must not hide them."""
    return {name for file in files for _, node in _statements_of(file) for name in _defined_by(node)}
