"""Starting from the user's workflow, choosing among LLMs, and what is said before and after a search."""

import json
import re

import numpy as np
import pytest

from flowodds import Task
from flowodds_search import adaptflow, agentxray, load_winner, raas, run_winner
from flowodds_search.adaptflow import loop, seeds
from flowodds_search.llm.caps import Usage
from flowodds_search.llm.endpoint import Reply
from flowodds_search.llm.receipts import Result
from flowodds_search.loop import Comparison, Measured
from search.fake_llm import CAREFUL, is_optimizer, scripted, sums

SMALL = {
    "adaptflow": ["--clusters", 1, "--outer", 1, "--inner", 1, "--no-adapt", "--no-scorer"],
    "raas": ["--passes", 1, "--domain", "text", "--cohort", 2],
    "agentxray": ["--iterations", 4, "--depth", 2, "--grader", "number"],
}
NODES = [{"id": "a", "prompt": "Restate it."}, {"id": "b", "prompt": "CARRY each digit of {question}"}]
STARTS = {
    "prompt.txt": "CARRY each digit of {question}",
    "graph.json": json.dumps({"nodes": NODES, "edges": [["a", "b"]]}),
    "code.py": CAREFUL,
}


@pytest.fixture(autouse=True)
def one_seed(monkeypatch):
    monkeypatch.setattr(loop, "seed_designs", lambda form: seeds.seed_designs(form)[:1])


def search(cli, method, folder, *options):
    return cli(
        "search", method, options=["--out", folder / "out", "--max-calls", 999, *SMALL[method], *options]
    )


def written(folder, name, text):
    (folder / name).write_text(text)
    return folder / name


def summary(folder):
    return json.loads((folder / "out/summary.json").read_text())


@pytest.mark.parametrize(
    ("method", "name"), [("adaptflow", "graph.json"), ("raas", "code.py"), ("agentxray", "prompt.txt")]
)
def test_a_start_that_nothing_beats_wins_and_runs(cli, tmp_path, method, name):
    result = search(cli, method, tmp_path, "--start", written(tmp_path, name, STARTS[name]))
    assert result.exit_code == 0
    assert "The search found nothing better than your workflow" in result.stdout
    assert "Deploy:" not in result.stdout
    assert summary(tmp_path)["winner"].startswith("your workflow")
    assert "Measured score: 100.0%" in cli("run", tmp_path / "out").stderr


def test_a_better_winner_is_set_beside_the_start(cli, server, tmp_path):
    rows = [{"question": task.text, **task.data} for task in sums(20, 100)[::2]]
    held_out = written(tmp_path, "test.jsonl", "\n".join(map(json.dumps, rows)))
    options = [
        "--start",
        written(tmp_path, "mine.md", "Skim it."),
        "--test-tasks",
        held_out,
        "--price",
        "1,2",
    ]
    result = search(cli, "adaptflow", tmp_path, *options)
    assert any(is_optimizer(r["messages"]) and "Skim it." in str(r["messages"]) for r in server.requests)
    assert "+100.0 points, paired on 10 tasks" in result.stdout
    assert "Deploy:" in result.stdout
    found = summary(tmp_path)
    assert (found["held_out"]["score"], found["baseline"]["score"]) == (1, 0)
    assert found["comparison"]["verdict"] == "better"
    assert found["baseline"]["per_task"]["dollars"] > 0
    answers = [json.loads(line) for line in (tmp_path / "out/held-out.jsonl").read_text().splitlines()]
    assert [(row["winner"]["score"], row["baseline"]["score"]) for row in answers] == [(1, 0)] * 10


@pytest.mark.parametrize("method", ["raas", "agentxray"])
def test_a_starts_prompt_becomes_a_step_and_the_winner_loads_without_it(cli, server, tmp_path, method):
    primitives = written(
        tmp_path, "one.json", '{"roles": [{"name": "poet"}], "patterns": {"p": ""}, "tools": []}'
    )
    options = ["--start", written(tmp_path, "mine.txt", "Be brief.")]
    search(cli, method, tmp_path, *options, *["--primitives", primitives] * (method == "agentxray"))
    systems = {request["messages"][0]["content"] for request in server.requests}
    assert any("Be brief." in system and system != "Be brief." for system in systems)
    assert cli("run", tmp_path / "out/runner-up").exit_code == 0


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        (
            "graph.py",
            "class Workflow:\n    async def __call__(self, problem):\n        return 1\n",
            "own framework",
        ),
        ("broken.py", "def forward(self, taskInfo:\n", "line 1"),
        ("tools.json", '{"nodes": [{"id": "a", "prompt": "Go.", "tools": ["web"]}]}', "uses tools"),
        (
            "two.jsonl",
            f"{STARTS['graph.json']}\n" + '{"nodes": [{"id": "a", "prompt": "Go."}]}',
            "2 workflows",
        ),
        ("leak.txt", "Say {answer}", "graded by"),
    ],
)
def test_a_start_that_cannot_run_is_refused_before_any_call(cli, server, tmp_path, name, text, message):
    result = search(cli, "raas", tmp_path, "--start", written(tmp_path, name, text))
    assert result.exit_code != 0
    assert name in result.stderr
    assert message in result.stderr
    assert not server.requests


