import os
import pickle
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from flowodds import Scorer, Task, Workflow
from flowodds.errors import InputError, ModelError
from flowodds.inference import engine
from flowodds.inference.folder import locate
from tracing.sources import adas, aflow

TASKS = [
    "A baker packs 48 rolls into bags of 6 and sells 5 bags. How many bags are left?",
    "Mia saves $4 a week for 9 weeks and then spends $11. How much money does she have?",
    Task("Write a function that reverses a list.", id="code"),
]
SOUND = "return solver([taskInfo], 'Think step by step, then answer.')[1]"


def graph(size, edges, **fields):
    nodes = [{"id": number, "prompt": f"Do part {number} of the work."} for number in range(size)]
    return Workflow.from_dict({"nodes": nodes, "edges": edges, **fields})


def candidates():
    return [
        adas(SOUND),
        adas("return solver([taskInfo], 'Think step by step, then answer.')"),
        adas("return ("),
        aflow("return (await self.custom(problem, prompt_custom.SOLVE))['response'], 0"),
        graph(1, []),
        graph(3, [[0, 1], [1, 2], [2, 0]]),
        graph(90, [[number, number + 1] for number in range(89)]),
    ]


def cpu_scorer():
    return Scorer.load(device="cpu")


@pytest.fixture(scope="module")
def scorer():
    return cpu_scorer()


def test_scores_are_odds_and_an_error_scores_zero(scorer):
    odds = scorer.score(candidates(), TASKS)
    assert (odds.shape, odds.dtype) == ((7, 3), np.float32)
    assert (odds[2] == 0).all()
    assert ((np.delete(odds, 2, axis=0) > 0) & (np.delete(odds, 2, axis=0) < 1)).all()


def test_the_shipped_model_prefers_an_answer_to_a_list_or_to_reasoning(scorer):
    workflows = [adas(SOUND.removesuffix("[1]")), adas(SOUND), adas(SOUND.replace("[1]", "[0]"))]
    best, second = scorer.rank(workflows, TASKS[:2], top=2)
    assert (best.index, best.workflow, best.llm_calls, best.findings) == (1, workflows[1], (1, 1), ())
    assert best.score > second.score + 0.05
    assert best.uncertainty > 0


def test_a_score_does_not_depend_on_batch_mates_order_or_the_cache():
    together = cpu_scorer().predict(candidates(), TASKS)
    backwards = cpu_scorer().score(candidates()[::-1], TASKS[::-1])[::-1, ::-1]
    fresh = cpu_scorer()
    alone = [fresh.predict([workflow], TASKS) for workflow in candidates()]
    for odds in (backwards, np.vstack([one.odds for one in alone]), fresh.score(candidates(), TASKS)):
        np.testing.assert_allclose(odds, together.odds, atol=1e-5)
    np.testing.assert_allclose([one.uncertainty[0] for one in alone], together.uncertainty, atol=1e-5)


def test_many_tasks_score_as_a_few_do(scorer):
    tasks = [f"What is {number} plus 7?" for number in range(300)]
    np.testing.assert_allclose(
        scorer.score(candidates(), tasks)[:, -2:], scorer.score(candidates(), tasks[-2:]), atol=1e-5
    )


def test_each_distinct_workflow_is_encoded_once(monkeypatch):
    traced = []
    original = Workflow.trace_once
    monkeypatch.setattr(Workflow, "trace_once", lambda self: traced.append(self) or original(self))
    scorer = cpu_scorer()
    odds = scorer.score([graph(2, [], id="a"), graph(2, [], id="b"), graph(3, [])], TASKS)
    scorer.score([graph(3, [], id="again")], TASKS)
    assert len(traced) == 2
    assert (odds[0] == odds[1]).all()


def test_threads_share_a_scorer_with_tiny_caches(scorer, monkeypatch):
    monkeypatch.setattr(engine, "CACHED_WORKFLOWS", 2)
    monkeypatch.setattr(engine, "CACHED_TASKS", 2)
    shared = cpu_scorer()
    with ThreadPoolExecutor(4) as pool:
        for odds in pool.map(lambda _: shared.score(candidates(), TASKS), range(8)):
            np.testing.assert_allclose(odds, scorer.score(candidates(), TASKS), atol=1e-5)
    assert (len(shared._engine.workflow_cache), len(shared._engine.task_cache)) == (2, 2)


def test_model_applies_only_to_workflows_that_name_none(scorer):
    plain, named = graph(2, [[0, 1]]), graph(2, [[0, 1]], model="gpt-4")
    default, given = scorer.score([plain, named], TASKS), scorer.score([plain, named], TASKS, model="gpt-4")
    np.testing.assert_allclose(given, default[[1, 1]], atol=1e-5)
    assert np.abs(default[0] - default[1]).max() > 1e-3
    np.testing.assert_allclose(scorer.score([named], TASKS, model="llama")[0], default[1], atol=1e-5)


