import numpy as np
import pytest
from scipy.stats import spearmanr
from sklearn.metrics import roc_auc_score

from flowodds.dataset import Run
from flowodds_training.evaluation import metrics
from flowodds_training.evaluation.splits import make_folds
from flowodds_training.examples import build_examples
from training import synthetic


def test_metrics_agree_with_scipy_and_scikit_learn():
    random = np.random.default_rng(0)
    odds = random.random(5000).round(2)
    labels, clusters = (random.random(5000) < odds).astype(float), np.arange(5000) % 20
    auc = metrics.auc(odds, labels, clusters)
    assert auc.low < auc.value == pytest.approx(roc_auc_score(labels, odds), abs=1e-3)
    assert metrics.spearman(odds, labels) == pytest.approx(spearmanr(odds, labels)[0])
    assert metrics.calibration_error(odds, labels, clusters).value < 0.03
    assert metrics.calibration_error(odds / 2, labels, clusters).value == pytest.approx(0.25, abs=0.02)


def test_utility_follows_the_benchmark_including_its_ties():
    measured = np.array([0.9, 0.5, 0.1])
    assert metrics.utility(measured, measured) == pytest.approx(1)
    assert metrics.utility(-measured, measured) == pytest.approx(0.5)  # overlaps of 0, 1/2 and 1
    assert metrics.utility(np.zeros(3), measured) == pytest.approx(1)
    assert metrics.utility(np.zeros(200), -np.arange(200), np.random.default_rng(0)) < 0.6


def test_a_constant_prediction_earns_nothing():
    measured = np.arange(8) / 8
    assert metrics.spearman(np.ones(8), measured) == 0
    assert metrics.top_quarter_gain(np.ones(8), measured) == pytest.approx(0)
    assert metrics.top_quarter_gain(measured, measured) == pytest.approx(3 / 8)


def test_the_noise_ceiling_separates_signal_from_noise():
    noise = np.random.default_rng(0).random((60, 200))
    assert metrics.noise_ceiling((noise < np.linspace(0.1, 0.9, 60)[:, None]).astype(float)) > 0.97
    assert metrics.noise_ceiling((noise < 0.5).astype(float)) < 0.55


@pytest.mark.parametrize("split", ["run", "workflow", "task", "domain"])
def test_what_is_held_out_is_absent_from_training(split):
    data = synthetic.dataset(runs=4)
    data.runs = {id: Run(id, family=str(int(id) // 2), benchmark=f"b{int(id) // 2}") for id in data.runs}
    examples = build_examples(data, synthetic.featurizer())
    keys = {"workflow": examples.pair_workflow, "task": examples.pair_task}.get(split, examples.pair_run // 2)
    for fold in make_folds(examples, split):
        assert not set(keys[fold.train]) & set(keys[fold.test])
