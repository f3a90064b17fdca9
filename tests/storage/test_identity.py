import functools
import os
import subprocess
import sys
import threading
from collections import namedtuple
from dataclasses import dataclass
from enum import Enum
from pathlib import Path

import numpy as np
import pytest

from flowodds import Task, Workflow, race
from flowodds.storage.identity import identify

STYLE = "brief"
Pair = namedtuple("Pair", "left right")
Level = Enum("Level", "LOW HIGH")


@dataclass
class Config:
    settings: object
    id: str = "same"


class Agent:
    def __init__(self, setting, api_key="sk-made-up"):
        self.setting, self.api_key, self.lock, self.me = setting, api_key, threading.Lock(), self

    def run(self):
        return STYLE


def closure(setting):
    return lambda: setting


def pydantic_model(setting):
    pydantic = pytest.importorskip("pydantic")

    class Settings(pydantic.BaseModel):
        level: int
        password: pydantic.SecretStr

    return Settings(level=setting, password=os.urandom(4).hex())


MAKERS = {
    "dataclass": lambda n: Config({"n": n}),
    "set": lambda n: {"a", "b", "c", str(n)},
    "dict": lambda n: {("key", 1): {n}},
    "named tuple": lambda n: Pair(n, Path("a")),
    "enum": lambda n: Level(n),
    "array": lambda n: Config(np.r_[np.zeros(2000), n, np.zeros(2000)]),
    "object": Agent,
    "method": lambda n: Agent(n).run,
    "closure": closure,
    "default": lambda n: lambda setting=n: setting,
    "code": lambda n: (lambda x: x + 1) if n == 1 else (lambda x: x - 1),
    "partial": lambda n: functools.partial(round, ndigits=n),
    "pydantic": pydantic_model,
    "task data": lambda n: Task("q", data=Config({n})),
    "workflow extra": lambda n: Workflow.from_dict({"nodes": [{"id": "a"}], "temperature": n}),
}


@pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)
def test_equal_content_has_one_key_and_other_content_another(make):
    assert identify(make(1)) == identify(make(1)) != identify(make(2))


def test_keys_are_the_same_in_another_process():
    program = "import test_identity as t; print([t.identify(make(1)) for make in t.MAKERS.values()])"
    shown = {
        subprocess.check_output(
            [sys.executable, "-c", program],
            cwd=Path(__file__).parent,
            env={**os.environ, "PYTHONHASHSEED": seed},
        )
        for seed in "12"
    }
    assert len(shown) == 1


def test_a_global_that_a_method_reads_counts_and_a_credential_does_not(monkeypatch):
    before = identify(Agent(1))
    assert identify(Agent(1, api_key="sk-rotated")) == before
    monkeypatch.setitem(globals(), "STYLE", "wordy")
    assert identify(Agent(1)) != before


def test_reordered_candidates_keep_their_own_outcomes(tmp_path):
    good, bad, path = Agent({"score": 1}), Agent({"score": 0}), tmp_path / "race.jsonl"
    race([good, bad], range(9), lambda c, t: c.setting["score"], budget=12, journal=path)
    assert race([bad, good], range(9), pytest.fail, budget=12, journal=path).best == 1
    assert "sk-made-up" not in path.read_text()


@pytest.mark.parametrize("make", [object, lambda: Agent(n for n in ())])
def test_outcomes_of_the_unidentifiable_are_not_reused(tmp_path, make):
    for budget, score in [(3, 1), (6, 0)]:
        with pytest.warns(RuntimeWarning) as caught:
            result = race([make()], range(9), lambda c, t, s=score: s, budget=budget, journal=tmp_path / "j")
        assert "journal_key" in str(caught[0].message)
        assert result.estimates[0].measured_mean == score


def test_a_journal_key_stands_for_the_content():
    first, second = Agent(n for n in ()), Agent(2)
    first.journal_key = second.journal_key = "v1"
    assert identify(first) == identify(second) is not None
