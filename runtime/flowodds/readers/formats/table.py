"""A flat table of results: long, with a row for each score, or wide, with a column for each candidate."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

from flowodds.errors import InputError
from flowodds.outages import is_outage, is_overlong
from flowodds.readers import logs
from flowodds.readers.collector import Dropped
from flowodds.readers.columns import USUAL, Columns
from flowodds.readers.files.blocks import BLOCK
from flowodds.readers.files.decoding import open_text, read_text
from flowodds.readers.files.fields import FieldNames, parse_cost, parse_score
from flowodds.readers.files.paths import file_stem, file_type
from flowodds.readers.files.records import RECORD_TYPES, iter_records
from flowodds.readers.files.tables import SUMMARY, Table, find_table
from flowodds.readers.prompting import clean_prompt, plain_spelling, prompt_workflow
from flowodds.readers.source import Probe, Source

Row = tuple[str, Mapping[str, Any]]

# Each role's usual names, in order of preference.
_USUAL_NAMES = {
    "task": ("question", "task", "problem", "input", "inputs", "query", "text"),
    "score": ("score", "correct", "is_correct", "passed", "pass", "success", "accuracy", "grade", "reward"),
    "prompt": ("prompt", "system_prompt", "system_message", "prompt_template", "template", "instruction"),
    "model": ("model", "llm", "model_name", "provider"),
    "name": ("candidate", "variant", "prompt_name", "prompt_id", "prompt_version", "workflow"),
    "cost": ("cost", "cost_usd", "usd", "cost ($)", "cost (usd)"),
    "seconds": ("seconds", "latency", "latency_s", "duration", "latency_ms", "latency (s)", "latency (ms)"),
    "error": ("error", "exception"),
    "reply": ("response", "output", "prediction", "completion"),
    "temperature": ("temperature",),
    "answer": ("answer", "expected", "expected_output", "reference", "target", "label", "gold"),
}
_OF_A_CANDIDATE = ("prompt", "model", "name")
_MAY_NAME_CANDIDATES = (
    "it sets apart rows that are read as repeats; "
    "if it names candidates, call it 'candidate' or give it to --prompt-column or --model-column"
)
_NAMEABLE = ("task", "score", "prompt", "model", "cost", "seconds")
_NO_CANDIDATE = re.compile(
    r"(?:\w+[ _-])?(?:id|index|idx|number|no\.?|#|row|epoch|repeat|seed|fold|difficulty|level|weight"
    r"|answer|tokens)|unnamed.*|output|prediction|response|solution"
    r"|(?:.*[ _(-])?(?:cost|price|usd|latency|seconds|duration)(?:[ _)-].*)?",
    re.IGNORECASE,
)
_REPLY_COLUMN = re.compile(r".*[ _](?:output|response|prediction|answer)", re.IGNORECASE)
_REPEAT_COLUMN = re.compile(r"run|trial|attempt|sample|date|time(?:stamp)?", re.IGNORECASE)
_LLM_NAME = re.compile(
    r"(?<![a-z])(?:(?:chat)?gpt|claude|opus|sonnet|haiku|gemini|gemma|\w*llama|qwen|qwq|\w+stral|mixtral|deepseek"
    r"|grok|phi|kimi|glm|minimax|nova|olmo|falcon|granite|command-|o[134](?!\d))(?![a-z])|\d[bm](?![a-z])",
    re.IGNORECASE,
)
_ERROR_CELL = re.compile(r"\s*(?:#\w[\w/]*[!?]|\w*error\b|err\s*$|time-?out\b|timed out)", re.IGNORECASE)
_ABOVE_ONE = re.compile(r"(?:[2-9]|[1-9]\d+)(?:[.,]\d*)?")
_NO_ERROR = ("", "0", "false", "no", "none", "null", "nan", "-", "n/a")
_ROWS_THAT_TELL = 200
_MOST_VARIANTS = 200
_TEXT_TYPES = (".csv", ".tsv", ".txt")


class _Layout:
    """Which column plays which role. `roles` lacks those that no column plays."""

    def __init__(self, columns: Columns) -> None:
        self.columns = columns
        self.given = {role: name for role in _NAMEABLE if (name := getattr(columns, role))}
        usual = chain.from_iterable(_USUAL_NAMES.values())
        self.fields = FieldNames(*self.given.values(), *columns.candidates, *usual)

    def roles(self, header: Iterable[str]) -> dict[str, str]:
        free = set(header) - {*self.given.values(), *self.columns.candidates}
        found = {role: next((n for n in names if n in free), "") for role, names in _USUAL_NAMES.items()}
        found["score"] = "" if self.columns.candidates else found["score"]
        return {role: name for role, name in (found | self.given).items() if name}

    def is_header(self, header: Sequence[str]) -> bool:
        return self.roles(header).get("task") in header and sum(map(bool, header)) > 1

    def candidate_columns(self, rows: Sequence[Row]) -> list[str]:
        """Those that hold scores. One bad cell must not hide a candidate: it is refused when it is read."""
        header = dict.fromkeys(name for _, row in rows for name in row)
        known = self.roles(header).values()
        tasks = [row for _, row in rows if not SUMMARY.fullmatch(str(row.get(self.roles(header)["task"])))]
        return list(self.columns.candidates) or [
            name
            for name in header
            if name not in known
            and not _is_about_tasks(name)
            and _are_mostly_scores([row.get(name) for row in tasks])
        ]


def _is_about_tasks(column: str) -> bool:
    """A header of many words is a prompt, even if it speaks of cost."""
    is_reply = _names_an_llm(column) and _REPLY_COLUMN.fullmatch(column)
    is_known = is_reply or _NO_CANDIDATE.fullmatch(column) or SUMMARY.fullmatch(column)
    return len(column.split()) <= 3 and bool(is_known)


def _are_mostly_scores(cells: Sequence[Any]) -> bool:
    scores = others = 0
    for cell in cells:
        try:
            scores += parse_score(cell) is not None
        except InputError:
            others += not _is_error(cell)
    return scores > others


def _is_error(cell: Any) -> bool:
    return isinstance(cell, str) and bool(_ERROR_CELL.match(cell) or is_outage(cell) or is_overlong(cell))


def _table_rows(table: Table, path: Path) -> Iterator[Row]:
    return ((f"{path}, line {line}", row) for line, row in table.records())


def _record_rows(path: Path, layout: _Layout) -> Iterator[Row]:
    with closing(iter_records(path)) as records:
        for place, record in records:
            if not isinstance(record, dict):
                raise InputError(f"{place}: a row must be an object, not {type(record).__name__}")
            yield place, layout.fields.respell(record)


def _claims_file(probe: Probe) -> bool:
    if probe.is_named and probe.type in (".csv", ".tsv"):
        return True
    layout = _Layout(probe.columns)
    try:
        if probe.type in _TEXT_TYPES and probe.path.is_file():
            with open_text(probe.path) as stream:
                table = find_table(stream.read(BLOCK), str(probe.path), layout.fields, layout.is_header)
            first = next(_table_rows(table, probe.path), ("", {}))[1] if table else {}
        else:
            first = layout.fields.respell(probe.first or {})
    except InputError:
        return False
    roles = layout.roles(first)
    if not layout.is_header(list(first)) or not {"nodes", "code", "edge_index"}.isdisjoint(
        map(str.lower, first)
    ):
        return False
    if "score" in roles:
        return roles["score"] in first and (
            probe.columns != USUAL or not roles.keys().isdisjoint(_OF_A_CANDIDATE)
        )
    # A task file may have columns of zeros and ones too, so one that lies in a folder must say more.
    candidates = layout.candidate_columns([("", first)])
    if probe.columns != USUAL or (probe.is_named and probe.type == ".txt"):
        return len(candidates) > 1
    return sum(map(_names_an_llm, candidates)) > 1


def _read(source: Source, dropped: Dropped) -> Iterator[logs.Log]:
    path, layout, decimal_comma = source.path, _Layout(source.columns), False
    if file_type(path) in RECORD_TYPES:
        rows = _record_rows(path, layout)
    else:
        text = read_text(path).rstrip("\x1a")
        if (table := find_table(text, str(path), layout.fields, layout.is_header)) is None:
            raise InputError(f"{path}: {_no_task_column(text, source.columns.task)}")
        rows, decimal_comma = _table_rows(table, path), table.delimiter == ";"
    first_rows = list(islice(rows, _ROWS_THAT_TELL))
    header = list(dict.fromkeys(name for _, row in first_rows for name in row))
    log = logs.Log(path, file_stem(path), dropped, is_named=False)
    if first_rows:
        found = f"(found: {', '.join(repr(name[:30]) for name in header[:12])})"
        if missing := [
            name for name in (*layout.given.values(), *source.columns.candidates) if name not in header
        ]:
            raise InputError(f"{path}: there is no column {missing[0]!r} {found}")
        roles = layout.roles(header)
        scores = [roles["score"]] if "score" in roles else layout.candidate_columns(first_rows)
        if not scores:
            raise InputError(
                f"{path}: no column holds scores from 0 to 1 {found}; "
                "name it with --score-column, or one for each candidate with --candidate-column"
            )
        if len(scores) == 1 and _is_a_metric(scores[0], roles, source.columns):
            roles["score"] = scores[0]
        _require_shares(first_rows, roles.get("task", ""), scores)
        unused = [n for n in header if n not in (*scores, *roles.values()) and not _is_about_tasks(n)]
        for name in () if "score" in roles or source.columns.candidates else unused:
            dropped.add("column", "holds no scores from 0 to 1", f"{path}, column {name[:30]!r}")
        reader = _RowReader(log, roles, source.columns, decimal_comma)
        variants = _Variants(unused if "score" in roles else ())
        for place, row in chain(first_rows, rows):
            reader.add(place, row, scores)
            variants.add(row, len(log.samples))
        for name in variants.telling_apart(log.samples):
            dropped.add("column", _MAY_NAME_CANDIDATES, f"{path}, column {name[:30]!r}")
    yield log


def _is_a_metric(column: str, roles: Mapping[str, str], columns: Columns) -> bool:
    """Where other columns name the candidates, a lone column of scores, such as "F1", is not one more."""
    is_candidate = columns.candidates or columns.headers or _names_an_llm(column)
    return not is_candidate and len(column.split()) <= 3 and not roles.keys().isdisjoint(_OF_A_CANDIDATE)


class _Variants:
    """Watches the unused columns of a long table for one, such as "method", that names its candidates."""

    def __init__(self, columns: Iterable[str]) -> None:
        self._cells: dict[str, list[int]] = {n: [] for n in columns if not _REPEAT_COLUMN.fullmatch(n)}
        self._values: dict[str, dict[str, int]] = {name: {} for name in self._cells}

    def add(self, row: Mapping[str, Any], samples: int) -> None:
        for name, cells in list(self._cells.items()):
            values = self._values[name]
            cells += [values.setdefault(str(row.get(name)), len(values))] * (samples - len(cells))
            if len(values) > _MOST_VARIANTS:
                del self._cells[name], self._values[name]

    def telling_apart(self, samples: Sequence[logs.Sample]) -> Iterator[str]:
        """Those whose values recur, unlike notes, and differ between rows of one candidate and task."""
        pairs = [(sample.candidate, sample.task.id) for sample in samples] if self._cells else []
        for name, cells in self._cells.items():
            recurs = min(Counter(cells).values(), default=0) > 1
            if recurs and 2 * len(set(zip(pairs, cells, strict=True))) > 3 * len(set(pairs)):
                yield name


def _require_shares(rows: Sequence[Row], task_column: str, columns: Sequence[str]) -> None:
    """On a scale from 1 to 5, refusing only the cells above 1 would keep the worst ones as full marks."""
    rows = [
        (at, row) for at, row in rows if row.get(task_column) and not SUMMARY.fullmatch(str(row[task_column]))
    ]
    for name in columns:
        above = [(at, row[name]) for at, row in rows if _ABOVE_ONE.fullmatch(str(row.get(name)).strip())]
        if len(above) > max(1, len(rows) // 10):
            raise InputError(
                f"{above[0][0]}: the score {above[0][1]!r} and others of the column {name[:30]!r} are on "
                "another scale; bring them between 0 and 1, or write percentages with their % sign"
            )


def _no_task_column(text: str, wanted: str | None) -> str:
    if not text.strip():
        return "the file is empty"
    first_line = text.lstrip()[:120].partition("\n")[0]
    if wanted:
        return f"there is no column {wanted!r} (the first line is {first_line!r})"
    return (
        f"no column has a usual name for the task text (the first line is {first_line!r}); name it with "
        "--task-column. Whole workflows are read from JSON or Python, not tables"
    )


def _names_an_llm(header: str) -> bool:
    return len(header.split()) <= 4 and bool(_LLM_NAME.search(header))


class _RowReader:
    def __init__(self, log: logs.Log, roles: dict[str, str], columns: Columns, decimal_comma: bool) -> None:
        self._log, self._roles, self._headers, self._decimal_comma = (
            log,
            roles,
            columns.headers,
            decimal_comma,
        )
        self._names_llms = False

    def add(self, place: str, row: Mapping[str, Any], score_columns: Sequence[str]) -> None:
        cells = {
            role: plain_spelling(logs.as_text(row[n])).strip()
            for role, n in self._roles.items()
            if row.get(n) is not None
        }
        if not cells.get("task") or SUMMARY.fullmatch(cells["task"]):
            self._log.dropped.add("row", "a total, or no task text", place)
            return
        for column in score_columns:
            is_long = "score" in self._roles
            with self._log.reading(at := place if is_long else f"{place}, column {column[:30]!r}"):
                sample = self._sample(
                    cells, row.get(column), self._candidate(cells, None if is_long else column), at
                )
                self._log.samples.append(self._measured(sample, cells) if is_long else sample)

    def _candidate(self, cells: Mapping[str, str], header: str | None) -> tuple[str, ...]:
        prompt, model, name = (cells.get(role, "") for role in _OF_A_CANDIDATE)
        if self._names_llms and not (prompt or model or name):
            raise InputError("the row names no LLM or prompt; if cells were merged, fill them in")
        self._names_llms |= bool(model)
        if header is not None:
            is_llm = self._headers == "models" or (not self._headers and not model and _names_an_llm(header))
            prompt, model = (prompt, header) if is_llm else (f"{header}\n\n{prompt}", model)
        key = clean_prompt(plain_spelling(prompt)), model, name, cells.get("temperature", "")
        if key not in self._log.candidates:
            id = logs.candidate_id(
                key[0], model, name or (key[0] if re.fullmatch(r"[\w.-]{1,40}", key[0]) else None)
            )
            settings = logs.settings_in({"temperature": logs.amount(key[3] or None)})
            self._log.candidates[key] = prompt_workflow(key[0], id=id, model=model, extra=settings)
        return key

    def _sample(
        self, cells: Mapping[str, str], cell: Any, candidate: tuple[str, ...], at: str
    ) -> logs.Sample:
        task = self._log.task(cells["task"], answer=cells.get("answer"))
        try:
            score = parse_score(cell)
        except InputError:
            if not _is_error(cell):
                raise
            return logs.Sample(candidate, task, None, at, cell)
        # The column may explain a wrong answer too, and then the score stands.
        error, reply = cells.get("error", ""), cells.get("reply", "")
        # Scripts often store the exception in place of the reply. An answer may only mention a quota.
        error = reply if not error and _ERROR_CELL.match(reply) else error
        if error.lower() not in _NO_ERROR and (score is None or (not score and is_outage(error))):
            return logs.Sample(candidate, task, None, at, error)
        return logs.Sample(candidate, task, score, at)

    def _measured(self, sample: logs.Sample, cells: Mapping[str, str]) -> logs.Sample:
        cost = parse_cost(cells["cost"], decimal_comma=self._decimal_comma) if cells.get("cost") else None
        seconds = None
        if cells.get("seconds"):
            seconds = parse_cost(cells["seconds"], decimal_comma=self._decimal_comma, what="time")
        if seconds and re.search(r"(?<![a-z])ms\W*$", self._roles["seconds"], re.IGNORECASE):
            seconds /= 1000
        return sample._replace(cost=cost, seconds=seconds)


FORMAT = replace(logs.log_format("table", _read, _claims_file), is_loose=True)
