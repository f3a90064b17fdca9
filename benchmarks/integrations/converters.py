"""What the converters read of common shapes, and whether the shipped model knows them."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from typing import Any

import agents
import dspy
import pydantic_ai
from langchain_core.language_models import FakeListChatModel
from langchain_core.prompts import ChatPromptTemplate
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.prebuilt import create_react_agent

from flowodds import Scorer
from flowodds_search.integrations.dspy import to_workflow as from_dspy
from flowodds_search.integrations.langgraph import to_workflow as from_langgraph
from flowodds_search.integrations.openai_agents import to_workflow as from_agents
from flowodds_search.integrations.pydantic_ai import to_workflow as from_pydantic_ai

QA = "question -> answer"


class Model(FakeListChatModel):
    def bind_tools(self, tools: Any, **options: Any) -> Any:
        return self


LLM = Model(responses=[""])
SOLVE = ChatPromptTemplate([("system", "Solve the problem step by step."), ("human", "{messages}")]) | LLM


def search(query: str) -> str:
    """Look something up."""
    return query


def templated(state: Any) -> Any:
    return {"messages": SOLVE.invoke(state)}


def inline(state: Any) -> Any:
    return {"messages": LLM.invoke(f"Find the mistakes in this solution: {state['messages']}")}


def pair(second: Any) -> Any:
    graph = StateGraph(MessagesState).add_sequence([("solve", templated), ("review", second)])
    return graph.add_edge(START, "solve")


class Vote(dspy.Module):
    def __init__(self) -> None:
        self.solve, self.choose = dspy.ChainOfThought(QA), dspy.Predict("answers -> answer")

    def forward(self, question: str) -> Any:
        return self.choose(answers=[self.solve(question=question).answer for _ in range(3)])


def shapes() -> Iterator[tuple[str, Any]]:
    def again(state: Any) -> str:
        return END

    agent = create_react_agent(LLM, [search], prompt="Answer with the help of the search tool.")
    yield "LangGraph: chain of templates", from_langgraph(pair(templated))
    yield "LangGraph: prompt in an f-string", from_langgraph(pair(inline))
    loop = pair(templated).add_conditional_edges("review", again, ["solve", END])
    yield "LangGraph: review loop", from_langgraph(loop)
    yield (
        "LangGraph: router without a map",
        from_langgraph(pair(templated).add_conditional_edges("review", again)),
    )
    yield "LangGraph: prebuilt ReAct agent", from_langgraph(agent)
    yield "DSPy: ChainOfThought", from_dspy(dspy.ChainOfThought(QA))
    yield "DSPy: three samples and a vote", from_dspy(Vote())
    yield "DSPy: ReAct", from_dspy(dspy.ReAct(QA, tools=[search]))
    yield "DSPy: BestOfN", from_dspy(dspy.BestOfN(dspy.Predict(QA), 3, lambda *arguments: 1.0, 1.0))
    solver = agents.Agent("solver", instructions="Solve the problem step by step.", model="gpt-4o-mini")
    lead = solver.clone(name="lead", instructions="Pass the problem to whoever suits it.")
    yield "OpenAI Agents: one agent", from_agents(solver)
    yield "OpenAI Agents: handoff", from_agents(lead.clone(handoffs=[solver]))
    yield (
        "OpenAI Agents: agent as a tool",
        from_agents(lead.clone(tools=[solver.as_tool("solve", "Solves.")])),
    )
    for name, tools in (("one agent", []), ("agent with a tool", [search])):
        agent = pydantic_ai.Agent(instructions="Solve the problem step by step.", tools=tools)
        yield f"Pydantic AI: {name}", from_pydantic_ai(agent, model="gpt-4o-mini")


def main() -> None:
    warnings.simplefilter("ignore")
    names, workflows = zip(*shapes(), strict=True)
    unfamiliar = Scorer.load().predict(workflows, []).unfamiliar_workflows
    print("| Shape | Nodes | With a prompt | Edges | Unfamiliar | Not read |\n|---|---|---|---|---|---|")
    for name, workflow, strange in zip(names, workflows, unfamiliar, strict=True):
        counts = len(workflow.nodes), sum(bool(node.prompt) for node in workflow.nodes), len(workflow.edges)
        cells = name, *counts, "yes" if strange else "no", "; ".join(workflow.extra["unread"])
        print(f"| {' | '.join(map(str, cells))} |")


if __name__ == "__main__":
    main()
