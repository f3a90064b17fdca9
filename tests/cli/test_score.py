import csv
import io
import json
import os
import subprocess
import sys

import pyarrow.parquet
import pytest

from cli.commands import HOSTILE_IDS, RUN, TASKS, invoke, rows, run, write_candidates, write_hostile
from flowodds import Scorer, load, load_tasks
from flowodds.readers.importing import import_runs
from readers.builders import EXAMPLES, FORWARD, write, write_jsonl


def score(*arguments, **options):
    return invoke("score", *arguments, "--tasks", TASKS, **options)


@pytest.mark.parametrize("model", [None, "gpt-4o-mini"])
def test_jsonl_agrees_with_the_library_best_first(model):
    result = score(RUN, "--format", "jsonl", *(["--model", model] if model else []))
    found, expected = rows(result.stdout), Scorer.load().rank(load(RUN), load_tasks(TASKS), model=model)
    assert result.exit_code == 0
    assert [row["id"] for row in found] == [ranked.workflow.id for ranked in expected]
    assert [row["score"] for row in found] == pytest.approx([r.score for r in expected], abs=1e-5)
    assert [row["uncertainty"] for row in found] == pytest.approx([r.uncertainty for r in expected], abs=1e-5)
    assert (found[-1]["id"], found[-1]["score"], found[-1]["findings"][0]["severity"]) == (
        "round_5",
        0,
        "error",
    )
    assert "predictions" in result.stderr


def test_table_shows_calls_and_says_that_scores_are_predictions():
    lines = score(RUN).stdout.splitlines()
    assert lines[0].split()[:2] == ["Rank", "Predicted"]
    assert next(line for line in lines if "round_3" in line).split()[3] == "4"
    assert "error: " in lines[5]
    assert "predictions for 5 workflows on 12 tasks" in lines[7]


def test_every_format_holds_the_same_ranking(tmp_path):
    for name in ("r.jsonl", "r.csv", "r.parquet"):
        assert score(EXAMPLES, "--top", 4, "--out", tmp_path / name).stdout == ""
    expected = rows(score(EXAMPLES, "--format", "jsonl").stdout)[:4]
    assert rows((tmp_path / "r.jsonl").read_text()) == expected
    assert pyarrow.parquet.read_table(tmp_path / "r.parquet").to_pylist() == expected
    table = csv.DictReader(io.StringIO((tmp_path / "r.csv").read_text()))
    assert [(row["id"], float(row["score"])) for row in table] == [(r["id"], r["score"]) for r in expected]


def test_out_creates_its_folder_and_refuses_a_misleading_suffix(tmp_path):
    assert score(RUN, "--out", tmp_path / "new/r.csv").exit_code == 0
    assert (tmp_path / "new/r.csv").read_text().startswith("rank,id,")
    assert score(RUN, "--out", tmp_path / "r.json").exit_code == 2
    assert not (tmp_path / "r.json").exists()


def test_standard_input():
    assert "give the file's path" in score("-", input=FORWARD).stderr
    graphs = EXAMPLES / "graphs.jsonl"
    assert score("-", input=graphs.read_text().encode("utf-16")).stdout == score(graphs).stdout


def test_a_refused_candidate_is_reported_and_the_rest_are_scored(tmp_path):
    records = [{"id": "huge", "code": "#" * 1_000_001}, {"id": "fine", "code": FORWARD}]
    result = score(write_jsonl(tmp_path / "w.jsonl", records), "--format", "jsonl")
    assert result.exit_code == 1
    assert [row["id"] for row in rows(result.stdout)] == ["fine"]
    assert "line 1: workflow 'huge' is over the limit" in result.stderr


def test_ids_stay_text(tmp_path):
    path = write_hostile(tmp_path / "w.jsonl")
    outputs = {name: score(path, "--format", name).stdout for name in ("table", "jsonl", "csv")}
    assert not any(control in text for text in outputs.values() for control in "\x1b\x9b")
    assert "\\x1b[2J" in outputs["table"]
    assert {row["id"] for row in rows(outputs["jsonl"])} == set(HOSTILE_IDS)
    assert "'" + HOSTILE_IDS[0] in {row["id"] for row in csv.DictReader(io.StringIO(outputs["csv"]))}


