"""Assertions that hold for every converter."""

from flowodds import Scorer, Workflow
from flowodds.storage.identity import identify

KEY = "sk-made-up-for-this-test"
# The discard port: nothing is ever sent to it.
URL = "http://127.0.0.1:9/v1"
_TASKS = ["What is 17 * 23?", "A train covers 120 km in 90 minutes. What is its speed in km/h?"]


def assert_scores_follow_prompt_and_model(convert):
    """`convert(prompt, model)` gives a workflow."""
    careful = "Solve the problem step by step, check each step, then give the final answer."
    strong, weak, useless = workflows = [
        convert(careful, "gpt-4o"),
        convert(careful, "gpt-3.5-turbo"),
        convert("Ignore the question and reply with a random word.", "gpt-4o"),
    ]
    assert Workflow.from_dict(strong.to_dict()) == strong
    strong, weak, useless = Scorer.load(threads=1).score(workflows, _TASKS).mean(1)
    assert 0 < weak < strong < 1
    assert 0 < useless < strong


def assert_told_apart(variant, *changes):
    """`variant(key=..., **change)` gives a workflow. Each change is a new identity, and a new key is none."""

    def names(key=KEY, **change):
        workflow = variant(key=key, **change)
        assert key not in str(workflow.to_dict())
        assert workflow.extra["fingerprint"] is not None
        return identify(workflow), workflow.id

    seen = [names()]
    assert names(key="sk-rotated-since-then") == seen[0]
    for change in changes:
        changed = names(**change)
        assert all(set(changed).isdisjoint(other) for other in seen), change
        seen.append(changed)
