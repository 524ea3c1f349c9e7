"""Says in a new entry where its model goes wrong."""

from dataclasses import replace

from difffuzz.backends.process import START_PATIENCE
from difffuzz.errors import counted
from difffuzz.findings.entry import Entry
from difffuzz.oracle.discrepancy import WRONG_VALUE
from difffuzz.subjects.pair.fusion import failing_together
from difffuzz.subjects.pair.layers import first_without_a_counterpart
from difffuzz.subjects.pair.record import pair_of
from difffuzz.triage.trial import Trial

MOST_LISTED = 8  # Operators.


def placed(entry: Entry, trial: Trial) -> Entry:
    """Add the submodule with its source, and the operators that fail together."""
    pair, why, extent = pair_of(trial.case), list(entry.why), list(entry.extent)
    if pair.full_size:
        return entry
    if where := pair.part or _in_a_port(trial):
        source = trial.backend.ask(("source", where), START_PATIENCE)
        if pair.part:
            extent.append(f"The submodule `{where}` is wrong by itself: {source}.")
        else:
            why.insert(0, f"from `{where}` on")
            extent.append(f"`{where}` is the first submodule whose result the kernel does not compute: {source}.")
    if steps := failing_together(trial):
        names = " and ".join(f"`{each.name}`" for each in steps) if len(steps) < 4 else counted(len(steps), "operator")
        why.insert(0, f"in {names}{' together' if steps[1:] else ''}")
        extent.append(f"It fails with only these on {pair.on}, and the rest eager:")
        extent += [f"  {each.name}  {each.source}" for each in steps[:MOST_LISTED]]
        if len(steps) > MOST_LISTED:
            extent.append(f"  and {len(steps) - MOST_LISTED} more")
    if entry.cause == "state":
        extent.append("If both should hold the same, copy them with `kernel.load_state_dict(reference.state_dict())`.")
    return replace(entry, where=where, why=tuple(why), extent=tuple(extent))


def _in_a_port(trial: Trial) -> str:
    """Ask the values, where the kernel has no submodules to ask. Those of a shrunk case may match by chance."""
    pair, failure = pair_of(trial.case), trial.failure
    if pair.on or failure.kind not in WRONG_VALUE or failure.output >= len(pair.results) or trial.case.earlier:
        return ""
    return first_without_a_counterpart(trial.backend, trial.unshrunk or trial.case)
