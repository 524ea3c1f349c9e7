"""Tells from a traceback whether a user's own code slipped, or whether something refused a call on purpose."""

from __future__ import annotations

import dis
import os
from types import TracebackType

from difffuzz.backends.spec import FRAMEWORKS

STANDARD_LIBRARY = os.path.join(os.path.dirname(os.__file__), "")
INSTALLED = ("site-packages", "dist-packages")


class NoArray(Exception):
    """A call ended without an exception, and without an array."""


def is_a_slip(error: BaseException, of_a_kernel: bool) -> bool:
    """Say whether Python, numpy, torch or JAX raised an error at a line of the user's that was not meant to raise.

    The user's own `raise` or `assert` is none, and neither is an error of a library that an adapter calls.
    """
    if isinstance(error, NoArray):
        return True
    if not of_a_kernel and isinstance(error, AttributeError) and str(error).startswith("module "):
        return False  # The adapter's library lacks a function.
    place, traceback = None, error.__traceback__
    while traceback:
        if _package(traceback) not in FRAMEWORKS:
            place = traceback
        traceback = traceback.tb_next
    if place is None or not _is_the_users(place):
        return False
    return place.tb_frame.f_code.co_code[place.tb_lasti] != dis.opmap["RAISE_VARARGS"]


def _package(place: TracebackType) -> str:
    return str(place.tb_frame.f_globals.get("__name__")).partition(".")[0]


def _is_the_users(place: TracebackType) -> bool:
    """Say whether a line is in a file that is neither installed nor ours. A case's source has a name in brackets."""
    file = place.tb_frame.f_code.co_filename
    is_installed = file.startswith(STANDARD_LIBRARY) or any(each in file for each in INSTALLED)
    return not (is_installed or file.startswith("<") or _package(place) == "difffuzz")
