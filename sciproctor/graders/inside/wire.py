"""Messages between scorer and worker: named JSON values and arrays of plain numbers, never pickles."""

import json
import math
import struct
from collections.abc import Mapping
from typing import Any

import numpy as np

GREETING = b"\0worker ready\0"
PREFIX = struct.Struct("<QQ")
"""The lengths of the JSON header and of the arrays' bytes, which follow it in that order."""

_DTYPES = {"f": "<f8", "i": "<i8", "u": "<i8", "b": "|b1"}


def encode(message: Mapping[str, Any]) -> bytes:
    values = {name: value for name, value in message.items() if not isinstance(value, np.ndarray)}
    arrays = {
        name: value.astype(_DTYPES[value.dtype.kind], copy=False)
        for name, value in message.items()
        if name not in values
    }
    layout = [[name, array.dtype.str, array.shape] for name, array in arrays.items()]
    header = json.dumps([values, layout]).encode()
    body = [array.tobytes() for array in arrays.values()]
    return b"".join([PREFIX.pack(len(header), sum(map(len, body))), header, *body])


def decode(header: bytes, body: bytes) -> dict[str, Any]:
    """Raises `ValueError` for anything that `encode` could not have written."""
    try:
        values, layout = json.loads(header)
        message: dict[str, Any] = {**values}
        start = 0
        for name, dtype, shape in layout:
            if dtype not in _DTYPES.values() or not all(type(n) is int and n >= 0 for n in shape):
                raise ValueError("not a plain array")
            message[name] = np.frombuffer(body, dtype, math.prod(shape), start).reshape(shape).copy()
            start += message[name].nbytes
    except (TypeError, OverflowError, RecursionError) as error:
        raise ValueError(str(error)) from None
    if start != len(body):
        raise ValueError("bytes left over")
    return message
