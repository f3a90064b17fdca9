"""The races in race.jsonl. A journal names candidates and tasks by their content, so these cannot change."""

from dataclasses import dataclass

from flowodds import CandidateCrash, Race, Task, Workflow

TASKS = [Task(f"What is {n} plus {n}?", id=f"t{n}", data={"answer": 2 * n}) for n in range(3)]
TASKS += ["Name a prime.", {"question": "Name a square.", "level": 2}]


class WithId:
    id = "tuned-7"


@dataclass
class WithRepr:
    temperature: float


class Nameless:
    pass


def candidates():
    return [
        Workflow.from_dict({"id": "graph", "nodes": [{"id": "solve", "prompt": "Add them up."}]}),
        Workflow.from_code(
            "def forward(self, taskInfo):\n    return LLMAgentBase(['answer'], 'A')([taskInfo], 'Add.')[0]\n",
            id="code",
            model="gpt-4o",
        ),
        "Think, then answer.",
        "Think, then answer.",
        {"prompt": "Be brief.", "shots": 2},
        WithId(),
        WithRepr(0.5),
        Nameless(),
    ]


# By run name. The budgets are more than a full pass costs.
OPTIONS = {
    "counted": {"budget": 100},
    "priced": {"budget": 100, "cost": lambda candidate, task: 0.25, "model": "small-llm"},
}


def play(journal, name, *, outage_at=None):
    """Measure every pair once. Returns the result, and the pairs that were paid for in this sitting."""
    entrants, paid = candidates(), []

    def evaluate(candidate, task):
        row = next(index for index, entrant in enumerate(entrants) if entrant is candidate)
        paid.append((row, column := TASKS.index(task)))
        if len(paid) == outage_at:
            raise ConnectionError("the network is down")
        if (row, column) == (7, 0):
            raise CandidateCrash
        return 1.0 if row == 4 else (row + 2 * column) % 4 / 4

    with Race(entrants, TASKS, journal=journal, name=name, repeats=1, **OPTIONS[name]) as race:
        return race.run(evaluate), paid
