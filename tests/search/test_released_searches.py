import json
import shutil
import warnings
from collections import Counter

import pytest

from flowodds import Scorer, Workflow
from flowodds.readers import load_dataset
from flowodds_search import agentxray
from flowodds_search.llm.guidance import guide_identity
from released import FOLDER
from released.describing import dataset_contents, labels, stored
from search.fake_llm import sums

SEARCHES = FOLDER / "searches"
EXPECTED = stored("searches.json")


@pytest.fixture(params=EXPECTED)
def folder(request, tmp_path):
    return shutil.copytree(SEARCHES / request.param, tmp_path / request.param, copy_function=shutil.copyfile)


def resume(cli, folder, *options):
    same = ["--tasks", SEARCHES / "tasks.jsonl", "--out", folder, *EXPECTED[folder.name]["options"]]
    result = cli("search", folder.name, options=[*same, *options])
    assert result.exit_code == 0, result.output
    return summary(folder)


def summary(folder):
    return json.loads((folder / "summary.json").read_text())


def test_the_winner_sends_the_same_prompts_whatever_model_is_shipped(cli, server, folder):
    ran = cli("run", folder, options=["--tasks", SEARCHES / "new-tasks.txt"])
    assert ran.exit_code == 0, ran.output
    expected = EXPECTED[folder.name]
    for line, before in zip(ran.stdout.splitlines(), expected["runs"], strict=True):
        assert json.loads(line).items() >= before.items()
    assert sorted({json.dumps(request["messages"]) for request in server.requests}) == expected["prompts"]


def test_the_journal_imports(folder):
    assert labels(dataset_contents(load_dataset(folder))) == labels(EXPECTED[folder.name]["imported"])


def test_a_finished_one_gives_its_winner_again_without_a_call(cli, server, folder):
    def contents():
        return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}

    before, expected = contents(), summary(folder)
    same = ["--tasks", SEARCHES / "tasks.jsonl", "--out", folder, *EXPECTED[folder.name]["options"]]
    result = cli("search", folder.name, options=same)
    assert (result.exit_code, server.requests) == (0, [])
    assert f"Winner:   {expected['winner']}" in result.stdout
    assert "Held out: {score:.1%}, measured on {measured} ".format(**expected["held_out"]) in result.stdout
    assert contents().items() >= {p: b for p, b in before.items() if p.name != "journal.jsonl"}.items()


@pytest.mark.parametrize("own_scorer", [True, False])
def test_an_unfinished_one_resumes_and_pays_for_nothing_twice(cli, server, folder, own_scorer):
    """The race, and by default the model, are not those that guided these searches, as after an upgrade.

    They choose other runs, so most of the search may be new. It counts towards the same caps.
    """
    (folder / "summary.json").write_text(json.dumps(summary(folder) | {"reason": "cap"}))
    scorer = folder / "winner/scorer" if folder.name == "raas" else FOLDER / "model"
    options = ["--scorer", scorer] if own_scorer else []
    journal = folder / "journal.jsonl"
    written, before = journal.read_bytes(), summary(folder)
    winner = (folder / "winner/winner.json").read_bytes()
    after = resume(cli, folder, *options)
    kept = next(folder.glob("winner.earlier-*"), folder / "winner")
    assert (kept / "winner.json").read_bytes() == winner
    assert kept.name == "winner" or summary(kept) == before
    assert any("names no scorer" in note for note in after["notes"]) == bool(server.requests)
    assert after["reason"] == "finished"
    assert after["spent"]["calls"] == before["spent"]["calls"] + len(server.requests)
    assert journal.read_bytes().startswith(written)
    records = map(json.loads, journal.read_bytes().splitlines())
    paid = Counter(record["key"] for record in records if record.get("type") == "reply")
    assert set(paid.values()) == {1}
    assert not list(folder.glob("*.edited-*"))
    if not own_scorer:
        server.requests.clear()
        assert resume(cli, folder)["spent"] == after["spent"]
        assert server.requests == []


@pytest.mark.parametrize("recorded", [True, False])
def test_another_scorer_warns_before_anything_is_spent(open_session, scorer, tmp_path, recorded):
    path = tmp_path / "journal.jsonl"

    def search(guide):
        with open_session(journal=path) as session, warnings.catch_warnings():
            warnings.simplefilter("error", RuntimeWarning)
            settings = agentxray.Settings(iterations=6, depth=3)
            return agentxray.search(session, sums(6), grader="number", scorer=guide, settings=settings)

    first = search(Scorer.load(FOLDER / "model"))
    if not recorded:
        lines = path.read_text().splitlines(keepends=True)
        path.write_text("".join(line for line in lines if '"type": "guide"' not in line))
    with pytest.raises(RuntimeWarning, match="another scorer" if recorded else "names no scorer"):
        search(scorer)
    assert search(Scorer.load(shutil.copytree(FOLDER / "model", tmp_path / "copy"))).spent == first.spent


def test_scorers_adapted_in_memory_are_told_apart(scorer):
    def guide(score):
        workflow = Workflow.from_dict({"nodes": [{"id": "a", "prompt": "Add."}]})
        return guide_identity(scorer.adapt([(workflow, task, score) for task in sums(3)]), None)

    assert len({guide_identity(scorer, None), guide(0), guide(1), guide(1)}) == 3
