"""One attempt at a request, through LiteLLM. The reply is streamed, so that a stall shows, and read whole."""

import re
from contextlib import suppress
from typing import Any

import httpx

from sciproctor.core.agent import ModelSettings
from sciproctor.proxy.gateway.interface import ModelTraits
from sciproctor.proxy.gateway.keys import find_key
from sciproctor.proxy.gateway.library import litellm
from sciproctor.proxy.gateway.library_errors import translate
from sciproctor.proxy.gateway.streams import READERS
from sciproctor.proxy.gateway.traits import Route
from sciproctor.proxy.gateway.wires.common import Json, present
from sciproctor.record.events import Wire

CONNECT_TIMEOUT_S = 30
OUTPUT_SHARE = 0.2
"""Of the context window, if the limit on output is unknown. Clients ask for what suits their usual model."""

_STATELESS = {"store": False, "include": ["reasoning.encrypted_content"]}


class Upstream:
    def __init__(self, model: ModelSettings, route: Route, traits: ModelTraits) -> None:
        self._model, self._route = model, route
        self._max_output = (
            traits.max_output_tokens or int(OUTPUT_SHARE * (traits.context_window or 0)) or None
        )

    async def send(self, wire: Wire, request: Json, betas: str | None) -> Json:
        """The reply to a screened request in the chat format or the provider's. Raises `ProviderFault`."""
        options, stream = self._options(), None
        if wire == "messages" and betas:
            options["extra_headers"]["anthropic-beta"] = ",".join(re.findall(r"[A-Za-z0-9._-]+", betas))
        openers = {"chat": self._chat, "messages": self._messages, "responses": self._responses}
        try:
            stream = await openers.get(wire, self._gemini)(dict(request), options)
            _skip_bookkeeping(stream)
            return await READERS[wire](stream)
        except Exception as error:
            fault = translate(error, streaming=stream is not None)
        finally:
            with suppress(Exception):  # not every kind of stream can be closed
                await stream.aclose()  # type: ignore[union-attr]
        raise fault  # outside the handler, so that no traceback shows LiteLLM's text, which may hold the key

    def _options(self) -> Json:
        stall = self._model.stall_timeout
        return present(
            model=f"{self._route.provider}/{self._route.name}",
            api_base=self._model.api_base,
            api_key=find_key(self._model, self._route),
            timeout=httpx.Timeout(stall, connect=min(stall, CONNECT_TIMEOUT_S)),
            max_retries=0,
            num_retries=0,
            drop_params=True,
            extra_body=dict(self._model.provider_options) or None,
            # No connection outlives its call, so there is nothing to close, and none goes stale in a wait.
            extra_headers={"Connection": "close"},
        )

    def _output_limit(self, asked: int | None) -> int | None:
        return self._model.max_output_tokens if asked is None else min(asked, self._max_output or asked)

    async def _chat(self, request: Json, options: Json) -> Any:
        asked = request.pop("max_completion_tokens", None) or request.get("max_tokens")
        effort = self._model.reasoning_effort
        request |= present(max_tokens=self._output_limit(asked), reasoning_effort=effort)
        if effort and not self._route.entry and self._route.wire in ("chat", "responses"):
            options["allowed_openai_params"] = ["reasoning_effort"]  # else dropped, as the model is unknown
        if "claude" in self._route.name and request.get("reasoning_effort") not in (None, "none"):
            request = {key: value for key, value in request.items() if key not in ("temperature", "top_p")}
        if self._route.wire == "responses":
            options["model"] = f"openai/responses/{self._route.name}"
            options["extra_body"] = _STATELESS | self._model.provider_options
        return await litellm().acompletion(
            **request, **options, stream=True, stream_options={"include_usage": True}
        )

    async def _messages(self, request: Json, options: Json) -> Any:
        request["max_tokens"] = self._output_limit(request.get("max_tokens")) or self._max_output
        if self._model.reasoning_effort:
            request.pop("thinking", None)
            output = {k: v for k, v in request.pop("output_config", {}).items() if k != "effort"}
            request |= present(reasoning_effort=self._model.reasoning_effort, output_config=output or None)
        return await litellm().anthropic.messages.acreate(**request, **options, stream=True)

    async def _responses(self, request: Json, options: Json) -> Any:
        request |= present(max_output_tokens=self._output_limit(request.get("max_output_tokens")))
        if self._model.reasoning_effort:
            request["reasoning"] = {**request.get("reasoning", {}), "effort": self._model.reasoning_effort}
        return await litellm().aresponses(**request, **options, **_STATELESS, stream=True)

    async def _gemini(self, request: Json, options: Json) -> Any:
        config = dict(request.pop("generationConfig"))
        config |= present(maxOutputTokens=self._output_limit(config.get("maxOutputTokens")))
        if effort := self._model.reasoning_effort:
            config["thinkingConfig"] = litellm().get_optional_params(
                self._route.name, custom_llm_provider="gemini", reasoning_effort=effort
            )["thinkingConfig"]
        return await litellm().google_genai.agenerate_content_stream(**request, config=config, **options)


def _skip_bookkeeping(stream: Any) -> None:
    """Or LiteLLM would go through the whole request again after the stream, for a log that nobody reads."""
    with suppress(AttributeError):  # not every kind of stream has one
        stream.logging_obj.refuse_stream_success()
