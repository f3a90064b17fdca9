import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from flowodds.cli import main
from flowodds.readers import load_dataset
from flowodds_search import split_tasks
from flowodds_search.sandbox import bubblewrap
from search.fake_llm import sums

SMALL = {
    "adaptflow": ["--clusters", 1, "--outer", 1, "--inner", 1, "--held-out", 0.75, "--no-adapt"],
    "raas": ["--passes", 1, "--domain", "text", "--cohort", 3],
    "agentxray": ["--iterations", 6, "--depth", 3],
}


def summary(folder):
    return json.loads((folder / "summary.json").read_text())


def search(cli, method, out, *options):
    return cli("search", method, options=["--out", out, "--max-calls", 1000, *SMALL[method], *options])


@pytest.mark.parametrize("method", SMALL)
def test_search_then_import_then_run(cli, server, tmp_path, method):
    assert search(cli, method, tmp_path / "out").exit_code == 0
    written = summary(tmp_path / "out")
    assert (written["reason"], written["spent"]["calls"]) == ("finished", len(server.requests))
    assert written["held_out"]["measured"] == written["held_out"]["tasks"] > 0
    assert (tmp_path / "out/curve.png").read_bytes().startswith(b"\x89PNG")

    imported = CliRunner().invoke(main, ["import", str(tmp_path / "out"), "--out", str(tmp_path / "data")])
    assert imported.exit_code == 0
    assert len(load_dataset(tmp_path / "data").outcomes) > written["held_out"]["measured"]

    (tmp_path / "new.txt").write_text("What is 20 plus 22?\n")
    ran = cli("run", tmp_path / "out", options=["--tasks", tmp_path / "new.txt"])
    assert ran.exit_code == 0
    assert "42" in json.loads(ran.stdout)["answer"]
    assert json.loads(ran.stdout)["score"] is None


@pytest.mark.parametrize(
    ("method", "mode", "ending"),
    [
        ("adaptflow", [], signal.SIGKILL),
        ("raas", ["--no-scorer"], signal.SIGINT),
        ("raas", [], signal.SIGKILL),
        ("agentxray", [], signal.SIGKILL),
    ],
)
def test_a_killed_search_resumes_to_the_same_result(cli, server, task_file, tmp_path, method, mode, ending):
    search(cli, method, tmp_path / "whole", *mode)
    whole = len(server.requests)

    def end_halfway(number):
        if number == whole + whole // 2:
            os.kill(process.pid, ending)

    server.fault = end_halfway
    options = ["--tasks", task_file, "--base-url", server.url, "--llm", "fake", "--allow-unisolated", *mode]
    options += ["--out", tmp_path / "killed", "--max-calls", 1000, *SMALL[method]]
    process = subprocess.Popen([sys.executable, "-m", "flowodds", "search", method, *map(str, options)])
    assert process.wait(120) == (130 if ending == signal.SIGINT else -signal.SIGKILL)

    assert search(cli, method, tmp_path / "killed", *mode).exit_code == 0
    expected, resumed = summary(tmp_path / "whole"), summary(tmp_path / "killed")
    # Only requests in flight at a kill are paid for twice.
    assert (
        whole
        <= len(server.requests) - whole
        <= resumed.pop("spent")["calls"]
        <= whole + 4 * (ending == signal.SIGKILL)
    )
    del expected["spent"]
    assert resumed == expected


def test_a_higher_cap_continues_a_capped_search(cli, server, tmp_path):
    search(cli, "agentxray", tmp_path / "whole", "--no-scorer")
    capped = search(cli, "agentxray", tmp_path / "out", "--no-scorer", "--max-calls", 8)
    assert capped.exit_code == 0
    assert "cap of 8 calls" in capped.stdout
    search(cli, "agentxray", tmp_path / "out", "--no-scorer")
    assert summary(tmp_path / "out")["curve"] == summary(tmp_path / "whole")["curve"]


def test_an_edited_winner_is_used_and_never_overwritten(cli, server, tmp_path):
    search(cli, "agentxray", tmp_path)
    manifest = tmp_path / "winner/winner.json"
    manifest.write_text(
        json.dumps(json.loads(manifest.read_text()) | {"steps": [{"role": "adder who must CARRY"}]})
    )
    assert "Measured score: 100.0%" in cli("run", tmp_path, options=["--grader", "number"]).stderr
    before = len(server.requests)
    assert "kept as winner.edited-1" in search(cli, "agentxray", tmp_path).stdout
    assert "CARRY" in (tmp_path / "winner.edited-1/winner.json").read_text()
    assert len(server.requests) == before


def test_an_outage_is_reported_as_one_and_has_no_winner(cli, server, tmp_path):
    server.fault = lambda number: "quota"
    result = search(cli, "raas", tmp_path)
    assert result.exit_code == 1
    assert "quota is exhausted" in result.stdout
    assert (summary(tmp_path)["winner"], summary(tmp_path)["held_out"]["score"]) == (None, None)


def test_dry_run_spends_and_writes_nothing(cli, server, tmp_path):
    for method in SMALL:
        assert (
            "As published (--no-scorer): about" in search(cli, method, tmp_path / "out", "--dry-run").stdout
        )
    assert not server.requests
    assert not (tmp_path / "out").exists()


