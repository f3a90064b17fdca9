import itertools
from types import SimpleNamespace

import gepa
import pytest
from gepa.strategies.proposal_sampling import SameParentSampling

from flowodds import Workflow
from flowodds.errors import InputError
from flowodds_search.integrations.gepa import ScreeningProposer, reflect_with
from integrations.doubles import OpinionatedScorer, prompt_of

TRAIN = [{"input": f"train {number}", "number": number} for number in range(10)]
VALIDATION = [{"input": f"check {number}", "number": number} for number in range(20)]
FAVOURS_CAREFUL = OpinionatedScorer(lambda prompt: 0.8 if "careful" in prompt else 0.4)


class Adapter:
    """Careful prompts solve nine tasks in ten, and the others two."""

    propose_new_texts = None

    def __init__(self, scale=1.0):
        self.paid, self._scale = {}, scale

    def evaluate(self, batch, candidate, capture_traces=False):
        prompt = " ".join(candidate.values())
        scores = [self._scale * (e["number"] % 10 < (9 if "careful" in prompt else 2)) for e in batch]
        self.paid.setdefault(prompt, {}).update(zip((e["input"] for e in batch), scores, strict=True))
        return gepa.EvaluationBatch([e["number"] for e in batch], scores, [{}] * len(batch))

    def make_reflective_dataset(self, candidate, batch, names):
        return {name: [{"Feedback": "wrong"}] for name in names}


def drafting(*styles):
    drafts = (f"{style} {number}" for number, style in enumerate(itertools.cycle(styles)))
    return lambda candidate, feedback, names: {name: next(drafts) for name in names}


def run(proposer, adapter=None, seed_candidate=None, **options):
    adapter = adapter or Adapter()
    options = {"callbacks": [proposer], "max_metric_calls": 120, "skip_perfect_score": False, **options}
    result = gepa.optimize(
        seed_candidate or {"system": "plain"},
        TRAIN,
        VALIDATION,
        adapter=adapter,
        custom_candidate_proposer=proposer,
        logger=SimpleNamespace(log=lambda message: None),
        **options,
    )
    return result, adapter


def learned(proposer):
    """The count and the total of the scores that the proposer holds for each prompt."""
    estimates = zip(proposer.race.candidates, proposer.race.result().estimates, strict=True)
    return {
        prompt_of(workflow): (estimate.measurements, round(estimate.measured_mean * estimate.measurements))
        for workflow, estimate in estimates
        if estimate.measurements
    }


def paid(adapter, scale=1):
    return {prompt: (len(scores), sum(scores.values()) / scale) for prompt, scores in adapter.paid.items()}


def test_only_the_most_promising_draft_is_paid_for():
    draft = drafting("hasty", "hasty", "careful", "hasty")
    proposer = ScreeningProposer(draft, TRAIN, VALIDATION, scorer=FAVOURS_CAREFUL, drafts=4)
    result, adapter = run(proposer)
    assert result.best_candidate["system"].startswith("careful")
    assert not any("hasty" in prompt for prompt in adapter.paid)
    assert proposer.drafted == 4 * (len(adapter.paid) - 1)
    assert proposer.race.spent == 0


@pytest.mark.parametrize(
    "options",
    [{}, {"sampling_strategy": SameParentSampling(3)}, {"use_merge": True}],
    ids=["default", "several proposals", "merges"],
)
def test_every_score_is_credited_to_the_right_candidate(options):
    draft = drafting("hasty", "careful", "hasty")
    proposer = ScreeningProposer(draft, TRAIN, VALIDATION, scorer=FAVOURS_CAREFUL, drafts=1)
    _, adapter = run(proposer, seed_candidate={"plan": "plain", "solve": "plain"}, **options)
    assert len(adapter.paid) > 3
    assert learned(proposer) == paid(adapter)


def test_scores_overrule_a_wrong_scorer():
    scorer = OpinionatedScorer(lambda prompt: 0.4 if "careful" in prompt else 0.6)
    draft = drafting("hasty", "careful", "hasty")
    proposer = ScreeningProposer(draft, TRAIN, VALIDATION, scorer=scorer, drafts=3)
    _, adapter = run(proposer, seed_candidate={"system": "careful seed"}, max_metric_calls=200)
    styles = [prompt.split()[0] for prompt in adapter.paid]
    assert styles[-10:] == ["careful"] * 10


