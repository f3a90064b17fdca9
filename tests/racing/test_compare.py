import asyncio
import random

import numpy as np
import pytest

from flowodds import Outcome, Task, compare
from flowodds.dataset import Dataset, Run
from flowodds.dataset import Outcome as Row
from flowodds.errors import InputError
from flowodds.racing import Comparison, OutageError
from flowodds.racing.betting import BETS, FIRST_PASS_EDGE, Wager
from flowodds.racing.known import match_known
from flowodds.readers.prompting import prompt_workflow
from flowodds.storage.journal import Journal
from flowodds.testing import assert_no_regression

TASKS = list(range(200))


def coin(seed=0):
    """A candidate is its own chance of success."""
    rng = random.Random(seed)
    return lambda chance, task: float(rng.random() < chance)


def counted(evaluate, calls):
    return lambda candidate, task: calls.append((candidate, task)) or evaluate(candidate, task)


def test_the_verdict_follows_the_bounds():
    better, worse, equal = (compare(chance, 0.6, TASKS, coin(), budget=300) for chance in (0.9, 0.3, 0.601))
    assert (better.verdict, worse.verdict, equal.verdict) == ("pass", "fail", "undecided")
    assert -0.02 < better.low < better.difference < better.high
    assert worse.low < worse.difference < worse.high < 0
    assert equal.low <= -0.02 and equal.high >= 0
    assert better.spent == 2 * better.pairs < 200 and equal.spent == 300
    assert (better.reason, equal.reason) == ("confident", "budget")


@pytest.mark.parametrize("size", [3, 40])
@pytest.mark.parametrize("misleading", [False, True])
def test_a_wager_on_a_true_null_is_rarely_won(size, misleading):
    rng, won = np.random.default_rng(0), 0
    means = np.linspace(-0.5, 0.5, size)
    for _ in range(100):
        wager, order = Wager(0, 0.1, -means * misleading), rng.permutation(size)
        for task in [*order, *rng.integers(size, size=60 - size)]:
            wager.add(task, 1.0 if rng.random() < (1 + means[task]) / 2 else -1.0)
            if wager.is_won:
                won += 1
                break
    assert won <= 10


def test_the_target_allows_for_the_first_pass():
    """The integral in the proof, with u = 1 - w^2."""
    w, z = (np.arange(500) + 0.5) / 500, np.geomspace(1e-5, 60, 2000)[:, None]
    u = 1 - w**2
    y, m = -BETS.max() * u, (1 - u) * z / u
    drift = np.exp(-z * (y - np.log1p(y)) * (1 + y) / y**2) * (np.sqrt(m / u + m**2) - m) / 2
    assert 1.7 < 1 + np.mean(np.minimum(drift.max(axis=0), 1 / np.e) * 2 / w) < FIRST_PASS_EDGE

    wager, stakes = Wager(0, 0.05, np.zeros(100)), np.ones(len(BETS))
    for task in range(100):
        wager.add(task, 0.1)
        stakes *= 1 + 0.1 * BETS[:, 0]
        assert wager.is_won == (stakes.mean() >= 20 * FIRST_PASS_EDGE)


def test_after_one_pass_tasks_are_drawn_with_replacement_and_still_count_alike():
    calls = []
    evaluate = counted(lambda side, task: float(task == (side == "new")), calls)
    gate = compare("new", "old", range(4), evaluate, budget=400, margin=0)
    order = [task for side, task in calls if side == "new"]
    assert sorted(order[:4]) == [0, 1, 2, 3]
    assert 0.15 < np.mean(np.diff(order) == 0) < 0.35
    assert (gate.difference, gate.candidate.mean) == (0, 0.25)


def test_a_recorded_outage_counts_against_a_pass():
    def gate(known):
        return compare("new", "old", TASKS, lambda *_: 0.5, budget=200, margin=0.1, known=known)

    retries = [("old", task, 0.5) for task in TASKS]
    assert gate(retries).verdict == "pass"
    after_outages = gate([("old", task, None) for task in TASKS[::4]] + retries)
    assert (after_outages.verdict, after_outages.reused) == ("undecided", 200)


