"""The settings of an agent system: a scaffold and the model it drives."""

from typing import Any

from pydantic import Field

from sciproctor.core.config import Settings
from sciproctor.core.units import Duration

DEFAULT_COMPACT_AT_TOKENS = 200_000


class Prices(Settings):
    """US dollars per million tokens. Cached tokens cost the same as other input unless priced here."""

    input: float = Field(ge=0)
    output: float = Field(ge=0)
    cache_read: float | None = Field(None, ge=0)
    cache_write: float | None = Field(None, ge=0)


class ModelSettings(Settings):
    """How the gateway reaches a model. These are stored in the run's folder, so they never hold a key."""

    id: str = Field(min_length=1)
    """LiteLLM's name for it, such as `anthropic/claude-opus-5`."""
    api_base: str | None = None
    api_key_env: str | None = None
    """The variable that holds the key, if it is not the provider's usual one."""
    reasoning_effort: str | None = None
    context_window: int | None = Field(None, gt=0)
    compact_at: int | None = Field(None, gt=0)
    max_output_tokens: int | None = Field(None, gt=0)
    vision: bool | None = None
    prices: Prices | None = None
    provider_options: dict[str, Any] = {}
    """Added to the body of each request, such as an OpenRouter provider pin."""
    stall_timeout: Duration = 900


class AgentSettings(Settings):
    """An agent system, fully resolved: a run can be resumed from this without the file it came from."""

    name: str
    scaffold: str
    """The entry point of the class that drives it."""
    model: ModelSettings | None = None
    options: dict[str, Any] = {}
    """The scaffold's own settings, which the scaffold validates."""
