"""Messages between a worker and its client. Arrays cross as raw bytes: numpy 1 cannot read numpy 2's pickles."""

from __future__ import annotations

import io
import pickle
from multiprocessing.connection import Connection
from typing import Any

import numpy as np

from difffuzz.case.dtypes import Array


def _rebuild(raw: bytearray, dtype: str, shape: tuple[int, ...]) -> Array:
    return np.ndarray(shape, dtype, raw)


def _reduce(array: Array) -> tuple[Any, ...]:
    """A writable buffer is pickled without a copy, and comes out as a bytearray."""
    raw = pickle.PickleBuffer(np.require(array, requirements=["C", "W"]).reshape(-1).view(np.uint8))
    return _rebuild, (raw, array.dtype.str, array.shape)


class _Pickler(pickle.Pickler):
    dispatch_table = {np.ndarray: _reduce}  # noqa: RUF012


def send(connection: Connection[Any, Any], message: Any) -> None:
    stream = io.BytesIO()
    _Pickler(stream, protocol=5).dump(message)
    connection.send_bytes(stream.getbuffer())
