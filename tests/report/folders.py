"""Folders as `race`, `compare` and `search` leave them, from simulated outcomes."""

import json
import random
import shutil
from dataclasses import asdict
from pathlib import Path

from flowodds import Outcome, Workflow, race
from flowodds.racing import Prior
from flowodds.storage.results import Evaluated, write_result

RELEASED = Path(__file__).parent.parent / "released"
OPENINGS = {
    "plain": "Solve the problem.",
    "tutor": "You are a patient tutor.",
    "expert": "You are an expert.",
}
STEPWISE, TERSE = "Think step by step.", "Reply with only the number."
LLMS = {"large-llm": (0.2, 0.0012), "small-llm": (0.0, 0.00015)}


def prompts(count):
    """(name, LLM, prompt). STEPWISE is worth 20 points, and so is the large LLM."""
    for number in range(count):
        opening = list(OPENINGS)[number // 8 % 3]
        stepwise, terse = number // 2 % 2, number // 4 % 2
        name = opening + "-steps" * stepwise + "-terse" * terse + (f"-{number // 24}" if number >= 24 else "")
        text = " ".join([OPENINGS[opening], *[STEPWISE] * stepwise, *[TERSE] * terse])
        yield name, list(LLMS)[number % 2], text


def write_race(folder, candidates, budget, *, costs=True, task_text="What is {} times 17?", answer="{}"):
    rng, evaluations, candidates = random.Random(0), [], list(candidates)
    ease = [rng.uniform(0.1, 0.55) for _ in range(100)]
    truth = [LLMS.get(llm, (0,))[0] + 0.2 * (STEPWISE in text) for _, llm, text in candidates]

    def evaluate(index, task):
        _, llm, text = candidates[index]
        score = float(rng.random() < ease[task] + truth[index])
        length = (1 + 2 * (STEPWISE in text)) * rng.uniform(0.8, 1.2) * (0.7 if TERSE in text else 1)
        cost, seconds = (LLMS.get(llm, (0, 0.001))[1] * length, length) if costs else (None, None)
        said = answer.format(task * 17 + (not score))
        evaluations.append(Evaluated(index, f"q{task}", task_text.format(task), score, cost, seconds, said))
        return Outcome(score, cost, seconds)

    prior = Prior([0.35 + value * 0.6 + rng.uniform(0, 0.15) for value in truth])
    result = race(range(len(candidates)), range(100), evaluate, budget=budget, prior=prior)
    records = [_record(*one) | asdict(found) for one, found in zip(candidates, result.estimates, strict=True)]
    summary = {
        "best": result.best,
        "prefer": "best",
        "confidence": result.confidence,
        "reason": result.reason,
    }
    write_result(folder, _common("race", records, evaluations) | summary, evaluations)
    return result


def write_comparison(folder, candidate, baseline, **changes):
    """The candidate loses tasks 0 to 11 and wins task 12, of 40."""
    evaluations = [
        Evaluated(
            side, f"q{task}", f"What is {task} times 17?", float(score), 0.002 - side / 1000, 1.5, str(score)
        )
        for task in range(40)
        for side, score in enumerate((task >= 12, task != 12))
    ]
    records = [
        _record(*one)
        | {"measurements": 40, "measured_mean": mean, "outages": 0, "cost": cost, "seconds": 1.5}
        for one, mean, cost in ((candidate, 0.7, 0.002), (baseline, 0.975, 0.001))
    ]
    verdict = {"verdict": "fail", "difference": -0.275, "low": -0.5, "high": -0.03, "pairs": 40}
    settings = {"margin": 0.02, "confidence": 0.95, "more_needed": None, "reason": "confident"}
    write_result(folder, _common("compare", records, evaluations) | verdict | settings | changes, evaluations)


def copy_search(folder, method, *, with_baseline=False):
    shutil.copytree(RELEASED / "searches" / method, folder, dirs_exist_ok=True)
    if with_baseline:
        summary = json.loads((folder / "summary.json").read_text())
        usage = {"calls": 1, "tokens": 90, "dollars": 0}
        summary["baseline"] = {"name": "one plain call", "score": 0.5, "standard_error": 0.29, "measured": 4}
        summary["comparison"] = {"difference": 0.5, "low": -0.2, "high": 1.0, "text": "It may be better."}
        (folder / "summary.json").write_text(json.dumps(summary))
        lines = (
            {"id": f"h{n}", "task": f"Held-out task {n}"}
            | {
                side: {"answer": f"{side} says {n}", "score": score, "error": None, **usage}
                for side, score in (("winner", 1), ("baseline", n % 2))
            }
            for n in range(4)
        )
        (folder / "held-out.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))


def _record(name, llm, text):
    workflow = Workflow.from_dict({"id": name, "model": llm, "nodes": [{"id": "answer", "prompt": text}]})
    return {"id": f"{name} @ {llm}", "name": name, "llm": llm, "workflow": workflow.to_dict()}


def _common(kind, records, evaluations):
    cost = sum(run.cost or 0 for run in evaluations) or None
    full = 100 * len(records)
    return {
        **{"kind": kind, "cause": None, "tasks": 100, "grader": "number", "known": 0, "candidates": records},
        "cost_unit": cost and "dollars",
        "spent": {
            "evaluations": len(evaluations),
            "calls": None,
            "tokens": None,
            "dollars": cost,
            "cost": cost,
        },
        "full_pass": {
            "evaluations": full,
            "calls": None,
            "dollars": cost and cost / len(evaluations) * full,
            "cost": None,
        },
    }
