"""`flowodds race` and `flowodds compare` with the user's own function."""

import itertools
import json
import runpy
import sys

import pytest

from cli.commands import invoke, run
from flowodds import load, load_tasks
from flowodds.storage.results import read_evaluations, read_result
from readers.builders import EXAMPLES

QUALITY = {"good": 0.9, "fair": 0.5, "poor": 0.1}
FUNCTION = """
import pathlib, zlib
from flowodds import Outcome

def evaluate(workflow, task):
    with pathlib.Path(__file__).with_name("calls").open("a") as file:
        file.write(f"{workflow.id} {task.id}\\n")
    print("chatter")
    quality = float(workflow.nodes[0].prompt.split()[-1])
    score = float(zlib.crc32(task.text.encode()) % 100 < 100 * quality)
    return {"score": score, "cost": quality, "answer": f"{workflow.id} on {task.id}"}

async def later(workflow, task):
    return Outcome(evaluate(workflow, task)["score"])
"""


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "prompts").mkdir()
    for name, quality in QUALITY.items():
        (tmp_path / f"prompts/{name}.txt").write_text(f"Answer with quality {quality}\n")
    (tmp_path / "tasks.csv").write_text(
        "question,answer\n" + "".join(f"Double {n}.,{2 * n}\n" for n in range(60))
    )
    (tmp_path / "mine.py").write_text(FUNCTION)
    return tmp_path


def arguments(*more, out="out", function="mine.py:evaluate", budget=40):
    return (
        "--tasks",
        "tasks.csv",
        "--evaluate",
        function,
        "--budget",
        budget,
        "--out",
        out,
        "--no-scorer",
        *more,
    )


def race(*more, **options):
    return invoke("race", "prompts", *arguments("--format", "json", *more, **options))


def compare(candidate, baseline, *more, budget=300, **options):
    files = f"prompts/{candidate}.txt", f"prompts/{baseline}.txt"
    return invoke("compare", *files, *arguments(*more, budget=budget, **options))


def calls(project):
    return (project / "calls").read_text().splitlines() if (project / "calls").exists() else []


def add_code(project, code):
    (project / "mine.py").write_text(FUNCTION + code)


def test_one_command_ends_in_a_winner_and_a_report(project):
    done = invoke("race", "prompts", *arguments()[:-1])
    assert done.exit_code == 0, done.stderr
    assert "Winner: good" in done.stdout and "chatter" not in done.stdout
    assert "Spent 40 evaluations" in done.stdout and "22% of a full pass of 180" in done.stdout
    assert "good" in (project / "out/report.html").read_text()
    evaluations, names = read_evaluations("out"), [one["id"] for one in read_result("out")["candidates"]]
    assert [f"{names[one.candidate]} {one.task}" for one in evaluations] == calls(project)
    assert all(one.answer == f"{names[one.candidate]} on {one.task}" for one in evaluations)


@pytest.mark.parametrize("function", ["mine.py:evaluate", "mine.py:later"])
def test_json_is_the_stored_result(project, function):
    result = json.loads(race("--workers", 3, function=function).stdout)
    assert result == read_result("out")
    assert (result["winner"], result["spent"]["evaluations"], len(calls(project))) == ("good", 40, 40)
    winner = result["candidates"][result["best"]]
    assert winner["low"] <= winner["mean"] <= winner["high"] and winner["seconds"] > 0


def test_a_prediction_is_not_shown_as_a_score():
    lines = invoke("race", "prompts", *arguments(budget=1)[:-1]).stdout.splitlines()
    assert sum("not run; predicted" in line and " to " not in line for line in lines) == 2


