"""RAAS's choice per query, REPLAYED over the recorded methods of the agent pools.

A pool's methods (an agent design on an LLM) stand for the workflows that the controller draws, uniformly.
Training is the scored loop's: two members of each cohort run, and the surrogate learns from them. For each
held-out query it then picks one of a shortlist, and quality is that method's recorded score there. Each pool
is scored by the model that was trained without its benchmark. The controller itself is not replayed.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from curves import SCORER, UNINFORMED, interval, kept
from pools import REPORTED, held_out_scorer, load_runs, replay_parser
from uninformed import UninformedScorer

from flowodds.racing.replay.recorded import RecordedRun
from flowodds_search.loop.surrogate import Surrogate
from flowodds_search.raas import Settings
from flowodds_search.raas.loop import SCORER_TRUST
from flowodds_search.raas.policy import by_query, query_basis

SOURCES = ("medagents", "mapcoder", "agent-evals", "secretagent", "agent-psychometrics")
MOST_METHODS, MOST_TASKS, HELD_OUT_SHARE = 40, 100, 0.3
# Quality is read after these passes through the training queries. The last is the default.
PASSES = (0.25, 0.5, 1, 2, 4)
SHORTLISTS_PER_QUERY = 20
RANDOM, BEST_SO_FAR = "one random method", "best mean so far"


class Pool:
    def __init__(self, recorded: RecordedRun, scorer: Any) -> None:
        rng = np.random.default_rng(0)
        self.recorded = recorded
        self.rows = np.sort(rng.permutation(len(recorded.workflows))[:MOST_METHODS])
        complete = np.flatnonzero(recorded.counts[self.rows].all(0))
        self.columns = np.sort(rng.permutation(complete)[:MOST_TASKS])
        self.workflows = [recorded.workflows[row] for row in self.rows]
        self.tasks = [recorded.tasks[column] for column in self.columns]
        self.queries = scorer.embed_tasks(self.tasks).astype(float)
        self.prediction = scorer.predict(self.workflows, self.tasks, model=recorded.run.model)
        cells = np.ix_(self.rows, self.columns)
        totals, starts, counts = np.append(0, recorded.scores[:-1].cumsum()), recorded.starts, recorded.counts
        self.truth = (totals[(starts + counts)[cells]] - totals[starts[cells]]) / counts[cells]
        # The loop knows what a workflow is made of, whatever the scorer says: its operators and its LLM.
        traits = [
            {
                *(node.operator or node.role for node in w.nodes),
                *(("llm", n.model or w.model) for n in w.nodes),
            }
            for w in self.workflows
        ]
        names = sorted(set().union(*traits), key=str)
        self.traits = np.array([[name in own for name in names] for own in traits], float)

    def replay(self, seed: int) -> np.ndarray:
        """[arm, point]. Every arm meets the same runs, and the same shortlists."""
        settings, rng, count = Settings(), np.random.default_rng(seed), len(self.rows)
        held_out, training = np.split(
            rng.permutation(len(self.tasks)), [int(HELD_OUT_SHARE * len(self.tasks))]
        )
        basis = query_basis(self.queries[training])
        shortlists = rng.integers(count, size=(len(held_out), SHORTLISTS_PER_QUERY, settings.shortlist))
        structure = [[self.traits, np.eye(count), by_query(self.traits, basis, q)] for q in self.queries]
        described = [
            [[said.odds[:, [task]], said.embeddings, *structure[task]] for task in range(len(self.tasks))]
            for said in (self.prediction, UninformedScorer(None, seed).predict(self.workflows, self.tasks))
        ]
        surrogates = [Surrogate(blocks[0], trust=SCORER_TRUST) for blocks in described]
        order = np.concatenate([rng.permutation(training) for _ in range(settings.passes)])
        totals, runs, points = np.zeros(count), np.zeros(count), []

        def quality(estimates: Any) -> float:
            ranked = np.take_along_axis(np.array(estimates)[:, None], shortlists, 2).argmax(2)
            return self.truth[
                np.take_along_axis(shortlists, ranked[..., None], 2)[..., 0], held_out[:, None]
            ].mean()

        for stretch in np.split(order, [round(passes * len(training)) for passes in PASSES[:-1]]):
            for task in stretch:
                for method in rng.integers(count, size=settings.execute):
                    score = self.recorded.draw_one(self.rows[method], self.columns[task], rng)
                    totals[method], runs[method] = totals[method] + score, runs[method] + 1
                    for surrogate, blocks in zip(surrogates, described, strict=True):
                        surrogate.observe(blocks[task], method, self.tasks[task], score)
            learned = [
                quality([surrogate.mean(blocks[task]) for task in held_out])
                for surrogate, blocks in zip(surrogates, described, strict=True)
            ]
            means = (totals + totals.sum() / runs.sum()) / (runs + 1)
            points.append(
                [*learned, quality([means] * len(held_out)), quality(np.zeros((len(held_out), count)))]
            )
        return np.array(points).T


def main() -> None:
    options = replay_parser(__doc__).parse_args()
    runs = load_runs(options.corpus, SOURCES)

    def compute(seeds: range) -> list[np.ndarray]:
        pools = (Pool(recorded, held_out_scorer(options.models, recorded)) for recorded in runs)
        return [np.mean([pool.replay(seed) for seed in seeds], axis=0) for pool in pools]

    everything = 100 * kept(options, "raas-replayed", compute)
    for label, folds in REPORTED.items():
        results = everything[[recorded.run.fold in folds for recorded in runs]]
        pools = len(results)
        resamples = np.vstack(
            [np.arange(pools), np.random.default_rng(0).integers(pools, size=(1000, pools))]
        )
        print(f"\nRAAS's choice per query, replayed on {pools} agent pools ({label}); 90% intervals.\n")
        print(f"| Passes | {' | '.join(map(str, PASSES))} | The scorer's mean lead |")
        print("|" + "---|" * (len(PASSES) + 2))
        for arm, name in enumerate((SCORER, UNINFORMED, BEST_SO_FAR, RANDOM)):
            lead = interval((results[:, 0] - results[:, arm]).mean(1)[resamples].mean(1)) if arm else ""
            print(f"| {name} | {' | '.join(f'{mean:.1f}' for mean in results[:, arm].mean(0))} | {lead} |")


if __name__ == "__main__":
    main()
