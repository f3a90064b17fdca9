"""Run AFlow on GSM8K with racing in place of its full evaluations.

Start it from the root of an AFlow checkout that has its datasets, in AFlow's environment.
"""

import argparse
import os
import sys

from flowodds import Scorer
from flowodds_search.integrations.aflow import RacingEvaluation

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--base-url", required=True, help="an OpenAI-compatible endpoint")
parser.add_argument("--llm", required=True)
parser.add_argument("--rounds", type=int, default=20)
arguments = parser.parse_args()

sys.path.insert(0, os.getcwd())
from scripts.optimizer import Optimizer  # noqa: E402

llm = {
    "model": arguments.llm,
    "base_url": arguments.base_url,
    "key": os.environ.get("OPENAI_API_KEY", "none"),
}
optimizer = Optimizer(
    dataset="GSM8K",
    question_type="math",
    opt_llm_config=llm,
    exec_llm_config=llm,
    operators=["Custom", "ScEnsemble"],
    sample=4,
    optimized_path="workspace",
    max_rounds=arguments.rounds,
)
optimizer.evaluation_utils = evaluation = RacingEvaluation(optimizer, scorer=Scorer.load())
optimizer.optimize("Graph")
print(f"Round {evaluation.finish()} is the best, after {evaluation.result().spent} evaluations")
