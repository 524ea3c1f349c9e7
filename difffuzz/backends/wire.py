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


class _Pickler(pickle.Pickler):
    dispatch_table = {np.ndarray: lambda a: (_rebuild, (bytearray(a.tobytes()), a.dtype.str, a.shape))}  # noqa: RUF012


def send(connection: Connection[Any, Any], message: Any) -> None:
    stream = io.BytesIO()
    _Pickler(stream, protocol=5).dump(message)
    connection.send_bytes(stream.getbuffer())
