"""What real endpoints send, and what becomes of it."""

import threading
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest

from flowodds.errors import InputError
from flowodds_search import Caps, Endpoint, Price
from flowodds_search.errors import SearchStopped, Unanswered
from flowodds_search.llm.caller import Caller
from flowodds_search.llm.caps import Spending, table_price
from flowodds_search.llm.commits import GroupCommit
from flowodds_search.llm.endpoint import Request
from flowodds_search.llm.failures import failure_of, judge
from flowodds_search.llm.receipts import Receipts
from search.fake_llm import RESPONSES, completion


class Line:
    """A caller with its journal, connected to the fake server."""

    def __init__(self, server, journal=None):
        self.endpoint, self.receipts = Endpoint(server.url, api_key="sk-made-up-key"), Receipts(journal)
        self.budget = Spending(Caps(), self.receipts.spent_before)
        self.caller = Caller(self.budget, self.receipts, retries=2, backoff=0.001)

    def ask(self, key="key", text="What is 2 plus 2?"):
        request = Request("fake", [{"role": "user", "content": text}], 2000)
        return self.caller.call(self.endpoint, request, str(key))[0]


def error(status, message, headers=None, **fields):
    return status, {"error": {"message": message, **fields}}, headers


@pytest.mark.parametrize(
    "response",
    [
        RESPONSES["billing 400"],
        error(402, "Nope"),
        (422, {"detail": "Insufficient balance"}),
        error(429, "Nope", {"retry-after": "1"}, type="insufficient_quota"),
        error(403, "Your account has no credits"),
        error(200, "Nope", code=402),
        (200, {"choices": None, "base_resp": {"status_code": 1008, "status_msg": "余额不足"}}),
        error(400, "Provider returned error", metadata={"raw": "Your credit balance is too low"}),
    ],
)
def test_billing_stops_at_once_under_any_status(server, response):
    server.fault = lambda number: response
    with pytest.raises(SearchStopped, match="quota is exhausted"):
        Line(server).ask()
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    "response",
    [
        RESPONSES["error in 200"],
        (200, {"error": "sk-made-up-key broke"}),
        (
            200,
            {"choices": [{"message": {"content": "Answer: 5"}, "error": {"code": 500, "message": "Lost"}}]},
        ),
        error(402, "Insufficient credits for the requests in flight", {"retry-after": "0"}),
    ],
)
def test_a_passing_error_is_retried(server, response):
    server.fault = lambda number: None if number else response
    line = Line(server)
    assert (line.ask(), line.budget.spent.calls) == ("Answer: 4", 2)
    assert "sk-made-up-key" not in line.caller.last_failure


@pytest.mark.parametrize(
    "response",
    [
        RESPONSES["moderated"],
        error(403, "Refused", metadata={"reasons": ["moderation"], "flagged_input": "I am out of credits"}),
        error(400, "Nope", code="content_filter"),
        (422, {"detail": [{"msg": "Bad text", "input": "insufficient funds, temperature"}]}),
        error(200, "The maximum context length is 8 tokens"),
        completion("Answer: 4", "content_filter: OTHER"),
        (200, {"choices": [{"finish_reason": "content_filter"}]}),
        RESPONSES["only reasoning"],
        completion(None, "length", reasoning="Answer: 4"),
        completion("<think>Answer: 4</think>"),
    ],
)
def test_one_request_without_an_answer_ends_nothing(server, response):
    server.fault = lambda number: None if number else response
    line = Line(server)
    with pytest.raises(Unanswered):
        line.ask()
    assert (line.ask("next"), len(server.requests)) == ("Answer: 4", 2)


@pytest.mark.parametrize(
    ("answered", "response", "raised"),
    [
        (0, error(403, "Forbidden"), SearchStopped),
        (1, error(403, "Forbidden"), Unanswered),
        (1, error(403, "This key is not valid"), SearchStopped),
        (1, error(403, "Your account has been flagged"), SearchStopped),
        (0, (400, [{"error": {"message": "API key not valid."}}]), SearchStopped),
    ],
)
def test_a_bad_key_is_told_from_a_refused_prompt(server, answered, response, raised):
    server.fault = lambda number: response if number >= answered else None
    line = Line(server)
    for key in range(answered):
        line.ask(key)
    with pytest.raises(raised):
        line.ask()


@pytest.mark.parametrize(
    ("usage", "tokens"),
    [
        ({"completion_tokens": 10, "total_tokens": 1610}, 1610),
        ({"total_tokens": 1610}, 1610),
        ({"completion_tokens": 10, "completion_tokens_details": {"reasoning_tokens": 1500}}, 1610),
        ({"completion_tokens": 1510, "completion_tokens_details": {"reasoning_tokens": 1500}}, 1610),
        ({"completion_tokens": 10, "total_tokens": 0}, 110),
    ],
)
def test_reasoning_tokens_count_once(server, usage, tokens):
    server.fault = lambda number: completion("4", usage={"prompt_tokens": 100, **usage})
    line = Line(server)
    line.ask()
    assert line.budget.spent.tokens == tokens


def test_a_cut_reply_is_reasoning_where_the_template_opens_the_block(server):
    server.fault = [completion("Hm.</think>4"), completion("Hm, the answer is 5", "length")].__getitem__
    line = Line(server)
    assert line.ask() == "4"
    with pytest.raises(Unanswered, match="--reply-tokens"):
        line.ask("next")


