"""Tells a kernel that needs a GPU from one that is wrong. Triton's interpreter cannot run every kernel."""

from __future__ import annotations

import os
import re
import sys
from types import FrameType

from difffuzz.case.model import Case
from difffuzz.errors import described
from difffuzz.subjects.pair.record import pair_of
from difffuzz.subjects.pair.worker.runner import PairRunner

NO_GPU = re.compile("active drivers|no NVIDIA driver|not compiled with CUDA|No (CUDA|HIP) GPUs")


def is_on() -> bool:
    return "triton" in sys.modules and os.environ.get("TRITON_INTERPRET") == "1"


def refuse_if_it_needs_a_gpu(runner: PairRunner, case: Case) -> None:
    """Raise Mistake if a kernel fails for what this machine lacks."""
    lacking: list[str] = []

    def note_libdevice(frame: FrameType, event: str, _: object) -> None:
        if event == "call" and frame.f_code.co_filename.endswith("libdevice.py"):
            lacking.append(frame.f_code.co_name)

    sys.setprofile(note_libdevice if is_on() else None)
    try:
        runner.called(case, "kernel")
    except Exception as error:
        if lacking:
            why = f"it calls libdevice's `{lacking[-1]}`, which Triton's interpreter lacks"
        elif NO_GPU.search(repr(error)) and pair_of(case).device == "cpu":
            why = f"it asks for a GPU: {described(error)}"
        else:
            return
        advice = "Nothing is known against the kernel. Run it on a GPU, with --device cuda"
        raise runner.defined.mistake(error, f"the kernel cannot run here, as {why}. {advice}") from None
    finally:
        sys.setprofile(None)