def test_an_estimate_is_not_shown_as_a_measurement(project):
    add_code(project, "def lopsided(w, t): return float(w.id != 'poor')")
    lines = invoke(
        "race", "prompts", *arguments(function="mine.py:lopsided", budget=25)[:-1]
    ).stdout.splitlines()
    good, poor = (
        next(one for one in read_result("out")["candidates"] if one["id"] == name)
        for name in ("good", "poor")
    )
    assert (good["basis"], poor["basis"]) == ("estimated", "estimated from few runs")
    assert lines[0].split()[1:6] == ["Estimate", "90%", "interval", "Measured", "Runs"]
    cells = lines[3].split()
    assert (cells[1], cells[5:7]) == (f"≈{poor['mean']:.0%}", ["0%", str(poor["measurements"])])
    assert ", estimated at " in lines[5]


def test_nothing_is_called_the_cheapest_without_a_cost(project):
    said = invoke("race", "prompts", *arguments("--prefer", "cheapest", function="mine.py:later")).stdout
    assert "No costs were recorded" in said and "the cheapest within" not in said
    assert "the cheapest of" not in (project / "out/report.html").read_text()


@pytest.mark.parametrize("more", [(), ("--dry-run",)])
def test_limits_that_save_nothing_are_pointed_out(more):
    for budget in (20, 180):
        said = invoke("race", "prompts", *arguments(*more, budget=budget)).stdout
        assert ("Lower them to save" in said) == (budget == 180)


@pytest.mark.parametrize("failure", ["OSError", "CandidateCrash"])
def test_keys_in_a_functions_errors_are_not_kept(project, monkeypatch, failure):
    monkeypatch.setenv("ACME_API_KEY", "hush-12345")
    monkeypatch.setattr("time.sleep", lambda seconds: None)
    said = "hush-12345 at https://me:hush-23456@llm.example/v1?key=hush-34567 with Bearer hush-45678"
    add_code(
        project,
        "from flowodds import CandidateCrash\n"
        "def leaking(w, t):\n"
        f"    if w.id == 'poor' or len([*open('calls')]) > 8: raise {failure}({said!r})\n"
        "    return evaluate(w, t)",
    )
    (project / "calls").touch()
    done = race(function="mine.py:leaking")
    kept = "".join(file.read_text() for file in (project / "out").iterdir())
    assert "[key] at https://me:[key]@llm.example" in kept and "hush" not in kept + done.stdout + done.stderr


def test_the_cheapest_of_equals_wins(project):
    add_code(project, "def tie(w, t): return Outcome(float(w.id != 'poor'), cost=evaluate(w, t)['cost'])")
    result = json.loads(race("--prefer", "cheapest", function="mine.py:tie", budget=150).stdout)
    assert result["winner"] == "fair"
    assert [result["candidates"][index]["id"] for index in result["frontier"]][:2] == ["poor", "fair"]


def test_resuming_pays_for_nothing_twice(project):
    first = race().stdout
    add_code(project, "# A comment changes no score.")
    assert (race().stdout, len(calls(project))) == (first, 40)
    assert json.loads(race(budget=50).stdout)["spent"]["evaluations"] == len(calls(project)) == 50


def test_a_changed_prompt_is_measured_afresh(project):
    race()
    (project / "prompts/good.txt").write_text("Now of quality 0")
    result = json.loads(race(budget=80).stdout)
    assert (result["winner"], result["candidates"][1]["measured_mean"]) == ("fair", 0)


def test_a_changed_function_or_helper_is_measured_afresh(project):
    add_code(project, "import my_rule\ndef ruled(w, t): return my_rule.rule(evaluate(w, t)['score'])")
    for rule, winner, paid in (("score", "good", 40), ("1 - score", "poor", 80), ("score", "good", 80)):
        sys.modules.pop("my_rule", None)
        (project / "my_rule.py").write_text(f"def rule(score): return {rule}")
        assert json.loads(race(function="mine.py:ruled").stdout)["winner"] == winner
        assert len(calls(project)) == paid


