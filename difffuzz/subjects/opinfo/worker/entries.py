"""Reads OpInfo from the installed torch, and turns its samples into plain data."""

from __future__ import annotations

import contextlib
import functools
import inspect
import random
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch.testing._internal import common_methods_invocations as private

from difffuzz.backends.rows import works
from difffuzz.case.dtypes import ALL, FORMATS
from difffuzz.case.model import Case, packed_strides
from difffuzz.subjects.measured.worker import unloaded
from difffuzz.subjects.opinfo.record import OpInfoEntry, Sample, parsed
from difffuzz.subjects.opinfo.worker import unspecified

ENTRIES = {(op.name, op.variant_test_name): op for op in private.op_db}
ELEMENTWISE = (private.UnaryUfuncInfo, private.BinaryUfuncInfo)
MOST_ELEMENTS = 2**15  # In a sample.
NO_CALL = "it is not one call of torch"


class Unusable(Exception):
    """An operator or a sample cannot be made a case. The message says why."""


def held_by(device: str) -> list[str]:
    """Return the dtypes that a device can hold."""
    return [name for name in ALL if works(functools.partial(_make, name, device))]


def listing(device: str) -> list[OpInfoEntry]:
    held = held_by(device)
    return [_described(op, torch.device(device).type, held) for op in ENTRIES.values()]


def _make(dtype: str, device: str) -> Any:
    return torch.ones(1).to(getattr(torch, dtype)).to(device)


def _may_differ_from_the_cpu(op: Any, device: str) -> bool:
    """Say whether torch's own tests do not hold this device to the CPU's results, as for the pivots of LU."""
    marks = (each for each in op.decorators if getattr(each, "test_name", "") == "test_compare_cpu")
    return any(each.device_type in (None, device) and each.active_if and not each.dtypes for each in marks)


def _described(op: Any, device: str, held: Sequence[str] = ALL) -> OpInfoEntry:
    dtypes, backward = (
        tuple(name for name in held if getattr(torch, name, None) in some)
        for some in (op.supported_dtypes(device), op.supported_backward_dtypes(device))
    )
    nests = {
        ("vjp",): op.supports_autograd,
        ("jvp",): op.supports_forward_ad,
        ("vjp", "vjp"): op.supports_autograd and op.supports_gradgrad,
        ("vjp", "jvp"): op.supports_fwgrad_bwgrad,
        ("jvp", "jvp"): op.supports_forward_ad,
        ("jvp", "vjp"): op.supports_forward_ad and op.supports_autograd,
    }
    method = getattr(torch.Tensor, f"{op.name}_", None)
    forms = {
        "out": op.supports_out,
        "method": method is not None and op.inplace_variant is method,
        "keyword": inspect.isfunction(op.op) and "inplace" in inspect.signature(op.op).parameters,
    }
    reasons = [why for why, names in unspecified.LEFT_OUT.items() if unspecified.is_among(op.name, names)]
    reasons += [] if dtypes else [f"it takes none of difffuzz's dtypes on {device}"]
    if device != "cpu" and _may_differ_from_the_cpu(op, device):
        reasons.append("OpInfo does not expect a device to agree with the CPU")
    return OpInfoEntry(
        op.name,
        op.variant_test_name,
        dtypes,
        tuple(each for each in backward if each in FORMATS),
        tuple(filter(nests.get, nests)),
        tuple(filter(forms.get, forms)),
        isinstance(op, ELEMENTWISE),
        not unspecified.is_among(op.name, unspecified.OF_THE_STORAGE),
        unspecified.is_among(op.name, f"{unspecified.FINITE} {unspecified.CASTS}"),
        next(iter(reasons), ""),
    )


def is_elementwise(case: Case) -> bool:
    return isinstance(ENTRIES.get((case.op, case.call.params["variant"])), ELEMENTWISE)


def is_in_its_domain(case: Case) -> bool:
    """Say whether a unary function is defined for its operand. Some give numbers even where they are not."""
    low, high = getattr(ENTRIES.get((case.op, case.call.params["variant"])), "domain", (None, None))
    values = case.read(case.inputs[0]).real
    return not ((low is not None and (values < low).any()) or (high is not None and (values > high).any()))


def seed_all(seed: int) -> None:
    for seeded in torch.manual_seed, np.random.seed, random.seed:
        seeded(seed)


def _sample_inputs(op: Any, dtype: Any, seed: int, gradients: bool = False) -> Iterator[Any]:
    seed_all(seed)
    yield from op.sample_inputs_func(op, "cpu", dtype, gradients)


@functools.cache
def refuses_every_sample(name: str, variant: str, dtype: str) -> bool:
    """Say whether an operator raises on all of its own samples, in a dtype that OpInfo lists for it on the CPU."""
    op, own = ENTRIES.get((name, variant)), getattr(torch, dtype)
    refused = False
    if op and own in op.supported_dtypes("cpu"):
        with contextlib.suppress(Exception):  # Making a sample may call the operator.
            for each in _sample_inputs(op, own, 0):
                if works(functools.partial(op.op, each.input, *each.args, **each.kwargs)):
                    return False
                refused = True
    return refused


def _attribute(path: str) -> Any:
    return functools.reduce(lambda owner, name: getattr(owner, name, None), path.split(".")[1:], torch)


