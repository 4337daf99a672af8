"""What the gateway offers to scaffolds, and what it asks of the engine."""

from dataclasses import dataclass
from typing import Any, Protocol

from sciproctor.core.errors import ProctorError


@dataclass(frozen=True)
class ModelTraits:
    """The run's model, from the agent's settings and from what LiteLLM knows of it."""

    id: str
    context_window: int | None
    compact_at: int
    """The size of context, in tokens, at which a conversation should be compacted."""
    max_output_tokens: int | None
    vision: bool
    cache_markers: bool
    """Whether the provider caches a prompt only where it carries `cache_control` markers."""
    priced: bool


class ModelClient(Protocol):
    """The run's model, for a scaffold that runs on the host."""

    @property
    def traits(self) -> ModelTraits: ...

    async def chat(self, request: dict[str, Any]) -> dict[str, Any]:
        """Answer an OpenAI Chat Completions request with a response that has at least one choice.

        The call is logged, and provider faults are waited out. Raises `ModelRefusal` or `RunSuspended`.
        """


class RunControl(Protocol):
    """The engine's side of pause accounting."""

    async def admit(self) -> None:
        """Awaited before each attempt. Raises `RunSuspended`, or `ModelRefusal` when no turn is running."""

    async def wait(self, seconds: float, cause: str, message: str) -> None:
        """Wait for the provider, credited, with the sandbox frozen. Raises `RunSuspended`."""

    async def thawed(self) -> None:
        """Return when the sandbox is not frozen. Awaited before a reply is handed over."""

    def abort(self, error: ProctorError) -> None:
        """Stop the run for a `RunSuspended` or `RecordError` met while serving a program in the sandbox."""
