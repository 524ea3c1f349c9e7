"""Plants faults in numpy inside difffuzz's workers. FAULTS names them, comma-separated.

A file named `at_start.py` in the current folder runs in each worker and script, to plant a test's own.

SPENT is an expression that says when a budget is spent, in place of the clock, so that no test depends on the machine's
speed. It may use `os`, and `asked`, which counts how often it has been evaluated. The time of grace after the budget
ends once there is a file named `overdue`.
"""

import atexit
import gc
import itertools
import os
import signal
import sys
import time


def saturate(np, add, x, y, **rest):
    result = add(x, y, **rest)
    if getattr(result, "dtype", None) == np.int8 and not rest:
        return np.clip(np.asarray(x, np.int64) + y, -128, 127).astype(np.int8)
    return result


def swap(np, subtract, x, y, **rest):
    return subtract(y, x, **rest) if isinstance(x, float) else subtract(x, y, **rest)


def sloppy(np, exp, x, **rest):
    result = exp(x, **rest)
    return result * np.float32(1 + float(os.environ.get("SLOPPINESS", 2**-17))) if not rest else result


def bad_tail(np, cos, x, **rest):
    result = cos(x, **rest)
    if x.ndim == 1 and x.size > 32:
        result[-1] = 5
    return result


def spill(np, maximum, x, y, out=None):
    result = maximum(x, y, out=out)
    if out is not None and out.ndim == 1 and out.size > 1 and out.strides[0] > out.itemsize:
        np.lib.stride_tricks.as_strided(out, (2,), (out.itemsize,))[1] = 0
    return result


def picky(np, hypot, x, y, **rest):
    if not np.asarray(x).flags.c_contiguous:
        raise RuntimeError("<b>strides</b> ``` \x1b[31m]]>")
    return hypot(x, y, **rest)


def narrow(np, sqrt, x, **rest):
    return sqrt(x, **rest) if rest else sqrt(x).astype(np.float32)


def stale(np, tan, x, calls=[], **rest):  # noqa: B006
    calls.append(x)
    return tan(x, **rest) + (len(calls) > 1)


def crash(np, negative, x, **rest):
    if np.any(x == 3):
        os.kill(os.getpid(), signal.SIGSEGV)
    return negative(x, **rest)


def hang(np, square, x, **rest):
    if np.any(x == -32768):
        with open("hanging", "w") as file:
            file.write(str(os.getpid()))
        time.sleep(3600)
    return square(x, **rest)


def dawdles(np, hypot, x, y):
    time.sleep(2.5)
    return hypot(x, y)


def always_raises(np, tanh, x, **rest):
    raise RuntimeError("could not create a primitive")


def raises_in_float32(np, tanh, x, **rest):
    return always_raises(np, tanh, x) if np.asarray(x).dtype == np.float32 else tanh(x, **rest)


def starve(np, sin, x, **rest):
    if np.any(x == 3):
        os.kill(os.getpid(), signal.SIGKILL)  # As the kernel does when memory runs out.
    return np.empty(2**60, "u1") if np.any(x == 2) else sin(x, **rest)


def stalls(np, mean, x, **rest):
    return np.cumsum(x)[-1] / x.dtype.type(x.size)


def miscounts(np, mean, x, **rest):
    return 2 * mean(x, **rest)


def stalls_too(np, inner, x, y):
    return np.cumsum(x * y)[-1]


def misreads_left(np, copysign, x, y):
    return copysign(x, y) + (not x.flags.c_contiguous)


def misreads_right(np, copysign, x, y):
    return copysign(x, y) + (not y.flags.c_contiguous)


def squares(np, hypot, x, y):
    return np.sqrt(x * x + y * y)


def squares_the_divisor(np, divide, x, y):
    return x * np.conj(y) * (1 / (y.real**2 + y.imag**2))


def wrong_alone(np, cos, x):
    return cos(x) + (x == 2)


def zero_for_nan(np, arctan, x):
    return np.where(np.isnan(x), 0, arctan(x))


def nan_for_infinity(np, arctan, x):
    return np.where(np.isinf(x), np.nan, arctan(x))


def two_bugs(np, arctan, x):
    return np.where(np.isinf(x), np.nan, arctan(x) * (x < 1e20))


def spoils_the_zero_part(np, exp, x):
    return np.where(x.imag == 0, exp(x.real) * (1 + x.imag * 1j), exp(x))


def skips_nan_when_long(np, max, x, **rest):
    return (np.nanmax if x.size > 200 else max)(x, **rest)


def forgets_infinity(np, conj, x):
    return np.where(np.isnan(x.imag) & np.isneginf(x.real), 0, conj(x))


def drops_the_sign(np, multiply, x, y):
    return multiply(x, y) + 0.0


def drops_a_part(np, add, x, y):
    return add(x, y.real if isinstance(y, np.generic) else y)


def plant(np, fault):
    name = fault.__code__.co_varnames[1]
    real = getattr(np, name)
    setattr(np, name, lambda *args, **params: fault(np, real, *args, **params))


def is_worker_or_script():
    return "-c" in sys.orig_argv and "multiprocessing" not in " ".join(sys.orig_argv)


def has_time(plan, grace=0, counter=itertools.count()):  # noqa: B008
    if grace > 0:
        return not os.path.exists("overdue")
    return not eval(os.environ["SPENT"], {"os": os, "asked": next(counter)})


# Scripts import torch in half the time so.
gc.set_threshold(100_000)
atexit.register(gc.freeze)

if os.path.exists("at_start.py") and is_worker_or_script():
    sys.path.append(os.getcwd())
    __import__("at_start")
    sys.path.pop()

if os.environ.get("SPENT") and not is_worker_or_script():
    from difffuzz.campaign.events import Plan

    Plan.has_time = has_time

if os.environ.get("FAULTS") and is_worker_or_script():
    import numpy

    for each in os.environ["FAULTS"].split(","):
        plant(numpy, globals()[each])
