"""Instruction proposers, set up for a DSPy program."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

from flowodds_search.integrations.dspy.program import Outline
from flowodds_search.integrations.gepa import Candidate, Draft, Feedback, ScreeningProposer
from flowodds_search.integrations.hosts import import_host
from flowodds_search.llm.thinking import without_thinking


def example_text(example: Any) -> str:
    return "\n\n".join(str(value) for value in example.inputs().values())


def answer_only_proposer(**options: Any) -> Any:
    """DSPy's `InstructionProposer` with these options, which never takes a draft from the LM's reasoning."""

    class AnswerOnly(import_host("dspy", "dspy").JSONAdapter):  # type: ignore[misc]
        def parse(self, signature: Any, completion: str) -> Any:
            return super().parse(signature, without_thinking(completion))

    return import_host("dspy.teleprompt.gepa", "dspy").InstructionProposer(adapter=AnswerOnly(), **options)


def screening_proposer(
    program: Any,
    trainset: Sequence[Any],
    valset: Sequence[Any] | None = None,
    *,
    scorer: Any,
    drafts: int = 2,
    draft: Draft | None = None,
    model: str | None = None,
    score_range: tuple[float, float] = (0.0, 1.0),
) -> ScreeningProposer:
    """Pass it as `dspy.GEPA(instruction_proposer=proposer, gepa_kwargs={"callbacks": [proposer]}, ...)`.

    Args:
        draft: an instruction proposer. By default DSPy's own, which uses the optimizer's `reflection_lm`.

    The other arguments are those of `ScreeningProposer`.
    """
    dspy = import_host("dspy", "dspy")
    outline = Outline(program, model)
    propose = draft or answer_only_proposer()
    rollouts = itertools.count()

    def draft_anew(candidate: Candidate, feedback: Feedback, names: list[str]) -> Candidate:
        # DSPy caches replies, and would otherwise give the same draft every time.
        lm = dspy.settings.lm
        with dspy.context(lm=lm and lm.copy(rollout_id=next(rollouts))):
            return propose(candidate=candidate, reflective_dataset=feedback, components_to_update=names)  # type: ignore[call-arg]

    return ScreeningProposer(
        draft_anew,
        trainset,
        valset,
        scorer=scorer,
        drafts=drafts,
        to_workflow=outline.workflow,
        task_text=example_text,
        score_range=score_range,
        # DSPy gives no output for an example whose program raised, as it does when the service is down.
        is_outage=lambda output: output is None,
    )
