"""Small workflows in both dialects."""

from textwrap import dedent, indent

from flowodds import Workflow

AFLOW_HEAD = """\
import asyncio
import runs.template.operator as operator
import runs.round_3.prompt as prompt_custom
from scripts.async_llm import create_llm_instance

class Workflow:
    def __init__(self, name, llm_config, dataset):
        self.llm = create_llm_instance(llm_config)
        self.custom = operator.Custom(self.llm)
        self.vote = operator.ScEnsemble(self.llm)
        self.programmer = operator.Programmer(self.llm)

    async def __call__(self, problem):
"""
AFLOW_BODY_LINE = AFLOW_HEAD.count("\n") + 1


def adas(body):
    """`solver` is ready on line 2, so the body starts on line 3."""
    head = "def forward(self, taskInfo):\n    solver = LLMAgentBase(['thinking', 'answer'], 'Solver')\n"
    return Workflow.from_code(head + indent(dedent(body).strip("\n"), "    "))


def aflow(body, prompts='SOLVE = "Work it out."'):
    return Workflow.from_code(AFLOW_HEAD + indent(dedent(body).strip("\n"), " " * 8), prompts)
