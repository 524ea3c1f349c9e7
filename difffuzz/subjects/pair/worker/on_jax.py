"""A pair's side in JAX, on its default device. Scripts print some of these functions."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from difffuzz.backends.noise.jax_steps import compiled, doubles, widened
from difffuzz.case.dtypes import Array
from difffuzz.case.model import View
from difffuzz.subjects.pair.worker.on_numpy import has_compiled, watching

__all__ = ["doubles", "has_compiled", "watching", "widened"]


def load(flat: Array, dtype: str, view: View, device: str) -> tuple[Any, Any]:
    return None, jax.device_put(np.array(view.over(flat[None])[0, ...], jnp.dtype(dtype), order="C"))


def use(device: str) -> None:
    kind, _, number = device.partition(":")
    jax.config.update("jax_default_device", jax.devices(kind)[int(number or 0)])


def device_in_use() -> str:
    (device,) = jnp.asarray(0).devices()
    return str(device.device_kind)


def share(one: Any, other: Any) -> bool:
    return False


def gradients(f: Any, arrays: Sequence[Any], wrt: list[int], pattern: Any, layout: str) -> Any:
    def floats(*inputs: Any) -> Any:
        results = f([inputs[wrt.index(i)] if i in wrt else each for i, each in enumerate(arrays)])
        return [each for each in results if jnp.issubdtype(jnp.result_type(each), jnp.inexact)], results

    ends, pull_back, results = jax.vjp(floats, *[arrays[i] for i in wrt], has_aux=True)
    pattern = pattern[:1] if layout == "expanded" else pattern
    return results, pull_back([jnp.resize(pattern, each.shape).astype(each.dtype) for each in ends]), []


def plain(program: Any, arrays: Sequence[Any], structure: object) -> Any:
    """Run a program, compiled whole if it can be, since each of its steps would otherwise be compiled apart."""
    with contextlib.suppress(jax.errors.JAXTypeError, jax.errors.JAXIndexError):
        return compiled(("plain", structure), lambda: jax.jit(program))(arrays)
    return program(arrays)


def dry_run(program: Any, arrays: Sequence[Any]) -> Any:
    """Find only the shapes of a program's outputs, if it can be traced, and otherwise run it."""
    with contextlib.suppress(jax.errors.JAXTypeError, jax.errors.JAXIndexError):
        return jax.eval_shape(program, arrays)
    return program(arrays)
