"""What the run's log says of the conversation that a command-line agent is in."""

from dataclasses import dataclass

from sciproctor.record.events import AnyEvent, ModelCall, Notice, TurnStarted, WaitStarted

RESTART_NOTICE = (
    "The agent's program cannot continue its conversation, so it is given the opening prompt again"
)


@dataclass
class Conversation:
    """A fold over the log, so it is the same after the harness has been killed and started again."""

    number: int | None = None
    opening: str = ""
    restart: int = 0
    """The `seq` of the notice of the latest restart that the model answered, or 0."""
    signs_of_life: int = 0
    """Answered calls and waits for the provider: while these grow, the program is not stuck."""
    _unanswered_restart: int = 0

    def see(self, event: AnyEvent) -> None:
        match event:
            case TurnStarted():
                self._unanswered_restart = 0
                if event.conversation != self.number:
                    self.number, self.opening, self.restart = event.conversation, event.prompt, 0
            case Notice() if event.message.startswith(RESTART_NOTICE):
                self._unanswered_restart = event.seq
            case ModelCall():
                self.restart = self._unanswered_restart or self.restart
                self.signs_of_life += 1
            case WaitStarted():
                self.signs_of_life += 1
