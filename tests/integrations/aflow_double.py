"""Objects with the interface of AFlow's optimizer, which is no package and so cannot be installed."""

from __future__ import annotations

import asyncio
import csv
import itertools
import json
from pathlib import Path
from types import SimpleNamespace

SOURCE = """
import workspace.Sums.workflows.template.operator as operator
import workspace.Sums.workflows.round_1.prompt as prompt_custom
from scripts.async_llm import create_llm_instance

class Workflow:
    def __init__(self, name, llm_config, dataset):
        self.llm = create_llm_instance(llm_config)
        self.custom = operator.Custom(self.llm)

    async def __call__(self, problem):
        reply = await self.custom(input=problem, instruction=prompt_custom.{name})
        return reply["response"], self.llm.get_usage_summary()["total_cost"]
"""
PROBLEMS = [{"question": f"Problem {number}", "number": number} for number in range(40)]
_files = itertools.count()


class Benchmark:
    def __init__(self, name, file_path, log_path):
        self.folder = Path(log_path)

    async def load_data(self):
        return PROBLEMS

    def get_result_columns(self):
        return ["question", "prediction", "score", "cost"]

    async def evaluate_problem(self, problem, graph):
        """Like AFlow's, it tries again, and then scores any exception as 0."""
        for _ in range(2):
            try:
                reply, cost = await graph(problem["number"])
                return problem["question"], reply, float(reply == "right"), cost
            except Exception as error:
                reply = str(error)
        return problem["question"], reply, 0.0, 0.0

    def save_results_to_csv(self, rows, columns):
        with (self.folder / f"0.5_{next(_files)}.csv").open("w", newline="") as file:
            csv.writer(file).writerows([columns, *rows])
        return None, None, max(row[-1] for row in rows)


class Evaluator:
    def __init__(self, eval_path):
        self.dataset_configs = {"Sums": Benchmark}

    def _get_data_path(self, dataset, test):
        return "unused"

    async def _configure_graph(self, dataset, graph, params):
        return graph()


class EvaluationUtils:
    async def evaluate_graph_test(self, optimizer, directory, is_test=True):
        return "tested in full"


class Optimizer:
    """A round is played by a function from a problem's number to a reply. Each call costs a cent."""

    def __init__(self, root: Path):
        self.root_path, self.dataset, self.round, self.validation_rounds = str(root), "Sums", 1, 1
        self.execute_llm_config = SimpleNamespace(model="gpt-4o-mini")
        self.evaluation_utils = EvaluationUtils()
        self.graph_utils = self.data_utils = self
        self.players, self.calls = {}, []
        self.folder = root / "workflows"

    def play(self, player, prompt="SOLVE"):
        """Write the next round and have it evaluated, in a new event loop as AFlow does."""
        self.players[number := len(self.players) + 1] = player
        (folder := self.folder / f"round_{number}").mkdir(parents=True)
        (folder / "graph.py").write_text(SOURCE.format(name=prompt))
        (folder / "prompt.py").write_text(f"SOLVE = 'Solve it, take {number}.'")
        self.round = max(1, number - 1)
        data = self.load_results(self.folder)
        return asyncio.run(
            self.evaluation_utils.evaluate_graph(self, str(folder), 1, data, initial=number == 1)
        )

    def load_graph(self, number, path):
        def construct():
            if self.players[number] is None:
                raise TypeError("the constructor is wrong")
            loop, cents = asyncio.get_running_loop(), itertools.count(1)

            async def call(problem):
                assert asyncio.get_running_loop() is loop
                self.calls.append((number, problem))
                return self.players[number](problem), next(cents) / 100

            return call

        return construct

    def get_results_file_path(self, folder):
        return Path(folder, "results.json")

    def load_results(self, folder):
        path = self.get_results_file_path(folder)
        return json.loads(path.read_text()) if path.exists() else []

    def create_result_data(self, round, score, avg_cost, total_cost):
        return {"round": round, "score": score, "avg_cost": avg_cost, "total_cost": total_cost, "time": "now"}

    def save_results(self, path, data):
        path.write_text(json.dumps(data))
