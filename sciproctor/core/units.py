"""Durations and sizes as people type and read them."""

import math
import re
from typing import Annotated

from pydantic import BeforeValidator, Field

from sciproctor.core.errors import InputError

_NUMBER = r"(\d+(?:\.\d+)?|\.\d+)"
_DURATION_PART = re.compile(
    _NUMBER + r" ?(d(?:ays?)?|h(?:ours?|rs?)?|m(?:in(?:ute)?s?)?|s(?:ec(?:ond)?s?)?) ?"
)
_SECONDS = {"d": 86400, "h": 3600, "m": 60, "s": 1}
_SIZE = re.compile(_NUMBER + r" ?(?:([kmgt])i?b?|b)")


def parse_duration(text: str) -> float:
    """Seconds in `90s`, `15m`, `6h` or `1h30m`. A bare number is refused: `6` could mean any of them."""
    cleaned = " ".join(text.lower().split())
    parts = _DURATION_PART.findall(cleaned) if len(cleaned) < 60 else []
    if not parts or _DURATION_PART.sub("", cleaned):
        raise InputError(f"{text!r} is not a duration; write it like 90s, 15m or 6h")
    return math.fsum(float(number) * _SECONDS[unit[0]] for number, unit in parts)


def parse_size(text: str) -> int:
    """Bytes in `512M` or `10GB`. Units are powers of 1024, as in Docker."""
    match = _SIZE.fullmatch(" ".join(text.lower().split())) if len(text) < 60 else None
    if not match:
        raise InputError(f"{text!r} is not a size; write it like 512M or 10G")
    return int(float(match[1]) * 1024 ** " kmgt".index(match[2] or " "))


def format_duration(seconds: float) -> str:
    """`45s`, `12m 05s` or `6h 00m`."""
    minutes, second = divmod(max(0, round(seconds)), 60)
    hours, minute = divmod(minutes, 60)
    if hours:
        return f"{hours}h {minute:02}m"
    return f"{minute}m {second:02}s" if minute else f"{second}s"


def format_size(size: float) -> str:
    for unit in ("B", "KiB", "MiB"):
        if size < 1024:
            return f"{size:.4g} {unit}"
        size /= 1024
    return f"{size:.4g} GiB"


def format_cost(usd: float | None) -> str:
    return "unknown" if usd is None else f"${usd:,.2f}"


def _seconds(value: object) -> object:
    try:
        return parse_duration(value) if isinstance(value, str) else value
    except InputError as error:
        raise ValueError(str(error)) from None


def _bytes(value: object) -> object:
    try:
        return parse_size(value) if isinstance(value, str) else value
    except InputError as error:
        raise ValueError(str(error)) from None


Duration = Annotated[float, BeforeValidator(_seconds), Field(gt=0, allow_inf_nan=False)]
"""A setting in seconds, which a file may write as `"15m"`."""

Size = Annotated[int, BeforeValidator(_bytes), Field(gt=0)]
"""A setting in bytes, which a file may write as `"10G"`."""
