"""The outcomes of an AFlow run."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from flowodds.dataset import Outcome, Run
from flowodds.errors import InputError, LimitError
from flowodds.readers.collector import Collector
from flowodds.readers.files.fields import parse_score
from flowodds.readers.files.paths import find_file
from flowodds.readers.files.records import iter_records, located
from flowodds.readers.formats.aflow import rounds
from flowodds.readers.formats.aflow.results import read_evaluation, result_files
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
    for file, id in files:
        try:
            _import_evaluation(file, id, run, collector)
        except InputError as error:
            collector.dropped.errors.append(
                located(str(file), error) if isinstance(error, LimitError) else error
            )
    if not files:
        _import_round_scores(
            source.path, {folder.name.lower(): id for folder, id in ids.items()}, run, collector
        )


def _import_evaluation(file: Path, workflow_id: str, run: Run, collector: Collector) -> None:
    if not file.stat().st_size:
        collector.dropped.add("result file", "empty", file)
        return
    evaluation = read_evaluation(file)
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
    for place, record in iter_records(file):
        if not isinstance(record, dict) or (id := ids.get(f"round_{record.get('round')}")) is None:
            collector.dropped.add("row", "names no round of this run", place)
            continue
        try:
            score = parse_score(record.get("score"))
        except InputError as error:
            raise located(place, error) from None
        if score is None or (score == 0 and not record.get("total_cost")):
            collector.dropped.add("row", "no score, or a zero that cost nothing", place)
        else:
            collector.add_benchmark_score(run, id, score)


FORMAT = Format("aflow", rounds.run_workflows, parts_of_folder=rounds.rounds_in, collect=_collect)