def test_a_terminal_without_unicode(tmp_path):
    path = write_jsonl(tmp_path / "w.jsonl", [{"id": "流程", "code": FORWARD}])
    result = run("score", path, "--tasks", TASKS, env={**os.environ, "PYTHONIOENCODING": "ascii"})
    assert "\\u6d41" in result.stdout


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["missing.json"], "missing.json: no such file"),
        (["empty.json"], "empty.json: the file is empty"),
        (["cut.json"], "cut short"),
        (["dangling.json"], "there is no node 'b'"),
        (["nothing"], "no workflows found"),
        ([RUN, "--scorer", "nothing"], "nothing"),
        ([RUN, "--task-field", "body"], "no field 'body'"),
        ([RUN, "--out", "cut.json/r.csv"], "is not a folder"),
        (["cut.json", "--report", "cut.json"], "would overwrite an input"),
    ],
)
def test_a_failure_is_one_line(tmp_path, monkeypatch, arguments, cause):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "nothing").mkdir()
    write(tmp_path / "empty.json", "")
    write(tmp_path / "cut.json", '[{"id": "a", "code": "def')
    write(tmp_path / "dangling.json", json.dumps({"id": "w", "nodes": [{"id": "a"}], "edges": [["a", "b"]]}))
    result = score(*arguments)
    assert (result.exit_code, result.stdout) == (1, "")
    assert len(result.stderr.splitlines()) == 1
    assert cause in result.stderr


def test_a_failure_keeps_the_earlier_result(tmp_path):
    earlier = write(tmp_path / "r.csv", "earlier")
    assert score(write(tmp_path / "empty.json", ""), "--out", earlier).exit_code == 1
    assert earlier.read_text() == "earlier"


def test_workers_give_the_same_scores_as_one_process(tmp_path):
    arguments = (write_candidates(tmp_path / "w.jsonl", 600), "--tasks", TASKS, "--format", "jsonl")
    alone = invoke("score", *arguments, "--workers", 1)
    assert len(rows(alone.stdout)) == 600
    assert run("score", *arguments, "--workers", 2).stdout == alone.stdout


def test_a_reader_that_stops_early_causes_no_traceback(tmp_path):
    path = write_candidates(tmp_path / "w.jsonl", 600)
    command = [sys.executable, "-m", "flowodds", "score", path, "--tasks", TASKS, "--format", "jsonl"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert json.loads(process.stdout.readline())["rank"] == 1
        process.stdout.close()
        assert process.stderr.read() == b""


def test_known_results_adapt_the_scorer_and_supply_the_tasks():
    result = invoke(
        "score", EXAMPLES / "graphs.jsonl", "--known", RUN, "--model", "gpt-4o", "--format", "jsonl"
    )
    dataset, _ = import_runs([RUN], model="gpt-4o")
    scorer, arguments = Scorer.load(), (load(EXAMPLES / "graphs.jsonl"), list(dataset.tasks.values()))
    adapted = [r.score for r in scorer.adapt(dataset, model="gpt-4o").rank(*arguments, model="gpt-4o")]
    assert [row["score"] for row in rows(result.stdout)] == pytest.approx(adapted, abs=1e-5)
    assert adapted != pytest.approx([r.score for r in scorer.rank(*arguments, model="gpt-4o")], abs=1e-3)
    assert f"Adapted to {len(dataset.outcomes)} outcomes of 5 workflows" in result.stderr
    assert invoke("score", RUN).exit_code == 2


def test_source_of_an_unknown_kind_is_refused_and_the_rest_are_scored(tmp_path):
    records = [
        {"id": "foreign", "code": "const agent = () => ask(`Solve it`);"},
        {"id": "fine", "code": FORWARD},
    ]
    result = score(write_jsonl(tmp_path / "w.jsonl", records), "--format", "jsonl")
    assert (result.exit_code, [row["id"] for row in rows(result.stdout)]) == (1, ["fine"])
    assert "Refused: " in result.stderr and "cannot be read" in result.stderr
    alone = score(write_jsonl(tmp_path / "w.jsonl", records[:1]))
    assert (alone.exit_code, alone.stdout) == (1, "")
