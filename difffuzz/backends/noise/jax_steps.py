"""Runs the steps of a JAX function's trace in float64, with noise. One compile serves all runs on a shape."""

from __future__ import annotations

import contextlib
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from difffuzz.backends.noise.model import FUNCTION, JITTER, LINE, Noise, Softmaxes, loudness, of_order, repeated, words
from difffuzz.case.dtypes import Array

EXACT = words("""
    abs broadcast_in_dim ceil clamp concatenate copy copy_p cummax cummin device_put dynamic_slice dynamic_update_slice
    floor gather iota max min neg pad reduce_max reduce_min reduce_window_max reduce_window_min reshape rev round
    scatter select_n sign slice split squeeze stack stop_gradient transpose
""")
CHOOSING = words("argmax argmin sort top_k")
ROUNDING = words("add add_any sub mul div sqrt square integer_pow convert_element_type")
PRODUCTS = words("dot_general conv_general_dilated")
SUMS = words("""
    reduce_sum reduce_prod reduce_window_sum cumsum cumprod cumlogsumexp scatter-add scatter_add fft cholesky lu qr eigh
    svd triangular_solve
""")
LINEAR = PRODUCTS | words("reduce_sum cumsum")
CALLS = words("jit pjit closed_call custom_jvp_call custom_vjp_call checkpoint remat remat2")
MOST_COMPILED = 16
_compiled: dict[object, Any] = {}


def compiled(key: object, make: Callable[[], Any]) -> Any:
    """Return the function that is kept under a key, and make it if there is none."""
    if key not in _compiled:
        _compiled[key] = make()
    for old in list(_compiled)[:-MOST_COMPILED]:
        del _compiled[old]
    return _compiled[key]


def doubles(wanted: bool) -> Any:
    enable = (jax if hasattr(jax, "enable_x64") else jax.experimental).enable_x64
    return enable(True) if wanted else contextlib.nullcontext()


def widened(program: Any, arrays: Sequence[Any], structure: object, noise: Noise) -> list[Array]:
    """Return a program's outputs in float64, with this run's noise in each step."""

    def make() -> Any:
        trace = jax.make_jaxpr(program)(arrays)
        return jax.jit(lambda inputs, sample: _Steps(noise, sample).whole(trace, inputs))

    run = compiled(("widened", structure), make)
    with doubles(True):
        return [*map(np.array, run(arrays, noise.sample))]


def inner_trace(step: Any) -> Any:
    """Return the trace that a step only calls, if it is such a step."""
    keys = ("jaxpr", "call_jaxpr", "fun_jaxpr") if step.primitive.name in CALLS else ()
    return next((step.params[key] for key in keys if key in step.params), None)


def _is_float(value: Any) -> bool:
    return bool(jnp.issubdtype(getattr(value, "dtype", int), jnp.inexact))


def _wide(value: Any) -> Any:
    if isinstance(value, np.dtype):
        return jnp.promote_types(value, jnp.float64) if jnp.issubdtype(value, jnp.inexact) else value
    return jnp.asarray(value).astype(_wide(np.dtype(value.dtype))) if _is_float(value) else value


