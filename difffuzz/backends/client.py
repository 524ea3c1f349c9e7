"""A backend as the engine uses it: it runs cases in a worker, and says what the worker can do."""

import contextlib
import random
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from difffuzz.backends.adapter import Traits
from difffuzz.backends.listing import Listing
from difffuzz.backends.process import Lost, Unavailable, WorkerProcess
from difffuzz.backends.spec import Spec, parse
from difffuzz.case.model import Case, Data, Outcome
from difffuzz.case.operator import Catalogue
from difffuzz.case.rearrangements import Rearranged, Rearrangement, Rearrangements, RearrangeRequest
from difffuzz.subject import subject_named, subject_of

PATIENCE = 2.0  # Seconds of its own time that a worker may take over a case, before anything is compiled.
PATIENCE_FOR_A_ROW = 0.01  # Of the calls that come before it.
PATIENCE_TO_REPLAY = 3 * PATIENCE  # For a hang that has been confirmed before.
MOST_CRASHES = 4  # Among one case's rearrangements. Each costs a fresh worker.
HANG_SECONDS = 10  # A hang is reported only after as long as its script waits. A loop of 2**31 steps may end in half.


class Backend(WorkerProcess):
    """A library, run in one way, in a process of its own."""

    def __init__(self, spec: Spec, catalogue: Catalogue) -> None:
        super().__init__(spec)
        self.catalogue = catalogue
        self.reference = self  # Where a reference runs, if its subject runs it in a worker.
        self.start_baseline: Callable[[], Backend] | None = None  # If it is held against another build.
        self.on_hang: Callable[[], None] = lambda: None  # Called before the seconds that finding its cause takes.
        self._requests = 0

    def close(self) -> None:
        if self.reference is not self:
            self.reference.close()
        super().close()

    @cached_property
    def traits(self) -> Traits:
        traits: Traits = self.ask_or_fail("traits")
        self._on_a_device = traits.on_a_device
        self._preload = self._preload or traits.forks
        traits = subject_named(traits.subject).connected(self, traits)
        self._has_started = True
        return traits._replace(building=max(traits.building, self.building))

    @cached_property
    def name(self) -> str:
        """The name under which entries know it. It is the same on every machine, as no path is in it."""
        return ":".join((self.traits.name, *self.spec.portable_options))

    @cached_property
    def label(self) -> str:
        """The name that tells it from the other backends of a run."""
        return ":".join((self.traits.name, *self.spec.options)) + (f"@{self.spec.python}" if self.spec.python else "")

    @cached_property
    def base(self) -> Spec:
        """The backend that it extends, or else its own."""
        extends = self.traits.extends
        return replace(parse(extends), python=self.spec.python, subject=self.spec.subject) if extends else self.spec

    @property
    def baseline(self) -> "Backend | None":
        return self.start_baseline() if self.start_baseline else None

    @property
    def plainer(self) -> list[Spec]:
        """The same library with less added to it, the plainest first."""
        below = [*self.base.plainer(), self.base] if self.traits.extends else []
        return [*below, *self.spec.plainer()]

    @cached_property
    def upstream(self) -> list[Spec]:
        """The plainer backends whose bugs are somebody else's: the CPU under a device, and what lies under a plugin."""
        base = self.base
        if not base.built_in or not (base.device or self.traits.extends):
            return []
        is_all_upstream = not base.device or (self.traits.wraps and base.options[-1] == base.device)
        return [*base.plainer(), base] if self.traits.extends and is_all_upstream else base.plainer()[:1]

    def is_upstream(self, name: str) -> bool:
        """Say whether an entry of the backend with this name is somebody else's bug."""
        return any(name == each.name for each in self.upstream)

    def run(self, case: Case, patience: float | None = None) -> list[Outcome]:
        """Run a case, and return the outcomes of its rows. A crash or a hang is the outcome of every row.

        The worker cannot say which row it was on. A `patience` that is given is for the computation alone: the case is
        compiled first, on harmless values.
        """
        self._import_for([case])
        if patience is None:
            patience = self._usual_patience(case)
        elif self.traits.compile_seconds:
            harmless = tuple(Data(dtype, np.ones_like(values)) for dtype, values in case.buffers)
            compiling = max(patience, PATIENCE) * (1 + 50 * self.traits.compile_seconds)
            with contextlib.suppress(Lost):
                self.ask(("run", replace(case, buffers=harmless)), compiling)
            if self._connection is None or any(view.scalar for view in case.views):  # It may compile again.
                patience = compiling
        try:
            self.calls += case.rows
            outcomes: list[Outcome] = self._ask_twice(("run", case), patience)
        except Lost as lost:
            return [Outcome(tuple(range(case.rows)), *lost.args)]
        self._refresh_if_needed(outcomes, every=16)
        if self.traits.specializes and _leaves_forward_mode_on(case, outcomes):
            self.refresh()
        return outcomes

    def prepare_for(self, case: Case) -> None:
        """Start a fresh worker for a case that brings its own earlier calls. A compiled case starts afresh anyway."""
        if case.earlier and not self.traits.wraps:
            self.refresh()

    def run_rows(self, case: Case, rows: Sequence[int]) -> list[Outcome]:
        """Run some of a case's rows, which keep their numbers."""

        def renumbered(outcome: Outcome) -> Outcome:
            effects = tuple(each._replace(row=rows[each.row]) for each in outcome.side_effects)
            return replace(outcome, rows=tuple(rows[row] for row in outcome.rows), side_effects=effects)

        return [*map(renumbered, self.run(case.take(rows)))] if rows else []

    def run_rearranged(self, case: Case, request: RearrangeRequest) -> list[Outcome]:
        """Run a case, and have the worker rearrange it. The first outcome says what came of that."""
        self._import_for([case])
        try:
            self.calls += case.rows
            outcomes: list[Outcome] = self._ask_twice(("run_rearranged", case, request), self._usual_patience(case))
        except Lost as lost:
            if lost.args[0] == "hang":
                self.on_hang()
            outcomes = self.run_one_by_one(case, request)
            different = outcomes[0].rearranged.different if outcomes[0].rearranged else []
            seen = [*(each for *_, each in different), *(each for each in outcomes if each.status == "poisoned")]
            is_explained = any(each.status == "crash" or each.corrupts_the_process for each in seen)
            return outcomes if is_explained else _with_the_crash(lost, [case], [outcomes])[0]
        self.calls += outcomes[0].rearranged.calls if outcomes[0].rearranged else 0
        self._refresh_if_needed(outcomes, every=64)
        return outcomes

    def run_one_by_one(
        self, case: Case, request: RearrangeRequest, avoid: Callable[[Case], object] = lambda _: False
    ) -> list[Outcome]:
        """Like `run_rearranged`, with a message for each, so that a crash or a hang names the one that caused it.

        It stops at a hang or after a few crashes, so each seed takes them in another order.
        """
        plain, *others = outcomes = self.run(case)
        if plain.status != "returned":
            return outcomes
        ways, traits = Rearrangements(case, plain.outputs, request.seed), self.traits
        listed = ways.listed(traits.views, traits.negative_strides, traits.threads)[request.taken]
        different: list[tuple[Rearrangement, tuple[int, ...], Outcome]] = []
        for each in random.Random(request.seed).sample(listed, len(listed)):
            rows = (case.rows - 1,) if each.repeats_elements else plain.rows
            if set(rows) <= set(plain.rows) and not avoid(rearranged := ways.apply(each, rows)):
                different += [(each, rows, outcome) for outcome in self.run(rearranged)]
            statuses = [outcome.status for *_, outcome in different]
            if "hang" in statuses or statuses.count("crash") >= MOST_CRASHES:
                break
        return [replace(plain, rearranged=Rearranged(request, [0] * len(plain.rows), different)), *others]

    def _ask_twice(self, request: tuple[Any, ...], patience: float) -> Any:
        """Ask again in a fresh worker if our own code there fails, as a stray write may have damaged its objects.

        If it then fails in another way, this very call does the damage.
        """
        try:
            return self.ask(request, patience)
        except Unavailable as first:
            try:
                return self.ask(request, patience)
            except Unavailable as second:
                if str(second) == str(first) and "SystemError" not in str(second):
                    raise
                raise Lost("crash", f"its memory was damaged: {second}") from None

    def _usual_patience(self, case: Case) -> float:
        patience = PATIENCE + 100 * self.traits.compile_seconds * (1 + len(case.earlier))
        patience += PATIENCE_FOR_A_ROW * sum(each.rows for each in case.earlier)
        subject = subject_of(case)
        return patience + PATIENCE * min(case.rows, 4) * subject.costly + subject.further_patience(case)

    def run_together(self, cases: Sequence[Case]) -> list[list[Outcome]]:
        """Run cases with one build for all, if the backend can. A batch that fails is halved until a case is alone."""
        if len(cases) < 2 or not self.traits.builds_together:
            return [self.run(case) for case in cases]
        try:
            return self._ask_together(cases) or self._run_in_halves(cases)
        except Lost as lost:
            return _with_the_crash(lost, cases, self._run_in_halves(cases))

    def build_ahead(self, cases: Sequence[Case]) -> None:
        """Have the worker compile cases together, so that each then runs at once."""
        with contextlib.suppress(Lost):
            self._ask_together(cases)

    def _ask_together(self, cases: Sequence[Case]) -> list[list[Outcome]] | None:
        self._import_for(cases)
        outcomes: list[list[Outcome]] | None = self.ask(("run_together", cases), 200 * self.traits.compile_seconds)
        if outcomes is None or any(map(_leaves_forward_mode_on, cases, outcomes)) or self._is_bloated():
            self.refresh()
        return outcomes

    def _run_in_halves(self, cases: Sequence[Case]) -> list[list[Outcome]]:
        return self.run_together(cases[: len(cases) // 2]) + self.run_together(cases[len(cases) // 2 :])

    def ask_reference(self, request: tuple[Any, ...], patience: float) -> Any:
        """Like `ask`, for the worker that runs the reference."""
        answer = self.reference.ask(request, patience)
        if self.reference is not self:
            self.reference._refresh_if_needed([], every=16)
        return answer

    def _import_for(self, cases: Sequence[Case]) -> None:
        """Switch to workers that can do transforms or have compiled, once a case needs that. Either takes seconds."""
        traits = self.traits
        is_needed = traits.builds_together or (traits.imports_lazily and any(case.needs_transforms for case in cases))
        if is_needed and not self._transforms:
            self._transforms = True
            self.refresh()

    def _refresh_if_needed(self, outcomes: list[Outcome], every: int) -> None:
        """End a worker that cannot be trusted, or whose memory has grown too much. That is checked now and then."""
        self._requests += 1
        if any(each.corrupts_the_process for each in outcomes) or (self._requests % every == 0 and self._is_bloated()):
            self.refresh()

    def listing(self, case: Case, result_dtype: str) -> Listing:
        listing: Listing = self.ask_or_fail("listing", case, result_dtype)
        return listing


def _leaves_forward_mode_on(case: Case, outcomes: list[Outcome]) -> bool:
    """A compiled graph enters forward mode and leaves it in two steps, so an exception between them leaves it on."""
    return "jvp" in case.nest and any(each.status == "raised" for each in outcomes)


def _with_the_crash(lost: Lost, cases: Sequence[Case], apart: list[list[Outcome]]) -> list[list[Outcome]]:
    """Return the outcomes of cases that ran apart. If they crash only together, the last that ran gets that crash."""
    if lost.args[0] != "crash" or any(each[0].status == "crash" for each in apart):
        return apart
    last = max((i for i, each in enumerate(apart) if each[0].status != "skipped"), default=len(apart) - 1)
    return [*apart[:last], [Outcome(tuple(range(cases[last].rows)), *lost.args)], *apart[last + 1 :]]
