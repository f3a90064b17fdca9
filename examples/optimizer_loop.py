"""The scorer inside a plain optimizer loop: python examples/optimizer_loop.py

`optimize` is the part to copy. The rest lets it run with no LLM, on the example run's made-up outcomes.
"""

import math
from pathlib import Path

from flowodds import Race, Scorer
from flowodds.readers import load_dataset


def optimize(seed_workflow, propose, evaluate, tasks, rounds, budget_per_round):
    race = Race([seed_workflow], tasks, budget=0, scorer=Scorer.load())
    for _ in range(rounds):
        best = race.candidates[race.result().best]
        race.add(propose(best))  # Checked and scored; nothing runs yet.
        race.extend(budget_per_round)
        result = race.run(evaluate)  # evaluate(workflow, task) -> score in [0, 1]
        if result.reason == "outage":
            raise result.cause
    return race.candidates[result.best], result.estimates[result.best]


if __name__ == "__main__":
    recorded = load_dataset(Path(__file__).parent / "aflow_run")
    scores = {(outcome.workflow_id, outcome.task_id): outcome.score for outcome in recorded.outcomes}
    first, *later = recorded.workflows.values()
    drafts = iter([later[:2], later[2:]])
    winner, estimate = optimize(
        first,
        propose=lambda best: next(drafts),
        evaluate=lambda workflow, task: scores.get((workflow.id, task.id), math.nan),
        tasks=list(recorded.tasks.values()),
        rounds=2,
        budget_per_round=15,
    )
    print(f"{winner.id}: {estimate.mean:.2f} ({estimate.low:.2f} to {estimate.high:.2f})")
    print(f"from {estimate.measurements} made-up outcomes")
