"""Tells a misspelt name at once, where importing OpInfo to ask it takes many seconds."""

import importlib.util
import re
from pathlib import Path


def may_be_an_operator(typed: str) -> bool:
    """Return False for a plain word that is quoted nowhere in the source of this interpreter's OpInfo."""
    name, torch = typed.strip().lower(), importlib.util.find_spec("torch")
    if not (name.isidentifier() and torch and torch.origin):
        return True
    folder = Path(torch.origin).parent / "testing" / "_internal"
    try:
        files = [folder / "common_methods_invocations.py", *folder.glob("opinfo/definitions/*.py")]
        source = b"\n".join(each.read_bytes() for each in files).lower()
    except OSError:
        return True
    return bool(re.search(rb"['\"]%b['\"]" % name.encode(), source))
