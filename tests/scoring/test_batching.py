"""The featuriser's shortcuts give exactly what the plain way gives."""

import random
import string

import numpy as np
import pytest

from flowodds import Workflow
from flowodds.features.hashing import hash_ngrams
from flowodds.features.memo import Memo
from flowodds.inference.device import Device
from flowodds.inference.folder import load_featurizer, locate
from tracing.sources import adas, aflow


@pytest.fixture(scope="module")
def featurizer():
    return load_featurizer(locate(None), Device("cpu", None))


def test_words_are_cut_as_the_tokenizer_cuts_them(featurizer):
    pieces = [
        *string.punctuation,
        "agent",
        "Info",
        "x9",
        "[SEP]",
        "[sep]",
        "é",
        "数",
        "\0",
        "\x7f",
        "z" * 120,
    ]
    words, chance = featurizer.text.words, random.Random(0)
    for _ in range(2000):
        word = "".join(chance.choices(pieces, k=chance.randint(1, 6)))
        assert words.token_ids(word).tolist() == words.tokenizer.encode(word, add_special_tokens=False).ids


def test_texts_that_are_joined_from_known_ones_get_the_same_tokens(featurizer):
    words, known = featurizer.text.words, ["Think First.", "then\nanswer", ""]
    for text in (*known, "\n".join(known), "Think First.\n\nsomething new \nThink First."):
        assert words.token_ids(text).tolist() == words.tokenizer.encode(text, add_special_tokens=False).ids


def test_a_memo_keeps_to_its_room():
    memo = Memo(str.upper, room=10_000, longest=2000)
    for number in range(100):
        text = f"x{number}" * 300
        assert memo[text] == text.upper()
        assert text in memo and sum(map(len, memo)) <= 12_000
    assert memo["y" * 2001] and "y" * 2001 not in memo


def test_an_embedding_does_not_depend_on_its_neighbours(featurizer):
    texts = ["", "vote", " ", "check the sum " * 6000, *("think, then answer " * n for n in range(1, 90))]
    alone = np.concatenate([featurizer.text.encode([text]) for text in texts])
    assert np.array_equal(featurizer.text.encode(texts), alone)


def test_no_pair_of_tokens_spans_two_texts():
    chance = np.random.default_rng(0)
    lengths = [0, 1, 0, 9000, 2, *chance.integers(0, 600, 60), 0]
    texts = [
        (chance.integers(0, 500, size, np.int32).tobytes(), salt % 12) for salt, size in enumerate(lengths)
    ]
    buckets, counts = hash_ngrams(texts)
    alone = [hash_ngrams([text])[0] for text in texts]
    assert counts == list(map(len, alone))
    assert np.array_equal(buckets, np.concatenate(alone))


def test_features_do_not_depend_on_the_batch(featurizer):
    workflows = [
        adas("first = solver([taskInfo], 'Do not guess.')\nreturn solver(first, 'Check it.')[1]"),
        adas("return ("),
        aflow("return (await self.custom(problem, prompt_custom.SOLVE))['response'], 0"),
        Workflow.from_dict({"nodes": [{"id": "a", "prompt": "Answer {task}"}], "model": "gpt-4o"}),
    ]
    together = featurizer.workflows(workflows, [workflow.trace for workflow in workflows])
    for workflow, features in zip(workflows, together, strict=True):
        [alone] = featurizer.workflows([workflow], [workflow.trace])
        assert all(map(np.array_equal, alone, features))
    assert featurizer.workflows([], []) == []
