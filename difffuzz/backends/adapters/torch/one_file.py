"""Has Inductor build the C++ kernels of many programs as one file. It would start the C++ compiler for each kernel.

Each program is still traced and lowered alone, and each kernel keeps its source and its flags.
"""

from __future__ import annotations

import contextlib
import functools
import re
from collections.abc import Callable, Sequence
from typing import Any
from unittest import mock

import torch

INCLUDE = re.compile(r"^\s*#include.*$", re.MULTILINE)


class _Unbuilt(BaseException):
    """A kernel was called before its file was built. No handler of a program's own errors may catch this."""


def in_one_file(calls: Sequence[Callable[[], Any]]) -> list[Any]:
    """Make each call until it meets a new kernel, build all of those, and start again. Return the calls' results.

    A release without the hook builds as it always does.
    """
    owner = getattr(getattr(torch._inductor, "async_compile", None), "AsyncCompile", None)
    if not (stock := getattr(owner, "cpp_pybinding", None)):
        return [each() for each in calls]
    results: dict[int, Any] = {}

    def put_off(compiler: Any, types: Sequence[str], source: str) -> Any:
        fits_in_words = all(each.endswith(("*", "int64_t")) for each in types)
        return file.add(types, source) if fits_in_words else stock(compiler, types, source)

    while len(results) < len(calls):
        file = _File()
        with mock.patch.object(owner, "cpp_pybinding", put_off):
            for number in (each for each in range(len(calls)) if each not in results):
                with contextlib.suppress(_Unbuilt):
                    results[number] = calls[number]()
        file.build()
    return [results[number] for number in range(len(calls))]


class _File:
    """Kernels, and one entry that calls any of them by its number."""

    def __init__(self) -> None:
        self._kernels: list[tuple[Sequence[str], str]] = []
        self._entry: Any = None

    def add(self, types: Sequence[str], source: str) -> Callable[..., None]:
        self._kernels.append((types, source))
        return functools.partial(self._call, len(self._kernels) - 1)

    def _call(self, number: int, *args: Any) -> None:
        if not self._entry:
            raise _Unbuilt
        words = [each.data_ptr() if torch.is_tensor(each) else each for each in args]
        self._entry(torch.tensor([number, *words], dtype=torch.int64, device="cpu"))

    def build(self) -> None:
        if not self._kernels:
            return
        lines = list(dict.fromkeys(line for _, source in self._kernels for line in INCLUDE.findall(source)))
        cases = []
        for number, (types, source) in enumerate(self._kernels):
            lines += [f"#define kernel kernel{number}", INCLUDE.sub("", source), "#undef kernel"]
            args = ", ".join(f"({each}) words[{place}]" for place, each in enumerate(types, 1))
            cases.append(f"case {number}: return kernel{number}({args});")
        lines += ['extern "C" void kernel(int64_t* words) { switch (words[0]) {', *cases, "} }"]
        bindings = torch._inductor.codecache.CppPythonBindingsCodeCache
        self._entry = bindings.load_pybinding(["int64_t*"], "\n".join(lines))
