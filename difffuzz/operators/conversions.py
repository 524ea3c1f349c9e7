"""How operands, and the results of earlier calls, become balls in the dtype that a call works in."""

from typing import Any

import numpy as np

from difffuzz.case.dtypes import COMPLEX, FORMATS, Array, cast, holds, limits
from difffuzz.case.quick import replace
from difffuzz.exact import arrays
from difffuzz.exact.ball import LONG_UNIT, ZERO, Arithmetic, Ball, integer_radius, link


def admitted(values: Array, dtype: str, math: Arithmetic, via: str | None, wrap: bool) -> Ball:
    """Convert an operand to the dtype that the call works in. It is rounded to `via` first, if that is given."""
    if math.floating:
        rounded = values if via is None or holds(via, dtype) else cast(values, via)
        rounded = rounded if math.dtype in COMPLEX else np.real(rounded)  # A backend may give a real result for it.
        ball = Ball(np.asarray(rounded, math.carrier), ZERO, math, untouched=dtype == math.dtype)
        if via is None and dtype in ("int64", "uint64") and math.carrier in (np.float64, np.complex128):
            size = np.abs(ball.mid)  # The carrier has rounded what a backend may keep whole.
            return replace(ball, rad=np.where(size > 2**53, size * 2.0**-53, 0))
        return _unless_near_the_carriers_limits(ball) if math.dtype == "complex128" and LONG_UNIT > 2**-60 else ball
    if math.dtype == "bool":
        return math.exactly((values != 0).astype(np.int64))
    if dtype in FORMATS:
        low, high = limits(math.dtype)
        whole = np.trunc(np.real(values).astype(np.float64))
        outside = ~((whole >= low) & (whole < float(high + 1)))
        ball = math.exactly(np.where(outside, 0, whole).astype(math.dtype))
        return ball.undefined_at(outside) if math.branches_on(outside) else ball
    if wrap or holds(math.dtype, dtype):
        return math.exactly(cast(values, math.dtype))
    # Neither of numpy's 64-bit types holds every operand here, so they stay Python integers.
    return Ball(values.astype(object if math.precise or "uint64" in (dtype, math.dtype) else np.int64), ZERO, math)


def _unless_near_the_carriers_limits(z: Ball) -> Ball:
    """Leave huge and tiny parts undecided."""
    # Where a long double is only a double, as on Apple silicon, the reference's own squares would leave its range.
    sizes = np.abs([z.mid.real, z.mid.imag])
    return z.undecided(np.any((sizes > 0) & (sizes < np.inf) & ((sizes < 2.0**-500) | (sizes > 2.0**500)), 0))


def in_one_carrier(args: list[Any]) -> list[Any]:
    """Put integer operands in one carrier, as numpy would take int64 with uint64 to float64."""
    if not any(ball is not None and ball.mid.dtype == object for ball in args):
        return args
    return [b if b is None or b.math.floating else replace(b, mid=b.mid.astype(object)) for b in args]


def unless_past_the_carrier(result: Ball, operands: list[Any]) -> Ball:
    """Leave undecided what overflows even the carrier."""
    # Such an infinity stands for a finite number, which a compiler that simplifies the chain may never round.
    beyond = np.isinf(result.mid) if result.math.floating else np.False_
    for each in (x for x in operands if x and x.math.floating):
        beyond = beyond & np.isfinite(each.mid) & (each.mid != 0)
    return result.undecided(beyond) if beyond.any() else result


def as_stored(ball: Ball, math: Arithmetic) -> Ball:
    """Return a call's result as a later call finds it in memory."""
    if math.floating:
        kept = maybe_flushed(arrays.stored(replace(ball, mid=np.asarray(ball.mid, math.carrier)), math))
        # The cotangent that comes back to this call is in memory too.
        return replace(kept, parents=link((kept, lambda g: arrays.stored(g))))
    return replace(math.exactly(cast(ball.mid, math.dtype)), rad=integer_radius(ball))


def maybe_flushed(x: Ball) -> Ball:
    """Widen subnormals to zero, as one call of a chain may keep what another flushes."""
    if not (x.math.flush and x.math.floating):
        return x
    size = np.abs(x.mid)
    return x.widened(np.where(size < x.math.tiny, size, 0))


def converted(ball: Ball, math: Arithmetic) -> Ball:
    """Convert an earlier call's result to the dtype that the next call works in."""
    source = ball.math
    if math.floating and source.floating:
        lossy = not holds(math.dtype, source.dtype)
        mid = np.asarray(ball.mid, math.carrier)
        return Ball(mid, ball.spread, math, lossy, ball.signed, parents=link((ball, lambda g: converted(g, source))))
    result = admitted(ball.mid if source.floating else cast(ball.mid, source.dtype), source.dtype, math, None, True)
    result = replace(result, unrounded=math.floating and not holds(math.dtype, source.dtype))
    return result if ball.exact else result.undecided(ball.spread > 0)
