import json
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

# Before any host is imported: no telemetry, tracing, version check or price list may use the network.
os.environ.update(
    LITELLM_LOCAL_MODEL_COST_MAP="true",
    OPENAI_AGENTS_DISABLE_TRACING="true",
    PYDANTIC_AI_NO_BANNER="true",
    PYDANTIC_AI_NO_VERSION_CHECK="true",
    CREWAI_DISABLE_TELEMETRY="true",
    CREWAI_DISABLE_TRACKING="true",
    CREWAI_DISABLE_VERSION_CHECK="true",
    CREWAI_TRACING_ENABLED="false",
    OTEL_SDK_DISABLED="true",
    DO_NOT_TRACK="1",
)


@pytest.fixture
def scripted_endpoint(monkeypatch):
    """Given a function from a request to a message, gives a loopback URL and the list of its requests."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    scripts, requests = [], []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            requests.append(request := json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            choice = {"index": 0, "message": {"role": "assistant", **scripts[0](request)}}
            reply = {"id": "1", "object": "chat.completion", "created": 1, "model": request["model"]}
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps({**reply, "choices": [{**choice, "finish_reason": "stop"}]}).encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()

        def serve(script):
            scripts.append(script)
            return f"http://127.0.0.1:{server.server_port}/v1", requests

        yield serve
        server.shutdown()
