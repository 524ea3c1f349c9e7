"""Reads the tables of modules and of optimisers from the installed torch, and makes samples of plain data."""

from __future__ import annotations

import contextlib
import functools
import importlib
import inspect
import itertools
import random
from collections.abc import Iterator, Sequence
from typing import Any

import torch

from difffuzz.backends.rows import works
from difffuzz.subjects.opinfo.modules import (
    BATCHED,
    FORWARD,
    GRAD_MODES,
    IMPLEMENTATIONS,
    STATE,
    TRAINING,
    WEIGHTS,
    is_an_optimiser,
)
from difffuzz.subjects.opinfo.record import OpInfoEntry, Sample
from difffuzz.subjects.opinfo.worker import calls
from difffuzz.subjects.opinfo.worker.entries import Unusable, as_a_sample, seed_all

DTYPES = ("float32", "float64", "bfloat16", "float16")
PERIOD = 31  # Of the weights.
HINTS = ("is_causal", "inplace")  # Options that promise something of an operand, and so cannot be flipped alone.
SHAPES = ((3,), (4, 5), (2, 3, 17), (2, 3, 2, 5), (67, 9))  # Of an optimiser's parameters.


@functools.cache
def _table() -> dict[str, Any]:
    entries = {each.name: each for each in importlib.import_module("torch.testing._internal.common_modules").module_db}
    with contextlib.suppress(ImportError):  # From 2.2 on.
        optimisers = importlib.import_module("torch.testing._internal.common_optimizers").optim_db
        entries |= {f"optim.{each.name}": each for each in optimisers}
    return entries


def listing(held: Sequence[str], compiles: bool) -> list[OpInfoEntry]:
    """Describe the entries, with those of their dtypes that the device can hold."""
    dtypes, found = tuple(each for each in DTYPES if each in held), []
    for name, entry in _table().items():
        if is_an_optimiser(name):
            nests: tuple[tuple[str, ...], ...] = ()
            forms = tuple(each for each in IMPLEMENTATIONS if each in entry.supported_impls)
            why = "it has only one implementation" if not forms else "its steps are not one graph" if compiles else ""
        else:
            nests = (("vjp",), ("jvp",), *[("vjp", "vjp")] * entry.supports_gradgrad)
            forms = (*GRAD_MODES, BATCHED)
            why = "it becomes another module when it is first called" if entry.is_lazy else ""
            why = "it is random" if "Fractional" in name else why
        found.append(OpInfoEntry(name, "", dtypes, dtypes, nests, forms, False, True, True, why))
    return found


def function_of(name: str, variant: str) -> str:
    if name not in _table():
        raise Unusable(f"the tables of torch {torch.__version__} have no such module")
    return f"torch.{name}"


def samples(name: str, variant: str, dtype: str, seed: int, count: int) -> tuple[list[Sample], int]:
    """Return up to `count` of an entry's samples, some with other options and masks, and how many it has."""
    seed_all(seed)
    entry, own, chance = _table()[name], getattr(torch, dtype), random.Random(seed)
    drawn = list(_of_an_optimiser(entry, own) if is_an_optimiser(name) else _of_a_module(entry, own))
    found, why = list[Sample](), "it has no samples on the CPU"
    for make in itertools.islice(itertools.cycle(chance.sample(drawn, len(drawn))), min(count, len(drawn) + 8)):
        try:
            found.append(make(chance))
        except Unusable as reason:
            why = str(reason)
    if not found:
        raise Unusable(why)
    return found, len(drawn)


def _of_an_optimiser(entry: Any, dtype: Any) -> Iterator[Any]:
    def make(options: dict[str, Any], chance: random.Random) -> Sample:
        shapes = chance.sample(SHAPES, chance.choice((1, 1, 2)))
        args = [torch.randn(shape).to(dtype) for shape in shapes for _ in ("parameter", "gradient")]
        options = _with_flipped_options(entry.optim_cls.__init__, options, chance)
        options = {name: x.item() if torch.is_tensor(x) else x for name, x in options.items()}
        options |= chance.choice(({}, {STATE: "transposed"}, {STATE: "stepped"}))
        return _sample(args, {name: x for name, x in options.items() if name not in ("capturable", "differentiable")})

    return (functools.partial(make, each.kwargs) for each in entry.optim_inputs_func(device="cpu", dtype=dtype))


def _of_a_module(entry: Any, dtype: Any) -> Iterator[Any]:
    for training in (False, False, True) if entry.train_and_eval_differ else (False, True):
        for each in entry.module_inputs_func(entry, device="cpu", dtype=dtype, requires_grad=False, training=training):
            if each.forward_input:
                yield functools.partial(_module_sample, entry.module_cls, each, dtype, training)


