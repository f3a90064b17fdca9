"""Conversations with the optimizer: drafting workflows, screening them, and asking for repairs."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from typing import NamedTuple

from flowodds import Task, Workflow, check
from flowodds.errors import LimitError
from flowodds.findings import UNREADABLE
from flowodds_search.adaptflow import prompts
from flowodds_search.adaptflow.design import Design
from flowodds_search.errors import SearchStopped
from flowodds_search.llm.endpoint import Message
from flowodds_search.llm.replies import json_object, python_code
from flowodds_search.session import Job, Session

_TEMPERATURE = 0.5
_ADAPTATION_SAMPLES = 6
_REPLIES_TO_GIVE_UP = 8
_NOT_A_WORKFLOW = 'The reply holds no JSON object whose "code" defines forward(self, taskInfo).'


class Draft(NamedTuple):
    """`conversation` ends with the reply that holds the design. `defects` is what to tell the optimizer.

    A reply with no workflow in it has a design with no code.
    """

    conversation: list[Message]
    design: Design
    defects: str
    usable: bool
    repaired: bool = False


class Author:
    """With `screen`, drafts go through `check`. Without it, only code that does not load is caught."""

    def __init__(self, session: Session, description: str, answer_format: str, screen: bool) -> None:
        self.brief = prompts.brief(description, answer_format, session.sandbox.llm_calls)
        self.replies = self.unusable = 0
        self._session, self._screen = session, screen
        self._last_defect = ""
        self._lock = threading.Lock()

    def require_usable(self, patience: int = _REPLIES_TO_GIVE_UP) -> None:
        """Stop the search if the optimizer has replied this often, and never with a workflow."""
        with self._lock:
            if self.unusable == self.replies >= patience:
                raise SearchStopped(
                    f"the optimizer {self._session.optimizer.name} gave nothing usable in {self.replies} "
                    f"replies; try another --optimizer-llm or more --optimizer-reply-tokens. The last: "
                    + " ".join(self._last_defect.split())[:300]
                )

    def draft(self, conversations: Sequence[list[Message]], label: str) -> list[Draft]:
        """The usable drafts, after one chance to mend any defects. Nothing is executed."""
        drafts = self._ask(conversations, label)
        faulty = [draft for draft in drafts if draft and draft.defects]
        mended = iter(
            self._ask([[*d.conversation, prompts.repair(d.defects)] for d in faulty], f"{label} repair")
        )
        kept = []
        for draft in filter(None, drafts):
            if draft.defects and (better := next(mended)) and better.usable:
                kept.append(better._replace(repaired=True))
            elif draft.usable:
                kept.append(draft)
        return kept

    def repair(self, draft: Draft, error: str, label: str) -> Draft | None:
        (mended,) = self._ask([[*draft.conversation, prompts.repair(error)]], f"{label} after running")
        return mended._replace(repaired=True) if mended and mended.usable else None

    def specialise(self, shared: Design, cluster: Sequence[Task], describe: bool = False) -> Design:
        """Adapt to a cluster without its answers. A trial run looks only for a crash."""
        samples, description = cluster[:_ADAPTATION_SAMPLES], ""
        if describe:
            (reply,) = self._session.consult([prompts.describe_cluster(samples)], "describe", _TEMPERATURE)
            description = str((json_object(reply or "") or {}).get("description") or reply or "")
        request = [self.brief, prompts.specialise(shared, samples, description)]
        draft = next(iter(self.draft([request], "adapt")), None)
        while draft:
            job = Job(draft.design.on(shared.model).program(self._session.executor.name), cluster[0], "trial")
            (trial,) = self._session.measure([job], None)
            if trial is None or trial.error is None:
                return draft.design.on(shared.model)
            draft = None if draft.repaired else self.repair(draft, trial.error, "adapt")
        return shared

    def _ask(self, conversations: Sequence[list[Message]], label: str) -> list[Draft | None]:
        drafts: list[Draft | None] = []
        for messages, reply in zip(
            conversations, self._session.consult(conversations, label, _TEMPERATURE), strict=True
        ):
            draft = None
            if reply is not None:
                design = parse_design(reply)
                defects, usable = self._inspect(design) if design.code else (_NOT_A_WORKFLOW, False)
                said = {"role": "assistant", "content": prompts.clip(reply, 20_000) or "(nothing)"}
                draft = Draft([*messages, said], design, defects, usable)
            with self._lock:
                self.replies += 1
                if not (draft and draft.usable):
                    self.unusable += 1
                    self._last_defect = draft.defects if draft else self._session.caller.last_failure or ""
            drafts.append(draft)
        return drafts

    def _inspect(self, design: Design) -> tuple[str, bool]:
        try:
            findings = check(Workflow.from_code(design.code))
        except LimitError as error:
            return str(error), False
        # A finding about syntax is no prediction: the published loop meets it on loading the code.
        relevant = [f for f in findings if self._screen or f.code == "syntax-error"]
        lines = [f"- {f.message}" + (f" (line {f.line})" if f.line else "") for f in relevant]
        return "\n".join(lines), all(f.severity != "error" and f.code != UNREADABLE for f in relevant)


def parse_design(reply: str) -> Design:
    """Read the JSON object that was asked for, or failing that a bare block of code."""
    record = json_object(reply) or {}
    code = python_code(record["code"] if isinstance(record.get("code"), str) else reply, "forward")
    name = " ".join(str(record.get("name") or "Unnamed").split())[:80]
    code = code.encode("utf-8", "replace").decode().strip() + "\n" if "def forward(" in code else ""
    return Design(name, prompts.clip(str(record.get("thought") or "")), code)
