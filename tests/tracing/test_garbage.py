import gc

import pytest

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
