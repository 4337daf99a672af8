"""Where a model can keep something between calls: on itself, its class and its module."""

import sys
from collections import deque
from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np

DEPTH = 3
MAX_ITEMS = 64


def attributes(model: Any) -> Iterator[object]:
    for owner in (model, type(model), sys.modules.get(type(model).__module__)):
        yield from (value for name, value in getattr(owner, "__dict__", {}).items() if name[:2] != "__")


def fingerprint(model: Any) -> list[object]:
    """Changes when the model counts its calls or adds something up, even if that has no effect yet."""
    return [_mark(value, DEPTH) for value in attributes(model)]


def _mark(value: object, depth: int) -> object:
    if isinstance(value, np.ndarray):
        return value.flat[:MAX_ITEMS].tobytes()
    if isinstance(value, float | np.generic):
        return repr(value)
    if isinstance(value, int):
        return value
    if isinstance(value, dict | list | tuple | set | deque) and depth:
        items = value.values() if isinstance(value, dict) else value
        return len(value), [_mark(item, depth - 1) for item in islice(items, MAX_ITEMS)]
    return None
