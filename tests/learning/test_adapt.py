"""`Scorer.adapt`. Nothing here depends on what the shipped model thinks of these prompts."""

import tracemalloc

import numpy as np
import pytest

from flowodds import Task, Workflow
from flowodds.dataset import Dataset, Outcome, Run
from flowodds.errors import InputError
from flowodds.learning.outcomes import predict_pairs, tabulate
from learning.pools import TASKS, correlation, means, pool, prompted, scorer, trials

WORKFLOWS, TRUTH = pool()
BROKEN = Workflow.from_dict({"nodes": []})


def as_dataset(outcomes, runs=()):
    tasks = [Task(text, id=n, data={"benchmark": "pens"}) for n, text in enumerate(TASKS)]
    return Dataset({w.id: w for w in WORKFLOWS}, {t.id: t for t in tasks}, outcomes, {r.id: r for r in runs})


@pytest.mark.parametrize("nothing", [[], Dataset(), [(BROKEN, "task", 0)]])
def test_no_outcomes_give_the_same_scores(nothing):
    before, after = (one.predict(WORKFLOWS, TASKS) for one in (scorer(), scorer().adapt(nothing)))
    assert np.array_equal(before.odds, after.odds)
    assert np.array_equal(before.uncertainty, after.uncertainty)


def test_sentences_and_the_level_carry_over_and_the_old_scorer_is_unchanged():
    before = scorer().score(WORKFLOWS, TASKS)
    predicted = means(scorer().adapt(iter(trials(WORKFLOWS[:24], TRUTH[:24]))), WORKFLOWS[24:])
    assert correlation(predicted, TRUTH[24:]) > 0.8
    assert predicted.mean() == pytest.approx(TRUTH[24:].mean(), abs=0.05)
    assert np.array_equal(scorer().score(WORKFLOWS, TASKS), before)


@pytest.mark.parametrize("part", ["model", "operator"])
@pytest.mark.parametrize("names", [("alder", "birch"), ("birch", "alder")])
def test_llms_and_operators_carry_over(part, names):
    prompts = [workflow.nodes[0].prompt for workflow in WORKFLOWS]
    seen = [prompted(prompt, **{part: names[n % 2]}) for n, prompt in enumerate(prompts[:12])]
    adapted = scorer().adapt(trials(seen, [0.8, 0.3] * 6))
    good, bad = (means(adapted, [prompted(p, **{part: name}) for p in prompts[12:]]) for name in names)
    assert (good > bad + 0.25).all()


def test_the_model_argument_is_the_same_as_naming_the_llm():
    prompts = [workflow.nodes[0].prompt for workflow in WORKFLOWS[:8]]
    named = [prompted(prompt, "alder") for prompt in prompts]
    first = scorer().adapt(trials(named, TRUTH[:8]))
    second = scorer().adapt(trials(WORKFLOWS[:8], TRUTH[:8]), model="alder")
    np.testing.assert_allclose(means(second, named), means(first, WORKFLOWS[:8], model="alder"), atol=1e-3)


def test_every_form_of_a_whole_benchmarks_score_works_alike():
    seen = list(zip(WORKFLOWS[:20], TRUTH[:20], strict=True))
    forms = [
        as_dataset([Outcome(w.id, None, score, benchmark="pens") for w, score in seen]),
        [(w, TASKS[0], score) for w, score in seen],
        [(w, task, score) for w, score in seen for task in TASKS[:5]],
    ]
    for form, tasks in zip(forms, (TASKS, TASKS[:1], TASKS[:5]), strict=True):
        predicted = means(scorer().adapt(form), WORKFLOWS, tasks)
        assert correlation(predicted[20:], TRUTH[20:]) > 0.9
        assert np.abs(predicted - TRUTH)[:20].mean() < 0.03


def test_a_runs_level_is_not_credited_to_its_workflows():
    captain = np.array(["captain" in workflow.nodes[0].prompt for workflow in WORKFLOWS])
    # The easy run holds most of the prompts with the harmful sentence.
    easy = captain ^ (np.arange(64) % 5 == 0)
    scores = 1 / (1 + (1 / TRUTH - 1) * np.exp(np.where(easy, -1.5, 1.5)))
    outcomes = [Outcome(WORKFLOWS[n].id, None, scores[n], run=str(easy[n])) for n in range(40)]
    runs = [Run(name, name, benchmark="pens") for name in ("True", "False")]
    assert correlation(means(scorer().adapt(as_dataset(outcomes, runs)), WORKFLOWS[40:]), TRUTH[40:]) > 0.85


@pytest.mark.parametrize("tasks", [TASKS[:10], [Task("", id=n) for n in range(10)]])
def test_the_difficulty_of_seen_tasks_is_learned(tasks):
    outcomes = trials(WORKFLOWS[:20], [0.9] * 20, tasks[::2]) + trials(
        WORKFLOWS[:20], [0.1] * 20, tasks[1::2]
    )
    odds = scorer().adapt(outcomes).score(WORKFLOWS[20:], [*tasks, TASKS[20]]).mean(axis=0)
    assert odds[:10:2].min() > 0.7 > odds[10] > 0.3 > odds[1::2].max()


