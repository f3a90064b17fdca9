import dataclasses
import itertools

import numpy as np
import pytest

from flowodds import Task, Workflow, check
from flowodds.storage.journal import journal_dataset
from flowodds_search import Caps, adaptflow, run_winner
from flowodds_search.adaptflow import archive, loop
from flowodds_search.adaptflow.clustering import cluster_tasks, k_means
from flowodds_search.adaptflow.seeds import SEED_CALLS, seed_designs
from search.fake_llm import CAREFUL, ScriptedChat, design_reply, is_optimizer, scripted, sums

SMALL = adaptflow.Settings(clusters=1, outer=1, inner=2, race_share=1, drafts=2)
SEEDS = seed_designs("a number")


@pytest.fixture
def one_seed(monkeypatch):
    """Every run starts a process, so most tests start from one seed."""
    monkeypatch.setattr(loop, "seed_designs", lambda answer_format: SEEDS[:1])


def proposing(*replies):
    """An optimizer that gives these replies, and then good ones."""
    queue = iter(replies)
    return ScriptedChat(lambda messages: (is_optimizer(messages) and next(queue, None)) or scripted(messages))


def prompts_of(chat):
    return [request.messages[-1]["content"] for request in chat.requests if is_optimizer(request.messages)]


def test_the_seeds_run_and_have_no_defects(open_session):
    session = open_session()
    results = [next(run_winner(session, seed, sums(1, 1), grader="number")) for seed in SEEDS]
    assert [result.score for result in results] == [1] * 6
    assert [list(check(Workflow.from_code(seed.code))) for seed in SEEDS] == [[]] * 6
    assert sum(result.usage.calls for result in results) == SEED_CALLS[0]


@pytest.mark.parametrize("with_scorer", [False, True])
def test_it_finds_the_better_workflow(open_session, scorer, one_seed, with_scorer):
    chat = ScriptedChat()
    result = adaptflow.search(
        open_session(chat),
        sums(6),
        held_out=sums(2, 100),
        scorer=scorer if with_scorer else None,
        settings=SMALL,
    )
    assert (result.reason, result.winner.name) == ("finished", "Careful")
    assert result.held_out.scores == result.adapted_held_out.scores == [1, 1]
    assert result.spent.calls == len(chat.requests)
    *searching, adapting = prompts_of(chat)
    assert not any("What is 100" in prompt for prompt in searching)
    assert "What is 100" in adapting
    assert "301" not in adapting


@pytest.mark.parametrize(("while_improving", "steps"), [(False, 1), (True, 2)])
def test_the_inner_loop_ends_by_its_rule(open_session, one_seed, while_improving, steps):
    chat = ScriptedChat()
    settings = dataclasses.replace(SMALL, inner=5, while_improving=while_improving)
    adaptflow.search(open_session(chat), sums(2), settings=settings)
    assert sum("one new workflow" in prompt for prompt in prompts_of(chat)) == steps


@pytest.mark.parametrize(("concurrency", "steps"), [(4, 1), (32, 4)])
def test_a_wide_endpoint_takes_several_inner_steps_together(open_session, one_seed, concurrency, steps):
    chat, settings = ScriptedChat(), dataclasses.replace(SMALL, inner=6)
    adaptflow.search(open_session(chat, concurrency=concurrency), sums(1), settings=settings)
    assert sum("one new workflow" in prompt for prompt in prompts_of(chat)) == steps


def test_the_merge_sees_each_clusters_score_and_adaptation_can_describe_first(open_session, one_seed):
    def script(messages):
        is_describing = '"description"' in messages[-1]["content"]
        return '{"description": "Sums of two numbers."}' if is_describing else scripted(messages)

    chat = ScriptedChat(script)
    tasks = [Task(t.text, id=t.id, data={**t.data, "odd": t.data["answer"] % 2}) for t in sums(5)]
    settings = dataclasses.replace(SMALL, inner=1, cluster_field="odd", describe_clusters=True)
    adaptflow.search(open_session(chat), tasks[:4], held_out=tasks[4:], settings=settings)
    *_, merging, describing, adapting = prompts_of(chat)
    assert merging.count("(score 100.0%)") == 2
    assert "Carrying is the weak spot" in merging
    assert tasks[4].text in describing
    assert "Sums of two numbers." in adapting
    assert tasks[4].text not in adapting