def _module_sample(kind: Any, given: Any, dtype: Any, training: bool, chance: random.Random) -> Sample:
    """Vary one of the table's samples, as far as its module takes that."""
    constructor = _constructor_of(kind)
    options = _bound(constructor, given.constructor_input)
    options |= {name: x.to(dtype) for name, x in options.items() if torch.is_tensor(x) and x.is_floating_point()}
    args, keywords = given.forward_input.args, dict(given.forward_input.kwargs)

    def takes(options: dict[str, Any], keywords: dict[str, Any]) -> bool:
        return works(lambda: kind(**options).to(dtype).train(training)(*args, **keywords))

    if takes(flipped := _with_flipped_options(constructor, options, chance), keywords):
        options = flipped
    unmasked = {name: x for name, x in keywords.items() if not name.endswith("mask")}
    is_one_sample = _can_be_batched(kind(**options).to(dtype), given, unmasked)
    if is_one_sample and chance.random() < 0.5:  # Users pass batches, and some paths take nothing else.
        args, keywords, is_one_sample = calls.in_a_batch(kind(**options), args), unmasked, False
    if len(args) > 2 and len({getattr(x, "shape", id(x)) for x in args}) == 1 and chance.random() < 0.5:
        args = args[:1] * len(args)  # As self-attention is called.
    for other in _other_keywords(kind.forward, args, dtype, chance):
        keywords |= other if takes(options, keywords | other) else {}
    has_a_mask = any(map(torch.is_tensor, keywords.values()))
    forms = (*GRAD_MODES, BATCHED) if is_one_sample and not (training or has_a_mask) else GRAD_MODES
    module = kind(**options)
    options |= {WEIGHTS: (torch.rand(PERIOD) - 0.5).to(dtype)} if module.state_dict().keys() - options.keys() else {}
    options |= {TRAINING: True} if training else {}
    return _sample(args, options | {FORWARD + name: x for name, x in keywords.items()})._replace(forms=forms)


def _constructor_of(kind: Any) -> Any:
    """Return the nearest constructor that names its parameters."""
    named = (each.__init__ for each in kind.__mro__ if "args" not in inspect.signature(each.__init__).parameters)
    return next(named, kind.__init__)


def _bound(constructor: Any, given: Any) -> dict[str, Any]:
    """Name all of a constructor's arguments. Dropout is switched off, as a random result has no baseline."""
    parameters = [each for each in inspect.signature(constructor).parameters if each != "self"]
    parameters = parameters[parameters[:1] == ["mode"] :]  # A recurrent layer passes that to its base class itself.
    options = dict(zip(parameters, given.args)) | given.kwargs | ({"dropout": 0.0} if "dropout" in parameters else {})
    spelt = {name: getattr(x, "__name__", x) if inspect.isroutine(x) else x for name, x in options.items()}
    return {name: x for name, x in spelt.items() if name not in ("device", "dtype")}


def _with_flipped_options(function: Any, options: dict[str, Any], chance: random.Random) -> dict[str, Any]:
    defaults = {name: each.default for name, each in inspect.signature(function).parameters.items()} | options
    flags = [name for name, x in defaults.items() if type(x) is bool and not name.endswith(HINTS)]
    return options | {name: not defaults[name] for name in flags if chance.random() < 0.3}


def _other_keywords(forward: Any, args: Sequence[Any], dtype: Any, chance: random.Random) -> Iterator[dict[str, Any]]:
    """Yield changes to try on a call: flipped options, and masks in shapes that its operands' lengths suggest."""
    yield _with_flipped_options(forward, {}, chance)
    lengths = sorted({n for x in args if torch.is_tensor(x) for n in x.shape[:-1]})
    shapes = [*itertools.product(lengths), *itertools.product(lengths, lengths)]
    for name in list(inspect.signature(forward).parameters)[1 + len(args) :]:
        if name.endswith("mask") and chance.random() < 0.4:
            kind = chance.choice(("bool", "bool", "infinite", "additive"))
            yield from ({name: _mask(shape, kind, dtype)} for shape in chance.sample(shapes, len(shapes)))


def _mask(shape: Sequence[int], kind: str, dtype: Any) -> Any:
    """Draw a mask that leaves each row its first element. Attention to nothing at all has no one right answer."""
    hidden = (torch.rand(shape) < 0.4) & (torch.arange(shape[-1]) > 0)
    if kind == "additive":
        return torch.randn(shape).to(dtype)
    return hidden if kind == "bool" else torch.zeros(shape, dtype=dtype).masked_fill(hidden, -torch.inf)


def _can_be_batched(module: Any, given: Any, keywords: dict[str, Any]) -> bool:
    """Say whether the table calls a sample one without a batch, and a batch of such gives a result for each."""
    args, leaves = given.forward_input.args, torch.utils._pytree.tree_leaves(keywords)
    if "no_batch_dim" not in given.desc or hasattr(module, "dim") or any(map(torch.is_tensor, leaves)):
        return False
    with contextlib.suppress(Exception):
        alone = [each.shape for each in calls.tensors(module.eval()(*args, **keywords))]
        members = calls.from_a_batch(calls.tensors(module(*calls.in_a_batch(module, args), **keywords)))
        return [each.shape for each in members] == alone and not any(calls.BATCH in each for each in alone)
    return False


def _sample(args: Sequence[Any], keywords: dict[str, Any]) -> Sample:
    """Floats may hold any values and have derivatives, unless they are masks or a constructor's."""
    free = [x for x in torch.utils._pytree.tree_leaves((args, keywords.get(WEIGHTS))) if torch.is_tensor(x)]
    floats = [x for x in free if x.is_floating_point()]
    sample, arrays = as_a_sample(args, keywords, floats[0].dtype if floats else None)
    data = tuple(number for number, x in enumerate(arrays) if any(x is each for each in floats))
    return sample._replace(data=data, differentiable=data)
