"""The scripted provider's HTTP server."""

import json
import socket
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self

from sciproctor.proxy.gateway.probe import PROBE_TOOL
from sciproctor.proxy.gateway.wires import FORMATS, wire_at
from sciproctor.proxy.gateway.wires.common import END_OF_CHAT_STREAM, Json, server_sent
from sciproctor.proxy.scripted.replies import render, render_empty
from sciproctor.proxy.scripted.script import Call, Fault, Reply, Request, Script
from sciproctor.proxy.scripted.strictness import objections

_PARTIAL_REPLY = Reply("This reply never ends", [Call("unfinished", {})])
_PARTIAL_EVENTS = {"chat": 2, "responses": 4, "messages": 3, "gemini": 1}
_BASE_PATHS = {"anthropic": "", "gemini": "/v1beta", "openrouter": "/api/v1"}
_POLL_S = 0.02


class ScriptedProvider:
    """Serves all four wire formats on loopback, each request in a thread of its own, so a script may block.

    It answers the gateway's preflight itself, unless `answer_preflight` is false. `requests` holds every
    other request (if `remember`), and `errors` what it rejected and what the script raised; both get a 400.
    """

    def __init__(self, script: Script, *, answer_preflight: bool = True, remember: bool = True) -> None:
        self.script = script
        self.answer_preflight = answer_preflight
        self.requests: list[Request] = []
        self.errors: list[str] = []
        self._remember = remember

    def __enter__(self) -> Self:
        self._server = _Server(self)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(_POLL_S,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.closing.set()
        self._server.shutdown()
        self._server.server_close()

    @property
    def open_requests(self) -> int:
        return len(self._server.handlers)

    def api_base(self, model_id: str) -> str:
        return self.url + _BASE_PATHS.get(model_id.partition("/")[0], "/v1")

    def answer(self, request: Request) -> Reply | Fault:
        try:
            if self.answer_preflight and request.tools == [PROBE_TOOL]:
                return Reply(calls=[Call(PROBE_TOOL, {"ready": True})])
            if self._remember:
                self.requests.append(request)
            problem = next(objections(request), None)
            if problem is None:
                return self.script(request)
        except Exception as error:
            problem = f"the script failed: {error!r}"
        self.errors.append(problem)
        return Fault(400, FORMATS[request.wire].error(400, problem, False))


class _Server(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, provider: ScriptedProvider) -> None:
        self.provider = provider
        self.closing = threading.Event()
        self.handlers: set[object] = set()
        super().__init__(("127.0.0.1", 0), _Handler)

    def server_bind(self) -> None:
        """Unlike the base class, this looks up no host name."""
        self.socket.bind(self.server_address)
        self.server_port = self.socket.getsockname()[1]


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: _Server

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def handle(self) -> None:
        self.server.handlers.add(self)
        try:
            with suppress(ConnectionError):
                self.handle_one_request()
        finally:
            self.server.handlers.remove(self)

    def do_POST(self) -> None:
        content = self.rfile.read(int(self.headers.get("content-length", 0)))
        wire = wire_at(self.path.partition("?")[0])
        if wire is None:
            self._whole(404, {"error": {"message": f"nothing is served at {self.path}"}})
            return
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = Request(wire, json.loads(content), headers, self.path)
        answer = self.server.provider.answer(request)
        if isinstance(answer, Reply):
            self._reply(request, render(request, answer))
        else:
            self._fail(request, answer)

    def _reply(self, request: Request, reply: Json) -> None:
        if request.body.get("stream") or ":stream" in self.path:
            self._start_stream(request, list(FORMATS[request.wire].events(reply)))
            if request.wire == "chat":
                self._chunk(END_OF_CHAT_STREAM)
            self._chunk(b"")
        else:
            self._whole(200, reply)

    def _fail(self, request: Request, fault: Fault) -> None:
        wire = FORMATS[request.wire]
        body = wire.error(fault.status, "a scripted fault", False) if fault.body is None else fault.body
        if fault.kind == "http":
            self._whole(fault.status, body, **fault.headers)
        elif fault.kind == "empty":
            self._reply(request, render_empty(request))
        elif fault.kind != "dropped":
            events = list(wire.events(render(request, _PARTIAL_REPLY)))[: _PARTIAL_EVENTS[request.wire]]
            if fault.kind == "stream_error":
                error = body if isinstance(body, dict) else {"error": {"message": body}}
                events.append({"type": "error", **error} if "type" in events[0] else error)
            self._start_stream(request, events)
            if fault.kind == "stalled":
                self._stall()
            elif fault.kind != "broken":
                self._chunk(b"")

    def _stall(self) -> None:
        self.connection.settimeout(_POLL_S)
        while not self.server.closing.is_set():
            with suppress(TimeoutError):
                if not self.connection.recv(1, socket.MSG_PEEK):
                    return

    def _whole(self, status: int, body: Json | str, /, **headers: str) -> None:
        kind, text = ("text/html", body) if isinstance(body, str) else ("application/json", json.dumps(body))
        content = text.encode()
        self._head(status, {"Content-Type": kind, "Content-Length": str(len(content)), **headers})
        self.wfile.write(content)

    def _start_stream(self, request: Request, events: list[Json]) -> None:
        self._head(200, {"Content-Type": "text/event-stream", "Transfer-Encoding": "chunked"})
        for event in events:
            self._chunk(server_sent(request.wire, event))

    def _head(self, status: int, headers: dict[str, str]) -> None:
        self.send_response(status)
        for name, value in {**headers, "Connection": "close"}.items():
            self.send_header(name, value)
        self.end_headers()

    def _chunk(self, content: bytes) -> None:
        self.wfile.write(b"%x\r\n%s\r\n" % (len(content), content))
