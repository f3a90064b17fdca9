from dataclasses import replace

import numpy as np
import pytest
import torch

from flowodds_training import supervised
from flowodds_training.batches import draw_batches
from flowodds_training.checkpoints import Checkpoints
from flowodds_training.examples import build_examples
from flowodds_training.fitting import fit
from training import synthetic
from training.synthetic import TINY


def examples(**options):
    return build_examples(synthetic.dataset(**options), synthetic.featurizer())


def same_weights(first, second):
    pairs = zip(first.network.state_dict().values(), second.network.state_dict().values(), strict=True)
    return all(torch.equal(*pair) for pair in pairs)


@pytest.mark.parametrize("whole", [False, True])
@pytest.mark.parametrize("linear_share", [0.0, 0.5])
def test_a_planted_rule_is_learned_on_an_unseen_run(whole, linear_share):
    data = examples(whole=whole)
    model = fit(
        data.subset(data.pair_run < 2), replace(TINY, epochs=40, members=1, linear_share=linear_share)
    )
    odds = model.odds(data, np.arange(24, 36), np.zeros(12, int))
    assert odds[::2].min() > odds[1::2].max() + 0.1


def test_training_is_seeded_and_leaves_the_hosts_generator_alone():
    data, state = examples(), torch.get_rng_state()
    assert same_weights(fit(data, TINY), fit(data, TINY))
    assert torch.equal(state, torch.get_rng_state())
    assert not same_weights(fit(data, TINY), fit(data, replace(TINY, seed=1)))


def test_an_interrupted_run_resumes_to_the_same_weights(tmp_path, monkeypatch):
    data, saves, original = examples(), [], Checkpoints.save

    def save(self, name, *state):
        original(self, name, *state)
        saves.append(name)
        if len(saves) == 7:
            raise KeyboardInterrupt

    monkeypatch.setattr(Checkpoints, "save", save)
    with pytest.raises(KeyboardInterrupt):
        fit(data, TINY, checkpoint_folder=tmp_path)
    resumed = fit(data, TINY, checkpoint_folder=tmp_path)
    assert len(saves) == TINY.pretrain_epochs + TINY.members * TINY.epochs
    assert same_weights(resumed, fit(data, TINY))


def test_training_stops_when_validation_stops_improving(monkeypatch):
    losses = [3.0, 1.0, 2.0, 2.0, 0.0]
    monkeypatch.setattr(supervised, "_validate", lambda *_: losses.pop(0))
    fit(examples(runs=4), replace(TINY, members=1, epochs=50, patience=2))
    assert losses == [0.0]


def test_an_epoch_of_every_pair_holds_each_once():
    data = examples()
    batches = draw_batches(data, replace(TINY, every_pair=True, tasks_per_row=5), np.random.default_rng(0))
    assert sorted(np.concatenate([batch.pairs[batch.present] for batch in batches])) == list(range(len(data)))
    assert all((data.pair_row[batch.pairs] == batch.rows[:, None]).all() for batch in batches)
