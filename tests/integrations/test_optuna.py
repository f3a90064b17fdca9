from collections import Counter

import optuna
import pytest
from optuna.trial import TrialState

from flowodds import Workflow
from flowodds.errors import InputError
from flowodds.racing import OutageError
from flowodds_search.integrations.optuna import optimize
from integrations.doubles import OpinionatedScorer, prompt_of, prompted

TASKS = [str(number) for number in range(40)]


def new_study(sampler=None, **options):
    sampler = sampler or optuna.samplers.TPESampler(seed=0)
    return optuna.create_study(direction="maximize", sampler=sampler, **options)


def build(trial):
    return prompted(str(trial.suggest_int("level", 0, 7)))


class Harness:
    """Level n solves the first 5n tasks."""

    def __init__(self, fails_after=None, failure=ConnectionError):
        self.calls = []
        self._fails_after, self._failure = fails_after, failure

    def __call__(self, workflow, task):
        if self._fails_after is not None and len(self.calls) >= self._fails_after:
            raise self._failure("down")
        self.calls.append((level := int(prompt_of(workflow)), task))
        return float(int(task) < 5 * level)


def statuses(study):
    return Counter(trial.user_attrs["flowodds"]["status"] for trial in study.trials)


def test_the_winner_is_found_within_the_budget_and_is_the_studys_best_trial():
    study, harness = new_study(), Harness()
    result = optimize(study, build, TASKS, harness, budget=120, n_trials=35, repeats=1)
    assert result.params == study.best_params == {"level": 7}
    assert study.best_value == result.estimate.mean == pytest.approx(0.875, abs=0.1)
    assert result.race.spent == len(harness.calls) <= 120
    assert len(set(harness.calls)) == len(harness.calls), "a repeated suggestion was paid for again"
    assert len(study.trials) == 36
    assert all(trial.state.is_finished() for trial in study.trials)


def test_the_sampler_learns_from_the_estimates():
    def build_wide(trial):
        return prompted(str(trial.suggest_int("level", 0, 40) // 5))

    study = new_study()
    optimize(study, build_wide, TASKS, Harness(), budget=200, n_trials=60, batch=5, repeats=1)
    late = [trial.params["level"] for trial in study.trials[30:60]]
    assert sum(level >= 30 for level in late) > 18


def test_screened_out_trials_cost_nothing_and_have_no_value():
    study, harness = new_study(optuna.samplers.GridSampler({"level": range(8)}, seed=0)), Harness()
    scorer = OpinionatedScorer(lambda prompt: 0.1 + int(prompt) / 10)
    optimize(study, build, TASKS, harness, budget=40, scorer=scorer, n_trials=8, keep=2)
    assert {level for level, _ in harness.calls} == {6, 7}
    assert statuses(study) == {"screened out": 6, "raced": 2, "winner": 1}
    for trial in study.trials:
        if trial.user_attrs["flowodds"]["status"] == "screened out":
            assert (trial.state, trial.value) == (TrialState.PRUNED, None)


def test_measurements_overrule_a_wrong_scorer():
    scorer = OpinionatedScorer(lambda prompt: 0.9 - int(prompt) / 10)
    study = new_study(optuna.samplers.RandomSampler(seed=0))
    assert optimize(study, build, TASKS, Harness(), budget=160, scorer=scorer).params == {"level": 7}


def test_broken_and_refused_trials_are_never_run():
    def build_some(trial):
        level = trial.suggest_int("level", 0, 7)
        if level == 7:
            raise optuna.TrialPruned
        return Workflow.from_code("def forward(:") if level == 6 else prompted(str(level))

    study = new_study(optuna.samplers.GridSampler({"level": range(8)}, seed=0))
    result = optimize(study, build_some, TASKS, Harness(), budget=120, batch=4)
    assert result.params == {"level": 5}
    assert statuses(study)["broken"] == statuses(study)["refused"] == 1
    assert not any(estimate.outages for estimate in result.race.estimates)


def test_a_sampler_that_ignores_pruned_trials_gets_completed_ones():
    study = new_study(optuna.samplers.NSGAIISampler(population_size=4, seed=0))
    optimize(study, build, TASKS, Harness(), budget=100, n_trials=20, batch=4)
    raced = [trial for trial in study.trials if trial.user_attrs["flowodds"]["status"] == "raced"]
    assert raced
    assert all(trial.state == TrialState.COMPLETE for trial in raced)


@pytest.mark.filterwarnings("ignore:outages stopped")
def test_an_outage_is_never_a_score():
    study = new_study()
    with pytest.raises(OutageError, match="down"):
        optimize(study, build, TASKS, Harness(fails_after=0), budget=500)
    assert all(trial.value is None and trial.state.is_finished() for trial in study.trials)


def test_a_late_outage_keeps_what_was_paid_for():
    with pytest.warns(RuntimeWarning, match="outages stopped"):
        result = optimize(new_study(), build, TASKS, Harness(fails_after=60), budget=500)
    assert result.race.reason == "outage"
    assert result.race.spent < 80
    assert result.params["level"] >= 5


def test_an_interrupted_search_resumes_from_its_journal(tmp_path):
    options = {"budget": 100, "n_trials": 20, "journal": tmp_path / "journal.jsonl"}
    study = new_study()
    first, second, whole = Harness(30, KeyboardInterrupt), Harness(), Harness()
    with pytest.raises(KeyboardInterrupt):
        optimize(study, build, TASKS, first, **options)
    assert all(trial.state.is_finished() for trial in study.trials)
    optimize(new_study(), build, TASKS, second, **options)
    optimize(new_study(), build, TASKS, whole, budget=100, n_trials=20)
    assert first.calls + second.calls == whole.calls


def test_the_budget_can_be_a_cost():
    harness = Harness()
    optimize(new_study(), build, TASKS, harness, budget=100, n_trials=20, cost=lambda workflow, task: 3)
    assert len(harness.calls) == 33


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"direction": "minimize"}, "maximize"),
        ({"build": lambda trial: {"nodes": []}}, "must return a Workflow"),
        ({"build": lambda trial: Workflow.from_code("def (")}, "refused or broken"),
        ({"budget": 0}, "does not pay"),
        ({"budget": float("inf")}, "finite"),
        ({"keep": 0}, "keep"),
    ],
)
def test_bad_arguments_are_named(change, message):
    options = {"build": build, "budget": 10, "n_trials": 2, **change}
    study = optuna.create_study(direction=options.pop("direction", "maximize"))
    with pytest.raises(InputError, match=message):
        optimize(study, tasks=TASKS, evaluate=Harness(), **options)
    assert all(trial.state.is_finished() for trial in study.trials)
