"""Every LLM call passes through here: replayed if paid for, else reserved, sent, retried and journaled."""

from __future__ import annotations

import threading
from collections import Counter
from dataclasses import dataclass
from typing import Any
from weakref import WeakValueDictionary

from flowodds.racing.outages import backoff_seconds
from flowodds_search.errors import Outage, SearchStopped, Unanswered
from flowodds_search.llm.caps import Spending, Usage
from flowodds_search.llm.endpoint import ONLY_REASONING, Chat, Request
from flowodds_search.llm.failures import AttemptFailed
from flowodds_search.llm.receipts import PaidReply, Receipts
from flowodds_search.llm.thinking import starts_inside_thinking, without_thinking

_LONGEST_WAIT_SECONDS = 120.0
_EMPTY_REPLIES_TO_GIVE_UP = 8


@dataclass(frozen=True)
class LLM:
    """A model name, where to reach it, and the most tokens that one of its replies may take."""

    name: str
    endpoint: Chat
    max_tokens: int = 2048


class Caller:
    """Shared by threads. A key names one request: its reply is replayed to whoever asks with that key.

    Attributes:
        last_failure: why the latest request without an answer had none.
        halt_cause: why requests are refused, if they are.
    """

    def __init__(self, budget: Spending, receipts: Receipts, retries: int, backoff: float) -> None:
        self.last_failure: str | None = None
        self.halt_cause: SearchStopped | None = None
        self._budget, self._receipts = budget, receipts
        self._retries, self._backoff = retries, backoff
        self._halted = threading.Event()
        self._reached: set[str] = set()
        self._answering: set[str] = set()
        self._opening_in_thought: set[str] = set()
        self._empty: dict[str, list[str]] = {}
        self._key_locks: WeakValueDictionary[str, Any] = WeakValueDictionary()
        self._lock = threading.Lock()

    def halt(self, cause: SearchStopped) -> None:
        """Refuse all further requests. Those in flight finish, and are journaled."""
        if self.halt_cause is None:
            self.halt_cause = cause
            self._halted.set()

    def resume(self) -> None:
        """Accept requests again, with no memory of failures, because the endpoint may have been mended."""
        self._halted.clear()
        self.halt_cause, self._empty = None, {}

    def raise_if_halted(self) -> None:
        if cause := self.halt_cause:
            raise cause

    def silence(self) -> str | None:
        """Why a model that has replied several times has never given an answer, if there is such a model."""
        for model, causes in list(self._empty.items()):
            if model not in self._answering and len(causes) >= _EMPTY_REPLIES_TO_GIVE_UP:
                return f"all {len(causes)} replies were empty: {Counter(causes).most_common(1)[0][0]}"
        return None

    def call(self, endpoint: Chat, request: Request, key: str) -> tuple[str, Usage]:
        """The reply's text without its reasoning, and the cost of the attempt that produced it."""
        with self._lock:
            key_lock = self._key_locks.setdefault(key, threading.Lock())
        with key_lock:
            paid = self._receipts.replies.get(key)
            if paid is None or self._may_go_better(request, paid):
                paid = self._call_with_retries(endpoint, request, key)
        answer = self._answer_in(request.model, paid)
        if answer.strip():
            self._answering.add(request.model)
            return answer, paid.usage
        # From a model that does answer, saying nothing is the workflow's own result.
        if _is_plainly_empty(paid) and self._has_answered(request.model):
            return answer, paid.usage
        self.last_failure = cause = _why_empty(request.model, paid)
        if request.model not in self._answering:
            self._empty.setdefault(request.model, []).append(cause)
        raise Unanswered(cause)

    def _make_way(self) -> None:
        """This thread's request is answered, and only waits for the disk."""

    def _has_answered(self, model: str) -> bool:
        return model in self._answering or self._receipts.had_answers

    def _may_go_better(self, request: Request, paid: PaidReply) -> bool:
        if paid.reply.finish_reason == "length":
            return request.max_tokens > paid.max_tokens
        # Nothing but empty replies is a fault of the server's set-up, which may have been mended since.
        return not (self._has_answered(request.model) or self._answer_in(request.model, paid).strip())

    def _answer_in(self, model: str, paid: PaidReply) -> str:
        text, ending = paid.reply.text, paid.reply.finish_reason or ""
        if starts_inside_thinking(text):
            self._opening_in_thought.add(model)
        elif ending == "length" and model in self._opening_in_thought:
            return ""
        return "" if ending.startswith("content_filter") else without_thinking(text)

    def _call_with_retries(self, endpoint: Chat, request: Request, key: str) -> PaidReply:
        attempts = 0
        while True:
            try:
                return self._attempt(endpoint, request, key)
            except AttemptFailed as failure:
                attempts += 1
                self.last_failure = message = f"{request.model}: {failure.message}"
                if failure.remedy == "skip" or (failure.maybe_only_this and request.model in self._reached):
                    raise Unanswered(message) from None
                if failure.remedy == "stop":
                    self.halt(SearchStopped(message))
                elif (failure.retry_after or 0) > _LONGEST_WAIT_SECONDS:
                    self.halt(SearchStopped(f"{message}; it asks for a wait of {failure.retry_after:.0f} s"))
                elif attempts > self._retries:
                    raise Outage(f"{message} (attempts: {attempts})") from None
                pause = backoff_seconds(self._backoff, attempts)
                self._halted.wait(pause if failure.retry_after is None else failure.retry_after)

    def _attempt(self, endpoint: Chat, request: Request, key: str) -> PaidReply:
        self.raise_if_halted()
        caps = self._budget.caps
        usage = worst_case = caps.one_call(request.model, request.max_input_tokens, request.max_tokens)
        self._budget.reserve(worst_case)
        try:
            if cause := self.halt_cause:
                usage = Usage()
                raise cause
            self._receipts.request(key, worst_case)
            reply = endpoint.complete(request)
            self._reached.add(request.model)
            # Unreported usage is unknown, not free, so it stays charged at the worst case.
            if reply.input_tokens is not None and reply.output_tokens is not None:
                usage = caps.one_call(request.model, reply.input_tokens, reply.output_tokens)
            paid = PaidReply(reply, request.max_tokens, usage)
            self._receipts.reply(key, paid, self._make_way)
        except AttemptFailed as failure:
            usage = worst_case if failure.maybe_billed else Usage(calls=1)
            if failure.billed:
                usage = caps.one_call(request.model, *failure.billed)
            self._receipts.failure(key, usage, failure.message)
            raise
        finally:
            self._budget.settle(worst_case, usage)
        if usage.tokens > worst_case.tokens and (caps.tokens is not None or caps.dollars is not None):
            self.halt(
                SearchStopped(
                    f"{request.model} passed its reply limit, so no cap can hold; see --token-field, "
                    "or raise --reply-tokens if it bills reasoning beyond that limit"
                )
            )
        return paid


def _is_plainly_empty(paid: PaidReply) -> bool:
    return not paid.reply.text.strip() and paid.reply.finish_reason in ("stop", None)


def _why_empty(model: str, paid: PaidReply) -> str:
    ending = paid.reply.finish_reason or ""
    if ending.startswith("content_filter"):
        return f"{model} withheld its reply behind a content filter"
    if ending == "length":
        return (
            f"{model} used all {paid.max_tokens:,} tokens before writing a reply; "
            "raise --reply-tokens (for an optimizer, --optimizer-reply-tokens)"
        )
    if ending == ONLY_REASONING or paid.reply.text.strip():
        return f"{model} sent reasoning and no answer; check the server's chat template and reasoning parser"
    return f"{model} sent an empty reply; check the model's name and the server's chat template"
