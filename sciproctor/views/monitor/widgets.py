"""What the screens share: lines that redraw only when they change, the row of keys, and the help."""

from collections.abc import Iterable, Sequence

from rich.table import Table
from rich.text import Text
from textual import events
from textual.app import ComposeResult
from textual.containers import VerticalScroll
from textual.screen import ModalScreen
from textual.widgets import Static

from sciproctor.views.monitor import palette as p
from sciproctor.views.monitor.header import fitted, spread

Keys = Sequence[tuple[str, str]]
"""Keys, each with what it does."""


class Lines(Static):
    _shown: Text | None = None

    def show(self, lines: Iterable[Text]) -> None:
        text = Text("\n").join(lines)
        if text != self._shown:
            self._shown = text
            self.update(text)
            self.display = bool(text)


def key_row(keys: Keys, note: Text, width: int) -> Text:
    """The first keys that fit, and always the ones for help and quitting."""

    def hint(key: str, meaning: str) -> Text:
        return Text.assemble((key, f"bold {p.TEXT}"), (f" {meaning}", p.MUTED))

    always = Text("  ").join([hint("?", "keys"), hint("q", "quit")])
    first = fitted((hint(*key) for key in keys), max(1, width - always.cell_len - note.cell_len - 4), "  ")
    return spread(Text("  ").join([first, always]), note, width)


class Help(ModalScreen[None]):
    def __init__(self, keys: Keys) -> None:
        super().__init__()
        self._keys = keys

    def compose(self) -> ComposeResult:
        table = Table.grid(padding=(0, 2))
        table.add_column(style=f"bold {p.TEXT}", justify="right", no_wrap=True)
        table.add_column(style=p.MUTED)
        for key, meaning in self._keys:
            table.add_row(Text(key), Text(meaning))
        with VerticalScroll() as box:
            box.border_title, box.border_subtitle = "Keys", "any key closes"
            yield Static(table)

    def on_key(self, event: events.Key) -> None:
        if event.key not in ("up", "down"):
            event.stop()
            self.dismiss()

    def on_click(self) -> None:
        self.dismiss()
