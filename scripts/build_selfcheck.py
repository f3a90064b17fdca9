"""Write the batch that `flowodds doctor` scores, with the shipped model's odds on the CPU.

    python scripts/build_selfcheck.py

Run it after a change to the model, the features or the tracer that is meant to move scores.
"""

import json
from pathlib import Path

from flowodds import Scorer, load, load_tasks

ROOT = Path(__file__).resolve().parent.parent
EXAMPLES = ROOT / "examples"
SOURCES = ("aflow_run", "adas_archive.json", "graphs.jsonl")
FIELDS = ("id", "code", "prompts", "nodes", "edges", "model")
TASKS = 6


def main() -> None:
    workflows = [workflow for source in SOURCES for workflow in load(EXAMPLES / source)]
    tasks = [task.text for task in load_tasks(EXAMPLES / "tasks.jsonl")[:TASKS]]
    odds = Scorer.load(device="cpu").score(workflows, tasks).astype(float).round(7).tolist()
    records = [
        {name: value for name, value in workflow.to_dict().items() if name in FIELDS}
        for workflow in workflows
    ]
    # A line an item keeps the changes to this file readable.
    parts = (
        f'"{name}": [\n' + ",\n".join(map(json.dumps, items)) + "\n]"
        for name, items in (("workflows", records), ("tasks", tasks), ("odds", odds))
    )
    (ROOT / "runtime/flowodds/batch/selfcheck.json").write_text("{" + ",\n".join(parts) + "}\n", "utf-8")


if __name__ == "__main__":
    main()
