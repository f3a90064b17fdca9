"""Version 1 of the features. It is frozen: model folders that were trained on it keep their scores."""

from __future__ import annotations

from collections.abc import Sequence
from math import log1p

import numpy as np

from flowodds.features import hashing
from flowodds.features.arrays import WorkflowFeatures, from_columns
from flowodds.features.facts import Facts, gather_facts
from flowodds.features.featurizer import Featurizer, Ngrams, as_scored
from flowodds.features.tasks import TASK_NUMBERS, plain
from flowodds.features.text import Floats
from flowodds.features.views import encode_groups, fact_columns, view_columns, view_texts
from flowodds.tracing import Trace
from flowodds.workflow import Workflow


class FeaturizerV1(Featurizer):
    """It reads an LLM's name as words, in the views, the facts and the context."""

    version = 1

    def workflows(
        self, workflows: Sequence[Workflow], traces: Sequence[Trace], model: str | None = None
    ) -> list[WorkflowFeatures]:
        workflows, traces = as_scored(workflows, traces)
        facts = [gather_facts(trace) for trace in traces]
        texts = [view_texts(*pair, name_llms=True) for pair in zip(workflows, facts, strict=True)]
        prose = encode_groups(self.text, [group.prose for group in texts])
        code = encode_groups(self.code, [group.code for group in texts])
        named, ngrams, contexts = [], [], []
        for workflow, trace, own, words in zip(workflows, traces, facts, texts, strict=True):
            llm = workflow.model or model or ""
            named.append(own.named | _model_facts(own, llm))
            ngrams.append(Ngrams(trace.dialect, words.code[-1], words.prose[-1]))
            node_model = own.final.model if own.final else None
            contexts.append(hashing.context(trace.dialect, (node_model or llm)[-100:]))
        columns = view_columns(facts, prose, code) | fact_columns(named) | self._ngram_columns(ngrams)
        return from_columns(columns | {"context": contexts})

    def tasks(self, texts: Sequence[str]) -> Floats:
        numbers = np.array([_task_numbers(text) for text in texts], np.float32).reshape(-1, TASK_NUMBERS)
        return np.concatenate([self.text.encode(texts), numbers], axis=1)


def _model_facts(facts: Facts, model: str) -> dict[str, float]:
    named = {}
    for step in facts.steps:
        if name := " ".join(hashing.name_parts(step.call.model or model)):
            named[f"model {name} answers {step.numbers[0] > 0}"] = 1.0
    return named


def _task_numbers(text: str) -> tuple[float, float, float]:
    text = plain(text)
    sample = text[:2000]
    digits = sum(map(sample.count, "0123456789"))
    foreign = len(sample) - len(sample.encode("ascii", "ignore"))
    return log1p(len(text)) / 4 - 1.4, log1p(digits) / 4 - 0.5, foreign / max(len(sample), 1)
