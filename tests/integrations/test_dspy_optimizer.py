"""The real `dspy.GEPA` and DSPy's own client, against a scripted server on loopback."""

import itertools
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import dspy
import pytest

from flowodds.racing import OutageError
from flowodds_search.integrations.dspy import answer_only_proposer, racing_policy, screening_proposer
from integrations.doubles import OpinionatedScorer

TRAIN = [dspy.Example(question=f"train {n}?").with_inputs("question") for n in range(6)]
VALIDATION = [dspy.Example(question=f"check {n}?").with_inputs("question") for n in range(12)]
INSIDE_A_200 = 200, {"error": {"code": 502, "message": "The provider is unavailable"}}


class Handler(BaseHTTPRequestHandler):
    """Answers are right under a careful prompt, which is what reflection ends on after a wrong turn."""

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        text = "\n".join(message["content"] for message in request["messages"])
        fault = None
        if "new_instruction" in text:
            draft = json.dumps({"new_instruction": f"Be careful, take {next(self.server.drafts)}."})
            reply = f'<think>{{"new_instruction": "Guess."}} No.</think>{draft}'
        else:
            self.server.asked.append(text)
            fault = self.server.fault(text)
            reply = f"<answer>{'right' if 'careful' in text else 'wrong'}</answer>"
        choice = {"index": 0, "message": {"role": "assistant", "content": reply}, "finish_reason": "stop"}
        status, document = fault or (200, {"model": "test", "choices": [choice]})
        body = json.dumps(document).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr(dspy, "cache", dspy.cache)
    dspy.configure_cache(enable_disk_cache=False, enable_memory_cache=True)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.asked, server.drafts, server.fault = [], itertools.count(), lambda text: None
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/v1"
        lm = dspy.LM("openai/test", api_base=url, api_key="none", model_type="chat", num_retries=0)
        with dspy.context(lm=lm):
            yield server
        server.shutdown()


def metric(example, prediction, trace=None, pred_name=None, pred_trace=None):
    return float(prediction.answer == "right")


def optimize(program=None, metric=metric):
    program = program or dspy.Predict("question -> answer")
    policy = racing_policy(program, metric, TRAIN, VALIDATION, num_threads=1, backoff=0)
    optimizer = dspy.GEPA(
        metric,
        max_metric_calls=60,
        instruction_proposer=answer_only_proposer(),
        num_threads=1,
        track_stats=True,
        gepa_kwargs=policy.options,
    )
    return optimizer.compile(program, trainset=TRAIN, valset=VALIDATION), policy


def winners_scores(best):
    return best.detailed_results.val_subscores[best.detailed_results.best_idx]


def test_the_program_returned_is_the_races_and_owes_nothing_to_reasoning(server):
    best, policy = optimize()
    assert best.signature.instructions == "Be careful, take 0."
    assert best.detailed_results.best_idx == policy.result().best
    assert winners_scores(best) == dict.fromkeys(range(12), 1)
    assert len(best.detailed_results.val_subscores[0]) < 12


@pytest.mark.parametrize(
    "fault",
    [(403, {"error": {"message": "Your input was flagged by moderation"}}), INSIDE_A_200],
    ids=["moderated", "inside a 200"],
)
def test_an_example_that_the_endpoint_fails_on_has_no_score(server, fault):
    server.fault = lambda text: fault if "check 9?" in text else None
    best, policy = optimize()
    assert policy.cause is None
    assert winners_scores(best) == {n: 1 for n in range(12) if n != 9}


def test_an_outage_of_the_metrics_own_llm_has_no_score_but_a_crash_scores_zero(server):
    class Fragile(dspy.Module):
        def __init__(self):
            self.solve = dspy.Predict("question -> answer")

        def forward(self, question):
            if question in ("check 9?", "check 3?"):
                raise KeyError(question)
            return self.solve(question=question)

    def judged(example, prediction, trace=None, pred_name=None, pred_trace=None):
        if example.question == "check 2?":
            raise dspy.LMTransportError("no route")
        return metric(example, prediction)

    best, _ = optimize(Fragile(), judged)
    assert winners_scores(best) == {n: n not in (3, 9) for n in range(12) if n != 2}


@pytest.mark.parametrize("status", [400, 402, 422, 200])
def test_a_billing_failure_stops_the_run(server, status):
    fault = status, {"error": {"message": "Insufficient balance"}}
    server.fault = lambda text: fault if len(server.asked) > 12 else None
    with pytest.warns(RuntimeWarning, match="outages stopped GEPA early"):
        best, _ = optimize()
    assert best.detailed_results.total_metric_calls < 35
    assert set(winners_scores(best).values()) == {1}


def test_an_endpoint_that_never_answers_is_an_error(server):
    server.fault = lambda text: INSIDE_A_200
    with pytest.raises(OutageError, match="no evaluation of the seed gave a score"):
        optimize()


def test_screened_drafts_get_past_dspys_cache(server):
    program = dspy.Predict("question -> answer")
    proposer = screening_proposer(program, TRAIN, VALIDATION, scorer=OpinionatedScorer(lambda prompt: 0.5))
    optimizer = dspy.GEPA(
        metric, max_metric_calls=30, instruction_proposer=proposer, gepa_kwargs={"callbacks": [proposer]}
    )
    best = optimizer.compile(program, trainset=TRAIN, valset=VALIDATION)
    assert best.signature.instructions.startswith("Be careful")
    assert len(proposer.race.candidates) == 3
    estimates = proposer.race.result().estimates
    assert [estimate.measured_mean for estimate in estimates if estimate.measurements] == [0, 1]
