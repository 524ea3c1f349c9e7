"""Runs a torch function as it is, and beside each of its steps a shadow of that step in float64, with noise.

The function sees only its own tensors, so its dtypes and branches are those of a plain run. A shadow belongs to a
storage, and so follows views and writes.
"""

from __future__ import annotations

import math
import re
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils._python_dispatch import TorchDispatchMode

from difffuzz.backends.noise.model import FUNCTION, JITTER, LINE, POOL, Noise, Softmaxes, of_order, repeated, words
from difffuzz.case.dtypes import Array

EXACT = words("""
    abs amax amin aminmax cat ceil clamp clamp_max clamp_min clone constant_pad_nd copysign diag_embed diagonal_backward
    embedding empty empty_like empty_strided fill flip floor fmax fmin frac full full_like gather hardtanh im2col index
    index_fill index_select lift_fresh_copy masked_fill masked_scatter masked_select maximum minimum nan_to_num neg
    new_empty new_empty_strided new_full new_ones new_zeros ones ones_like pixel_shuffle pixel_unshuffle
    reflection_pad1d reflection_pad2d relu repeat repeat_interleave replication_pad1d replication_pad2d roll round
    scalar_tensor select_backward select_scatter sgn sign slice_backward slice_scatter stack take threshold_backward
    tril triu trunc where zero zeros zeros_like _unsafe_view upsample_nearest1d upsample_nearest2d
""")
CHOOSING = words("""
    argmax argmin cummax cummin kthvalue max median min sort topk max_pool2d_with_indices max_pool3d_with_indices
    adaptive_max_pool2d
""")
ANY_OF_EQUALS = words("kthvalue median nanmedian sort topk")  # With an index, and unless a sort is stable.
ROUNDING = words("add sub rsub mul div reciprocal sqrt _to_copy copy arange linspace")
PRODUCTS = words("mm bmm addmm baddbmm mv addmv dot convolution convolution_backward")
SCATTERS = words("index_add index_put _index_put_impl scatter_add scatter_reduce embedding_dense_backward")
LINEAR = PRODUCTS | SCATTERS | words("sum mean cumsum")
OVERWRITING = words("scatter index_copy index_put _index_put_impl")  # Of repeated indices, any may win.
SOFTMAXES = words("_softmax _safe_softmax")
NORMS = words("native_layer_norm native_group_norm native_batch_norm _native_batch_norm_legit cudnn_batch_norm")
# The places of the inverse deviation and of the weight among their arguments.
NORMS_BACKWARD = {"native_layer_norm_backward": (4, 5), "_fused_rms_norm_backward": (3, 4)}
NORMS_BACKWARD |= {"native_group_norm_backward": (3, 4), "native_batch_norm_backward": (6, 2)}
GATED = words("gelu gelu_backward silu silu_backward mish mish_backward hardswish hardswish_backward")
# These are stable by the norm: their rounding is that of a matrix's largest element, in its zeros too.
FACTORING = re.compile("linalg_(?!cross|vector_norm)|cholesky|lu_solve|triangular_solve|geqrf|ormqr")
SATURATED = 6  # Past this, the gate of such an activation is exactly 0 or 1.
HUGE = 1e300
BICUBIC = 2  # As a mode of `grid_sampler`.
LARGE = 2**16  # Elements of a weight.
_widened_weights: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()  # By storage. None until needed.


def keep_widened(weight: Any) -> None:
    """Let all runs share one shadow of a large weight, which no step writes. Making it is most of a model's cost."""
    if type(weight) is torch.nn.Parameter and weight.numel() > LARGE and weight.layout == torch.strided:
        _widened_weights.setdefault(weight.untyped_storage(), None)


def widened(program: Any, arrays: Sequence[Any], structure: object, noise: Noise) -> list[Array]:
    """Return a program's outputs in float64, with this run's noise in each step."""
    mode = _Shadows(noise)
    for array in arrays:
        mode.disturb(array)
    # These two fused paths have no steps, or no float64.
    with sdpa_kernel(SDPBackend.MATH), torch.backends.mkldnn.flags(enabled=False), _StaysInTorch(), mode:
        results = program(arrays)
    return [np.array(mode.shadow(_in_memory(x)).numpy(force=True) if torch.is_tensor(x) else x) for x in results]


