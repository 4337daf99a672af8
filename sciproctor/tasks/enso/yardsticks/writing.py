"""Writing the seasonal model of `model.py`, with given coefficients, as a submission."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from sciproctor.core.files import cache_dir
from sciproctor.core.trees import Tree
from sciproctor.tasks.enso.data.checksums import build_checked
from sciproctor.tasks.enso.yardsticks import model

SIGNIFICANT_DIGITS = 5


def rounded(value: Any) -> Any:
    """Plain numbers, short enough to be the same on machines whose last digits differ."""
    if isinstance(value, dict):
        return {key: rounded(item) for key, item in value.items()}
    if np.ndim(value):
        return [rounded(item) for item in value]
    return float(f"{round(value, 10) + 0.0:.{SIGNIFICANT_DIGITS}g}")


def submission(params: model.Params, card: str) -> Tree:
    """Its params.json has a line for each equation."""
    tables = []
    for name, table in params.items():
        rows = ",\n".join(f'    "{equation}": {json.dumps(row)}' for equation, row in table.items())
        tables.append(f'  "{name}": {{\n{rows}\n  }}')
    return Tree(
        {
            "model.py": Path(model.__file__).read_bytes(),
            "params.json": ("{\n" + ",\n".join(tables) + "\n}\n").encode(),
            "model_card.md": f"{card}\nThe top of `model.py` says how to read `params.json`.\n".encode(),
        }
    )


def cached(tree: Tree) -> Path:
    """A folder in the cache that holds these files, and is named by them."""
    folder = cache_dir() / "yardsticks" / tree.digest()[:24]
    build_checked(folder, tree.write)
    return folder
