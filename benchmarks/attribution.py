"""How honest "Which parts mattered" is, on simulated outcomes whose true effects are known.

    python benchmarks/attribution.py [--seeds 100]

Twelve prompts run on two LLMs, with about 500 evaluations over 100 tasks. One sentence and one LLM are each
worth the same gain, and nothing else matters. The report's settings were chosen on seeds below 2000.
"""

import argparse
import itertools
import random
from functools import cache

import numpy as np

from flowodds import Race, Workflow
from flowodds.report.contest import Contender, Contest
from flowodds.report.parts import find_effects
from flowodds.storage.results import Evaluated

OPENINGS = ("Solve the problem.", "You are a patient tutor.", "You are an expert.")
HELPFUL, IDLE = "Think step by step.", "Reply with only the number."
CANDIDATES = [
    (" ".join(filter(None, sentences)), llm)
    for sentences in itertools.product(OPENINGS, ("", IDLE), ("", HELPFUL))
    for llm in ("large", "small")
]
TASKS, BUDGET, FIRST_SEED = 100, 500, 2000


def simulate(seed: int, gain: float, is_raced: bool) -> Contest:
    rng, evaluations = random.Random(seed), []
    ease = [rng.uniform(0.1, 0.55) for _ in range(TASKS)]

    @cache
    def evaluate(index: int, task: int) -> float:
        prompt, llm = CANDIDATES[index]
        score = float(rng.random() < ease[task] + gain * ((llm == "large") + (HELPFUL in prompt)))
        evaluations.append(Evaluated(index, str(task), "", score))
        return score

    race = Race(range(len(CANDIDATES)), range(TASKS), budget=BUDGET, seed=seed)
    if is_raced:
        race.run(evaluate)
    else:
        for index in range(len(CANDIDATES)):
            for task in rng.sample(range(TASKS), round(BUDGET / len(CANDIDATES))):
                race.record(index, task, evaluate(index, task))
    contenders = [
        Contender(
            prompt + llm, prompt, llm, Workflow.from_dict({"nodes": [{"id": "a", "prompt": prompt}]}), found
        )
        for (prompt, llm), found in zip(CANDIDATES, race.result().estimates, strict=True)
    ]
    return Contest(contenders, evaluations)


def judge(contest: Contest, gain: float) -> list[float]:
    effects = {effect.label: effect for effect in find_effects(contest) or ()}
    sentence, llm = effects[HELPFUL], effects.get("large") or effects["small"]
    sign = 1 if llm.label == "large" else -1
    idle = [e for e in effects.values() if not gain or (e.kind == "sentence" and e.label != HELPFUL)]
    return [
        *(sentence.mean, sentence.low <= gain <= sentence.high),
        *(sign * llm.mean, llm.low <= sign * gain <= llm.high),
        any(effect.is_clear for effect in idle),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--seeds", type=int, default=100)
    seeds = range(FIRST_SEED, FIRST_SEED + parser.parse_args().seeds)
    print("Tasks   True gain  Sentence  Covered     LLM  Covered  Any false claim")
    for is_raced, gain in itertools.product((False, True), (0.0, 0.2)):
        found = 100 * np.mean([judge(simulate(seed, gain, is_raced), gain) for seed in seeds], axis=0)
        figures = "{:8.1f}  {:6.0f}%  {:6.1f}  {:6.0f}%  {:14.0f}%".format(*found)
        print(f"{'raced' if is_raced else 'random':6}  {100 * gain:9.0f}  {figures}", flush=True)


if __name__ == "__main__":
    main()