@pytest.mark.parametrize("pairs", [5, 20, 100])
def test_the_paired_interval_covers_the_true_difference(pairs):
    def measured(scores):
        made = Measured(pairs)
        for place, score in enumerate(scores):
            made.add(place, Task("?"), Result(float(score), "", None, Usage()))
        return made

    draws = np.random.default_rng(0).random((300, pairs))
    found = [Comparison.of(measured(luck < 0.7), measured((luck > 0.05) & (luck < 0.6))) for luck in draws]
    assert np.mean([one.low <= 0.15 <= one.high for one in found]) >= 0.92
    assert np.mean([one.high - one.low for one in found]) < 2.6 / pairs**0.5


class TwoModels:
    """Only the model named "able" can add."""

    def complete(self, request):
        hint = {"role": "user", "content": "CARRY"}
        is_able = request.model == "able" or is_optimizer(request.messages)
        return Reply(scripted([*request.messages, hint]) if is_able else "no idea", "stop", 20, 10)


@pytest.mark.parametrize(
    ("method", "settings"),
    [
        (adaptflow, adaptflow.Settings(clusters=1, outer=1, inner=1, drafts=1, race_share=0.5)),
        (raas, raas.Settings(domain="text", passes=2)),
        (agentxray, agentxray.Settings(iterations=8, depth=2)),
    ],
)
def test_the_better_llm_is_chosen_and_kept_with_the_winner(open_session, scorer, tmp_path, method, settings):
    options = {"grader": "number", "scorer": scorer, "settings": settings, "models": ["able"]}
    result = method.search(open_session(TwoModels()), sums(10), held_out=sums(2, 50), **options)
    assert (result.held_out.mean, result.baseline.mean) == (1, 0)
    result.save(tmp_path)
    runs = run_winner(open_session(TwoModels()), load_winner(tmp_path), sums(3, 70), grader="number")
    assert [run.score for run in runs] == [1] * 3


@pytest.mark.parametrize("unit", ["calls", "dollars"])
def test_a_small_cap_is_warned_of_first_with_one_that_would_do(cli, server, tmp_path, unit):
    options = ["--price", "10,30", f"--max-{unit}"]
    first_line = search(cli, "adaptflow", tmp_path, *options, 0).stderr.splitlines()[1]
    enough = re.search(rf"Warning: .* --max-{unit} ([\d.]+) would do", first_line)[1]
    assert not server.requests
    assert "Warning" not in search(cli, "adaptflow", tmp_path, *options, enough).stderr
    assert summary(tmp_path)["winner"] == "Careful"


def test_a_dry_run_gives_dollars_from_the_table_or_the_price(cli, tmp_path):
    def dollars(*options):
        printed = search(cli, "raas", tmp_path, "--dry-run", *options).stdout
        return [float(amount) for amount in re.findall(r"calls, \$([\d.]+) to", printed)], printed

    listed, printed = dollars("--llm", "gpt-4o-mini")
    assert "the LLM table's list price, $0.15 in and $0.6 out" in printed
    assert dollars("--price", "1.5,6")[0] == pytest.approx([10 * amount for amount in listed], rel=0.06)
    assert len(listed) == 2
    assert "pass --price: there is none for fake" in dollars()[1]


def test_run_takes_the_searchs_reply_limit_and_task_field(cli, server, tmp_path):
    rows = [{"riddle": task.text, "text": "Not this.", **task.data} for task in sums(5)]
    tasks = ["--tasks", written(tmp_path, "odd.jsonl", "\n".join(map(json.dumps, rows)))]
    result = search(cli, "agentxray", tmp_path, *tasks, "--task-field", "riddle", "--reply-tokens", 77)
    assert f"Report:   {tmp_path / 'out/report.html'}" in result.stdout
    server.requests.clear()
    assert cli("run", tmp_path / "out", options=tasks).exit_code == 0
    assert {request["max_tokens"] for request in server.requests} == {77}
    assert all("What is" in request["messages"][1]["content"] for request in server.requests)
    assert cli("run", tmp_path / "out").exit_code == 0


def test_a_useless_optimizer_exits_1(cli, server, tmp_path):
    server.script = lambda messages: "Sure!" if is_optimizer(messages) else scripted(messages)
    result = search(cli, "adaptflow", tmp_path)
    assert result.exit_code == 1
    assert "gave nothing usable" in result.stdout


def test_a_judge_grades_a_search_on_its_own_model(cli, server, tmp_path):
    verdict = json.dumps({"reason": "Fine.", "score": 10, "out_of": 10})
    server.script = lambda messages: verdict if "Rubric:" in messages[0]["content"] else scripted(messages)
    rubric = written(tmp_path, "rubric.md", "Be lenient.")
    assert search(cli, "raas", tmp_path, "--rubric", rubric, "--judge-llm", "strict").exit_code == 0
    judged = [request for request in server.requests if "Be lenient." in request["messages"][0]["content"]]
    assert {request["model"] for request in judged} == {"strict"}
    assert (summary(tmp_path)["grader"], summary(tmp_path)["spent"]["calls"]) == (
        "judge",
        len(server.requests),
    )
    assert "rubrik.md" in search(cli, "raas", tmp_path, "--rubric", "rubrik.md").stderr
