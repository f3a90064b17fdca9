"""One attempt at one chat completion, against any OpenAI-compatible endpoint."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Protocol
from urllib.parse import urlsplit

from flowodds.errors import InputError
from flowodds_search.llm.failures import AttemptFailed as AttemptFailed
from flowodds_search.llm.failures import error_text, failure_in_body, judge
from flowodds_search.llm.replies import content_of
from flowodds_search.llm.transport import Transport

Message = dict[str, str]
TOKEN_FIELDS = ("max_tokens", "max_completion_tokens")
# What a chat template may add to the text: role markers, and a default system prompt.
_TEMPLATE_TOKENS, _TEMPLATE_TOKENS_PER_MESSAGE = 128, 16
_SMALLEST_CONTEXT = 256
# Common tokenizers spend a token or more on each of these.
_TOKEN_OR_MORE = re.compile(r"[\u3040-\u9fff\uac00-\ud7af]{1,2}|[^\W\d_]+|\d{1,3}|[^\w\s]+(?!\w)")
ONLY_REASONING = "only_reasoning"


class Request(NamedTuple):
    model: str
    messages: list[Message]
    max_tokens: int
    temperature: float | None = None
    json: bool = False

    @property
    def max_input_tokens(self) -> int:
        """A bound that needs no tokenizer: no token is shorter than a byte."""
        sizes = (len(message["content"].encode("utf-8", "replace")) for message in self.messages)
        return _TEMPLATE_TOKENS + sum(size + _TEMPLATE_TOKENS_PER_MESSAGE for size in sizes)


class Reply(NamedTuple):
    """Token counts are None where the endpoint reported none."""

    text: str
    finish_reason: str | None = "stop"
    input_tokens: int | None = None
    output_tokens: int | None = None


class Chat(Protocol):
    def complete(self, request: Request) -> Reply:
        """Make exactly one attempt, and raise `AttemptFailed` unless it gives a reply."""


def request_body(
    model: str,
    messages: list[Message],
    max_tokens: int,
    *,
    token_field: str = "max_tokens",
    temperature: float | None = None,
    json: bool = False,
) -> dict[str, Any]:
    sendable = [{**message, "content": _encodable(message["content"])} for message in messages]
    body: dict[str, Any] = {"model": model, "messages": sendable, token_field: max_tokens}
    if temperature is not None:
        body["temperature"] = temperature
    if json:
        body["response_format"] = {"type": "json_object"}
    return body


class Endpoint:
    """It never retries, so that every attempt can be counted against the caps.

    Args:
        api_key: defaults to $OPENAI_API_KEY; local servers need none.
        timeout: seconds for one whole reply.
        token_field: the name under which the reply limit is sent.
        json_mode: whether to send `response_format` with requests that expect JSON.
        send_temperature: reasoning models refuse a temperature, so none is sent unless this is set.
    """

    def __init__(
        self,
        base_url: str,
        *,
        api_key: str | None = None,
        timeout: float = 120.0,
        token_field: str = "max_tokens",
        json_mode: bool = True,
        send_temperature: bool = False,
    ) -> None:
        _require_http_url(base_url)
        if token_field not in TOKEN_FIELDS:
            raise InputError(f"the token field must be one of {', '.join(TOKEN_FIELDS)}, not {token_field!r}")
        self._key = (os.environ.get("OPENAI_API_KEY", "") if api_key is None else api_key).strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise InputError("the API key holds a character that cannot be sent in a header")
        self._transport = Transport(base_url, self._key or "none", timeout)
        self._timeout, self._token_field = timeout, token_field
        self._json_mode, self._send_temperature = json_mode, send_temperature

    def complete(self, request: Request) -> Reply:
        arguments = request_body(
            request.model,
            request.messages,
            request.max_tokens,
            token_field=self._token_field,
            temperature=request.temperature if self._send_temperature else None,
            json=self._json_mode and request.json,
        )
        try:
            status, body, headers = self._transport.post(arguments)
        except Exception as error:
            # By name, since the client's versions bring different HTTP libraries.
            kind = type(error).__name__
            message = self._redact(f"the connection failed: {error}")[:300]
            if "Timeout" in kind:
                message = f"no reply within {self._timeout:g} s"
            raise AttemptFailed(message, "retry", maybe_billed=kind != "ConnectError") from None
        if not 200 <= status < 300:
            raise judge(status, self._redact(_status_detail(body.decode("utf-8-sig", "replace"))), headers)
        reply = _parse_reply(body, headers, request, self._redact)
        return reply._replace(text=self._redact(reply.text))

    def _redact(self, text: str) -> str:
        # Placeholders such as "EMPTY" or "ollama" are no secret, and may be words of an answer.
        return text.replace(self._key, "[key]") if len(self._key) >= 8 else text


def _require_http_url(url: str) -> None:
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid:
        raise InputError("the base URL must look like http://127.0.0.1:8000/v1")


def _encodable(text: str) -> str:
    return text.encode("utf-8", "replace").decode()


def _status_detail(body: str) -> str:
    try:
        return error_text(json.loads(body)) or body
    except (ValueError, RecursionError):
        return body


def _parse_reply(
    body: bytes, headers: Mapping[str, str], request: Request, redact: Callable[[str], str]
) -> Reply:
    try:
        document = json.loads(body.decode("utf-8-sig", "replace"))
        if failure := failure_in_body(document, headers, redact):
            raise failure
        choice = document["choices"][0]
        finish_reason = choice.get("finish_reason")
        if (finish_reason or "").lower().startswith(("content_filter", "safety", "prohibited")):
            choice, finish_reason = {"message": choice.get("message") or {}}, "content_filter"
        text = content_of(choice)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise AttemptFailed("the reply is not a chat completion", "retry", maybe_billed=True) from None
    is_unexplained = not text.strip() and finish_reason not in ("stop", "length", "content_filter")
    if is_unexplained or finish_reason in ("error", "abort"):
        raise AttemptFailed(
            f"the server broke off its reply ({finish_reason!r:.40})", "retry", maybe_billed=True
        )
    has_reasoned = any(choice["message"].get(name) for name in ("reasoning_content", "reasoning"))
    if has_reasoned and finish_reason == "stop" and not text.strip():
        finish_reason = ONLY_REASONING
    counts = _token_counts(document.get("usage"))
    if counts and _was_cut(request, counts[0], document["usage"]):
        message = f"the server read only {counts[0]:,} tokens of a longer prompt; raise its context size"
        raise AttemptFailed(message, "skip", kind="too-long", billed=counts)
    return Reply(_encodable(text), finish_reason, *counts or ())


def _count(usage: Any, *path: str) -> int | None:
    for name in path:
        usage = usage.get(name) if isinstance(usage, dict) else None
    return usage if type(usage) is int and usage >= 0 else None


def _token_counts(usage: Any) -> tuple[int, int] | None:
    """Input and output tokens. Some endpoints leave reasoning out of `completion_tokens`, and bill it."""
    prompt, completion, total = (
        _count(usage, f"{part}_tokens") for part in ("prompt", "completion", "total")
    )
    # Some gateways fill in zeros for counts that they do not know.
    if not prompt or (completion is None and (total or 0) <= prompt):
        return None
    output = completion or 0
    reasoning = _count(usage, "completion_tokens_details", "reasoning_tokens") or _count(
        usage, "reasoning_tokens"
    )
    if reasoning and reasoning > output:
        output += reasoning
    return prompt, max(output, (total or 0) - prompt)


def _was_cut(request: Request, prompt_tokens: int, usage: Any) -> bool:
    """Ollama cuts a prompt to its context size without an error. Only a count far too low shows it."""
    cached = _count(usage, "prompt_tokens_details", "cached_tokens") or 0
    read = prompt_tokens + (cached if cached > prompt_tokens else 0)
    read += sum(_count(usage, f"cache_{use}_input_tokens") or 0 for use in ("read", "creation"))
    texts = [message["content"] for message in request.messages]
    if prompt_tokens < _SMALLEST_CONTEXT or read > sum(map(len, texts)) / 2:
        return False
    return read < 0.75 * sum(len(_TOKEN_OR_MORE.findall(text)) for text in texts)
