import shutil

import pytest

from flowodds.readers import load_dataset, save_dataset
from released import FOLDER, racers
from released.describing import dataset_contents, labels, stored


@pytest.fixture
def journal(tmp_path):
    return shutil.copyfile(FOLDER / "race.jsonl", tmp_path / "race.jsonl")


def test_the_dataset_loads_whole_and_survives_saving(tmp_path):
    dataset = load_dataset(FOLDER / "dataset")
    assert dataset_contents(dataset) == stored("dataset.json")
    save_dataset(dataset, tmp_path)
    assert dataset_contents(load_dataset(tmp_path)) == stored("dataset.json")


@pytest.mark.parametrize("name", racers.OPTIONS)
def test_a_finished_race_resumes_without_paying(journal, name):
    result, paid = racers.play(journal, name)
    assert paid == []
    expected = stored("race.json")["results"][name]
    assert (result.best, result.spent, result.evaluations) == (
        expected["best"],
        expected["spent"],
        expected["evaluations"],
    )
    assert [estimate.measurements for estimate in result.estimates] == expected["measurements"]
    assert [estimate.outages for estimate in result.estimates] == expected["outages"]
    means = [estimate.measured_mean for estimate in result.estimates]
    assert means == pytest.approx(expected["measured_means"])


def test_a_killed_race_pays_only_for_what_was_lost(journal):
    lines = journal.read_bytes().splitlines(keepends=True)
    journal.write_bytes(b"".join(lines[:-10]) + lines[-10][:30])
    result, paid = racers.play(journal, "priced")
    assert len(paid) == 10
    outcomes = labels(dataset_contents(load_dataset(journal)))[2]
    assert sorted(outcomes) == sorted(labels(stored("race.json")["imported"])[2])
    assert result.spent == stored("race.json")["results"]["priced"]["spent"]
    assert racers.play(journal, "priced")[1] == []


def test_the_race_journal_imports(journal):
    assert labels(dataset_contents(load_dataset(journal))) == labels(stored("race.json")["imported"])
