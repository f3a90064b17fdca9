"""The racing policy inside the real GEPA engine."""

import itertools
import math
import random
from collections import Counter
from types import SimpleNamespace

import gepa
import httpx
import openai
import pytest
from gepa.adapters.default_adapter.default_adapter import DefaultAdapter
from gepa.strategies.proposal_sampling import SameParentSampling
from openai.types.chat import ChatCompletion

from flowodds.errors import InputError
from flowodds.racing import OutageError
from flowodds_search.integrations.gepa import RacingPolicy, answer_only, reflect_with
from integrations.doubles import OpinionatedScorer

TRAIN = [{"input": f"train {n}", "answer": "right", "additional_context": {}} for n in range(12)]
VALIDATION = [{"input": f"check {n}", "answer": "right", "additional_context": {}} for n in range(60)]
QUIET = SimpleNamespace(log=lambda message: None)


def refusal(status, message):
    response = httpx.Response(status, request=httpx.Request("POST", "http://127.0.0.1/v1"))
    return openai.APIStatusError(message, response=response, body={"message": message})


class Adapter:
    """A prompt starts with its chance of solving an example. Reflection gives the next of `chances`."""

    def __init__(self, *chances, fault=lambda adapter, prompt, example: None):
        self._chances, self.fault, self.paid, self.drafts = chances, fault, [], 0

    def solves(self, prompt, example):
        return float(random.Random(prompt + example["input"]).random() < float(prompt.split()[0]))

    def evaluate(self, batch, candidate, capture_traces=False):
        prompt = candidate["system"]
        self.paid += [(prompt, example["input"]) for example in batch]
        outputs = [self.fault(self, prompt, example) or "reply" for example in batch]
        scores = [self.solves(prompt, e) * (o == "reply") for e, o in zip(batch, outputs, strict=True)]
        return gepa.EvaluationBatch(outputs, scores, outputs, [{"right": score} for score in scores])

    def make_reflective_dataset(self, candidate, batch, names):
        assert set(batch.trajectories) <= {"reply", "down"}
        return {name: [] for name in names}

    def propose_new_texts(self, candidate, feedback, names):
        self.drafts += 1
        return {names[0]: f"{self._chances[(self.drafts - 1) % len(self._chances)]} draft {self.drafts}"}


def run(adapter, calls=200, seed_prompt="0.3 seed", valset=VALIDATION, policy=None, **options):
    racing = RacingPolicy(adapter, TRAIN, valset, backoff=0, **(policy or {}))
    options = {**racing.options, "logger": QUIET, "skip_perfect_score": False, **options}
    return gepa.optimize({"system": seed_prompt}, TRAIN, valset, max_metric_calls=calls, **options), racing


