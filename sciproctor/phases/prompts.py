"""The protocol's own prompts, which wrap each phase's brief."""

from pathlib import Path

from sciproctor.core.templates import render

_FOLDER = Path(__file__).with_name("templates")


def prompt(template: str, /, **values: object) -> str:
    return render(_FOLDER / f"{template}.md", **values)


def template_texts() -> dict[str, str]:
    return {path.name: path.read_text(encoding="utf-8") for path in sorted(_FOLDER.glob("*.md"))}