class _StaysInTorch(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        escapes = getattr(func, "__name__", "") in ("numpy", "__array__", "tolist", "data_ptr", "__dlpack__")
        if escapes and args[0].is_floating_point():
            raise NotImplementedError("its values leave torch")
        return func(*args, **(kwargs or {}))


def _name(dtype: Any) -> str:
    return str(dtype).rpartition(".")[2]


def _is_float(value: Any) -> bool:
    return bool(torch.is_tensor(value) and (value.is_floating_point() or value.is_complex()))


def _in_memory(value: Any) -> Any:
    is_zero = torch.is_tensor(value) and value._is_zerotensor()
    return torch.zeros(value.shape, dtype=value.dtype, device=value.device) if is_zero else value


def _mapped(change: Callable[[Any], Any], tree: Any) -> Any:
    """Change each of a step's arguments. torch's `tree_map` would take as long as all the rest of a small step."""
    if type(tree) in (tuple, list):
        return type(tree)([_mapped(change, each) for each in tree])
    return {key: _mapped(change, each) for key, each in tree.items()} if type(tree) is dict else change(tree)


def _tensors_in(result: Any) -> list[Any]:
    if isinstance(result, (tuple, list)):
        return [tensor for each in result for tensor in _tensors_in(each)]
    return [result] if torch.is_tensor(result) else []


def wide_dtype(dtype: Any) -> Any:
    return torch.complex128 if dtype.is_complex else torch.float64 if dtype.is_floating_point else dtype


class _Shadows(TorchDispatchMode):  # type: ignore[misc]
    """Runs each of torch's steps twice: as it is, and on the shadows of its operands."""

    def __init__(self, noise: Noise) -> None:
        super().__init__()
        self._noise, self._softmaxes = noise, Softmaxes()
        self._of_logits: dict[Any, Any] = {}  # Their noise, by shape. A backward pass may compute them anew.
        self._flat: weakref.WeakKeyDictionary[Any, tuple[Any, Any]] = weakref.WeakKeyDictionary()

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # Otherwise torch imports its compiler, which takes seconds.

    def shadow(self, value: Any) -> Any:
        """Return a tensor's shadow, or the wide form of a dtype. Anything else stays as it is."""
        if not torch.is_tensor(value):
            return wide_dtype(value) if isinstance(value, torch.dtype) else value
        storage, part = value.untyped_storage(), value.dtype.to_real() if value.is_complex() else value.dtype
        end = storage.nbytes() // part.itemsize
        if _widened_weights.get(storage) is not None:
            self._flat[storage] = _widened_weights[storage]
        if storage not in self._flat or len(self._flat[storage][1]) < end:
            whole = torch.empty(0, dtype=part, device=value.device).set_(storage)
            self._flat[storage] = part, whole.to(wide_dtype(part), copy=True)
            if storage in _widened_weights:
                _widened_weights[storage] = self._flat[storage]
        if self._flat[storage][0] != part:
            raise NotImplementedError("it reads the bits of a number")
        flat = self._flat[storage][1].view(wide_dtype(value.dtype))
        shadow = flat.as_strided(value.shape, value.stride(), value.storage_offset())
        shadow = shadow._neg_view() if value.is_neg() else shadow
        return shadow.conj() if value.is_conj() else shadow

    def disturb(self, array: Any) -> None:
        if self._noise.sample and _is_float(array):
            self.shadow(array)
            flat = self._flat[array.untyped_storage()][1]
            moved = self._noise.off_zero(torch, flat, self._draw(flat), torch.tensor(JITTER, dtype=flat.dtype))
            flat.copy_(self._noisy(moved, self._noise.of_input(_name(array.dtype))))

    def _draw(self, like: Any) -> Any:
        if (size := like.numel()) <= POOL:
            return torch.from_numpy(self._noise.draw(like.shape)).to(like.device)
        return (
            torch.from_numpy(self._noise.draw((POOL,))).to(like.device).repeat(size // POOL + 1)[:size].view(like.shape)
        )

    def _noisy(self, value: Any, size: float) -> Any:
        return value * self._draw(value).mul(size).add_(1)

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        # Inside a mode, torch stops resolving lazy conjugates and negations, and would take them for the plain values.
        is_excluded, keys = torch._C._SetExcludeDispatchKeyGuard, torch._C.DispatchKey
        with is_excluded(keys.Conjugate, False), is_excluded(keys.Negative, False):
            return self._run_twice(func, args, kwargs or {})

    def _run_twice(self, func: Any, args: Any, kwargs: Any) -> Any:
        name = func.overloadpacket.__name__.rstrip("_")
        if func.is_view or torch.Tag.inplace_view in func.tags:
            return func(*args, **kwargs)
        # Forward mode's zeros have no memory, and below this mode nothing looks out for that.
        func = torch.ops.aten.zeros.default if name == "_efficientzerotensor" else func
        args, kwargs = _mapped(_in_memory, (args, kwargs))
        is_random = torch.Tag.nondeterministic_seeded in func.tags
        if is_random or (name == "embedding" and not any(x.untyped_storage() in self._flat for x in args[:2])):
            return self._only_plain(func, name, args, kwargs)
        wide_args, wide_kwargs = _mapped(self.shadow, (list(args), kwargs))
        result = func(*args, **kwargs)
        if name == "_local_scalar_dense":
            return wide_args[0].item() if _is_float(args[0]) else result
        reals = _tensors_in(result)
        if self._noise.sample and name in SOFTMAXES:
            moved = ((wide_args[0] - args[0]).abs() * result).nan_to_num(0, 0, 0)
            self._of_logits[result.shape] = moved.sum(args[1], keepdim=True)
        wides = self._step(func, name, wide_args, wide_kwargs, reals)
        top = self._softmaxes.logits_of(name, wides[0]) if wides and _is_float(wides[0]) else None
        if self._noise.sample and top is not None:
            wides = [self._from_a_logsumexp(name, wides[0], top, _name(reals[0].dtype))]
        for real, wide in zip(reals, wides):
            if real.shape == wide.shape:  # Otherwise the shadow has selected other elements, and follows the real one.
                self.shadow(real).copy_(wide)
        return result

    def _only_plain(self, func: Any, name: str, args: Any, kwargs: Any) -> Any:
        """Run a step once: a lookup in a table that has no noise, or a draw, which would differ the second time."""
        result = func(*args, **kwargs)
        for real in _tensors_in(result):
            if real.untyped_storage() in self._flat:
                self.shadow(real).copy_(real)
        if name == "native_dropout":
            scale = (result[0] / args[0]).nan_to_num(0, 0, 0)
            self.shadow(result[0]).copy_(self.shadow(args[0]) * scale)
        return result

    def _step(self, func: Any, name: str, args: list[Any], kwargs: Any, reals: list[Any]) -> list[Any]:
        """Run a step on shadows, and return those of its results. `reals` are its results in the plain run."""
        noise, floats = self._noise, [each for each in reals if _is_float(each)]
        if name in ("_softmax", "_log_softmax", "_safe_softmax"):
            args[2:] = [] if name == "_safe_softmax" else [False]

        def run() -> list[Any]:
            return _tensors_in(func(*args, **kwargs))

        if noise.sample and name in CHOOSING and _is_float(args[0]):
            finite = self._noisy(args[0].clamp(-HUGE, HUGE), 2.0**-45)
            args[0] = finite + JITTER * self._draw(finite)
            return [torch.where(x.abs() > HUGE / 2, x * torch.inf, x) if _is_float(x) else x for x in run()]
        has_open_ties = name in ANY_OF_EQUALS and len(reals) == 2 and not kwargs.get("stable")
        if noise.sample and has_open_ties and not floats and "values" not in kwargs:  # An `out=` takes no float ranks.
            distinct, ranks = args[0].unique(return_inverse=True)
            args[0] = ranks + self._draw(ranks).tanh() / 4
            chosen, indices = run()
            return [distinct[chosen.round().long()], indices]
        adds = kwargs.get("accumulate") or kwargs.get("reduce") or any(each is True for each in args[3:4])
        if name in OVERWRITING and not adds:
            if noise.sample % 2:
                _reverse_the_writes(name, args)
            return run()
        if not noise.sample or not floats or name in EXACT:
            return run()
        dtype = _name(floats[0].dtype)
        if name in GATED:
            return [self._gated(name, run, args, floats[0])]
        if name in ROUNDING or torch.Tag.pointwise in func.tags:
            size = noise.of_rounding(dtype) * (1 if name in ROUNDING or floats[0].itemsize < 4 else FUNCTION)
            return [self._rounded(x, real, size) for x, real in zip(run(), reals)]
        return self._summing(name, run, args, reals)

    def _summing(self, name: str, run: Callable[[], list[Any]], args: list[Any], reals: list[Any]) -> list[Any]:
        """Run a step that may add many terms, with noise in its operands and in its results."""
        noise, floats = self._noise, [each for each in reals if _is_float(each)]
        dtype = _name(floats[0].dtype)
        places = [i for i, each in enumerate(args) if _is_float(each) and each.numel()][: 3 if name in PRODUCTS else 2]
        terms = _terms(name, [args[i] for i in places], floats)
        factors = places[-2:] if name in PRODUCTS else places[-1:] if name in SCATTERS else places[:1]
        drifts = terms > LINE and min(_repeats(args[i], terms) for i in factors)
        size = noise.of_sum(dtype, terms, drifts)
        order = _order(name, [args[i] for i in factors], terms)
        # A large weight leaves its noise to the other factor, which gives each result as much.
        weights = [i for i in factors[1:] if name in PRODUCTS and _is_a_large_weight(args[i])]
        grids = {i: noise.of_grid * args[i].abs().amax() for i in factors if noise.of_grid and name in PRODUCTS}
        for i in (each for each in places if each not in weights):
            own = size * order + (noise.of_factor if name in PRODUCTS else 0)
            args[i] = self._noisy(args[i], own * math.sqrt(1 + len(weights)))
        if noise.of_cutting and name in PRODUCTS and factors:
            args[factors[0]] = args[factors[0]] * (1 + noise.of_cutting * noise.draw(()).item())
        for i, step in grids.items():
            args[i] = args[i] + step * self._draw(args[i])
        if FACTORING.search(name):
            for i in places:
                args[i] = args[i] + size * _largest(args[i]) * self._draw(args[i])
        results = self._sampled(name, run, args, dtype) if name.startswith("grid_sampler") else run()
        if name in NORMS and results[1].numel():
            results[0] = self._normed(name, results, args[2 if "layer" in name else 1], size)
        elif name in NORMS_BACKWARD and places[:1] == [0] and args[-1][0] and results[0].shape == args[0].shape:
            results[0] = results[0] + size * _cancelling_in_a_norm(name, args) * self._draw(results[0])
        elif name.endswith("softmax") and places:
            results = [self._from_a_logsumexp(name, results[0], args[0].amax(args[1], keepdim=True), dtype)]
            size = noise.of_sum(dtype, terms, max(drifts, _repeats(results[0], terms)))
        elif name == "_softmax_backward_data" and places:
            rebuilt = results[0] * (1 + self._of_logits.get(results[0].shape, 0) * self._draw(results[0]))
            results = [rebuilt + args[1] * self._by_another_route(args[0], args[2], dtype)]
        return [self._rounded(x, real, size + noise.of_rounding(_name(real.dtype))) for x, real in zip(results, reals)]

    def _sampled(self, name: str, run: Callable[[], list[Any]], args: list[Any], dtype: str) -> list[Any]:
        """Sample at a grid. Its coordinates are added to 1 and scaled in the dtype, so a small one loses as 1 does."""
        at, size = 2 if name.endswith("backward") else 1, self._noise.of_rounding(dtype)
        image, grid, mode = args[at - 1 : at + 2]
        args[at] = grid + size * (1 + grid.abs().nan_to_num(0, 0, 0)) * self._draw(grid)
        results = run()
        if name.endswith("backward") and mode == BICUBIC and image.numel():
            # The slopes of the four weights add up to 0, and each is a polynomial whose own terms cancel.
            terms = args[0].abs().sum(1)[..., None] * image.abs().nan_to_num(0, 0, 0).max() * max(image.shape[2:])
            results[-1] = results[-1] + FUNCTION * size * terms * self._draw(results[-1])
        return results

    def _gated(self, name: str, run: Callable[[], list[Any]], args: list[Any], real: Any) -> Any:
        """Run an activation that cancels if spelt out: x times a gate such as 1 + tanh, with slope 1 - tanh²."""
        at, dtype = int(name.endswith("backward")), _name(real.dtype)
        args[at] = self._noisy(args[at], self._noise.of_rounding(dtype))
        lost = self._noise.of_input(dtype) * args[at].abs().clamp(max=SATURATED) * (SATURATED * args[0] if at else 1)
        return self._rounded(run()[0] + lost * self._draw(lost), real, self._noise.of_rounding(dtype))

    def _rounded(self, wide: Any, real: Any, size: float) -> Any:
        """Add a rounding's noise. A result below the normal range may be rounded or flushed, and keeps its sign."""
        if not _is_float(real):
            return wide
        wide = self._noisy(wide, size)
        sizes, tiny = wide.abs(), torch.finfo(real.dtype).tiny
        if not sizes.numel() or sizes.amin() >= tiny or not (small := (sizes < tiny) & (sizes > 2**30 * JITTER)).any():
            return wide
        flushes = self._noise.sample % 4 > 1 and real.dtype != torch.float16
        return torch.where(small, wide * 0 if flushes else wide.to(real.dtype).to(wide.dtype), wide)

    def _normed(self, name: str, results: list[Any], weight: Any, size: float) -> Any:
        """Add the errors of a mean and a variance, which move all their elements together."""
        result, mean, inverse = results[:3]
        shift = size * (1 + (mean * inverse).abs()) * self._draw(mean)
        shift = _for_each_element(name, shift, weight, result)
        return (result + shift) * (1 + size * self._noise.draw(()).item() / 2)

    def _by_another_route(self, cotangent: Any, axis: int, dtype: str) -> Any:
        """Return the error of a row's weighted cotangent, which flash attention takes from its own output.

        Its errors then do not cancel against those of the probabilities.
        """
        size = self._noise.of_sum(dtype, LINE, 0) + self._noise.of_factor
        return size * cotangent.nan_to_num(0, 0, 0).abs().mean() * self._draw(cotangent.sum(axis, keepdim=True))

    def _from_a_logsumexp(self, name: str, result: Any, top: Any, dtype: str) -> Any:
        """Add the error of a logsumexp at the logits' size, from which flash attention rebuilds probabilities."""
        moved = self._of_logits.get(result.shape, 0) if name in SOFTMAXES else 0
        size = top.nan_to_num(0, 0, 0).abs() * self._noise.of_input(dtype) + moved
        return result + size * self._draw(top) if "log" in name else result * (size * self._draw(top)).exp()


def _for_each_element(name: str, statistic: Any, weight: Any, like: Any) -> Any:
    """Multiply a norm's statistic by its weight, in a shape that broadcasts to its input."""
    if "group" in name:
        statistic = statistic.repeat_interleave(like.shape[1] // statistic.shape[1], 1)
    statistic = statistic if weight is None else statistic * weight
    return statistic if "layer" in name or "rms" in name else statistic[(..., *[None] * (like.ndim - 2))]


def _cancelling_in_a_norm(name: str, args: list[Any]) -> Any:
    """Return the size of the terms of which a norm's gradient is the difference. For one element, it is 0."""
    inverse, weight = (args[at] for at in NORMS_BACKWARD[name])
    if inverse is None or not inverse.numel() or ("batch" in name and not args[7]):  # Its statistics are given.
        return 0
    return (args[0] * _for_each_element(name, inverse, weight, args[0])).abs().nan_to_num(0, 0, 0)


def _is_a_large_weight(shadow: Any) -> bool:
    address = shadow.untyped_storage().data_ptr()
    return shadow.numel() > LARGE and any(each and each[1].data_ptr() == address for each in _widened_weights.values())


def _terms(name: str, operands: list[Any], results: list[Any]) -> int:
    """Return how many terms the step may add for one result. For a step that is not known, as many as it could."""
    if not operands:
        return 1
    if name in PRODUCTS and not name.startswith("convolution"):
        return int(operands[-2].shape[-1])
    if name == "convolution":
        return int(operands[1].numel() // min(operands[1].shape[:2]))
    if name in SCATTERS:  # All may go to one place.
        return int(max((*operands[-1].shape, operands[-1].shape[:-1].numel())))
    ratio = operands[0].numel() // max(min(each.numel() for each in results), 1)
    return int(ratio if name in ("sum", "mean") else max(ratio, *operands[0].shape, 1))


def _largest(operand: Any) -> Any:
    """Return the largest magnitude in each matrix."""
    return operand.abs().nan_to_num(0, 0, 0).amax(tuple(range(operand.ndim))[-2:], keepdim=True)


def _lines(operand: Any) -> list[Array]:
    """Return the first elements along each long axis."""
    long = (axis for axis, length in enumerate(operand.shape) if length > LINE // 4)
    lines = (operand[tuple(slice(LINE) if each == axis else 0 for each in range(operand.ndim))] for axis in long)
    return [line.numpy(force=True) for line in lines]


def _repeats(operand: Any, terms: int) -> float:
    return max((float(repeated(np, line, terms)) for line in _lines(operand)), default=0)


def _order(name: str, operands: list[Any], terms: int) -> float:
    factors = operands if name in LINEAR and terms > LINE else []
    orders = (max((float(of_order([line.real], terms)) for line in _lines(each)), default=1) for each in factors)
    return min(orders, default=1)


def _reverse_the_writes(name: str, args: list[Any]) -> None:
    if name in ("scatter", "index_copy") and torch.is_tensor(args[3]) and args[2].ndim:
        source = args[3][tuple(map(slice, args[2].shape))] if name == "scatter" else args[3]
        args[2:4] = args[2].flip(args[1] if name == "scatter" else 0), source.flip(args[1])
    elif "index_put" in name and all(x is not None and x.ndim == 1 and x.dtype != torch.bool for x in args[1]):
        args[1:3] = [each.flip(0) for each in args[1]], args[2].expand(args[0][tuple(args[1])].shape).flip(0)
