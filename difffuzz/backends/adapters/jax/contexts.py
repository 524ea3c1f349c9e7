"""How JAX spells the contexts of a compiled program. Scripts print these functions."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp

from difffuzz.backends.adapter import Context


def flipped(x: Any) -> Any:
    return jnp.flip(x, 0) if jnp.ndim(x) else x


def blank(f: Any, args: Any) -> Any:
    return jax.tree_util.tree_map(lambda each: jnp.zeros(each.shape, each.dtype), jax.eval_shape(f, *args))


def in_a_branch(f: Any) -> Any:
    return lambda *args: jax.lax.cond(jnp.sum(args[0] == args[0]) >= 0, f, lambda *xs: blank(f, xs), *args)


def in_a_loop(f: Any) -> Any:
    """Carry the arguments through two rounds, and flip them in each. The second round has them as they were."""

    def step(carried: Any) -> Any:
        i, xs, _ = carried
        return i + 1, [*map(flipped, xs)], f(*xs)

    return lambda *args: jax.lax.while_loop(lambda c: c[0] < 2, step, (0, [*map(flipped, args)], blank(f, args)))[2]


def in_a_scan(f: Any) -> Any:
    def run(*args: Any) -> Any:
        stacked = [jnp.stack([flipped(a), a]) if jnp.ndim(a) else None for a in args]

        def step(_: Any, xs: Any) -> Any:
            return None, f(*[a if x is None else x for a, x in zip(args, xs)])

        return jax.tree_util.tree_map(lambda each: each[-1], jax.lax.scan(step, None, stacked, 2)[1])

    return run


def donating(f: Any) -> Any:
    """Let XLA write over copies of the arguments."""
    g = jax.jit(lambda args: f(*args), donate_argnums=0)
    return lambda *args: g([jnp.copy(a) if isinstance(a, jax.Array) else a for a in args])


CONTEXTS = {
    "cond": Context(inside="in_a_branch({function})"),
    "while_loop": Context(inside="in_a_loop({function})"),
    "scan": Context(inside="in_a_scan({function})"),
    "donate": Context(outside="donating({function})"),
}
