"""CrewAI pins other versions of openai and pydantic, so these tests need an environment of their own."""

import pytest
from pydantic import Field, create_model

from flowodds.errors import InputError
from flowodds_search.integrations.conversion import UnreadWarning
from flowodds_search.integrations.crewai import to_workflow
from integrations.converting import KEY, URL, assert_scores_follow_prompt_and_model, assert_told_apart

crewai = pytest.importorskip("crewai")
pytestmark = pytest.mark.filterwarnings("ignore::flowodds_search.integrations.conversion.UnreadWarning")


@pytest.fixture(autouse=True)
def own_storage(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    monkeypatch.setenv("CREWAI_STORAGE_DIR", str(tmp_path))


def llm(name="gpt-4o", url=URL, key=KEY, **settings):
    return crewai.LLM(model=f"openai/{name}", base_url=url, api_key=key, **settings)


def agent(role="Solver", **options):
    return crewai.Agent(role=role, goal="Be right.", backstory="You are exact.", **{"llm": llm(), **options})


def task(name, by, **options):
    options = {"description": f"Do step {name} for {{question}}", "expected_output": "a number", **options}
    return crewai.Task(name=name, agent=by, **options)


def crew(*tasks, **options):
    return crewai.Crew(tasks=list(tasks), **{"agents": list({t.agent for t in tasks}), **options})


def test_one_task_is_read_whole():
    output = create_model("Result", value=(int, Field(description="the final number")))
    workflow = to_workflow(crew(task("a", agent(llm=llm(temperature=0.2)), output_pydantic=output)))
    prompt = "Do step a for {question}\nExpected output: a number"
    assert workflow.to_dict()["nodes"] == [
        {
            "id": "a",
            "prompt": f"{prompt}\nvalue: the final number",
            "role": "Solver\nYou are exact.\nBe right.",
            "model": "gpt-4o",
            "outputs": ["value"],
            "settings": {"temperature": 0.2},
        }
    ]
    assert workflow.extra["unread"] == []


def test_the_edges_are_the_context_that_a_real_run_passes(scripted_endpoint):
    def step_of(request):
        return str(request["messages"]).partition("Do step ")[2][0]

    url, requests = scripted_endpoint(lambda request: {"content": f"Final Answer: <{step_of(request)}>"})

    def step(name, **options):
        return task(name, agent(f"Solver {name}", llm=llm(url=url)), **options)

    first, second = step("a"), step("b", context=None)
    team = crew(
        first,
        second,
        step("c", async_execution=True),
        step("d", async_execution=True, context=[second]),
        step("e", context=[first]),
        step("f", context=[]),
        step("g"),
    )
    before = to_workflow(team)
    team.kickoff({"question": "1 + 1?"})
    passed = {(name, step_of(r)) for r in requests for name in "abcdefg" if f"<{name}>" in str(r["messages"])}
    assert set(before.edges) == passed == {("b", "d"), ("a", "e"), *((n, "g") for n in "abcdef")}
    assert to_workflow(team).id == before.id


@pytest.mark.parametrize("own_manager", [False, True])
def test_a_manager_delegates_and_answers(own_manager):
    solver, critic, boss = agent(), agent("Critic"), llm("gpt-5")
    manager = {"manager_agent": agent("Boss", llm=boss)} if own_manager else {"manager_llm": boss}
    team = crew(
        task("a", None), task("b", critic), agents=[solver, critic], process="hierarchical", **manager
    )
    with pytest.warns(UnreadWarning, match="to whom the manager delegates a"):
        workflow = to_workflow(team)
    assert set(workflow.edges) == {
        *(("a: manager", "a: Solver"), ("a: manager", "a: Critic"), ("a: Solver", "a"), ("a: Critic", "a")),
        *(("a", "b: manager"), ("b: manager", "b: Critic"), ("b: Critic", "b")),
    }
    last = workflow.nodes[-1]
    assert (last.role.splitlines()[0], last.model) == ("Boss" if own_manager else "Crew Manager", "gpt-5")
    assert workflow.extra["fingerprint"] is not None


def test_tools_are_named_and_the_rest_is_reported():
    @crewai.tools.tool("add")
    def add(first: int, second: int) -> int:
        """Add two numbers."""
        raise AssertionError("a tool was run")

    first = task("a", agent(tools=[add], allow_delegation=True), guardrail=lambda output: 1 / 0)
    with pytest.warns(UnreadWarning, match="guardrail of a.*delegates.*its tools.*no task reads a"):
        workflow = to_workflow(crew(first, task("b", agent("Critic"), context=[])))
    assert [node.tools for node in workflow.nodes] == [("add",), ()]


def test_other_things_are_refused():
    with pytest.raises(InputError, match=r"expected a crewai\.Crew, not Agent"):
        to_workflow(agent())


def test_the_score_follows_prompt_and_model():
    def convert(prompt, model):
        wanted = "a random word" if "random" in prompt else "a number"
        return to_workflow(crew(task("a", agent(llm=llm(model)), description=prompt, expected_output=wanted)))

    assert_scores_follow_prompt_and_model(convert)


def test_variants_are_told_apart():
    def variant(key, url=URL, effort="low", factor=2, turns=5, kind=int, markdown=False):
        class Scale(crewai.tools.BaseTool):
            def _run(self, number: int) -> int:
                return number * factor

        tools = [Scale(name="scale", description="Scales.")]
        solver = agent(llm=llm(url=url, key=key, reasoning_effort=effort), tools=tools, max_iter=turns)
        output = create_model("Result", value=(kind, ...))
        return to_workflow(crew(task("a", solver, output_pydantic=output, markdown=markdown)))

    assert_told_apart(
        variant,
        *({"url": f"{URL}/other"}, {"effort": "high"}, {"factor": 3}),
        *({"turns": 1}, {"kind": str}, {"markdown": True}),
    )
