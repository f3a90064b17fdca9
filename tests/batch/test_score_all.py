import csv

import pytest

from cli.commands import TASKS, write_candidates
from flowodds import Scorer, Workflow, load, load_tasks
from flowodds.batch import save_ranking, score_all, workers
from flowodds.batch.jobs import Job, in_batches
from flowodds.errors import InputError

TEXTS = [task.text for task in load_tasks(TASKS)]


@pytest.fixture
def candidates(tmp_path):
    return load(write_candidates(tmp_path / "w.jsonl", 12))


def test_a_stream_is_ranked_as_the_scorer_ranks_a_list(candidates, tmp_path):
    expected, sizes = Scorer.load().rank(candidates, TEXTS), []
    with score_all(iter(candidates), TEXTS, leaders=2, progress=sizes.append) as ranking:
        assert [row["score"] for row in ranking.rows()] == pytest.approx(
            [r.score for r in expected], abs=1e-6
        )
        assert ranking.leaders() == [ranked.workflow for ranked in expected[:2]]
        with pytest.raises(IndexError, match="ranks start at 1"):
            ranking.row(0)
        save_ranking(ranking, tmp_path / "best.csv", top=1)
        with pytest.raises(InputError, match="format must be"):
            save_ranking(ranking, tmp_path / "best.xlsx")
    [row] = csv.DictReader((tmp_path / "best.csv").read_text().splitlines())
    assert (row["id"], sizes) == (expected[0].workflow.id, [12])


@pytest.mark.parametrize(
    ("workflows", "tasks", "options", "cause"),
    [
        (["def forward"], TEXTS, {}, r"workflows\[0\] is a str"),
        ([], [], {}, "at least one task"),
        ([], "One task?", {}, "not a single str"),
        ([], {"text": "One task?"}, {}, "not a single dict"),
        ("candidates.jsonl", TEXTS, {}, "workflows must be a list"),
        ([], TEXTS, {"scorer": "folder"}, "Scorer.load"),
        ([], TEXTS, {"ray": True}, "flowodds.batch.Ray"),
        ([], TEXTS, {"leaders": -1}, "must be a count"),
        ([], TEXTS, {"workers": 0}, "positive integer"),
    ],
)
def test_bad_arguments(workflows, tasks, options, cause):
    with pytest.raises(InputError, match=cause):
        score_all(workflows, tasks, **options)


def test_a_job_carries_what_its_scorer_has_learned_to_another_device(candidates):
    plain = Scorer.load(device="auto", llms={"mine": {"ability": 150}})
    job = Job(plain.adapt([(candidates[0], text, 0) for text in TEXTS]), TEXTS, "mine")
    moved = Job.unpickled(job.pickled("cpu"))
    assert moved.score(candidates) == job.score(candidates) != Job(plain, TEXTS, "mine").score(candidates)
    with pytest.raises(InputError, match="device must be"):
        Job.unpickled(job.pickled("abacus"))


@pytest.mark.parametrize("workers_featurise", [True, False], ids=["token table", "transformer"])
def test_workers_trace_while_one_process_runs_the_network(candidates, monkeypatch, workers_featurise):
    candidates.append(candidates[-1])
    expected = Job(Scorer.load(), TEXTS, "gpt-4o").score(candidates).rows
    if not workers_featurise:
        monkeypatch.setattr(workers, "TokenTable", type(None))
    monkeypatch.setattr(Workflow, "trace_once", lambda _: pytest.fail("traced beside the network"))
    results = workers.score_overlapped(Job(Scorer.load(), TEXTS, "gpt-4o"), in_batches(candidates, 5), 1)
    found = [row for _, result in results for row in result.rows]
    assert [row.score for row in found] == pytest.approx([row.score for row in expected], abs=1e-6)
    assert [row[2:] for row in found] == [row[2:] for row in expected]
