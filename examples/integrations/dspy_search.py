"""Optimize a DSPy program with dspy.GEPA, validating each candidate only while it might be the best."""

import argparse
import os

import dspy

from flowodds import Scorer, load_tasks
from flowodds_search.integrations.dspy import answer_only_proposer, racing_policy

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--base-url", required=True, help="an OpenAI-compatible endpoint")
parser.add_argument("--llm", required=True)
parser.add_argument("--tasks", default="examples/tasks.jsonl")
arguments = parser.parse_args()
key = os.environ.get("OPENAI_API_KEY", "none")
lm = dspy.LM(
    f"openai/{arguments.llm}", api_base=arguments.base_url, api_key=key, model_type="chat", temperature=1.0
)
dspy.configure(lm=lm)


def metric(example, prediction, trace=None, pred_name=None, pred_trace=None):
    return float(prediction.answer.strip() == example.answer)


examples = [
    dspy.Example(question=task.text, answer=str(task.data["answer"])).with_inputs("question")
    for task in load_tasks(arguments.tasks)
]
trainset, valset = examples[::2], examples[1::2]
program = dspy.ChainOfThought("question -> answer")
policy = racing_policy(program, metric, trainset, valset, scorer=Scorer.load())
optimizer = dspy.GEPA(
    metric,
    max_metric_calls=30,
    reflection_lm=lm,
    instruction_proposer=answer_only_proposer(),
    gepa_kwargs=policy.options,
)
best = optimizer.compile(program, trainset=trainset, valset=valset)
print(best.predict.signature.instructions)
