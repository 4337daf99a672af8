"""Where commands print. Strings are never read as markup, so styling needs a `rich.text.Text`."""

import json
import os
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.console import Console


def console(*, stderr: bool = False) -> "Console":
    """Results go to standard output and progress to standard error. `NO_COLOR` gives plain lines."""
    from rich.console import Console

    plain = False if os.environ.get("NO_COLOR") else None
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False, force_terminal=plain)


def print_json(document: object) -> None:
    print(json.dumps(document, indent=2, allow_nan=False))
