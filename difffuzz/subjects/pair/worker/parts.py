"""Makes smaller pairs from a pair: of two submodules with one name, or with arguments that a strategy has drawn."""

from __future__ import annotations

import ast
import contextlib
import inspect
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from difffuzz.case.model import Case
from difffuzz.errors import Mistake
from difffuzz.subjects.pair.domain import Domain, without_gradient
from difffuzz.subjects.pair.record import Layer, Pair, pair_of
from difffuzz.subjects.pair.worker import frameworks, trees
from difffuzz.subjects.pair.worker.definitions import Definitions, short_path
from difffuzz.subjects.pair.worker.example import as_it_is, with_results
from difffuzz.subjects.pair.worker.reading import written_skeleton
from difffuzz.subjects.pair.worker.runner import PairRunner
from difffuzz.subjects.pair.worker.state import is_module, state


class Runners:
    """A runner for the whole pair, and for each of its smaller pairs that a case has named."""

    def __init__(self, whole: PairRunner, read: Callable[..., Definitions]) -> None:
        """`read` makes the pair anew: at `full_size`, or with a saved case's `init`."""
        self.whole, self._made, self._read = whole, {("", ""): whole}, read
        self._full_size: PairRunner | None = None
        self._with_other_sizes: dict[str, Runners] = {}

    def with_whole(self, whole: PairRunner) -> Runners:
        return Runners(whole, self._read)

    def of(self, pair: Pair) -> PairRunner:
        if pair.full_size:
            self._full_size = self._full_size or frameworks.helper("full_size").FullSizeRunner(
                self._read(full_size=True)
            )
            return self._full_size
        if pair.init != self.whole.defined.init and pair.init.startswith("["):
            if pair.init not in self._with_other_sizes:
                self._with_other_sizes[pair.init] = self.with_whole(PairRunner(self._read(init=pair.init)))
            return self._with_other_sizes[pair.init].of(pair)
        if (key := (pair.part, pair.skeleton)) not in self._made:
            args, kwargs = ast.literal_eval(pair.skeleton) if pair.skeleton else self._in_the_example(pair.part)
            self._made[key] = self.whole.of_a_part(_of_part(self.whole.defined, pair.part, args, kwargs))
        return self._made[key]

    def with_example(self, case: Case) -> PairRunner:
        """Return a runner that has a case's operands as its example."""
        runner, pair = self.of(pair_of(case)), pair_of(case)
        arrays = iter(runner.loaded(case, "reference")[1])
        operands = (case.read(view).item() if view.scalar else next(arrays) for view in case.inputs)
        args, kwargs = trees.rebuilt((runner.defined.args, runner.defined.kwargs), operands)
        held = dict(zip(pair.held_names, pair.held))
        return runner.of_a_part(runner.defined._replace(args=args, kwargs=kwargs, held=held))

    def _in_the_example(self, part: str) -> Any:
        """Return what a submodule gets for the example. That is where arguments come from that are no plain data."""
        whole, modules = self.whole.defined, frameworks.modules()
        return modules.inputs_of(whole.reference, part, *modules.snapshot((whole.args, whole.kwargs)))

    def lacks(self, case: Case) -> str:
        """Say what a saved case names and the pair no longer has, or return ""."""
        pair, params = pair_of(case), case.call.params
        try:
            defined = self.of(pair).defined
        except (Mistake, MemoryError, StopIteration):
            return "its modules can no longer be built with the sizes that they had"
        except (AttributeError, IndexError):
            return f"the two sides no longer both have a submodule `{pair.part}`"
        names = [*zip(pair.held_names, pair.held), *params["perturbed"], *params["trained"]]
        for place, role in enumerate(("reference", "kernel")):
            own = state(getattr(defined, role))
            if missing := [each[place] for each in names if each[place] and each[place] not in own]:
                return f"the {role} no longer has `{missing[0]}`"
        return "" if len(defined.given) == len(pair.names) - len(pair.held) else "the example now has other arguments"

    def drawn(self, example: Any) -> Domain:
        """Return the domain that holds only an example from the pair's strategy."""
        whole = self.whole.defined
        args, kwargs = trees.arguments(example, whole.reference)
        if whole.moved:
            args, kwargs = frameworks.helper("devices").moved((args, kwargs), whole.device)
        skeleton = written_skeleton(args, kwargs)
        if not skeleton and trees.skeleton((args, kwargs)) != trees.skeleton((whole.args, whole.kwargs)):
            raise whole.mistake(None, "`inputs` may vary only arrays, numbers, texts and None, in lists and dicts")
        runner = self.whole.of_a_part(whole._replace(args=args, kwargs=kwargs, skeleton=skeleton))
        with contextlib.suppress(Mistake):  # The case will count as one that the reference refuses.
            return with_results(runner, as_it_is(runner))
        return as_it_is(runner)

    def children(self, case: Case) -> list[Domain]:
        """Return a pair for each submodule that this case's module calls, with what it gets as its example."""
        runner, pair = self.of(pair_of(case)), pair_of(case)
        reference, kernel = runner.defined.reference, runner.defined.kernel
        if not (is_module(reference) and is_module(kernel)):
            return []
        ours = [each for each in _calls(runner, case, "reference") if not each.caller]
        theirs = ours if pair.on else _calls(runner, case, "kernel")
        counterparts = {each.name: each for each in reversed(theirs)}
        found: list[Domain] = []
        for call in ours:
            if _is_lined_up(reference, kernel, call.name) and _takes_the_same(call, counterparts.get(call.name)):
                part = ".".join(filter(None, (pair.part, call.name)))
                with contextlib.suppress(Mistake, TypeError, StopIteration):  # It is no pair by itself.
                    found += self._child(part, call.copied[0], call.copied[1], counterparts[call.name])
        return found

    def _child(self, part: str, args: list[Any], kwargs: dict[str, Any], theirs: Any) -> Iterator[Domain]:
        """Yield a submodule's pair, if it can be made again from a saved case. `theirs` is the kernel's call."""
        defined = _of_part(self.whole.defined, part, args, kwargs)
        if defined.skeleton or trees.names((args, kwargs), "") == trees.names(self._in_the_example(part), ""):
            runner = self.whole.of_a_part(defined)
            domain = with_results(runner, as_it_is(runner))
            # One side may give more than the other, such as its attention weights, which its caller then drops.
            results, bare = (
                domain.pair.results[: len(theirs.results) or None],
                theirs.bare and defined.names["on"] != "onnxruntime",
            )
            pair = replace(domain.pair, results=results, keys=(), bare=bare)
            if any(not arg.scalar for arg in domain.args):
                yield replace(domain, pair=pair, scaled=None)

    def layers(self, case: Case) -> list[Layer]:
        """List the reference's submodules that give floats, in the order in which they end."""
        runner = self.of(pair_of(case))
        reference, kernel = runner.defined.reference, runner.defined.kernel
        if not is_module(reference):
            return []
        ours = _first_calls(_calls(runner, case, "reference"))
        theirs = _first_calls(_calls(runner, case, "kernel")) if is_module(kernel) and not pair_of(case).on else {}
        lined_up = {name for name in ours if name in theirs and _is_lined_up(reference, kernel, name)}
        return [
            Layer(
                name,
                shared=name in lined_up and theirs[name][1].shape == floats.shape,
                lined_up=name in lined_up,
                users=tuple(other for other, (call, _) in ours.items() if any(x is floats for x in call.given)),
            )
            for name, (_, floats) in ours.items()
        ]

    def source(self, part: str) -> str:
        """Say what a submodule is, and where its code is: the kernel's, if that has it."""
        defined = self.whole.defined
        has_it = is_module(defined.kernel) and part in dict(defined.kernel.named_modules())
        module = (defined.kernel if has_it else defined.reference).get_submodule(part)
        code = getattr(inspect.unwrap(module.forward), "__code__", None)
        return type(module).__name__ + (
            f" ({short_path(code.co_filename)}, line {code.co_firstlineno})" if code else ""
        )


