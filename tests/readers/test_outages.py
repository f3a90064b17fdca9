import pytest

from flowodds.outages import is_billing, is_outage

BILLING = [
    "Error code: 400 - {'error': {'message': 'Your credit balance is too low.'}}",
    "Evaluation error: Error code: 402 - {'error': {'message': 'Pay up.'}}",
    "Error code: 422 - {'error': {'message': 'The account is in arrears.'}}",
    "Error code: 429 - {'error': {'code': 'insufficient_quota'}}",
    "Insufficient Balance",
    "This request requires more credits, or fewer max_tokens.",
    "400: the team has reached its monthly spending limit",
    "Error code: 422 - Account suspended: negative balance",
    "Error code: 422 - Your wallet is empty.",
    "Error code: 400 - Credit limit exceeded",
    "Error code: 400 - Your free trial has expired",
    "Error code: 400 - This account has no active subscription",
    "Error code: 400 - Add a payment method to continue",
    "Error code: 400 - Quota exceeded for this month",
    "您的账户已欠费",
]
PASSING = [
    "Evaluation error: Connection error.",
    "RetryError[<Future at 0x7f state=finished raised APITimeoutError>]",
    "Request timed out.",
    "API error: 503 Service Unavailable",
    "Error code: 529 - {'type': 'overloaded_error'}",
    "Error code: 429 - Rate limit reached. Add a payment method at example.com/billing, or send less.",
    "429: You exceeded your current quota. Please retry in 21s.",
    "Error code: 429 - the prompt is too long for what is left of this minute's tokens",
    "Error code: 400 - API key not valid.",
    "TypeError: fetch failed (ECONNREFUSED)",
    "Traceback:\n" + "  File 'a.py', line 1\n" * 1000 + "httpx.ConnectError: no route",
]
OWN = [
    "Error code: 400 - {'error': {'message': 'The prompt exceeds the maximum context length.'}}",
    "litellm.APIError: ContextWindowExceededError",
    "Error code: 413 - Request too large. Upgrade at example.com/settings/billing",
    "Error code: 400 - {'error': {'code': 'content_filter'}}",
    "Error code: 422 - messages must not be empty",
    "Timeout",
    "TimeoutError",
    "name 'balance' is not defined",
    "AssertionError: negative balance",
    "KeyError: 500",
    "SyntaxError: invalid syntax (line 503)",
    "",
]


@pytest.mark.parametrize(
    ("texts", "outage", "billing"), [(BILLING, True, True), (PASSING, True, False), (OWN, False, False)]
)
def test_an_error_is_the_services_or_the_candidates(texts, outage, billing):
    assert [text for text in texts if (is_outage(text), is_billing(text)) != (outage, billing)] == []
