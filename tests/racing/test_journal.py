import json
import math
import subprocess
import sys
import tempfile
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flowodds import Race, Task, Workflow, race
from flowodds.errors import InputError
from flowodds.racing import OutageError
from flowodds.readers import load_dataset
from flowodds.storage.identity import identify
from flowodds.storage.journal import Journal, is_journal, journal_dataset
from flowodds.storage.log import DurableLog, read_log
from flowodds.storage.versions import Format
from racing.simulated import clear_field, spread_field

NOTES = Format("notes", 1)

PROPERTY = settings(max_examples=14, deadline=None, derandomize=True, database=None)


def staged_search(field, journal):
    """An optimizer's loop, with an outage on some pairs."""

    def evaluate(candidate, task):
        score = field(candidate, task)
        return math.nan if (candidate + task) % 13 == 0 else score

    with Race([0], field.tasks, budget=70, journal=journal) as contest:
        verdicts = [contest.challenge(contest.add([new])[0], evaluate, budget=9) for new in range(1, 6)]
        return verdicts, contest.run(evaluate)


def single_race(field, journal):
    return race(field.candidates, field.tasks, field, budget=50, confidence=0.8, journal=journal)


@PROPERTY
@given(cut=st.floats(0, 1), seed=st.integers(0, 99), search=st.sampled_from([single_race, staged_search]))
def test_a_journal_cut_at_any_byte_resumes_to_the_same_result(cut, seed, search):
    with tempfile.TemporaryDirectory() as folder, mock.patch("os.fsync"):
        path = Path(folder, "journal.jsonl")
        whole, resumed = spread_field(seed), spread_field(seed)
        expected = search(whole, path)
        content = path.read_bytes()
        path.write_bytes(content[: int(cut * len(content))])
        with Journal(path) as journal:
            kept = len(journal.entries())
        assert search(resumed, path) == expected
        assert resumed.calls == whole.calls[kept:]


def test_resuming_in_another_order_with_more_budget_pays_only_the_difference(tmp_path):
    field, path = clear_field(), tmp_path / "journal.jsonl"
    race(field.candidates, field.tasks, field, budget=60, repeats=1, journal=path)
    result = race(field.candidates[::-1], field.tasks[::-1], field, budget=90, repeats=1, journal=path)
    assert len(set(field.calls)) == len(field.calls) == result.spent == 90
    assert field.candidates[::-1][result.best] == 5


def test_outcomes_of_other_candidates_are_not_borrowed_but_count_toward_the_cap(tmp_path):
    path = tmp_path / "journal.jsonl"
    race(["old"], range(9), lambda c, t: 1, budget=4, journal=path)
    with pytest.warns(RuntimeWarning), pytest.raises(InputError, match="use up the budget"):
        race(["new"], range(9), lambda c, t: 0, budget=4, journal=path)
    with Race(["new"], range(9), budget=6, journal=path) as contest:
        with pytest.warns(RuntimeWarning, match="4 evaluations of other candidates"):
            result = contest.run(lambda c, t: 0)
        assert (result.spent, result.estimates[0].measurements, result.estimates[0].measured_mean) == (
            6,
            2,
            0,
        )
        contest.add(["old"])
        contest.extend(1)
        result = contest.run(lambda c, t: 0)
    assert (result.spent, sum(e.measurements for e in result.estimates)) == (7, 7)


def test_a_smaller_budget_still_uses_everything_that_was_paid_for(tmp_path):
    field, path = clear_field(), tmp_path / "journal.jsonl"
    race(field.candidates, field.tasks, field, budget=60, journal=path)
    result = race(field.candidates, field.tasks, field, budget=5, journal=path)
    assert (result.best, result.spent, len(field.calls)) == (5, 60, 60)


def test_a_corrected_reference_answer_makes_a_new_task():
    assert identify(Task("q", data="1")) != identify(Task("q", data="2")) == identify(Task("q", data="2"))


def test_the_stale_one_of_two_logs_in_a_process_is_refused(tmp_path):
    with DurableLog(tmp_path / "log", NOTES) as stale, DurableLog(tmp_path / "log", NOTES) as fresh:
        fresh.append({"n": 1})
        with pytest.raises(InputError, match="something else"):
            stale.append({"n": 2})


def test_a_race_stopped_by_outages_resumes(tmp_path):
    field, path = clear_field(), tmp_path / "journal.jsonl"

    def evaluate(candidate, task):
        if len(field.calls) >= 20:
            raise ConnectionError("key sk-secret was refused")
        return field(candidate, task)

    with pytest.warns(RuntimeWarning):
        race(field.candidates, field.tasks, evaluate, budget=120, journal=path)
    assert "sk-secret" not in path.read_text()
    result = race(field.candidates, field.tasks, field, budget=120, journal=path)
    assert (result.best, result.reason, result.spent) == (5, "budget", 120)