def test_ctrl_c_leaves_a_result_to_resume(project):
    add_code(
        project,
        "def stopping(w, t):\n"
        "    if pathlib.Path('stop').exists() and len([*open('calls')]) == 9: raise KeyboardInterrupt\n"
        "    return evaluate(w, t)",
    )
    (project / "stop").touch()
    (project / "calls").touch()
    assert race(function="mine.py:stopping").exit_code == 130
    assert "Leader so far" in (project / "out/summary.md").read_text()
    assert (read_result("out")["reason"], len(read_evaluations("out"))) == ("interrupted", 9)
    (project / "stop").unlink()
    assert race(function="mine.py:stopping").exit_code == 0
    assert len(calls(project)) == 40


@pytest.mark.parametrize("known", ["out", "out/journal.jsonl"])
def test_known_outcomes_are_free(project, known):
    race()
    result = json.loads(race("--known", known, out="next", budget=5).stdout)
    assert (result["known"], len(calls(project))) == (40, 45)
    assert sum(one["measurements"] for one in result["candidates"]) == 45


@pytest.mark.parametrize("known", ["runs/old", "runs/old/journal.jsonl", "runs/old/result.json", "runs"])
def test_outcomes_of_another_function_are_not_known(known):
    race(function="mine.py:later", out="runs/old")
    done = race("--known", known, out="next")
    assert json.loads(done.stdout)["known"] == 0 and "another function" in done.stderr


def test_no_journal_counts_twice():
    race(out="runs/old"), race(out="runs/new", budget=5)
    known = "--known", "runs", "--known", "runs/old", "--known", "runs/old/journal.jsonl"
    assert json.loads(race(*known, out="runs/new", budget=5).stdout)["known"] == 40


def test_an_earlier_runs_outages_count_against_a_pass(project):
    add_code(
        project,
        "seen = set()\n"
        "def flaky(w, t):\n"
        "    is_new = (w.id, t.id) not in seen\n"
        "    seen.add((w.id, t.id))\n"
        "    return None if w.id == 'fair' and is_new and len(seen) % 3 == 0 else 0.5",
    )
    options = {"function": "mine.py:flaky", "budget": 200}
    assert compare("good", "fair", "--fixed", **options).exit_code == 3
    assert compare("poor", "fair", "--fixed", "--known", "out", out="next", **options).exit_code == 3
    assert read_result("next")["known"] == 60 and read_result("next")["candidates"][1]["outages"] > 5


def test_a_killed_rerun_leaves_no_earlier_result(project):
    add_code(
        project,
        "import os\ndef dying(w, t): return os._exit(9) if os.path.exists('die') else evaluate(w, t)",
    )
    assert race(function="mine.py:dying").exit_code == 0
    (project / "die").touch()
    assert (
        run("race", "prompts", *arguments(function="mine.py:dying", budget=50), cwd=project).returncode == 9
    )
    assert not {"result.json", "summary.md", "report.html"} & {
        file.name for file in (project / "out").iterdir()
    }
    assert invoke("report", "out").exit_code == 0


def write_log(project, *llms):
    rows = (
        f"{QUALITY['good']},{llm},Double {n}.,{score}\n" for score, llm in enumerate(llms) for n in range(60)
    )
    (project / "log.csv").write_text(
        "prompt,model,question,score\n" + "".join(f"Answer with quality {row}" for row in rows)
    )


def test_the_candidates_known_outcomes_are_not_taken_for_the_baselines(project):
    write_log(project, "together/llama-3.3-70b", "groq/llama-3.3-70b")
    llms = "--llm", "together/llama-3.3-70b", "--llm", "groq/llama-3.3-70b"
    done = compare("good", "good", *llms, "--known", "log.csv", budget=10)
    assert "60 known outcomes" in done.stderr, done.output
    assert {one.score for one in read_evaluations("out") if one.known} == {1}


