"""From traced workflows and task texts to the arrays that the network reads."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from flowodds.features import hashing, wording
from flowodds.features.arrays import WorkflowFeatures
from flowodds.features.facts import Facts, gather_facts
from flowodds.features.memo import Memo
from flowodds.features.tasks import TASK_NUMBERS, task_numbers
from flowodds.features.text import Floats, TextEncoder
from flowodds.features.views import Texts, encode_groups, view_arrays, view_texts
from flowodds.tracing import Trace
from flowodds.workflow import Workflow

_TEMPLATE_SALT = 2 * len(hashing.DIALECTS)


class Featurizer:
    """The current version of the features. A change to what they compute needs a new version.

    The views and facts never see an LLM's name, so what the network learns holds for any LLM.
    """

    version = 2

    def __init__(self, text: TextEncoder, code: TextEncoder) -> None:
        self.text, self.code = text, code
        self._intents = Memo(partial(wording.read_intent, vocabulary=text.words), entries=8192, longest=1000)
        self._styles = Memo(partial(wording.style, vocabulary=text.words), entries=2048, longest=2000)

    def workflows(
        self, workflows: Sequence[Workflow], traces: Sequence[Trace], model: str | None = None
    ) -> list[WorkflowFeatures]:
        """`model` is the executing LLM of workflows that name none."""
        workflows, traces = as_scored(workflows, traces)
        facts = [gather_facts(trace) for trace in traces]
        texts = [view_texts(*pair, name_llms=False) for pair in zip(workflows, facts, strict=True)]
        row_of: dict[str, int] = {}
        rows = [[row_of.setdefault(text, len(row_of)) for text in group.prose] for group in texts]
        prompts = {prompt: None for group in texts for prompt in group.prose[:-2]}
        prose = self.text.encode(list(row_of))
        intents = np.zeros((len(row_of), 2 * self.text.dimension + wording.INTENT_NUMBERS), np.float32)
        intents[[row_of[prompt] for prompt in prompts]] = self.intents(list(prompts))
        code = encode_groups(self.code, [group.code for group in texts])
        found = zip(workflows, traces, facts, texts, code, rows, strict=True)
        return [
            self._assemble(
                trace.dialect, workflow.model or model or "", own, words, coded, prose[at], intents[at[:-2]]
            )
            for workflow, trace, own, words, coded, at in found
        ]

    def tasks(self, texts: Sequence[str]) -> Floats:
        numbers = np.array([task_numbers(text, self.text.words) for text in texts], np.float32)
        return np.concatenate([self.text.encode(texts), numbers.reshape(-1, TASK_NUMBERS)], axis=1)

    def intents(self, prompts: Sequence[str]) -> Floats:
        """Per prompt: its negated words and its last sentence, embedded, then its signs of junk."""
        found = [self._intents[prompt] for prompt in prompts]
        [vectors] = encode_groups(self.text, [[text for intent in found for text in intent[:2]]])
        numbers = np.array([intent.numbers for intent in found], np.float32)
        return np.hstack(
            [vectors.reshape(-1, 2 * self.text.dimension), numbers.reshape(-1, wording.INTENT_NUMBERS)]
        )

    def _assemble(
        self,
        dialect: str,
        model: str,
        facts: Facts,
        texts: Texts,
        code: Floats,
        prose: Floats,
        intents: Floats,
    ) -> WorkflowFeatures:
        everything, final = texts.prose[-2:]
        if dialect == "graph":  # it has no program in which its other prompts would show
            brevity = wording.brevity(everything)
            named = {
                name: weight * (brevity if "cue " in name else 1) for name, weight in facts.named.items()
            }
            named |= wording.layout_facts(final)
            # A template's words mean other things than a system prompt's, so they are hashed apart.
            salt, gain = _TEMPLATE_SALT * wording.is_template(everything), 1.5 * brevity
            ngram_ids, ngram_weights = self._ngrams(dialect, texts.code[-1], everything, salt, gain)
        else:
            named = facts.named
            ngram_ids, ngram_weights = self._ngrams(dialect, texts.code[-1], final)
        working = _working_steps(facts)
        return WorkflowFeatures(
            **view_arrays(facts, prose, code),
            context=hashing.context(dialect, ""),
            fact_ids=hashing.hash_facts(named),
            fact_weights=np.array(list(named.values()), np.float32),
            ngram_ids=ngram_ids,
            ngram_weights=ngram_weights,
            style=np.array(self._styles[final], np.float32),
            node_intents=intents,
            node_shares=np.array(_step_shares(facts, working), np.float32),
            llms=_llm_shares(facts, working, model),
        )

    def _ngrams(
        self, dialect: str, program: str, prompt: str, prompt_salt: int = 0, prompt_gain: float = 1.0
    ) -> tuple[NDArray[np.int32], Floats]:
        salt = 2 * hashing.DIALECTS.index(dialect)
        in_program = hashing.hash_ngrams(self.code.words.token_ids(program), salt)
        in_prompt = hashing.hash_ngrams(self.text.words.token_ids(prompt), salt + 1 + prompt_salt)
        weights = np.full(len(in_program) + len(in_prompt), 3 / max(len(in_program), 16) ** 0.5, np.float32)
        weights[len(in_program) :] = prompt_gain * 1.5 / max(len(in_prompt), 16) ** 0.5
        return np.concatenate([in_program, in_prompt]), weights


def as_scored(workflows: Sequence[Workflow], traces: Sequence[Trace]) -> tuple[list[Workflow], list[Trace]]:
    pairs = [workflow.as_scored(trace) for workflow, trace in zip(workflows, traces, strict=True)]
    return [workflow for workflow, _ in pairs], [trace for _, trace in pairs]


def _working_steps(facts: Facts) -> list[bool]:
    """The steps that call an LLM, and lead to the answer or steer it. If none does, all of them."""
    working = [bool(step.numbers[2] and step.call.llm_calls[1]) for step in facts.steps]
    return working if any(working) else [True] * max(len(working), 1)


def _step_shares(facts: Facts, working: list[bool]) -> list[float]:
    """Giving the answer counts as much as all the steps together."""
    answering = [step.numbers[0] * works for step, works in zip(facts.steps, working, strict=False)] or [0.0]
    count, total = sum(working), 1 + sum(answering)
    return [(works / count + odds) / total for works, odds in zip(working, answering, strict=True)]


def _llm_shares(facts: Facts, working: list[bool], model: str) -> tuple[tuple[str, float], ...]:
    """Every step counts alike: the last is as often a mere extractor as it is the one that matters."""
    names = [step.call.model or model for step in compress(facts.steps, working)] or [model]
    return tuple((name, names.count(name) / len(names)) for name in dict.fromkeys(names) if name)
