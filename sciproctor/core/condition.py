"""A condition: what the agent may know."""

from typing import Literal

from sciproctor.core.config import Settings


class BlockedWork(Settings):
    """A publication or repository that is out of bounds."""

    title: str
    identifiers: tuple[str, ...] = ()
    """Such as `arXiv:2402.04585`, a DOI or an address, as they are shown to the agent."""


class WebSettings(Settings):
    allow_data: bool = False
    """Whether observations may be downloaded. If so, held-out years can reach the agent."""


class Condition(Settings):
    format: Literal[1] = 1
    name: str = "offline"
    description: str = ""
    anonymize_calendar: bool = False
    web: WebSettings | None = None
    """None when there is no web access."""
