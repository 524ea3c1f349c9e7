"""Faults for the simulated device. It has those that SIM_FAULTS names, each by its operator."""

import os
import signal

import simulated
import torch


def _saturates(plain, x, *args, **kwargs):
    result = plain(x, *args, **kwargs)
    return result.masked_fill_(x == -128, 127) if x.dtype == torch.int8 else result


def _ignores_strides(plain, x, *args, **kwargs):
    if x.ndim > 1 and x.mT.is_contiguous():
        x = x.mT.view(x.shape)
    return plain(x, *args, **kwargs)


def _forgets_its_tail(plain, x, *args, **kwargs):
    result = plain(x, *args, **kwargs)
    if result.numel() > 32 and result.numel() % 32 and result.is_contiguous():
        result.view(-1)[-1] = 0
    return result


def _goes_through_half(plain, x, *args, **kwargs):
    return plain(x.half().float() if x.dtype == torch.float32 else x, *args, **kwargs)


def _drops_nan(plain, x, y, **kwargs):
    return plain(torch.where(x != x, y, x).to(x.dtype) if x.shape == y.shape else x, y, **kwargs)


def _changes_its_input(plain, x, *args, **kwargs):
    result = plain(x, *args, **kwargs)
    if result is not x and x.is_contiguous() and x.numel() > 3:
        x.view(-1)[3] = 0
    return result


def _has_a_wrong_slope(plain, gradient, result, **kwargs):
    return plain(gradient, result.abs().to(result.dtype) * result, **kwargs)


def _trips(plain, x, *args, **kwargs):
    simulated.state.spoilt = x.is_floating_point() and bool(x.isinf().any())
    simulated.start()
    return plain(x, *args, **kwargs)


def _crashes(plain, x, *args, **kwargs):
    if x.ndim > 2:
        os.kill(os.getpid(), signal.SIGSEGV)
    return plain(x, *args, **kwargs)


def _misses_the_endpoint(plain, start, end, steps, **kwargs):
    return plain(start, end - (end - start) / max(steps, 1), steps, **kwargs)


FAULTS = {
    "abs": _saturates,
    "cumsum": _ignores_strides,
    "sin": _forgets_its_tail,
    "mm": _goes_through_half,
    "maximum": _drops_nan,
    "floor": _changes_its_input,
    "tanh_backward": _has_a_wrong_slope,
    "atan": _trips,
    "flip": _crashes,
    "linspace": _misses_the_endpoint,
}
simulated.kernels.update({name: FAULTS[name] for name in filter(None, os.environ.get("SIM_FAULTS", "").split(","))})
