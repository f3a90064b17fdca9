import gc

import pytest

from flowodds import Scorer, Workflow
from tracing.sources import adas, aflow

HELPERS = """
def ask(wording):
    return solver([taskInfo], wording)[1]
best = lambda answers: max(answers, key=lambda answer: len(answer.content))
first = ask('Solve.')
return best([first, ask('Again.')]) if first.content else first
"""


@pytest.mark.parametrize(
    "workflow",
    [
        adas(HELPERS),
        adas("return solver([taskInfo], 'Solve.')[2]"),
        aflow("return (await self.custom(problem, prompt_custom.SOLVE))['response'], 0"),
    ],
)
def test_tracing_leaves_nothing_for_the_collector(workflow):
    workflow.trace_once()  # fills the caches
    gc.collect()
    gc.disable()
    try:
        assert workflow.trace_once().calls
        assert gc.collect() == 0
    finally:
        gc.enable()


@pytest.mark.parametrize("threshold", [0, 500, 10**6])
def test_scoring_leaves_the_collector_as_it_was(threshold, monkeypatch):
    def interrupt(workflow):
        raise KeyboardInterrupt

    scorer, usual = Scorer.load(), gc.get_threshold()
    gc.set_threshold(threshold)
    try:
        scorer.score([adas(HELPERS)], ["What is 2 + 2?"])
        monkeypatch.setattr(Workflow, "trace_once", interrupt)
        with pytest.raises(KeyboardInterrupt):
            scorer.score([adas("return 1")], ["What is 2 + 2?"])
        assert gc.get_threshold() == (threshold, *usual[1:])
    finally:
        gc.set_threshold(*usual)
