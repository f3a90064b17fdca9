from typing import Literal, TypedDict

import pytest
from langchain_core.language_models import FakeListChatModel
from langchain_core.messages import SystemMessage
from langchain_core.prompts import ChatPromptTemplate
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition

from flowodds import Scorer, Workflow
from flowodds.errors import InputError
from flowodds.storage.identity import identify
from flowodds_search.integrations.conversion import UnreadWarning
from flowodds_search.integrations.langgraph import to_workflow

pytestmark = pytest.mark.filterwarnings("error::flowodds_search.integrations.conversion.UnreadWarning")


class State(TypedDict):
    text: str


class Model(FakeListChatModel):
    model_name: str = "gpt-4o-mini"


LLM = Model(responses=["never asked for"])
CHAIN = ChatPromptTemplate([("system", "Plan the work."), ("human", "{text}")]) | LLM


def plan(state):
    return {"text": CHAIN.invoke(state).content}


def opaque(state):
    raise AssertionError


def chain(**nodes):
    graph = StateGraph(State)
    graph.add_sequence(list(nodes.items()))
    return graph.add_edge(START, next(iter(nodes)))


def test_prompts_and_models_are_found_in_chains_metadata_and_the_argument():
    graph = chain(plan=plan, direct=CHAIN, given=opaque)
    graph.add_node("tagged", opaque, metadata={"prompt": "Check it.", "role": "critic", "model": "llama"})
    workflow = to_workflow(
        graph.add_edge("given", "tagged").compile(), prompts={"given": "Solve it."}, id="g"
    )
    assert [(node.id, node.prompt, node.role, node.model) for node in workflow.nodes] == [
        ("plan", "Plan the work.\n{text}", "plan", "gpt-4o-mini"),
        ("direct", "Plan the work.\n{text}", "direct", "gpt-4o-mini"),
        ("given", "Solve it.", "given", None),
        ("tagged", "Check it.", "critic", "llama"),
    ]
    assert set(workflow.edges) == {("plan", "direct"), ("direct", "given"), ("given", "tagged")}
    assert Workflow.from_dict(workflow.to_dict()) == workflow


def test_strings_in_a_function_stand_in_for_its_prompt():
    def make_node(style):
        async def node(state):
            """This docstring is no prompt."""
            return {"text": await LLM.ainvoke(f"Answer the question below. {style} {state['text']}")}

        return node

    with pytest.warns(UnreadWarning, match="the exact prompt of solve.*prompt of last, or whether it calls"):
        workflow = to_workflow(chain(solve=make_node("Keep it very short."), last=opaque))
    assert workflow.nodes[0].prompt == "Answer the question below.\nKeep it very short."


def test_nodes_without_an_llm_are_bridged():
    workflow = to_workflow(chain(a=plan, tidy=opaque, b=plan), prompts={"tidy": None})
    assert workflow.edges == (("a", "b"),)
    assert workflow.llm_calls == (2, 2)


def test_subgraphs_are_opened():
    workflow = to_workflow(chain(first=plan, team=chain(a=plan, b=plan).compile()))
    assert set(workflow.edges) == {("first", "team:a"), ("team:a", "team:b")}


def test_a_tool_loop_is_one_node_with_tools():
    def search(query: str) -> str:
        """Look something up."""
        return query

    graph = StateGraph(MessagesState).add_node("agent", plan).add_node("tools", ToolNode([search]))
    graph.add_edge(START, "agent").add_edge("tools", "agent").add_conditional_edges("agent", tools_condition)
    with pytest.warns(UnreadWarning, match="how often the loops repeat"):
        workflow = to_workflow(graph)
    assert [(node.id, node.tools) for node in workflow.nodes] == [("agent", ("search",))]


def test_the_node_that_ends_a_cycle_gives_the_answer():
    def route(state) -> Literal["critic", "__end__"]:
        return END

    graph = chain(writer=plan).add_node("critic", plan).add_edge("critic", "writer")
    with pytest.warns(UnreadWarning, match="which branch follows writer"):
        workflow = to_workflow(graph.add_conditional_edges("writer", route))
    assert set(workflow.edges) == {("writer", "critic"), ("critic", "writer")}
    assert [workflow.nodes[index].id for index in workflow.trace.returned] == ["writer"]


def test_a_router_that_hides_its_targets_is_reported():
    inner = chain(a=plan, b=plan).add_node("c", plan).add_conditional_edges("b", lambda state: "c")
    with pytest.warns(UnreadWarning, match="the router after b leads.*what leads to c"):
        to_workflow(inner)
    with pytest.warns(UnreadWarning, match="the router after team:b"):
        to_workflow(chain(team=inner.compile()))


def test_bad_arguments_are_named():
    with pytest.raises(InputError, match="expected a LangGraph graph, not dict"):
        to_workflow({})
    with pytest.raises(InputError, match="'typo', but the graph's nodes are: a"):
        to_workflow(chain(a=plan), prompts={"typo": "x"})


def test_a_graph_that_was_not_fully_read_is_unfamiliar():
    graph = chain(a=plan, b=plan).add_conditional_edges("b", lambda state: END)
    with pytest.warns(UnreadWarning):
        workflow = to_workflow(graph)
    assert Scorer.load().predict([workflow], ["What is 2 + 2?"]).unfamiliar_workflows[0]


def test_variants_that_differ_only_in_model_or_settings_are_told_apart():
    def variant(name="small", temperature=0):
        models = {"writer": Model(responses=["-"], model_name=name).bind(temperature=temperature)}
        system = SystemMessage("Be brief.")
        graph = chain(write=lambda state: models["writer"].invoke([system, state["text"]])).compile()
        workflow = to_workflow(graph, prompts={"write": "Write it."})
        return identify(graph), identify(workflow), workflow.id

    assert variant() == variant()
    for names in zip(variant(), variant(name="large"), variant(temperature=1), strict=True):
        assert len(set(names)) == 3
