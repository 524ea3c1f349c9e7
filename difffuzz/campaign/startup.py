"""Starts a job's backends and their baselines."""

import contextlib
import filecmp
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from difffuzz.backends.adapter import Traits
from difffuzz.backends.client import Backend
from difffuzz.backends.spec import DEFAULT, parse
from difffuzz.campaign.events import Plan, Ready
from difffuzz.campaign.shares import in_its_role, role_of
from difffuzz.campaign.suspects import Suspects
from difffuzz.campaign.tally import Tally
from difffuzz.errors import InputError
from difffuzz.triage.investigate import Investigator
from difffuzz.triage.known import Known
from difffuzz.triage.lab import Lab

INSTALLED = ("site-packages", "dist-packages")


@contextlib.contextmanager
def started(plan: Plan) -> Iterator[tuple[Suspects, Ready]]:
    """Start a job's backends. Gives its `Suspects`, and the event that says which backends run."""
    with plan.project.lab() as lab:
        backends, absent, kinds = _open(lab, plan)
        ready = Ready({b.label: b.traits for b in backends}, {b.label: b.spec for b in backends}, absent)
        role = role_of(plan, kinds)
        plan = in_its_role(plan, role, kinds).after_building(each.traits for each in backends)
        searched = [each for each in backends if each.traits.on_a_device in role.on_a_device]
        for each in [each for each in backends if each.traits.on_a_device and each not in searched]:
            lab.stop(each)
            backends.remove(each)
        ready = replace(ready, baselines=_started_baselines(lab, searched), notices=_same_builds(searched))
        lab.known = Known(lab.catalogue, plan.known.values(), plan.shipped.values())
        tally = Tally(lost=set(_shared_checkouts(searched)))
        yield Suspects(plan, Investigator(lab, backends, plan.deadline), searched, tally), ready


def _open(lab: Lab, plan: Plan) -> tuple[list[Backend], dict[str, str], set[bool]]:
    """Start what a job may need. Also return the kinds of backend that the whole run has: on a device or not."""
    expected = [each in plan.on_devices for each in plan.backends or map(parse, DEFAULT)]
    without = () if True in role_of(plan, expected).on_a_device else plan.on_devices
    backends, absent = lab.open(plan.backends, without)
    if (unused := lab.hold_against(plan.baselines, backends)) and not without:
        names = ", ".join(each.label for each in backends)
        how = "each takes one baseline, which is named as it is, with @ and another Python"
        raise InputError(f"the baseline {unused[0]} pairs with none of {names}: {how}")
    return backends, absent, {*(each.traits.on_a_device for each in backends), *(True for _ in without)}


def _started_baselines(lab: Lab, backends: Sequence[Backend]) -> dict[str, Traits]:
    """Start the baselines of these backends, or raise. Each is keyed by the label of its backend."""
    baselines = {each.label: baseline for each in backends if (baseline := each.baseline)}
    if pairs := [label for label, each in baselines.items() if lab.open([each.spec]) and each.traits.subject == "pair"]:
        raise InputError(f"{pairs[0]} is a pair, which is held against its own reference and takes no baseline")
    return {label: each.traits for label, each in baselines.items()}


def _same_builds(backends: Sequence[Backend]) -> tuple[str, ...]:
    def build(backend: Backend) -> object:
        return backend.spec.source, backend.traits.libraries

    same = [each.label for each in backends if each.baseline and build(each.baseline) == build(each)]
    return tuple(f"The baseline of {label} loads the very same library files." for label in same)


def _shared_checkouts(backends: Sequence[Backend]) -> Iterator[str]:
    """Yield a doubt where two builds of an adapter share uninstalled code, and differ in no other library."""
    for backend in backends:
        if not (baseline := backend.baseline) or baseline.spec.source != backend.spec.source:
            continue
        ours, theirs = ({*each.traits.libraries, *each.traits.named_libraries} for each in (backend, baseline))
        shared = [each for each in map(Path, sorted(ours & theirs)) if each.parent.name not in INSTALLED]
        if shared and not _differ_in_a_library(backend.traits, baseline.traits):
            advice = f"Install an older {shared[0].stem} in the baseline's Python"
            yield f"{backend.label} and its baseline both load {shared[0]}, so no change in it can show. {advice}."


def _differ_in_a_library(one: Traits, other: Traits) -> bool:
    """Say whether a library that both have imported has other files. Each Python has a numpy, for our sake."""
    ours, theirs = ({path.name: path for path in map(Path, each.libraries)} for each in (one, other))
    return not all(_have_the_same_files(ours[name], theirs[name]) for name in ours.keys() & theirs.keys() - {"numpy"})


def _have_the_same_files(one: Path, other: Path) -> bool:
    def files_of(library: Path) -> set[Path]:
        paths = (each for each in (library, *library.rglob("*")) if each.is_file() and each.suffix != ".pyc")
        return {each.relative_to(library) for each in paths}

    names = files_of(one)
    return names == files_of(other) and all(filecmp.cmp(one / each, other / each, shallow=False) for each in names)