def test_unfamiliar_input_is_flagged(scorer):
    strange = Workflow.from_dict(
        {"nodes": [{"id": 1, "role": "sommelier", "prompt": "Pair wines with cheese."}]}
    )
    prediction = scorer.predict(
        [candidates()[0], strange], [TASKS[1], "Draft a non-disclosure agreement for a bakery."]
    )
    assert prediction.unfamiliar_workflows.tolist() == [False, True]
    assert prediction.unfamiliar_tasks.tolist() == [False, True]


def test_embeddings_are_unit_rows(scorer):
    workflows, tasks = scorer.embed(candidates()), scorer.embed_tasks(TASKS)
    for rows in (workflows, tasks):
        assert rows.dtype == np.float32
        np.testing.assert_allclose(np.linalg.norm(rows, axis=1), 1, atol=1e-5)
    assert tasks[0] @ tasks[1] > tasks[0] @ tasks[2]


def test_empty_and_odd_input(scorer):
    assert scorer.score([], TASKS).shape == (0, 3)
    assert scorer.score(candidates(), []).shape == (7, 0)
    assert scorer.rank([], TASKS) == []
    odd = Workflow.from_dict({"nodes": [{"id": 1, "prompt": "\ud800\0", "model": "\ud800"}]})
    assert np.isfinite(scorer.score([odd, graph(1024, []), graph(0, [])], ["", "\ud800"])).all()


@pytest.mark.parametrize(
    ("workflows", "tasks", "message"),
    [
        (["source"], TASKS, r"workflows\[0\] is a str"),
        ([], "one task", "must be a list"),
        ([], [3], "string"),
    ],
)
def test_wrong_types_are_refused(scorer, workflows, tasks, message):
    with pytest.raises(InputError, match=message):
        scorer.score(workflows, tasks)


def test_a_scorer_survives_pickling(scorer):
    copy = pickle.loads(pickle.dumps(scorer))
    np.testing.assert_allclose(copy.score(candidates(), TASKS), scorer.score(candidates(), TASKS), atol=1e-5)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda folder: (folder / "head.onnx").write_bytes(b"x"), r"head\.onnx is damaged"),
        (lambda folder: (folder / "text" / "tokens.npz").unlink(), r"tokens\.npz is missing"),
        (lambda folder: (folder / "manifest.json").write_text("{"), r"manifest\.json is damaged"),
        (
            lambda folder: (folder / "manifest.json").write_text(
                '{"format": "flowodds-model", "version": 9}'
            ),
            "upgrade",
        ),
        (shutil.rmtree, "no such folder"),
    ],
)
def test_a_damaged_model_folder_is_named(tmp_path, damage, message):
    folder = shutil.copytree(locate(None), tmp_path / "model")
    damage(folder)
    with pytest.raises(ModelError, match=message):
        Scorer.load(folder)


def test_the_shipped_model_fits_in_20_mb():
    assert sum(file.stat().st_size for file in locate(None).rglob("*")) <= 20_000_000


def test_scoring_imports_no_torch_and_leaves_the_host_alone():
    program = """
import logging, os, sys
before = dict(os.environ)
from flowodds import Scorer, Workflow
Scorer.load(device="cpu").score([Workflow.from_dict({"nodes": [{"id": 1}]})], ["task"])
assert not {"torch", "flowodds_training", "flowodds_search"} & set(sys.modules)
assert dict(os.environ) == before and not logging.root.handlers
"""
    environment = {name: value for name, value in os.environ.items() if name != "ORT_DISABLE_TELEMETRY"}
    subprocess.run([sys.executable, "-c", program], check=True, env=environment)


def test_a_task_scores_the_same_however_an_editor_spelled_it():
    spellings = ["Zo\u00eb has 3 pears.", "Zoe\u0308 has 3 pears.", " Zo\u00eb has\u00a03 pears.\n"]
    [odds] = cpu_scorer().score([adas(SOUND)], spellings)
    assert odds == pytest.approx(odds[0], abs=1e-6)


def test_changing_the_tasks_between_calls_changes_the_scores():
    scorer, tasks = cpu_scorer(), TASKS[:2]
    before = scorer.score([adas(SOUND)], tasks)
    tasks.reverse()
    assert before[0, 0] != before[0, 1]
    np.testing.assert_allclose(scorer.score([adas(SOUND)], tasks), before[:, ::-1], atol=1e-6)
