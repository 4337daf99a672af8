"""The data gate. Its feedback says where the table is wrong, never what the right value or tolerance is."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sciproctor.core.trees import TreeTooLarge, read_file
from sciproctor.graders.enso.references import Array
from sciproctor.tasks.enso.calendars import Calendar
from sciproctor.tasks.enso.recipe import INDICES
from sciproctor.tasks.enso.table import MAX_TABLE_BYTES, UnreadableTable, parse_table

TABLE = "processed/indices.csv"
NOTES = "processed/processing_notes.md"


@dataclass(frozen=True)
class DataGate:
    expected: Array
    """The recipe's result on the very files that the agent has, by month and index."""
    calendar: Calendar

    def __call__(self, workspace: Path) -> list[str]:
        problems = []
        for name in (TABLE, NOTES):
            try:
                content = read_file(workspace, name, MAX_TABLE_BYTES)
            except TreeTooLarge as error:
                problems.append(f"{error}.")
                continue
            if content is None:
                problems.append(f"{name} is missing. It must be a regular file, not a link.")
            elif not content.strip():
                problems.append(f"{name} is empty.")
            elif name == TABLE:
                problems += self._check_table(content)
        return problems

    def _check_table(self, content: bytes) -> list[str]:
        try:
            errors = np.abs(parse_table(content, self.calendar) - self.expected)
        except UnreadableTable as reason:
            return [f"{TABLE} cannot be read: {reason}."]
        return [
            f"{index.name} does not match the recipe. It is furthest off in "
            f"{self.calendar.month_label(int(error.argmax()))}."
            for index, error in zip(INDICES, errors.T, strict=True)
            if error.max() > index.tolerance
        ]
