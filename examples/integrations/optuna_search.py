"""Tune a workflow's prompt and shape with Optuna, within a hard cap on LLM calls."""

import argparse
import os
import re

import openai
import optuna

from flowodds import Scorer, Workflow, load_tasks
from flowodds_search.integrations.optuna import optimize

STYLES = {
    "brief": "Answer with a number and nothing else.",
    "stepwise": "Work through the problem one step at a time, and end with the number.",
    "equations": "Write the problem as equations, solve them, and end with the number.",
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--base-url", required=True, help="an OpenAI-compatible endpoint")
parser.add_argument("--llm", required=True)
parser.add_argument("--tasks", default="examples/tasks.jsonl")
parser.add_argument("--max-calls", type=int, default=60)
arguments = parser.parse_args()
client = openai.OpenAI(base_url=arguments.base_url, api_key=os.environ.get("OPENAI_API_KEY", "none"))


def build(trial):
    nodes = [{"id": "solve", "prompt": STYLES[trial.suggest_categorical("style", list(STYLES))]}]
    if trial.suggest_categorical("review", [False, True]):
        nodes.append({"id": "review", "prompt": "Check the solution, mend it, and end with the number."})
    return Workflow.from_dict({"nodes": nodes, "edges": [["solve", "review"]] if len(nodes) > 1 else []})


def evaluate(workflow, task):
    reply = ""
    for node in workflow.nodes:
        messages = [{"role": "user", "content": f"{node.prompt}\n\n{task.text}\n\n{reply}"}]
        reply = (
            client.chat.completions.create(model=arguments.llm, messages=messages).choices[0].message.content
        )
    numbers = re.findall(r"-?\d+(?:\.\d+)?", (reply or "").replace(",", ""))
    return float(bool(numbers) and float(numbers[-1]) == float(task.data["answer"]))


optuna.logging.set_verbosity(optuna.logging.WARNING)
result = optimize(
    optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=0)),
    build,
    load_tasks(arguments.tasks),
    evaluate,
    scorer=Scorer.load(),
    model=arguments.llm,
    n_trials=20,
    budget=arguments.max_calls,
    cost=lambda workflow, task: len(workflow.nodes),
)
best = result.estimate
print(f"{result.params}: estimated {best.mean:.2f} ({best.low:.2f} to {best.high:.2f})")
print(f"{result.race.spent} LLM calls")
