"""Small runs and files, written on the spot."""

import csv
import json
from pathlib import Path

EXAMPLES = Path(__file__).parents[2] / "examples"
RESULT_COLUMNS = ("question", "prediction", "expected_output", "score", "cost")
FORWARD = (
    "def forward(self, taskInfo):\n    return LLMAgentBase(['answer'], 'Solver')([taskInfo], 'Solve.')[0]\n"
)


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


def write_jsonl(path, records):
    return write(path, "".join(json.dumps(record) + "\n" for record in records))


def write_round(run, number, variant="", **results):
    """`results` maps a CSV file's stem to its (question, prediction, score, cost) rows."""
    folder = run / f"round_{number}"
    write(folder / "graph.py", f"class Workflow:\n    version = '{number}{variant}'\n")
    write(folder / "prompt.py", f"PROMPT = 'round {number}'\n")
    for stem, rows in results.items():
        with (folder / f"{stem}.csv").open("w", newline="", encoding="utf-8") as file:
            writer = csv.writer(file)
            writer.writerow(RESULT_COLUMNS)
            writer.writerows((question, prediction, 1, *rest) for question, prediction, *rest in rows)
    return folder


def archive_entry(name="Direct", fitness="49.0%", **fields):
    return {"name": name, "generation": 1, "code": FORWARD, "fitness": fitness, **fields}


def flora_row(workflow_id=0, task_id=0, label=1, **fields):
    graph = {"nodes": {"0": "problem", "1": f"Solve it, way {workflow_id}."}, "edge_index": [[0, 1]]}
    ids = {"workflow_id": workflow_id, "task_id": task_id}
    return {**graph, **ids, "task": f"Question {task_id}", "label": label, **fields}
