"""A second worker for a pair's reference, where the kernel's worker has no fork that the kernel cannot change."""

from dataclasses import replace

from difffuzz.backends.client import Backend
from difffuzz.errors import InputError
from difffuzz.subjects.pair.domain import Domain
from difffuzz.subjects.pair.worker.spread import about_equal

SAME = 1e-5  # Of the largest value. Two runs in float64 differ by less, though a GPU adds in another order each time.


def start_reference_worker(backend: Backend, domain: Domain) -> None:
    """Start a worker that never builds or calls the kernel. It does not import a kernel that has a file of its own."""
    pair, problem = domain.pair, dict(backend.spec.names).get("problem")
    names = ("example", pair.example), ("kernel", pair.reference), ("reference", pair.reference)
    device = {role: name for role, name in backend.spec.names if role == "device"}
    spec = replace(backend.spec, source=problem or backend.spec.source, subject="pair", names=(*names, *device.items()))
    backend.reference = Backend(spec, backend.catalogue)
    backend.reference.ask_or_fail("start")
    if not problem:  # Otherwise the kernel has its own constants anyway.
        _require_same_reference(backend, domain)


def _require_same_reference(backend: Backend, domain: Domain) -> None:
    """Raise InputError if two imports of one file give different references. The kernel must not have run yet.

    The kernel would be blamed for constants that each import draws at random.
    """
    ours, theirs = (each.ask_or_fail("small_answer", domain) for each in (backend, backend.reference))
    if len(ours) != len(theirs) or not all(about_equal(*both, SAME) for both in zip(ours, theirs)):
        raise InputError(
            f"{domain.pair.file}: the reference gives another result in each process. "
            "Seed the random numbers that the file draws as it is imported"
        )
