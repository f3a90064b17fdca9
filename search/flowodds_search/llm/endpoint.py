"""One attempt at one chat completion, against any OpenAI-compatible endpoint."""

from __future__ import annotations

import email.utils
import json
import os
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol
from urllib.parse import urlsplit

from flowodds.errors import InputError, MissingExtraError

Message = dict[str, str]
TOKEN_FIELDS = ("max_tokens", "max_completion_tokens")
_MAX_BODY_BYTES = 16_000_000
# What a chat template may add to the text: role markers, and a default system prompt.
_TEMPLATE_TOKENS, _TEMPLATE_TOKENS_PER_MESSAGE = 128, 16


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


@dataclass
class AttemptFailed(Exception):
    """`remedy` is "retry", "skip" (this request can never succeed) or "stop" (no request can)."""

    message: str
    remedy: str
    maybe_billed: bool = False
    retry_after: float | None = None


class Chat(Protocol):
    def complete(self, request: Request) -> Reply:
        """Make exactly one attempt, and raise `AttemptFailed` unless it gives a reply."""


class Endpoint:
    """The official client with its own retries off, so that every attempt can be counted against the caps.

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
        try:
            import openai
        except ImportError as error:
            raise MissingExtraError("Calling an LLM", "search") from error
        _require_http_url(base_url)
        if token_field not in TOKEN_FIELDS:
            raise InputError(f"the token field must be one of {', '.join(TOKEN_FIELDS)}, not {token_field!r}")
        self._key = (os.environ.get("OPENAI_API_KEY", "") if api_key is None else api_key).strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise InputError("the API key holds a character that cannot be sent in a header")
        self._client = openai.OpenAI(
            base_url=base_url, api_key=self._key or "none", timeout=timeout, max_retries=0
        )
        self._timeout, self._token_field = timeout, token_field
        self._json_mode, self._send_temperature = json_mode, send_temperature

    def complete(self, request: Request) -> Reply:
        import openai

        arguments = self._arguments(request)
        try:
            body = self._post(arguments)
        except openai.APIStatusError as error:
            detail = self._redact(_error_text(error.body) or error.message)
            raise _status_failure(error.status_code, error.code, error.response.headers, detail) from None
        except (openai.APITimeoutError, TimeoutError):
            raise AttemptFailed(f"no reply within {self._timeout:g} s", "retry", maybe_billed=True) from None
        except Exception as error:  # While a body is read, the HTTP library's own errors are not wrapped.
            cause = error.__cause__ or error
            message = self._redact(f"the connection failed: {cause}")[:300]
            raise AttemptFailed(
                message, "retry", maybe_billed=type(cause).__name__ != "ConnectError"
            ) from None
        reply = _parse_reply(body)
        return reply._replace(text=self._redact(reply.text))

    def _arguments(self, request: Request) -> dict[str, Any]:
        messages = [{**message, "content": _encodable(message["content"])} for message in request.messages]
        arguments = {"model": request.model, "messages": messages, self._token_field: request.max_tokens}
        if self._send_temperature and request.temperature is not None:
            arguments["temperature"] = request.temperature
        if self._json_mode and request.json:
            arguments["response_format"] = {"type": "json_object"}
        return arguments

    def _post(self, arguments: dict[str, Any]) -> bytes:
        # The client's timeout restarts with every byte, so a gateway that trickles padding would never end.
        deadline = time.monotonic() + self._timeout
        body = bytearray()
        with self._client.chat.completions.with_streaming_response.create(**arguments) as response:
            for chunk in response.iter_bytes():
                body += chunk
                if time.monotonic() > deadline:
                    raise TimeoutError
                if len(body) > _MAX_BODY_BYTES:
                    raise ValueError("the reply is over 16 MB")
        return bytes(body)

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


def _error_text(body: object) -> str:
    if isinstance(body, Mapping):
        return str(body.get("message") or body.get("detail") or body)
    return str(body or "")


def _status_failure(status: int, code: str | None, headers: Mapping[str, str], detail: str) -> AttemptFailed:
    message = f"HTTP {status}: {' '.join(detail.split())[:300]}"
    if code == "insufficient_quota" or status == 402:
        return AttemptFailed(f"the quota is exhausted ({message})", "stop")
    should_retry = headers.get("x-should-retry")
    if should_retry == "true" or (should_retry != "false" and (status in (408, 409, 429) or status >= 500)):
        return AttemptFailed(message, "retry", status >= 500 or status == 408, _retry_after(headers))
    if status in (401, 403, 404, 405):
        return AttemptFailed(f"{message} (check the base URL, the model name and the key)", "stop")
    for parameter, option in _PARAMETER_OPTIONS.items():
        if parameter in detail and "context" not in detail:
            return AttemptFailed(f"{message} (see {option})", "stop")
    return AttemptFailed(message, "skip", maybe_billed=status >= 500)


_PARAMETER_OPTIONS = {
    "max_completion_tokens": "--token-field",
    "response_format": "--no-json-mode",
    "temperature": "--send-temperature",
}


def _retry_after(headers: Mapping[str, str]) -> float | None:
    for name, unit in (("retry-after-ms", 1e-3), ("retry-after", 1.0)):
        try:
            return max(0.0, float(headers[name]) * unit)
        except (KeyError, ValueError):
            continue
    date = email.utils.parsedate_tz(headers.get("retry-after", ""))
    return None if date is None else max(0.0, email.utils.mktime_tz(date) - time.time())


def _parse_reply(body: bytes) -> Reply:
    try:
        document = json.loads(body)
        choice = document["choices"][0]
        text = choice["message"].get("content") or choice["message"].get("refusal") or ""
        if isinstance(text, list):
            text = "".join(part.get("text", "") for part in text)
        finish_reason = choice.get("finish_reason")
        if not isinstance(text, str) or not isinstance(finish_reason, str | None):
            raise TypeError
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise AttemptFailed("the reply is not a chat completion", "retry", maybe_billed=True) from None
    is_unexplained = not text.strip() and finish_reason not in ("stop", "length", "content_filter")
    if is_unexplained or finish_reason in ("error", "abort"):
        raise AttemptFailed(
            f"the server broke off its reply ({finish_reason!r:.40})", "retry", maybe_billed=True
        )
    usage = document.get("usage")
    counts = (
        [usage.get(name) for name in ("prompt_tokens", "completion_tokens")]
        if isinstance(usage, dict)
        else []
    )
    # Some gateways fill in zeros for counts that they do not know.
    if counts and all(type(count) is int and count >= 0 for count in counts) and counts[0]:
        return Reply(_encodable(text), finish_reason, *counts)
    return Reply(_encodable(text), finish_reason)
