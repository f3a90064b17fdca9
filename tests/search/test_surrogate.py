import numpy as np
import pytest

from flowodds import Task
from flowodds_search.loop.surrogate import Surrogate


@pytest.mark.parametrize("slope", [1.0, 0.0, -1.0])
def test_it_learns_how_far_to_trust_the_odds_despite_task_difficulty(slope):
    rng = np.random.default_rng(0)
    blocks = [
        rng.uniform(size=(300, 1)),
        rng.normal(size=(300, 20)),
        rng.integers(2, size=(300, 3)).astype(float),
    ]
    tasks, difficulty = [Task(str(n)) for n in range(30)], rng.normal(0, 0.3, 30)
    truth = slope * blocks[0][:, 0] + 0.2 * blocks[2][:, 0] + difficulty[np.arange(300) % 30]
    surrogate = Surrogate(blocks, trust=0.5)
    unsure = surrogate.spread(blocks).mean()
    for row in range(300):
        surrogate.observe(blocks, row, tasks[row % 30], truth[row] + rng.normal(0, 0.1))
    assert surrogate.weights[[0, 21, 22]] == pytest.approx([slope, 0.2, 0], abs=0.06)
    assert surrogate.mean(blocks, tasks[0])[::30] == pytest.approx(truth[::30], abs=0.12)
    assert surrogate.spread(blocks).mean() < unsure / 10
