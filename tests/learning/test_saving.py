"""Adapted scorers in folders, in pickles and on the command line."""

import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest

from cli.commands import RUN, invoke, rows
from flowodds import Scorer, Task, Workflow
from flowodds.dataset import Dataset, Outcome
from flowodds.errors import InputError, ModelError
from flowodds.readers import save_dataset
from learning.pools import TASKS, correlation, pool, scorer, trials
from readers.builders import write_jsonl

WORKFLOWS, TRUTH = pool()
OUTCOMES = trials(WORKFLOWS[:12], TRUTH[:12])
RELEASED_MODEL = Path(__file__).parents[1] / "released/model"


def assert_same(first, second):
    one, other = first.predict(WORKFLOWS, TASKS), second.predict(WORKFLOWS, TASKS)
    np.testing.assert_allclose(one.odds, other.odds, atol=1e-4)
    np.testing.assert_allclose(one.uncertainty, other.uncertainty, atol=1e-4)


@pytest.fixture
def saved(tmp_path):
    Scorer.load(RELEASED_MODEL).adapt(OUTCOMES).save(tmp_path / "adapted")
    return tmp_path / "adapted"


@pytest.mark.parametrize("outcomes", [OUTCOMES, []])
def test_a_saved_folder_stands_alone_and_goes_on_learning(tmp_path, outcomes):
    base = shutil.copytree(RELEASED_MODEL, tmp_path / "base")
    adapted = Scorer.load(base).adapt(outcomes)
    adapted.save(tmp_path / "adapted")
    shutil.rmtree(base)
    loaded = Scorer.load(tmp_path / "adapted")
    assert_same(loaded, adapted)
    more = trials(WORKFLOWS[12:16], TRUTH[12:16])
    loaded.adapt(more).save(tmp_path / "adapted")
    assert_same(Scorer.load(tmp_path / "adapted"), adapted.adapt(more))


def test_a_pickle_keeps_what_was_learned(saved):
    for adapted in (scorer().adapt(OUTCOMES), Scorer.load(saved).adapt(OUTCOMES[:50])):
        assert_same(pickle.loads(pickle.dumps(adapted)), adapted)


def test_only_numbers_are_saved(saved):
    with np.load(saved / "adaptation.npz", allow_pickle=False) as stored:
        assert {array.dtype.kind for array in stored.values()} <= set("biuf")
        assert not any(
            b"captain" in array.tobytes() or b"pens" in array.tobytes() for array in stored.values()
        )


@pytest.mark.parametrize("name", ["adaptation.npz", "model/manifest.json", "model/head.onnx"])
def test_damage_is_noticed(saved, name):
    with (saved / name).open("ab") as file:
        file.write(b" ")
    with pytest.raises(ModelError, match="wrong checksum"):
        Scorer.load(saved)
    (saved / name).unlink()
    with pytest.raises(ModelError, match="is missing"):
        Scorer.load(saved)


def test_a_newer_folder_asks_for_an_upgrade(saved):
    manifest = json.loads((saved / "manifest.json").read_text())
    (saved / "manifest.json").write_text(json.dumps({**manifest, "version": 99}))
    with pytest.raises(ModelError, match="upgrade flowodds"):
        Scorer.load(saved)


def test_saving_deletes_nothing_of_the_users(saved):
    (saved / "notes.txt").write_text("mine")
    for folder in (saved, saved / "model", saved / "notes.txt"):
        with pytest.raises(InputError, match=r"would delete|not a folder"):
            scorer().save(folder)
    assert (saved / "notes.txt").read_text() == "mine"


def test_a_model_that_was_replaced_is_not_saved_with_anothers_adaptation(saved, tmp_path):
    loaded = Scorer.load(saved)
    scorer().save(saved)
    with pytest.raises(ModelError, match="changed since it was loaded"):
        loaded.save(tmp_path / "copy")


