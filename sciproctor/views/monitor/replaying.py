"""The screen of `replay`: a run as it stood at the cursor."""

import time

from rich.text import Text
from textual.binding import Binding
from textual.timer import Timer

from sciproctor.views.monitor import palette as p
from sciproctor.views.monitor.feed import Feed, Moment
from sciproctor.views.monitor.run_screen import COMMON_HELP, RunScreen
from sciproctor.views.monitor.widgets import Keys

SPEEDS = (1, 2, 5, 10, 30, 100, 300, 1000)
"""Eligible seconds for each second of play."""
FIRST_SPEED = 10
LONGEST_WAIT_S = 3.0
"""Of play: a longer silence is skipped."""
FRAME_S = 0.1


class ReplayScreen(RunScreen):
    BINDINGS = [
        Binding("space", "play"),
        Binding("plus,equals_sign", "speed(1)"),
        Binding("minus", "speed(-1)"),
    ]
    HELP_KEYS = (
        ("Space", "play or pause"),
        ("+ -", "faster or slower"),
        ("Home End", "the first or last entry"),
        *COMMON_HELP,
    )

    def __init__(self, feed: Feed, start: int = 0) -> None:
        super().__init__(feed)
        self.pane.cursor = start
        self.speed = FIRST_SPEED
        self._player: Timer | None = None
        self._played_s = 0.0
        """The eligible time that play has reached."""
        self._last_frame = self._last_entry = 0.0

    def shown(self) -> tuple[Moment, int]:
        if not self.feed.moments:
            return self.feed.now(), 0
        moment = self.feed.moments[self.pane.cursor]
        return moment._replace(eligible_s=self._played_s) if self._player else moment, self.pane.cursor

    def standing(self) -> tuple[str, str]:
        return "replay" if self.feed.caught_up else "reading", ""

    def footer(self) -> tuple[Keys, Text]:
        keys = [("Space", "pause" if self._player else "play"), ("+ -", "speed")]
        if not self._player:
            keys = [keys[0], ("p c e", "jump"), ("/", "search"), ("Enter", "unfold"), keys[1]]
        speed = (f"▶ {self.speed}×", f"bold {p.GREEN}") if self._player else (f"{self.speed}×", p.MUTED)
        return [*keys, ("o", "overview"), ("g", "grade")], Text.assemble(
            speed, (f"  {self.position()}", p.MUTED)
        )

    def action_play(self) -> None:
        if self._player:
            self.pause()
        elif self.feed.entries:
            start = 0 if self.pane.cursor == len(self.feed.entries) - 1 else self.pane.cursor
            self._played_s = self.feed.entries[start].eligible_s
            self._last_frame = self._last_entry = time.monotonic()
            self._player = self.set_interval(FRAME_S, self._frame)
            self.pane.reveal(start + 1)
        self.redraw()

    def action_speed(self, change: int) -> None:
        self.speed = SPEEDS[min(max(SPEEDS.index(self.speed) + change, 0), len(SPEEDS) - 1)]
        self.redraw()

    def pause(self) -> None:
        if self._player:
            self._player.stop()
            self._player = None
            self.pane.reveal(None)

    def moved(self) -> None:
        if not self.pane.following:  # or else play has begun since
            self.pause()

    def _frame(self) -> None:
        if not self.pane.following:
            return
        now, entries, count = time.monotonic(), self.feed.entries, self.pane.count
        self._played_s += (now - self._last_frame) * self.speed
        self._last_frame = now
        if count < len(entries) and now - self._last_entry > LONGEST_WAIT_S:
            self._played_s = max(self._played_s, entries[count].eligible_s)
        while count < len(entries) and entries[count].eligible_s <= self._played_s:
            count, self._last_entry = count + 1, now
        self.pane.reveal(count)
        if count == len(entries):
            self.pause()
        self.redraw()
