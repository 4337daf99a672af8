"""One run on screen: what `watch` and `replay` have in common."""

import re
from bisect import bisect_left, bisect_right
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal, VerticalScroll
from textual.screen import Screen
from textual.widgets import Input

from sciproctor.core.text import one_line
from sciproctor.views.monitor import palette as p
from sciproctor.views.monitor.feed import Feed, Moment
from sciproctor.views.monitor.grading import LiveGrader
from sciproctor.views.monitor.header import alerts, header_lines
from sciproctor.views.monitor.overview import overview_lines
from sciproctor.views.monitor.pane import TranscriptPane
from sciproctor.views.monitor.widgets import Help, Keys, Lines, key_row

POLL_S = 0.5
READ_SLICE_S = 0.4
"""How long a long log is read before the screen has a turn."""
FIRST_READ_S = 1.0
"""Most logs are read whole in this time, and so are drawn only once."""
WIDE_CELLS = 120
"""From this width on, the overview stands beside the transcript and not in its place."""
OVERVIEW_CELLS = 44
_JUMPS = {"p": "phase", "c": "checkpoint", "e": "error", "w": "web"}
COMMON_HELP: Keys = (
    ("↑ ↓  k j", "step to the previous or next entry"),
    ("PgUp PgDn", "scroll by a page; the mouse wheel works too"),
    ("Enter", "unfold or fold the entry"),
    ("a", "unfold or fold all"),
    ("p c e w", "next phase, checkpoint, error or web decision"),
    ("P C E W", "the previous one"),
    ("/  n N", "search; next and previous match"),
    ("o", "overview: scores, flags, phases, checks, web"),
    ("g", "grade checkpoints, or stop; it takes CPU from a run"),
    ("Esc", "clear the search, or go back"),
    ("q", "quit; a run is not disturbed"),
)


