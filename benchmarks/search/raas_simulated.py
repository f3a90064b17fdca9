"""RAAS against a SIMULATED executor: accuracy on unseen tasks against LLM calls."""

from __future__ import annotations

import statistics
from types import SimpleNamespace
from typing import Any

import numpy as np
from curves import PUBLISHED, SCORER, UNINFORMED, kept, parser, report
from simulated import SimulatedSandbox, SimulatedSolver
from uninformed import UninformedScorer

import flowodds
from flowodds_search import LLM, Caps, Price, Session, raas
from flowodds_search.llm.endpoint import Request

TASKS, UNSEEN, REPEATS = 64, 60, 5
# The last is just under a fifth of the published loop's calls.
CAPS = (150, 500, 1500, 2600)
CHECKPOINTS = (0, 3, 7, 11, 15)


def search(seed: int, embedder: Any, scorer: Any, cap: int | None) -> Any:
    """The search's result, and a function that gives any policy's accuracy on unseen tasks."""
    world = SimulatedSolver(seed)
    tasks, unseen = world.tasks(TASKS), world.tasks(UNSEEN)
    caps = Caps(cap, prices={"simulated": Price(0.15, 0.6)})
    with Session(LLM("simulated", world), caps=caps, sandbox=SimulatedSandbox(), concurrency=1) as session:
        chosen = raas.Settings(domain="math", seed=seed)
        result = raas.search(session, tasks, scorer=scorer, embedder=embedder, settings=chosen)

    def ask(system: str, user: str, temperature: float) -> str:
        return world.complete(Request("", [{"content": system}, {"content": user}], 0)).text

    def quality(policy: Any) -> float:
        """These runs are not the search's, so they skip its bookkeeping. Every policy meets the same luck."""
        run, right = SimpleNamespace(ask=ask, sandbox=SimulatedSandbox()), []
        for program, task in zip(policy.programs(unseen, "simulated"), unseen, strict=True):
            for _ in range(REPEATS):
                world.noise.seed(len(right) + 10**6 * seed)
                right.append(program.run(task, run).endswith(f"Answer: {task.data['answer']}"))
        return statistics.fmean(right)

    return result, quality


def checkpoints(result: Any, quality: Any) -> list[tuple[int, float]]:
    """The plain controller along the way: what a search with no shortlist would return if stopped there."""
    return [(result.curve[index].calls, quality(result.curve[index].winner)) for index in CHECKPOINTS]


def capped(seed: int, embedder: Any, scorer: Any) -> list[tuple[int, float]]:
    searches = [search(seed, embedder, scorer, cap) for cap in CAPS]
    return [(result.spent.calls, quality(result.winner)) for result, quality in searches]


def main() -> None:
    options = parser(__doc__).parse_args()
    scorer = flowodds.Scorer.load()

    def arm(name: str, run: Any) -> np.ndarray:
        return kept(options, f"raas-{name}", lambda seeds: [run(seed) for seed in seeds])

    curves = {
        PUBLISHED: arm("published", lambda seed: checkpoints(*search(seed, scorer, None, None))),
        SCORER: arm("scorer", lambda seed: capped(seed, scorer, scorer)),
        UNINFORMED: arm("uninformed", lambda seed: capped(seed, scorer, UninformedScorer(scorer, seed))),
    }
    report(
        curves,
        {name: curve.shape[1] - 1 for name, curve in curves.items()},
        "RAAS, simulated executor",
        options.plot,
    )


if __name__ == "__main__":
    main()
