import itertools
from pathlib import Path

import numpy as np
import pytest

from flowodds import Task
from flowodds.errors import InputError
from flowodds_search import Caps, load_winner, raas, run_winner
from flowodds_search.files import user_object
from flowodds_search.raas import operators
from flowodds_search.raas.advantages import doubly_robust, draws_before_stop, should_stop
from flowodds_search.raas.controller import Adam, Controller
from flowodds_search.raas.supernet import Supernet
from flowodds_search.session import Job
from search.fake_llm import ScriptedChat, sums

ROLES = ["generate", "generate", "generate", "combine", "revise", "stop", "revise"]
CALCULATOR = raas.Operator(
    "Calculator",
    "Adds the numbers in the task with a tool.",
    apply=lambda state, _: state.add(
        str(sum(int(word.strip("?")) for word in state.task.text.split()[2::2]))
    ),
    calls=0,
)


def controller_and_samples(count):
    rng = np.random.default_rng(0)
    controller = Controller(Controller.initial_weights(4, 12, rng), rng.normal(size=(7, 12)), ROLES, 0.3, 2.0)
    return controller, [controller.sample(rng.normal(size=12), rng, 1)[0] for _ in range(count)]


@pytest.mark.parametrize("exact", [False, True])
def test_gradient_and_adam_match_autograd(exact):
    torch = pytest.importorskip("torch")
    controller, samples = controller_and_samples(12)
    coefficients = np.random.default_rng(1).normal(size=12)
    w = {name: torch.tensor(value, requires_grad=True) for name, value in controller.weights.items()}
    embeddings, unit = torch.tensor(controller.embeddings), lambda x: x / x.norm(dim=-1, keepdim=True)
    objective = 0
    for sample, coefficient in zip(samples, coefficients, strict=True):
        for layer, drawn in enumerate(sample.drawn):
            leader = sample.leaders[layer - 1]
            keys = embeddings @ w["operator"][layer] + w["operator_bias"][layer]
            keys = keys + embeddings[leader] @ w["previous"][layer] if layer else keys
            query = torch.tensor(sample.query) @ w["query"][layer] + w["query_bias"][layer]
            odds = torch.softmax(2.0 * unit(keys) @ unit(query), 0)
            np.testing.assert_allclose(odds.detach(), controller.probabilities(sample.query)[layer, leader])
            for position, operator in enumerate(drawn):
                left = 1 - odds[list(drawn[:position])].sum() if exact else 1
                objective = objective + coefficient * torch.log(odds[operator] / left)
    objective.backward()
    gradient = controller.gradient(samples, coefficients, exact=exact)
    stepped = Adam(0.01).ascend(controller.weights, gradient)
    torch.optim.Adam(w.values(), 0.01, maximize=True).step()
    for name, weight in w.items():
        assert np.abs(gradient[name]).max() > 0
        np.testing.assert_allclose(gradient[name], weight.grad, atol=1e-10)
        np.testing.assert_allclose(stepped[name], weight.detach(), atol=1e-7)


def test_sampling_follows_the_rules_of_the_supernet():
    controller, samples = controller_and_samples(300)
    for sample in samples:
        assert ROLES[sample.chosen[0]] == "generate"
        assert 5 not in sample.chosen
        assert not any(5 in drawn for drawn in sample.drawn[:-1])
        assert len(sample.drawn) == 4 or 5 in sample.drawn[-1]
        assert 5 not in sample.drawn[0] or sample.chosen == (0,)
        odds = controller.probabilities(sample.query)[0, 0, list(sample.drawn[0])]
        assert odds[:-1].sum() < 0.3 <= odds.sum()


@pytest.mark.parametrize("relative", [True, False])
@pytest.mark.parametrize("executed", [1, 2, 3, 5])
def test_estimated_advantages_are_unbiased_however_wrong_the_estimates(executed, relative):
    rewards, estimates = np.random.default_rng(0).normal(size=(2, 5))
    subsets = itertools.combinations(range(5), executed)
    average = np.mean(
        [doubly_robust(estimates, {i: rewards[i] for i in ran}, relative=relative) for ran in subsets], 0
    )
    np.testing.assert_allclose(average, rewards - relative * rewards.mean())


@pytest.mark.parametrize(
    ("scores", "tau", "literal", "stops"),
    [
        ([1, 1], 3, False, False),
        ([1], 1, False, False),
        ([0, 1, 1, 1], 3, False, True),
        ([1, 0, 1], 3, False, False),
        ([0, 0, 0], 3, False, False),
        ([0, 0, 0], 3, True, True),
        ([1, 1, 1], 0, False, False),
    ],
)
def test_the_stopping_rule(scores, tau, literal, stops):
    assert should_stop(scores, scores, tau, literal) == stops


@pytest.mark.parametrize("literal", [False, True])
@pytest.mark.parametrize("tau", [1, 2, 3, 4])
def test_members_run_together_only_where_the_rule_would_draw_them_all(tau, literal):
    for scores in itertools.product([0, 0.6, 1], repeat=6):
        for drawn in range(6):
            sooner = range(drawn + 1, min(drawn + draws_before_stop(scores[:drawn], tau, literal), 7))
            assert not any(should_stop(scores[:n], scores[:n], tau, literal) for n in sooner)
    assert draws_before_stop([1, 1, 1, 0], tau, literal) == (1 if literal else tau)


