"""What a search keeps in the racing journal beside its outcomes: requests, replies, results and gaps."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from flowodds import Task, Workflow
from flowodds.errors import InputError
from flowodds.storage.identity import identify
from flowodds.storage.journal import Entry, Evaluation, Journal
from flowodds_search.llm.caps import Usage
from flowodds_search.llm.commits import GroupCommit
from flowodds_search.llm.endpoint import Reply
from flowodds_search.llm.guidance import Guidance
from flowodds_search.llm.thinking import without_thinking


class Result(NamedTuple):
    """One finished run. `error` is the workflow's own failure; `score` is None only without a grader."""

    score: Any
    answer: str
    error: str | None
    usage: Usage


class PaidReply(NamedTuple):
    reply: Reply
    max_tokens: int
    usage: Usage


class Receipts:
    """Without a path, results are kept for the life of the process.

    A request is written, at its worst-case price, before it is sent. One that a kill leaves unsettled
    stays charged at that price, so the caps hold across restarts.

    Attributes:
        had_answers: whether the journal, when it was opened, held any reply with an answer.
    """

    def __init__(self, path: str | os.PathLike[str] | None) -> None:
        self.replies: dict[str, PaidReply] = {}
        self.results: dict[str, Result] = {}
        self.gaps: set[str] = set()
        self.cut_off: set[str] = set()
        self.spent_before = Usage()
        self._identity: Mapping[str, str] | None = None
        self._is_from_first_release = False
        self._guide: str | None = None
        self._unlabelled: set[str] = set()
        self._lock = threading.Lock()
        self._commits: GroupCommit[dict[str, Any] | Evaluation] = GroupCommit(self._store)
        self._journal = None if path is None else Journal(path)
        if self._journal is not None:
            try:
                self._load(self._journal.log.records)
            except (KeyError, TypeError) as error:
                self._journal.close()
                raise InputError(f"{path}: a record is damaged ({error!r})") from None
        self.had_answers = any(
            paid.reply.finish_reason != "content_filter" and without_thinking(paid.reply.text).strip()
            for paid in self.replies.values()
        )
        self.guidance = Guidance(self._guide, self.results, lambda guide: self._write("guide", guide=guide))

    def claim(self, identity: Mapping[str, str]) -> None:
        """Refuse the journal of a different search, whose scores would not be comparable."""
        if self._journal is None or self._identity == identity:
            return
        if self._identity is not None and self.results:
            changed = ", ".join(name for name in identity if self._identity.get(name) != identity[name])
            # That release detected other graders for some tasks. Its replies hold, and are graded again.
            if not (changed == "grader" and self._is_from_first_release):
                raise InputError(
                    f"{self._journal.log.path} is from another search (changed: {changed}); use a new folder"
                )
        self._identity, self._is_from_first_release = identity, False
        self._write("search", identity=identity, grading=2)

    def request(self, key: str, worst_case: Usage) -> None:
        self.guidance.before_spending()
        self._write("request", key=key, usage=worst_case.to_dict())

    def failure(self, key: str, usage: Usage, message: str) -> None:
        self._write("failure", key=key, usage=usage.to_dict(), message=message)

    def reply(self, key: str, paid: PaidReply, queued: Callable[[], None] = lambda: None) -> None:
        """Once `queued` is called, no further request is sent before this reply is on disk."""
        self._note_ending(key, paid.reply)
        if self._journal is not None:
            self.replies[key] = paid
            record = {"type": "reply", "key": key, "usage": paid.usage.to_dict(), "limit": paid.max_tokens}
            self._commits.commit({**record, "reply": paid.reply}, queued=queued)

    def gap(self, key: str, message: str) -> None:
        """The search went on without this run, so a resumed one must too."""
        self.gaps.add(key)
        self._write("gap", key=key, message=message)

    def result(
        self, key: str, result: Result, workflow: Workflow, task: Task, cost: float | None, terms: str
    ) -> None:
        """Store a result and its training label. Scores on different `terms` go to different runs."""
        with self._lock:
            if key in self.results and key not in self._unlabelled:
                return
            self.results[key] = result
            self._unlabelled.discard(key)
        if self._journal is None:
            return
        record = {"type": "result", "key": key, **result._asdict(), "usage": result.usage.to_dict()}
        if result.score is None:
            return self._commits.commit(record)
        if not 0 <= result.score <= 1:
            raise InputError(f"a score must be between 0 and 1, not {result.score!r}")
        run = f"{(self._identity or {}).get('method', 'search')}-{terms}"
        entry = Entry(str(identify(workflow)), str(identify(task)), float(result.score), cost, run)
        self._commits.commit(record, Evaluation(entry, workflow, task, extra={"result": key}))

    def close(self) -> None:
        if self._journal is not None:
            self._journal.close()

    def _note_ending(self, key: str, reply: Reply) -> None:
        (self.cut_off.add if reply.finish_reason == "length" else self.cut_off.discard)(key)

    def _write(self, kind: str, **fields: Any) -> None:
        if self._journal is not None:
            self._commits.commit({"type": kind, **fields})

    def _store(self, items: list[dict[str, Any] | Evaluation]) -> None:
        assert self._journal is not None
        labels = [item for item in items if isinstance(item, Evaluation)]
        self._journal.write_all(labels, after=[item for item in items if isinstance(item, dict)])

    def _load(self, records: list[dict[str, Any]]) -> None:
        unsettled: dict[str, Usage] = {}
        last_result = ""
        for record in records:
            kind = record.get("type")
            if kind in ("request", "failure", "reply"):
                key, usage = record["key"], Usage(**record["usage"])
                self.spent_before += usage
                if kind == "request":
                    unsettled[key] = usage
                else:
                    self.spent_before -= unsettled.pop(key, Usage())
                if kind == "reply":
                    self.replies[key] = PaidReply(Reply(*record["reply"]), record["limit"], usage)
                    self._note_ending(key, self.replies[key].reply)
            elif kind == "result":
                last_result, usage = record["key"], Usage(**record["usage"])
                answer = without_thinking(record["answer"])
                self.results[last_result] = Result(record["score"], answer, record["error"], usage)
                if record["score"] is not None:
                    self._unlabelled.add(last_result)
            elif kind == "outcome":
                self._unlabelled.discard(record.get("result", last_result))
            elif kind == "gap":
                self.gaps.add(record["key"])
            elif kind == "guide":
                self._guide = record["guide"]
            elif kind == "search":
                self._identity = record["identity"]
                self._is_from_first_release = "grading" not in record
