"""The preflight request: the smallest call that shows that the model can be reached and can use a tool."""

from sciproctor.proxy.gateway.wires.common import Json, function_tool

PROBE_TOOL = "report_ready"


def probe_request() -> Json:
    parameters = {"type": "object", "properties": {"ready": {"type": "boolean"}}, "required": ["ready"]}
    return {
        "messages": [{"role": "user", "content": f"Call the tool {PROBE_TOOL} with ready set to true."}],
        "tools": [function_tool(PROBE_TOOL, "Reports that you are ready.", parameters)],
    }
