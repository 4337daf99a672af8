"""What is known of a model, from the agent's settings and from LiteLLM's catalogue."""

import os
import re
from dataclasses import dataclass
from urllib.parse import urlsplit

from sciproctor.core.agent import DEFAULT_COMPACT_AT_TOKENS, ModelSettings
from sciproctor.core.config import suggestion
from sciproctor.core.errors import InputError
from sciproctor.proxy.gateway.interface import ModelTraits
from sciproctor.proxy.gateway.library import litellm
from sciproctor.proxy.gateway.wires.common import Json
from sciproctor.record.events import Wire

COMPACT_AT_SHARE_OF_WINDOW = 0.8
EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")

_SEARCHES_THE_WEB = re.compile(
    r":online\b|(^|/)(perplexity/|sonar\b)|-search-(preview|api)|deep-?research|groq/compound", re.IGNORECASE
)
_WEB_OPTIONS = {"plugins", "web_search_options", "search_parameters", "enable_search"}
_CLIENT_FIELDS = {"model", "models", "messages", "input", "contents", "tools", "stream"}


@dataclass(frozen=True)
class Route:
    provider: str
    name: str
    """The model's name at the provider."""
    wire: Wire
    """Requests in this format go to the provider untranslated."""
    entry: Json
    """The model's entry in the catalogue, if it has one."""


def model_traits(model: ModelSettings) -> ModelTraits:
    """Raises `InputError` for settings that no run can use."""
    route = find_route(model)
    window = model.context_window or route.entry.get("max_input_tokens")
    room = int(COMPACT_AT_SHARE_OF_WINDOW * window) if window else DEFAULT_COMPACT_AT_TOKENS
    return ModelTraits(
        id=model.id,
        context_window=window,
        compact_at=model.compact_at or min(DEFAULT_COMPACT_AT_TOKENS, room),
        max_output_tokens=model.max_output_tokens or route.entry.get("max_output_tokens"),
        vision=bool(route.entry.get("supports_vision")) if model.vision is None else model.vision,
        cache_markers=route.provider == "anthropic"
        or (route.provider != "openai" and "claude" in route.name),
        priced=model.prices is not None or bool(route.entry.get("input_cost_per_token")),
    )


def find_route(model: ModelSettings) -> Route:
    _check(model)
    library = litellm()
    prefix, slash, rest = model.id.partition("/")
    providers = [str(getattr(provider, "value", provider)) for provider in library.provider_list]
    if slash and rest and prefix in providers:
        name, provider = rest, prefix  # LiteLLM's own look-up signs in to some providers
    else:
        try:
            name, provider, *_ = library.get_llm_provider(model.id)
        except Exception:
            name = ""
        if not name:
            hint = suggestion(prefix, providers) if slash and rest else "such as anthropic/claude-opus-5"
            raise InputError(f"LiteLLM cannot route the model {model.id!r}; write PROVIDER/NAME ({hint})")
    wire: Wire = "messages" if provider == "anthropic" else "gemini" if provider == "gemini" else "chat"
    if provider == "openai" and (name.startswith("responses/") or not _has_own_server(model)):
        name, wire = name.removeprefix("responses/"), "responses"
    route = Route(provider, name, wire, _entry(provider, name))
    if model.reasoning_effort is not None:
        _check_effort(model.reasoning_effort, route)
    return route


def _check_effort(effort: str, route: Route) -> None:
    """LiteLLM would drop an effort that it cannot use, and the run would be recorded as having had it."""
    if effort not in EFFORTS:
        raise InputError(f"{effort!r} is not a reasoning effort; {suggestion(effort, EFFORTS)}")
    if route.entry or route.wire in ("messages", "gemini"):
        supported = litellm().get_supported_openai_params(route.name, route.provider) or ()
        if "reasoning_effort" not in supported:
            raise InputError(f"LiteLLM knows of no reasoning effort for {route.name}; see provider_options")


def _has_own_server(model: ModelSettings) -> bool:
    base = model.api_base or os.environ.get("OPENAI_BASE_URL") or os.environ.get("OPENAI_API_BASE")
    return bool(base) and not f".{urlsplit(base).hostname!s}".endswith(".api.openai.com")


def _entry(provider: str, name: str) -> Json:
    """Read from the table, since LiteLLM's own look-up asks some servers and guesses at unknown names."""
    table = litellm().model_cost
    bare = table.get(name, {})
    entry: Json = table.get(f"{provider}/{name}") or (
        bare if bare.get("litellm_provider", "").startswith(provider) else {}
    )
    return entry


def _check(model: ModelSettings) -> None:
    if _SEARCHES_THE_WEB.search(model.id):
        raise InputError(f"the model {model.id!r} searches the web by itself, where it can find the answers")
    for name in model.provider_options:
        if name in _WEB_OPTIONS:
            raise InputError(f"the provider option {name!r} would let the model reach the web unfiltered")
        if name in _CLIENT_FIELDS:
            raise InputError(f"{name!r} cannot be a provider option: the gateway sets it")
    if model.api_base is not None and not _is_web_address(model.api_base):
        raise InputError(
            "api_base must be a URL without credentials or a query, such as http://localhost:8000/v1"
        )
    if model.api_key_env is not None and not re.fullmatch(r"[A-Za-z_]\w{0,63}", model.api_key_env):
        raise InputError("api_key_env must be the name of an environment variable, and not the key itself")


def _is_web_address(text: str) -> bool:
    try:
        url = urlsplit(text)
        return (
            url.scheme in ("http", "https")
            and bool(url.hostname)
            and url.port != 0
            and not (url.username or url.password or url.query)
        )
    except ValueError:
        return False
