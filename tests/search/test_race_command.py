"""`flowodds race --llm` and `flowodds compare --llm`, against a scripted server."""

import json
import socket
import sys
import threading

import pytest

from cli.commands import invoke
from flowodds import load, load_tasks
from flowodds.storage.journal import Journal
from flowodds.storage.results import read_evaluations, read_result
from search.fake_llm import FakeServer, scripted


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("OPENAI_BASE_URL", raising=False)
    (tmp_path / "prompts").mkdir()
    (tmp_path / "prompts/careful.txt").write_text('CARRY each digit. In {unit}, as {"n": 1}: {sum}')
    (tmp_path / "prompts/hasty.md").write_text("Be quick.")
    write_tasks(tmp_path)
    return tmp_path


def write_tasks(project, unit="metres", shift=0):
    rows = (f"What is {n} plus {2 * n + 1}?,{unit},{3 * n + 1 + shift}\n" for n in range(30))
    (project / "tasks.csv").write_text("sum,unit,answer\n" + "".join(rows))


def command(url, *arguments, llms=("small",)):
    options = ["--tasks", "tasks.csv", "--base-url", url, "--out", "out", "--no-scorer", "--format", "json"]
    return invoke(*arguments, *options, *(part for llm in llms for part in ("--llm", llm)))


def race(server, *arguments, **options):
    done = command(server.url, "race", "prompts", *arguments, **options)
    assert done.exit_code == 0, done.output
    return json.loads(done.stdout)


def judging(messages):
    if "Rubric:" not in messages[0]["content"]:
        return scripted(messages)
    return json.dumps({"score": 10 * ("generous" in messages[0]["content"]), "out_of": 10})


def test_prompts_and_a_csv_give_a_winner_within_the_cap(server, project):
    result = race(server, "--max-calls", 50, llms=("small", "large"))
    assert result["winner"] in ("careful @ small", "careful @ large")
    assert len(server.requests) == result["spent"]["calls"] == 50
    assert (result["reason"], result["full_pass"]["calls"], result["cost_unit"]) == ("cap", 120, "tokens")
    assert {request["model"] for request in server.requests} == {"small", "large"}
    sent = [request["messages"][-1]["content"] for request in server.requests]
    assert any(text.startswith('CARRY each digit. In metres, as {"n": 1}: What is') for text in sent)
    assert all(one.answer.startswith("Answer: ") for one in read_evaluations("out"))
    assert (project / "out/report.html").exists()
    assert race(server, "--max-calls", 50, llms=("small", "large"))["spent"] == result["spent"]
    assert len(server.requests) == 50


def test_the_cap_on_dollars_holds_and_loses_no_paid_outcome(server):
    result = race(server, "--max-dollars", 0.002, "--price", "1,1", "--reply-tokens", 400, "--repeats", 5)
    assert 0.001 < server.billed_tokens / 1e6 == pytest.approx(result["spent"]["dollars"])
    assert result["spent"]["dollars"] <= 0.002
    assert result["spent"]["evaluations"] == len(server.requests)


def test_the_judge_is_within_the_cap_and_a_new_rubric_grades_again(server):
    server.script = judging
    generous = race(server, "--max-calls", 21, "--rubric", "Be generous.", "--judge-llm", "judge")
    assert len(server.requests) <= 21 and "judge" in {request["model"] for request in server.requests}
    assert (generous["full_pass"]["calls"], {one.score for one in read_evaluations("out")}) == (120, {1})
    race(server, "--max-calls", 40, "--rubric", "Be harsh.", "--judge-llm", "judge")
    assert len(server.requests) <= 40 and {one.score for one in read_evaluations("out")} == {0}


def test_a_full_pass_costs_what_it_was_said_to_with_a_judge(server):
    server.script = judging
    options = "--rubric", "Be generous.", "--price", "1,1", "--max-calls"
    said = race(server, *options, 30)["full_pass"]["dollars"]
    assert said == pytest.approx(race(server, *options, 200)["spent"]["dollars"], rel=0.15)


def test_a_changed_field_is_asked_again_and_a_changed_reference_only_graded(server, project):
    race(server, "--max-calls", 500)
    assert len(server.requests) == 60
    write_tasks(project, unit="yards")
    race(server, "--max-calls", 500)
    assert len(server.requests) == 90
    write_tasks(project, unit="yards", shift=5)
    assert [one["measured_mean"] for one in race(server, "--max-calls", 500)["candidates"]] == [0, 0]
    assert len(server.requests) == 90


def test_a_repeat_is_a_new_sample_even_after_resuming(server):
    for cap in (70, 90):
        done = command(
            server.url,
            "compare",
            "prompts/hasty.md",
            "prompts/hasty.md",
            "--task-field",
            "sum",
            "--margin",
            0,
            "--max-calls",
            cap,
        )
        assert (done.exit_code, len(server.requests)) == (3, cap), done.output
        assert read_result("out")["spent"]["evaluations"] == cap


