"""Keeps an LLM's reasoning out of what GEPA takes for its answer."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from flowodds_search.integrations.gepa.candidates import Candidate, Draft, Feedback
from flowodds_search.integrations.hosts import import_host
from flowodds_search.llm.thinking import without_thinking

LanguageModel = Callable[[Any], str | None]


class _AnswerOnly:
    def __init__(self, lm: LanguageModel) -> None:
        self._lm = lm

    def __call__(self, prompt: Any) -> str:
        return without_thinking(self._lm(prompt) or "")

    def __getattr__(self, name: str) -> Any:
        """GEPA reads costs off the LM. Its other methods would go round the filter."""
        if not name.startswith("total_"):
            raise AttributeError(name)
        return getattr(self._lm, name)


def answer_only(lm: LanguageModel | str) -> Callable[[Any], str]:
    """A function or a LiteLLM name, as `reflection_lm` or a task LM whose replies hold no reasoning.

    GEPA takes all between a reply's first and last fence for the new text, even from a `<think>` block.
    """
    return _AnswerOnly(import_host("gepa.lm", "gepa").LM(lm) if isinstance(lm, str) else lm)


def reflect_with(lm: LanguageModel | str, template: str | dict[str, str] | None = None) -> Draft:
    """GEPA's own reflection step, given what you would pass as `reflection_lm` and its prompt template."""
    reflection = import_host("gepa.proposer.reflective_mutation.reflection_lm", "gepa")
    reflector = reflection.StatelessReflectionLM(answer_only(lm), template)

    def draft(candidate: Candidate, feedback: Feedback, names: list[str]) -> Candidate:
        texts = reflector.reflect(candidate, feedback, names)[0].new_texts
        return {name: text for name, text in texts.items() if text.strip()}

    return draft
