"""Calls a pair's kernel and watches what it does, and measures its reference."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from difffuzz.backends.noise.model import Noise
from difffuzz.backends.noise.runs import Runs
from difffuzz.backends.rows import run_rows
from difffuzz.case.dtypes import FORMATS, Array, bits
from difffuzz.case.edit import with_params
from difffuzz.case.measured import Measured
from difffuzz.case.model import Case, Data, Outcome, SideEffect, View
from difffuzz.subjects.measured.values import magnitude
from difffuzz.subjects.measured.worker import unloaded
from difffuzz.subjects.pair.domain import array_numbers, far_axes, small_gap, varied
from difffuzz.subjects.pair.record import Step, pair_of
from difffuzz.subjects.pair.worker import autotuning, black_box, frameworks, trees
from difffuzz.subjects.pair.worker.definitions import Definitions
from difffuzz.subjects.pair.worker.sides import Sides
from difffuzz.subjects.pair.worker.spread import among, floor, ordinary
from difffuzz.subjects.pair.worker.state import state

PLAIN_RUNS = 8  # Of a reference whose results vary.

Program = Callable[[Sequence[Any]], "list[Any]"]  # From a case's arrays to its outputs.


class PairRunner:
    def __init__(self, defined: Definitions, whole: PairRunner | None = None) -> None:
        """`whole` is the runner of the pair that this one's is a part or a draw of."""
        self.defined, self._whole = defined, whole
        arrays = (frameworks.framework_of(each) for each in defined.given if hasattr(each, "shape"))
        self.framework: Any = whole.framework if whole else next(arrays)
        self.sides: Sides = Sides(defined, whole.sides if whole else None)
        self._device = defined.device
        self.tuners: list[Any] = []  # Triton's, that the kernel's last call launched.
        self._kept: tuple[object, Runs] | None = None
        self.was_bare = False  # Whether the kernel last returned one array, in no tuple.
        self.keys: tuple[tuple[str, ...], ...] = ()  # Of the dicts that the reference last returned for the example.

    def of_a_part(self, defined: Definitions) -> PairRunner:
        return PairRunner(defined, self._whole or self)

    def operators(self, case: Case) -> list[Step]:
        """List the operators that the kernel's traced graph has for a case."""
        self.run(with_params(case, operators=(), twice=False))
        return self.sides.steps

    def configurations(self, case: Case) -> list[str]:
        """Describe the configurations that the kernel's autotuners take for a case."""
        self.run(case)
        return [
            autotuning.chosen_by(each) for each in self.tuners if len(each.configs) > 1 and hasattr(each, "best_config")
        ]

    def run(self, case: Case) -> list[Outcome]:
        """Run the kernel on each row, after the case's earlier calls."""
        for earlier in case.earlier:
            self.run(earlier)
        returned: list[Outcome] = []
        failed = run_rows(
            case.rows,
            lambda row: returned.append(self._run_kernel(case.take([row]), row)),
            lambda: unloaded(self.loaded(case.take([0]), "kernel")[1][0]),
        )
        if case.call.params["strides"]:
            frameworks.helper("devices").release(pair_of(case).device)
        # Each row is judged apart, since the reference may refuse one and take the next.
        apart = [replace(each, rows=(row,)) for each in failed for row in each.rows]
        return sorted(returned + apart, key=lambda each: each.rows)

    def side(self, case: Case, role: str) -> Any:
        """Return the module that handles the arrays of the "kernel" or the "reference"."""
        return frameworks.named(pair_of(case).framework if role == "kernel" else self.framework)

    def loaded(self, case: Case, role: str) -> tuple[list[Any], list[Any]]:
        """Return each array's whole buffer, and each array. The last is the cotangent's pattern, if there is one.

        An array with huge strides stands for its own buffer.
        """
        side, device = self.side(case, role), pair_of(case).device if role == "kernel" else self._device
        far = dict(case.call.params["strides"])
        if role == "reference":  # Its shadow would fill all that memory.
            far = {number: small_gap(case.inputs[number].shape, axis) for number, axis in far_axes(case).items()}
        holders, arrays = [], []
        for view in (each for each in case.views if not each.scalar):
            holder, array = side.load(case.buffers[view.buffer].values[0], case.dtype_of(view), view, device)
            if view.buffer in far:
                array = frameworks.helper("devices").spread_out(array, far[view.buffer])
            holders.append(array.detach() if view.buffer in far else holder)
            arrays.append(array)
        return holders, arrays

    def number(self, case: Case, view: View) -> Any:
        return case.read(view).item()

    def called(self, case: Case, role: str) -> list[Any]:
        return self.program(case, role)(self.loaded(case, role)[1])

    def program(self, case: Case, role: str, cotangents: list[Any] | None = None) -> Program:
        """Make the "kernel" or the "reference" a function of the arrays. `cotangents` collects the ones it makes."""
        side, params, pair = self.side(case, role), case.call.params, pair_of(case)
        places, (call, trained) = array_numbers(case), self.sides.prepared(case, role)

        def results(arrays: Sequence[Any]) -> list[Any]:
            given = iter(arrays)
            returned, layers = call([self.number(case, view) if view.scalar else next(given) for view in case.inputs])
            self.was_bare = trees.is_leaf(returned) if role == "kernel" else self.was_bare
            if params["example"] and role == "reference":  # Other inputs may rightly give other keys.
                self.keys = trees.result_keys(returned)
            elif params["example"]:
                trees.with_keys(returned, pair.keys)
            own = trees.result_leaves(returned)
            return [*(own[: len(pair.results)] if pair.part and pair.results else own), *layers]

        def outputs(arrays: Sequence[Any]) -> list[Any]:
            written = [arrays[places.index(each)] for each in pair.written]
            if not case.gradient:
                return [*results(arrays), *written]
            wrt = [*(places.index(each) for each in varied(case)), *range(len(places), len(places) + len(trained))]
            with frameworks.modules().learning(trained) if trained else contextlib.nullcontext():
                found, gradients, used = side.gradients(
                    results, [*arrays[:-1], *trained], wrt, arrays[-1], params["cotangent"]
                )
            if cotangents is not None:
                cotangents.extend(used)
            own = len(varied(case))
            return [*found, *written, *gradients[:own], *(frameworks.modules().summed(x) for x in gradients[own:])]

        def tuned(arrays: Sequence[Any]) -> list[Any]:
            with autotuning.tuned_to(params["configuration"] or 1, params["tried_out"]) as self.tuners:
                return outputs(arrays)

        return tuned if role == "kernel" and autotuning.is_in_use() else outputs

    def _run_kernel(self, case: Case, row: int) -> Outcome:
        """Run the kernel on a case of one row, and watch for side effects."""
        framework, params, cotangents = pair_of(case).framework, case.call.params, []  # type: ignore[var-annotated]
        side, program = frameworks.named(framework), self.program(case, "kernel", cotangents)
        holders, arrays = self.loaded(case, "kernel")
        if framework == "torch":
            side.keep_compiling()
        if params["opcheck"]:
            frameworks.helper("operators").opcheck(self.operator_calls(case))
        with side.watching([] if params["strides"] else holders, params["empty"]) as overran:
            results = program(arrays)
        outputs = [*map(unloaded, results)]
        own = results[: len(pair_of(case).results)]
        effects = [*_changed(case, holders), *_aliased(case, own, holders)]
        if overran():
            effects.append(SideEffect(0, name="out-of-bounds"))
        if not all(side.is_cotangent(each, arrays[-1], params["cotangent"]) for each in cotangents):
            effects.append(SideEffect(0, len(case.inputs), name="changed-cotangent"))
        if params["twice"]:
            again = program(self.loaded(case, "kernel")[1])
            if any(map(_share, own, again)):
                effects.append(SideEffect(0, name="reuses-its-result"))
            if not all(map(_same, outputs, map(unloaded, again))):
                effects.append(SideEffect(0, name="unrepeatable"))
        rows = tuple(Data(dtype, values[None]) for dtype, values in outputs)
        return Outcome((row,), "returned", "", rows, None, tuple(each._replace(row=row) for each in effects))

    def operator_calls(self, case: Case) -> dict[Any, Any]:
        """Return the first call of each `torch.library` operator that the kernel makes."""
        with frameworks.helper("operators").noting_operators() as calls:
            self.called(case, "kernel")
        return dict(calls)

    def plain(self, case: Case) -> tuple[list[Any], list[Any]]:
        """Return the reference's outputs, and the buffers that it was given."""
        holders, arrays = self.loaded(case, "reference")
        program = self.program(case, "reference")
        return frameworks.named(self.framework).plain(program, arrays, _structure(case)), holders

    def truth(self, case: Case) -> list[Array]:
        """Run the reference anew in float64."""
        self._kept = None
        return [each.truth for each in self.measured(case, 0)]

    def measured(self, case: Case, samples: int) -> list[Measured]:
        results, holders = self.plain(case)
        plain = [*map(unloaded, results)]
        runs = self._runs(case, plain, samples)
        floors: list[Any] = [0.0] * len(plain)
        with contextlib.suppress(Exception):  # The reference may refuse those values.
            floors = [*map(floor, self._outputs(ordinary(case, self._sizes(case))), plain)] if runs.samples else floors
        if samples and not all(map(_same, plain, self._unloaded(case))):
            floors = [*map(np.hypot, floors, map(among, zip(*(self._outputs(case) for _ in range(PLAIN_RUNS)))))]
        measured = []
        for (dtype, values), result, spread, least in zip(plain, results, runs.spreads, floors):
            own_dtype, aliases = dtype if hasattr(result, "dtype") else "", any(_share(result, h) for h in holders)
            measured.append(Measured(own_dtype, values, *spread.summary(runs.samples, least), aliases))
        return measured

    def _runs(self, case: Case, plain: list[Data], samples: int) -> Runs:
        """Make noisy runs, up to so many. They are the main cost, so those of the last case are kept."""
        key = (
            case.views,
            varied(case),
            repr(case.call.params),
            [(dtype, values.tobytes()) for dtype, values in case.buffers],
        )
        kept, self._kept = self._kept, None
        try:
            runs = kept[1] if kept and kept[0] == key else Runs(functools.partial(self._stepwise, case))
            runs.up_to(samples)
        except Exception:  # Not all of its steps can be seen.
            runs = Runs(functools.partial(black_box.widened, self._outputs, case, plain)).up_to(samples)
        self._kept = key, runs
        return runs

    def _sizes(self, case: Case) -> list[float]:
        """Return the usual magnitude of each argument. A part or a draw has no example to tell that."""
        return [magnitude(case.read(view)) for view in case.inputs] if self._whole else self._sizes_in_the_example

    @functools.cached_property
    def _sizes_in_the_example(self) -> list[float]:
        return [magnitude(unloaded(each).values) for each in self.defined.given]

    def _stepwise(self, case: Case, sample: int) -> list[Array]:
        program, (_, arrays) = self.program(case, "reference"), self.loaded(case, "reference")
        for each in state(self.defined.reference).values():
            frameworks.named("torch").keep_widened(each)
        noise = Noise(sample, [case.dtype_of(view) for view in case.inputs], case.call.params["precision"])
        return list(frameworks.named(self.framework).widened(program, arrays, _structure(case), noise))

    def _outputs(self, case: Case) -> list[Array]:
        with frameworks.named(self.framework).doubles(any(dtype == "float64" for dtype, _ in case.buffers)):
            return [each.values for each in self._unloaded(case)]

    def _unloaded(self, case: Case) -> list[Data]:
        return [*map(unloaded, self.plain(case)[0])]


