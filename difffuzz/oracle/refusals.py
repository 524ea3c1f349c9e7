"""Tells an exception that says "this is not offered" from one that is a failure."""

import re

from difffuzz.backends.client import Backend
from difffuzz.case.model import Case, Outcome
from difffuzz.errors import REFUSAL

# A graph break, after which torch.compile runs the call eagerly for its users, or a lack of memory. An "observed
# exception" is no graph break: the traced code raised it.
COMPILERS_REFUSAL = re.compile(
    r"^Unsupported(?!: Observed exception)|DataDependent|data-dependent|MemoryError|out of memory|can't allocate"
)
# How a framework tells a user's code that it lacks something, or does not take a dtype. That code then lacks it too.
PASSED_ON = re.compile(
    r"NotImplemented|not implemented|(not|n't|only) support|unsupported(?! operand)|memory|allocate"
    r"|dtype|(data|scalar|input|result) type|\bcast|floating|complex|\bbool|integer (input|tensor|power)|integral",
    re.IGNORECASE,
)


def is_the_users_own(backend: Backend, case: Case) -> bool:
    """Say whether a user's code spells a call, as opposed to one of the built-in adapters."""
    return not backend.base.documented or any(call.op in backend.traits.kernels for call in case.calls)


def has_slipped(backend: Backend, case: Case, outcome: Outcome) -> bool:
    """Say whether a user's own code raised an error that nobody meant as a refusal."""
    if outcome.status != "raised" or outcome.refusal or backend.traits.partial or not is_the_users_own(backend, case):
        return False
    return not PASSED_ON.search(outcome.message)


def is_a_refusal(backend: Backend, case: Case, message: str) -> bool:
    """Say whether a backend may raise this error on a call that works in its plainest form."""
    if backend.traits.partial or (backend.traits.specializes and COMPILERS_REFUSAL.search(message)):
        return True
    return not must_compile(backend, case) and bool(REFUSAL.search(message))


def must_compile(backend: Backend, case: Case) -> bool:
    """Say whether a call is so plain that "not implemented" is no excuse for torch.compile."""
    is_plain = case.call.form == "function" and len(case.calls) == 1 and not case.nest and case.dtype == "float32"
    return is_plain and not case.contexts and backend.base.built_in and backend.traits.specializes
