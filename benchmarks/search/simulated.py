"""Simulated executors for the RAAS and AgentXRay benchmarks.

They stand where the LLM endpoint stands, and see only its requests. Their rules are made up. They use
nothing of the scorer's, and each seed draws a different world. No figure from them describes a real LLM.
"""

from __future__ import annotations

import math
import random
import re
from collections import Counter

from flowodds import Task
from flowodds_search.agentxray import Agent, Primitives
from flowodds_search.llm.endpoint import Reply, Request
from flowodds_search.raas import operators
from flowodds_search.sandbox import ProgramResult

_QUESTIONS = {
    "recall": "Which number is printed on door {a} of the {thing} museum, according to guidebook {b}?",
    "story": "A shop had {a} {thing}s, sold some, bought {b} more and gave half away. How many remain?",
    "compute": "Compute the sum of the digits of {a} raised to the power {b}, for the {thing} checksum.",
    "proof": "Find the least integer n such that any {a} {thing}s on a circle hold {b} coprime triples.",
}
_THINGS = ("lamp", "kite", "spoon", "ticket", "marble", "candle", "ribbon", "stamp")
# The log-odds that a way of working solves a task of average difficulty, by kind of task.
_SKILL = {
    "direct": {"recall": 1.0, "story": -0.8, "compute": -2.0, "proof": -1.5},
    "stepwise": {"recall": 0.0, "story": 0.8, "compute": -0.8, "proof": -0.2},
    "program": {"recall": -2.0, "story": 0.0, "compute": 1.5, "proof": -1.0},
}


class SimulatedSolver:
    """Solves four kinds of question, each of which suits a different way of working.

    Difficulty varies much more between tasks than skill does between operators, and wrong answers
    cluster, so that voting helps only so far.
    """

    def __init__(self, seed: int) -> None:
        self._world = world = random.Random(f"solver {seed}")
        self.noise = random.Random(f"noise {seed}")
        self._skill = {
            way: {kind: skill + world.gauss(0, 0.5) for kind, skill in by_kind.items()}
            for way, by_kind in _SKILL.items()
        }
        self._keeps_right, self._mends = world.uniform(0.75, 0.98), world.uniform(0.2, 0.7)
        self._hidden: dict[str, tuple[str, float, int]] = {}

    def tasks(self, count: int) -> list[Task]:
        world, made = self._world, []
        while len(made) < count:
            kind = world.choice(list(_QUESTIONS))
            text = _QUESTIONS[kind].format(
                a=world.randint(10, 99), b=world.randint(10, 99), thing=world.choice(_THINGS)
            )
            if text not in self._hidden:
                self._hidden[text] = kind, world.gauss(0, 1.3), (answer := world.randint(100, 999))
                made.append(Task(text, data={"answer": answer}))
        return made

    def complete(self, request: Request) -> Reply:
        system, user = (message["content"] for message in request.messages)
        question = user.partition("\n")[0]
        earlier = [int(number) for number in re.findall(r"Answer: (\d+)", user)]
        if system.startswith(operators.SC_ENSEMBLE.instruction):
            text = str(self._vote(question, earlier) + 1)
        elif system.startswith(operators.PROGRAMMER.instruction):
            text = f"def solve():\n    return {self._attempt(question, 'program')}"
        elif system.startswith(operators.EXPLAIN_PROGRAM.instruction) and self.noise.random() < 0.7:
            text = f"Answer: {earlier[-1]}"
        elif system.startswith(operators.SELF_REFINE.instruction):
            text = f"Answer: {self._refine(question, earlier[-1])}"
        else:
            way = "direct" if system.startswith(operators.GENERATE.instruction) else "stepwise"
            text = f"Answer: {self._attempt(question, way)}"
        return Reply(text, "stop", 200, 100)

    def _attempt(self, question: str, way: str) -> int:
        kind, difficulty, answer = self._hidden[question]
        is_right = self.noise.random() < 1 / (1 + math.exp(difficulty - self._skill[way][kind]))
        return answer if is_right else answer + self.noise.choice((1, 1, 1, 2, 3, 4))

    def _refine(self, question: str, current: int) -> int:
        if current == self._hidden[question][2]:
            return current if self.noise.random() < self._keeps_right else current + 1
        return self._attempt(question, "stepwise") if self.noise.random() < self._mends else current

    def _vote(self, question: str, answers: list[int]) -> int:
        if self.noise.random() < 0.1:
            return self.noise.randrange(len(answers))
        votes, right = Counter(answers), self._hidden[question][2]
        winner = max(votes, key=lambda answer: votes[answer] + self.noise.random() + 0.2 * (answer == right))
        return answers.index(winner)


class SimulatedSandbox:
    """Reads off what the simulated solver's programs return, which saves a process for each."""

    def require(self) -> None:
        pass

    def run_program(self, code: str, **options: object) -> ProgramResult:
        return ProgramResult(code.split()[-1], "", None)


class SimulatedWriter:
    """Writes bags of words, and hides a chain of two to four agents for AgentXRay to find.

    A step keeps a share of the previous output that depends on its pattern. It adds words typical of its
    role, of its pattern and of the task, and some noise. Vocabularies overlap, so near misses earn something.
    """

    def __init__(self, seed: int) -> None:
        self._world = world = random.Random(f"writer {seed}")
        self.noise = random.Random(f"noise {seed}")
        defaults = Primitives.load()
        # These outputs give tools nothing to find, and idle tools would only handicap the published search.
        self.primitives = Primitives(defaults.agents, (), defaults.toolbox)
        roles = dict.fromkeys(agent.profile for agent in defaults.agents)
        patterns = dict.fromkeys(agent.instruction for agent in defaults.agents)
        self._roles = {role: world.sample([f"r{n}" for n in range(80)], 16) for role in roles}
        self._patterns = {pattern: world.sample([f"p{n}" for n in range(48)], 8) for pattern in patterns}
        self._keeps = {pattern: world.uniform(0.3, 0.9) for pattern in patterns}
        self.hidden: tuple[Agent, ...] = tuple(world.sample(defaults.agents, world.randint(2, 4)))

    def tasks(self, count: int) -> list[Task]:
        made = []
        for _ in range(count):
            text = " ".join(f"t{self._world.randrange(1000)}" for _ in range(self._world.randint(3, 10)))
            output: list[str] = []
            for agent in self.hidden:
                output = self._write(agent.profile, agent.instruction, text, output)
            made.append(Task(text, data={"output": " ".join(output)}))
        return made

    def complete(self, request: Request) -> Reply:
        system, user = (message["content"] for message in request.messages)
        role, pattern = (
            next(key for key in table if key in system) for table in (self._roles, self._patterns)
        )
        task, *rest = user.split("\n")
        return Reply(
            " ".join(self._write(role, pattern, task, rest[-1].split() if rest else [])), "stop", 200, 100
        )

    def _write(self, role: str, pattern: str, task: str, previous: list[str]) -> list[str]:
        noise = self.noise
        return [
            *(word for word in previous if noise.random() < self._keeps[pattern]),
            *noise.choices(self._roles[role], k=24),
            *noise.choices(self._patterns[pattern], k=12),
            *noise.choices(task.split(), k=6),
            *(f"n{noise.randrange(5000)}" for _ in range(10)),
        ]