def test_a_comparison_of_prompts(server):
    done = command(server.url, "compare", "prompts/hasty.md", "prompts/careful.txt", "--max-calls", 200)
    assert (done.exit_code, json.loads(done.stdout)["verdict"]) == (1, "fail")


def test_each_llm_may_have_its_own_endpoint_which_gets_no_other_key(server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-for-the-first")
    with FakeServer() as local:
        threading.Thread(target=local.serve_forever, args=(0.01,), daemon=True).start()
        race(server, "--max-calls", 12, "--base-url", f"local={local.url}", llms=("hosted", "local"))
        local.shutdown()
    assert {request["model"] for request in local.requests} == {"local"}
    assert (server.keys, local.keys) == ({"sk-for-the-first"}, {"none"})


def test_a_dry_run_gives_calls_and_dollars_and_sends_nothing(server, project):
    result = race(server, "--max-calls", 12, "--dry-run", llms=("gpt-4o-mini",))
    planned, full = result["planned"], result["full_pass"]
    assert (planned["calls"], full["calls"]) == (12, 60)
    assert 0 < 5 * planned["dollars"] == pytest.approx(full["dollars"])
    assert not server.requests and not (project / "out").exists()


@pytest.mark.parametrize(
    ("prompt", "arguments", "message"),
    [
        ("{sum} in {units}", ["--max-calls", 9], "new.txt: task"),
        ("{sum} is {answer}", ["--max-calls", 9], "graded by"),
        ("Add.", ["--max-dollars", 1], "needs a price"),
        ("Add.", ["--max-calls", 9, "--rubric", "rubrik.md"], "no such rubric file"),
        ("Add.", [], "how much it may spend"),
        ("Add.", ["--max-calls", 0], "the caps allow no more"),
    ],
)
def test_bad_input_sends_nothing(server, project, prompt, arguments, message):
    (project / "prompts/new.txt").write_text(prompt)
    done = command(server.url, "race", "prompts", *arguments)
    assert done.exit_code and message in done.stderr
    assert not server.requests


def test_a_dead_endpoint_is_named_and_uses_none_of_the_cap(server):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{deaf.getsockname()[1]}/v1"
        done = command(url, "race", "prompts", "--max-calls", 9)
    assert (done.exit_code, "cannot connect to the endpoint at 127.0.0.1" in done.stderr) == (1, True)
    assert race(server, "--max-calls", 9)["spent"]["evaluations"] == 9


def test_an_outage_halfway_is_an_error_and_resumes(server):
    server.fault = lambda number: "quota" if number >= 6 else None
    arguments = "compare", "prompts/careful.txt", "prompts/hasty.md", "--max-calls", 200
    assert command(server.url, *arguments).exit_code == 2
    assert (read_result("out")["verdict"], read_result("out")["reason"]) == ("undecided", "outage")
    server.fault = lambda number: None
    assert command(server.url, *arguments).exit_code == 0


def test_without_the_extra_it_says_what_to_install(server, monkeypatch):
    monkeypatch.setitem(sys.modules, "openai", None)
    assert "[search]" in command(server.url, "race", "prompts", "--max-calls", 9).stderr


def test_a_classification_is_graded_by_its_label_and_outcomes_of_other_graders_are_not_known(server, project):
    rows = (f"Ticket {n} is about {team},x,{team}\n" for n, team in enumerate(5 * ["billing", "shipping"]))
    (project / "tasks.csv").write_text("sum,unit,label\n" + "".join(rows))
    server.script = lambda messages: (
        f"The category is {messages[-1]['content'].split()[-1]}."
        if len(messages) == 1
        else "billing, shipping"
    )
    result = race(server, "--max-calls", 20)
    assert (result["grader"], [one["measured_mean"] for one in result["candidates"]]) == ("label", [1, 0])
    old = (project / "out").rename(project / "old")
    for path in (old, old / "journal.jsonl", old / "replies.jsonl"):
        for grader, count in (("label", 20), ("f1", 0)):
            assert race(server, "--known", path, "--grader", grader, "--dry-run")["known"] == count


@pytest.mark.parametrize(("grader", "is_used"), [("number", True), ("f1", False)])
def test_a_search_is_known_only_under_its_grader(server, project, grader, is_used):
    (workflow,), tasks = load("prompts/hasty.md"), load_tasks("tasks.csv", field="sum")
    with Journal(project / "search.jsonl") as journal:
        journal.log.append({"type": "search", "identity": {"grader": grader}})
        journal.write(workflow, tasks[0], 1, model="small")
    assert race(server, "--known", "search.jsonl", "--dry-run")["known"] == is_used