def _of_part(whole: Definitions, part: str, args: list[Any], kwargs: dict[str, Any]) -> Definitions:
    defined = whole._replace(args=args, kwargs=kwargs, skeleton=written_skeleton(args, kwargs))
    if not part:
        return defined
    reference = whole.reference.get_submodule(part)
    kernel = whole.kernel if isinstance(whole.kernel, type) else whole.kernel.get_submodule(part)  # A fork builds none.
    shared, held = (dict(_inside(each.items(), part)) for each in (whole.shared, whole.held))
    return defined._replace(reference=reference, kernel=kernel, part=part, shared=shared, held=held, inputs=None)


def _inside(names: Any, part: str) -> Iterator[tuple[str, str]]:
    for ours, theirs in names:
        if ours.startswith(f"{part}.") and theirs.startswith(f"{part}."):
            yield ours[len(part) + 1 :], theirs[len(part) + 1 :]


def _calls(runner: PairRunner, case: Case, role: str) -> list[Any]:
    """Run one side, and return the calls of its submodules. The kernel may raise."""
    case = without_gradient(case)
    with frameworks.modules().calls_in(getattr(runner.defined, role)) as calls, contextlib.suppress(Exception):
        runner.called(case, role)
    return list(calls)


def _first_calls(calls: Sequence[Any]) -> dict[str, tuple[Any, Any]]:
    """Return each submodule's first call with the first floats that it gave, if it gave any."""
    first: dict[str, tuple[Any, Any]] = {}
    for call in calls:
        first.setdefault(call.name, (call, frameworks.modules().first_floats(call.results)))
    return {name: each for name, each in first.items() if each[1] is not None}


def _is_lined_up(reference: Any, kernel: Any, name: str) -> bool:
    """Say whether both sides have the same children, at each level on the way to a submodule."""
    for step in name.split("."):
        if reference._modules.keys() != kernel._modules.keys():
            return False
        reference, kernel = reference._modules[step], kernel._modules[step]
    return True


def _takes_the_same(ours: Any, theirs: Any) -> bool:
    """Say whether the kernel calls a submodule too, and gives it an array of the same shape first."""
    shapes = [next((x.shape for x in call.given if hasattr(x, "shape")), None) for call in (ours, theirs) if call]
    return len(shapes) == 2 and shapes[0] == shapes[1]