def test_adapting_again_accumulates():
    outcomes = trials(WORKFLOWS[:20], TRUTH[:20])
    first = scorer().adapt(outcomes[:300])
    before = first.score(WORKFLOWS, TASKS)
    twice, once = first.adapt(outcomes[300:]).adapt([]), scorer().adapt(outcomes)
    np.testing.assert_allclose(twice.score(WORKFLOWS, TASKS), once.score(WORKFLOWS, TASKS), atol=5e-3)
    assert np.array_equal(first.score(WORKFLOWS, TASKS), before)


def test_a_pairs_odds_do_not_depend_on_what_else_is_scored():
    adapted, tasks = scorer().adapt(trials(WORKFLOWS[:20], TRUTH[:20])), [*TASKS, "Prove Fermat's theorem."]
    together = adapted.score(WORKFLOWS, tasks)
    assert together.dtype == np.float32
    for row in (3, 50):
        assert adapted.score([WORKFLOWS[row]], tasks[-1:]) == pytest.approx(together[row, -1], abs=1e-3)
    assert adapted.score([], TASKS).shape == (0, 40)
    assert adapted.embed(WORKFLOWS[:2]).shape == scorer().embed(WORKFLOWS[:2]).shape


def test_uncertainty_narrows_with_measurement():
    few, many = (
        scorer().adapt(trials(WORKFLOWS[:4], TRUTH[:4], tasks)).predict(WORKFLOWS, TASKS).uncertainty
        for tasks in (TASKS[:5], TASKS * 20)
    )
    assert many[:4].max() < min(0.03, few[:4].min(), many[4:].min())


@pytest.mark.parametrize("tasks", [1, 5, 40])
def test_pure_noise_invents_few_differences(tasks):
    spreads = [
        means(scorer().adapt(trials(WORKFLOWS[:30], [0.5] * 30, TASKS[:tasks], seed)), WORKFLOWS[30:]).std()
        for seed in range(5)
    ]
    assert np.mean(spreads) < means(scorer(), WORKFLOWS[30:]).std() + 0.02


@pytest.mark.parametrize("score", [0, 1, 0.5, 1 + 1e-9, np.float32(0.25)])
@pytest.mark.parametrize("count", [1, 200])
def test_an_error_stays_at_zero_and_extreme_outcomes_stay_finite(score, count):
    outcomes = [(WORKFLOWS[0], "task", score), (BROKEN, "task", 1)] * count
    prediction = scorer().adapt(outcomes).predict([BROKEN, WORKFLOWS[0], prompted("")], ["task"])
    assert prediction.odds[0] == prediction.uncertainty[0] == 0
    assert (prediction.odds[1:] > 0).all() and (prediction.uncertainty[1:] > 0).all()
    assert abs(prediction.odds[1, 0] - score) < (0.05 if count > 1 else 0.95)


@pytest.mark.parametrize(
    ("outcomes", "message"),
    [
        ("results.csv", "triples or a Dataset, not a str"),
        ([(WORKFLOWS[0], 1)], r"outcomes\[0\] is not a \(workflow, task, score\)"),
        ([("prompt", "task", 1)], "make it a Workflow"),
        ([(WORKFLOWS[0], 7, 1)], "must be a Task or text"),
        ([(WORKFLOWS[0], "task", 1), (WORKFLOWS[0], "task", 85)], r"outcomes\[1\].*from 0 to 1, not 85"),
        ([(WORKFLOWS[0], "task", float("nan"))], "from 0 to 1, not nan"),
        ([(WORKFLOWS[0], "task", None)], "leave outages out"),
        (as_dataset([Outcome("lost", "0", 1)]), "no workflow 'lost'"),
        (as_dataset([Outcome(WORKFLOWS[0].id, "lost", 1)]), "no task 'lost'"),
    ],
)
def test_bad_outcomes_are_named(outcomes, message):
    with pytest.raises(InputError, match=message):
        scorer().adapt(outcomes)


def test_scattered_pairs_are_not_predicted_as_a_full_grid():
    outcomes = [(prompted(f"Use {n} words."), f"What is {n} squared?", 1) for n in range(400)]
    cells = []

    def predict(workflows, tasks, *, model=None):
        cells.append(len(workflows) * len(tasks))
        return scorer().predict(workflows, tasks, model=model)

    odds, _ = predict_pairs(predict, tabulate(outcomes, None))
    assert sum(cells) < 50 * len(outcomes)
    assert odds[333] == pytest.approx(scorer().score([outcomes[333][0]], [outcomes[333][1]])[0, 0], abs=1e-4)


def test_memory_grows_no_faster_than_the_outcomes():
    peaks = []
    for count in (300, 1200):
        outcomes = [(prompted(f"Use {n} of {count} words."), f"{n} squared?", n % 2) for n in range(count)]
        tracemalloc.start()
        scorer().adapt(outcomes)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 4 * peaks[0]