def _structure(case: Case) -> object:
    """Return all that a compiled reference depends on."""
    operands = (case.read(v).item() if v.scalar else (case.dtype_of(v), v.shape) for v in case.inputs)
    return tuple(operands), varied(case), tuple(case.seeds), repr(case.call.params)


def _share(one: Any, other: Any) -> bool:
    framework = frameworks.framework_of(one)
    return framework == frameworks.framework_of(other) and bool(frameworks.named(framework).share(one, other))


def _same(one: Data, other: Data) -> bool:
    return bool(np.array_equal(one.values, other.values, equal_nan=one.dtype in FORMATS))


def _changed(case: Case, holders: Sequence[Any]) -> Iterator[SideEffect]:
    for number, holder in zip(array_numbers(case), holders):
        if holder is not None:
            before, after = case.buffers[number].values, unloaded(holder).values[None]
            if number in dict(case.call.params["strides"]):
                elements, after = after, before.copy()
                case.inputs[number].over(after)[...] = elements
            if after.shape != before.shape:  # A buffer of the module's has been assigned anew, and is judged as such.
                continue
            changed = (bits(before) != bits(after)) & ((before == before) | (after == after))
            if number in pair_of(case).written or pair_of(case).names[number] in case.call.params["overwrite"]:
                case.inputs[number].over(changed)[...] = False
            for at in np.flatnonzero(changed)[:1].tolist():
                yield SideEffect(0, number, at, before[0, at].item(), after[0, at].item(), "changed-input")


def _aliased(case: Case, results: Sequence[Any], holders: Sequence[Any]) -> Iterator[SideEffect]:
    for number, holder in zip(array_numbers(case), holders):
        for output, result in enumerate(results):
            if _share(result, holder) and pair_of(case).names[number] not in case.call.params["overwrite"]:
                yield SideEffect(0, number, output, name="aliases-input")
