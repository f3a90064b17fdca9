"""Writes the lm-evaluation-harness files of the folder above, with a scripted model. See README.md there."""

import datasets
from lm_eval import simple_evaluate
from lm_eval.api.model import LM
from lm_eval.loggers import EvaluationTracker
from lm_eval.tasks import TaskManager


class Scripted(LM):
    def generate_until(self, requests):
        return ["It is 4" for _ in requests]

    def loglikelihood(self, requests):
        return [(-len(request.args[1]), False) for request in requests]

    def loglikelihood_rolling(self, requests):
        raise NotImplementedError


def task(name, rows, **config):
    data = {"test": datasets.Dataset.from_list(rows)}
    return {"task": name, "custom_dataset": lambda **_: data, "test_split": "test", **config}


last_number = [{"function": "regex", "regex_pattern": r"(\d+)"}, {"function": "take_first"}]
sums = task(
    "sums",
    [{"question": f"What is {n} plus {n}?", "answer": str(2 * n)} for n in (2, 3)],
    description="Add the numbers.\n",
    doc_to_text="Q: {{question}}\nA:",
    doc_to_target="answer",
    output_type="generate_until",
    metric_list=[{"metric": "exact_match"}],
    filter_list=[{"name": "number", "filter": last_number}, {"name": "whole", "filter": last_number[1:]}],
)
options = task(
    "options",
    [{"goal": "Which is smallest?", "endings": ["three", "one"], "gold": 1}],
    doc_to_text="goal",
    doc_to_choice="endings",
    doc_to_target="gold",
    output_type="multiple_choice",
    metric_list=[{"metric": "acc"}],
)
tracker = EvaluationTracker(output_path="out")
tracker.general_config_tracker.log_experiment_args("scripted", "model=tiny-1b", None, None, False)
manager = TaskManager(include_defaults=False)
results = simple_evaluate(Scripted(), tasks=[sums, options], task_manager=manager, bootstrap_iters=0)
samples = results.pop("samples")
tracker.save_results_aggregated(results, samples)
for name in samples:
    tracker.save_results_samples(name, samples[name])
