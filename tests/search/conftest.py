import json
import threading

import pytest
from click.testing import CliRunner

import flowodds
from flowodds.cli import main
from flowodds_search import LLM, Caps, Sandbox, Session
from search.fake_llm import FakeServer, ScriptedChat, sums


@pytest.fixture(autouse=True)
def no_real_endpoint(monkeypatch):
    monkeypatch.delenv("OPENAI_BASE_URL", raising=False)
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture
def server():
    with FakeServer() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.closing.set()
        server.shutdown()


@pytest.fixture(scope="session")
def scorer():
    return flowodds.Scorer.load(threads=1)


@pytest.fixture
def sandbox():
    return Sandbox(allow_unisolated=True)


@pytest.fixture
def open_session(sandbox):
    """Opens sessions that are closed after the test."""
    opened = []

    def open_one(chat=None, *, max_tokens=50, **options):
        options = {"caps": Caps(), "sandbox": sandbox, "backoff": 0.001, "concurrency": 2, **options}
        opened.append(Session(LLM("fake", chat or ScriptedChat(), max_tokens), **options))
        return opened[-1]

    yield open_one
    for session in opened:
        session.close()


@pytest.fixture
def task_file(tmp_path):
    path = tmp_path / "tasks.jsonl"
    path.write_text("".join(json.dumps({"id": t.id, "question": t.text, **t.data}) + "\n" for t in sums(8)))
    return path


@pytest.fixture
def cli(server, task_file):
    """Runs a command against the fake server. Later options override earlier ones."""

    def invoke(*command, options=()):
        shared = ["--tasks", task_file, "--base-url", server.url, "--llm", "fake", "--allow-unisolated"]
        return CliRunner().invoke(main, list(map(str, [*command, *shared, *options])), catch_exceptions=False)

    return invoke
