"""An `evaluate` for `flowodds race` and `flowodds compare` that needs no LLM.

It looks up example outcomes, recorded from a small local model for `prompts/` and `tickets.csv`, by the
prompt's name. Yours would send `workflow.nodes[0].prompt` and `task.text` to an LLM, and grade the reply
against `task.data`.
"""

import csv
from pathlib import Path

with Path(__file__).with_name("ticket_replies.csv").open(newline="", encoding="utf-8") as file:
    RECORDED = {(row["prompt"], row["ticket"]): row for row in csv.DictReader(file)}


def evaluate(workflow, task):
    """A bare score from 0 to 1 would do. The answer goes into the report, and the cost into the frontier."""
    row = RECORDED[workflow.id, task.id]
    return {"score": float(row["score"]), "answer": row["reply"], "cost": int(row["tokens"])}
