"""The learner on plain arrays, without a scorer."""

import numpy as np
import pytest

from flowodds.learning import posterior
from flowodds.learning.arrays import inner
from flowodds.learning.effects import Scores, fit_effects, whole_scores
from learning.pools import correlation


def believe(views, values, *, noise=0.01, noise_known=True, guess=None):
    """Fit to the first candidates, and predict all of them."""
    count, total = len(values), len(views[0])
    guess = np.zeros(total) if guess is None else guess
    ones = np.ones(count)
    measured = posterior.Measurements(
        np.arange(count),
        np.zeros(count, int),
        values,
        noise * ones,
        ones == noise_known,
        guess[:count],
        0.4 * ones,
    )
    fitted = posterior.fit([view[:count] for view in views], [1] * len(views), measured)
    index = np.where(np.arange(total) < count, np.arange(total), -1)
    return fitted, fitted.predict(views, guess, np.full(total, 0.4), index)


@pytest.mark.parametrize("shape", [(1, 1, 1), (17, 33, 2500), (5, 3, 0)])
def test_the_tiled_product_is_the_product(shape):
    rng = np.random.default_rng(0)
    left, right = rng.normal(size=shape[::2]), rng.normal(size=shape[1:])
    np.testing.assert_allclose(inner(left, right), left @ right.T, atol=1e-9)


@pytest.mark.parametrize("count", [60, 4 * posterior.MOST_ANCHORS])
def test_the_view_that_matters_is_found_and_the_intervals_cover(count):
    rng = np.random.default_rng(0)
    useful, useless = rng.normal(size=(2, count + 300, 8))
    truth = 2 * useful[:, 0] / np.linalg.norm(useful, axis=1)
    fitted, belief = believe([useful, useless], truth[:count] + rng.normal(0, 0.2, count), noise=0.04)
    assert correlation(belief.mean[count:], truth[count:]) > 0.9
    assert fitted.kernel.variances[0] > 2 * fitted.kernel.variances[1]
    assert len(fitted.kernel.anchors[0]) <= posterior.MOST_ANCHORS
    errors = (belief.mean - truth)[count:]
    assert np.mean(np.abs(errors - errors.mean()) < 2 * belief.deviation[count:]) > 0.9
    assert belief.deviation[count:].mean() < 0.6 * truth.std()


@pytest.mark.parametrize("slope", [2, 1, 0.4, -1])
def test_the_guess_gets_the_trust_that_it_earns(slope):
    rng = np.random.default_rng(0)
    guess = rng.normal(0, 0.5, 40)
    fitted, _ = believe([rng.normal(size=(40, 50))], slope * guess + rng.normal(0, 0.1, 40), guess=guess)
    assert fitted.trust == pytest.approx(slope, abs=0.2)


@pytest.mark.parametrize(("noise", "noise_known"), [(0.4, True), (1e-3, False)])
def test_pure_noise_leaves_the_order_of_the_guesses(noise, noise_known):
    kept = []
    for seed in range(20):
        rng = np.random.default_rng(seed)
        view, guess = rng.normal(size=(100, 8)), rng.normal(0, 0.2, 100)
        values = rng.normal(0, noise**0.5, 20) if noise_known else rng.logistic(size=20)
        _, belief = believe([view], values, noise=noise, noise_known=noise_known, guess=guess)
        kept.append(correlation(belief.mean[20:], guess[20:]))
    assert np.mean(kept) > 0.9


def test_exact_measurements_overrule_the_guesses():
    rng = np.random.default_rng(0)
    _, belief = believe([rng.normal(size=(40, 50))], rng.normal(0, 0.1, 40), guess=rng.normal(0, 0.5, 40))
    assert belief.mean.std() < 0.15


def test_a_surprising_level_widens_the_doubt_about_the_untried():
    views = [np.random.default_rng(0).normal(size=(12, 20))]
    expected, surprised = (believe(views, np.full(10, level))[1].deviation for level in (0.0, -4.0))
    assert (surprised[10:] > 2 * expected[10:]).all()
    assert (surprised[:10] < 0.15).all()


def test_one_disaster_does_not_drown_the_rest():
    rng = np.random.default_rng(0)
    view = rng.normal(size=(200, 6))
    truth = 0.5 * view[:, 0] / np.linalg.norm(view, axis=1)
    _, belief = believe([view], np.append(-8, truth[1:30]), noise=1e-4)
    assert correlation(belief.mean[30:], truth[30:]) > 0.7


def test_the_noise_of_fractional_scores_is_estimated():
    rng = np.random.default_rng(0)
    unit, task = np.divmod(np.arange(400), 40)
    zeros, noise = np.zeros(400, int), []
    for deviation in (0.02, 0.1):
        value = 0.5 + rng.uniform(-0.15, 0.15, 40)[task] + rng.normal(0, deviation, 400)
        scores = Scores(value.clip(0, 1), zeros, task, zeros > 0, zeros + 1.0, np.zeros(40))
        noise.append(np.sqrt(fit_effects(scores, zeros, unit, pooled=True).noise.mean()))
    assert noise == pytest.approx([4 * 0.02 / 40**0.5, 4 * 0.1 / 40**0.5], rel=0.3)


@pytest.mark.parametrize(
    ("units", "expected"),
    [
        ([[0.6, 0.6], [0, 0]], [True, True]),
        ([[1, 1], [0, 0]], [False, False]),
        ([[1, 0], [1, 1], [0.6]], [False, False, True]),
        ([[0.5, 1], [0.5]], [False, False]),
    ],
)
def test_scores_of_a_whole_benchmark_are_recognised(units, expected):
    unit = np.repeat(np.arange(len(units)), [len(scores) for scores in units])
    assert whole_scores(np.concatenate(units), unit, 0 * unit).tolist() == np.array(expected)[unit].tolist()
