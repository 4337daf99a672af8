"""Keeping text that others wrote harmless."""

import re

# Control characters other than tab and newline, bidirectional overrides, and lone surrogates.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """`text` with everything a terminal would act on spelled out, as in `\\x1b`."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


def one_line(text: str, width: int = 120) -> str:
    """The start of `text` as a single printable line of at most `width` characters."""
    line = printable(" ".join(text[: width * 20].split()))
    return line if len(line) <= width else line[: width - 1] + "…"
