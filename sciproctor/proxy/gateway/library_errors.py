"""Finding what the provider really said under LiteLLM's exceptions, whose own types and statuses mislead."""

import json
import re
from collections.abc import Iterator
from typing import Any

from sciproctor.proxy.gateway.faults import ProviderFault, classify
from sciproctor.proxy.gateway.wires.common import BrokenReply

# By name, since LiteLLM and the clients under it use more than one HTTP library.
_UNREACHABLE = {"ConnectError", "ConnectTimeout", "ProxyError"}
_SILENT = {"ReadTimeout", "WriteTimeout", "Timeout"}
_LOST = {"RemoteProtocolError", "ReadError", "WriteError"}
_UNUSABLE_REQUEST = (LookupError, TypeError, ValueError, AttributeError, ImportError, RecursionError)
_MAX_CAUSES = 20


def translate(error: Exception, *, streaming: bool) -> ProviderFault:
    """`streaming` says whether LiteLLM had accepted the request and returned a stream."""
    causes = list(_causes(error))
    for cause in reversed(causes):
        if fault := _from_response(cause):
            return fault
    names, message = {type(cause).__name__ for cause in causes}, _plain(error)
    if names & _UNREACHABLE:
        return ProviderFault("connection", _plain(causes[-1]) or "the provider does not answer")
    if names & _SILENT:
        return ProviderFault("stall", "the provider fell silent")
    if names & _LOST:
        return ProviderFault("broken_stream" if streaming else "connection", message)
    bodies = (getattr(cause, "body", None) for cause in reversed(causes))
    if streaming and (body := next(filter(None, bodies), None)):
        return classify(None, json.dumps(body, default=str), {})
    status = getattr(error, "status_code", 500)
    if status != 500 or isinstance(error, BrokenReply):
        return classify(None, json.dumps({"code": status if status != 500 else None, "message": message}), {})
    if streaming:
        return ProviderFault("broken_stream", message)
    return ProviderFault(
        "bad_request" if isinstance(causes[-1], _UNUSABLE_REQUEST) else "connection", message
    )


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    for _ in range(_MAX_CAUSES):
        if error is None or isinstance(error, ProviderFault):  # that would be an earlier attempt's
            return
        yield error
        error = error.__cause__ or error.__context__ or getattr(error, "original_exception", None)


def _from_response(error: Any) -> ProviderFault | None:
    name = type(error).__name__
    if name == "RustUpstreamError" and len(error.args) == 2:
        status, body = error.args
        headers = dict(getattr(error, "headers", None) or ())
    elif name.endswith("HTTPStatusError"):
        status, headers = error.response.status_code, error.response.headers
        try:
            body = error.response.text
        except RuntimeError:  # it was never read
            return None
    else:
        return None
    return classify(status, body, {name.lower(): value for name, value in headers.items()})


def _plain(error: BaseException) -> str:
    """The message without LiteLLM's prefixes, advice and traceback."""
    text = re.split(r"Traceback \(most recent|Original exception:|\. Handle with `", str(error))[0]
    return re.sub(r"^((litellm\.)?\w+(Error|Exception)(:| -)? )+", "", text).strip()
