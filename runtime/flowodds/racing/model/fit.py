"""Fits abilities and eases to the outcomes by passing messages along the measured cells."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from flowodds.racing.model.ability import AbilityPrior
from flowodds.racing.model.cells import Cells, sum_rows
from flowodds.racing.model.ease import EVEN_MIX, EasePrior
from flowodds.racing.model.response import ABILITY, EASE, EXPECTED, likelihoods, normalised, softmax

# Until repeats say otherwise: the share of a cell's variance that running it again would redraw.
USUAL_LUCK = 0.3
# Outcomes count as fixed once equal repeats could have differed by this much variance: a dozen at even odds.
FIXED_AFTER = 3.0
NO_LUCK = 1e-4
# Partial credit varies less than a coin with the same mean. Half of that saving is counted on, since a
# candidate's quirks on a task are no smaller for it.
GRADED_SHARE = 0.5
CHUNK = 8192
_VARIANCE = EXPECTED * (1 - EXPECTED)


@dataclass(frozen=True, eq=False)
class Fit:
    """The posterior after some outcomes.

    Attributes:
        abilities: [outlooks, candidates, grid]. The first outlook uses the hints, and the last does not.
        eases: [tasks, grid].
        messages: what each cell says of its candidate's ability, in logs.
        mix: how common each ease is.
        luck: the share of a cell's variance that is redrawn when it is run again.
        dispersion: the variance of scores, relative to that of scores which are all 0 or 1.
    """

    abilities: np.ndarray
    eases: np.ndarray
    ability_prior: np.ndarray
    ease_prior: np.ndarray
    messages: np.ndarray
    mix: np.ndarray
    luck: float = USUAL_LUCK
    dispersion: float = 1.0
    trust: float | None = None

    @property
    def deterministic(self) -> bool:
        """Whether so many repeats came out the same that more would be wasted."""
        return self.luck == NO_LUCK

    def weight(self, counts: np.ndarray | int) -> np.ndarray | float:
        """How many independent outcomes a cell's repeats are worth. Partial credit says more than 0 or 1."""
        gain = 1 / (1 - GRADED_SHARE * (1 - self.dispersion))
        return gain * counts / (counts - (counts - 1) * self.luck)

    def known(self, counts: np.ndarray | int) -> np.ndarray | float:
        """The share of a cell's own quirk that its repeats have revealed."""
        return counts / (counts + self.luck / (1 - self.luck))


def empty_fit(tasks: int) -> Fit:
    nobody, eases = np.zeros((0, len(ABILITY))), np.tile(EVEN_MIX, (tasks, 1))
    return Fit(nobody[None], eases, nobody, eases, nobody.astype(np.float32), EVEN_MIX)


def refit(last: Fit, cells: Cells, ability_prior: AbilityPrior, ease_prior: EasePrior) -> Fit:
    """One sweep from candidates to tasks and back, starting from the last fit, which is left as it is."""
    rows, columns, counts = cells.candidates, cells.tasks, cells.counts
    size, tasks = ability_prior.size, len(last.eases)
    measured = np.bincount(rows, counts, size), np.bincount(rows, cells.totals, size)
    messages = np.zeros((len(cells), len(ABILITY)), np.float32)
    messages[: len(last.messages)] = last.messages
    means = cells.totals / counts
    evidence = np.column_stack([means, 1 - means]) * np.reshape(last.weight(counts), (-1, 1))
    chunks = [slice(start, start + CHUNK) for start in range(0, len(cells), CHUNK)]
    only = likelihoods(evidence) if len(chunks) == 1 else None

    heard = _gather(messages, rows, size, chunks)
    prior = last.ability_prior
    if len(prior) != size:
        prior = ability_prior.update(softmax(heard), *measured)[0][0]
    heard += np.log(prior)
    to_tasks = np.empty((len(cells), len(EASE)), np.float32)
    for chunk in chunks:
        others = _cavity(heard, rows[chunk], messages[chunk])
        table = likelihoods(evidence[chunk]) if only is None else only
        to_tasks[chunk] = np.log((others[:, None, :] @ table)[:, 0] + 1e-37)

    heard = _gather(to_tasks, columns, tasks, chunks)
    task_likelihood = softmax(heard)
    task_prior, mix = ease_prior.update(task_likelihood, np.bincount(columns, minlength=tasks) > 0, last.mix)
    heard += np.log(task_prior)
    for chunk in chunks:
        others = _cavity(heard, columns[chunk], to_tasks[chunk])
        table = likelihoods(evidence[chunk]) if only is None else only
        messages[chunk] = np.log((table @ others[:, :, None])[:, :, 0] + 1e-37)

    likelihood = softmax(_gather(messages, rows, size, chunks))
    prior, trust = ability_prior.update(likelihood, *measured)
    abilities, eases = normalised(prior * likelihood), normalised(task_prior * task_likelihood)
    luck, dispersion = _noise(cells, abilities[0], eases, chunks)
    return Fit(abilities, eases, prior[0], task_prior, messages, mix, luck, dispersion, trust)


def _gather(messages: np.ndarray, groups: np.ndarray, count: int, chunks: list[slice]) -> np.ndarray:
    total = np.zeros((count, messages.shape[1]))
    for chunk in chunks:
        total += sum_rows(messages[chunk], groups[chunk], count)
    return total


def _cavity(heard: np.ndarray, groups: np.ndarray, own: np.ndarray) -> np.ndarray:
    """For each cell, the belief of its row or column without the cell's own message, up to a factor."""
    logs = (heard - heard.max(axis=1, keepdims=True)).astype(np.float32)[groups] - own
    return np.exp(np.maximum(logs - logs.max(axis=1, keepdims=True), -40))


def _noise(
    cells: Cells, abilities: np.ndarray, eases: np.ndarray, chunks: list[slice]
) -> tuple[float, float]:
    """Estimate `luck` from how repeats differ, and `dispersion` from how far scores are from 0 and 1."""
    counts, totals, squares = cells.counts, cells.totals, cells.squares
    graded = float(((totals - squares) / counts).sum())
    if cells.outcomes == len(cells) and graded < 1e-9:
        return USUAL_LUCK, 1.0
    by_ease = abilities @ _VARIANCE
    variances = np.concatenate(
        [(by_ease[cells.candidates[chunk]] * eases[cells.tasks[chunk]]).sum(axis=1) for chunk in chunks]
    )
    dispersion = max(1 - graded / (variances.sum() + 1), 0.02)
    scatter = (squares - totals**2 / counts).sum()
    possible = dispersion * variances @ (counts - 1)
    if scatter < 1e-9 and (possible > FIXED_AFTER * dispersion or cells.outcomes - len(cells) >= 100):
        return NO_LUCK, dispersion
    return float(
        np.clip((scatter + dispersion * USUAL_LUCK) / (possible + dispersion), 0.01, 0.95)
    ), dispersion