def test_fixed_outcomes_are_settled_by_one_pass():
    def evaluate(broken, task):
        return float(task not in broken)

    gate = compare((3, 17), (), range(50), evaluate, budget=1000, fixed=True)
    assert gate.verdict == "fail" and gate.spent <= 100
    assert compare((3,), (), range(50), evaluate, budget=1000, fixed=True).verdict == "fail"
    assert compare((3,), (4,), range(50), evaluate, budget=1000, fixed=True).verdict == "pass"
    tie = compare((3,), (4,), range(50), evaluate, budget=1000, fixed=True, margin=0)
    assert (tie.verdict, tie.reason, tie.needed) == ("undecided", "exhausted", None)
    assert (tie.low, tie.high) == pytest.approx((0, 0), abs=1e-6)


def test_a_scorer_that_knows_the_tasks_shortens_it():
    def evaluate(side, task):
        return 0.5 + (0.05 + 0.4 * (-1) ** task if side == "new" else 0)

    class Knowing:
        def score(self, candidates, tasks):
            return [[evaluate(side, task) for task in tasks] for side in candidates]

    plain, guided = (
        [compare("new", "old", TASKS, evaluate, budget=2000, scorer=scorer, seed=seed) for seed in range(4)]
        for scorer in (None, Knowing())
    )
    assert {gate.verdict for gate in plain + guided} == {"pass"}
    assert max(gate.spent for gate in guided) < np.mean([gate.spent for gate in plain])


def test_undecided_says_about_how_many_more_would_settle_it():
    def evaluate(side, task):
        return 0.7

    short = compare("new", "old", TASKS, evaluate, budget=100)
    whole = compare("new", "old", TASKS, evaluate, budget=5000)
    assert (short.verdict, whole.verdict) == ("undecided", "pass")
    assert whole.spent - 100 <= short.needed <= 1.3 * (whole.spent - 100)
    assert f"{short.needed} more" in str(short)


def test_recorded_outcomes_halve_the_bill_and_are_used_once():
    def evaluate(side, task):
        return float(side == "old" or task % 4 > 0)

    calls, known = [], [("old", task, 1) for task in TASKS] + [("new", task, 1) for task in TASKS]
    gate = compare("new", "old", TASKS, counted(evaluate, calls), budget=400, known=known)
    assert gate.verdict == "fail" and {side for side, _ in calls} == {"new"}
    assert 2 * gate.spent == compare("new", "old", TASKS, evaluate, budget=400).spent == 2 * gate.reused

    calls.clear()
    compare("new", "old", [0, 1], counted(lambda *_: 1, calls), budget=10, known=known)
    assert [side for side, _ in calls].count("old") == 4


def test_a_journal_resumes_and_shares_the_baseline(tmp_path):
    def evaluate(side, task):
        return Outcome(float(side == "old" or task % 4 > 0), cost=0.5, seconds=2)

    def run(candidate, budget):
        return compare(candidate, "old", TASKS, counted(evaluate, calls), budget=budget, journal=journal)

    calls, journal = [], tmp_path / "gate.jsonl"
    assert run("new", 10).verdict == "undecided"
    gate = run("new", 400)
    assert gate == compare("new", "old", TASKS, evaluate, budget=400) == run("new", 400)
    assert len(calls) == len(set(calls)) == gate.spent and gate.baseline == (1, 0.5, 2)
    calls.clear()
    assert run("newer", 400).spent == gate.spent / 2
    assert {side for side, _ in calls} == {"newer"}


