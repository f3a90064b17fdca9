"""One small LIVE comparison per loop, with and without the scorer, against a real endpoint.

The sizes suit a tiny model on a CPU. Running it again on the same folder replays the journals.
"""

from __future__ import annotations

import argparse
import dataclasses
from pathlib import Path

import flowodds
from flowodds import Task
from flowodds_search import LLM, Caps, Endpoint, Sandbox, Session, adaptflow, agentxray, raas, run_winner
from flowodds_search.agentxray import Agent, Chain, Primitives
from flowodds_search.agentxray.tools import TOOLS

CAPITALS = {
    **{"France": "Paris", "Japan": "Tokyo", "Italy": "Rome", "Egypt": "Cairo", "Peru": "Lima"},
    **{"Spain": "Madrid", "Kenya": "Nairobi", "Norway": "Oslo", "Cuba": "Havana"},
}
TOPICS = ("rain", "bread", "bicycles", "the moon", "tea", "bridges", "owls", "clocks")
AGENTS = (
    Agent("poet", "Reply with a line of poetry.", "plain", ""),
    Agent("programmer", "Reply with a Python function.", "plain", ""),
    Agent("list maker", "Reply with a numbered list.", "plain", ""),
)
HIDDEN = Chain((AGENTS[2], AGENTS[0]))


def mentions_capital(answer: str, task: Task) -> float:
    return float(task.data["answer"] in answer)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--base-url", required=True)
    parser.add_argument("--llm", required=True)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--allow-unisolated", action="store_true")
    parser.add_argument("--only", choices=["adaptflow", "raas", "agentxray"])
    options = parser.parse_args()
    llm = LLM(options.llm, Endpoint(options.base_url), max_tokens=16)

    def session(name: str) -> Session:
        return Session(
            llm,
            optimizer=dataclasses.replace(llm, max_tokens=48),
            caps=Caps(calls=300),
            journal=options.out / name / "journal.jsonl",
            sandbox=Sandbox(options.allow_unisolated),
            concurrency=1,
        )

    with session("hidden") as recording:
        prompts = [f"Tell me about {topic}." for topic in TOPICS]
        outputs = zip(prompts, run_winner(recording, HIDDEN, prompts), strict=True)
        pairs = [Task(prompt, data={"output": result.answer}) for prompt, result in outputs]
    facts = [
        Task(f"What is the capital of {land}?", data={"answer": city}) for land, city in CAPITALS.items()
    ]
    quiz = {"tasks": facts[:4], "held_out": facts[4:], "grader": mentions_capital}
    searches = {
        adaptflow: {**quiz, "settings": adaptflow.Settings(clusters=1, outer=1, inner=1, adapt=False)},
        raas: {
            **quiz,
            "tasks": facts[:2],
            "held_out": facts[6:],
            "settings": raas.Settings(domain="text", passes=1, layers=2),
        },
        agentxray: {
            "tasks": pairs[:4],
            "held_out": pairs[4:],
            "primitives": Primitives(AGENTS, (), TOOLS),
            "settings": agentxray.Settings(iterations=12, depth=2, width=3, colouring=False),
        },
    }
    print(
        f"Hidden chain: {HIDDEN.name}\n\n| Loop | Scorer | Search calls | Held-out score | Winner | Notes |"
    )
    print("|---|---|---|---|---|---|")
    for method, arguments in searches.items():
        name = method.__name__.rpartition(".")[2]
        for label, scorer in (("no", None), ("yes", flowodds.Scorer.load(threads=1))):
            if options.only in (None, name):
                with session(f"{name}-{label}") as searching:
                    result = method.search(searching, scorer=scorer, **arguments)
                result.save(options.out / f"{name}-{label}")
                score = f"{result.held_out.mean:.2f} on {len(result.held_out.scores)}"
                winner, notes = result.winner.name, "; ".join([result.reason, *result.notes])
                print(
                    f"| {name} | {label} | {result.search_calls} | {score} | {winner} | {notes} |",
                    flush=True,
                )


if __name__ == "__main__":
    main()