class _Calls(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    """Notes the calls that a wrapper in OpInfo makes, and makes none of them, as the sample must stay as it is."""

    def __init__(self) -> None:
        super().__init__()
        self.made: list[tuple[Any, Any, Any]] = []

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.made.append((func, args, kwargs or {}))
        return self


def _unwrapped(op: Any, sample: Any) -> tuple[str, Any, Any]:
    """Return the name, arguments and keywords of the call that an entry makes of a sample."""
    args, kwargs = (sample.input, *sample.args), sample.kwargs
    for path in (f"torch.{op.name}", f"torch.Tensor.{op.name}"):
        if _attribute(path) is op.op:
            return path, args, kwargs
    seeding, private.wrapper_set_seed = private.wrapper_set_seed, lambda f, *args, **kwargs: f(*args, **kwargs)
    try:
        with _Calls() as calls:
            result = op.op(*args, **kwargs)
    except Exception:
        raise Unusable(NO_CALL) from None
    finally:
        private.wrapper_set_seed = seeding
    if result is not calls or len(calls.made) != 1:
        raise Unusable(NO_CALL)
    function, args, kwargs = calls.made[0]
    for path in (f"torch.ops.{function}", torch.overrides.resolve_name(function) or "", f"torch.{op.name}"):
        if _attribute(path) == function:
            return path, args, kwargs
    raise Unusable(NO_CALL)


@functools.cache
def function_of(name: str, variant: str) -> str:
    """Return the source for what an entry calls. It comes from OpInfo, and never from a case."""
    if not (op := ENTRIES.get((name, variant))):
        raise Unusable(f"the OpInfo of torch {torch.__version__} has no such operator")
    if why := _described(op, "cuda").left_out and _described(op, "cpu").left_out:
        raise Unusable(why)
    dtypes = op.supported_dtypes("cpu") or op.supported_dtypes("cuda")
    first = next(_sample_inputs(op, torch.float32 if torch.float32 in dtypes else min(dtypes, key=str), 0), None)
    if first is None:
        raise Unusable("it has no samples on the CPU")
    return _unwrapped(op, first)[0]


def samples(name: str, variant: str, dtype: str, seed: int, count: int) -> tuple[list[Sample], int]:
    """Return up to `count` of an entry's samples, and how many it has."""
    function, op, own = function_of(name, variant), ENTRIES[name, variant], getattr(torch, dtype)
    drawn = list(_sample_inputs(op, own, seed, op.supports_autograd and dtype in FORMATS))
    found, why = list[Sample](), "it has no samples on the CPU"
    for each in random.Random(seed).sample(drawn, len(drawn)):
        try:
            called, args, kwargs = _unwrapped(op, each)
            sample = _sample(op, each.input, args, kwargs, dtype)
            if called == function:
                found.append(sample)
        except Unusable as reason:
            why = str(reason)
        if len(found) == count:
            break
    if not found:
        raise Unusable(why)
    return found, len(drawn)


def as_a_sample(args: Any, kwargs: Any, dtype: Any) -> tuple[Sample, list[Any]]:
    """Turn a call's arguments into plain data, none of it free to vary yet. Also return the tensor of each operand."""
    arrays = [each for each in torch.utils._pytree.tree_leaves((args, kwargs)) if torch.is_tensor(each)]
    # The first operand gives a case its dtype.
    arrays = sorted({id(each): each for each in arrays}.values(), key=lambda each: each.dtype != dtype)
    if any(each.layout != torch.strided for each in arrays):
        raise Unusable("its operands are sparse")
    if sum(each.numel() for each in arrays) > MOST_ELEMENTS:
        raise Unusable("its samples are too large")
    names = {id(each): f"x{i}" for i, each in enumerate(arrays)}
    text = ", ".join([*(_spelt(each, names) for each in args), *(f"{k}={_spelt(v, names)}" for k, v in kwargs.items())])
    try:
        parsed(text, len(arrays))
        operands = tuple(map(unloaded, arrays))
    except (ValueError, TypeError):
        raise Unusable("its arguments are not plain data") from None
    strides = (
        each.stride()
        if each.untyped_storage().nbytes() < 16 * MOST_ELEMENTS and not each.is_contiguous()
        else packed_strides(each.shape)
        for each in arrays
    )
    return Sample(text, operands, tuple(strides), (), ()), arrays


def _sample(op: Any, first: Any, args: Any, kwargs: Any, dtype: str) -> Sample:
    """Make a sample of a call, and work out which operands may hold any values."""
    kwargs = {key: value for key, value in kwargs.items() if key != "requires_grad"}
    sample, arrays = as_a_sample(args, unspecified.specified(kwargs, dtype), getattr(torch, dtype))
    if not (operands := sample.operands):  # A case needs an operand, which this call ignores.
        return sample._replace(operands=(unloaded(torch.ones((), dtype=getattr(torch, dtype))),), strides=((),))
    # These two dtypes may be indices, unless they are the input of an operator that takes floats there too.
    all_alike = dtype not in ("int64", "int32") or isinstance(op, private.BinaryUfuncInfo)
    data = [i for i, each in enumerate(operands) if each.dtype in FORMATS or (each.dtype == dtype and all_alike)]
    if torch.float32 in op.supported_dtypes("cpu") or isinstance(op, private.UnaryUfuncInfo):
        data = sorted({*data, *(i for i, each in enumerate(arrays) if each is first and operands[i].dtype == dtype)})
    differentiable = (i for i, each in enumerate(arrays) if each.requires_grad)
    return sample._replace(data=tuple(data), differentiable=tuple(differentiable))


def _spelt(value: Any, names: dict[int, str]) -> str:
    if isinstance(value, (tuple, list)):
        items = ", ".join(_spelt(each, names) for each in value)
        return f"[{items}]" if isinstance(value, list) else f"({items}{',' if len(value) == 1 else ''})"
    if isinstance(value, torch.device) or (isinstance(value, str) and value == "cpu"):
        return "device"
    value = value.item() if isinstance(value, np.generic) else value
    return names.get(id(value)) or (f"complex({value.real}, {value.imag})" if type(value) is complex else repr(value))