@pytest.mark.filterwarnings("ignore:outages stopped")
@pytest.mark.parametrize("hider", ["by task", "by chance", "the baseline's successes"])
def test_outages_cannot_buy_a_pass(hider):
    def evaluate(side, task):
        if hider == "the baseline's successes":
            if side == "old" and task % 4 == 0:
                raise ConnectionError
            return float(task % 4 > 0)
        if side == "new" and (task % 4 == 0 if hider == "by task" else rng.random() < 0.25):
            raise ConnectionError
        return 1.0

    rng = random.Random(0)
    gate = compare("new", "old", TASKS, evaluate, budget=1200, margin=0.1, backoff=0)
    assert gate.verdict == "undecided" and gate.outages and gate.pairs > 100


@pytest.mark.parametrize(("chance", "verdict"), [(0.95, "pass"), (0.35, "fail")])
def test_a_flaky_service_only_delays_the_verdict(chance, verdict):
    rng, play = random.Random(1), coin()

    def evaluate(candidate, task):
        return None if rng.random() < 0.15 else play(candidate, task)

    assert compare(chance, 0.6, TASKS, evaluate, budget=1000, backoff=0).verdict == verdict


@pytest.mark.parametrize("dead", [{"new"}, {"new", "old"}])
@pytest.mark.parametrize("tasks", [TASKS, [0]])
def test_a_dead_service_is_an_error_and_costs_little(dead, tasks):
    calls = []
    with pytest.raises(OutageError):
        compare(
            "new",
            "old",
            tasks,
            counted(lambda side, _: None if side in dead else 1, calls),
            budget=500,
            backoff=0,
        )
    assert len(calls) <= 20


def test_fast_outcomes_count_no_sooner_than_slow_ones():
    comparison = Comparison("new", "old", TASKS, budget=200)
    first, *rest = comparison.ask_batch(200)
    for trial in rest:
        comparison.tell(trial, float(trial.candidate == "new"))
    assert (comparison.gate().verdict, comparison.gate().pairs) == ("undecided", 0)
    comparison.tell(first, 0)
    assert comparison.gate().verdict == "pass"


@pytest.mark.parametrize("size", [1, 3, 12])
def test_fast_successes_cannot_take_the_slots_of_slow_failures(size):
    comparison, play, slow = Comparison(0.5, 0.6, range(size), budget=400), coin(), []
    while trials := comparison.ask_batch(64 - len(slow)):
        for trial in trials:
            if (score := play(trial.candidate, trial.task)) or trial.candidate_index:
                comparison.tell(trial, score)
            else:
                slow.append(trial)
    assert comparison.gate().verdict == "undecided" and comparison.spent < 2 * (size + 10)


@pytest.mark.parametrize("size", [1, 2, 5])
def test_a_flaky_service_does_not_wear_out_a_few_tasks(size):
    rng, comparison = random.Random(0), Comparison("new", "old", range(size), budget=600, margin=0.25)
    while trial := comparison.ask():
        comparison.tell(trial, None if rng.random() < 0.1 else 0.7)
    assert comparison.gate().verdict == "pass"


@pytest.mark.parametrize("side", ["new", "old"])
@pytest.mark.parametrize("tasks", [TASKS, [0, 1]])
def test_a_side_that_dies_midway_stops_it_and_fails_the_test(side, tasks):
    calls = []
    evaluate = counted(lambda one, _: None if one == side and len(calls) > 10 else 0.5, calls)
    with (
        pytest.warns(RuntimeWarning, match="outages"),
        pytest.raises(AssertionError, match="Outages stopped"),
    ):
        assert_no_regression("new", "old", tasks, evaluate, budget=600, allow_undecided=True, backoff=0)
    assert len(calls) < 100


def test_a_later_comparison_leaves_an_earlier_verdict_as_it_was(tmp_path):
    def run(candidate, baseline_score):
        def evaluate(side, task):
            return baseline_score if side == "old" else 0.7

        return compare(candidate, "old", range(5), evaluate, budget=80, journal=tmp_path / "gate.jsonl")

    first = run("new", 0.2)
    with Journal(tmp_path / "gate.jsonl") as journal:
        journal.write("old", 0, 1.0, run="another")
    assert first.verdict == "pass" and run("new", 0.2) == first


