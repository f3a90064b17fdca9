import json
import shutil

import pytest

from flowodds import Task, Workflow
from flowodds.dataset import Dataset, Outcome, Run
from flowodds.errors import InputError
from flowodds.readers import load, load_dataset, save_dataset
from flowodds.readers.importing import import_runs
from flowodds.storage.journal import Journal
from readers.builders import EXAMPLES, FORWARD, archive_entry, flora_row, write, write_jsonl, write_round

PAID = [("q1", "1", 1, 0.1), ("q2", "2", 0, 0.4), ("q3", "1", 1, 0.3), ("q4", "1", 1, 0.2)]


@pytest.mark.parametrize(
    ("prediction", "cost", "is_label"),
    [
        ("Error code: 403 - {'error': 'no quota'}", 0, False),
        ("Error code: 429 - slow down", "", False),
        ("Error code: 502", 0, False),
        ("Connection error.", 0, False),
        ("Request timed out.", 0, False),
        ("RetryError[<Future at 0x1 state=finished raised APIConnectionError>]", 0, False),
        ("", 0, False),
        ("", "", False),
        ("", 0.1, True),
        ("RetryError[<Future at 0x1 state=finished raised KeyError>]", 0, True),
        ("name 'XXX_PROMPT' is not defined", 0, True),
        ("Error code: 400 - the prompt is too long", 0, True),
        ("Timeout", 0, True),
        ("The shop's quota, after a connection error, is 7", 0, True),
    ],
)
def test_an_outage_is_no_outcome_but_a_workflows_own_failure_is(tmp_path, prediction, cost, is_label):
    write_round(tmp_path, 1, a=[("q", prediction, 0, cost)])
    dataset, dropped = import_runs([tmp_path])
    assert [outcome.score for outcome in dataset.outcomes] == [0] * is_label
    assert dropped.counts.total() == (not is_label)


def test_cost_is_a_running_total(tmp_path):
    write_round(tmp_path, 1, a=PAID)
    assert [outcome.cost for outcome in load_dataset(tmp_path).outcomes] == [0.1] * 4


def test_a_copied_folder_joins_its_family_and_adds_only_what_is_new(tmp_path):
    write_round(tmp_path / "graphs_mini", 1, a=PAID)
    shutil.copytree(tmp_path / "graphs_mini", tmp_path / "graphs_test_mini")
    copy = write_round(tmp_path / "graphs_test_mini", 1, b=[("q9", "1", 1, 0.5)]) / "a.csv"
    write(copy, "A title\n" + copy.read_text())
    dataset, dropped = import_runs([tmp_path / "graphs_test_mini", tmp_path / "graphs_mini"])
    assert list(dataset.workflows) == ["graphs_mini/round_1"]
    assert [outcome.run for outcome in dataset.outcomes] == ["graphs_mini"] * 4 + ["graphs_test_mini"]
    assert [(run.family, run.primary) for run in dataset.runs.values()] == [
        ("graphs_mini", True),
        ("graphs_mini", False),
    ]
    assert dropped.counts == {("result file", "a copy of one already read"): 1}


def test_a_file_under_two_workflows_counts_once_but_identical_crashes_all_count(tmp_path):
    crash = [("q1", "list index out of range", 0, 0)]
    write_round(tmp_path, 1, a=PAID)
    write_round(tmp_path, 2, a=PAID)
    write_round(tmp_path, 3, a=crash, b=crash)
    write_round(tmp_path, 4, a=crash)
    dataset, dropped = import_runs([tmp_path])
    assert [o.workflow_id[-1] for o in dataset.outcomes] == list("1111334")
    assert dropped.counts == {("result file", "already filed under another workflow"): 1}


def test_the_flora_fork_writes_results_as_json(tmp_path):
    folder = write_round(tmp_path, 1)
    write(folder / "0.50000.json", json.dumps([{"input_text": "q", "prediction": 0, "score": 0, "cost": 0}]))
    write(folder / "log.json", "")
    assert len(load_dataset(tmp_path).outcomes) == 1


def test_a_run_without_result_files_falls_back_on_its_round_scores(tmp_path):
    write_round(tmp_path / "MBPP", 1)
    rows = [{"round": 1, "score": 0.7, "total_cost": 1}, {"round": 1, "score": 0, "total_cost": 0}]
    write(tmp_path / "MBPP/results.json", json.dumps(rows))
    assert load_dataset(tmp_path).outcomes == [Outcome("round_1", None, 0.7, run="MBPP", benchmark="mbpp")]


def test_a_damaged_result_file_is_reported_and_the_rest_imported(tmp_path):
    write(write_round(tmp_path, 1, a=PAID) / "b.csv", 'question,prediction,score\nq1,1,1\n"cut')
    dataset, dropped = import_runs([tmp_path])
    assert len(dataset.outcomes) == 4
    assert "b.csv, line 3" in str(dropped.errors[0])
    with pytest.raises(InputError, match="cut short"):
        load_dataset(tmp_path)


