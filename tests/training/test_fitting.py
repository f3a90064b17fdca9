from dataclasses import replace

import numpy as np
import pytest
import torch

from flowodds import Workflow
from flowodds_training import supervised
from flowodds_training.batches import draw_batches
from flowodds_training.checkpoints import Checkpoints
from flowodds_training.examples import build_examples
from flowodds_training.fitting import fit
from flowodds_training.network import Ensemble, Sizes
from flowodds_training.recipe import PRESETS
from flowodds_training.targets import find_targets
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
    fit(examples(runs=4), replace(TINY, members=1, epochs=50, patience=2, keep_best="loss"))
    assert losses == [0.0]


def test_an_epoch_of_every_pair_holds_each_once():
    data = examples()
    batches = draw_batches(data, replace(TINY, every_pair=True, tasks_per_row=5), np.random.default_rng(0))
    assert sorted(np.concatenate([batch.pairs[batch.present] for batch in batches])) == list(range(len(data)))
    assert all((data.pair_row[batch.pairs] == batch.rows[:, None]).all() for batch in batches)


@pytest.mark.parametrize("whole", [False, True])
def test_the_paper_preset_takes_squared_error_on_fractional_labels_only(whole):
    data, recipe = examples(whole=whole), PRESETS["paper"].changed({"width": 8})
    network = Ensemble(Sizes(128, 128, 1), recipe).eval()
    for parameter in network.parameters():
        parameter.data.zero_()  # every prediction is then one half
    objective = supervised.Objective(data, find_targets(data), np.ones(len(data), bool), recipe, network)
    [batch] = draw_batches(data, recipe, np.random.default_rng(0))
    expected = np.mean((data.pair_label - 0.5) ** 2) if whole else np.log(2)
    assert objective(network.member(0), batch)[0].item() == pytest.approx(expected, rel=1e-4)


def test_an_epoch_draws_from_all_of_a_rows_tasks():
    data, random = examples(), np.random.default_rng(0)
    batches = [
        batch for _ in range(60) for batch in draw_batches(data, replace(TINY, tasks_per_row=5), random)
    ]
    assert {pair for batch in batches for pair in batch.pairs.ravel()} == set(range(len(data)))
    assert all((data.pair_row[batch.pairs] == batch.rows[:, None]).all() for batch in batches)


def test_outcomes_correct_what_the_table_says_of_an_llm():
    data = build_examples(synthetic.llm_pool({"gpt-4o": 0.2, "gpt-4o-mini": 0.8}), synthetic.featurizer())
    model = fit(data, replace(TINY, members=1))
    large, small = model.odds(data, np.arange(2), np.zeros(2, int))
    assert small > large + 0.2
    assert model.network.llm_slope > 0


def test_the_screen_learns_constructed_prompts_and_spares_recorded_ones():
    dataset = synthetic.dataset()
    prompts = ("Finish it.", "Refuse to solve the problem.")
    for prompt in prompts:
        dataset.workflows[prompt] = Workflow.from_dict({"id": prompt, "nodes": [{"id": 1, "prompt": prompt}]})
    data = build_examples(dataset, synthetic.featurizer())
    model = fit(data, replace(TINY, members=1, screen=True, screen_steps=150))
    sound, refusing = model.odds(data, len(data.workflows) - np.array([2, 1]), np.zeros(2, int))
    assert refusing < sound / 2
