"""Runs only some of a model's operators on a target, and the others eagerly, to find those that fail together."""

from __future__ import annotations

import re
from collections.abc import Collection
from typing import Any

import torch
from torch.fx.passes.split_module import split_module

from difffuzz.subjects.pair.record import Step
from difffuzz.subjects.pair.worker.definitions import short_path
from difffuzz.subjects.pair.worker.targets import Target

BEFORE, CHOSEN, AFTER = range(3)


def partly(model: Any, on: Target, chosen: Collection[int], steps: list[Step]) -> Any:
    """Return a model whose `chosen` operators run on a target. They are numbered as they are added to `steps`."""

    def backend(graph: Any, _: Any) -> Any:
        nodes = [node for node in graph.graph.nodes if node.op.startswith("call")]
        own = [node for number, node in enumerate(nodes, len(steps)) if number in chosen]
        steps.extend(map(_step, nodes))
        if not own:
            return graph.forward
        stages = _stages(nodes, own)
        split = split_module(graph, graph, stages.__getitem__, keep_original_order=True)
        plain = getattr(split, f"submod_{CHOSEN}")
        setattr(split, f"submod_{CHOSEN}", _OnTarget(plain, on))
        return split.forward

    return torch.compile(model, backend=backend, dynamic=False)


def _stages(nodes: list[Any], chosen: list[Any]) -> dict[Any, int]:
    """Say which nodes run before the chosen ones, and which after."""
    stages, is_past = dict[Any, int](), False
    for node in nodes:
        follows = is_past or any(stages.get(each, BEFORE) > BEFORE for each in node.all_input_nodes)
        stages[node] = CHOSEN if node in chosen else AFTER if follows else BEFORE
        is_past |= node is chosen[-1]
    return stages


class _OnTarget(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, graph: Any, on: Target) -> None:
        super().__init__()
        (returned,) = next(node for node in graph.graph.nodes if node.op == "output").args
        self._run, self._is_one = on.wrap(graph.forward), isinstance(returned, torch.fx.Node)

    def forward(self, *args: Any) -> Any:
        result = self._run(*args)
        return result[0] if self._is_one and isinstance(result, list) else result  # An export flattens its results.


def _step(node: Any) -> Step:
    name = getattr(node.target, "__name__", str(node.target))
    frames = re.findall(r'File "(.+)", line (\d+).*\n\s*(.*)', node.meta.get("stack_trace") or "")
    own = [each for each in frames if "/torch/nn/" not in each[0]] or frames
    return Step(name, f"{short_path(own[-1][0])}, line {own[-1][1]}: {own[-1][2]}" if own else "in torch.nn")
