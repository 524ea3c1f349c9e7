"""Runs a torch model on a device, compiled, under autocast or exported. Scripts print some of these functions."""

from __future__ import annotations

import importlib
import tempfile
from collections.abc import Callable
from typing import Any, NamedTuple

import torch

from difffuzz.backends.loader import load_adapter
from difffuzz.backends.spec import parse
from difffuzz.errors import Mistake, described
from difffuzz.subjects.pair.worker.trees import leaves, rebuilt, result_leaves, skeleton


class Target(NamedTuple):
    """Where `--on` runs a model."""

    wrap: Callable[[Any], Any]  # From a model that is on the device to the same model on the target.
    device: str = "cpu"
    compiles: bool = False  # With torch.compile.
    takes_graphs: bool = False  # It may be given a part of a traced graph.


def target(on: str) -> Target:
    """Return the target that a user has named. Raise Mistake if it cannot be used here."""
    try:
        if on == "onnxruntime":
            for package in "onnxruntime", "onnxscript":
                importlib.import_module(package)
            return Target(in_onnxruntime, takes_graphs=True)
        adapter = load_adapter(spec := parse(on))
        if not (spec.built_in or adapter.compiler or adapter.device != "cpu"):
            raise TypeError('its adapter has no compiler or device; make one with difffuzz.extend("torch", ...)')
        if adapter.start:
            adapter.start()
    except Exception as error:
        advice = ". Install difffuzz with its `onnx` extra" if on == "onnxruntime" else ""
        raise Mistake(f"nothing can run on {on}: {described(error)}{advice}") from None
    if adapter.compiler:
        return Target(lambda model: torch.compile(model, backend=adapter.compiler), adapter.device, True, True)
    return Target(under_autocast if "autocast" in spec.options else lambda model: model, adapter.device)


def under_autocast(model: Any) -> Any:
    def run(*args: Any, **kwargs: Any) -> Any:
        device = next(each.device.type for each in leaves((args, kwargs)) if torch.is_tensor(each))
        with torch.autocast(device, torch.bfloat16):
            return model(*args, **kwargs)

    return run


def in_onnxruntime(model: Any) -> Any:
    """Export a model with every axis dynamic that can be, and again for a call that no earlier export takes."""
    sessions: dict[str, list[Any]] = {}

    def takes(session: Any, tensors: dict[str, Any]) -> bool:
        lengths = (pair for each in session.get_inputs() for pair in zip(each.shape, tensors[each.name].shape))
        return all(wanted == length for wanted, length in lengths if isinstance(wanted, int))

    def run(*args: Any, **kwargs: Any) -> Any:
        given = leaves((args, kwargs))
        tensors = {f"input_{i}": each for i, each in enumerate(given) if torch.is_tensor(each)}
        kinds = [(each.dtype, each.ndim) if torch.is_tensor(each) else each for each in given]
        made = sessions.setdefault(repr((kinds, skeleton((args, kwargs)))), [])
        if not (session := next((each for each in made if takes(each, tensors)), None)):
            made.append(session := exported(model, (args, kwargs), tensors))
        results = session.run(None, {each.name: tensors[each.name].numpy(force=True) for each in session.get_inputs()})
        return [torch.as_tensor(each) for each in results]

    return run


def exported(model: Any, arguments: Any, tensors: dict[str, Any]) -> Any:
    class Flat(torch.nn.Module):  # type: ignore[misc]
        def forward(self, *inputs: Any) -> Any:
            new = iter(inputs)
            args, kwargs = rebuilt(arguments, (next(new) if torch.is_tensor(x) else x for x in leaves(arguments)))
            return tuple(
                x if torch.is_tensor(x) else torch.tensor(x) for x in result_leaves(self.model(*args, **kwargs))
            )

    flat, inputs = Flat().eval(), tuple(each.detach().clone() for each in tensors.values())
    flat.model = model
    axes = tuple(dict.fromkeys(range(each.ndim), torch.export.Dim.AUTO) for each in inputs)
    program = torch.onnx.export(flat, inputs, input_names=list(tensors), dynamic_shapes=(axes,), verbose=False)
    runtime = importlib.import_module("onnxruntime")
    options = runtime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    with tempfile.TemporaryDirectory() as folder:
        program.save(f"{folder}/model.onnx")
        return runtime.InferenceSession(f"{folder}/model.onnx", options, ["CPUExecutionProvider"])
