"""A Pallas kernel, interpreted on a CPU. `jax.jit` makes that quick enough."""

import jax
import jax.numpy as jnp
from jax.experimental import pallas as pl


def one_row(x, weight, out):
    row = x[...]
    out[...] = row * jax.lax.rsqrt(jnp.mean(row * row) + 1e-6) * weight[...]


@jax.jit
def kernel(x, weight):
    rows, columns = x.shape
    row = pl.BlockSpec((1, columns), lambda i: (i, 0))
    return pl.pallas_call(
        one_row,
        out_shape=jax.ShapeDtypeStruct(x.shape, x.dtype),
        grid=(rows,),
        in_specs=[row, pl.BlockSpec((columns,), lambda i: (0,))],
        out_specs=row,
        interpret=jax.default_backend() == "cpu" or columns.bit_count() > 1,  # A GPU takes only powers of two.
    )(x, weight)


def reference(x, weight):
    return x / jnp.sqrt((x**2).mean(-1, keepdims=True) + 1e-6) * weight


def example():
    return jax.random.normal(jax.random.key(0), (8, 256)), jnp.ones(256)
