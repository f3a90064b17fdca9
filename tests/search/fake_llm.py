"""A scripted OpenAI-compatible server on loopback, with faults on demand."""

from __future__ import annotations

import contextlib
import json
import re
import threading
import zlib
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from flowodds import Task
from flowodds_search.llm.endpoint import Reply, Request

CAREFUL = """def forward(self, taskInfo):
    solver = LLMAgentBase(["reasoning", "answer"], "Solver")
    reasoning, answer = solver([taskInfo], "Add the numbers, and CARRY each digit. Variant {variant}.")
    return answer
"""


def completion(content: Any, finish_reason: str = "stop", usage: Any = None, **message: Any) -> tuple:
    choice = {"message": {"content": content, **message}, "finish_reason": finish_reason}
    return 200, {"choices": [choice], "usage": usage or {"prompt_tokens": 20, "completion_tokens": 10}}


RESPONSES = {
    "quota": (429, {"error": {"code": "insufficient_quota", "message": "Out of credit."}}),
    "long wait": (429, {}, {"retry-after": "3600"}),
    "billing 400": (400, {"error": {"message": "Your credit balance is too low."}}),
    "error in 200": (200, {"error": {"code": 502, "message": "The provider is down."}}),
    "moderated": (403, {"error": {"code": 403, "message": "This input was flagged by moderation."}}),
    "empty": completion(""),
    "only reasoning": completion(None, reasoning_content="Answer: 1"),
    "filtered": completion("Well,", "content_filter"),
}


def sums(count: int, start: int = 0) -> list[Task]:
    numbers = range(start, start + count)
    return [Task(f"What is {n} plus {2 * n + 1}?", id=f"q{n}", data={"answer": 3 * n + 1}) for n in numbers]


def design_reply(code: str, name: str = "Careful") -> str:
    return json.dumps({"thought": "Carrying is the weak spot.", "name": name, "code": code})


def is_optimizer(messages: list[dict[str, str]]) -> bool:
    return messages[0]["content"].startswith("You design workflows")


def scripted(messages: list[dict[str, str]]) -> str:
    """A pure function of the request. The solver gets odd sums wrong unless it is told to carry."""
    text = "\n".join(message["content"] for message in messages)
    if is_optimizer(messages):
        return design_reply(CAREFUL.format(variant=zlib.crc32(text.encode()) % 1000))
    numbers = re.search(r"What is (\d+) plus (\d+)", text)
    total = sum(map(int, numbers.groups())) if numbers else 0
    answer = total + (total % 2 and "CARRY" not in text)
    if keys := re.search(r"these keys: (\[.*\])", text):
        return json.dumps(dict.fromkeys(json.loads(keys[1]), "ACCEPT") | {"answer": answer})
    if "function solve()" in text:
        return f"```python\ndef solve():\n    return {total}\n```"
    return f"Answer: {answer}"


class ScriptedChat:
    """The same without HTTP."""

    def __init__(self, script: Callable[[list[dict[str, str]]], str] = scripted) -> None:
        self.script = script
        self.requests: list[Request] = []

    def complete(self, request: Request) -> Reply:
        self.requests.append(request)
        return Reply(self.script(request.messages), "stop", 20, 10)


class FakeServer(ThreadingHTTPServer):
    """`fault` is given each request's number, from 0, and names what goes wrong with it, if anything.

    It may also give a whole response, as (status, body) or (status, body, headers).
    """

    request_queue_size = 512

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.script = scripted
        self.fault: Callable[[int], str | tuple | None] = lambda number: None
        self.requests: list[dict[str, Any]] = []
        self.keys: set[str] = set()
        self.last_path, self.last_headers = "", {}
        self.billed_tokens = 0
        self.latency = 0.0
        self.in_flight = self.most_in_flight = self.connections = 0
        self.lock = threading.Lock()
        self.closing = threading.Event()

    def handle_error(self, request: Any, client_address: Any) -> None:
        """Clients hang up on purpose here."""


class _Handler(BaseHTTPRequestHandler):
    server: FakeServer

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def setup(self) -> None:
        super().setup()
        with self.server.lock:
            self.server.connections += 1

    def do_POST(self) -> None:
        server = self.server
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        with server.lock:
            number = len(server.requests)
            server.requests.append(request)
            server.keys.add(self.headers["Authorization"].removeprefix("Bearer "))
            server.last_path, server.last_headers = self.path, dict(self.headers)
            server.in_flight += 1
            server.most_in_flight = max(server.most_in_flight, server.in_flight)
        try:
            server.closing.wait(server.latency)
            fault = server.fault(number)
        finally:
            with server.lock:
                server.in_flight -= 1
        self.close_connection = fault in ("hang", "hang up", "trickle")
        self._respond(request, RESPONSES.get(fault, fault) if isinstance(fault, str) else fault)

    def _respond(self, request: dict[str, Any], fault: Any) -> None:
        server = self.server
        if isinstance(fault, tuple):
            return self._send(*fault)
        if fault and fault.isdigit():
            error = {"error": {"message": f"Refused {self.headers['Authorization']}"}}
            return self._send(int(fault), error, {"retry-after-ms": "1"})
        text = "" if fault == "cut off" else server.script(request["messages"])
        usage = {"prompt_tokens": len(json.dumps(request["messages"])) // 4, "completion_tokens": 10}
        if fault == "no limit":
            usage["completion_tokens"] = 100_000
        with server.lock:
            server.billed_tokens += sum(usage.values())
        choice = {
            "message": {"content": text or None},
            "finish_reason": "length" if fault == "cut off" else "stop",
        }
        if fault in ("abort", "null", "length"):
            choice = {
                "message": {"content": None if fault == "null" else "Well,"},
                "finish_reason": None if fault == "null" else fault,
            }
        if fault == "hang":
            server.closing.wait(30)
        elif fault == "trickle":
            self._send(200, b" ", {"Content-Length": "100000"})
            while not server.closing.wait(0.02):
                self.wfile.write(b" ")
        elif fault == "malformed":
            self._send(200, b'{"choices": [{"mess')
        elif fault == "no choices":
            self._send(200, {"choices": []})
        elif fault != "hang up":
            self._send(200, {"choices": [choice], **({} if fault == "no usage" else {"usage": usage})})

    def _send(self, status: int, body: Any, headers: dict[str, str] | None = None) -> None:
        content = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {
            "Content-Type": "application/json",
            "Content-Length": len(content),
            **(headers or {}),
        }.items():
            self.send_header(name, str(value))
        with contextlib.suppress(OSError):
            self.end_headers()
            self.wfile.write(content)

    def log_message(self, *arguments: Any) -> None:
        pass