def test_a_log_counts_only_for_its_own_llm_and_its_grader_is_not_vouched_for(project):
    write_log(project, "alice/small")
    for llm, count in (("bob/small", 0), ("small", 60), ("host/alice/small", 60)):
        done = race("--known", "log.csv", "--dry-run", "--llm", llm)
        assert (json.loads(done.stdout)["known"], "cannot be checked" in done.stderr) == (count, count > 0)


def test_a_log_of_an_llm_that_was_not_named_says_what_to_do(project):
    write_log(project, "gpt-4o-mini")
    assert "name it with --llm" in race("--known", "log.csv", "--dry-run").stderr
    assert json.loads(race("--known", "log.csv", "--dry-run", "--llm", "gpt-4o-mini").stdout)["known"] == 60


def test_a_name_that_holds_its_llm_does_not_repeat_it(project):
    records = ({"id": f"p@{llm}", "model": llm, "nodes": [{"id": "a", "prompt": "Add."}]} for llm in "xy")
    (project / "both.jsonl").write_text("\n".join(map(json.dumps, records)))
    done = invoke("race", "both.jsonl", *arguments("--dry-run", "--format", "json"))
    assert json.loads(done.stdout)["candidates"] == ["p@x", "p@y"]


def test_source_that_cannot_be_read_is_raced(project):
    (project / "agents").mkdir()
    for name in ("one", "two"):
        (project / f"agents/{name}.py").write_text(f"import ours\nagent = ours.build({name!r})")
    add_code(project, "def by_code(w, t): return float('two' in w.code)")
    done = invoke("race", "agents", *arguments(function="mine.py:by_code")[:-1])
    assert "Winner: two" in done.stdout, done.output


def test_a_dry_run_calls_and_writes_nothing(project):
    result = json.loads(race("--dry-run").stdout)
    assert (result["planned"]["evaluations"], result["full_pass"]["evaluations"]) == (40, 180)
    assert not calls(project) and not (project / "out").exists()


@pytest.mark.parametrize(
    ("file", "content", "options", "message"),
    [
        ("unused", "", {"function": "mine.py:evalute"}, "no function 'evalute' (found: evaluate, later)"),
        ("unused", "", {"function": "gone.py:evaluate"}, "gone.py: there is no such file"),
        ("unused", "", {"function": "mine.py"}, "FILE.py:FUNCTION"),
        ("mine.py", "\nimport not_installed", {}, "mine.py, line 2: cannot be loaded: ModuleNotFoundError"),
        ("mine.py", "raise SystemExit(0)", {}, "cannot be loaded"),
        ("mine.py", "def evaluate(task): ...", {}, "must take (workflow, task)"),
        ("tasks.csv", "question,answer\n", {}, "tasks.csv"),
        ("prompts/good.txt", " ", {}, "good.txt: the file is empty"),
        ("summary.md", "My notes", {"out": "."}, "would overwrite its summary.md"),
    ],
)
def test_bad_input_spends_nothing(project, file, content, options, message):
    (project / file).write_text(content)
    for done, status in ((race(**options), 1), (compare("good", "fair", **options), 2)):
        assert (done.exit_code, done.stdout) == (status, "")
        assert message in done.stderr and "Traceback" not in done.stderr
    assert not calls(project) and not (project / "out").exists()


@pytest.mark.parametrize(
    ("candidate", "budget", "status", "words"),
    [("good", 300, 0, "Pass"), ("poor", 300, 1, "Fail"), ("good", 8, 3, "evaluations would")],
)
def test_the_exit_status_is_the_verdict(project, candidate, budget, status, words):
    done = compare(candidate, "fair", budget=budget)
    assert (done.exit_code, words in done.stdout) == (status, True), done.output
    assert words in (project / "out/summary.md").read_text()
    assert read_result("out")["spent"]["evaluations"] == len(calls(project)) < 150
    assert (project / "out/report.html").exists()


