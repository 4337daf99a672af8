"""Rendering the Markdown templates in which prompts and task texts are kept."""

from functools import cache
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from sciproctor.core.units import format_duration


def render(template: Path, /, **values: object) -> str:
    """Fill in a template, which may include its neighbours. An undefined variable is an error."""
    return _environment(template.parent).get_template(template.name).render(values).strip() + "\n"


@cache
def _environment(folder: Path) -> Environment:
    environment = Environment(
        loader=FileSystemLoader(folder), undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["duration"] = format_duration
    return environment
