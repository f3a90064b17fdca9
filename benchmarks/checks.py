"""How much of a corpus the tracer follows, and how well `check` picks out workflows that scored zero.

python benchmarks/checks.py DATASET [--folds 3,4]
"""

import argparse
import statistics
from collections import defaultdict
from pathlib import Path

from flowodds import check
from flowodds.readers import load_dataset


def share(flags: list[bool]) -> str:
    return f"{sum(flags):,} of {len(flags):,} ({sum(flags) / max(len(flags), 1):.1%})"


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("dataset", type=Path)
    parser.add_argument("--folds", default="3,4")
    options = parser.parse_args()
    dataset = load_dataset(options.dataset)
    findings = {
        id: check(workflow) for id, workflow in dataset.workflows.items() if workflow.code is not None
    }
    parsable = {id for id, found in findings.items() if all(f.code != "syntax-error" for f in found)}
    print(f"{len(findings):,} workflows with source, of which {len(parsable):,} parse")
    print("yield LLM calls:", share([dataset.workflows[id].llm_calls[1] > 0 for id in parsable]))

    scores = defaultdict(list)
    for outcome in dataset.outcomes:
        run = dataset.runs[outcome.run]
        if outcome.workflow_id in parsable and str(run.fold) in options.folds.split(","):
            scores[outcome.workflow_id].append(outcome.score)
    means = {id: statistics.fmean(values) for id, values in scores.items()}
    errors = [id for id in means if any(finding.severity == "error" for finding in findings[id])]
    # A run's seeds are written by hand and repeat between runs, which flatters the share left unflagged.
    generated = [id for id in means if dataset.workflows[id].extra.get("generation") != "initial"]
    print(f"folds {options.folds}")
    print("with an error, and scored 2% or less:", share([means[id] <= 0.02 for id in errors]))
    print("scored 0, and flagged:", share([bool(findings[id]) for id in means if means[id] == 0]))
    print("scored more, and flagged:", share([bool(findings[id]) for id in means if means[id] > 0]))
    print("the same without seeds:", share([bool(findings[id]) for id in generated if means[id] > 0]))


if __name__ == "__main__":
    main()