def test_the_baselines_outcomes_are_reused(project):
    compare("good", "fair", "--margin", 0)
    paid = set(calls(project))
    (project / "calls").unlink()
    assert compare("poor", "fair", "--known", "out", out="next").exit_code == 1
    assert not paid & set(calls(project)) and read_result("next")["known"] > 0
    page = (project / "next/report.html").read_text()
    assert all(f"<b>{one['measured_mean']:.1%}</b>" in page for one in read_result("next")["candidates"])


@pytest.mark.parametrize("body", ["raise SystemExit(0)", "return 'yes'", "raise KeyboardInterrupt"])
def test_a_function_that_never_scores_is_an_error_and_no_verdict(project, body):
    add_code(project, f"def faulty(w, t): {body}")
    assert compare("good", "fair", function="mine.py:faulty").exit_code == 2


@pytest.mark.parametrize(
    ("body", "seconds", "cause"),
    [("raise CandidateCrash('no database')", 60, "no database"), ("await sleep(60)", 0.05, "--timeout")],
)
def test_crashing_everywhere_on_both_sides_is_no_pass(project, body, seconds, cause):
    add_code(
        project,
        f"from asyncio import sleep\nfrom flowodds import CandidateCrash\nasync def faulty(w, t): {body}",
    )
    done = compare(
        "good", "fair", "--margin", 0.3, "--timeout", seconds, "--workers", 16, function="mine.py:faulty"
    )
    assert (done.exit_code, done.stdout, cause in done.stderr) == (2, "", True), done.output


def test_crashes_and_nothing_but_zeros_are_pointed_out(project):
    add_code(
        project,
        "from flowodds import CandidateCrash\n"
        "def zero(w, t):\n"
        "    if w.id == 'poor': raise CandidateCrash\n"
        "    return 0",
    )
    said = compare("fair", "poor", "--margin", 0.3, function="mine.py:zero").stdout
    assert [bool(one["crashes"]) for one in read_result("out")["candidates"]] == [False, True]
    assert "Crashes" in said and "Every run scored 0" in said
    assert "Every run scored 0" in (project / "out/report.html").read_text()


def test_an_unexpected_exception_is_no_verdict(monkeypatch):
    monkeypatch.setattr("flowodds.cli.compare.run_comparison", lambda *_, **__: 1 / 0)
    done = compare("good", "fair")
    assert (done.exit_code, "ZeroDivisionError" in done.stderr) == (2, True)


@pytest.mark.parametrize("module", ["tqdm", "click", "numpy"])
@pytest.mark.parametrize("error", ["AttributeError('broken')", "KeyboardInterrupt", "SystemExit(1)"])
def test_a_broken_install_is_no_verdict(project, module, error):
    (project / f"{module}.py").write_text(f"raise {error}")
    assert run("compare", "a", "b", *arguments(), cwd=project).returncode == 2


def test_a_verdict_gets_through_to_the_shell(project):
    files = "prompts/poor.txt", "prompts/good.txt"
    assert run("compare", *files, *arguments(), cwd=project).returncode == 1


def test_names_stay_text_in_markdown(project):
    (project / "prompts/good.txt").rename(project / "prompts/@all|`<b>.txt")
    assert "Candidate `` @all\\|`<b> `` |" in compare("@all|`<b>", "fair", "--format", "markdown").stdout


def test_the_examples_have_an_outcome_for_every_pair():
    examples = "--tasks", EXAMPLES / "tickets.csv", "--evaluate", f"{EXAMPLES / 'evaluate.py'}:evaluate"
    done = invoke("race", EXAMPLES / "prompts", *examples, "--budget", 48, "--out", "out", "--no-scorer")
    assert (done.exit_code, "outage" in done.stdout) == (0, False)
    pairs = itertools.product(load(EXAMPLES / "prompts"), load_tasks(EXAMPLES / "tickets.csv"))
    assert runpy.run_path(str(EXAMPLES / "evaluate.py"))["RECORDED"].keys() == {
        (w.id, t.id) for w, t in pairs
    }
