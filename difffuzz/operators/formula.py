"""Operators that users define. Their numpy formula runs on balls, so it gets an error bound and gradients."""

import inspect
from collections import ChainMap
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from difffuzz.case import dtypes as dtype_names
from difffuzz.case.dtypes import FLOATS
from difffuzz.case.operator import Operator
from difffuzz.errors import InputError
from difffuzz.exact import arrays
from difffuzz.exact.ball import Arithmetic, Ball
from difffuzz.operators.catalogue import BUILT_IN, named

F = TypeVar("F", bound=Callable[..., Any])
# What `@operator` has defined in this process, for the Python API. A run takes only those of its project's files.
DEFINED: dict[str, Operator] = {}
BUILT_IN_AND_DEFINED = ChainMap(DEFINED, dict(BUILT_IN))


class Formula(np.lib.mixins.NDArrayOperatorsMixin):
    """A ball that looks like an array to numpy, and hands each call to the reference of the operator of that name."""

    def __init__(self, ball: Ball, math: Arithmetic) -> None:
        self.ball, self.math = ball, math
        self.shape, self.ndim = ball.shape, ball.ndim

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **params: Any) -> "Formula":
        return self._apply(ufunc.__name__ if method == "__call__" else f"{ufunc.__name__}_{method}", inputs, params)

    def __array_function__(self, function: Any, types: Any, args: Any, params: dict[str, Any]) -> "Formula":
        return self._apply(function.__name__, args, params)

    def __getattr__(self, name: str) -> Callable[..., "Formula"]:
        if name.startswith("_"):
            raise AttributeError(name)
        return lambda *args, **params: self._apply(name, (self, *args), params)

    def __getitem__(self, index: Any) -> "Formula":
        return Formula(arrays.move(self.ball, lambda values: values[index]), self.math)

    def __bool__(self) -> bool:
        raise InputError("a reference cannot branch on its operands' values; use np.where")

    def _apply(self, name: str, args: Sequence[Any], params: dict[str, Any]) -> "Formula":
        op = named(name, BUILT_IN_AND_DEFINED)
        operands = [self.number(arg) for arg in args if op.elementwise or isinstance(arg, Formula)]
        given = dict(zip(op.params, args[len(operands) :])) | params
        result = op.reference(*operands, **{**op.params, **given})
        return Formula(result[0] if isinstance(result, tuple) else result, self.math)

    def number(self, value: Any) -> Any:
        """Return a number or a formula as a ball of floats."""
        if not isinstance(value, Formula):
            return None if value is None else self.math.constant(float(value))
        ball = value.ball
        return ball if ball.math.floating else Ball(np.asarray(ball.mid, self.math.carrier), ball.rad, self.math)


def operator(*, like: str | None = None, dtypes: Sequence[str] = FLOATS) -> Callable[[F], F]:
    """Define a float operator, named after the function, whose body is its textbook formula in numpy.

    It is elementwise in one or two operands, or takes the operands and parameters of the operator `like`.
    """

    def define(function: F) -> F:
        name, count = function.__name__.lower(), len(inspect.signature(function).parameters)
        if name in BUILT_IN:
            raise InputError(f"difffuzz already has an operator called {name}")
        if like is None and count not in (1, 2):
            raise InputError(f"{name} takes {count} arguments; say which operator it is `like`")
        if not set(taken := tuple(map(dtype_names.named, dtypes))) <= set(FLOATS):
            raise InputError(f"{name} may take only {', '.join(FLOATS)}")

        def reference(*balls: Ball | None, **params: Any) -> Ball:
            math = next(ball.math for ball in balls if ball is not None)
            result = function(*(ball and Formula(ball, math) for ball in balls), **params)
            if not isinstance(result, Formula):
                raise InputError(f"the reference of {name} must compute its result from its operands")
            # A kernel need not keep the sign of zero that this one formula gives.
            ball: Ball = result.number(result)
            return ball.either_zero()

        model = named(like or ("exp" if count == 1 else "hypot"), BUILT_IN_AND_DEFINED)
        fields: dict[str, Any] = {"family": "user", "result": "float", "aliases": (), "points": (), "untie": None}
        fields |= {"built_on": (), "has_start_and_stop": False, "row_rule": None}
        DEFINED[name] = replace(model, name=name, reference=reference, dtypes=taken, derivatives=1, symbol="", **fields)
        return function

    return define