def test_a_resumed_run_brings_its_validation_scores(tmp_path):
    def proposer():
        return ScreeningProposer(drafting("careful"), TRAIN, VALIDATION, scorer=FAVOURS_CAREFUL)

    first, _ = run(proposer(), run_dir=str(tmp_path), max_metric_calls=60)
    run(second := proposer(), run_dir=str(tmp_path), max_metric_calls=first.total_metric_calls + 1)
    assert learned(second)[first.best_candidate["system"]][0] >= len(VALIDATION)


def test_gepas_own_reflection_writes_the_drafts():
    replies, requests = itertools.cycle(["```\nhasty\n```", "```\ncareful\n```"]), []
    draft = reflect_with(lambda prompt: requests.append(prompt) or next(replies))
    result, _ = run(ScreeningProposer(draft, TRAIN, VALIDATION, scorer=FAVOURS_CAREFUL), max_metric_calls=40)
    assert result.best_candidate == {"system": "careful"}
    assert "plain" in requests[0]
    assert "wrong" in requests[0]


def test_no_minibatch_is_paid_for_broken_or_unchanged_drafts():
    sound = "def forward(self, taskInfo):\n    return LLMAgentBase(['answer'], 'A')([taskInfo], 'Go')[0]"
    sources = itertools.cycle(["def forward(:", sound])
    proposer = ScreeningProposer(
        lambda *arguments: {"code": next(sources)},
        TRAIN,
        VALIDATION,
        scorer=FAVOURS_CAREFUL,
        to_workflow=lambda candidate: Workflow.from_code(candidate["code"]),
    )
    _, adapter = run(proposer, seed_candidate={"code": sound}, max_metric_calls=30)
    assert proposer.drafted > 0
    assert list(adapter.paid) == [sound]


def test_a_failed_draft_does_not_waste_the_earlier_ones():
    def draft(*arguments):
        if proposer.drafted % 2 == 0:
            raise ConnectionError
        return {"system": "careful"}

    proposer = ScreeningProposer(draft, TRAIN, VALIDATION, scorer=FAVOURS_CAREFUL)
    with pytest.warns(RuntimeWarning, match="drafting failed"):
        result, _ = run(proposer, max_metric_calls=40)
    assert result.best_candidate == {"system": "careful"}


def test_scores_are_rescaled_or_refused():
    options = {"scorer": FAVOURS_CAREFUL}
    proposer = ScreeningProposer(drafting("careful"), TRAIN, VALIDATION, score_range=(0, 10), **options)
    _, adapter = run(proposer, Adapter(scale=10))
    assert learned(proposer) == paid(adapter, scale=10)
    with pytest.warns(RuntimeWarning, match="score_range"):
        run(ScreeningProposer(drafting("careful"), TRAIN, VALIDATION, **options), Adapter(scale=10))


def test_outages_are_not_learned_from():
    proposer = ScreeningProposer(
        drafting("careful"),
        TRAIN,
        VALIDATION,
        scorer=FAVOURS_CAREFUL,
        is_outage=lambda output: output % 10 == 9,
    )
    result, _ = run(proposer)
    count, total = learned(proposer)[result.best_candidate["system"]]
    assert count == total >= 18


def test_forgetting_the_callback_warns():
    proposer = ScreeningProposer(drafting("careful"), TRAIN, VALIDATION, scorer=FAVOURS_CAREFUL)
    with pytest.warns(RuntimeWarning, match="callbacks"):
        run(proposer, callbacks=None, max_metric_calls=30)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"trainset": [{"x": 1}]}, "task_text"),
        ({"trainset": iter(TRAIN)}, "must be lists"),
        ({"scorer": None}, "Scorer.load"),
        ({"drafts": 0}, "drafts"),
        ({"score_range": (1, 0)}, "score_range"),
    ],
)
def test_bad_arguments_are_named(change, message):
    with pytest.raises(InputError, match=message):
        ScreeningProposer(drafting("careful"), **{"trainset": TRAIN, "scorer": FAVOURS_CAREFUL, **change})


def test_it_can_wrap_an_adapters_own_proposer():
    adapter = Adapter()
    proposer = ScreeningProposer(drafting("hasty", "careful"), TRAIN, VALIDATION, scorer=FAVOURS_CAREFUL)
    adapter.propose_new_texts = proposer
    result, _ = run(None, adapter, callbacks=[proposer], max_metric_calls=40)
    assert result.best_candidate["system"].startswith("careful")
    assert learned(proposer) == paid(adapter)
