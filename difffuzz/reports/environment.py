"""The part of a bug report that says how an entry fares on this machine, and what is installed."""

import platform
import re
import subprocess
import sys
import tempfile
from collections.abc import Sequence

from difffuzz.backends.client import Backend
from difffuzz.backends.spec import Spec
from difffuzz.campaign.replay import replay
from difffuzz.config.selection import Focus
from difffuzz.findings.entry import Entry
from difffuzz.reports.finding import printable
from difffuzz.reports.markdown import fenced, text
from difffuzz.triage.answers import machine
from difffuzz.triage.lab import Lab

# The arguments of Python that print what each library's tracker asks for.
ASKED_FOR = {
    "torch": ("-m", "torch.utils.collect_env"),
    "jax": ("-c", "import jax; jax.print_environment_info()"),
    "numpy": ("-c", "import sys, numpy; print(numpy.__version__, sys.version); numpy.show_runtime()"),
}
RESULTS = {"reproduces": "It reproduces", "changed": "It fails in another way"}


def on_this_machine(entry: Entry, lab: Lab, specs: Sequence[Spec]) -> str:
    """Replay an entry, as it may have been found elsewhere, and write Markdown about that."""
    (replayed,) = replay(lab, [entry], (), specs, Focus())
    if replayed.result == "skipped":
        return f"It could not be replayed on this machine: {text(replayed.detail)}"
    backend = next(each for each in lab.running(x.spec for x in lab.started) if each.label == replayed.backend)
    where = f"{backend.name} {backend.traits.version}, on {', '.join(machine(backend).values())}"
    said = f"{RESULTS.get(replayed.result, 'It does not reproduce')} here, with {text(where)}."
    return f"{said}\n\n<details><summary>Environment</summary>\n\n{fenced(_environment(backend))}\n\n</details>"


def _environment(backend: Backend) -> str:
    if not (words := ASKED_FOR.get(backend.base.source)):
        return platform.platform()
    command = [backend.spec.python or sys.executable, *words]
    with tempfile.TemporaryDirectory() as empty:  # No file of the working folder may stand in for the library.
        done = subprocess.run(command, cwd=empty, capture_output=True, encoding="utf-8", errors="replace")
    return printable(re.sub(r"""(node'?[=:] ?)'.*?'""", r"\1''", done.stdout))  # The host's name is nobody's business.
