import random

import numpy as np

from flowodds import Workflow
from flowodds.racing.records import Estimate
from flowodds.report.contest import Contender, Contest
from flowodds.report.parts import find_effects
from flowodds.storage.results import Evaluated
from report.folders import STEPWISE, TERSE, prompts


def effects(candidates, tasks_of, score):
    """By label. A candidate is (name, LLM, prompt or list of roles)."""
    contenders, evaluations = [], []
    for index, (name, llm, design) in enumerate(candidates):
        steps = [{"prompt": design}] if isinstance(design, str) else [{"role": role} for role in design]
        workflow = Workflow.from_dict({"nodes": [{"id": str(at), **step} for at, step in enumerate(steps)]})
        runs = [Evaluated(index, str(task), "", float(score(index, task))) for task in tasks_of(index)]
        # The estimates, which draw on predictions, are nonsense here: the effects must not use them.
        estimate = Estimate(index, index / 1000, 0, 1, len(runs), None, 0.9, 0, "racing")
        contenders.append(Contender(f"{name} {llm}", name, llm, workflow, estimate))
        evaluations += runs
    found = find_effects(Contest(contenders, evaluations))
    return found and {effect.label: effect for effect in found}


def test_a_part_is_credited_although_its_candidates_met_harder_tasks():
    rng, candidates = random.Random(0), list(prompts(24))
    helped = [STEPWISE in text for _, _, text in candidates]
    found = effects(
        candidates,
        lambda index: range(70) if helped[index] else range(30, 100),
        lambda index, task: rng.random() < 0.8 * task / 100 + 0.15 * helped[index],
    )
    # Their plain mean is about 9 points lower.
    assert found[STEPWISE].is_clear and found[STEPWISE].low < 0.15 < found[STEPWISE].high
    assert not found[TERSE].is_clear
    assert not any(effect.is_clear for effect in found.values() if effect.kind == "llm")


def test_intervals_cover_when_prompts_have_quirks_and_a_part_suits_some_tasks():
    candidates, covered, claims = list(prompts(16)), [], []
    for seed in range(60):
        rng = np.random.default_rng(seed)
        quirks, suits = rng.normal(0, 0.05, 8), rng.choice([-0.35, 0.35], 30)
        has = np.array([STEPWISE in text for _, _, text in candidates])
        scores = rng.random((16, 30)) < 0.5 + quirks.repeat(2)[:, None] + has[:, None] * suits
        found = effects(candidates, lambda _: range(30), lambda *at, scores=scores: scores[at])
        covered.append(found[STEPWISE].low <= 0 <= found[STEPWISE].high)
        claims.append(any(effect.is_clear for effect in found.values() if effect.kind in ("sentence", "llm")))
    assert np.mean(covered) >= 0.85
    assert np.mean(claims) <= 0.1


def test_steps_and_llms_are_told_apart_in_an_uneven_field():
    designs = [["Solver"], ["Solver", "Critic"], ["Planner", "Solver"], ["Planner", "Solver", "Critic"]]
    candidates = [(f"w{at}", llm, designs[at % 4]) for at, llm in enumerate("abababab" + "aaaabbbb")]
    rng = random.Random(1)
    found = effects(
        candidates,
        lambda _: range(80),
        lambda at, _: (
            rng.random() < 0.2 + 0.3 * (candidates[at][1] == "b") + 0.2 * ("Planner" in candidates[at][2])
        ),
    )
    assert {label for label, effect in found.items() if effect.is_clear} == {"b", "Planner"}
    assert found["b"].instead == ["a"] and found["b"].low < 0.3 < found["b"].high
    assert "Solver" not in found and found["Critic"].low < 0 < found["Critic"].high


def test_parts_that_always_come_together_share_one_row():
    candidates = [
        (f"p{at}", None, ("Be careful. Check twice." if at % 2 else "Be very quick.")) for at in range(6)
    ]
    [effect] = effects(candidates, lambda _: range(20), lambda at, task: at % 2 or task % 2).values()
    assert {effect.label, *effect.along, *effect.instead} == {"Be careful.", "Check twice.", "Be very quick."}


def test_a_prompt_is_not_credited_with_the_only_llm_that_ran_it():
    candidates = [("one", "a", "First prompt."), ("two", "b", "Second prompt.")]
    found = effects(candidates, lambda _: range(200), lambda at, task: task % 10 < 5 + at)
    assert not any(effect.is_clear for effect in found.values())


def test_nothing_is_said_without_shared_tasks():
    assert effects(list(prompts(4)), lambda at: range(20 * at, 20 * at + 21), lambda at, _: at % 2) is None