def test_the_candidates_records_never_stand_in_for_the_baselines():
    new, old = (prompt_workflow("Be brief.", model=f"{host}/small") for host in ("cheap", "dear"))
    known = [(side, task, float(side is old)) for side in (new, old) for task in TASKS]
    gate = compare(new, old, TASKS, lambda side, _: float(side is old), budget=100, known=known)
    assert (gate.verdict, gate.baseline.mean) == ("fail", 1)
    assert compare(old, old, TASKS, lambda *_: 1, budget=5, known=known[len(TASKS) :]).reused == 5


def test_workers_and_async_give_the_same_verdict():
    async def evaluate(side, task):
        await asyncio.sleep(task % 3 / 1000)
        return float(side == "old" or task % 4 > 0)

    alone, together = (compare("new", "old", TASKS, evaluate, budget=400, workers=n) for n in (1, 8))
    assert (alone.verdict, alone.pairs, alone.high) == (together.verdict, together.pairs, together.high)


@pytest.mark.parametrize(
    "options",
    [{"margin": 2}, {"margin": -0.1}, {"confidence": 95}, {"known": [("old", 0, 87)]}, {"known": "a.csv"}],
)
def test_bad_options_are_refused_before_any_call(options):
    with pytest.raises(InputError):
        compare("new", "old", TASKS, pytest.fail, budget=10, **options)


def test_known_outcomes_match_by_content_whoever_serves_the_llm():
    dataset = Dataset(
        {"a": prompt_workflow("Be brief.\n"), "b": prompt_workflow("Be brief.", model="large")},
        {"q": Task("Why?\nA. So\nB. No", id="q", data={"question": "Why?"})},
        [Row("a", "q", 1, 0.25, "r"), Row("b", "q", 0, None, "r")],
        {"r": Run("r", "r", model="small")},
    )
    kind, brief = (prompt_workflow(text, model="host/small") for text in ("Be kind.", "Be brief."))
    tasks = [Task("How?"), Task("Why?", id=7)]
    assert match_known(dataset, [kind, brief], tasks) == [(1, 1, Outcome(1, 0.25))]
    assert not match_known(dataset, [brief, prompt_workflow("Be brief.", model="other/small")], tasks)
    assert not match_known(dataset, [brief], [Task("Why?", id=7), Task("Why?", id=8)])


def test_the_test_helper_fails_on_all_but_a_pass():
    assert assert_no_regression(0.9, 0.5, TASKS, coin(), budget=400).verdict == "pass"
    with pytest.raises(AssertionError, match="fail: the candidate scores -"):
        assert_no_regression(0.2, 0.6, TASKS, coin(), budget=400, allow_undecided=True)
    with pytest.raises(AssertionError, match="undecided"):
        assert_no_regression(0.61, 0.6, TASKS, coin(), budget=20)
    with pytest.warns(RuntimeWarning, match="undecided"):
        assert_no_regression(0.61, 0.6, TASKS, coin(), budget=20, allow_undecided=True)


def test_the_baselines_outages_do_not_excuse_the_candidates():
    def evaluate(side, task):
        return None if rng.random() < 0.1 else 1  # For all that is seen, the candidate's hide failures.

    rng = random.Random(0)
    assert compare("new", "old", TASKS, evaluate, budget=1000, margin=0.1, backoff=0).verdict == "undecided"


def test_a_mapping_with_a_score_is_an_outcome():
    gate = compare(1, 0, TASKS, lambda one, _: {"score": one, "cost": 2, "answer": "4"}, budget=40)
    assert (gate.verdict, gate.candidate.cost) == ("pass", 2)


def test_a_shared_journal_does_not_hide_the_baselines_outages(tmp_path):
    with Journal(tmp_path / "gate.jsonl") as journal:
        for task in range(40):
            for score in [None] * (task % 4 == 0) + [0.5]:
                journal.write("old", task, score, run="another")
        gate = compare("new", "old", range(40), lambda *_: 0.5, budget=80, fixed=True, journal=journal)
    assert (gate.verdict, gate.reused) == ("undecided", 40)
