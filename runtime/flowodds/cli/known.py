"""What `--known` gives a race or a comparison, and what is said about it."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from flowodds.cli.messages import counted, say
from flowodds.cli.recorded import read_recorded
from flowodds.experiments.evaluator import Evaluator
from flowodds.experiments.known import has_other_grader, journal_records, own_outcomes, separate
from flowodds.experiments.sitting import Known
from flowodds.racing.known import match_baseline, match_known
from flowodds.task import Task
from flowodds.workflow import Workflow


def read_known(
    options: Mapping[str, Any],
    evaluator: Evaluator,
    workflows: Sequence[Workflow],
    tasks: Sequence[Task],
    *,
    is_gate: bool,
) -> list[Known]:
    """A gate reuses only the baseline's, which is the second, and its outages come along."""
    out = Path(options["out"]).resolve() if options["out"] else None

    def is_elsewhere(path: Path) -> bool:
        """It resumes from --out, and nothing may count twice."""
        return out not in (path.resolve(), path.resolve().parent)

    named = filter(is_elsewhere, map(Path, options["known"]))
    paths = {part.resolve(): part for path in named for part in separate(path, options["columns"])}
    known: list[Known] = []
    for path in filter(is_elsewhere, paths.values()):
        records, remark = journal_records(path), ""
        if has_other_grader(records, evaluator, by_name=not options["evaluate"]):
            say(f"{path}: not used, since it was measured with another function, grader or settings")
            continue
        found = own_outcomes(records, evaluator, workflows[1:] if is_gate else workflows, tasks)
        if found is None:
            recorded = read_recorded([path], columns=options["columns"])[0]
            if is_gate:
                candidate, baseline = workflows
                found = [(1, *one) for one in match_baseline(recorded, candidate, baseline, tasks, None)]
            else:
                found = match_known(recorded, workflows, tasks)
            if evaluator.cost_unit == "tokens":
                found = [(row, task, outcome._replace(cost=None)) for row, task, outcome in found]
            remark = f". They mislead unless graded as {evaluator.grader} grades, which cannot be checked"
        scored = [one for one in found if not math.isnan(one[2].score)]
        known += [(1, task, outcome) for _, task, outcome in found] if is_gate else scored
        if not scored:
            remark = "; one counts if its prompt, LLM and task are the same"
            remark += "" if options["llm"] else ". If those results name an LLM, name it with --llm"
        say(f"{path}: {counted(len(scored), 'known outcome')}{remark}")
    return known
