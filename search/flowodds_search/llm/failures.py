"""The one judge of an endpoint's failures: what went wrong, and whether asking again can help."""

from __future__ import annotations

import email.utils
import re
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from flowodds.outages import is_billing, is_outage, is_overlong

Kind = Literal["billing", "access", "parameter", "passing", "moderated", "too-long", "rejected"]

_MODERATED = re.compile(
    r"moderat|flagged|guardrail|content[ _-]?(?:filter|polic|management|risk|exists risk|violat)"
    r"|(?:usage|safety)[ _](?:polic|guidelin|system|filter|check|setting)|data_?inspection"
    r"|(?:inappropriate|sensitive|prohibited|unsafe|harmful)[ _]content|(?:prompt|input) (?:was |is )?blocked"
    r"|prompt[ _]injection|敏感|违规|内容审核",
    re.IGNORECASE,
)
_ABOUT_ACCESS = re.compile(
    r"\b(?:key|account|organi[sz]ation|region|country|credentials?)\b|api_?key|authenticat|unauthori[sz]ed"
    r"|(?:invalid|expired) token|not have access",
    re.IGNORECASE,
)
_BAD_KEY_OR_MODEL = re.compile(
    r"(?:invalid|incorrect|missing)[ _](?:x-)?api[ _-]?key|api[ _-]?key[ _](?:is )?(?:not |in)valid"
    r"|authentication_?error|model[ _]not[ _](?:found|exist)|(?:invalid|unknown|not a valid)[ _]model\b"
    r"|\bmodel \S+ (?:does not exist|(?:is |was )?not found|has been (?:decommissioned|retired))",
    re.IGNORECASE,
)
_STATUS_IN_TEXT = re.compile(r"\b(?:error code|status(?:[ _]code)?|HTTP)\W{1,3}([45]\d\d)\b", re.IGNORECASE)
_PARAMETER_OPTIONS = {
    "max_completion_tokens": "--token-field",
    "response_format": "--no-json-mode",
    "temperature": "--send-temperature",
}
# An error may echo the prompt in other fields, and a task about unpaid invoices is no billing failure.
_TELLING_FIELDS = (
    *("error", "errors", "base_resp", "message", "status_msg", "msg", "detail", "loc", "param"),
    *("code", "type", "status", "metadata", "raw", "reasons"),
)


@dataclass
class AttemptFailed(Exception):
    """`remedy` is "retry", "skip" (this request can never succeed) or "stop" (no request can).

    Attributes:
        billed: the input and output tokens, where the endpoint reported them.
        maybe_only_this: it is a "skip" after all if the endpoint answers other requests.
    """

    message: str
    remedy: str
    maybe_billed: bool = False
    retry_after: float | None = None
    kind: Kind = "passing"
    billed: tuple[int, int] | None = None
    maybe_only_this: bool = False

    def __str__(self) -> str:
        return self.message


def judge(status: int | None, detail: str, headers: Mapping[str, str] | None = None) -> AttemptFailed:
    """`status` is None for an error that came without one, as inside a 200."""
    headers = headers or {}
    message = f"{f'HTTP {status}' if status else 'an error'}: {' '.join(detail.split())[:300]}"
    wait, should_retry = _retry_after(headers), headers.get("x-should-retry")
    if status == 402 and wait is not None:
        # A router holds credit for the requests in flight, and frees it as they end.
        return AttemptFailed(f"the credit is short ({message})", "retry", False, wait, "billing")
    if status == 402 or is_billing(detail):
        return AttemptFailed(f"the quota is exhausted ({message})", "stop", kind="billing")
    if status not in (401, 404, 429):
        if is_overlong(detail) or status == 413:
            return AttemptFailed(message, "skip", kind="too-long")
        if _MODERATED.search(detail) and not _is_account_blocked(detail):
            return AttemptFailed(
                f"the prompt was refused by moderation ({message})", "skip", kind="moderated"
            )
    maybe_billed = status is None or status == 408 or status >= 500
    is_passing = status in (408, 409, 429) or (status or 0) >= 500
    if should_retry == "true" or (is_passing and should_retry != "false"):
        return AttemptFailed(message, "retry", maybe_billed, wait)
    if status in (401, 403, 404, 405) or _BAD_KEY_OR_MODEL.search(detail):
        message += " (check the base URL, the model name and the key)"
        is_unclear = status == 403 and not _ABOUT_ACCESS.search(detail)
        return AttemptFailed(message, "stop", kind="access", maybe_only_this=is_unclear)
    for parameter, option in _PARAMETER_OPTIONS.items():
        if parameter in detail and "context" not in detail:
            return AttemptFailed(f"{message} (see {option})", "stop", kind="parameter")
    if status is None:
        return AttemptFailed(message, "retry", maybe_billed, wait)
    return AttemptFailed(message, "skip", maybe_billed, kind="rejected")


