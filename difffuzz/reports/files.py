"""Where a report goes."""

import sys
from pathlib import Path

from difffuzz.errors import InputError


def write_file(path: str | Path, text: str) -> None:
    """Write a report to a file, or to standard output if the path is `-`."""
    if path == "-":
        sys.stdout.write(text + "\n")
        return
    try:
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).write_text(text + "\n", "utf-8", "backslashreplace")
    except OSError as error:
        raise InputError(f"cannot write the report {path}: {error.strerror}") from None
