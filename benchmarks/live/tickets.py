"""Race 16 prompts on 100 support tickets, with a real model's full pass as the truth.

    transformers serve HuggingFaceTB/SmolLM2-360M-Instruct --host 127.0.0.1 --port 8000 --dtype bfloat16
    python benchmarks/live/tickets.py record --base-url http://127.0.0.1:8000/v1    # live: 1,600 calls
    python benchmarks/live/tickets.py replay                                        # from that record

`record` sends what `flowodds race --llm MODEL --temperature 0 --reply-tokens 6 --grader f1` sends, through
the same evaluator. The prompts, tickets and grader were fixed before any was scored; the tickets are
model-written and model-labelled.
"""

import csv
import itertools
from pathlib import Path

import click
import numpy as np

from flowodds import Scorer, compare, load, load_tasks, race
from flowodds.cli.race import race as race_command
from flowodds.experiments.evaluator import llm_evaluator
from flowodds.experiments.inputs import on_each_llm
from flowodds.racing.prior import predict_prior

MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
EXAMPLES = Path(__file__).parents[2] / "examples"
RECORD = EXAMPLES / "ticket_replies.csv"
PROMPTS, TASKS = on_each_llm(load(EXAMPLES / "prompts"), [MODEL]), load_tasks(EXAMPLES / "tickets.csv")
SHARES = (0.05, 0.1, 0.2)
GAPS = {"15+ worse": (-1, -0.15), "5 to 15 worse": (-0.15, -0.05), "2 to 5 worse": (-0.05, -0.02)}
GAPS |= {"0 to 2 worse": (-0.02, 0), "0 to 5 better": (0, 0.05), "5 to 15 better": (0.05, 0.15)}
GAPS |= {"15+ better": (0.15, 1)}


@click.group()
def main():
    pass


@main.command()
@click.option("--base-url", required=True)
@click.option("--out", type=Path, default="build/live-tickets", help="Keeps the replies, to resume from.")
def record(base_url, out):
    arguments = ["-", "--tasks", "-", "--llm", MODEL, "--base-url", base_url, "--workers", "1"]
    options = race_command.make_context(
        "race", [*arguments, "--temperature", "0", "--reply-tokens", "6", "--grader", "f1"]
    ).params
    evaluator = llm_evaluator(PROMPTS, TASKS, options)
    evaluator.open(out)
    try:
        pairs = list(itertools.product(PROMPTS, TASKS))
        measured = [evaluator.evaluate(prompt, task, "0") for prompt, task in pairs]
    finally:
        evaluator.close()
    with RECORD.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["prompt", "ticket", "reply", "score", "tokens"])
        for (prompt, task), one in zip(pairs, measured, strict=True):
            writer.writerow([prompt.id, task.id, one.answer, f"{one.score:.4g}", one.cost])


@main.command()
@click.option("--seeds", default=100)
def replay(seeds):
    with RECORD.open(newline="", encoding="utf-8") as file:
        recorded = {(row["prompt"], row["ticket"]): float(row["score"]) for row in csv.DictReader(file)}
    scores = np.array([[recorded[prompt.id, task.id] for task in TASKS] for prompt in PROMPTS])
    truth, prior = scores.mean(axis=1), predict_prior(Scorer.load(), PROMPTS, TASKS, None)
    predicted = np.mean(prior.odds, axis=1)
    for row in np.argsort(-truth):
        print(f"{PROMPTS[row].id:14} measured {truth[row]:.1%}  predicted {predicted[row]:.1%}")
    spearman = np.corrcoef(truth.argsort().argsort(), predicted.argsort().argsort())[0, 1]
    alone, blind = 100 * (truth.max() - np.array([truth[predicted.argmax()], truth.mean()]))
    print(f"Spearman {spearman:.2f}; regret of the scorer alone {alone:.1f}, of a random pick {blind:.1f}")

    covered = []

    def evaluate(prompt, task):
        return recorded[prompt.id, task.id]

    def raced(budget, seed, prior):
        result = race(PROMPTS, TASKS, evaluate, budget=budget, seed=seed, repeats=1, prior=prior)
        covered.append([one.low <= truth[one.index] <= one.high for one in result.estimates])
        return result.best

    def uniform(budget, seed):
        rng = np.random.default_rng(seed)
        shared = rng.permutation(len(TASKS))[: budget // len(PROMPTS)]
        return (scores[:, shared].mean(axis=1) + 1e-9 * rng.random(len(PROMPTS))).argmax()

    print("\nRegret in points, as mean ± standard error (worst), and how often the best was found")
    for budget in (round(share * scores.size) for share in SHARES):
        picks = {
            "uniform": [uniform(budget, seed) for seed in range(20 * seeds)],
            "race": [raced(budget, seed, None) for seed in range(seeds)],
            "race, scorer": [raced(budget, seed, prior) for seed in range(seeds)],
        }
        for method, picked in picks.items():
            regrets = 100 * (truth.max() - truth[picked])
            error = regrets.std(ddof=1) / len(regrets) ** 0.5
            regret = f"{regrets.mean():.1f} ± {error:.1f} ({regrets.max():.1f})"
            print(f"{budget:4} calls  {method:13} {regret}  {np.mean(regrets == 0):.0%}")

    inside = np.mean(covered, axis=0)
    print(f"90% intervals that hold the truth: {inside.mean():.0%}; the best's, {inside[truth.argmax()]:.0%}")

    print("\nEvery ordered pair of prompts through `compare`, with a budget of one full pass of both")
    gates = [
        (
            truth[a] - truth[b],
            compare(PROMPTS[a], PROMPTS[b], TASKS, evaluate, budget=2 * len(TASKS), seed=seed),
        )
        for seed, (a, b) in enumerate(itertools.permutations(range(len(PROMPTS)), 2))
    ]
    for name, (low, high) in GAPS.items():
        if own := [gate for gap, gate in gates if low < gap <= high]:
            verdicts = [sum(gate.verdict == one for gate in own) for one in ("pass", "fail", "undecided")]
            calls = np.median([gate.spent for gate in own])
            print(f"{name:15} pass, fail, undecided: {verdicts}  median calls {calls:.0f}")


if __name__ == "__main__":
    main()
