"""Fit what moves all of a run's workflows together: the LLM, the tasks and the framework.

Each fit adds to what the network already holds, so fine-tuning shrinks towards the earlier model.
"""

from __future__ import annotations

from collections import Counter
from dataclasses import replace

import numpy as np

from flowodds.features.tasks import TASK_NUMBERS
from flowodds.inference.llms import LlmTable
from flowodds_training.examples import Examples, Indices
from flowodds_training.linear import add_to, row_gates
from flowodds_training.model import Model
from flowodds_training.network.ensemble import GRAPH, Ensemble
from flowodds_training.targets import Reals, fit_effect

_LLM_SLOPE_RIDGE, _LLM_RIDGE = 0.3, 0.3
_LARGEST_CORRECTION = 0.2  # six points of ability: twice the table's usual spread
_BULK_RIDGE = 0.01
_WORDING_RIDGE = 1.0
# Wording tells benchmarks apart, but what it says about one benchmark's tasks does not carry to another's.
_WITHIN_RUN_PENALTY = 100.0
_RUN_SPREAD, _TASK_SPREAD = 3.0, 1.5


def fit_level(model: Model, examples: Examples, logits: Reals) -> Reals:
    """Set the level, given each pair's logit so far. Returns what is left per task, to be remembered."""
    network, logits = model.network, logits.astype(np.float64)
    if network.recipe.features > 1:
        logits += _fit_llms(model, examples, logits)
    logits += _fit_task_level(network, examples, logits)
    logits += _fit_context(network, examples, logits)
    graded = ~examples.pair_whole
    tasks, labels = examples.pair_task[graded], examples.pair_label[graded]
    return fit_effect(tasks, len(examples.tasks), logits[graded], labels, _TASK_SPREAD)


def _run_weights(examples: Examples) -> Reals:
    """A source with many runs counts for more than one with few, but far from in proportion."""
    used = np.unique(examples.row_run[examples.rows])
    counts = Counter(examples.runs[run].source for run in used)
    weights = np.zeros(len(examples.runs))
    weights[used] = [counts[examples.runs[run].source] ** -0.5 for run in used]
    return weights


def _means(groups: Indices, values: Reals) -> Reals:
    sizes = np.maximum(np.bincount(groups), 1)
    return np.column_stack([np.bincount(groups, column) / sizes for column in values.T])


def _fit_llms(model: Model, examples: Examples, logits: Reals) -> Reals:
    """What the table's ability is worth, and a correction per LLM.

    LLMs are compared within runs, where the tasks and the grader are the same.
    """
    rows, table, network = examples.rows, LlmTable.load(), model.network
    runs, workflows = examples.row_run[rows], examples.row_workflow[rows]
    llms = [
        [(table.lookup(name).rated_as, share) for name, share in examples.features[w].llms] for w in workflows
    ]
    names = sorted({name for own in llms for name, _ in own if name} | set(model.memory.corrections))
    column = {name: number for number, name in enumerate(names, 1)}
    inputs = np.zeros((len(rows), 1 + len(names)))
    inputs[:, 0] = before = model.abilities(examples, workflows).levels
    for place, own in enumerate(llms):
        for name, share in own:
            inputs[place, column[name or ""]] += share
    inputs -= _means(runs, inputs)[runs]
    labels = examples.pair_label
    level = fit_effect(examples.pair_run, len(examples.runs), logits, labels, _RUN_SPREAD)[examples.pair_run]
    shifts = fit_effect(examples.pair_row, len(examples.row_run), logits + level, labels, _RUN_SPREAD)[rows]
    # An LLM tried with many prompts in one run is still one observation of it.
    heats = examples.row_heat[rows]
    weighted = inputs.T * (_run_weights(examples)[runs] / np.bincount(heats)[heats])
    ridge = np.diag([_LLM_SLOPE_RIDGE, *[_LLM_RIDGE] * len(names)])
    change = np.linalg.solve(weighted @ inputs + ridge, weighted @ shifts)

    old_slope = network.llm_slope.item()
    slope = max(old_slope + change[0], old_slope / 2)  # a few odd LLMs must not turn the table over
    network.llm_slope.fill_(slope)
    earlier = np.array([model.memory.corrections.get(name, 0.0) for name in names])
    corrections = earlier + change[1:] / slope
    if len({examples.runs[run].source for run in runs}) > 1:
        # Most LLMs occur in one source only, whose harness and grader must not speak for every setting.
        limit = np.maximum(np.abs(earlier), _LARGEST_CORRECTION)
        corrections = corrections.clip(-limit, limit)
    model.memory = replace(
        model.memory, llm_names=np.array(names, str), llm_corrections=corrections.astype("f4")
    )
    after = model.abilities(examples, workflows).levels
    return np.repeat(slope * after - old_slope * before, examples.row_size[rows])


def _fit_task_level(network: Ensemble, examples: Examples, logits: Reals) -> Reals:
    """The task's bulk is weighed within runs, and its wording between them."""
    labels, count = examples.pair_label, len(examples.tasks)
    run_shifts = fit_effect(examples.pair_run, len(examples.runs), logits, labels, _RUN_SPREAD)
    cells, cell = np.unique(examples.pair_run * count + examples.pair_task, return_inverse=True)
    runs, features = cells // count, examples.task_features[cells % count].astype(np.float64)
    shifts = fit_effect(cell, len(cells), logits + run_shifts[examples.pair_run], labels, _TASK_SPREAD)
    means = _means(runs, features)
    within, run_weights = features - means[runs], _run_weights(examples)[: len(means)]
    cell_weights = run_weights[runs] / np.bincount(runs)[runs]

    weights = np.zeros(len(network.task_level))
    bulk = within[:, -TASK_NUMBERS]
    slope = (cell_weights * bulk) @ shifts / (cell_weights @ bulk**2 + _BULK_RIDGE)
    between = means - np.average(means, axis=0, weights=run_weights)
    left = run_shifts[: len(means)] - slope * between[:, -TASK_NUMBERS]
    penalty = _WITHIN_RUN_PENALTY * (within.T * cell_weights) @ within
    penalty += _WORDING_RIDGE * np.eye(len(penalty))
    own = np.linalg.solve((between.T * run_weights) @ between + penalty, between.T @ (run_weights * left))
    own[-TASK_NUMBERS] += slope
    weights[: len(own)] = own
    add_to(network.task_level, weights)
    return (examples.task_features @ own)[examples.pair_task]


def _fit_context(network: Ensemble, examples: Examples, logits: Reals) -> Reals:
    """Rows that share a run and a context form one observation of that context's level."""
    rows = examples.rows
    contexts = np.array([examples.features[index].context for index in examples.row_workflow[rows]], float)
    keys = np.column_stack([examples.row_run[rows], contexts])
    _, first, row_group = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    group = np.repeat(row_group.ravel(), examples.row_size[rows])
    shifts = fit_effect(group, len(first), logits, examples.pair_label, _RUN_SPREAD)
    contexts, gates = contexts[first], row_gates(network, examples)[rows[first]]
    if network.recipe.features > 1 and not (contexts[:, GRAPH] > 0).all():
        gates[contexts[:, GRAPH] > 0, 1:] = 0  # the task families are those of source code's benchmarks
    similarity = contexts @ contexts.T * (gates @ gates.T)
    duals = np.linalg.solve(similarity + np.eye(len(first)), shifts)
    add_to(network.context_level, (contexts.T * duals) @ gates)
    return (similarity @ duals)[group]
