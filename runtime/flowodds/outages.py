"""Tells from an error's text whether the service failed, or the candidate did.

An outage (connection, the service's time-out, rate limit, billing, authentication, a missing model) is no
outcome. Anything else, such as an overlong prompt or a crash, is the candidate's own failure and scores 0.
Give these functions errors only, never replies: an answer may well mention a quota.
"""

from __future__ import annotations

import re

_READ_CHARACTERS = 4000


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.IGNORECASE)


_STATUS = r"(?:\b(?:error|status|code|http(?:/[\d.]+)?|statuscode|status_code)\W{1,4})"
_BILLING = _any_of(
    rf"{_STATUS}402\b|payment[ _]?required",
    r"insufficient[ _]?(?:\w+[ _])?(?:quota|balance|credits?|funds)",
    r"exceeded your (?:current|monthly) quota|quota is not enough",
    r"(?:balance|credits?) (?:is |are |has been |have been )?"
    r"(?:too low|insufficient|not enough|exhausted|depleted|used up)",
    r"(?:out of|not enough|no|more) (?:remaining )?(?:credits|funds|balance)\b|used all available credits",
    r"arrear|overdue[ _-](?:payment|account|balance|invoice)|account\W?(?:is |has )?(?:an )?overdue",
    r"unpaid invoice|top[ -]up your|recharge your",
    r"billing[ _](?:hard[ _]limit|limit|error|not[ _]active|disabled)|check your (?:plan and )?billing",
    r"billing (?:account )?(?:is|has been|to be|must be) (?:not |en|dis)",
    r"spend(?:ing)?[ _](?:limit|cap)|budget (?:has been )?exceeded|BudgetExceeded",
    r"specified API usage limits|(?:exceeded|depleted) your monthly included credits",
    r"suspended.{0,20}negative balance|your (?:wallet|balance) is (?:empty|negative)",
    r"please add (?:funds|credits)",
    r"credit limit (?:exceeded|reached)|your (?:free )?(?:trial|subscription) (?:has )?(?:expired|ended)",
    r"no active subscription|payment method (?:is required|to continue)",
    r"monthly (?:usage |token )?(?:quota|limit) (?:exceeded|reached)|quota exceeded for (?:this|the) month",
    r"余额不足|欠费|额度(?:不足|已用尽)",
)
# Gemini words a limit per minute as OpenAI words an empty account.
_PASSES_BY_ITSELF = _any_of(r"per[ _]?minute|retry in \d")
_OVERLONG = _any_of(
    r"context[ _]?(?:length|window|size|limit)|maximum (?:context|prompt|input|model) (?:length|size|tokens)",
    r"(?:prompt|input|messages?|request|payload|entity) (?:is |was |are )?too (?:long|large)",
    r"input token count .{0,40}exceeds|reduce the length of|string_above_max_length|range of input length",
)
_CONTENT_REFUSED = _any_of(r"content[ _]?(?:filter|policy|management policy)|data_?inspection_?failed")
_THROTTLED = _any_of(rf"{_STATUS}429\b|RateLimitError")
_SERVICE_FAILED = _any_of(
    rf"{_STATUS}(?:40[1-489]|429|5\d\d)\b",
    r"\b(?:40[1-48]|429|5\d\d)\W{1,3}(?:unauthorized|forbidden|not found|internal|unavailable|\w+ error)",
    r"\b(?:API(?:Connection|Timeout|Status)?|RateLimit|Authentication|PermissionDenied|InternalServer"
    r"|ServiceUnavailable|Overloaded|Connect|Connection\w*|EndpointConnection|ClientConnector\w*"
    r"|NoCredentials|ServerDisconnected|RemoteProtocol|SSL\w*|Proxy)Error\b",
    r"\b(?:(?:Connect|Read|Write|Pool)Timeout|Throttling|(?:litellm|openai)\.(?:\w+\.)?Timeout)",
    r"\bconnection (?:error|refused|reset|aborted|closed|failed|timed out|was (?:closed|reset))",
    r"\b(?:cannot|could not|failed to|unable to) connect|all connection attempts failed",
    r"peer closed connection|max retries exceeded with",
    r"server disconnected|socket hang up|fetch failed|network (?:error|is unreachable)",
    r"name resolution|name or service not known|getaddrinfo|certificate[ _]verify[ _]failed",
    r"\bE(?:CONN(?:REFUSED|RESET|ABORTED)|TIMEDOUT|NOTFOUND|AI_AGAIN)\b|\[Errno (?:-[23]|10[14]|11[013])\]",
    r"(?:request|read|read operation|upstream|gateway) (?:timed out|time-?out)|deadline[ _]exceeded",
    r"\brate[ _-]?limit|too many requests|quota (?:exceeded|exhausted)|exceeded your current quota",
    r"resource[ _](?:has been )?exhausted|overloaded_error",
    r"(?:is|are|currently) overloaded|^\W*overloaded\W*$",
    r"service (?:is )?(?:temporarily )?unavailable|bad gateway|internal server error|server had an error",
    r"(?:invalid|incorrect|missing|expired|no)[ _](?:x-)?api[ _-]?key|authentication[ _](?:error|fail)",
    r"api[ _-]?key (?:is |was )?(?:not (?:set|valid|found)|invalid|missing|expired|required)",
    r"model[ _]not[ _]found|does not exist or you do not have access",
)


def is_outage(error: str) -> bool:
    """Whether the error says that the service failed. Some providers report billing under status 400."""
    text = _ends(error)
    if is_billing(text) or _THROTTLED.search(text):
        return True
    return not (is_overlong(text) or _CONTENT_REFUSED.search(text)) and bool(_SERVICE_FAILED.search(text))


def is_billing(error: str) -> bool:
    """Whether the account is out of money or quota: an outage that no retry will mend."""
    text = _ends(error)
    return bool(_BILLING.search(text)) and not _PASSES_BY_ITSELF.search(text)


def is_overlong(error: str) -> bool:
    """Whether the request was too long for the model."""
    return bool(_OVERLONG.search(_ends(error)))


def _ends(error: str) -> str:
    """A message starts with its cause, and a traceback ends with it."""
    half = _READ_CHARACTERS // 2
    return error if len(error) <= _READ_CHARACTERS + 1 else f"{error[:half]}\n{error[-half:]}"
