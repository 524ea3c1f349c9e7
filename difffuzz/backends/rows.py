"""The loop in which every subject's worker runs the rows of a case."""

from __future__ import annotations

from collections.abc import Callable

from difffuzz.case.model import Outcome
from difffuzz.errors import described


def run_rows(
    count: int,
    run: Callable[[int], object],
    probe: Callable[[], object],
    patience: int = 0,
    fatal: tuple[type[Exception], ...] = (),
) -> list[Outcome]:
    """Call `run` with each row's number, and return the outcomes of the rows that raised, one for each message.

    `probe` does something that always works in a healthy process. After an illegal memory access, CUDA fails every
    later call. If the first `patience` rows all raise one error, the others are taken to raise it too. A `fatal`
    exception ends the whole case, and is the caller's to handle.
    """
    raised: dict[str, list[int]] = {}
    poisoned: list[Outcome] = []
    for row in range(count):
        try:
            run(row)
        except fatal:
            raise
        except Exception as error:
            message, rest = described(error), tuple(range(row + 1, count))
            if message not in raised and not works(probe):
                poisoned.append(Outcome((row,), "poisoned", message))
                if rest:
                    poisoned.append(Outcome(rest, "skipped", "the process was unusable"))
                break
            raised.setdefault(message, []).append(row)
            if len(raised[message]) == row + 1 == patience:
                raised[message] += rest
                break
    return [*(Outcome(tuple(rows), "raised", message) for message, rows in raised.items()), *poisoned]


def works(action: Callable[[], object]) -> bool:
    """Say whether an action runs without an exception."""
    try:
        action()
    except Exception:
        return False
    return True
