import pytest
from pydantic import Field, create_model
from pydantic_ai import Agent, FunctionToolset, RunContext
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from flowodds.errors import InputError
from flowodds_search.integrations.conversion import UnreadWarning
from flowodds_search.integrations.pydantic_ai import to_workflow
from integrations.converting import KEY, URL, assert_scores_follow_prompt_and_model, assert_told_apart

pytestmark = pytest.mark.filterwarnings("ignore::flowodds_search.integrations.conversion.UnreadWarning")


def llm(name="small", url=URL, key=KEY):
    return OpenAIChatModel(name, provider=OpenAIProvider(base_url=url, api_key=key))


def add(first: int, second: int) -> int:
    raise AssertionError("a tool was run")


def test_one_agent_is_read_whole():
    agent = Agent(
        llm("gpt-4o"),
        name="solver",
        system_prompt="You are exact.",
        instructions=["Solve it.", "Be brief."],
        model_settings={"temperature": 0.2, "extra_headers": {"Authorization": KEY}},
        output_type=create_model("Result", value=(int, Field(description="the final number"))),
    )
    workflow = to_workflow(agent)
    assert workflow.to_dict()["nodes"] == [
        {
            "id": "solver",
            "prompt": "You are exact.\nSolve it.\nBe brief.\nvalue: the final number",
            "role": "solver",
            "model": "gpt-4o",
            "outputs": ["value"],
            "settings": {"temperature": 0.2},
        }
    ]
    assert workflow.extra["unread"] == []


def test_models_that_are_named_missing_or_fall_back():
    assert to_workflow(Agent("openai:gpt-4o", defer_model_check=True)).nodes[0].model == "openai:gpt-4o"
    with pytest.warns(UnreadWarning, match="the LLM of agent"):
        to_workflow(Agent())
    given = to_workflow(Agent(), model="llama")
    assert (given.model, given.extra["unread"]) == ("llama", [])
    with pytest.warns(UnreadWarning, match="fallback models"):
        assert to_workflow(Agent(FallbackModel(llm("first"), llm("second")))).nodes[0].model == "first"


def test_dynamic_parts_are_not_called():
    toolset = FunctionToolset([add], instructions="Add with the tool.")
    agent = Agent(llm(), toolsets=[toolset, lambda context: 1 / 0])

    @agent.instructions
    def greet(context: RunContext) -> str:
        return f"Help the user called {1 / 0}"

    @agent.system_prompt
    def date() -> str:
        return f"The date today is {1 / 0}"

    with pytest.warns(UnreadWarning, match="DynamicToolset.*exact instructions of agent"):
        (node,) = to_workflow(agent).nodes
    assert node.prompt == "The date today is\nHelp the user called\nAdd with the tool."
    assert node.tools == ("add",)


def test_an_output_function_hands_over():
    closer = Agent(llm(), name="closer")

    async def close(text: str) -> str:
        return (await closer.run(text)).output

    assert to_workflow(Agent(llm(), name="lead", output_type=[int, close])).edges == (("lead", "closer"),)


def test_the_nodes_are_the_calls_that_a_real_run_makes(scripted_endpoint):
    def reply(request):
        if request.get("tools") and request["messages"][-1]["role"] != "tool":
            function = {"name": "check", "arguments": '{"text": "2"}'}
            return {"tool_calls": [{"id": "1", "type": "function", "function": function}]}
        return {"content": "Done."}

    url, requests = scripted_endpoint(reply)
    lead, checker = (Agent(llm(url=url), name=n, instructions=f"Be the {n}.") for n in ("lead", "checker"))

    @lead.tool
    async def check(context: RunContext, text: str) -> str:
        return (await checker.run(text, usage=context.usage)).output

    before = to_workflow(lead)
    lead.run_sync("1 + 1?")
    assert [node.prompt for node in before.nodes] == [r["messages"][0]["content"] for r in requests]
    assert before.edges == (("lead", "checker"), ("checker", "lead#2"))
    assert to_workflow(lead).id == before.id


def test_other_things_are_refused():
    with pytest.raises(InputError, match=r"expected a pydantic_ai\.Agent, not dict"):
        to_workflow({})


def test_the_score_follows_prompt_and_model():
    assert_scores_follow_prompt_and_model(
        lambda prompt, model: to_workflow(
            Agent(f"openai:{model}", instructions=prompt, defer_model_check=True)
        )
    )


def test_variants_are_told_apart():
    def variant(key, url=URL, effort="low", factor=2, retries=1, kind=int, least=0):
        def scale(number: int) -> int:
            return number * factor

        agent = Agent(
            llm(url=url, key=key),
            model_settings={"openai_reasoning_effort": effort, "extra_headers": {"x-api-key": key}},
            tools=[scale],
            retries=retries,
            output_type=create_model("Result", value=(kind, ...)),
        )
        agent.output_validator(lambda result: max(result, least))
        return to_workflow(agent)

    assert_told_apart(
        variant,
        *({"url": f"{URL}/other"}, {"effort": "high"}, {"factor": 3}),
        *({"retries": 2}, {"kind": str}, {"least": 1}),
    )
