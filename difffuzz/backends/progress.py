"""Lets a worker that is slow to answer tell its client that it has not hung.

The client sends `ASKING`. The worker looks at its own stack, and says `Busy` if it is building a kernel, or if
Triton's interpreter has moved on in its grid. Otherwise it says nothing.
"""

from __future__ import annotations

import enum
import signal
import sys
import traceback
from collections.abc import Callable
from types import FrameType

ASKING = signal.SIGURG  # A process without a handler ignores it.
BUILDERS = ("torch/utils/cpp_extension.py", "triton/compiler/", "triton/runtime/build.py")
BUILDING_MODULES = ("torch.utils.cpp_extension", "triton")
STARTING = ("loaded", "traits", "start", "try_kernel")  # The requests in which a user's code may first import those.
INTERPRETER = "triton/runtime/interpreter.py"


class Busy(enum.Enum):
    BUILDING = enum.auto()
    INTERPRETING = enum.auto()


class Answering:
    """Answers the client's questions. They interrupt system calls, so they are ignored where nothing could be built."""

    def __init__(self, send: Callable[[Busy], object]) -> None:
        self._send = send
        self._last: tuple[FrameType | None, object] = None, None  # A launch, and the program that it was at.
        self.before("loaded")

    def before(self, request: str) -> None:
        may_build = request in STARTING or any(each in sys.modules for each in BUILDING_MODULES)
        signal.signal(ASKING, self._answer if may_build else signal.SIG_IGN)

    def _answer(self, _: int, innermost: FrameType | None) -> None:
        frames = [frame for frame, _ in traceback.walk_stack(innermost)]
        if any(map(_builds, frames)):
            self._send(Busy.BUILDING)
        elif launch := next(filter(_launches, frames), None):
            program = getattr(launch.f_globals.get("interpreter_builder"), "grid_idx", None)
            if launch is self._last[0] and program != self._last[1]:
                self._send(Busy.INTERPRETING)
            self._last = launch, program


def _builds(frame: FrameType) -> bool:
    return frame.f_code.co_name != "<module>" and any(each in frame.f_code.co_filename for each in BUILDERS)


def _launches(frame: FrameType) -> bool:
    return frame.f_code.co_filename.endswith(INTERPRETER) and "grid" in frame.f_code.co_varnames
