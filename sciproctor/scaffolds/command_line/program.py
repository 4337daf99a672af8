"""What an agent file says of a command-line program."""

from sciproctor.core.config import Settings


class Program(Settings):
    version: str | None = None
    conda: tuple[str, ...] = ()
    install: str | None = None
    first_turn: tuple[str, ...]
    next_turn: tuple[str, ...] | None = None
    env: dict[str, str] = {}
    files: dict[str, str] = {}
