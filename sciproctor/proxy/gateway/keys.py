"""The provider's key: where it comes from, and keeping it out of everything that leaves the gateway."""

import json
import os
import re
from typing import Any
from urllib.parse import quote

from sciproctor.core.agent import ModelSettings
from sciproctor.core.errors import RunSuspended
from sciproctor.proxy.gateway.traits import Route
from sciproctor.proxy.gateway.wires.common import Json

MIN_SECRET_CHARS = 8
MIN_SECRET_CHARS_IN_REPLIES = 16
"""A shorter value may be a placeholder such as `anything`, and redacting it would garble the model's code."""

_SECRET_NAME = re.compile(r"_(KEY|TOKEN|SECRET)$")
_USUAL_NAMES = {
    "anthropic": ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"),
    "gemini": ("GEMINI_API_KEY", "GOOGLE_API_KEY"),
    "openai": ("OPENAI_API_KEY",),
    "openrouter": ("OPENROUTER_API_KEY", "OR_API_KEY"),
}
_NO_KEY = "none"


def find_key(model: ModelSettings, route: Route) -> str | None:
    """The key to send, or None for LiteLLM to find the provider's credentials in its usual way."""
    names = (model.api_key_env,) if model.api_key_env else _USUAL_NAMES.get(route.provider, ())
    name = next((name for name in names if os.environ.get(name, "").strip()), None)
    if name is not None:
        key = os.environ[name].strip()
        if not re.fullmatch("[ -~]+", key):
            raise RunSuspended(f"the key in {name} holds characters that cannot be sent; set it again")
        return None if name == "ANTHROPIC_AUTH_TOKEN" and not model.api_key_env else key
    if names and (model.api_key_env or not model.api_base):
        raise RunSuspended(f"there is no key for {model.id}; set the environment variable {names[0]}")
    return _NO_KEY if names else None


class Redactor:
    """Knows every secret in the environment, since LiteLLM may pick any of them for a provider."""

    def __init__(self, model: ModelSettings, min_chars: int) -> None:
        names = [name for name in os.environ if _SECRET_NAME.search(name) or name == model.api_key_env]
        secrets = [value for name in names if len(value := os.environ[name].strip()) >= min_chars]
        forms = {form for s in secrets for form in (s, quote(s, safe=""), json.dumps(s)[1:-1])}
        self._forms = sorted(forms, key=len, reverse=True)

    def text(self, text: str) -> str:
        for form in self._forms:
            text = text.replace(form, "[key]")
        return text

    def json(self, value: Json) -> Json:
        text = json.dumps(value)
        if not any(form in text for form in self._forms):
            return value
        redacted: Json = self._within(value)
        return redacted

    def _within(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self._within(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self._within(item) for item in value]
        return self.text(value) if isinstance(value, str) else value
