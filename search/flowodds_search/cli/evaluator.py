"""`flowodds race --llm` and `flowodds compare --llm`: prompts and plain graphs on a session."""

from __future__ import annotations

import contextlib
import dataclasses
import math
import os
import re
import threading
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

from flowodds import Task, Workflow
from flowodds.cli.messages import say
from flowodds.digest import digest
from flowodds.errors import InputError
from flowodds.experiments.evaluator import Bill, Measured, Stop
from flowodds.readers.files.decoding import read_text
from flowodds.readers.prompting import clean_prompt
from flowodds.storage.identity import content_key
from flowodds.storage.results import REPLIES_FILE
from flowodds_search.cli import options as shared
from flowodds_search.cli.routes import Routes
from flowodds_search.errors import CapReached, Interrupted, Outage, SearchStopped, Unanswered
from flowodds_search.graders import Grader, as_grader, judge_grader, unused_fields, visible_part
from flowodds_search.llm.caller import LLM
from flowodds_search.llm.caps import Usage
from flowodds_search.programs import GraphProgram
from flowodds_search.sandbox import Sandbox
from flowodds_search.session import Job, Session

_UNITS = ("calls", "tokens", "dollars")
# Each of these has already been through all its retries.
_OUTAGES_TO_STOP = 3
# For estimates only. The caps go by the worst case.
_BYTES_PER_TOKEN, _USUAL_REPLY_TOKENS, _JUDGE_BRIEF_TOKENS, _VERDICT_TOKENS = 4, 300, 200, 60
_TASKS_TO_ESTIMATE_BY = 50


