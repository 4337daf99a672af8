"""The native scaffold's own prompts."""

from pathlib import Path

from sciproctor.core.templates import render


def text(template: str, /, **values: object) -> str:
    return render(Path(__file__).with_name("templates") / f"{template}.md", **values)
