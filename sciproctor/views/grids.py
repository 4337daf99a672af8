"""Tables as plain values, so that a page and the terminal show the same one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from rich import box
from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from sciproctor.core.text import printable

ABSENT = "–"


@dataclass(frozen=True)
class Whisker:
    """A score and its interval as shares of the room that a page has for drawing them."""

    low: float
    at: float
    high: float


@dataclass(frozen=True)
class Cell:
    text: str = ""
    below: str = ""
    warning: str = ""
    strong: bool = False
    whisker: Whisker | None = None


@dataclass(frozen=True)
class Grid:
    title: str
    header: Sequence[Cell]
    rows: Sequence[Sequence[Cell]]
    note: str = ""
    labels: int = 1
    """How many columns hold words, and so are set to the left."""


def spoken(name: str) -> str:
    return name.replace("_", " ")


def number(value: float | None, digits: int = 4) -> str:
    return ABSENT if value is None else f"{value:.{digits}f}"


def score_header(weights: Mapping[str, float]) -> list[Cell]:
    return [Cell(spoken(name), f"× {weight:g}" if weight else "beside") for name, weight in weights.items()]


def published_grid(published: Mapping[str, Mapping[str, float]], digits: int = 4) -> Grid:
    names = list(dict.fromkeys(name for scores in published.values() for name in scores))
    rows = [
        [Cell(system), *(Cell(number(scores.get(name), digits)) for name in names)]
        for system, scores in published.items()
    ]
    note = (
        "On the same data, but under the authors' own harness and limits, so they are not ranked with these."
    )
    return Grid("Published scores", [Cell("system"), *(Cell(spoken(name)) for name in names)], rows, note)


def render_grid(grid: Grid) -> RenderableType:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 0))
    for position, cell in enumerate(grid.header):
        is_label = position < grid.labels
        widest = max(len(line) for row in [*grid.rows, grid.header] for line in _words(row[position]))
        justify, least = ("left", None) if is_label and widest > 5 else ("right", widest)
        table.add_column(_text(cell), justify=justify, width=least, overflow="fold")  # type: ignore[arg-type]
    for row in grid.rows:
        table.add_row(*map(_text, row))
    note = [Text(printable(grid.note), style="dim")] if grid.note else []
    return Group(Text(printable(f"\n{grid.title}"), style="bold"), table, *note)


def _words(cell: Cell) -> list[str]:
    return ["", *cell.text.split(), cell.below, *cell.warning.split()]


def _text(cell: Cell) -> Text:
    parts = ((cell.text, "bold" * cell.strong), (cell.below, "dim"), (cell.warning, "yellow"))
    return Text("\n").join(Text(printable(text), style) for text, style in parts if text)