def test_a_cap_on_dollars_takes_the_list_price_that_the_dry_run_quoted(cli, tmp_path):
    result = search(cli, "agentxray", tmp_path, "--llm", "gpt-4o-mini", "--max-dollars", 0.5)
    assert result.exit_code == 0 and "list price for gpt-4o-mini" in result.output
    assert 0 < summary(tmp_path)["spent"]["dollars"] <= 0.5


def test_own_grader_and_separate_optimizer(cli, server, tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "executor-key")
    (tmp_path / "mine.py").write_text("def half(answer, task):\n    return 0.5\n")
    options = [
        "--grader",
        f"{tmp_path / 'mine.py'}:half",
        "--optimizer-llm",
        "clever",
        "--price",
        "1,2",
        "--max-dollars",
        1,
    ]
    search(cli, "adaptflow", tmp_path, *options, "--optimizer-base-url", server.url + "/other")
    assert summary(tmp_path)["held_out"]["score"] == 0.5
    assert 0 < summary(tmp_path)["spent"]["dollars"] < 1
    assert {request["model"] for request in server.requests} == {"fake", "clever"}
    assert server.keys == {"executor-key", "none"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--max-dollars", 1], "needs a price"),
        (["--price", "cheap"], "INPUT,OUTPUT"),
        (["--grader", "choice"], "not a letter"),
        (["--grader", "nothing.py:f"], "cannot be loaded"),
        (["--held-out", 1], "held-out share"),
        (["--cohort", 1], "cohort must be 2 or more"),
    ],
)
def test_bad_options_are_refused_before_any_call(cli, server, tmp_path, options, message):
    result = search(cli, "raas", tmp_path, *options)
    assert result.exit_code != 0
    assert message in result.stderr
    assert not server.requests


def test_other_refusals(cli, server, task_file, tmp_path, monkeypatch):
    assert "Set a cap" in cli("search", "raas", "--out", tmp_path).stderr
    assert "also among the tasks" in search(cli, "raas", tmp_path, "--test-tasks", task_file).stderr
    assert "no winner.json" in cli("run", tmp_path).stderr
    monkeypatch.setattr(bubblewrap, "find", lambda size: "bubblewrap is not installed")
    options = [
        "--tasks",
        task_file,
        "--base-url",
        server.url,
        "--llm",
        "fake",
        "--out",
        tmp_path,
        "--max-calls",
        9,
    ]
    assert (
        "--allow-unisolated" in CliRunner().invoke(main, ["search", "adaptflow", *map(str, options)]).stderr
    )
    assert not server.requests
    search(cli, "agentxray", tmp_path)
    assert "another search (changed: model)" in search(cli, "agentxray", tmp_path, "--llm", "other").stderr


def test_copies_of_a_task_are_held_out_together():
    searched, held_out = split_tasks(sums(10) * 2, 0.3)
    assert (len(searched), len(held_out)) == (14, 6)
    assert not set(searched) & set(held_out)


def test_help_needs_no_optional_package():
    blocked = "import sys; sys.modules.update(dict.fromkeys(['openai', 'matplotlib', 'pyflakes', 'torch']))"
    code = f"{blocked}\nfrom flowodds.cli import main; main(['search', 'raas', '--help'])"
    assert (
        "--max-calls"
        in subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    )


def test_the_examples_run(cli, server, tmp_path):
    examples = Path(__file__).parents[2] / "examples/search"
    own = ["--operators", examples / "operators.py"]
    assert search(cli, "raas", tmp_path / "raas", *own, "--cohort", 2, "--held-out", 0.7).exit_code == 0
    assert cli("run", tmp_path / "raas", options=own).exit_code == 0
    own = ["--tasks", examples / "pairs.jsonl", "--primitives", examples / "primitives.json"]
    assert search(cli, "agentxray", tmp_path / "chain", *own).exit_code == 0
    assert summary(tmp_path / "chain")["winner"].startswith(("support agent", "policy checker", "editor"))


def test_run_adapts_a_winner_to_tasks_without_answers(cli, tmp_path):
    (tmp_path / "winner.json").write_text(
        '{"format": "flowodds-winner", "version": 1, "method": "adaptflow"}'
    )
    (tmp_path / "workflow.py").write_text("def forward(self, taskInfo):\n    return 'no idea'\n")
    (tmp_path / "new.txt").write_text("What is 20 plus 21?\n")
    runs = [
        cli("run", tmp_path, options=["--tasks", tmp_path / "new.txt", *more]) for more in ([], ["--adapt"])
    ]
    assert [json.loads(run.stdout)["answer"] for run in runs] == ["no idea", "41"]


def test_an_edited_grader_regrades_for_free_and_a_failed_resume_loses_nothing(cli, server, tmp_path):
    options = ["--grader", f"{tmp_path / 'mine.py'}:grade", "--no-scorer", "--iterations", 1]
    for value in (0, 0.5):
        (tmp_path / "mine.py").write_text(f"def grade(answer, task):\n    return {value}\n")
        search(cli, "agentxray", tmp_path, *options)
        assert summary(tmp_path)["held_out"]["score"] == value
        assert len(server.requests) == summary(tmp_path)["search_calls"] + 2 * 2  # winner and baseline
    before, server.fault = summary(tmp_path), lambda number: "401"
    assert "left as they were" in search(cli, "agentxray", tmp_path, *options, "--iterations", 5).stdout
    assert summary(tmp_path) == before
