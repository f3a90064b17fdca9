"""From traced workflows and task texts to the arrays that the network reads."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import compress
from operator import add
from typing import NamedTuple

import numpy as np

from flowodds.features import hashing, wording
from flowodds.features.arrays import Columns, WorkflowFeatures, cut, end_to_end, from_columns
from flowodds.features.facts import Facts, gather_facts
from flowodds.features.memo import Memo
from flowodds.features.tasks import TASK_NUMBERS, task_numbers
from flowodds.features.text import Floats, TextEncoder
from flowodds.features.views import Texts, encode_groups, fact_columns, per_group, view_columns, view_texts
from flowodds.tracing import Trace
from flowodds.workflow import Workflow

_TEMPLATE_SALT = 2 * len(hashing.DIALECTS)


class Ngrams(NamedTuple):
    """The two texts of a workflow whose n-grams are hashed."""

    dialect: str
    program: str
    prompt: str
    prompt_salt: int = 0
    prompt_gain: float = 1.0


class Featurizer:
    """The current version of the features. A change to what they compute needs a new version.

    The views and facts never see an LLM's name, so what the network learns holds for any LLM.
    """

    version = 2

    def __init__(self, text: TextEncoder, code: TextEncoder) -> None:
        self.text, self.code = text, code
        self._intents = Memo(
            partial(wording.read_intent, vocabulary=text.words), room=3_000_000, longest=1000
        )
        self._styles = Memo(partial(wording.style, vocabulary=text.words), room=1_000_000, longest=2000)

    def workflows(
        self, workflows: Sequence[Workflow], traces: Sequence[Trace], model: str | None = None
    ) -> list[WorkflowFeatures]:
        """`model` is the executing LLM of workflows that name none."""
        workflows, traces = as_scored(workflows, traces)
        facts = [gather_facts(trace) for trace in traces]
        texts = [view_texts(*pair, name_llms=False) for pair in zip(workflows, facts, strict=True)]
        prose = encode_groups(self.text, [group.prose for group in texts])
        intents = per_group(self.intents, [group.prose[:-2] for group in texts])
        styles = [self._styles[group.prose[-1]] for group in texts]
        code = encode_groups(self.code, [group.code for group in texts])
        named, ngrams, shares, llms = [], [], [], []
        for workflow, trace, own, words in zip(workflows, traces, facts, texts, strict=True):
            if trace.dialect == "graph":
                named.append(_graph_facts(own, words))
                ngrams.append(_graph_ngrams(words))
            else:
                named.append(own.named)
                ngrams.append(Ngrams(trace.dialect, words.code[-1], words.prose[-1]))
            working = _working_steps(own)
            shares.append(_step_shares(own, working))
            llms.append(_llm_shares(own, working, workflow.model or model or ""))
        return from_columns(
            {
                **view_columns(facts, prose, code),
                **fact_columns(named),
                **self._ngram_columns(ngrams),
                "context": [hashing.context(trace.dialect, "") for trace in traces],
                "style": end_to_end(styles).reshape(-1, wording.STYLE_NUMBERS),
                "node_intents": intents,
                "node_shares": cut(end_to_end(shares), map(len, shares)),
                "llms": llms,
            }
        )

    def tasks(self, texts: Sequence[str]) -> Floats:
        numbers = np.array([task_numbers(text, self.text.words) for text in texts], np.float32)
        return np.concatenate([self.text.encode(texts), numbers.reshape(-1, TASK_NUMBERS)], axis=1)

    def intents(self, prompts: Sequence[str]) -> Floats:
        """Per prompt: its negated words and its last sentence, embedded, then its signs of junk."""
        found = [self._intents[prompt] for prompt in prompts]
        [vectors] = encode_groups(self.text, [[text for intent in found for text in intent[:2]]])
        numbers = end_to_end([intent.numbers for intent in found])
        return np.hstack(
            [vectors.reshape(-1, 2 * self.text.dimension), numbers.reshape(-1, wording.INTENT_NUMBERS)]
        )

    def _ngram_columns(self, batch: list[Ngrams]) -> Columns:
        ids, counts = hashing.hash_ngrams(self._salted_tokens(batch))
        gains = [gain for ngrams in batch for gain in (3, ngrams.prompt_gain * 1.5)]
        weights = [gain / max(count, 16) ** 0.5 for gain, count in zip(gains, counts, strict=True)]
        lengths = list(map(add, counts[::2], counts[1::2]))
        return {
            "ngram_ids": cut(ids, lengths),
            "ngram_weights": cut(np.array(weights, np.float32).repeat(counts), lengths),
        }

    def _salted_tokens(self, batch: list[Ngrams]) -> Iterator[tuple[bytes, int]]:
        for dialect, program, prompt, prompt_salt, _ in batch:
            salt = 2 * hashing.DIALECTS.index(dialect)
            yield self.code.words.packed[program], salt
            yield self.text.words.packed[prompt], salt + 1 + prompt_salt


def as_scored(workflows: Sequence[Workflow], traces: Sequence[Trace]) -> tuple[list[Workflow], list[Trace]]:
    pairs = [workflow.as_scored(trace) for workflow, trace in zip(workflows, traces, strict=True)]
    return [workflow for workflow, _ in pairs], [trace for _, trace in pairs]


def _graph_facts(facts: Facts, texts: Texts) -> dict[str, float]:
    everything, final = texts.prose[-2:]
    brevity = wording.brevity(everything)
    named = {name: weight * (brevity if "cue " in name else 1) for name, weight in facts.named.items()}
    return named | wording.layout_facts(final)


def _graph_ngrams(texts: Texts) -> Ngrams:
    """Of all its prompts, as a graph has no program in which the others would show."""
    everything = texts.prose[-2]
    # A template's words mean other things than a system prompt's, so they are hashed apart.
    salt = _TEMPLATE_SALT * wording.is_template(everything)
    return Ngrams("graph", texts.code[-1], everything, salt, 1.5 * wording.brevity(everything))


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
