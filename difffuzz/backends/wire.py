"""Messages between a worker and its client. Arrays cross as raw bytes: numpy 1 cannot read numpy 2's pickles."""

from __future__ import annotations

import functools
import io
import pickle
from dataclasses import replace
from multiprocessing.connection import Connection
from typing import Any

import numpy as np

from difffuzz.case.dtypes import Array
from difffuzz.case.operator import Operator


def _rebuild(raw: bytearray, dtype: str, shape: tuple[int, ...]) -> Array:
    return np.ndarray(shape, dtype, raw)


def _reduce(array: Array) -> tuple[Any, ...]:
    """Pickle an array. A writable buffer goes without a copy, and comes out as a bytearray."""
    raw = pickle.PickleBuffer((array if array.flags.carray else array.copy()).reshape(-1).view(np.uint8))
    return _rebuild, (raw, array.dtype.str, array.shape)


@functools.cache
def _reduce_operator(op: Operator) -> tuple[Any, ...]:
    """Pickle an operator without its references, which a worker could not import."""
    return _operator, (pickle.dumps(replace(op, reference=NotImplementedError, untie=None, row_rule=None)),)


@functools.cache
def _operator(record: bytes) -> Any:
    return pickle.loads(record)


class _Pickler(pickle.Pickler):
    dispatch_table = {np.ndarray: _reduce, Operator: _reduce_operator}  # noqa: RUF012


def pickled(message: Any) -> memoryview:
    stream = io.BytesIO()
    _Pickler(stream, protocol=5).dump(message)
    return stream.getbuffer()


def send(connection: Connection[Any, Any], message: Any) -> None:
    connection.send_bytes(pickled(message))
