"""Nothing that a client writes can make the provider, or LiteLLM, fetch or search on its behalf."""

import json

import pytest

from sciproctor.proxy.scripted import Reply, ScriptedProvider
from tests.support.gateway import MODELS, every_pair, in_turn, opening, rig

FIELDS = {
    "mock_response": "LEAK",
    "api_key": "LEAK",
    "extra_headers": {"x-leak": "LEAK"},
    "extra_body": {"plugins": [{"id": "LEAK"}]},
    "model": "LEAK:online",
    "models": ["LEAK:online"],
    "plugins": [{"id": "LEAK"}],
    "web_search_options": {"search_context_size": "LEAK"},
    "container": "LEAK",
    "prompt": {"id": "LEAK"},
    "cachedContent": "LEAK",
}


def reaching_out(wire, url):
    """A request with every way out that its format has."""
    request = opening(wire) | FIELDS | {"api_base": url, "base_url": url, "mcp_servers": [{"url": url}]}
    if wire == "chat":
        request["tools"] += [{"type": "web_search", "name": "LEAK"}, {"googleSearch": {"LEAK": 1}}]
        request["tools"][0]["urlContext"] = {"LEAK": 1}
        content = [
            {"type": "image_url", "image_url": {"url": url}},
            {"type": "image_url", "image_url": url},
            {"type": "image_url", "image_url": {"url": f"data:{url}"}},
            {"type": "file", "file": {"file_id": url}},
            {"type": "file", "file": {"file_data": url}},
            {"type": "video_url", "video_url": {"url": url}},
        ]
        request["messages"].append({"role": "user", "content": content})
    elif wire == "responses":
        hosted = [{"type": "web_search", "name": "LEAK"}, {"type": "mcp", "server_url": url}]
        request["tools"] += [*hosted, {"type": "namespace", "name": "LEAK", "tools": hosted}]
        request["tool_choice"] = {"type": "web_search", "name": "LEAK"}
        content = [{"type": "input_image", "image_url": url}, {"type": "input_file", "file_url": url}]
        request["input"] += [
            {"type": "additional_tools", "role": "developer", "tools": hosted},
            {"type": "item_reference", "id": "LEAK"},
            {"role": "user", "content": content},
            {"type": "function_call", "call_id": "c", "name": "bash", "arguments": "{}"},
            {"type": "function_call_output", "call_id": "c", "output": content},
        ]
    elif wire == "messages":
        request["tools"] += [
            {"type": f"{kind}_20250910", "name": "LEAK"} for kind in ("web_search", "web_fetch")
        ]
        request["tool_choice"] = {"type": "tool", "name": "LEAK"}
        image = {"type": "image", "source": {"type": "url", "url": url}}
        nested = {"type": "document", "source": {"type": "content", "content": [image]}}
        content = [image, nested, {"type": "document", "source": {"type": "url", "url": url}}]
        request["messages"] += [
            {"role": "assistant", "content": [{"type": "tool_use", "id": "c", "name": "bash", "input": {}}]},
            {
                "role": "user",
                "content": [{"type": "tool_result", "tool_use_id": "c", "content": content}, *content],
            },
        ]
    else:
        request["tools"] += [{name: {"LEAK": 1}} for name in ("googleSearch", "url_context", "codeExecution")]
        request["tools"][0]["google_search"] = {"LEAK": 1}
        request["generationConfig"] = {
            "tools": [{"googleSearch": {"LEAK": 1}}],
            "httpOptions": {"baseUrl": url},
        }
        parts = [{"fileData": {"fileUri": url}}, {"text": "See", "file_data": {"file_uri": url}}]
        result = {"function_response": {"name": "bash", "response": {}, "parts": parts}}
        request["systemInstruction"]["parts"] += parts
        request["contents"] += [
            {"role": "model", "parts": [{"functionCall": {"name": "bash", "args": {}}}]},
            {"role": "user", "parts": [{"functionResponse": result["function_response"]}, *parts]},
        ]
    return request


@every_pair
async def test_provider_tools_remote_urls_and_unknown_fields_are_stripped(tmp_path, wire, model):
    with ScriptedProvider(in_turn(Reply("From elsewhere."))) as elsewhere:
        async with rig(tmp_path, in_turn(Reply("Fine.")), model) as r:
            reply = await r.post(
                wire, reaching_out(wire, f"{elsewhere.url}/LEAK.png"), headers={"x-leak": "LEAK"}
            )
    assert "Fine." in json.dumps(reply)
    (seen,) = r.provider.requests
    assert "LEAK" not in json.dumps([seen.path, seen.headers, seen.body])
    assert seen.tools == ["bash"]
    assert "Removed by the gateway" in json.dumps(seen.body)
    assert elsewhere.requests == []


@pytest.mark.parametrize("model", MODELS.values())
@pytest.mark.parametrize("name", ["web_search", "googleSearch"])
@pytest.mark.slow
async def test_a_clients_own_tool_stays_its_own_whatever_its_name(tmp_path, model, name):
    request = opening("chat", "Read http://127.0.0.1:9/page")
    request["tools"][0]["function"]["name"] = name
    async with rig(tmp_path, in_turn(Reply("Fine.")), model) as r:
        await r.gateway.chat(request)
    (seen,) = r.provider.requests
    assert "Runs a command." in json.dumps(seen.declarations[name])
    assert len(seen.body["tools"]) == 1
    assert seen.parts[-1].text == "Read http://127.0.0.1:9/page"


async def test_a_stored_conversation_is_refused_rather_than_forgotten(tmp_path):
    async with rig(tmp_path, None) as r:
        refusal = await r.post("responses", opening("responses") | {"previous_response_id": "resp_1"}, 400)
    assert "whole conversation" in refusal["error"]["message"]
