"""JAX, from 0.4.23 on, on the CPU or any platform."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp

from difffuzz.backends.adapter import Adapter, spellings
from difffuzz.backends.adapters.jax import contexts, creation, elementwise, fft, indexing, linalg, nn, reductions
from difffuzz.backends.spec import Spec
from difffuzz.case.dtypes import KNOWN

jax.config.update("jax_enable_x64", True)
WIDENED = "np.asarray({array}).astype('float32')"
NO_TF32 = "jax.config.update('jax_default_matmul_precision', 'highest')"
ONLY_CPU = "jax.config.update('jax_platforms', 'cpu')"


def gradients(f: Any, args: Any, positions: list[int], cotangent: Any) -> Any:
    def of(*inputs: Any) -> Any:
        result = f(*[inputs[positions.index(i)] if i in positions else a for i, a in enumerate(args)])
        return result[0] if isinstance(result, tuple) else result

    return jax.vjp(of, *[args[i] for i in positions])[1](cotangent)


def second_gradients(f: Any, args: Any, positions: list[int], cotangent: Any) -> Any:
    return [
        second
        for n, i in enumerate(positions)
        for second in gradients(
            lambda *a, n=n: gradients(f, a, positions, cotangent)[n], args, positions, jnp.ones_like(args[i])
        )
    ]


def adapter(*options: str) -> Adapter:
    """Return the adapter for options such as "gpu" and "jit"."""
    platform, _, number = Spec("jax", options).device.partition(":")
    on_its_device = [NO_TF32, f"jax.config.update('jax_platform_name', {platform!r})"]  # This starts nothing.
    on_its_device += [f"jax.config.update('jax_default_device', jax.devices()[{number}])"] * bool(number)

    def start() -> str:
        jax.devices(platform or "cpu")
        (device,) = jnp.asarray(0).devices()
        return str(device.device_kind)

    adapter = Adapter(
        name="jax",
        version=jax.__version__,
        load="jax.device_put({data})",
        namespace="jnp",
        **spellings(elementwise, reductions, linalg, nn, indexing, creation, fft),
        dtypes=KNOWN,
        bfloat16=("jax.device_put({data}.astype(jnp.bfloat16))", WIDENED),
        float8=("jax.device_put({data}.astype({dtype}))", WIDENED),
        promote="jnp.result_type({0}, {1})",
        wrap="jax.jit({function})" if "jit" in options else None,
        derivatives=("gradients", "second_gradients"),
        transforms="jax",
        compile_seconds=0.15 if platform else 0.05,  # For a GPU, XLA tunes its products too.
        start=start,
        imports="\n".join(on_its_device) if platform else ONLY_CPU,
    )
    return replace(adapter, contexts=contexts.CONTEXTS, scopes=(*adapter.scopes, vars(contexts)))
