"""Cold scoring from source, as a multiple of a plain `ast.parse` loop in the same run.

    python benchmarks/scoring.py DATASET [--device cuda] [--workers 2] [--paper-sample 0]

DATASET supplies real workflows and tasks, such as the output of scripts/build_corpus.py. Sources are
reworded until there are enough distinct ones. Timing the paper's way needs the `train` extra.
"""

import argparse
import ast
import contextlib
import itertools
import json
import random
import resource
import statistics
import time
import warnings
from collections.abc import Iterator
from pathlib import Path

from flowodds import Scorer, Workflow
from flowodds.batch import score_all
from flowodds.inference.device import DEVICES

TASKS = 100
SINGLES = 300
Source = tuple[str, str]


def records(file: Path) -> Iterator[dict]:
    """One at a time, so that the size of the dataset does not count as the scorer's memory."""
    with file.open(encoding="utf-8") as lines:
        yield from map(json.loads, lines)


def distinct_sources(dataset: Path, count: int) -> list[Source]:
    found = records(dataset / "workflows.jsonl")
    real = sorted({(record["code"], record.get("prompts", "")) for record in found if record.get("code")})
    random.Random(0).shuffle(real)
    sources = []
    for number, (code, prompts) in zip(range(count), itertools.cycle(real)):
        if number >= len(real):
            code, prompts = (text.replace(" the ", f" the v{number} ") for text in (code, prompts))
            code += f"\n# variant {number}\n"
        sources.append((code, prompts))
    return sources


def time_parsing(sources: list[Source]) -> float:
    with warnings.catch_warnings(action="ignore"):
        start = time.perf_counter()
        for code, _ in sources:
            with contextlib.suppress(SyntaxError):
                ast.parse(code)
        return time.perf_counter() - start


def time_scoring(sources: list[Source], tasks: list[str], device: str) -> tuple[float, Scorer]:
    start = time.perf_counter()
    scorer = Scorer.load(device=device)
    scorer.score([Workflow.from_code(*source) for source in sources], tasks)
    return time.perf_counter() - start, scorer


def time_streaming(sources: list[Source], tasks: list[str], device: str, workers: int) -> tuple[float, bytes]:
    """Seconds from a cold start, the workers' included, and the scores."""
    start = time.perf_counter()
    workflows = (Workflow.from_code(*source) for source in sources)
    scorer = Scorer.load(device=device)
    with score_all(workflows, tasks, scorer=scorer, workers=workers, on_refused=print) as ranking:
        return time.perf_counter() - start, ranking.scores.tobytes()


def time_the_papers_way(sources: list[Source], tasks: list[str], device: str) -> tuple[float, float]:
    """Seconds for the sample's workflows, and for the tasks. The weights are random, which takes as long."""
    import numpy as np
    import torch
    from sentence_transformers import SentenceTransformer

    from flowodds.features import FEATURIZERS, collate
    from flowodds.features.text import TokenTable
    from flowodds.inference.folder import locate
    from flowodds_training.network import Member
    from flowodds_training.recipe import MINILM, PRESETS

    transformer = SentenceTransformer(MINILM, device=device)

    class Encoder:
        words = TokenTable.load(locate(None) / "text").words

        def encode(self, texts: list[str]) -> np.ndarray:
            return transformer.encode(list(texts), show_progress_bar=False)

    featurizer = FEATURIZERS[PRESETS["paper"].features](Encoder(), Encoder())
    network = Member(384, 384, 1, PRESETS["paper"]).to(device).eval()
    start = time.perf_counter()
    task_features = torch.from_numpy(featurizer.tasks(tasks)).to(device)
    middle = time.perf_counter()
    workflows = [Workflow.from_code(*source) for source in sources]
    with torch.inference_mode():
        for features in featurizer.workflows(workflows, [workflow.trace for workflow in workflows]):
            pairs = {
                name: torch.from_numpy(a).to(device) for name, a in collate([features] * len(tasks)).items()
            }
            network.logits(
                network.encode_workflows(pairs), network.encode_tasks(task_features, torch.ones(0))
            ).cpu()
    return time.perf_counter() - middle, middle - start


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("dataset", type=Path)
    parser.add_argument("--device", default="cpu", choices=DEVICES)
    parser.add_argument("--workflows", type=int, default=10_000)
    parser.add_argument("--workers", type=int, default=2, help="to compare with one process; 0 skips it")
    parser.add_argument(
        "--paper-sample", type=int, default=40, help="workflows to time the paper's way; 0 skips it"
    )
    options = parser.parse_args()

    sources = distinct_sources(options.dataset, options.workflows + SINGLES)
    sources, singles = sources[:-SINGLES], sources[-SINGLES:]
    found = itertools.islice(records(options.dataset / "tasks.jsonl"), 30 * TASKS)
    texts = sorted({record["text"] for record in found if record["text"]})
    tasks = random.Random(0).sample(texts, min(TASKS, len(texts)))
    size = statistics.mean(len(code) + len(prompts) for code, prompts in sources)
    print(
        f"{len(set(sources)):,} distinct workflows of {size:,.0f} characters on average, {len(tasks)} tasks"
    )

    before = time_parsing(sources)
    scoring, scorer = time_scoring(sources, tasks, options.device)
    parsing = min(before, time_parsing(sources))
    print(f"ast.parse loop:   {parsing:8.2f} s")
    print(f"flowodds ({scorer.device}):   {scoring:8.2f} s, {scoring / parsing:.1f} times the loop")
    print(f"peak memory:      {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:8.0f} MB")

    start = time.perf_counter()
    for source in singles:
        scorer.score([Workflow.from_code(*source)], tasks)
    print(f"one new workflow: {(time.perf_counter() - start) / SINGLES * 1000:8.2f} ms, on known tasks")

    if options.workers:
        (alone, expected), (together, scores) = (
            time_streaming(sources, tasks, options.device, workers) for workers in (1, options.workers)
        )
        outcome = "the same scores" if scores == expected else "OTHER SCORES"
        gain = f"{alone / together:.2f} times the rate of one"
        print(f"{options.workers} workers:        {together:8.2f} s, {gain}, {outcome}")

    if options.paper_sample:
        sample = sources[: options.paper_sample]
        for_sample, for_tasks = time_the_papers_way(
            sample, tasks, "cuda" if scorer.device == "cuda" else "cpu"
        )
        total = for_sample * len(sources) / len(sample) + for_tasks
        print(f"the paper's way:  {total:8.0f} s, {total / scoring:.0f} times flowodds (extrapolated)")


if __name__ == "__main__":
    main()
