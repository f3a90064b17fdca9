"""Evolve a system prompt with GEPA, validating each candidate only for as long as it might be the best."""

import argparse
import os

import gepa
import openai
from gepa.adapters.default_adapter.default_adapter import DefaultAdapter

from flowodds import Scorer, load_tasks
from flowodds_search.integrations.gepa import RacingPolicy, answer_only

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--base-url", required=True, help="an OpenAI-compatible endpoint")
parser.add_argument("--llm", required=True)
parser.add_argument("--tasks", default="examples/tasks.jsonl")
arguments = parser.parse_args()
client = openai.OpenAI(base_url=arguments.base_url, api_key=os.environ.get("OPENAI_API_KEY", "none"))


@answer_only
def ask(prompt):
    messages = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt
    completion = client.chat.completions.create(model=arguments.llm, messages=messages)
    return completion.choices[0].message.content


examples = [
    {"input": task.text, "answer": str(task.data["answer"]), "additional_context": {}}
    for task in load_tasks(arguments.tasks)
]
trainset, valset = examples[::2], examples[1::2]
policy = RacingPolicy(DefaultAdapter(ask), trainset, valset, scorer=Scorer.load(), model=arguments.llm)
result = gepa.optimize(
    {"system_prompt": "Answer the question."},
    trainset,
    valset,
    reflection_lm=ask,
    max_metric_calls=30,
    **policy.options,
)
score, met = result.val_aggregate_scores[result.best_idx], len(result.val_subscores[result.best_idx])
print(f"{result.best_candidate}: measured {score:.2f} on {met} of {len(valset)} examples")
print(f"{result.total_metric_calls} evaluations")
