"""Build the dataset that the shipped model is trained on.

    python scripts/build_corpus.py DATA AFLOW --out DIR

DATA holds adas/, aflow/sources.json, grids/ and tasks/. AFLOW holds the AFlow runs that
aflow/sources.json lists, as <owner>/<benchmark>/<folder>. The data is not in this repository; the model
card names its sources. ADAS archives have no task text, so MGSM and DROP get 32 sampled tasks each, and
ARC, GPQA and MMLU a description.
"""

import argparse
import json
import random
import sys
from dataclasses import replace
from pathlib import Path

from tqdm import tqdm

from flowodds.cli.import_ import summary_lines
from flowodds.dataset import Dataset, Run
from flowodds.errors import FlowoddsError
from flowodds.readers import load_dataset, load_tasks, save_dataset
from flowodds.readers.importing import import_runs
from flowodds.readers.run_info import Manifest
from flowodds.task import Task

SAMPLES = 32
# Archives hold no task text. The runs of unknown benchmark look like MGSM.
SAMPLE_FOLDERS = {"mgsm": "mgsm", "unknown": "mgsm", "drop": "drop"}
POOLS = (
    *("capo-racing", "capo-test", "multi-prompt", "promptbench", "gepa-mutations", "renze-prompts"),
    *("zeroeval", "mmlu-pro", "reasoning-gym"),
    *("medagents", "mapcoder", "agent-evals", "secretagent", "agent-psychometrics"),
)


def replace_descriptions_with_samples(corpus: Dataset, tasks_folder: Path) -> None:
    for benchmark, folder in SAMPLE_FOLDERS.items():
        del corpus.tasks[f"{benchmark}/description"]
        for number, task in enumerate(random.Random(0).sample(load_tasks(tasks_folder / folder), SAMPLES), 1):
            id = f"{benchmark}/sample-{number}"
            corpus.tasks[id] = Task(task.text, id=id, data={"benchmark": benchmark})


def add_thoughtsource(corpus: Dataset, folder: Path) -> None:
    """One run per benchmark. They share their workflows, so they are one family."""
    grid = load_dataset(folder)
    for items, into in ((grid.workflows, corpus.workflows), (grid.tasks, corpus.tasks)):
        for item in items.values():
            item.id = f"thoughtsource/{item.id}"
            into[item.id] = item
    credit = {"repo": "OpenBioLink/ThoughtSource", "licence": "MIT"}
    for outcome in grid.outcomes:
        workflow, task = grid.workflows[outcome.workflow_id], grid.tasks[outcome.task_id]
        benchmark = task.data["benchmark"]
        run = f"thoughtsource/{benchmark}"
        corpus.runs.setdefault(run, Run(run, family="thoughtsource", benchmark=benchmark, extra=credit))
        corpus.outcomes.append(outcome._replace(workflow_id=workflow.id, task_id=task.id, run=run))


def add_pools(corpus: Dataset, folder: Path) -> None:
    """Ids and benchmark names get the set's name in front, because sets use the same ones differently."""
    grid, prefix = load_dataset(folder), f"{folder.name}:"
    source = json.loads((folder / "SOURCE.json").read_text("utf-8"))
    for workflow in grid.workflows.values():
        workflow.id = prefix + workflow.id
        corpus.workflows[workflow.id] = workflow
    for task in grid.tasks.values():
        task.id, task.data = prefix + task.id, {**task.data, "benchmark": prefix + task.data["benchmark"]}
        corpus.tasks[task.id] = task
    for run in grid.runs.values():
        corpus.runs[run.id] = replace(run, extra={**run.extra, "repo": source["repo"]})
    corpus.outcomes += [
        outcome._replace(
            workflow_id=prefix + outcome.workflow_id,
            task_id=outcome.task_id and prefix + outcome.task_id,
            benchmark=outcome.benchmark and prefix + outcome.benchmark,
        )
        for outcome in grid.outcomes
    ]


def build(data: Path, aflow: Path, out: Path, *, thoughtsource: bool) -> None:
    manifests = [data / "aflow" / "sources.json", data / "adas" / "sources.json"]
    corpus, dropped = import_runs(
        [aflow, data / "adas"],
        manifests=manifests,
        progress=lambda runs: tqdm(runs, unit="run", disable=None),
    )
    if dropped.errors:
        raise dropped.errors[0]
    if missing := [run.id for run in Manifest(manifests).runs.values() if run.id not in corpus.runs]:
        sys.exit(f"error: {len(missing)} listed runs are missing, first {missing[0]}")
    replace_descriptions_with_samples(corpus, data / "tasks")
    if thoughtsource:
        add_thoughtsource(corpus, data / "grids" / "thoughtsource")
    for name in POOLS:
        add_pools(corpus, data / "grids" / name)
    save_dataset(corpus, out)
    print(*summary_lines(corpus, dropped, out), sep="\n")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("aflow", type=Path, metavar="AFLOW")
    parser.add_argument("--out", type=Path, metavar="DIR", required=True)
    parser.add_argument("--no-thoughtsource", action="store_true", help="leave that grid out, to test on it")
    arguments = parser.parse_args()
    try:
        build(arguments.data, arguments.aflow, arguments.out, thoughtsource=not arguments.no_thoughtsource)
    except (FlowoddsError, OSError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
