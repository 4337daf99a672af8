"""The screen of `watch`: a run as it stands now."""

from rich.text import Text
from textual.binding import Binding

from sciproctor.core.units import format_duration
from sciproctor.views.monitor import palette as p
from sciproctor.views.monitor.feed import Feed, Moment
from sciproctor.views.monitor.replaying import ReplayScreen
from sciproctor.views.monitor.run_screen import COMMON_HELP, RunScreen
from sciproctor.views.monitor.widgets import Keys

QUIET_S = 60
"""After this long without a new entry, the screen says how long it has been."""


class WatchScreen(RunScreen):
    BINDINGS = [Binding("f", "end"), Binding("r", "replay")]
    HELP_KEYS = (
        ("f  End", "follow the newest entry; Home goes to the first"),
        ("r", "replay from the entry"),
        *COMMON_HELP,
    )

    def __init__(self, feed: Feed, *, grade: bool = False) -> None:
        super().__init__(feed, grade=grade)
        self.pane.following = self.pane.sticky = True

    def shown(self) -> tuple[Moment, int]:
        return self.feed.now(), len(self.feed.entries)

    def footer(self) -> tuple[Keys, Text]:
        keys = [("o", "overview"), ("/", "search"), ("p c e", "jump"), ("g", "grade"), ("r", "replay")]
        if self.app.screen_stack[0] is not self:
            keys.insert(0, ("Esc", "runs"))
        if self.pane.following:
            return [("↑↓", "step"), *keys], self._following_note()
        return [("f", "follow"), ("Enter", "unfold"), *keys], Text(self.position(), p.MUTED)

    def _following_note(self) -> Text:
        if not (self.feed.is_live and self.feed.entries):
            return Text(self.position(), p.MUTED)
        quiet_s = self.feed.uptime() - self.feed.entries[-1].event.uptime
        if quiet_s < QUIET_S:
            return Text("following", p.GREEN)
        return Text(f"quiet {format_duration(quiet_s)}", p.MUTED)

    def action_end(self) -> None:
        self.pane.follow()

    def action_replay(self) -> None:
        self.app.push_screen(ReplayScreen(self.feed, 0 if self.pane.following else self.pane.cursor))