@pytest.mark.parametrize("with_scorer", [False, True])
def test_it_learns_to_use_the_users_tool_and_can_be_reloaded(open_session, scorer, tmp_path, with_scorer):
    def train(rate):
        settings = raas.Settings(
            domain="text", passes=6, logit_scale=3, layers=2, learning_rate=rate, shortlist=5 if rate else 1
        )
        session = open_session(ScriptedChat(lambda messages: "no idea"), concurrency=1)
        options = {"scorer": scorer if with_scorer else None, "operators": [CALCULATOR], "settings": settings}
        return raas.search(session, sums(16), held_out=sums(40, 50), **options)

    result = train(0.01)
    assert result.held_out.mean >= train(0).held_out.mean + 0.3
    result.save(tmp_path)
    loaded = load_winner(tmp_path, operators=[CALCULATOR])
    assert loaded.embedder.folder == tmp_path / "winner/scorer"
    assert [p.workflow for p in loaded.programs(sums(20, 200), "m")] == [
        p.workflow for p in result.winner.programs(sums(20, 200), "m")
    ]
    with pytest.raises(InputError, match="--operators"):
        load_winner(tmp_path)


def test_a_saved_winner_loads_when_operators_are_added(open_session, tmp_path, monkeypatch):
    result = raas.search(open_session(), sums(4), settings=raas.Settings(domain="text", passes=1))
    result.save(tmp_path)
    newer, text = raas.Operator("Newer", "From a later release."), operators.DOMAINS["text"]
    monkeypatch.setitem(operators.DOMAINS, "text", text._replace(operators=(newer, *text.operators)))
    loaded = load_winner(tmp_path, operators=[CALCULATOR])
    assert [p.workflow for p in loaded.programs(sums(9), "m")] == [
        p.workflow for p in result.winner.programs(sums(9), "m")
    ]


def test_a_cost_on_calls_teaches_thrift(open_session):
    def calls_after_training(call_weight):
        settings = raas.Settings(domain="text", passes=5, call_weight=call_weight)
        session = open_session(ScriptedChat(lambda messages: "no idea"), concurrency=1)
        policy = raas.search(session, sums(16), settings=settings).winner
        return sum(result.usage.calls for result in run_winner(session, policy, sums(30, 50)))

    assert calls_after_training(0.05) < 0.7 * calls_after_training(0)


def test_the_scorer_runs_only_part_of_each_cohort(open_session, scorer):
    runs = []
    for used in (None, scorer):
        session = open_session()
        raas.search(
            session,
            sums(8),
            scorer=used,
            settings=raas.Settings(domain="text", passes=1, tau=0, execute=2, shortlist=1),
        )
        runs.append(len(session.receipts.results))
    assert runs == [8 * 5, 8 * 2]


def test_a_cap_still_leaves_a_policy(open_session, scorer):
    session = open_session(caps=Caps(calls=100))
    result = raas.search(
        session, sums(12), held_out=sums(2, 50), scorer=scorer, settings=raas.Settings(domain="text")
    )
    assert result.reason == "cap"
    assert result.held_out.scores
    assert result.spent.calls <= 100


def test_a_bug_in_the_users_operator_stops_the_search_without_a_label(open_session):
    broken = raas.Operator("Generate", "Replaces the built-in.", apply=lambda state, _: 1 / 0)
    result = raas.search(open_session(), sums(8), operators=[broken], settings=raas.Settings(domain="text"))
    assert result.reason == "failure"
    assert "Generate failed: ZeroDivisionError" in result.message


def run_steps(open_session, domain, steps, task, replies, extra=()):
    queue = iter(replies)
    chat = ScriptedChat(lambda messages: next(queue))
    supernet = Supernet(domain, "code", extra)
    program = supernet.architecture(tuple(map(supernet.operators.index, steps)), "fake")
    (result,) = open_session(chat).measure([Job(program, task)], None)
    assert next(queue, None) is None
    return result.answer, "\n".join(
        message["content"] for request in chat.requests for message in request.messages
    )


def test_the_programmer_runs_its_code_and_retries(open_session):
    replies = ["5", "def solve(): return 1 / 0", "def solve(): return 6 * 7"]
    answer, seen = run_steps(open_session, "number", [operators.GENERATE], sums(1)[0], replies)
    assert answer.endswith("Answer: 42")
    assert "ZeroDivisionError" in seen


def test_repairs_use_public_examples_and_never_the_grading_tests(open_session):
    text = 'def double(x):\n    """\n    >>> double(2)\n    4\n    """\n'
    task = Task(text, data={"entry_point": "double", "test": "assert double(4321) == 8642"})
    replies = ["def double(x): return x", "def double(x): return 4"]
    answer, seen = run_steps(open_session, "code", [operators.GENERATE], task, replies)
    assert answer == replies[1]
    assert "double(2) should give 4" in seen
    assert "4321" not in seen


def test_the_ensemble_returns_the_chosen_member(open_session):
    replies = ["first", "second", "third", "Of these 3, the best is 2"]
    assert run_steps(open_session, "text", [operators.MULTI_GENERATE_COT], sums(1)[0], replies)[0] == "second"


def test_the_example_operator_uses_its_tool(open_session):
    own = user_object(str(Path(__file__).parents[2] / "examples/search/operators.py"), "OPERATORS")
    assert run_steps(open_session, "text", own, sums(1)[0], ["It is (20 + 1) * 2"], own)[0] == "Answer: 42"