class RunScreen(Screen[None]):
    AUTO_FOCUS = ""
    BINDINGS = [
        Binding("up,k,left", "step(-1)"),
        Binding("down,j,right", "step(1)"),
        Binding("pageup", "page(-1)"),
        Binding("pagedown", "page(1)"),
        Binding("home", "start"),
        Binding("end,G", "end"),
        Binding("enter", "fold"),
        Binding("a", "fold_all"),
        *(Binding(key, f"jump('{kind}', 1)") for key, kind in _JUMPS.items()),
        *(Binding(key.upper(), f"jump('{kind}', -1)") for key, kind in _JUMPS.items()),
        Binding("slash", "search"),
        Binding("n", "match(1)"),
        Binding("N", "match(-1)"),
        Binding("o,tab", "overview"),
        Binding("g", "grade"),
        Binding("question_mark", "help"),
        Binding("escape", "back"),
    ]
    HELP_KEYS: ClassVar[Keys] = COMMON_HELP

    def __init__(self, feed: Feed, *, grade: bool = False) -> None:
        super().__init__()
        self.feed = feed
        self.pane = TranscriptPane(feed)
        self._header, self._alerts = Lines(id="header"), Lines(id="alerts")
        self._overview, self._footer = Lines(), Lines(id="keys")
        self._side = VerticalScroll(self._overview, id="overview", can_focus=False)
        self._search = Input(placeholder="Search the transcript", compact=True, disabled=True)
        self._overview_toggled = False
        self._note = ""
        self._labels: object = None
        """What the checkpoints' entries were last drawn with: their results and the run's flags."""
        self._grade_at_start = grade
        self._grader: LiveGrader | None = None
        self._stopped_graders: list[LiveGrader] = []

    def shown(self) -> tuple[Moment, int]:
        """The moment that the header and the overview show, and its last entry."""
        raise NotImplementedError

    def footer(self) -> tuple[Keys, Text]:
        """The keys to show, the most useful first, and a note on the position."""
        raise NotImplementedError

    def standing(self) -> tuple[str, str]:
        return self.feed.standing()

    def moved(self) -> None:
        """The user has moved the cursor or the view."""

    def compose(self) -> ComposeResult:
        yield self._header
        yield self._alerts
        yield Horizontal(self.pane, self._side)
        yield self._search
        yield self._footer

    def on_mount(self) -> None:
        if self._grade_at_start:
            self.action_grade()
        self._poll(FIRST_READ_S)
        self.set_interval(POLL_S, self._poll_if_idle)

    def on_unmount(self) -> None:
        for grader in filter(None, [self._grader, *self._stopped_graders]):
            grader.close()

    def on_resize(self) -> None:
        self.redraw()

    def on_transcript_pane_moved(self) -> None:
        self._note = ""
        self.moved()
        self.redraw()

    def _poll_if_idle(self) -> None:
        if self.feed.caught_up:
            self._poll()

    def _poll(self, most_s: float = READ_SLICE_S) -> None:
        self.feed.poll(most_s)
        if self._grader:
            self._grader.poll()
        if self.feed.caught_up or not self.pane.following:
            labels = (dict(self.feed.results), len(self.feed.state.flags))
            self.pane.sync(relabel=labels != self._labels)
            self._labels = labels
        self.redraw()
        if not self.feed.caught_up:
            self.set_timer(0.01, self._poll)

    def redraw(self) -> None:
        width, (moment, index) = max(20, self.app.size.width - 2), self.shown()
        is_wide = self.app.size.width >= WIDE_CELLS
        self._side.display = is_wide != self._overview_toggled
        self.pane.display = is_wide or not self._overview_toggled
        self._side.styles.width = OVERVIEW_CELLS if is_wide else "1fr"
        state, message = self.standing()
        self._header.show(header_lines(self.feed, state, moment, width, self._grading(moment)))
        failure = self._grader.failure if self._grader else ""
        trouble = [Text(one_line(f"Cannot grade: {failure}", 300), p.RED)] if failure else []
        self._alerts.show([*alerts(self.feed, state, message), *trouble])
        if self._side.display:
            cells = (OVERVIEW_CELLS if is_wide else self.app.size.width) - 4
            self._overview.show(overview_lines(self.feed, moment, index, max(20, cells)))
        keys, note = self.footer()
        if not self.pane.display:
            keys = [("o", "transcript"), ("↑↓", "scroll"), ("g", "grade")]
        elif self.pane.sought:
            keys = [("n N", "match"), ("Esc", "clear"), *keys]
        if self._search.disabled:
            self._footer.show([key_row(keys, Text(self._note, p.YELLOW) if self._note else note, width)])

    def position(self) -> str:
        return f"{min(self.pane.cursor + 1, self.pane.count):,}/{len(self.feed.entries):,}"

    def _grading(self, moment: Moment) -> str:
        if self._grader and not self._grader.failure:
            return f"grading #{self._grader.current}…" if self._grader.current else "grading on"
        return "g grades" if len(self.feed.graded(moment.checkpoints)) < moment.checkpoints else ""

    def _tell(self, note: str) -> None:
        self._note = note
        self.redraw()

    def action_step(self, direction: int) -> None:
        if self.pane.display:
            self.pane.step(direction)
        else:
            self._side.scroll_relative(y=direction, animate=False)

    def action_page(self, direction: int) -> None:
        if self.pane.display:
            self.pane.scroll_rows(direction * max(1, self.pane.size.height - 2))
        else:
            self._side.scroll_relative(y=direction * self._side.size.height, animate=False)

    def action_start(self) -> None:
        self.pane.jump(0)

    def action_end(self) -> None:
        self.pane.jump(len(self.feed.entries) - 1)

    def action_fold(self) -> None:
        self.pane.toggle()

    def action_fold_all(self) -> None:
        self.pane.toggle_all()

    def action_jump(self, kind: str, direction: int) -> None:
        """To the next or previous entry of a kind, going round at the ends."""
        marks, cursor = self.feed.marks[kind], self.pane.cursor
        if marks:
            place = bisect_right(marks, cursor) if direction > 0 else bisect_left(marks, cursor) - 1
            self.pane.jump(marks[place % len(marks)])
        else:
            self._tell(f"no {kind.replace('web', 'web decision')}")

    def action_search(self) -> None:
        self._search.disabled, self._search.value, self._footer.display = False, "", False
        self.set_focus(self._search)

    def on_input_submitted(self, event: Input.Submitted) -> None:
        self._close_search()
        self.pane.sought = re.compile(f"({re.escape(event.value)})", re.IGNORECASE) if event.value else None
        self._find(self.pane.cursor, -1 if self.pane.following else 1)

    def action_match(self, direction: int) -> None:
        self._find(self.pane.cursor + direction, direction)

    def _find(self, start: int, direction: int) -> None:
        self.pane.refresh()
        if not self.pane.find(start, direction):
            self._tell("no match" if self.pane.sought else "/ searches")

    def _close_search(self) -> None:
        self.set_focus(None)
        self._search.disabled, self._footer.display = True, True

    def action_overview(self) -> None:
        self._overview_toggled = not self._overview_toggled
        self.redraw()

    def action_grade(self) -> None:
        stopping, self._grader = self._grader, None
        if stopping:
            stopping.cancel()
            self._stopped_graders.append(stopping)
        if not stopping or stopping.failure:
            self._grader = LiveGrader(self.feed)
            self._grader.poll()
        self.redraw()

    def action_help(self) -> None:
        self.app.push_screen(Help(self.HELP_KEYS))

    def action_back(self) -> None:
        if not self._search.disabled:
            self._close_search()
        elif not self.pane.display:
            self._overview_toggled = False
        elif self.pane.sought:
            self.pane.sought = None
            self.pane.refresh()
        elif len(self.app.screen_stack) > 1:
            self.dismiss()
        self._tell("")
