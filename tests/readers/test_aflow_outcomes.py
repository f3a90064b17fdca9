import json
import shutil

import pytest

from flowodds.readers import load_dataset
from readers.builders import write, write_round

FIRST, SECOND = "a_20250301_100000", "a_20250301_101500"


def answers(cost):
    return [("q1", "6", 1, cost), ("q2", "13", 0, 2 * cost)]


def zeros(prediction, cost=0):
    return [("q1", prediction, 0, cost), ("q2", prediction, 0, cost)]


def scores(folder):
    return [outcome.score for outcome in load_dataset(folder).outcomes]


@pytest.mark.parametrize(
    ("earlier", "later", "expected"),
    [
        (zeros("name 'x' is not defined"), answers(0.1), [1, 0]),
        (zeros("the pipeline fell over"), answers(0.1), [1, 0]),
        (zeros("'response'"), answers(0), [1, 0]),
        (zeros("KeyError: 'response'", 0.1), answers(0.1), [1, 0]),
        (zeros("7", 0.1), answers(0.1), [0, 0, 1, 0]),
        (zeros("7"), answers(0), [0, 0, 1, 0]),
        (answers(0.1), zeros("name 'x' is not defined"), [1, 0, 0, 0]),
        (zeros("name 'x' is not defined"), zeros("Connection error."), [0, 0]),
    ],
)
def test_a_crash_is_stale_only_once_the_round_has_run(tmp_path, earlier, later, expected):
    write_round(tmp_path, 1, **{FIRST: earlier, SECOND: later})
    assert scores(tmp_path) == expected


@pytest.mark.parametrize("cost", [0, 0.1])
@pytest.mark.parametrize(
    ("prediction", "is_label"),
    [
        ("Evaluation error: Connection error.", False),
        ("Workflow failed with: litellm.RateLimitError", False),
        ("Error code: 400 - {'message': 'Your credit balance is too low.'}", False),
        ("Error code: 422 - {'message': 'The account is in arrears.'}", False),
        ("Insufficient Balance", False),
        ("Error code: 400 - {'message': 'Over the maximum context length.'}", True),
        ("The account is in arrears by 12 dollars", True),
    ],
)
def test_no_connection_or_billing_error_becomes_a_zero(tmp_path, prediction, is_label, cost):
    write_round(tmp_path, 1, a=[("q1", "6", 1, cost), ("q2", prediction, 0, cost)])
    assert scores(tmp_path) == [1] + [0] * is_label


def test_a_free_models_zeros_are_kept(tmp_path):
    write_round(tmp_path / "files", 1, a=[("q1", "6", 1, 0), ("q2", "", 0, 0)])
    assert scores(tmp_path / "files") == [1, 0]
    for number in (1, 2):
        write_round(tmp_path / "summary", number)
    entries = [{"round": 1, "score": 0.6, "total_cost": 0}, {"round": 2, "score": 0, "total_cost": 0}]
    write(tmp_path / "summary/results.json", json.dumps(entries))
    assert scores(tmp_path / "summary") == [0.6, 0]
    shutil.copytree(tmp_path / "summary", tmp_path / "summary (1)")
    assert [o.score for o in load_dataset([tmp_path / "summary (1)", tmp_path / "summary"]).outcomes] == [
        0.6,
        0,
    ]


@pytest.mark.parametrize("cost", [0, 0.1])
def test_a_copy_is_known_by_its_content_but_a_shipped_first_round_makes_none(tmp_path, cost):
    for run in ("mine", "theirs"):
        write_round(tmp_path / run, 1, **{FIRST: answers(cost)})
        write_round(tmp_path / run, 2, run, **{FIRST: [("q1", run, 1, cost)]})
    shutil.copytree(tmp_path / "mine", tmp_path / "backup")
    write_round(tmp_path / "mine", 3, **{SECOND: [("q1", "last", 1, cost)]})
    dataset = load_dataset(tmp_path)
    families = {run.id: (run.family, run.primary) for run in dataset.runs.values()}
    assert families == {"mine": ("mine", True), "theirs": ("theirs", True), "backup": ("mine", False)}
    assert "backup" not in {outcome.run for outcome in dataset.outcomes}
