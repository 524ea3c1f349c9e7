"""Makes Triton's autotuners take one configuration, as any may be the fastest somewhere. Scripts print `tuned_to`."""

from __future__ import annotations

import contextlib
import importlib
import math
import sys
from collections.abc import Iterator
from typing import Any
from unittest import mock


def is_in_use() -> bool:
    return "triton.runtime.autotuner" in sys.modules


@contextlib.contextmanager
def tuned_to(number: int, tried_out: bool = True) -> Iterator[list[Any]]:
    """Have each autotuner take this configuration, or the next that can run. Gives a list of those that are launched.

    The first launch is tried out as in real tuning, so a kernel that lacks `reset_to_zero` still goes wrong.
    """
    autotuner = importlib.import_module("triton.runtime.autotuner").Autotuner
    real_run, launched = autotuner.run, list[Any]()

    def run(tuner: Any, *args: Any, **kwargs: Any) -> Any:
        times: list[float] = []

        def in_turn(keywords: Any) -> list[Any]:
            configs = list(type(tuner).prune_configs(tuner, keywords))
            first = (number - 1) % len(configs)
            return configs[first:] + configs[:first]

        def bench(*args: Any, **meta: Any) -> list[float]:
            times.append(math.inf if 0 in times else type(tuner)._bench(tuner, *args, **meta)[0])
            return [times[-1]] * 3

        def once(launch: Any, quantiles: Any) -> list[float]:
            if tried_out:
                launch()
            return [0, 0, 0]

        if tuner not in launched:
            launched.append(tuner)
            tuner.cache.clear()
        vars(tuner).update(prune_configs=in_turn, _bench=bench, do_bench=once, cache_results=False)
        return real_run(tuner, *args, **kwargs)

    with mock.patch.object(autotuner, "run", run):
        yield launched


def of_the_users_own() -> list[Any]:
    """Return the autotuners in files that are not installed, also those under another of Triton's decorators."""
    files = [x for x in list(sys.modules.values()) if _is_the_users(x)]
    found = [x for file in files for x in vars(file).values() if type(x).__module__.startswith("triton.runtime")]
    found += [getattr(each, "fn", None) for each in found]
    return [each for each in found if hasattr(each, "prune_configs")]


def chosen_by(tuner: Any) -> str:
    """Describe the configuration that an autotuner took last, by what sets it apart from its others."""
    options, others = tuner.best_config.all_kwargs(), [each.all_kwargs() for each in tuner.configs]
    own = (f"{key}={value}" for key, value in options.items() if any(each.get(key) != value for each in others))
    return f"{', '.join(own)} for `{tuner.base_fn.__name__}`"


def _is_the_users(module: Any) -> bool:
    file = getattr(module, "__dict__", {}).get("__file__")
    return isinstance(file, str) and "-packages" not in file
