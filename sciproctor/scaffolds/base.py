"""The scaffold interface: how the engine drives an agent system, one turn at a time."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Literal

from sciproctor.core.agent import AgentSettings
from sciproctor.proxy.gateway.interface import ModelClient
from sciproctor.record.log import EventLog
from sciproctor.sandbox.base import Mount, Sandbox

WORKSPACE = "/workspace"
HOME = "/home/agent"


@dataclass(frozen=True)
class Turn:
    prompt: str
    phase: str
    conversation: int
    fresh: bool
    """Whether the conversation starts here. If not it goes on, perhaps after the harness was restarted."""


@dataclass(frozen=True)
class TurnEnd:
    outcome: Literal["stopped", "finished", "crashed"] = "stopped"
    """`finished` says that more turns would add nothing, which only a scaffold without a model may say."""
    detail: str = ""


@dataclass(frozen=True)
class Desk:
    """What a scaffold works with during a turn."""

    sandbox: Sandbox
    """Running, with `WORKSPACE` as working directory and `HOME` kept between turns."""
    env: Mapping[str, str]
    """To be set for every program that the agent starts: the web filter's settings, if there is one."""
    model: ModelClient | None
    gateway_url: str | None
    """Where programs inside the sandbox reach the model, with any key."""
    web: bool
    log: EventLog
    time_left: Callable[[], float]
    """Eligible seconds until this turn is cut off."""
    baseline: Path | None = None
    """The task's baseline scripts, on the host."""


class Scaffold(ABC):
    uses_model: ClassVar[bool] = True
    calls_from_sandbox: ClassVar[bool] = True
    """If not, the scaffold calls `Desk.model` and the gateway cannot be reached from inside."""

    def __init__(self, agent: AgentSettings) -> None:
        """Raises `InputError` if `agent.options` are not this scaffold's."""
        self.agent = agent

    @property
    def version(self) -> str | None:
        """Of the agent's own program, for the record."""
        return None

    async def install(self, backend: type[Sandbox]) -> Sequence[Mount]:
        """Fetch the agent's programs, before the clock starts. Returns where the sandbox is to see them."""
        return ()

    @abstractmethod
    async def turn(self, turn: Turn, desk: Desk) -> TurnEnd:
        """Let the agent work on the prompt until it stops. The engine cancels this when time is up."""