class _Steps:
    """Interprets a trace step by step. `sample` is the run's number, which is traced too."""

    def __init__(self, noise: Noise, sample: Any) -> None:
        self._noise, self._sample, self._numbers = noise, sample, itertools.count()
        self._softmaxes = Softmaxes()

    def whole(self, trace: Any, inputs: Sequence[Any]) -> list[Any]:
        def disturbed(x: Any) -> Any:
            draws = self._draw(x)
            moved = _wide(x) + JITTER * (x == 0) * jnp.where(self._sample % 2, draws, jnp.abs(draws))
            return self._noisy(moved, self._noise.of_input(x.dtype.name))

        return self._run(trace, [disturbed(x) if _is_float(x) else x for x in inputs])

    def _draw(self, like: Any) -> Any:
        """Draw noise from a hash, since JAX's own generator is slow to compile. It is 0 in run 0."""
        places = jnp.arange(like.size, dtype=float).reshape(like.shape) + 1.618 * next(self._numbers)
        chaos = jnp.sin(places * 12.9898 + self._sample * 78.233) * 43758.5453
        return (chaos - jnp.floor(chaos) - 0.5) * math.sqrt(12) * (self._sample > 0) * loudness(self._sample)

    def _noisy(self, value: Any, size: Any) -> Any:
        return value * (1 + size * self._draw(value))

    def _run(self, trace: Any, inputs: Sequence[Any]) -> list[Any]:
        jaxpr = getattr(trace, "jaxpr", trace)
        known = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*map(_wide, getattr(trace, "consts", ())), *inputs]))

        def read(variables: Sequence[Any]) -> list[Any]:
            return [_wide(np.asarray(v.val, v.aval.dtype)) if hasattr(v, "val") else known[v] for v in variables]

        for step in jaxpr.eqns:
            known.update(zip(step.outvars, self._step(step, read(step.invars))))
        return read(jaxpr.outvars)

    def _step(self, step: Any, args: list[Any]) -> list[Any]:
        name, noise = step.primitive.name, self._noise
        if inner := inner_trace(step):
            return self._run(inner, args)
        if name == "scan":
            return self._scan(step.params, args)
        if name == "bitcast_convert_type" and _is_float(args[0]):
            raise NotImplementedError("it reads the bits of a number")
        params = {key: _wide(value) if isinstance(value, np.dtype) else value for key, value in step.params.items()}
        if name.startswith("scatter") and _is_float(args[0]):  # Its way to combine two numbers is traced for a dtype.
            scatter = getattr(jax.lax, name.replace("-", "_"))
            terms, dtype = _terms(step), step.outvars[0].aval.dtype.name
            drifts = terms > LINE and repeated(jnp, args[2].ravel(), terms)
            updates = self._noisy(args[2], noise.of_sum(dtype, terms, drifts) if "add" in name else 0)
            result = scatter(*args[:2], updates, params["dimension_numbers"], mode=params["mode"])
            return [self._summed(step, result, drifts)]
        nominal = [each.aval for each in step.outvars]
        sums = (name in SUMS or name in PRODUCTS) and _is_float(args[0]) and args[0].size
        drifts = False
        if name in CHOOSING and _is_float(args[0]):
            args[0] = self._noisy(args[0], 2.0**-45) + JITTER * self._draw(args[0])
        elif sums:
            terms, dtype = _terms(step), nominal[0].dtype.name
            drifts = terms > LINE and repeated(jnp, args[0].ravel(), terms)
            lines = [each.ravel().real for each in args if _is_float(each)]
            order = of_order(lines, terms) if name in LINEAR else 1
            size = noise.of_sum(dtype, terms, drifts) * order + (noise.of_factor if name in PRODUCTS else 0)
            args = [self._noisy(each, size) if _is_float(each) else each for each in args]
            if noise.of_cutting and name in PRODUCTS:
                args[0] = args[0] * (1 + noise.of_cutting * self._draw(jnp.zeros(())))
            if noise.of_grid and name in PRODUCTS:
                args = [each + noise.of_grid * jnp.abs(each).max() * self._draw(each) for each in args]
        results = step.primitive.bind(*args, **params)
        results = [*map(_wide, results if step.primitive.multiple_results else [results])]
        top = self._softmaxes.logits_of(name, results[0]) if results and _is_float(results[0]) else None
        if top is not None:  # As if from a stored logsumexp.
            error = jnp.where(jnp.isfinite(top), top, 0) * noise.of_input(nominal[0].dtype.name)
            results = [results[0] * jnp.exp(error * self._draw(top))]
        if sums:
            return [self._summed(step, each, drifts) for each in results]
        if name in EXACT or name in CHOOSING:
            return results
        times = 1 if name in ROUNDING or nominal[0].dtype.itemsize < 4 else FUNCTION
        return [self._rounded(each, aval.dtype, times, 0) for each, aval in zip(results, nominal)]

    def _summed(self, step: Any, result: Any, drifts: Any) -> Any:
        dtype = step.outvars[0].aval.dtype
        return self._rounded(result, dtype, 1, self._noise.of_sum(dtype.name, _terms(step), drifts))

    def _rounded(self, value: Any, dtype: Any, times: float, more: Any) -> Any:
        """Add the noise of so many roundings, and `more`. Some runs flush subnormals, as XLA does on a CPU."""
        if not _is_float(value):
            return value
        value = self._noisy(value, times * self._noise.of_rounding(dtype.name) + more)
        small = (jnp.abs(value) < float(jnp.finfo(dtype).tiny)) & (self._sample % 4 > 1) & (dtype != jnp.float16)
        return jnp.where(small, 0, value)

    def _scan(self, params: dict[str, Any], args: list[Any]) -> list[Any]:
        # From JAX 0.11 on, one parameter describes the constants, the carried values and the sliced ones.
        counts = (
            map(len, params["ft_in"].unpack()) if "ft_in" in params else (params["num_consts"], params["num_carry"])
        )
        (constants, carried, *_), outer = counts, self._sample

        def body(carry: Any, slices: Any) -> Any:
            turn, state = carry
            steps = _Steps(self._noise, (outer + 4096 * turn) * (outer > 0))
            results = steps._run(params["jaxpr"], [*args[:constants], *state, *slices])
            return (turn + 1, results[:carried]), results[carried:]

        start, sliced = (1, args[constants : constants + carried]), args[constants + carried :]
        (_, state), stacked = jax.lax.scan(body, start, sliced, params["length"], params["reverse"])
        return [*state, *stacked]


def _terms(step: Any) -> int:
    """Return how many terms a step may add for one result."""
    first, result = step.invars[0].aval, step.outvars[0].aval
    if step.primitive.name == "dot_general":
        return math.prod(first.shape[axis] for axis in step.params["dimension_numbers"][0][0])
    if step.primitive.name == "conv_general_dilated":
        return int(step.invars[1].aval.size)
    ratio = int(first.size // max(result.size, 1))
    return ratio if step.primitive.name == "reduce_sum" else max(ratio, *step.invars[-1].aval.shape, 1)