def test_archive_scores_cover_a_whole_benchmark(tmp_path):
    forms = ["95% Bootstrap Confidence Interval: (1.0%, 2.0%), Median: 49.0%", "F1 Score: 49.0%", "49%", None]
    path = write(tmp_path / "drop_run_archive.json", json.dumps([archive_entry(fitness=f) for f in forms]))
    dataset = load_dataset(path)
    assert [(o.task_id, o.score, o.benchmark) for o in dataset.outcomes] == [(None, 0.49, "drop")] * 3
    assert len(dataset.workflows) == 4
    assert [task.data["benchmark"] for task in dataset.tasks.values()] == ["drop"]
    given, _ = import_runs([path], tasks=[Task("Mine")], model="small")
    assert [task.text for task in given.tasks.values()] == ["Mine"]
    assert {workflow.model for workflow in given.workflows.values()} == {"small"}


def test_flora_rows_keep_their_split_and_ids_stay_local_to_their_folder(tmp_path):
    for folder in ("Coding-AF", "Coding-GD"):
        write_jsonl(tmp_path / folder / "train.jsonl", [flora_row(0, 0), flora_row(1, 0, False)])
        write_jsonl(tmp_path / folder / "val.jsonl", [flora_row(0, 1, True)])
    one = load_dataset(tmp_path / "Coding-AF")
    found = [(o.workflow_id, o.task_id, o.score, o.extra["split"]) for o in one.outcomes]
    assert found == [("0", "0", 1, "train"), ("1", "0", 0, "train"), ("0", "1", 1, "val")]
    assert len(load_dataset(tmp_path).workflows) == 4


def test_a_manifest_selects_and_describes_runs(tmp_path):
    for name in ("graphs", "graphs_test", "unlisted"):
        write_round(tmp_path / "runs/ann/MATH" / name, 1, name)
    shared = {"repo": "ann/runs", "benchmark": "MATH", "model": "small", "family": "MATH/graphs", "fold": 3}
    manifest = write_jsonl(
        tmp_path / "m.json", [{**shared, "path": f"x/{n}"} for n in ("graphs", "graphs_test")]
    )
    dataset, dropped = import_runs([tmp_path / "runs"], manifests=[manifest])
    found = [(run.id, run.primary, run.fold, run.model) for run in dataset.runs.values()]
    assert found == [("ann/MATH/graphs", True, 3, "small"), ("ann/MATH/graphs_test", False, 3, "small")]
    assert dropped.counts == {("run", "not in a manifest"): 1}


def test_a_journal_and_a_folder_that_holds_one(tmp_path):
    with Journal(tmp_path / "journal.jsonl") as journal:
        journal.write(Workflow.from_code(FORWARD, id="w"), Task("q"), 1.0)
        journal.write(Workflow.from_code(FORWARD, id="w"), Task("r"), None)
    write(tmp_path / "best.py", FORWARD)
    assert [outcome.score for outcome in load_dataset(tmp_path).outcomes] == [1]
    assert [workflow.id for workflow in load(tmp_path)] == ["w"]
    assert len(import_runs([tmp_path / "journal.jsonl", EXAMPLES / "aflow_run"])[0].runs) == 2


def test_a_dataset_survives_saving(tmp_path):
    names = ["=1+1", "'=quoted", " padded ", "line\nbreak", "a,b;c"]
    dataset = Dataset(
        workflows={name: Workflow.from_dict({"id": name, "code": FORWARD, "note": [1]}) for name in names},
        tasks={"-1": Task("Why?", id="-1", data={"benchmark": "b"}), "t": Task("", id="t", data={})},
        outcomes=[
            *(Outcome(name, "-1", 1 / 3, 0.01, "r", extra={"split": "@val"}) for name in names),
            Outcome("=1+1", None, 0.5, benchmark="b"),
        ],
        runs={"r": Run("r", "f", "adas", "b", "small", 2, False, {"licence": "MIT"})},
    )
    save_dataset(dataset, tmp_path)
    assert load_dataset(tmp_path) == dataset
    assert load(tmp_path)[0].extra == {"note": [1]}
    assert "\n=" not in (tmp_path / "outcomes.csv").read_text()


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("dataset.json", '{"version": 2}', "version 1, not 2"),
        ("outcomes.csv", "workflow_id,task_id,score\nghost,q01,1\n", "line 2: there is no workflow 'ghost'"),
        ("outcomes.csv", "workflow_id,task_id,score\npanel,ghost,1\n", "line 2: there is no task 'ghost'"),
        ("outcomes.csv", "workflow_id,task_id,score\npanel,,1\n", "needs a task_id"),
        ("outcomes.csv", "workflow,score\n", "no header"),
        ("runs.jsonl", '{"id": "r", "fold": "one"}', '"fold" must be'),
        ("workflows.jsonl", '{"id": "a", "code": "1"}\n{"id": "a", "code": "2"}', "already has the id"),
    ],
)
def test_an_inconsistent_dataset_is_refused(tmp_path, name, content, cause):
    shutil.copy(EXAMPLES / "graphs.jsonl", tmp_path / "workflows.jsonl")
    shutil.copy(EXAMPLES / "tasks.jsonl", tmp_path)
    write(tmp_path / name, content)
    with pytest.raises(InputError, match=cause):
        load_dataset(tmp_path)
