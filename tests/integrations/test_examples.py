"""The examples, with the shipped model and the real hosts, against a scripted server on loopback."""

import itertools
import json
import re
import runpy
import sys
import threading
from pathlib import Path

import dspy
import pytest

from flowodds import load_tasks
from search.fake_llm import FakeServer

ROOT = Path(__file__).parents[2]
TASKS = load_tasks(ROOT / "examples/tasks.jsonl")
BETTER = "Work with equations."


@pytest.fixture
def server():
    """Answers are right only under a prompt that asks for equations, which is what reflection suggests."""
    numbers = itertools.count()

    def script(messages):
        text = "\n".join(message["content"] for message in messages)
        draft = f"{BETTER} Draft {next(numbers)}."
        if "new_instruction" in text:
            return json.dumps({"new_instruction": draft})
        if "new instruction" in text:
            return f"```\n{draft}\n```"
        task = next(task for task in TASKS if task.text in text)
        answer = task.data["answer"] if "equations" in text else "unsure"
        return f"<plan>Think.</plan><answer>{answer}</answer>" if "<answer>" in text else answer

    with FakeServer() as fake:
        fake.script = script
        threading.Thread(target=fake.serve_forever, args=(0.01,), daemon=True).start()
        yield fake
        fake.shutdown()


@pytest.fixture
def run(monkeypatch, capsys):
    def run_example(name, server=None):
        monkeypatch.chdir(ROOT)
        monkeypatch.delenv("OPENAI_API_KEY", raising=False)
        monkeypatch.setattr(
            sys, "argv", [name, *(["--base-url", server.url, "--llm", "test"] if server else [])]
        )
        names = runpy.run_path(f"examples/integrations/{name}.py")
        return names, capsys.readouterr().out

    return run_example


def test_optuna(run, server):
    _, output = run("optuna_search", server)
    assert "'style': 'equations'" in output
    assert f"{len(server.requests)} LLM calls" in output
    assert len(server.requests) <= 60


def test_gepa(run, server):
    _, output = run("gepa_search", server)
    assert re.search(rf"{BETTER} Draft \d+\.'}}: measured 1.00", output)
    evaluations = int(re.search(r"(\d+) evaluations", output)[1])
    assert evaluations == sum(request["messages"][0]["role"] == "system" for request in server.requests)


def test_dspy(run, server, monkeypatch):
    monkeypatch.setattr(dspy, "cache", dspy.cache)
    dspy.configure_cache(enable_disk_cache=False, enable_memory_cache=True)
    try:
        names, _ = run("dspy_search", server)
    finally:
        dspy.configure(lm=None)
    assert names["best"].predict.signature.instructions.startswith(BETTER)
    assert [estimate.measured_mean for estimate in names["policy"].result().estimates] == [0, 1]


def test_converters(run):
    with pytest.warns(UserWarning, match="the prompt of review"):
        _, output = run("convert")
    assert len(re.findall(r"(?:langgraph|dspy): predicted 0\.\d\d", output)) == 2
    assert "('solve.predict#3', 'choose')" in output
