"""Has Inductor build all C++ kernels of a graph as one file. It would start the C++ compiler once for each."""

from __future__ import annotations

import contextlib
import functools
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any
from unittest import mock

import torch

INCLUDE = re.compile(r"^\s*#include.*$", re.MULTILINE)


@contextlib.contextmanager
def in_one_file() -> Iterator[None]:
    """Put off each kernel's build until one is called. A release without this hook builds as it always does."""
    try:
        from torch._inductor.async_compile import AsyncCompile

        stock = AsyncCompile.cpp_pybinding
    except (ImportError, AttributeError):
        yield
        return
    waiting = _File()

    def put_off(compiler: Any, types: Sequence[str], source: str) -> Any:
        nonlocal waiting
        if not all(each.endswith(("*", "int64_t")) for each in types):
            return stock(compiler, types, source)
        waiting = _File() if waiting.is_built else waiting
        return waiting.add(types, source)

    with mock.patch.object(AsyncCompile, "cpp_pybinding", put_off):
        yield


class _File:
    """Kernels with their own source and flags, and one entry that calls any of them by its number."""

    def __init__(self) -> None:
        self._kernels: list[tuple[Sequence[str], str]] = []
        self.is_built = False

    def add(self, types: Sequence[str], source: str) -> Callable[..., None]:
        self._kernels.append((types, source))
        return functools.partial(self._call, len(self._kernels) - 1)

    def _call(self, number: int, *args: Any) -> None:
        words = [each.data_ptr() if torch.is_tensor(each) else each for each in args]
        self._entry(torch.tensor([number, *words], dtype=torch.int64, device="cpu"))

    @functools.cached_property
    def _entry(self) -> Any:
        from torch._inductor.codecache import CppPythonBindingsCodeCache

        self.is_built = True
        lines = list(dict.fromkeys(line for _, source in self._kernels for line in INCLUDE.findall(source)))
        cases = []
        for number, (types, source) in enumerate(self._kernels):
            lines += [f"#define kernel kernel{number}", INCLUDE.sub("", source), "#undef kernel"]
            args = ", ".join(f"({each}) words[{place}]" for place, each in enumerate(types, 1))
            cases.append(f"case {number}: return kernel{number}({args});")
        lines += ['extern "C" void kernel(int64_t* words) { switch (words[0]) {', *cases, "} }"]
        return CppPythonBindingsCodeCache.load_pybinding(["int64_t*"], "\n".join(lines))