def test_a_prompt_that_the_server_cut_gives_no_answer(server):
    usage = {"prompt_tokens": 2048, "completion_tokens": 2}
    server.fault = lambda number: completion("4", usage=usage)
    line = Line(server)
    with pytest.raises(Unanswered, match="only 2,048 tokens"):
        line.ask(text="word " * 4000)
    assert line.budget.spent.tokens == 2050
    assert line.ask(text="word " * 2000 + " " * 50_000) == "4"
    usage["prompt_tokens_details"] = {"cached_tokens": 2100}
    assert line.ask("cached", "word " * 4000) == "4"


@pytest.mark.parametrize(("fault", "cause"), [("empty", "empty reply"), ("only reasoning", "no answer")])
def test_silence_is_explained_and_is_asked_again_once_mended(server, tmp_path, fault, cause):
    server.fault = lambda number: fault
    line = Line(server, tmp_path / "j")
    for key in range(8):
        assert line.caller.silence() is None
        with pytest.raises(Unanswered):
            line.ask(key)
    assert cause in line.caller.silence()
    line.receipts.close()
    server.fault = lambda number: "empty" if number == 9 else None
    line = Line(server, tmp_path / "j")
    assert [line.ask(0), line.ask("now the workflow's own")] == ["Answer: 4", ""]
    line.receipts.close()


def test_a_halted_caller_can_resume(server):
    server.fault = lambda number: None if number else "quota"
    line = Line(server)
    for _ in range(2):
        with pytest.raises(SearchStopped):
            line.ask()
    line.caller.resume()
    assert (line.ask(), len(server.requests)) == ("Answer: 4", 2)


def test_128_requests_are_in_flight_at_once_and_each_is_paid_once(server, tmp_path):
    together = threading.Barrier(128)
    server.fault = lambda number: None if together.wait(60) >= 0 else "500"
    line = Line(server, tmp_path / "j")
    with ThreadPoolExecutor(256) as pool:
        assert set(pool.map(line.ask, [*range(128)] * 2)) == {"Answer: 4"}
    line.receipts.close()
    reopened = Receipts(tmp_path / "j")
    reopened.close()
    assert server.most_in_flight == len(server.requests) == reopened.spent_before.calls == 128


@pytest.mark.parametrize("slash", ["", "/"])
def test_a_request_carries_the_key_and_the_organization(server, monkeypatch, slash):
    monkeypatch.setenv("OPENAI_ORG_ID", "org-made-up")
    monkeypatch.delenv("OPENAI_PROJECT_ID", raising=False)
    request = Request("fake", [{"role": "user", "content": "What is 2 plus 2?"}], 20)
    Endpoint(server.url + slash, api_key="sk-made-up-key").complete(request)
    names = ("Authorization", "OpenAI-Organization", "OpenAI-Project", "Content-Type")
    sent = [server.last_headers.get(name) for name in names]
    assert sent == ["Bearer sk-made-up-key", "org-made-up", None, "application/json"]
    assert server.last_path == "/v1/chat/completions"


def test_records_that_arrive_during_a_write_share_the_next_and_its_failure():
    batches, writing = [], threading.Event()

    def write(items):
        batches.append(items)
        if len(batches) > 1:
            raise OSError("full")
        writing.set()
        while len(commits._next.items) < 5:
            threading.Event().wait(0.001)

    commits = GroupCommit(write)
    with ThreadPoolExecutor(6) as pool:
        first = pool.submit(commits.commit, 0)
        writing.wait()
        rest = [pool.submit(commits.commit, n) for n in range(5)]
    assert first.exception() is None
    assert all(isinstance(future.exception(), OSError) for future in rest)
    assert list(map(len, batches)) == [1, 5]


@pytest.mark.parametrize(("fault", "kind"), [("billing 400", "billing"), ("moderated", "moderated")])
def test_the_clients_own_exceptions_are_judged_alike(server, fault, kind):
    server.fault = lambda number: fault
    with (
        pytest.raises(openai.APIStatusError) as raised,
        openai.OpenAI(base_url=server.url, api_key="x") as client,
    ):
        client.chat.completions.create(model="fake", messages=[])
    wrapped = RuntimeError("the step failed")
    wrapped.__cause__ = raised.value
    assert failure_of(wrapped).kind == failure_of(str(raised.value)).kind == kind


def test_a_candidates_own_crash_is_no_endpoint_failure():
    assert failure_of(KeyError("temperature")) is None
    assert failure_of(ConnectionRefusedError("Connection refused")).remedy == "retry"


def test_prices_come_from_the_table_unless_given():
    caps = Caps(dollars=1, prices={"gpt-4o": Price(1, 1)}).with_table_prices(
        "gpt-4o", "gpt-4o-mini", "mine", None
    )
    assert caps.prices == {"gpt-4o": (1, 1), "gpt-4o-mini": table_price("gpt-4o-mini")}
    assert 0 < caps.prices["gpt-4o-mini"].input < caps.prices["gpt-4o-mini"].output
    with pytest.raises(InputError, match="--price mine="):
        caps.require_price("mine")


def test_only_a_first_release_journal_may_change_its_grader(tmp_path):
    path = tmp_path / "j"
    path.write_text(
        '{"format": "flowodds-journal", "version": 1}\n{"type": "search", "identity": {"grader": "f1"}}\n'
        '{"type": "result", "key": "k", "score": 0, "answer": "", "error": null, "usage": {}}\n'
    )
    receipts = Receipts(path)
    receipts.claim({"grader": "number"})
    with pytest.raises(InputError, match="changed: grader"):
        receipts.claim({"grader": "f1"})
    receipts.close()


@pytest.mark.parametrize(
    "detail", ["The model `big` does not exist", "The model big has been decommissioned"]
)
def test_a_missing_model_under_status_400_is_not_the_prompts_fault(detail):
    assert (judge(400, detail).kind, judge(400, detail).remedy) == ("access", "stop")
