"""`compare` from Python and pytest. The functions travel to a worker, so that a crash or a hang is only a finding."""

import contextlib
import functools
import inspect
import re
import sys
import tempfile
import time
from dataclasses import dataclass, field
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

import cloudpickle

from difffuzz.backends.spec import Spec
from difffuzz.campaign.check import Finding, finding_of
from difffuzz.campaign.events import Plan
from difffuzz.campaign.fuzz import fuzz
from difffuzz.campaign.run import Run
from difffuzz.campaign.verdict import Ending, of_run
from difffuzz.config.settings import limits_from, seconds
from difffuzz.errors import InputError
from difffuzz.findings.corpus import Corpus
from difffuzz.reports.terminal import brief_summary
from difffuzz.subjects.pair.worker.frameworks import framework_of
from difffuzz.subjects.pair.worker.trees import leaves

DEFAULT_BUDGET = "10s"
JIT_OPTIONS = ("do_not_specialize", "do_not_specialize_on_alignment", "debug", "noinline")
FILE = """{imports}
import pathlib, pickle, sys
sys.path[:0] = {path!r}
kernel, reference, arguments, inputs = pickle.loads(pathlib.Path(__file__).with_suffix(".pickle").read_bytes())
if arguments or inputs is None:
    def example():
        return arguments
"""


@dataclass(frozen=True)
class Compared:
    """What `compare` found. It is true if it passed, and as a string it is the run's summary."""

    passed: bool  # The verdict is "pass".
    verdict: Ending
    reasons: list[str]  # Why it did not pass, in sentences.
    findings: list[Finding]
    cases: int  # Those that were judged.
    skipped: int
    undecided: int  # Values.
    summary: str = field(repr=False)

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        return self.summary


def compare(
    kernel: Any, reference: Any, /, *example: Any,
    budget: str | float = DEFAULT_BUDGET, cases: int | None = None, seed: int = 0, **limits: Any,
) -> Compared:  # fmt: skip
    """Fuzz `kernel` against `reference` on inputs like `example`. A dict at its end holds keywords. Nothing is saved.

    A count of `cases` takes the place of the default `budget`, and is the same cases every time. `limits` are the
    flags of `difffuzz compare`, such as `multiple_of="x.1=64"` or `packed=True`. With `on=`, give no kernel.
    With `inputs=`, a Hypothesis strategy for the arguments, the example may be left out.
    """
    if cases is not None and cases < 1:
        raise InputError("`cases` must be at least 1")
    longest = None if cases and budget == DEFAULT_BUDGET else seconds(str(budget))
    return _compared(kernel, reference, example, limits, seed, longest, cases)


def assert_equivalent(
    kernel: Any, reference: Any, /, *example: Any, cases: int = 300, seed: int = 0, **limits: Any
) -> None:
    """Compare as `compare` does, but on the same `cases` every time, and fail unless the verdict is a pass."""
    __tracebackhide__ = True
    if not (result := compare(kernel, reference, *example, cases=cases, seed=seed, **limits)).passed:
        trouble = "is not" if result.verdict == "fail" else "could not be shown to be"
        raise AssertionError(f"the kernel {trouble} equivalent to its reference\n\n{result}")


def _compared(
    kernel: Any, reference: Any, args: Any, limits: dict[str, Any], seed: int, budget: float | None, cases: int | None
) -> Compared:
    on, inputs, device = (limits.pop(name, None) for name in ("on", "inputs", "device"))
    if on and not callable(reference):
        reference, args = kernel, (() if reference is None else (reference, *args))
    if on and kernel is not None and kernel is not reference:
        raise InputError("with `on=`, give only the model and then its arguments")
    with tempfile.TemporaryDirectory() as folder:
        file = _write_pair(Path(folder), reference if on else kernel, reference, args, inputs)
        spec = Spec(file, limits=limits_from(limits), subject="pair").naming(
            on=on and str(on), device=device and str(device)
        )
        run = Run(Plan((spec,), (), seed, time.monotonic(), budget, cases), Corpus(Path(folder)))
        with contextlib.closing(fuzz(run.plan)) as events:
            for finding in run.follow(events):
                if finding and cases:
                    break
        if not run.hits:
            run.save_unstudied()
    if run.tally.faults:
        raise RuntimeError(f"difffuzz itself failed:\n{next(iter(run.tally.faults))}")
    totals, (label,) = run.tally.totals(), run.backends
    findings = [finding_of(each.entry, label) for each in run.findings]
    judged, skipped, undecided = (totals[label, each] for each in ("cases", "skipped", "undecided"))
    verdict = of_run(run)
    passed, summary = verdict.ending == "pass", brief_summary(run, verdict)
    return Compared(passed, verdict.ending, verdict.reasons, findings, judged, skipped, undecided, summary)


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, obj: Any) -> Any:
        """Send a Triton function as what it was made from, as it holds locks and machine code."""
        kind: Any = type(obj)
        if kind.__module__.startswith("triton.runtime") and kind.__name__ in ("JITFunction", "InterpretedFunction"):
            options = {name: value for name in JIT_OPTIONS if (value := getattr(obj, name, None))}
            return functools.partial(kind, **options), (obj.fn,)
        return super().reducer_override(obj)


def _write_pair(folder: Path, kernel: Any, reference: Any, example: Any, inputs: Any) -> str:
    """Write a pair's file, and return its path. It is named after the kernel, as reports then are."""
    if not (callable(kernel) and callable(reference)):
        raise InputError("give the kernel first, then the reference, and then their arguments")
    name = re.sub(r"\W", "", getattr(kernel, "__name__", type(kernel).__name__))
    file = folder / f"{name}.py"
    with contextlib.ExitStack() as stack:
        for module in filter(None, {inspect.getmodule(kernel), inspect.getmodule(reference)}):
            # A worker cannot import a test that pytest has loaded by its path.
            if vars(module).get("__file__") and not PathFinder.find_spec(module.__name__.partition(".")[0]):
                cloudpickle.register_pickle_by_value(module)
                stack.callback(cloudpickle.unregister_pickle_by_value, module)
        try:
            with file.with_suffix(".pickle").open("wb") as pickled:
                _Pickler(pickled).dump((kernel, reference, example, inputs))
        except Exception as error:
            raise InputError(
                f"the functions cannot be sent to another process: {error}. Define them in a module"
            ) from None
    # A worker's parent imports what a file starts with, and prepares for gradients if it speaks of them.
    tensors = [each for each in leaves(example) if framework_of(each) == "torch"]
    imports = "import torch" if tensors else ""
    if any(each.requires_grad for each in tensors):
        imports += "  # requires_grad"
    file.write_text(FILE.format(imports=imports, path=[str(Path(each).absolute()) for each in sys.path]), "utf-8")
    return str(file)