def test_a_clusters_best_can_win_when_a_cap_comes_before_the_merge(open_session, one_seed):
    """The seed takes 6 calls and each cluster's step 4, so the merge gets none of the 14 open."""
    tasks = [Task(t.text, id=t.id, data={**t.data, "half": n // 3}) for n, t in enumerate(sums(6))]
    chat = ScriptedChat(lambda m: design_reply(CAREFUL) if is_optimizer(m) else scripted(m))
    session = open_session(chat, caps=Caps(calls=16), concurrency=1)
    result = adaptflow.search(session, tasks, settings=dataclasses.replace(SMALL, cluster_field="half"))
    assert (result.reason, result.winner.name) == ("cap", "Careful")


def test_reflection_is_shown_real_failures(open_session, one_seed):
    careless = [design_reply(CAREFUL.format(variant=n).replace("CARRY", "skim")) for n in range(3)]
    chat = proposing(*careless)
    result = adaptflow.search(open_session(chat), sums(2), settings=SMALL)
    assert "Task: What is 0 plus 1?\nExpected: 1\nProduced: 2" in prompts_of(chat)[-1]
    assert "What is 1 plus" not in prompts_of(chat)[-1]
    assert "CARRY" in result.winner.code


def test_defects_go_back_to_the_optimizer_before_any_execution(open_session, scorer, one_seed, tmp_path):
    chat = proposing(design_reply(CAREFUL.replace("return answer", "return anser")))
    session = open_session(chat, journal=tmp_path / "j", concurrency=1)
    result = adaptflow.search(session, sums(3), scorer=scorer, settings=SMALL)
    assert result.notes[0].endswith("optimizer replies were unusable")
    assert any("cannot be used" in prompt and "anser" in prompt for prompt in prompts_of(chat))
    assert not any(
        "anser" in workflow.code for workflow in journal_dataset(tmp_path / "j").workflows.values()
    )


def test_hostile_proposals_fail_alone_and_the_search_goes_on(
    open_session, sandbox, one_seed, tmp_path, monkeypatch
):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-made-up-key")
    bodies = [
        "while True: pass",
        "return len(bytearray(2**33))",
        "while True: print('x' * 9999)",
        "import os; return os.environ['OPENAI_API_KEY']",
    ]
    chat = proposing(*(design_reply(f"def forward(self, taskInfo):\n    {body}") for body in bodies))
    session = open_session(chat, journal=tmp_path / "j", sandbox=dataclasses.replace(sandbox, seconds=1))
    result = adaptflow.search(session, sums(1), settings=dataclasses.replace(SMALL, inner=3))
    assert (result.reason, result.winner.name) == ("finished", "Careful")
    errors = " ".join(stored.error or "" for stored in session.receipts.results.values())
    assert all(
        cause in errors for cause in ("ran for more than", "MemoryError", "wrote more than", "KeyError")
    )
    assert "sk-made-up-key" not in (tmp_path / "j").read_text()


@pytest.mark.parametrize("with_scorer", [False, True])
def test_an_optimizer_that_writes_nonsense_stops_the_search_early(
    open_session, scorer, one_seed, with_scorer
):
    junk = itertools.cycle(["Sure!", '{"code": 5}', design_reply("def forward(self:"), '{"code": "def f'])
    chat = ScriptedChat(lambda messages: next(junk) if is_optimizer(messages) else scripted(messages))
    result = adaptflow.search(
        open_session(chat),
        sums(2),
        held_out=sums(1, 9),
        scorer=scorer if with_scorer else None,
        settings=dataclasses.replace(SMALL, outer=3, inner=6),
    )
    assert (result.reason, result.winner) == ("failure", SEEDS[0])
    assert "gave nothing usable" in result.message
    assert len(prompts_of(chat)) == 8


def test_a_cap_ends_with_the_best_so_far_and_a_held_out_score(open_session):
    result = adaptflow.search(open_session(caps=Caps(calls=10)), sums(4), held_out=sums(1, 9), settings=SMALL)
    assert (result.reason, result.winner.name, result.held_out.scores) == ("cap", SEEDS[0].name, [1])
    assert result.spent.calls <= 10


def test_a_long_archive_is_shortened_but_keeps_what_matters(open_session):
    designs = [adaptflow.Design(f"design {n}", "", f"# {n}" + " " * 5000 + "#") for n in range(20)]
    kept = archive.Archive(sums(1), archive.Runs(open_session(), None, None), 0)
    kept.add(designs)
    assert [entry.split()[2] for entry in kept.listing(keep=[designs[3]])] == ["3", "17", "18", "19"]


def test_clustering(scorer):
    points = np.repeat(np.eye(3), 5, axis=0) + np.random.default_rng(0).normal(0, 0.05, (15, 3))
    labels = k_means(points, 3, seed=0).reshape(3, 5)
    assert (labels == labels[:, :1]).all()
    assert len(set(labels[:, 0])) == 3
    twins = [Task("same", id=n, data={"topic": n % 2}) for n in range(3)]
    assert cluster_tasks(twins, 6, None, scorer, 0) == [twins]
    assert cluster_tasks(twins, 6, "topic", scorer, 0) == [twins[::2], twins[1:2]]
