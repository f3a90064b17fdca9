from math import log1p

import pytest

from flowodds import Workflow
from flowodds.features.design import Design
from flowodds.features.facts import gather_facts

DRAFTS = 'drafts = [(await ask(input=problem, instruction=INSTRUCTION))["response"] for _ in range(3)]'
VOTE = 'best = (await operator.ScEnsemble(None)(solutions=drafts))["response"]'


def design(*statements, instruction="Work through the problem one step at a time."):
    body = "\n        ".join(["ask = operator.Custom(None)", *statements, "return best, 0"])
    header = f"INSTRUCTION = {instruction!r}\nclass Workflow:\n    async def __call__(self, problem):"
    source = f"{header}\n        {body}"
    return gather_facts(Workflow.from_code(source).trace).design


def test_a_vote_counts_its_drafts_and_need_not_see_the_task():
    assert design(DRAFTS, VOTE) == Design(votes=log1p(3), operators=log1p(2), routes=log1p(1))


def test_a_vote_that_is_thrown_away_does_not_count():
    assert design(DRAFTS, VOTE, "best = drafts[0]").votes == 0


def test_a_step_without_an_instruction_is_noticed():
    assert design(DRAFTS, VOTE, instruction="").uninstructed == 1


@pytest.mark.parametrize(
    ("instruction", "second_guessed"),
    [("Verify this answer and fix any mistake.", 1), ("Write this answer again in capital letters.", 0)],
)
def test_a_last_step_that_reads_only_the_answer(instruction, second_guessed):
    found = design(DRAFTS, VOTE, f'best = (await ask(input=best, instruction={instruction!r}))["response"]')
    assert (found.second_guessed, found.blind) == (second_guessed, 1 / 5)
