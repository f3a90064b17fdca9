import asyncio
import json

import pytest
from agents import (
    Agent,
    ModelSettings,
    OpenAIChatCompletionsModel,
    Runner,
    WebSearchTool,
    function_tool,
    handoff,
    input_guardrail,
)
from openai import AsyncOpenAI
from pydantic import Field, create_model

from flowodds.errors import InputError
from flowodds_search.integrations.conversion import UnreadWarning
from flowodds_search.integrations.openai_agents import to_workflow
from integrations.converting import KEY, URL, assert_scores_follow_prompt_and_model, assert_told_apart

pytestmark = pytest.mark.filterwarnings("ignore::flowodds_search.integrations.conversion.UnreadWarning")


@function_tool
def add(first: int, second: int) -> int:
    """Add two numbers."""
    raise AssertionError("a tool was run")


def test_one_agent_is_read_whole():
    output = create_model("Result", value=(int, Field(description="the final number")))
    settings = ModelSettings(temperature=0.2, extra_headers={"Authorization": KEY})
    agent = Agent(
        "solver", instructions="Solve it.", model="gpt-4o", model_settings=settings, output_type=output
    )
    workflow = to_workflow(agent, id="one")
    assert workflow.to_dict()["nodes"] == [
        {
            "id": "solver",
            "prompt": "Solve it.\nvalue: the final number",
            "role": "solver",
            "model": "gpt-4o",
            "outputs": ["value"],
            "settings": {"temperature": 0.2},
        }
    ]
    assert (workflow.id, workflow.extra["unread"]) == ("one", [])


def test_an_agent_without_a_model_has_the_argument_or_the_default(monkeypatch):
    monkeypatch.setenv("OPENAI_DEFAULT_MODEL", "gpt-4.1")
    assert to_workflow(Agent("a")).model == "gpt-4.1"
    assert to_workflow(Agent("a"), model="llama").model == "llama"


def test_handoffs_are_edges_and_a_way_back_is_reported():
    maths, history, closed = (Agent(name) for name in ("maths", "history", "closed"))
    triage = Agent("triage", handoffs=[maths, handoff(history), handoff(closed, is_enabled=False)])
    maths.handoffs.append(triage)
    with pytest.warns(UnreadWarning, match="which handoff triage takes.*the way back from maths to triage"):
        workflow = to_workflow(triage)
    assert workflow.edges == (("triage", "maths"), ("triage", "history"))
    assert workflow.extra["fingerprint"] is not None


def test_agents_as_tools_report_back():
    checker, writer = Agent("checker", tools=[add, WebSearchTool()]), Agent("writer")

    @function_tool
    async def write(topic: str) -> str:
        return (await Runner.run(writer, topic)).final_output

    workflow = to_workflow(Agent("lead", tools=[checker.as_tool("check", "Checks."), write]))
    assert set(workflow.edges) == {
        *(("lead", "checker"), ("checker", "lead#2")),
        *(("lead", "writer"), ("writer", "lead#2")),
    }
    assert [node.tools for node in workflow.nodes] == [(), ("add", "web_search"), (), ()]


def test_the_nodes_are_the_calls_that_a_real_run_makes(scripted_endpoint):
    def reply(request):
        if request["messages"][0]["content"] != "Lead.":
            return {"content": "Done."}
        name = "transfer_to_closer" if request["messages"][-1]["role"] == "tool" else "check"
        function = {"name": name, "arguments": json.dumps({"input": "2"} if name == "check" else {})}
        return {"tool_calls": [{"id": name, "type": "function", "function": function}]}

    url, requests = scripted_endpoint(reply)
    model = OpenAIChatCompletionsModel("small", AsyncOpenAI(base_url=url, api_key=KEY))
    checker, closer = (
        Agent(name, instructions=f"Be the {name}.", model=model) for name in ("checker", "closer")
    )
    lead = Agent(
        "lead", instructions="Lead.", model=model, tools=[checker.as_tool("check", "")], handoffs=[closer]
    )
    before = to_workflow(lead)
    asyncio.run(Runner.run(lead, "1 + 1?"))
    assert [node.prompt for node in before.nodes] == [r["messages"][0]["content"] for r in requests]
    assert before.edges == (("lead", "checker"), ("checker", "lead#2"), ("lead#2", "closer"))
    assert to_workflow(lead).id == before.id


def test_dynamic_parts_are_not_called():
    style = "Keep the answer short."

    def instructions(context, agent):
        return f"Help the user called {1 / 0}. {style}"

    guard = input_guardrail(lambda *arguments: 1 / 0)
    agent = Agent("helper", instructions=instructions, input_guardrails=[guard], prompt={"id": "stored"})
    with pytest.warns(UnreadWarning, match="stored with OpenAI.*guardrails.*exact instructions of helper"):
        assert to_workflow(agent).nodes[0].prompt == "Help the user called\nKeep the answer short."


def test_other_things_are_refused():
    with pytest.raises(InputError, match=r"expected an agents\.Agent, not str"):
        to_workflow("agent")


def test_the_score_follows_prompt_and_model():
    assert_scores_follow_prompt_and_model(
        lambda prompt, model: to_workflow(Agent("solver", instructions=prompt, model=model))
    )


def test_variants_are_told_apart():
    def variant(key, url=URL, effort="low", factor=2, turns=3, hint="Hints.", kind=int, forget=None):
        @function_tool
        def scale(number: int) -> int:
            return number * factor

        model = OpenAIChatCompletionsModel("small", AsyncOpenAI(base_url=url, api_key=key))
        settings = ModelSettings(reasoning={"effort": effort}, extra_headers={"x-api-key": key})
        helper = Agent("helper", model=model, model_settings=settings, tools=[scale])
        closer = Agent("closer", model=model, output_type=create_model("Result", value=(kind, ...)))
        tools = [helper.as_tool("help", hint, max_turns=turns)]
        return to_workflow(Agent("lead", tools=tools, handoffs=[handoff(closer, input_filter=forget)]))

    assert_told_apart(
        variant,
        *({"url": f"{URL}/other"}, {"effort": "high"}, {"factor": 3}, {"turns": 1}),
        *({"hint": "Tips."}, {"kind": str}, {"forget": lambda history: history}),
    )
