"""Numbers as the shortest text that gives back their exact bits."""

from __future__ import annotations

from typing import Any

import numpy as np

from difffuzz.case.dtypes import COMPLEX, FORMATS, PARTS, STORAGE, Array, bits, cast, limits


def number(value: Any, dtype: str) -> str:
    """Write one value for people to read."""
    if dtype in COMPLEX:
        imaginary = number(value.imag, PARTS[dtype])
        return f"{number(value.real, PARTS[dtype])}{'' if imaginary[0] == '-' else '+'}{imaginary}j"
    if dtype not in FORMATS:
        return str(bool(value) if dtype == "bool" else int(value))
    stored = cast(value, dtype)[()]
    if stored == 0 or (1 <= abs(float(stored)) < 2**24 and float(stored) % 1 == 0):
        return repr(float(stored))
    shortest = float(str(stored))
    return repr(shortest if cast(shortest, dtype) == stored else float(stored))


def as_number(text: str) -> complex:
    """Read what `number` wrote."""
    return complex({"True": "1", "False": "0"}.get(text, text))


def runs(values: Array, most: int | None = None) -> list[tuple[Any, int]]:
    """Return each run of identical values in a flat array, with its length."""
    if not values.size:
        return []
    words = bits(values)
    starts = np.flatnonzero(np.append(True, words[1:] != words[:-1]))
    return list(zip(values[starts[:most]], np.diff(starts, append=values.size)[:most].tolist()))


def encode(values: Array, dtype: str) -> str:
    """Write a flat array as words such as `1.5 nan 0.0*14`. An unusual NaN is written in hexadecimal."""
    return " ".join(_word(value, dtype) + (f"*{count}" if count > 1 else "") for value, count in runs(values))


def _word(value: Any, dtype: str) -> str:
    word = number(value, dtype)
    if value != value and _parse(word, dtype).tobytes() != value.tobytes():
        return f"0x{value.tobytes()[::-1].hex()}"
    return word


def length(text: str, dtype: str) -> int:
    """Count the values that `decode` would give, without making them. Raise ValueError if it would fail."""
    total = 0
    for word, _, count in (each.partition("*") for each in text.split()):
        if word.startswith("0x"):
            valid = len(bytes.fromhex(word[2:])) == STORAGE[dtype].itemsize and dtype in FORMATS
        elif dtype in FORMATS:
            valid = (complex if dtype in COMPLEX else float)(word) is not None
        else:
            valid = word in ("False", "True") if dtype == "bool" else limits(dtype)[0] <= int(word) <= limits(dtype)[1]
        if not valid or int(count or 1) < 1:
            raise ValueError(f"{word[:40]!r} is no run of {dtype}")
        total += int(count or 1)
    return total


def decode(text: str, dtype: str) -> Array:
    """Read what `encode` wrote."""
    words = [word.partition("*") for word in text.split()]
    values = np.array([_parse(word, dtype) for word, _, _ in words], STORAGE[dtype])
    return np.repeat(values, np.array([int(count or 1) for _, _, count in words], int))


def _parse(word: str, dtype: str) -> Array:
    if word.startswith("0x"):
        return np.frombuffer(bytes.fromhex(word[2:])[::-1], STORAGE[dtype]).reshape(())
    if dtype in FORMATS:
        return cast(complex(word) if dtype in COMPLEX else float(word), dtype)
    return np.array(["False", "True"].index(word) if dtype == "bool" else int(word), dtype)
