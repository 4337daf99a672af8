"""One attempt at a request, through LiteLLM. Its errors become `ProviderFault` here."""

import json
from collections.abc import AsyncIterator, Iterator
from typing import Any

import httpx

from sciproctor.core.agent import ModelSettings
from sciproctor.proxy.gateway.faults import ProviderFault, classify
from sciproctor.proxy.gateway.keys import find_key
from sciproctor.proxy.gateway.library import litellm
from sciproctor.proxy.gateway.traits import Route
from sciproctor.proxy.gateway.wires import gemini, messages, responses
from sciproctor.proxy.gateway.wires.common import BrokenReply, Json, present
from sciproctor.record.events import Wire

CONNECT_TIMEOUT_S = 30


class Upstream:
    def __init__(self, model: ModelSettings, route: Route, max_output_tokens: int | None) -> None:
        self._model = model
        self._route = route
        self._max_output = max_output_tokens

    async def send(self, wire: Wire, request: Json, betas: str | None) -> Json:
        """The whole reply to a screened request, which is in the chat format or in the provider's own."""
        call = {"chat": self._chat, "messages": self._messages, "responses": self._responses}
        options = self._options(betas if wire == "messages" else None)
        try:
            return await call.get(wire, self._gemini)(request, options)
        except Exception as error:
            raise _translate(error) from (error if DEBUG else None)

    def _options(self, betas: str | None) -> Json:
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
            # No connection outlives its call, so there is nothing to close, and none goes stale in a long wait.
            extra_headers=present(**{"Connection": "close", "anthropic-beta": betas}),
        )

    def _output_limit(self, asked: int | None) -> int | None:
        if asked is None:
            return self._model.max_output_tokens
        return min(asked, self._max_output or asked)

    def _effort(self) -> Json:
        """The run's reasoning effort in the provider's own fields."""
        if not self._model.reasoning_effort:
            return {}
        fields: Json = litellm().get_optional_params(
            self._route.name,
            custom_llm_provider=self._route.provider,
            reasoning_effort=self._model.reasoning_effort,
            drop_params=True,
        )
        return fields

    async def _chat(self, request: Json, options: Json) -> Json:
        request = dict(request)
        asked = request.pop("max_completion_tokens", None) or request.get("max_tokens")
        request |= present(
            max_tokens=self._output_limit(asked), reasoning_effort=self._model.reasoning_effort
        )
        if self._model.reasoning_effort and self._route.wire == "chat" and not self._route.entry:
            options["allowed_openai_params"] = ["reasoning_effort"]
        if self._route.wire == "responses":
            options["model"] = f"openai/responses/{self._route.name}"
        library = litellm()
        stream = await library.acompletion(
            **request, **options, stream=True, stream_options={"include_usage": True}
        )
        chunks = [chunk async for chunk in stream]
        whole = library.stream_chunk_builder(chunks)
        return whole.model_dump(exclude_none=True)

    async def _messages(self, request: Json, options: Json) -> Json:
        limit = self._output_limit(request.get("max_tokens")) or self._max_output
        stream = await litellm().anthropic.messages.acreate(
            **{**request, "max_tokens": limit}, **options, stream=True
        )
        return messages.assemble(await _events(stream))

    async def _responses(self, request: Json, options: Json) -> Json:
        stream = await litellm().aresponses(
            **request, **options, stream=True, store=False, include=["reasoning.encrypted_content"]
        )
        return responses.assemble(
            [event.model_dump(mode="json", exclude_none=True) async for event in stream]
        )

    async def _gemini(self, request: Json, options: Json) -> Json:
        request = dict(request)
        config = request.pop("generationConfig")
        stream = await litellm().google_genai.agenerate_content_stream(**request, config=config, **options)
        return gemini.assemble(await _events(stream))


async def _events(stream: AsyncIterator[bytes]) -> list[Json]:
    lines = b"".join([chunk async for chunk in stream]).splitlines()
    return [json.loads(line[5:]) for line in lines if line.startswith(b"data:")]


DEBUG = True


def _translate(error: Exception) -> ProviderFault:
    if isinstance(error, BrokenReply):
        return classify(None, json.dumps(error.body) if error.body else str(error), {})
    return classify(getattr(error, "status_code", 400), str(error), {})
