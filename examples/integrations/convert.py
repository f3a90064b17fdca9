"""Read the objects of four agent frameworks as workflows, and score them. No LLM is called."""

from typing import TypedDict

import agents
import dspy
import pydantic_ai
from langgraph.graph import START, StateGraph

from flowodds import Scorer, load_tasks
from flowodds_search.integrations.dspy import to_workflow as from_dspy
from flowodds_search.integrations.langgraph import to_workflow as from_langgraph
from flowodds_search.integrations.openai_agents import to_workflow as from_agents
from flowodds_search.integrations.pydantic_ai import to_workflow as from_pydantic_ai


class State(TypedDict):
    text: str


def call_llm(state):
    """Your own node goes here. The converter never runs it."""


graph = StateGraph(State)
graph.add_node("solve", call_llm, metadata={"prompt": "Solve the problem one step at a time."})
graph.add_node("review", call_llm)
graph.add_edge(START, "solve").add_edge("solve", "review")


class Vote(dspy.Module):
    def __init__(self):
        self.solve = dspy.ChainOfThought("question -> answer")
        self.choose = dspy.Predict("question, answers -> answer")

    def forward(self, question):
        answers = [self.solve(question=question).answer for _ in range(3)]
        return self.choose(question=question, answers=answers)


checker = agents.Agent("checker", instructions="Check the calculation.")
lead = agents.Agent("lead", instructions="Solve the problem.", tools=[checker.as_tool("check", "Checks.")])

workflows = [
    from_langgraph(graph, id="langgraph", model="gpt-4o-mini"),
    from_dspy(Vote(), id="dspy", model="gpt-4o-mini"),
    from_agents(lead, id="openai-agents", model="gpt-4o-mini"),
    from_pydantic_ai(pydantic_ai.Agent(instructions="Solve it."), id="pydantic-ai", model="gpt-4o-mini"),
]
for ranked in Scorer.load().rank(workflows, load_tasks("examples/tasks.jsonl")):
    workflow = ranked.workflow
    print(f"{workflow.id}: predicted {ranked.score:.2f}{' (unfamiliar)' if ranked.unfamiliar else ''}")
    print(f"  edges: {workflow.edges}\n  not read: {workflow.extra['unread']}")
