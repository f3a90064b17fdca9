"""Every LLM call passes through here: replayed if paid for, else reserved, sent, retried and journaled."""

from __future__ import annotations

import threading
from dataclasses import dataclass

from flowodds.racing.outages import backoff_seconds
from flowodds_search.errors import Outage, SearchStopped, Unanswered
from flowodds_search.llm.caps import Spending, Usage
from flowodds_search.llm.endpoint import AttemptFailed, Chat, Reply, Request
from flowodds_search.llm.receipts import PaidReply, Receipts

_LONGEST_WAIT_SECONDS = 120.0


@dataclass(frozen=True)
class LLM:
    """A model name, where to reach it, and the most tokens that one of its replies may take."""

    name: str
    endpoint: Chat
    max_tokens: int = 2048


class Caller:
    def __init__(self, budget: Spending, receipts: Receipts, retries: int, backoff: float) -> None:
        self.last_failure: str | None = None
        self._budget, self._receipts = budget, receipts
        self._retries, self._backoff = retries, backoff
        self._halted = threading.Event()
        self._halt_cause = SearchStopped()

    def halt(self, cause: SearchStopped) -> None:
        """Refuse all further requests. Those in flight finish, and are journaled."""
        if not self._halted.is_set():
            self._halt_cause = cause
            self._halted.set()

    def raise_if_halted(self) -> None:
        if self._halted.is_set():
            raise self._halt_cause

    def call(self, endpoint: Chat, request: Request, key: str) -> tuple[str, Usage]:
        """The reply's text, and the cost of the attempt that produced it."""
        paid = self._receipts.replies.get(key)
        if paid is None or (paid.reply.finish_reason == "length" and request.max_tokens > paid.max_tokens):
            paid = self._call_with_retries(endpoint, request, key)
        if _is_withheld(paid.reply):
            self.last_failure = f"{request.model} withheld its reply behind a content filter"
            if paid.reply.finish_reason == "length":
                self.last_failure = (
                    f"{request.model} used all {paid.max_tokens:,} tokens before writing a reply; "
                    "raise --reply-tokens or --optimizer-reply-tokens"
                )
            raise Unanswered(self.last_failure)
        return paid.reply.text, paid.usage

    def _call_with_retries(self, endpoint: Chat, request: Request, key: str) -> PaidReply:
        attempts = 0
        while True:
            try:
                return self._attempt(endpoint, request, key)
            except AttemptFailed as failure:
                attempts += 1
                self.last_failure = message = f"{request.model}: {failure.message}"
                if failure.remedy == "skip":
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
            if self._halted.is_set():
                usage = Usage()
                raise self._halt_cause
            self._receipts.request(key, worst_case)
            reply = endpoint.complete(request)
            # Unreported usage is unknown, not free, so it stays charged at the worst case.
            if reply.input_tokens is not None and reply.output_tokens is not None:
                usage = caps.one_call(request.model, reply.input_tokens, reply.output_tokens)
            paid = PaidReply(reply, request.max_tokens, usage)
            self._receipts.reply(key, paid)
        except AttemptFailed as failure:
            usage = worst_case if failure.maybe_billed else Usage(calls=1)
            self._receipts.failure(key, usage, failure.message)
            raise
        finally:
            self._budget.settle(worst_case, usage)
        if usage.tokens > worst_case.tokens and (caps.tokens is not None or caps.dollars is not None):
            self.halt(
                SearchStopped(
                    f"{request.model} ignores its reply limit, so no cap can hold; see --token-field"
                )
            )
        return paid


def _is_withheld(reply: Reply) -> bool:
    # Some servers leave a reasoning model's unfinished thoughts in the text.
    is_empty = not reply.text.strip() or (
        reply.text.lstrip().startswith("<think>") and "</think>" not in reply.text
    )
    return reply.finish_reason == "content_filter" or (is_empty and reply.finish_reason == "length")
