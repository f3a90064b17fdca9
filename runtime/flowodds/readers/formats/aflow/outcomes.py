"""The outcomes of an AFlow run."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from flowodds.dataset import Outcome, Run
from flowodds.errors import InputError
from flowodds.readers.collector import Collector, Dropped
from flowodds.readers.files.fields import parse_score
from flowodds.readers.files.paths import find_file
from flowodds.readers.files.records import iter_records, located
from flowodds.readers.formats.aflow import rounds
from flowodds.readers.formats.aflow.copies import find_originals
from flowodds.readers.formats.aflow.results import Evaluation, read_evaluation, result_files, written_at
from flowodds.readers.source import Format, Source


def _collect(source: Source, run: Run, collector: Collector) -> None:
    collector.dataset.runs[run.id] = replace(run, source="aflow")
    ids = {}
    for folder in source.parts:
        graph = rounds.graph_file(folder)
        if graph is None:
            collector.dropped.add("round", "no graph.py", folder)
            continue
        try:
            ids[folder] = collector.add_workflow(run, rounds.read_source_file(graph))
        except InputError as error:
            collector.dropped.errors.append(error)
    files = [(file, id) for folder, id in ids.items() for file in result_files(folder)]
    evaluations = dict(_read_evaluations([file for file, _ in files], collector.dropped))
    is_paid = any(evaluation.cost for evaluation in evaluations.values())
    for file, id in files:
        if file not in evaluations:
            continue
        if _is_stale(file, evaluations):
            collector.dropped.add("result file", "a crashed attempt at a round that was run again", file)
            continue
        try:
            _import_evaluation(file, _with_silent_rows(evaluations[file], is_paid), id, run, collector)
        except InputError as error:
            collector.dropped.errors.append(located(str(file), error))
    if not files:
        _import_round_scores(
            source.path, {folder.name.lower(): id for folder, id in ids.items()}, run, collector
        )


def _read_evaluations(files: list[Path], dropped: Dropped) -> Iterator[tuple[Path, Evaluation]]:
    for file in files:
        if not file.stat().st_size:
            dropped.add("result file", "empty", file)
            continue
        try:
            yield file, read_evaluation(file)
        except InputError as error:
            dropped.errors.append(error)


def _is_stale(file: Path, evaluations: Mapping[Path, Evaluation]) -> bool:
    """After a crash, AFlow writes new code into the round's folder and leaves the old results there."""
    own = evaluations[file]
    if not own.scores or any(score for _, score in own.scores):
        return False
    later = (
        evaluation
        for other, evaluation in evaluations.items()
        if other.parent == file.parent and written_at(other) > written_at(file)
    )
    # Beside a paid pass, one that cost nothing never reached the LLM, whatever its error says.
    return any(
        rerun.scores and not rerun.has_crashed and (own.has_crashed or (rerun.cost and not own.cost))
        for rerun in later
    )


def _with_silent_rows(evaluation: Evaluation, is_paid: bool) -> Evaluation:
    """Where nothing costs anything, an empty reply among real ones is a wrong answer like any other."""
    if not evaluation.silent:
        return evaluation
    if not is_paid and evaluation.scores and not evaluation.has_crashed and not evaluation.dropped:
        return replace(evaluation, scores=evaluation.scores + [(text, 0.0) for text in evaluation.silent])
    silent = Counter({"an empty prediction that cost nothing": len(evaluation.silent)})
    return replace(evaluation, dropped=evaluation.dropped + silent)


def _import_evaluation(
    file: Path, evaluation: Evaluation, workflow_id: str, run: Run, collector: Collector
) -> None:
    # No two paid passes agree in every running total. Free ones can, as when a workflow always crashes.
    identity = (evaluation.fingerprint, *(() if evaluation.cost else (workflow_id, file.name)))
    if identity in collector.evaluations:
        is_same = collector.evaluations[identity] == workflow_id
        reason = "a copy of one already read" if is_same else "already filed under another workflow"
        collector.dropped.add("result file", reason, file)
        return
    collector.evaluations[identity] = workflow_id
    for reason, count in evaluation.dropped.items():
        collector.dropped.add("row", reason, file, count)
    cost = None
    if evaluation.cost and evaluation.scores:
        cost = float(f"{evaluation.cost / len(evaluation.scores):.6g}")
    collector.dataset.outcomes += [
        Outcome(workflow_id, collector.add_task_text(run, text), score, cost, run.id)
        for text, score in evaluation.scores
    ]


def _import_round_scores(folder: Path, ids: dict[str, str], run: Run, collector: Collector) -> None:
    """Without its CSV files, a run still has one score per evaluation in results.json."""
    file = find_file(folder, "results", ".json")
    if file is None or not file.stat().st_size:
        return
    records = list(iter_records(file))
    is_paid = any(isinstance(r, dict) and (r.get("total_cost") or r.get("avg_cost")) for _, r in records)
    for place, record in records:
        if not isinstance(record, dict) or (id := ids.get(f"round_{record.get('round')}")) is None:
            collector.dropped.add("row", "names no round of this run", place)
            continue
        try:
            score = parse_score(record.get("score"))
        except InputError as error:
            raise located(place, error) from None
        if score is None or (
            is_paid and score == 0 and not (record.get("total_cost") or record.get("avg_cost"))
        ):
            collector.dropped.add("row", "no score, or a zero that cost nothing", place)
        elif collector.evaluations.setdefault((id, json.dumps(record, sort_keys=True)), run.id) != run.id:
            collector.dropped.add("row", "a copy of one already read", place)
        else:
            collector.add_benchmark_score(run, id, score)


FORMAT = Format(
    "aflow",
    rounds.run_workflows,
    parts_of_folder=rounds.rounds_in,
    collect=_collect,
    find_originals=find_originals,
)
