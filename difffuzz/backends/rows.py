"""The loop in which every subject's worker runs the rows of a case."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable

from difffuzz.case.model import Outcome
from difffuzz.errors import described

# NotImplementedError is a RuntimeError. The last two are Triton's.
REFUSALS = {"ValueError", "TypeError", "AssertionError", "RuntimeError", "MemoryError"}
REFUSALS |= {"CompileTimeAssertionFailure", "OutOfResources"}


def run_rows(
    count: int,
    run: Callable[[int], object],
    probe: Callable[[], object],
    patience: int = 0,
    fatal: tuple[type[Exception], ...] = (),
    may_be_meant: Callable[[Exception], bool] | None = None,
) -> list[Outcome]:
    """Call `run` with each row's number, and return the outcomes of the rows that raised, one for each message.

    `probe` does something that always works in a healthy process. After an illegal memory access, CUDA fails every
    later call. If the first `patience` rows all raise one error, the others are taken to raise it too. A `fatal`
    exception ends the whole case, and is the caller's to handle. `may_be_meant` says which exceptions may be
    refusals, which otherwise goes by their types.
    """
    raised: dict[str, list[int]] = {}
    unclear: set[str] = set()
    poisoned: list[Outcome] = []
    for row in range(count):
        try:
            run(row)
        except fatal:
            raise
        except SystemExit as error:  # The backend meant to end its process.
            _exit_as_python_would(error.code)
        except Exception as error:
            message, rest = described(error), tuple(range(row + 1, count))
            if message not in raised and not works(probe):
                poisoned.append(Outcome((row,), "poisoned", message))
                if rest:
                    poisoned.append(Outcome(rest, "skipped", "the process was unusable"))
                break
            raised.setdefault(message, []).append(row)
            if not (may_be_meant or _is_a_refusal)(error):
                unclear.add(message)
            if len(raised[message]) == row + 1 == patience:
                raised[message] += rest
                break
    failed = (Outcome(tuple(rows), "raised", text, refusal=text not in unclear) for text, rows in raised.items())
    return [*failed, *poisoned]


def _exit_as_python_would(code: object) -> None:
    if code is not None and not isinstance(code, int):
        print(code, file=sys.stderr, flush=True)
        code = 1
    os._exit(code or 0)


def _is_a_refusal(error: BaseException | None) -> bool:
    """Say whether code raises such an error on purpose. Triton wraps a kernel's error in one of its own."""
    while error and REFUSALS.isdisjoint(each.__name__ for each in type(error).__mro__):
        error = error.__cause__
    return error is not None


def works(action: Callable[[], object]) -> bool:
    """Say whether an action runs without an exception."""
    try:
        action()
    except Exception:
        return False
    return True
