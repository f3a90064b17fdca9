"""Source of an unknown kind is refused, and never called broken."""

import json

import pytest
from click.testing import CliRunner

from flowodds import Scorer, Workflow, check
from flowodds.checks import UnreadableError
from flowodds.cli.check import check as check_command
from tracing.sources import adas

CLIENT = "def node(state):\n    return client.chat.completions.create(model='m', messages=state)\n"


@pytest.mark.parametrize(
    ("source", "advice"),
    [
        ("from crewai import Agent\nAgent(role='Tutor')", "integrations.crewai.to_workflow"),
        ("import agents\ntutor = agents.Agent(name='Tutor')", "integrations.openai_agents.to_workflow"),
        (f"from langgraph.graph import StateGraph\n{CLIENT}", "integrations.langgraph.to_workflow"),
        (
            "from langchain_openai import ChatOpenAI\ndef solve(llm, q):\n    return llm.invoke(q)",
            "LangChain",
        ),
        ("from mine import ask\ndef forward(self, question):\n    return ask(question)", "nodes"),
        ("class Workflow:\n    def __call__(self, problem):\n        return post(problem)", "nodes"),
        ("import requests\ndef solve(a, b):\n    requests.post(a, json=b)", "nodes"),
        ("import twilio\ndef tell(client, text):\n    client.messages.create(body=text)", "nodes"),
        ("import OpenAI from 'openai';\nconst client = new OpenAI();", "not plain Python"),
        ("tutor:\n  role: Tutor\n  goal: Get sums right", "not plain Python"),
        (f"!pip install openai\n{CLIENT}", "not plain Python"),
    ],
)
def test_other_kinds_get_one_warning_that_says_what_to_do(source, advice):
    [finding] = check(Workflow.from_code(source))
    assert (finding.severity, finding.code) == ("warning", "unreadable")
    assert advice in finding.message


@pytest.mark.parametrize("source", [CLIENT + "  ]", "agent = LLMAgentBase(['answer'], 'Solver')"])
def test_what_is_certain_to_fail_stays_an_error(source):
    assert [finding.severity for finding in check(Workflow.from_code(source))] == ["error"]


def test_the_scorer_names_what_it_cannot_read():
    crew = Workflow.from_code("import crewai", id="crew")
    with pytest.raises(UnreadableError, match=r"'crew'.*CrewAI") as caught:
        Scorer.load().rank([adas("return solver([taskInfo], 'Solve.')[1]"), crew], ["What is 3 times 6?"])
    assert list(caught.value.reasons) == [1]


def test_check_goes_on_and_exits_with_1(tmp_path):
    (tmp_path / "graph.py").write_text("import langgraph")
    (tmp_path / "plain.py").write_text(CLIENT.replace("state", "question"))
    result = CliRunner().invoke(check_command, [str(tmp_path), "--format", "jsonl"])
    codes = [[f["code"] for f in json.loads(line)["findings"]] for line in result.stdout.splitlines()]
    assert (result.exit_code, codes) == (1, [["unreadable"], []])
