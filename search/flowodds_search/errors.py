"""Why a run gives no score, and why a search ends early."""

from flowodds.errors import FlowoddsError


class WorkflowFailure(FlowoddsError):
    """A workflow's own crash, time-out or broken limit. It is an outcome, and scores 0."""


class Outage(FlowoddsError):
    """A request failed through no fault of the workflow. The run has no outcome; the search goes on."""


class Unanswered(Outage):
    """The endpoint works, but will not answer this request: too long, filtered, or cut off while empty."""


class SearchStopped(FlowoddsError):
    """Nothing more can be asked. A loop catches this and returns its best so far."""

    reason = "failure"


class CapReached(SearchStopped):
    reason = "cap"


class Interrupted(SearchStopped):
    reason = "interrupted"


class SandboxUnavailable(FlowoddsError, RuntimeError):
    """Generated code must run, and cannot be isolated. The message gives the remedies."""
