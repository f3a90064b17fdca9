"""AgentXRay against a SIMULATED executor: similarity on unseen tasks against LLM calls."""

from __future__ import annotations

import statistics
from typing import Any

import numpy as np
from curves import PUBLISHED, SCORER, UNINFORMED, kept, parser, report
from simulated import SimulatedWriter
from uninformed import UninformedScorer

import flowodds
from flowodds_search import LLM, Caps, Session, agentxray, run_winner
from flowodds_search.agentxray.similarity import SIMILARITY

ITERATIONS = (3, 7, 12, 20, 30)
BEST_EXECUTED = "as published, best executed chain"


def session(world: SimulatedWriter) -> Session:
    return Session(LLM("simulated", world), caps=Caps(), concurrency=1)


def search(seed: int, scorer: Any, **settings: Any) -> list[tuple[int, float]]:
    """The calls and the quality of the winner, and of the best executed chain."""
    world = SimulatedWriter(seed)
    tasks, unseen = world.tasks(20), world.tasks(12)
    with session(world) as searching:
        options = {"primitives": world.primitives, "settings": agentxray.Settings(seed=seed, **settings)}
        result = agentxray.search(searching, tasks, scorer=scorer, **options)

    def quality(chain: Any) -> float:
        with session(world) as testing:
            return statistics.fmean(
                run.score for run in run_winner(testing, chain, unseen, grader=SIMILARITY)
            )

    chains = [result.winner] if scorer else [result.winner, result.others.get("best-executed", result.winner)]
    return [(result.spent.calls, quality(chain)) for chain in chains]


def main() -> None:
    options = parser(__doc__).parse_args()
    scorer = flowodds.Scorer.load()

    def sweep(name: str, scorer_for: Any) -> np.ndarray:
        def compute(seeds: range) -> list[Any]:
            return [[search(seed, scorer_for(seed), iterations=n) for n in ITERATIONS] for seed in seeds]

        return kept(options, f"agentxray-{name}", compute)

    published = sweep("published", lambda seed: None)
    curves = {
        PUBLISHED: published[:, :, 0],
        SCORER: sweep("scorer", lambda seed: scorer)[:, :, 0],
        UNINFORMED: sweep("uninformed", lambda seed: UninformedScorer(scorer, seed))[:, :, 0],
        BEST_EXECUTED: published[:, :, 1],
    }
    defaults = dict.fromkeys(curves, ITERATIONS.index(20))
    report(curves, defaults, "AgentXRay, simulated executor", options.plot)
    # The tree's greedy path is a weak pick, so the stronger reading of the published loop is a target too.
    stronger = {PUBLISHED: curves[BEST_EXECUTED], SCORER: curves[SCORER], UNINFORMED: curves[UNINFORMED]}
    report(stronger, defaults, "Against the published loop's best executed chain", None)


if __name__ == "__main__":
    main()