def failure_in_body(
    document: Any, headers: Mapping[str, str] | None = None, redact: Callable[[str], str] = str
) -> AttemptFailed | None:
    """The error that a 200 holds in place of a completion, or beside a part of one."""
    if isinstance(document, list) and document:
        document = document[0]
    if not isinstance(document, Mapping):
        return None
    choices = document.get("choices")
    choice = choices[0] if isinstance(choices, list) and choices and isinstance(choices[0], Mapping) else {}
    error = document.get("error") or choice.get("error") or (None if choice else document)
    if not (detail := error_text(error)):
        return None
    codes = (
        [error.get(name) for name in ("code", "status", "status_code")] if isinstance(error, Mapping) else []
    )
    status = next((int(str(code)) for code in codes if re.fullmatch(r"[45]\d\d", str(code))), None)
    failure = judge(status, redact(detail), headers)
    failure.maybe_billed |= bool(choice)
    return failure


def failure_of(error: BaseException | str) -> AttemptFailed | None:
    """Judge an exception of openai, litellm or a wrapper of theirs, or its text. None if it is not theirs."""
    if isinstance(error, str):
        return _failure_in_text(error)
    causes = list(_causes(error))
    for cause in causes:
        if isinstance(cause, AttemptFailed):
            return cause
        response = getattr(cause, "response", None)
        status = getattr(cause, "status_code", None) or getattr(response, "status_code", None)
        if isinstance(status, int) and status >= 400:
            detail = error_text(getattr(cause, "body", None)) or str(cause)
            return judge(status, f"{type(cause).__name__}: {detail}", getattr(response, "headers", None))
    texts = (f"{type(cause).__name__}: {cause}" for cause in causes)
    return next(filter(None, map(_failure_in_text, texts)), None)


def error_text(body: object, depth: int = 0) -> str:
    """The parts of an error's body that say what went wrong."""
    if isinstance(body, Mapping):
        body = [body.get(name) for name in _TELLING_FIELDS]
    if isinstance(body, list):
        parts = [error_text(part, depth + 1) for part in body] if depth < 8 else []
        return "; ".join(dict.fromkeys(filter(None, parts)))
    return body if isinstance(body, str) else ""


def _failure_in_text(text: str) -> AttemptFailed | None:
    status = _STATUS_IN_TEXT.search(text)
    is_refusal = re.search(r"content_?(?:filter|policy)", text, re.IGNORECASE)
    if status or is_refusal or is_outage(text) or is_overlong(text):
        return judge(int(status[1]) if status else None, text)
    return None


def _causes(error: BaseException) -> Iterator[BaseException]:
    waiting, seen = [error], set()
    while waiting:
        cause = waiting.pop(0)
        if id(cause) not in seen:
            seen.add(id(cause))
            yield cause
            # tenacity's RetryError keeps the real one in a future.
            attempt = getattr(cause, "last_attempt", None)
            earlier = [attempt and attempt.exception(), cause.__cause__ or cause.__context__]
            earlier += cause.exceptions if isinstance(cause, BaseExceptionGroup) else ()
            waiting += [other for other in earlier if other is not None]


def _is_account_blocked(detail: str) -> bool:
    pattern = r"\b(?:account|key|organi[sz]ation|access) (?:has been|was|is) (?:\w+ed)\b"
    return bool(re.search(pattern, detail, re.IGNORECASE))


def _retry_after(headers: Mapping[str, str]) -> float | None:
    for name, unit in (("retry-after-ms", 1e-3), ("retry-after", 1.0)):
        try:
            return max(0.0, float(headers[name]) * unit)
        except (KeyError, ValueError):
            continue
    date = email.utils.parsedate_tz(headers.get("retry-after", ""))
    return None if date is None else max(0.0, email.utils.mktime_tz(date) - time.time())
