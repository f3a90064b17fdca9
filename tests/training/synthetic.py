"""A made-up dataset with a planted rule: workflows that return the answer beat those that return a note."""

import random

from flowodds import Task, Workflow
from flowodds.dataset import Dataset, Outcome, Run
from flowodds.features import Featurizer
from flowodds.features.text import TokenTable
from flowodds.inference.folder import locate
from flowodds_training.recipe import Recipe

TINY = Recipe(width=8, members=2, epochs=4, pretrain_epochs=1, learning_rate=0.01, screen=False)


def featurizer():
    table = TokenTable.load(locate(None) / "text")
    return Featurizer(table, table)


def workflow(id, good, drafts):
    source = f"""def forward(self, taskInfo):
    agent = LLMAgentBase(['note', 'answer'], 'Agent {id}')
    drafts = [agent([taskInfo], 'Draft it.')[1] for _ in range({drafts})]
    return agent([taskInfo] + drafts, 'Finish it.')[{int(good)}]
"""
    return Workflow.from_code(source, id=id)


def dataset(runs=3, whole=False, reverse=False):
    rng = random.Random(0)
    data = Dataset(tasks={f"t{n}": Task(f"What is {n} times {n + 3}?", id=f"t{n}") for n in range(12)})
    for run in map(str, range(runs)):
        data.runs[run] = Run(run, run)
        for number in range(12):
            good = number % 2 == 0
            id, odds = f"{run}-{number}", 0.85 if good != reverse else 0.2
            data.workflows[id] = workflow(id, good, rng.randrange(1, 4))
            if whole:
                data.outcomes.append(
                    Outcome(id, None, odds + rng.uniform(-0.1, 0.1), run=run, benchmark="sums")
                )
            else:
                data.outcomes += [
                    Outcome(id, task, float(rng.random() < odds), run=run) for task in data.tasks
                ]
    return data


def llm_pool(scores):
    """One prompt on several LLMs."""
    data = Dataset(tasks={f"t{n}": Task(f"What is {n} plus {n + 3}?", id=f"t{n}") for n in range(20)})
    for llm, score in scores.items():
        data.workflows[llm] = Workflow.from_dict(
            {"id": llm, "model": llm, "nodes": [{"id": 1, "prompt": "Add."}]}
        )
        data.outcomes += [Outcome(llm, task, score) for task in data.tasks]
    return data
