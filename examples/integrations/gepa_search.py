"""Evolve a system prompt with GEPA, paying only for the more promising of every two drafts."""

import argparse
import os

import gepa
import openai

from flowodds import Scorer, load_tasks
from flowodds_search.integrations.gepa import ScreeningProposer, reflect_with

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--base-url", required=True, help="an OpenAI-compatible endpoint")
parser.add_argument("--llm", required=True)
parser.add_argument("--tasks", default="examples/tasks.jsonl")
arguments = parser.parse_args()
client = openai.OpenAI(base_url=arguments.base_url, api_key=os.environ.get("OPENAI_API_KEY", "none"))


def ask(prompt):
    messages = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt
    return (
        client.chat.completions.create(model=arguments.llm, messages=messages).choices[0].message.content
        or ""
    )


examples = [
    {"input": task.text, "answer": str(task.data["answer"]), "additional_context": {}}
    for task in load_tasks(arguments.tasks)
]
trainset, valset = examples[::2], examples[1::2]
proposer = ScreeningProposer(reflect_with(ask), trainset, valset, scorer=Scorer.load(), model=arguments.llm)
result = gepa.optimize(
    {"system_prompt": "Answer the question."},
    trainset,
    valset,
    task_lm=ask,
    custom_candidate_proposer=proposer,
    callbacks=[proposer],
    max_metric_calls=30,
)
print(f"{result.best_candidate}: measured {result.val_aggregate_scores[result.best_idx]:.2f}")
print(f"{result.total_metric_calls} evaluations and {proposer.drafted} drafts")
