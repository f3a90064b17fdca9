import json
import sys

import numpy as np
import pytest
from click.testing import CliRunner

from flowodds import Task, Workflow, race
from flowodds.cli import main
from flowodds.dataset import Dataset, Outcome, Run
from flowodds.racing import Prior
from flowodds.racing.replay import study
from flowodds.racing.replay.baselines import Tally, halving, play_baselines
from flowodds.racing.replay.recorded import recorded_runs
from flowodds.racing.replay.report import compare
from flowodds.readers import save_dataset
from racing.simulated import clear_field, spread_field


def dataset_of(tables, **run_fields):
    """One run per table of outcomes. NaN is a missing cell."""
    dataset = Dataset()
    for number, table in enumerate(tables):
        run = f"run{number}"
        dataset.runs[run] = Run(run, run, **{name: values[number] for name, values in run_fields.items()})
        for (row, column), score in np.ndenumerate(table):
            workflow, task = f"{run}-w{row:02}", f"t{column:02}"
            node = {"id": "solve", "prompt": f"Solve it in {row} steps."}
            dataset.workflows.setdefault(workflow, Workflow.from_dict({"id": workflow, "nodes": [node]}))
            dataset.tasks.setdefault(task, Task(f"What is {column} + 1?", id=task))
            if not np.isnan(score):
                dataset.outcomes.append(Outcome(workflow, task, float(score), run=run))
    return dataset


def replay(tmp_path, dataset, *options):
    save_dataset(dataset, tmp_path / "data")
    return CliRunner().invoke(main, ["replay", str(tmp_path / "data"), "--seeds", "2", *map(str, options)])


def test_sparse_tasks_then_sparse_candidates_are_dropped_and_repeats_count():
    table = spread_field(tasks=21).table
    table[:2, 0] = table[3, 1] = np.nan
    table[4, 5:7] = np.nan
    table[9, 20] = np.nan
    dataset = dataset_of([table])
    dataset.outcomes.insert(0, Outcome("run0-w03", "t02", 0.5, run="run0"))
    (run,), _ = recorded_runs(dataset, min_candidates=2)
    assert [task.id for task in run.tasks] == [f"t{column:02}" for column in range(1, 21)]
    assert "run0-w04" not in [workflow.id for workflow in run.workflows]
    assert run.truth[3] == pytest.approx((np.nansum(table[3, 1:]) + 0.5) / 20)
    rng = np.random.default_rng(0)
    assert {run.draw_one(3, 1, rng) for _ in range(30)} == {0.5, table[3, 2]}
    assert np.isnan(run.draw_one(3, 0, rng))
    assert np.isnan(run.draw(np.array([8]), np.array([19]), rng)).all()


def test_runs_that_cannot_be_replayed_are_explained():
    runs, skipped = recorded_runs(dataset_of([np.ones((3, 4)), np.eye(1), np.tri(3)]), min_candidates=2)
    assert [run.run.id for run in runs] == ["run2"]
    assert "same" in skipped["run0"]
    assert "fewer than 2" in skipped["run1"]


def test_baselines_find_a_clear_winner_within_the_budget(monkeypatch):
    (run,), _ = recorded_runs(dataset_of([clear_field().table]), min_candidates=2)
    for method, setting, (picks,) in play_baselines(run, [240], 20):
        assert np.mean(picks == 5) > 0.7, (method, setting)
    calls, measure = [], Tally.measure
    monkeypatch.setattr(Tally, "measure", lambda tally, picks: calls.append(measure(tally, picks)))
    for budget in (3, 50, 101):
        calls.clear()
        halving(run, budget, 2, 1.5)
        assert budget - 2 < len(calls) <= budget


def test_the_interval_is_paired_by_run():
    theirs = [np.full(5, level) for level in (0.01, 0.05, 0.2)]
    found = compare([regrets / 2 for regrets in theirs], theirs)
    assert found["ratio_interval"] == pytest.approx([0.5, 0.5])
    assert found["difference_interval"][1] < 0


def test_replay_reports_every_method_and_draws_them(tmp_path):
    pytest.importorskip("matplotlib")
    dataset, plot = dataset_of([spread_field(tasks=30).table]), tmp_path / "plots" / "regret.svg"
    result = replay(tmp_path, dataset, "--budgets", "2,40%", "--plot", plot, "--format", "json", "--stress")
    assert result.exit_code == 0, result.output
    methods = json.loads(result.stdout)["methods"]
    assert len(methods) == 8
    for name in ("uniform", "halving", "UCB-E", "race, no scorer", "race, scorer"):
        assert methods[name]["regret"][1] < methods[name]["regret"][0]
        assert name in plot.read_text()


def test_each_run_is_predicted_by_the_model_of_its_fold(tmp_path, monkeypatch):
    judged = []
    monkeypatch.setattr(study.Scorer, "load", lambda folder: folder.name)

    def predict(scorer, workflows, tasks, model):
        judged.append((scorer, workflows[0].id))
        return Prior(np.full((len(workflows), len(tasks)), 0.5))

    monkeypatch.setattr(study, "predict_prior", predict)
    result = replay(tmp_path, dataset_of([np.tri(4)] * 2, fold=[3, 0]), "--fold-scorers", tmp_path)
    assert "Replayed from recorded outcomes: 2 runs" in result.output
    assert judged == [("fold-3", "run0-w00"), ("fold-0", "run1-w00")]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--budgets", "ten"], "percentages"),
        (["--run", "other*"], "no run matches"),
        (["--fold-scorers", "."], "has no fold"),
        (["--no-scorer", "--stress"], "cannot go with"),
        (["--plot", "regret.png"], "'plot' extra"),
    ],
)
def test_mistakes_are_explained(tmp_path, monkeypatch, options, message):
    monkeypatch.setitem(sys.modules, "matplotlib.figure", None)
    result = replay(tmp_path, dataset_of([np.tri(4)]), *options)
    assert result.exit_code != 0
    assert message in result.output


@pytest.mark.parametrize("budget", [1, 150])
def test_the_journal_of_a_real_race_is_replayed_in_part_or_explained(tmp_path, budget):
    field, path = spread_field(candidates=20), tmp_path / "race.jsonl"
    race(field.candidates, field.tasks, field, budget=budget, journal=path)
    result = CliRunner().invoke(main, ["replay", str(path), "--seeds", "1", "--budgets", "50"])
    assert result.exit_code == (budget == 1), result.output
    assert ("of 20 candidates on" if budget > 1 else "two candidates") in result.output
