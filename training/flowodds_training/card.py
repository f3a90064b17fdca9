"""The model card that training writes."""

from __future__ import annotations

from collections import Counter

from flowodds_training.examples import Examples


def write_card(examples: Examples, origin: str, report: str | None) -> str:
    sources = Counter(
        " ".join(
            filter(None, [run.source, str(run.extra.get("repo", "")), str(run.extra.get("licence", ""))])
        )
        for run in examples.runs
    )
    data = "\n".join(f"{source}: {count} runs" for source, count in sorted(sources.items()))
    held_out = _verbatim(report) if report else "Not measured. `flowodds evaluate` measures a recipe."
    return f"""# flowodds model

Predicts whether an LLM agent workflow solves a task. {origin} `manifest.json` holds the recipe.

## Training data

{len(examples.rows):,} measured workflows on {len(set(examples.pair_task.tolist())):,} tasks.

{_verbatim(data)}

## Held-out results

{held_out}

## Limits

Scores are predictions. Their general level depends on the executing LLM, so use them to compare
workflows, and measure the leaders before choosing one.
"""


def _verbatim(text: str) -> str:
    return "\n".join(f"    {line}" for line in text.splitlines())
