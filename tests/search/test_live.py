"""A few calls from each loop to a real model over HTTP."""

import contextlib
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

from flowodds import Task
from flowodds_search import LLM, Caps, Endpoint, Sandbox, Session, adaptflow, agentxray, raas, run_winner
from flowodds_search.adaptflow import loop
from flowodds_search.adaptflow.seeds import seed_designs
from flowodds_search.agentxray.tools import TOOLS
from search.fake_llm import sums

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture(scope="module")
def live_url(tmp_path_factory):
    pytest.importorskip("uvicorn")
    hub = pytest.importorskip("huggingface_hub")
    program = shutil.which("transformers", path=Path(sys.executable).parent) or pytest.skip(
        "needs the dev extra"
    )
    try:
        hub.hf_hub_download(MODEL, "config.json")
    except OSError as error:
        pytest.skip(f"{MODEL} cannot be downloaded: {error}")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    log = tmp_path_factory.mktemp("server") / "log"
    command = [program, "serve", MODEL, "--host", "127.0.0.1", "--port", str(port), "--dtype", "float32"]
    with log.open("w") as output:
        process = subprocess.Popen(
            command,
            stdout=output,
            stderr=output,
            start_new_session=True,
            env={**os.environ, "OMP_NUM_THREADS": "1"},
        )
    try:
        deadline = time.monotonic() + 240
        while not is_listening(port):
            assert process.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.3)
        yield f"http://127.0.0.1:{port}/v1"
    finally:
        # The server keeps its model in a worker process.
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture
def session(live_url, tmp_path):
    llm, sandbox = LLM(MODEL, Endpoint(live_url), max_tokens=4), Sandbox(allow_unisolated=True)
    with Session(
        llm, caps=Caps(calls=30), journal=tmp_path / "journal", sandbox=sandbox, concurrency=1
    ) as opened:
        yield opened


@pytest.fixture(params=["as published", "with the scorer"])
def used(request, scorer):
    return None if request.param == "as published" else scorer


def test_adaptflow_stops_and_says_so_when_a_model_cannot_write_workflows(session, used, monkeypatch):
    monkeypatch.setattr(loop, "seed_designs", lambda answer_format: seed_designs(answer_format)[:1])
    settings = adaptflow.Settings(clusters=1, outer=1, inner=1, drafts=1, adapt=False)
    result = adaptflow.search(session, sums(1), held_out=sums(1, 5), scorer=used, settings=settings)
    assert (result.reason, result.winner.name) == ("failure", "Chain of thought")
    assert "gave nothing usable in 4 replies" in result.message


def test_raas(session, used, tmp_path):
    settings = raas.Settings(domain="text", passes=1, cohort=2, layers=1, threshold=0, execute=1)
    result = raas.search(session, sums(1), held_out=sums(1, 5), scorer=used, settings=settings)
    assert (result.reason, len(result.held_out.scores)) == ("finished", 1)
    replies = [
        r["reply"] for r in map(json.loads, (tmp_path / "journal").read_text().splitlines()) if "reply" in r
    ]
    assert all(text and 0 < output_tokens <= 4 for text, _, _, output_tokens in replies)
    assert len(replies) == result.spent.calls


def test_agentxray_recovers_a_hidden_agent(session, used):
    hidden = agentxray.Agent("translator", "Translate the question into French.", "plain", "")
    other = agentxray.Agent("programmer", "Write a Python function.", "plain", "")
    question = "What colour is the sky?"
    with Session(session.executor, caps=Caps(calls=1)) as recording:
        (recorded,) = run_winner(recording, agentxray.Chain((hidden,)), [question])
    options = {"primitives": agentxray.Primitives((other, hidden), (), TOOLS), "scorer": used}
    pairs = [Task(question, data={"output": recorded.answer})]
    result = agentxray.search(session, pairs, settings=agentxray.Settings(iterations=2, depth=1), **options)
    assert result.winner.steps == (hidden,)