def test_a_race_whose_every_pair_failed_resumes(tmp_path):
    path = tmp_path / "journal.jsonl"
    with pytest.raises(OutageError):
        race(["a"], ["t"], lambda c, t: math.nan, budget=9, journal=path)
    assert race(["a"], ["t"], lambda c, t: 1, budget=9, journal=path).best == 0


def test_outcomes_under_one_llm_are_not_reused_for_another(tmp_path):
    path = tmp_path / "journal.jsonl"
    race(["a"], range(9), lambda c, t: 1, budget=4, journal=path, model="large")
    with pytest.warns(RuntimeWarning, match="another model"):
        result = race(["a"], range(9), lambda c, t: 0, budget=8, journal=path, model="small")
    assert result.estimates[0].measured_mean == 0


KILLED_RACE = """
import sys
from flowodds import race

def evaluate(candidate, task):
    print(candidate, task, flush=True)
    sys.stdin.readline()
    return (candidate * 7 + task * 3) % 10 < candidate

race(range(8), range(40), evaluate, budget=60, journal=sys.argv[1])
"""


def test_a_killed_process_resumes_without_paying_again(tmp_path):
    def run(journal):
        calls = []

        def evaluate(candidate, task):
            calls.append((candidate, task))
            return (candidate * 7 + task * 3) % 10 < candidate

        return race(range(8), range(40), evaluate, budget=60, journal=journal), calls

    path = tmp_path / "journal.jsonl"
    command = [sys.executable, "-c", KILLED_RACE, str(path)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as child:
        try:
            child.stdin.write("\n" * 25)
            child.stdin.flush()
            begun = [tuple(map(int, child.stdout.readline().split())) for _ in range(26)]
            if sys.platform != "win32":
                with pytest.raises(InputError, match="another process"):
                    Journal(path)
        finally:
            child.kill()
    (resumed, later_calls), (expected, all_calls) = run(path), run(None)
    assert resumed == expected
    assert begun[:25] + later_calls == all_calls


def test_a_journal_imports_as_training_data(tmp_path):
    path = tmp_path / "journal.jsonl"
    workflows = [
        Workflow.from_dict({"id": "same", "nodes": [{"id": "a", "prompt": prompt}]}) for prompt in ("x", "y")
    ]
    tasks = [Task("2 + 2?", id="sum", data={"answer": "hidden"}), "3 * 3?"]

    def evaluate(workflow, task):
        return math.nan if (workflow, task) == (workflows[1], tasks[1]) else float(workflow is workflows[0])

    race(workflows, tasks, evaluate, budget=9, repeats=1, journal=path, model="small-llm")
    assert is_journal(path)
    assert "hidden" not in path.read_text()
    dataset = journal_dataset(path)
    rows = [
        (dataset.workflows[o.workflow_id].nodes[0].prompt, dataset.tasks[o.task_id].text, o.score)
        for o in dataset.outcomes
    ]
    assert sorted(rows) == [("x", "2 + 2?", 1), ("x", "3 * 3?", 1), ("y", "2 + 2?", 0)]
    assert {workflow.model for workflow in dataset.workflows.values()} == {"small-llm"}
    assert len(load_dataset(path).outcomes) == 3


def test_races_and_other_records_share_a_journal(tmp_path):
    path = tmp_path / "journal.jsonl"
    with Journal(path) as journal:
        journal.log.append({"type": "reply", "text": "kept"})
        for name in ("first", "second"):
            Race(["a"], range(9), budget=3, journal=journal, name=name).run(lambda c, t: 1)
    with Journal(path) as journal:
        assert (len(journal.entries("first")), len(journal.entries())) == (3, 6)
        assert journal.log.records[0] == {"type": "reply", "text": "kept"}


HEADER = json.dumps({"format": "flowodds-journal", "version": 1})


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("my notes", "some other file"),
        ('{"id": "w1", "nodes": []}\n', "some other file"),
        ('{"format": "flowodds-journal", "version": 3}\n', "newer flowodds"),
        (HEADER + '\n{"type": "outc\n{"type": "note"}\n', "line 2 is damaged"),
        (
            HEADER + '\n{"type": "outcome", "candidate": "a", "task": "b", "run": "r", "score": 7}\n',
            "record 1",
        ),
    ],
)
def test_other_and_damaged_files_are_refused_and_left_alone(tmp_path, content, message):
    path = tmp_path / "journal.jsonl"
    path.write_text(content)
    with pytest.raises(InputError, match=message):
        Journal(path)
    assert path.read_text() == content


def test_reading_leaves_a_torn_line_and_writing_replaces_it(tmp_path):
    path = tmp_path / "log.jsonl"
    with DurableLog(path, NOTES) as log:
        log.append({"n": 1})
    torn = path.read_bytes() + b'{"n": '
    path.write_bytes(torn)
    assert read_log(path, NOTES) == [{"n": 1}]
    assert path.read_bytes() == torn
    with DurableLog(path, NOTES) as log:
        log.append({"n": 2})
    assert read_log(path, NOTES) == [{"n": 1}, {"n": 2}]