def assert_only_real_scores(result, adapter, valset=VALIDATION):
    for candidate, scores in zip(result.candidates, result.val_subscores, strict=True):
        assert scores == {place: adapter.solves(candidate["system"], valset[place]) for place in scores}
    for place, front in result.per_val_instance_best_candidates.items():
        met = {index: scores[place] for index, scores in enumerate(result.val_subscores) if place in scores}
        assert front == {index for index, score in met.items() if score == max(met.values())}


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"frontier_type": "cartesian"},
        {"frontier_type": "hybrid"},
        {"sampling_strategy": SameParentSampling(2)},
    ],
    ids=["default", "cartesian", "hybrid", "parallel"],
)
def test_the_best_gets_the_examples_and_every_call_is_counted(options):
    adapter = Adapter(0.2, 0.3, 0.9, 0.3, *[0.25] * 40)
    result, policy = run(adapter, **options)
    assert result.best_candidate == {"system": "0.9 draft 3"}
    assert result.total_metric_calls == len(adapter.paid) <= 200
    met = [len(scores) for scores in result.val_subscores]
    assert len(met) > 4 and met[result.best_idx] == max(met) > 3 * sorted(met)[len(met) // 2]
    validated = Counter(pair for pair in adapter.paid if "check" in pair[1] and "seed" not in pair[0])
    assert set(validated.values()) == {1}
    assert_only_real_scores(result, adapter)
    scores = result.val_subscores[result.best_idx]
    measured = sum(scores.values()) / len(scores)
    assert result.val_aggregate_scores[result.best_idx] == measured
    assert result.val_aggregate_subscores[result.best_idx]["right"] == pytest.approx(measured)
    assert policy.result().best == result.best_idx


def test_a_lucky_candidate_with_few_examples_is_not_returned():
    """GEPA's result goes by plain means, whatever the policy says is best."""

    class Lucky(Adapter):
        def solves(self, prompt, example):
            return 1.0 if "draft 9" in prompt else super().solves(prompt, example)

    adapter = Lucky(*[0.1] * 9)
    policy = RacingPolicy(adapter, TRAIN, VALIDATION)
    # Another stopper ends the run before the newcomer is raced.
    options = {**policy.options, "stop_callbacks": [lambda state: adapter.drafts == 9, policy]}
    options["acceptance_criterion"] = SimpleNamespace(should_accept=lambda proposal, state: True)
    result = gepa.optimize(
        {"system": "0.9 seed"}, TRAIN, VALIDATION, logger=QUIET, skip_perfect_score=False, **options
    )
    assert list(result.val_subscores[9].values()) == [1, 1, 1]
    assert result.val_aggregate_scores[0] < 1
    assert result.best_idx == 0


def test_a_misleading_scorer_does_not_choose_the_winner():
    scorer = OpinionatedScorer(lambda prompt: 1 - float(prompt.split()[0]))
    result, policy = run(Adapter(0.2, 0.9, *[0.3] * 40), calls=150, policy={"scorer": scorer})
    assert result.best_candidate == {"system": "0.9 draft 2"}
    assert policy.result().estimates[result.best_idx].predicted == pytest.approx(0.1)


@pytest.mark.filterwarnings("ignore:all .* validation scores")
def test_examples_that_a_prompt_was_written_from_are_no_evidence_for_it():
    class Memorising(Adapter):
        def evaluate(self, batch, candidate, capture_traces=False):
            self.last = [example["input"] for example in batch]
            return super().evaluate(batch, candidate, capture_traces)

        def propose_new_texts(self, candidate, feedback, names):
            return {"system": f"{candidate['system']} {', '.join(self.last)},"}

        def solves(self, prompt, example):
            return float(f"{example['input']}," in prompt)

    result, policy = run(Memorising(), calls=120)
    estimates = policy.result().estimates
    assert {estimate.measured_mean for estimate in estimates} == {0}
    assert sum(one.measurements for one in estimates) > sum(map(len, result.val_subscores))


def test_the_training_set_may_serve_for_validation():
    adapter = Adapter(0.2, 0.95, *[0.2] * 40)
    result, _ = run(adapter, calls=80, valset=None)
    assert result.best_candidate == {"system": "0.95 draft 2"}
    assert_only_real_scores(result, adapter, TRAIN)


def test_merges_work_on_partial_scores():
    class TwoParts(Adapter):
        def evaluate(self, batch, candidate, capture_traces=False):
            """Each part, once rewritten, solves its own third of the examples."""
            parts = [candidate["system"], candidate["second"], "old"]
            scores = [float(parts[int(example["input"].split()[1]) % 3] != "old") for example in batch]
            return gepa.EvaluationBatch(scores, scores, ["reply"] * len(batch))

    def selector(state, *others):
        return [["system", "second"][state.i % 2]]

    policy = RacingPolicy(TwoParts(1), TRAIN, VALIDATION)
    result = gepa.optimize(
        {"system": "old", "second": "old"},
        TRAIN,
        VALIDATION,
        max_metric_calls=200,
        logger=QUIET,
        use_merge=True,
        module_selector=selector,
        **policy.options,
        candidate_selection_strategy=SimpleNamespace(select_candidate_idx=lambda state: 0),
    )
    assert len(result.parents[result.best_idx]) == 2
    assert "old" not in result.best_candidate.values()


@pytest.mark.parametrize("marked", ["by the user", "by an exception", "by NaN"])
def test_an_outage_that_the_adapter_scores_is_never_a_zero(marked):
    class Flaky(Adapter):
        def evaluate(self, batch, candidate, capture_traces=False):
            found = super().evaluate(batch, candidate, capture_traces)
            down = [place for place, output in enumerate(found.outputs) if output == "down"]
            found.outputs = list(found.outputs)
            for place in down:
                if marked == "by NaN":
                    found.scores[place] = math.nan
                elif marked == "by an exception":
                    found.outputs[place] = refusal(503, "overloaded")
            return found

    adapter = Flaky(0.9, 0.8, fault=lambda adapter, *_: "down" if len(adapter.paid) % 4 == 1 else None)
    options = {"is_outage": lambda output: output == "down"} if marked == "by the user" else {}
    result, _ = run(adapter, calls=90, seed_prompt="1 seed", policy=options)
    assert sum(map(len, result.val_subscores)) > 20
    assert_only_real_scores(result, adapter)


@pytest.mark.parametrize(
    ("status", "message"),
    [
        (400, "Your credit balance is too low"),
        (402, "Pay first"),
        (422, "Insufficient balance"),
        (503, "Busy"),
    ],
)
def test_a_lasting_outage_stops_the_run_which_resumes_from_its_folder(status, message, tmp_path):
    def fail_later(adapter, prompt, example):
        if len(adapter.paid) > 50:
            raise refusal(status, message)

    adapter = Adapter(0.9, *[0.2] * 40, fault=fail_later)
    with pytest.warns(RuntimeWarning, match=f"outages stopped GEPA early.*{message}"):
        first, before = run(adapter, calls=130, run_dir=str(tmp_path))
    assert len(adapter.paid) < 80
    assert_only_real_scores(first, adapter)

    adapter.fault, adapter.paid = lambda *_: None, []
    again, restored = run(adapter, calls=first.total_metric_calls, run_dir=str(tmp_path))
    counts = [[one.measurements for one in policy.result().estimates] for policy in (before, restored)]
    assert counts[0] == counts[1] and len(adapter.paid) == 1
    assert again.best_idx == first.best_idx

    adapter.paid = []
    second, policy = run(adapter, calls=130, run_dir=str(tmp_path))
    assert second.best_candidate == {"system": "0.9 draft 1"} and policy.cause is None
    assert_only_real_scores(second, adapter)
    known = {
        (candidate["system"], VALIDATION[place]["input"])
        for candidate, scores in zip(first.candidates, first.val_subscores, strict=True)
        for place in scores
    }
    assert not known.intersection(adapter.paid[1:])


def test_a_blip_that_fails_a_large_batch_stops_nothing():
    evaluations = itertools.count()

    def blip(adapter, prompt, example):
        if next(evaluations) % 50 == 49:
            raise refusal(503, "Busy")

    adapter, valset = Adapter(0.9, *[0.2] * 40, fault=blip), [{"input": f"check {n}"} for n in range(300)]
    result, policy = run(adapter, calls=500, valset=valset)
    assert policy.cause is None and result.best_candidate == {"system": "0.9 draft 1"}
    assert_only_real_scores(result, adapter, valset)


def test_an_example_that_fails_for_everyone_is_not_taken_for_a_lasting_outage():
    adapter = Adapter(1, fault=lambda adapter, prompt, example: "down" if example is VALIDATION[0] else None)
    _, policy = run(
        adapter, calls=150, valset=VALIDATION[:4], policy={"is_outage": lambda output: output == "down"}
    )
    assert policy.cause is None and adapter.drafts > 8


def test_an_error_inside_a_200_is_an_outage():
    def ask(messages):
        completion = ChatCompletion.construct(error={"code": 402, "message": "Insufficient credits"})
        return completion.choices[0].message.content

    with pytest.raises(OutageError, match="Insufficient credits"):
        run(DefaultAdapter(ask), reflection_lm=ask)


def test_one_moderated_example_ends_nothing_and_an_overlong_prompt_scores_zero():
    def refuse(adapter, prompt, example):
        if example["input"] in ("train 1", first):
            raise refusal(403, "Your input was flagged by moderation")
        if example["input"] == "check 7":
            raise refusal(400, "The maximum context length is 8192 tokens")

    adapter = Adapter(1, *[0.2] * 40, fault=refuse)
    policy = RacingPolicy(adapter, TRAIN, VALIDATION)
    policy.on_optimization_start({"trainset_size": len(TRAIN), "valset_size": len(VALIDATION)})
    [place] = policy.get_seed_eval_batch(None)
    first = VALIDATION[place]["input"]
    result, policy = run(adapter, calls=300)
    assert policy.cause is None
    assert result.val_subscores[result.best_idx] == {n: float(n != 7) for n in range(60) if n != place}


def test_an_adapters_own_error_is_raised():
    with pytest.raises(ZeroDivisionError):
        run(Adapter(0.5, fault=lambda adapter, *_: len(adapter.paid) > 10 and 1 / 0))


@pytest.mark.filterwarnings("ignore:all .* validation scores")
def test_a_reflection_lm_that_keeps_failing_does_not_use_up_the_budget():
    def reflect(prompt):
        raise refusal(402, "Pay first")

    with pytest.warns(RuntimeWarning, match="8 reflections in a row gave no text"):
        result, _ = run(DefaultAdapter(lambda messages: "wrong"), calls=5000, reflection_lm=reflect)
    assert result.total_metric_calls < 100


@pytest.mark.parametrize(
    ("reply", "texts"),
    [
        ("<think>Maybe ```Guess.``` No.</think>\n```\nCheck it.\n```", ["Check it."]),
        ("Maybe ```Guess.``` No.</think>\n```\nCheck it.\n```", ["Check it."]),
        ("<think>Maybe ```Guess.```", []),
        (None, []),
    ],
)
def test_reasoning_is_never_the_reflections_answer(reply, texts):
    drafted = reflect_with(lambda prompt: reply)(
        {"system": "Old."}, {"system": [{"Feedback": "no"}]}, ["system"]
    )
    assert list(drafted.values()) == texts
    adapter = DefaultAdapter(lambda messages: "wrong")
    result, _ = run(adapter, calls=30, seed_prompt="Old.", reflection_lm=answer_only(lambda prompt: reply))
    assert [candidate["system"] for candidate in result.candidates] == ["Old.", *texts]


def test_mistakes_in_setting_up_are_named():
    adapter = Adapter(0.9)
    with pytest.raises(InputError, match=r"\*\*policy.options"):
        run(adapter, callbacks=None)
    with pytest.raises(InputError, match="the same trainset and valset"):
        gepa.optimize(
            {"system": "0.3"}, TRAIN, max_metric_calls=9, **RacingPolicy(adapter, TRAIN, VALIDATION).options
        )
    assert not adapter.paid
    with pytest.raises(InputError, match=r"\*\*policy.options"):
        run(adapter, stop_callbacks=None)
    with pytest.raises(InputError, match=r"gave 1\.0, outside score_range"):
        run(adapter, policy={"score_range": (0, 0.5)})
    with pytest.raises(InputError, match="DefaultAdapter"):
        RacingPolicy(lambda messages: "", TRAIN)


def test_a_run_in_which_nothing_scores_says_so_once():
    def reject(adapter, prompt, example):
        raise refusal(400, "There is no system role.")

    with pytest.warns(RuntimeWarning, match="scores so far are 0") as warned:
        run(Adapter(0.5, fault=reject))
    assert len(warned) == 1