def write_dataset(folder, scores):
    outcomes = [Outcome(w.id, None, s, benchmark="pens") for w, s in zip(WORKFLOWS, scores, strict=False)]
    tasks = {"t": Task(TASKS[0], id="t", data={"benchmark": "pens"})}
    save_dataset(Dataset({w.id: w for w in WORKFLOWS}, tasks, outcomes), folder)
    return folder


def test_the_command_saves_a_scorer_that_score_uses(tmp_path):
    data, out = write_dataset(tmp_path / "data", TRUTH[:48].tolist()), tmp_path / "out"
    result = invoke("adapt", data, "--out", out, "--from", RELEASED_MODEL)
    assert result.exit_code == 0
    assert "48 outcomes of 48 workflows" in result.stdout
    assert result.stdout.count("(better)") == 2
    options = ("--tasks", data / "tasks.jsonl", "--scorer", out, "--format", "jsonl")
    scores = {
        row["id"]: row["score"] for row in rows(invoke("score", data / "workflows.jsonl", *options).stdout)
    }
    assert correlation([scores[w.id] for w in WORKFLOWS[48:]], TRUTH[48:]) > 0.9
    assert "--overwrite" in invoke("adapt", data, "--out", out).stderr
    assert invoke("adapt", data, "--out", out, "--scorer", out, "--overwrite", "--no-check").exit_code == 0
    assert json.loads((out / "manifest.json").read_text())["outcomes"] == 96


def test_the_command_claims_no_better_order_from_noise(tmp_path):
    data = write_dataset(tmp_path / "data", np.random.default_rng(0).uniform(0.3, 0.7, 64).tolist())
    last = invoke("adapt", data, "--out", tmp_path / "out", "--from", RELEASED_MODEL).stdout.splitlines()[-1]
    assert "Pairs ranked right" in last and "(no clear change)" in last


def test_the_command_says_when_it_cannot_check_or_learn(tmp_path):
    assert "Whether it helps is unknown" in invoke("adapt", RUN, "--out", tmp_path / "out").stdout
    result = invoke("adapt", write_dataset(tmp_path / "data", []), "--out", tmp_path / "none")
    assert result.exit_code == 1 and "no outcomes" in result.stderr
    assert not (tmp_path / "none").exists()


def test_the_commands_learn_nothing_from_source_that_it_cannot_read(tmp_path):
    data = write_dataset(tmp_path / "data", TRUTH[:12].tolist())
    records = rows((data / "workflows.jsonl").read_text())
    write_jsonl(data / "workflows.jsonl", [{"id": records[0]["id"], "code": "import crewai"}, *records[1:]])
    result = invoke("adapt", data, "--out", tmp_path / "out", "--from", RELEASED_MODEL)
    assert "11 outcomes of 11 workflows" in result.stdout and "Checked on 11 workflows" in result.stdout
    assert json.loads((tmp_path / "out/manifest.json").read_text())["outcomes"] == 11
    known = invoke("score", RUN, "--known", data)
    assert "round_3" in known.stdout
    for one in (result, known):
        assert one.exit_code == 1 and f"({records[0]['id']}): cannot be read: it uses CrewAI" in one.stderr
        assert "Left out 1 workflow whose source cannot be read, with 1 outcome" in one.stderr
    write_jsonl(data / "workflows.jsonl", [{"id": row["id"], "code": "import crewai"} for row in records])
    assert "nothing to learn from" in invoke("adapt", data, "--out", tmp_path / "none").stderr
    assert not (tmp_path / "none").exists()


def test_adapting_warns_of_source_that_it_cannot_read():
    crew = Workflow.from_code("import crewai", id="crew")
    with pytest.warns(UserWarning, match=r"1 workflow .* 2 outcomes \(first: workflow 'crew'\)") as caught:
        adapted = scorer().adapt([(crew, TASKS[0], 1), *OUTCOMES, (crew, TASKS[1], 1)])
    assert caught[0].filename == __file__
    assert_same(adapted, scorer().adapt(OUTCOMES))