class LlmEvaluator:
    """An `Evaluator`. `options` are the command's; where one is None, the search's default holds."""

    timeout: float | None = None

    def __init__(
        self, candidates: Sequence[Workflow], tasks: Sequence[Task], options: shared.Options
    ) -> None:
        defaults = {option.name: option.to_info_dict()["default"] for option in shared.SHARED}
        given = {name: value for name, value in options.items() if value is not None}
        self._options = options = {**defaults, **given}
        self._candidates, self._tasks = candidates, tasks
        self._temperature = options.get("temperature")
        for workflow in candidates:
            self._program(workflow, tasks)
        self._rubric = _rubric(options)
        self._judge = (options.get("judge_llm") or options["llm"][0]) if self._rubric else None
        running = [node.model or workflow.model for workflow in candidates for node in workflow.nodes]
        self._models = list(dict.fromkeys(filter(None, [*running, self._judge])))
        self._routes = Routes(self._models, options)
        self._grader = self._chosen_grader()
        caps = shared.caps_from({**options, "llm": self._models[0]}, self._models)
        self._caps = caps.with_table_prices(*self._models)
        for model in self._models:
            self._caps.require_price(model)
        self.grader = f"judge {self._judge}" if self._judge else self._grader.name
        self.terms = digest(self._grader.terms, str(options["reply_tokens"]), str(self._temperature))
        self.cost_unit: str | None = "dollars" if self._caps.prices.keys() >= set(self._models) else "tokens"
        self._usual_reply = min(options["reply_tokens"], _USUAL_REPLY_TOKENS)
        self._grading = self._estimate_grading()
        self._expected = {workflow.key: self._estimate(workflow) for workflow in candidates}
        self._session: Session
        self._closing = contextlib.ExitStack()
        self._lock, self._outages = threading.Lock(), 0
        self._mention_unused_fields()

    def open(self, folder: Path) -> None:
        options = self._options
        sandbox = Sandbox(options["allow_unisolated"])
        if self._grader.runs_code:
            sandbox.require()
        self._session = Session(
            LLM(self._models[0], self._routes, options["reply_tokens"]),
            caps=self._caps,
            journal=folder / REPLIES_FILE,
            sandbox=sandbox,
            concurrency=options["workers"],
            retries=options["retries"],
        )
        self._closing.enter_context(shared._ending_gently(self._session))
        self._closing.enter_context(self._session)

    def close(self) -> None:
        self._closing.close()

    def evaluate(self, workflow: Workflow, task: Task, sample: str) -> Measured:
        program = self._program(workflow, [task])
        # The session knows a run by the task's text. Other fields may fill a prompt, or grade the answer.
        asked = digest(str(self._temperature), *self._requests(program, task))
        grader = dataclasses.replace(self._grader, version=digest(self._grader.version, content_key(task)))
        try:
            self._routes.require_reachable()
            graded = self._session.evaluate(Job(program, task, f"{sample} {asked}"), grader)
        except CapReached as stop:
            raise Stop("cap", str(stop)) from None
        except SearchStopped as stop:
            raise Stop("interrupted" if isinstance(stop, Interrupted) else "outage", str(stop)) from None
        except Outage as outage:
            self._note_outage(outage)
            raise
        self._outages = 0
        cost = graded.cost if self.cost_unit == "dollars" else graded.usage.tokens
        return Measured(graded.score, cost, graded.seconds, graded.answer, graded.error)

    def affordable(self) -> float:
        spent = self._session.spent if hasattr(self, "_session") else Usage()
        usual = Bill(*map(fmean, zip(*map(dataclasses.astuple, self._expected.values()), strict=True)))
        counts = [math.inf]
        for unit in _UNITS:
            cap, paid, each = getattr(self._caps, unit), getattr(spent, unit), getattr(usual, unit)
            if spent.tokens and paid:
                each = paid / spent.calls * (usual.calls or 1)
            if cap is not None and each:
                counts.append(max(math.floor((cap - paid) / each + 1e-9), 0))
        return min(counts)

    def spent(self) -> Bill:
        return self._bill(self._session.spent)

    def expected(self, workflow: Workflow | None) -> Bill:
        return self._bill(self._expected[workflow.key] if workflow else self._grading)

    def _bill(self, usage: Usage) -> Bill:
        is_priced = self._caps.prices.keys() >= set(self._models)
        return Bill(usage.calls, usage.tokens, usage.dollars if is_priced else None)

    def _program(self, workflow: Workflow, tasks: Sequence[Task]) -> GraphProgram:
        field = self._options["task_field"]
        return GraphProgram(workflow, tasks, text_field=field, temperature=self._temperature)

    def _requests(self, program: GraphProgram, task: Task) -> list[str]:
        """The text that each node sends, without the replies of others."""
        nodes, shown = program.workflow.nodes, visible_part(task)
        blanks = {node.id: "" for node in nodes}
        return ["\n".join(m["content"] for m in program.messages(node, shown, blanks)) for node in nodes]

    def _estimate(self, workflow: Workflow) -> Usage:
        tasks = self._tasks[:: max(len(self._tasks) // _TASKS_TO_ESTIMATE_BY, 1)]
        program, reply = self._program(workflow, tasks), self._usual_reply
        texts = zip(*(self._requests(program, task) for task in tasks), strict=True)
        usage = Usage()
        for node, own in zip(workflow.nodes, texts, strict=True):
            fed = sum(target == node.id for _, target in workflow.edges)
            usage += self._caps.one_call(
                node.model or workflow.model or "", _tokens(own) + fed * reply, reply
            )
        return usage + self._grading

    def _estimate_grading(self) -> Usage:
        if not self._judge:
            return Usage()
        case = _tokens([self._rubric + task.text for task in self._tasks]) + self._usual_reply
        return self._caps.one_call(self._judge, _JUDGE_BRIEF_TOKENS + case, _VERDICT_TOKENS)

    def _chosen_grader(self) -> Grader:
        if self._judge:
            judge = LLM(self._judge, self._routes, max(self._options["reply_tokens"], LLM.max_tokens))
            return as_grader(judge_grader(self._rubric, judge), self._tasks)
        return as_grader(shared.chosen_grader(self._options), self._tasks)

    def _note_outage(self, outage: Outage) -> None:
        with self._lock:
            self._outages += not isinstance(outage, Unanswered)
            cause = self._session.caller.silence()
            if cause or self._outages >= _OUTAGES_TO_STOP:
                self._session.caller.halt(SearchStopped(cause or f"requests keep failing: {outage}"))

    def _mention_unused_fields(self) -> None:
        prompts = " ".join(node.prompt for workflow in self._candidates for node in workflow.nodes).lower()
        if unused := [name for name in unused_fields(self._tasks) if name.lower() not in prompts]:
            say(f"No prompt has a placeholder for these fields, so no LLM sees them: {', '.join(unused)}")


def open_evaluator(
    candidates: Sequence[Workflow], tasks: Sequence[Task], options: shared.Options
) -> LlmEvaluator:
    return LlmEvaluator(candidates, tasks, options)


def _rubric(options: shared.Options) -> str:
    text = options.get("rubric")
    if text is None:
        if options.get("judge_llm") or options["grader"] == "judge":
            raise InputError("a judge needs a --rubric")
        return ""
    if options["grader"] not in (None, "judge"):
        raise InputError("give --grader or --rubric, not both")
    if os.path.isfile(text):
        text = read_text(Path(text))
    elif re.fullmatch(r"\S+\.\w{2,4}", text):
        raise InputError(f"{text}: there is no such rubric file")
    if not text.strip():
        raise InputError("the rubric is empty")
    return clean_prompt(text)


def _tokens(texts: Sequence[str]) -> int:
    return math.ceil(fmean(len(text.encode("utf-8", "replace")) for text in texts) / _BYTES_PER_TOKEN)
